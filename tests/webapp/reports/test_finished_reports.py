"""Reports, links and exports of tiny studies that a real worker has run.

They share one module, because the `finished` fixture runs once for each module.
"""

import io
import re
import subprocess
import sys
import zipfile
from html import unescape

import numpy as np
import pytest
import torch
import yaml

from ml_core.encoders.encoder import Encoder
from ml_core.encoders.packing import PackedBatch
from ml_core.encoders.tokenizer import load_tokenizer
from ml_core.study_file import StudyFile
from tests.support.database import create_signed_in_client, get_user, run_ready_jobs
from webapp.reports.snapshots import freeze_report
from webapp.studies.output_reader import OutputReader
from webapp.studies.results import StudyResults
from webapp.studies.study_files import launch_study_file

pytestmark = pytest.mark.django_db

LOCAL_LINK = re.compile(r'(?:href|src|hx-get)="([/?][^"#]*)')
# Ids other than a study's, job keys, and the values of query parameters.
VARIABLE_URL_PART = re.compile(r"(?<!studies)/\d+|\w{32}|=[^&]*")


@pytest.fixture
def study(finished):
    return finished["vokenization"]


@pytest.fixture
def viewer():
    return create_signed_in_client("viewer")


def extract_links(html, page_url):
    """Return the local URLs that `html` refers to, except those of static files."""
    page_path = page_url.partition("?")[0]
    links = [unescape(link) for link in LOCAL_LINK.findall(html)]
    urls = [page_path + link if link.startswith("?") else link for link in links]
    return [url for url in urls if not url.startswith("/static/")]


def test_links_on_every_page_resolve_without_errors(finished):
    client = create_signed_in_client("admin")
    pending_urls = ["/"]
    visited_patterns = set()
    while pending_urls:
        page_url = pending_urls.pop()
        response = client.get(page_url)
        assert response.status_code == 200, page_url
        is_html = response["Content-Type"].startswith("text/html")
        if not is_html or "Content-Disposition" in response:
            continue
        assert 'class="notice error"' not in response.text, page_url
        for url in extract_links(response.text, page_url):
            pattern = VARIABLE_URL_PART.sub("", url)
            if pattern not in visited_patterns:
                visited_patterns.add(pattern)
                pending_urls.append(url)
    assert len(visited_patterns) > 150


@pytest.mark.parametrize("study_type", ["vokenization", "bilingual-lstm", "glyph-fusion"])
def test_report_legend_describes_every_arm(finished, viewer, study_type):
    study = finished[study_type]

    legend = viewer.get(study.get_absolute_url()).context["report"].legend

    rows = [label.partition(" (")[2].removesuffix(")") for label in legend]
    described_arms = {re.sub("(?<=permuted-glyphs)-(word|char)", "", row) for row in rows}
    assert set(study.config.settings["arms"]) <= described_arms


def test_snapshot_and_html_export_warn_of_generated_data(study, viewer):
    warning = "says nothing about real language"
    study.corpora.update(generated=False)
    assert warning not in viewer.get(study.get_absolute_url()).text
    study.corpora.update(generated=True)
    snapshot = freeze_report(study, get_user("member"))

    for page_url in (study.get_absolute_url(), snapshot.get_absolute_url()):
        assert warning in viewer.get(page_url).text
        assert warning in viewer.get(f"{page_url}export/html/").text


def test_report_names_languages_of_its_tables(study, viewer):
    html = viewer.get(study.get_absolute_url()).text

    expected = "English (en), Spanish (es), Swahili (sw), Urdu (ur), Chinese (zh)"
    assert f"Languages: {expected}\n" in html


@pytest.mark.parametrize(
    ("path", "is_shown"),
    [
        ("", False),
        ("export/latex/", False),
        ("?published=1", True),
        ("export/latex/?published=1", True),
        ("export/csv/?published=1", False),
    ],
)
def test_published_scores_appear_only_on_request_and_never_as_data(study, viewer, path, is_shown):
    response = viewer.get(f"/studies/{study.pk}/{path}")

    assert ("80.22" in response.text) == is_shown


def test_cell_page_has_a_confusion_matrix_that_matches_its_accuracy(study, viewer):
    context = viewer.get(f"/studies/{study.pk}/tables/xnli/cell/?row=vlm&column=sw").context

    counts = np.array([row[1:] for row in context["breakdown"].rows])
    assert 100 * counts.trace() / counts.sum() == pytest.approx(context["cell"].mean)


def test_table_page_has_a_bootstrap_interval_around_the_difference(study, viewer):
    table = viewer.get(f"/studies/{study.pk}/tables/sentence-retrieval/").context["table"]

    (comparison,) = table.comparisons
    assert comparison.bootstrap[0] <= comparison.difference <= comparison.bootstrap[1]


def test_study_file_reproduces_the_study_without_new_jobs(study, viewer, tmp_path):
    values = yaml.safe_load(viewer.get(f"/studies/{study.pk}/file/").content)

    copy = launch_study_file(
        StudyFile.parse_values(values | {"name": "copy"}), tmp_path, get_user("member")
    )

    assert set(copy.jobs.all()) == set(study.jobs.all())
    comparison_page = viewer.get(f"/compare/?study={study.pk}&study={copy.pk}").text
    assert "These studies are matched" in comparison_page
    assert "copy / vlm" in comparison_page


def test_evaluation_reuses_an_arm_of_an_earlier_study(study, viewer, tiny_models):
    settings = {
        "encoders": [f"study:{study.name}/vlm", str(tiny_models.bert)],
        "tasks": {"ner": {"epochs": 1, "seeds": [0], "languages": ["en"]}},
    }
    study_file = StudyFile.parse_values(tiny_models.study("evaluation", {"ner": "tags"}, settings))

    evaluation = launch_study_file(study_file, tiny_models.data, get_user("member"))

    assert evaluation.jobs.exclude(state="done").exclude(stage="task-coverage").count() == 2
    run_ready_jobs()
    assert StudyResults(evaluation).report.complete
    assert {corpus.name for corpus in evaluation.corpora.all()} == {"text", "captions", "tags"}
    comparison_page = viewer.get(f"/compare/?study={study.pk}&study={evaluation.pk}").text
    assert "are not matched" in comparison_page


def test_exported_model_gives_the_same_states_without_vokenlab(study, viewer, tmp_path):
    download = viewer.get(f"/studies/{study.pk}/download/", {"name": "model/vlm/0"})
    zipfile.ZipFile(io.BytesIO(b"".join(download.streaming_content))).extractall(tmp_path)
    text = "I see big red circle. یہ دائرہ ہے"
    script = f"""
import sys, numpy, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(".")
inputs = tokenizer({text!r}, truncation=True, return_tensors="pt")
numpy.save("states", transformers.AutoModel.from_pretrained(".")(**inputs)[0][0].detach())
assert "ml_core" not in sys.modules
"""

    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)

    model_directory = study.get_finished_job("model/vlm/0").output
    tokenizer = load_tokenizer(model_directory)
    token_ids = tokenizer.encode([text])[0].ids
    # The study pretrains on blocks of 16 tokens, so the exported tokenizer truncates to 16.
    sequence = tokenizer.add_special_tokens(token_ids[: tokenizer.get_max_text_tokens(16)])[0]
    with torch.no_grad():
        expected_states = Encoder.load(model_directory).eval()(PackedBatch([sequence], "cpu"))
    np.testing.assert_allclose(np.load(tmp_path / "states.npy"), expected_states, atol=1e-5)
    assert study.get_corpora_by_role()["text"].fingerprint in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(
    ("row", "other_row"), [("mm", "mm, wrong image"), ("mm, wrong image", "mm")]
)
def test_cell_page_reads_predictions_of_each_row_from_its_file(
    finished, viewer, monkeypatch, row, other_row
):
    """The two rows are scored by one job, which writes a file for each."""
    study = finished["bilingual-lstm"]
    load_predictions = OutputReader.load_predictions
    loaded_names = []

    def record_name(reader, key, name):
        loaded_names.append(name)
        return load_predictions(reader, key, name)

    monkeypatch.setattr(OutputReader, "load_predictions", record_name)
    response = viewer.get(
        f"/studies/{study.pk}/tables/perplexity-by-language/cell/",
        {"row": row, "column": "es, n=16", "against": other_row},
    )

    assert response.status_code == 200
    names_by_row = {"mm": "es", "mm, wrong image": "wrong-es"}
    assert list(dict.fromkeys(loaded_names)) == [names_by_row[row], names_by_row[other_row]]
