"""The manual's references describe the current settings and stages."""

from ml_core import registry
from tests.compatibility.write_settings_page import PAGE_PATH, build_page


def test_settings_page_is_current():
    assert PAGE_PATH.read_text() == build_page(), "Run tests.compatibility.write_settings_page."


def test_stages_page_lists_every_stage_with_its_queue():
    listed_queues = {}
    for line in PAGE_PATH.with_name("stages.md").read_text().splitlines():
        if line.startswith("| `"):
            names, queue = line.split(" | ")[:2]
            listed_queues |= dict.fromkeys(names.split("`")[1::2], queue)

    stages = registry.get_stages().values()
    built_in_stages = [stage for stage in stages if stage.function.startswith("ml_core.")]
    assert listed_queues == {stage.name: stage.queue for stage in built_in_stages}
