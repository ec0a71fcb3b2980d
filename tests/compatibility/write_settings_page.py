"""Generate docs/settings.md: `python -m tests.compatibility.write_settings_page`."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from ml_core import registry
from ml_core.pipeline.settings import Settings

PAGE_PATH = Path(__file__).parents[2] / "docs" / "settings.md"
BUILT_IN_TYPES = ("vokenization", "bilingual-lstm", "glyph-fusion", "evaluation")
INTRODUCTION = """\
# Settings

A study file gives these under `settings`, and a [sweep](sweeps.md) names them by their paths.
A study starts from its preset. A value that stands alone is that of every preset.

`python -m tests.compatibility.write_settings_page` generates this page from the settings models.
"""


def is_settings_model(annotation):
    return isinstance(annotation, type) and issubclass(annotation, Settings)


def format_value(value):
    return f"`{json.dumps(value, ensure_ascii=False)}`"


def format_preset_values(values_by_preset):
    texts = {preset: format_value(value) for preset, value in values_by_preset.items()}
    distinct_texts = set(texts.values())
    if len(distinct_texts) == 1:
        return distinct_texts.pop()
    return "; ".join(f"{preset}: {text}" for preset, text in texts.items())


def describe_field(field):
    description = f"{field.title}. {field.description or ''}".strip()
    if get_origin(field.annotation) is Literal:
        choices = ", ".join(map(format_value, get_args(field.annotation)))
        description += f" One of {choices}."
    return description.replace("|", "\\|")


def list_rows(model, values_by_preset, member_models, prefix=""):
    """Return a table row for each setting, and add the models of collections to `member_models`."""
    rows = []
    for name, field in model.model_fields.items():
        path = prefix + name
        values = {preset: settings[name] for preset, settings in values_by_preset.items()}
        if is_settings_model(field.annotation):
            rows += list_rows(field.annotation, values, member_models, f"{path}.")
            continue
        if get_origin(field.annotation) is dict:
            member_models[path] = get_args(field.annotation)[1]
            values = {preset: list(members) for preset, members in values.items()}
        rows.append(f"| `{path}` | {format_preset_values(values)} | {describe_field(field)} |")
    return rows


def format_section(title, value_heading, rows):
    header = [f"| Setting | {value_heading} | Meaning |", "| --- | --- | --- |"]
    return "\n".join([f"## {title}", "", *header, *rows, ""])


def build_page():
    sections = [INTRODUCTION]
    member_models = {}
    for study_type in map(registry.get_study_type, BUILT_IN_TYPES):
        values_by_preset = {
            preset: study_type.configure(preset).model_dump(mode="json")
            for preset in study_type.presets
        }
        rows = list_rows(study_type.settings, values_by_preset, member_models)
        sections.append(format_section(study_type.name, "Value", rows))
    for path, model in member_models.items():
        defaults = {"default": model().model_dump(mode="json")}
        rows = list_rows(model, defaults, {}, f"{path}.NAME.")
        sections.append(format_section(f"Each of `{path}`", "Default, without a preset", rows))
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE_PATH.write_text(build_page())
