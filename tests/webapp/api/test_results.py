"""Results, snapshots, logs, study files and outside rows through the API."""

import io

import pandas as pd
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ml_core.pipeline.layout import CellLayout
from ml_core.study_file import StudyFile
from tests.support.api_clients import create_api_client
from tests.support.database import get_user, launch_toy_study, run_ready_jobs
from tests.support.files import encode_zip
from webapp.api import result_table
from webapp.api.routers.results import CellOut, DifferenceOut
from webapp.corpora.models import AllowedDirectory, Corpus
from webapp.jobs.models import Job, State
from webapp.studies import control
from webapp.studies.models import Study
from webapp.studies.study_files import launch_study_file

pytestmark = pytest.mark.usefixtures("home_directory", "in_process_stages")


@pytest.fixture
def client(home_directory):
    return create_api_client("member")


def send_json(client, method, url, payload):
    return getattr(client, method)(url, payload, content_type="application/json")


def read_results(client, query="", format_name="parquet"):
    content = io.BytesIO(client.get(f"/api/results?format={format_name}&{query}").getvalue())
    return pd.read_parquet(content) if format_name == "parquet" else pd.read_csv(content)


def launch_scored_study(name, number=0, **settings):
    """Launch a toy study, and give each of its jobs a score without running it."""
    study = launch_toy_study(name, length=1, link={"number": number}, **settings)
    study.jobs.update(state=State.DONE, scores={"value": number + 0.1})
    return study


def test_results_filter_studies_and_omit_runs_that_do_not_count(client, monkeypatch):
    monkeypatch.setattr(result_table, "ROW_BATCH_SIZE", 2)
    first = launch_scored_study("=first", 10, chains=3)
    launch_scored_study("second", 20, cited_rows=["values | Big | Doe | value = 7"])
    launch_toy_study("unfinished", link={"number": 30})
    first.exclusions.create(key=first.jobs.first().key, reason="diverged", owner=first.owner)

    results = read_results(client, "row=last&row=Big")

    assert list(zip(results.study, results.score, results.origin, strict=True)) == [
        ("=first", 10.1, "measured"),
        ("=first", 10.1, "measured"),
        ("second", 20.1, "measured"),
        ("second", 7, "cited"),
    ]
    assert list(results["settings.link.number"]) == [10, 10, 20, 20]
    csv_results = read_results(client, "row=last&row=Big", "csv")
    assert list(csv_results.columns) == list(results.columns)
    assert list(csv_results.study) == ["'=first", "'=first", "second", "second"]
    assert list(read_results(client, f"study={first.pk}&owner=member").study) == ["=first"] * 4
    assert list(read_results(client, "name=second&row=Big").citation) == ["Doe"]
    for format_name in ("csv", "parquet"):
        empty = read_results(client, "table=other", format_name)
        assert empty.empty
        assert "score" in empty


def test_results_give_each_variant_its_settings(client):
    study = launch_scored_study("swept")
    layout = study.layout.model_copy(deep=True)
    table = layout.tables[0]
    row = table.add_variant_row("last", {"link.number": 5, "step": 100})
    table.add(CellLayout(row=row, column="value", score="value", runs=table.cells[0].runs))
    Study.objects.update(stored_layout=layout.model_dump_json())

    results = read_results(client, "setting=link.number&row=last")

    assert list(results.row) == ["last", "last"]
    assert list(results.variant) == ["{}", '{"link.number": 5, "step": 100}']
    assert results.filter(regex="step|settings").fillna(-1).to_dict("list") == {
        "step": [-1, 100],
        "settings.link.number": [-1, 5],
    }


def test_results_query_count_does_not_grow_with_each_study(client):
    query_counts = []
    for numbers in (range(1), range(1, 6)):
        for number in numbers:
            launch_scored_study(f"study {number}", number)
        with CaptureQueriesContext(connection) as queries:
            assert read_results(client).study.nunique() == numbers.stop
        query_counts.append(len(queries))
    assert query_counts[0] == query_counts[1]


@pytest.fixture
def study(tiny_models):
    task = {"epochs": [1], "seeds": [0, 1], "languages": ["en"]}
    settings = {"encoders": [str(tiny_models.xlmr), str(tiny_models.bert)], "tasks": {"nli": task}}
    study_file = StudyFile.parse_values(tiny_models.study("evaluation", {"nli": "nli"}, settings))
    return launch_study_file(study_file, tiny_models.data, get_user("member"))


def test_predictions_round_trip_into_verdict_and_snapshot(client, study, tiny_models):
    run_ready_jobs()
    url = f"/api/studies/{study.pk}"
    query = {"table": "nli", "row": str(tiny_models.xlmr), "format": "jsonl"}
    file = SimpleUploadedFile("p.jsonl", client.get(f"{url}/predictions", query).getvalue())
    response = client.post(f"{url}/imported-rows", {"name": "copy", "task": "nli", "files": file})
    assert response.json()["jobs"]["queued"] == 2
    citation = {"table": "nli", "row": "Big", "source": "Doe", "scores": "en = 90"}
    assert send_json(client, "post", f"{url}/cited-rows", citation).status_code == 200
    run_ready_jobs()

    cells = client.get(f"{url}/results?table=nli").json()
    verdict = client.get(f"{url}/verdict").json()
    snapshot_url = f"/api/snapshots/{client.post(f'{url}/snapshots').json()['id']}"

    (imported_cell,) = [cell for cell in cells if cell["row"] == "copy (imported)"]
    assert imported_cell["differences"][0]["difference"] == 0
    for cell in cells:
        assert set(cell) == set(CellOut.model_fields)
        CellOut.model_validate(cell)
    assert set(imported_cell["differences"][0]) <= set(DifferenceOut.model_fields)
    (comparison,) = verdict["comparisons"]
    assert (comparison["table"], comparison["row"]) == ("nli", str(tiny_models.bert))
    assert client.delete(f"{url}/imported-rows/copy").status_code == 200
    assert "imported" not in set(read_results(client).origin)
    control.delete_study(study)
    assert client.get(snapshot_url).json()["verdict"] == verdict
    assert client.get(f"{snapshot_url}/results?table=nli").json() == cells
    assert client.get("/api/snapshots").json()["items"][0]["study_id"] is None


def test_swept_study_takes_imported_row_and_reports_each_value(client, tiny_models, corpora):
    settings = {"encoders": [str(tiny_models.xlmr)], "tasks": {"nli": {"languages": ["en"]}}}
    definition = tiny_models.study("evaluation", {"nli": "nli"}, settings)
    definition["sweep"] = {"tasks.nli.train_rows": [10, 20]}
    study = launch_study_file(
        StudyFile.parse_values(definition), tiny_models.data, get_user("member")
    )
    example_count = corpora["nli"].get_part("en", "test").rows
    content = "id,prediction\n" + "".join(f"{index},neutral\n" for index in range(example_count))
    form_data = {"name": "x", "task": "nli", "files": SimpleUploadedFile("p.csv", content.encode())}

    response = client.post(f"/api/studies/{study.pk}/imported-rows", form_data)

    assert response.status_code == 200, response.json()
    study.jobs.update(state=State.DONE, scores={"en/accuracy": 50})
    results = read_results(client, "table=nli")
    values = zip(results.origin, results["settings.tasks.nli.train_rows"], strict=True)
    # The imported row is repeated beside each variant's baseline, from one job.
    assert set(values) == {("measured", 10), ("measured", 20), ("imported", 10), ("imported", 20)}
    assert results[results.origin == "imported"].job.nunique() == 1


def test_study_file_launches_only_with_registered_corpora_and_allowed_models(
    client, study, tiny_models
):
    content = client.get(f"/api/studies/{study.pk}/file").content

    def launch_file(name):
        form_data = {"name": name, "file": SimpleUploadedFile("study.yaml", content)}
        return client.post("/api/study-files", form_data).json()

    assert "outside the directories" in launch_file("copy")["detail"]
    AllowedDirectory.objects.create(path=tiny_models.root)
    copy = Study.objects.get(pk=launch_file("copy")["id"])
    assert set(copy.jobs.all()) == set(study.jobs.all())
    Corpus.objects.update(name="renamed", fingerprint="other")
    response = client.post("/api/study-files", {"file": SimpleUploadedFile("s.yaml", content)})
    assert "No corpus is named nli" in response.json()["detail"]


def test_job_log_and_attempts(client):
    launch_toy_study(length=1)
    url = f"/api/jobs/{Job.objects.get().key}"
    assert client.get(f"{url}/log").status_code == 404
    run_ready_jobs()
    Job.objects.get().attempt.log_path.write_text("the log")

    (attempt,) = client.get(f"{url}/attempts").json()

    assert attempt["outcome"] == "done"
    assert client.get(f"{url}/log?attempt={attempt['id']}").getvalue() == b"the log"
    assert client.get(f"{url}/log?attempt={attempt['id'] + 1}").status_code == 404


def test_model_is_uploaded_renamed_and_deleted(client, tiny_models):
    archive = encode_zip({path.name: path.read_bytes() for path in tiny_models.bert.iterdir()})
    form_data = {"name": "bert", "files": SimpleUploadedFile("bert.zip", archive)}
    model = client.post("/api/model-uploads", form_data).json()
    url = f"/api/models/{model['id']}"
    payload = {"name": "other", "references": [str(tiny_models.xlmr)]}

    assert model["replicates"][0]["origin"] == "upload"
    assert send_json(client, "post", "/api/models", payload).json()["field"] == "references"
    assert send_json(client, "patch", url, {"name": "new"}).json()["reference"] == "model:new"
    assert client.delete(url).status_code == 204
    assert client.get("/api/models").json()["count"] == 0
