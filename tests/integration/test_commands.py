"""The `vokenlab` command, run as a subprocess."""

import csv
import json
import shutil
import signal
from contextlib import closing

import pytest
import urllib3

from ml_core.pipeline import resumable
from ml_core.pipeline.settings import merge_settings
from tests.support.deployment import Deployment, SignedInClient, get_site_root, wait_until
from tests.support.tiny_models import write_study_file
from webapp.identity.verification import HOME_ID_FILE

NEW_ATTEMPT_STAGES_QUERY = """
    SELECT job.stage FROM jobs_attempt attempt JOIN jobs_job job ON job.id = attempt.job_id
    WHERE attempt.id > :attempt_count
"""


@pytest.fixture
def deployment(tmp_path):
    with closing(Deployment(tmp_path)) as deployment:
        yield deployment


def test_help_lists_every_vokenlab_command(deployment):
    usage = deployment.run_command("--help")
    listed_commands = {line.split()[0] for line in usage.splitlines() if line.startswith("  ")}
    main_commands = {"up", "corpus", "model", "study", "worker", "web", "user"}
    maintenance_commands = {"doctor", "verify", "cleanup", "adopt"}
    assert listed_commands == main_commands | maintenance_commands


def test_corpus_check_stores_nothing_and_add_rejects_duplicate(deployment, tiny_models, tmp_path):
    check_command = ("corpus", "check", "--kind", "classification")
    nli_directory = tiny_models.data / "nli"
    summary = deployment.run_command(*check_command, nli_directory / "train-en.csv", "--json")
    assert json.loads(summary)["rows"] == 90

    unlabeled_path = tmp_path / "test-sw.tsv"
    unlabeled_path.write_text("premise\thypothesis\nKuna duara.\tHakuna duara.\n")
    error = deployment.run_command(*check_command, unlabeled_path, expect_failure=True)
    assert "no gold labels" in error
    assert not (deployment.home / "corpora").exists()

    add_command = ("corpus", "add", "nli", nli_directory, "--kind", "classification")
    assert "zh test: 30" in deployment.run_command(*add_command)
    assert "nli exists already" in deployment.run_command(*add_command, expect_failure=True)


def test_study_run_recomputes_only_changed_jobs(deployment, tiny_models, tmp_path):
    data_directory = shutil.copytree(tiny_models.data, tmp_path / "data")

    def run_study(study):
        """Run `study`, and return the names of the stages that were computed."""
        ((attempt_count,),) = deployment.query_rows("SELECT count(*) FROM jobs_attempt")
        path = write_study_file(study, tmp_path)
        output = deployment.run_command(
            "study", "run", path, "--data", data_directory, "--name", "one"
        )
        assert "### Sentence retrieval" in output
        rows = deployment.query_rows(NEW_ATTEMPT_STAGES_QUERY, attempt_count=attempt_count)
        return {row.stage for row in rows}

    deployment.run_command("user", "admin")
    study = tiny_models.get_vokenization_study()
    assert {"image-features", "vokenizer", "pretraining", "fine-tuning"} < run_study(study)
    assert run_study(study) == set()

    study = merge_settings(study, {"settings": {"tasks": {"xnli": {"learning_rates": [2e-3]}}}})
    assert run_study(study) == {"fine-tuning", "clean-task"}

    with (data_directory / "text" / "sw.txt").open("a") as file:
        file.write("Ninaona duara.\n")
    computed_stages = run_study(study)
    assert {"tokens", "vokens", "pretraining", "fine-tuning"} < computed_stages
    assert computed_stages.isdisjoint({"image-features", "vokenizer", "datastore"})

    json_means = [cell["mean"] for cell in deployment.get_result_cells("one")]
    csv_lines = deployment.run_command("study", "results", "one", "--format", "csv").splitlines()
    assert [float(row["mean"]) for row in csv.DictReader(csv_lines)] == json_means
    error = deployment.run_command("study", "results", "two", expect_failure=True)
    assert "Existing studies: one" in error


def test_study_run_reports_cause_of_failure(deployment):
    path = deployment.write_toy_study_file("full", link={"kind": "disk"})
    error = deployment.run_command("study", "run", path, expect_failure=True)
    assert "Link 0.0: The disk is full" in error
    assert deployment.query_rows("SELECT kind FROM notifications_event") == [("failed",)]

    path = deployment.write_toy_study_file("typo", lenght=3)
    error = deployment.run_command("study", "run", path, expect_failure=True)
    assert "lenght: No such setting. Did you mean length?" in error


def test_user_prints_sign_in_url_with_served_port(deployment):
    deployment.up()
    sign_in_url = deployment.run_command("user", "ana").strip()
    assert "ana" in SignedInClient(sign_in_url).get("/")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_up_leaves_no_process_and_saves_progress_on_signal(deployment, signal_number):
    process, sign_in_url = deployment.up()
    assert urllib3.request("GET", f"{get_site_root(sign_in_url)}/healthz").status == 200
    path = deployment.write_toy_study_file("slow", length=1, link={"steps": 40, "pause": 0.1})
    deployment.run_command("study", "run", path, "--detach")
    wait_until(lambda: deployment.query_rows("SELECT id FROM jobs_job WHERE progress > 0.2"))

    process.send_signal(signal_number)
    wait_until(lambda: not deployment.list_processes(), timeout_seconds=30)
    assert deployment.query_rows("SELECT state, crashes FROM jobs_job") == [("queued", 0)]
    (progress_path,) = deployment.home.glob(f"jobs/*/*/{resumable.PROGRESS_FILE}")
    completed_chunk_count = int(progress_path.read_text().split()[-1])
    assert completed_chunk_count > 8

    deployment.run_command("study", "run", path)
    assert deployment.get_result_cells("slow")[0]["mean"] == sum(range(1, 41))


def test_commands_refuse_home_without_database_id(deployment, tmp_path):
    deployment.run_command("user", "admin")
    (deployment.home / HOME_ID_FILE).unlink()
    stderr_path = tmp_path / "stderr.txt"
    for arguments in (
        ["up", "--port", "0", "--no-sample"],
        ["web", "--port", "0"],
        ["worker", "--queue", "cpu"],
        ["study", "results", "toy"],
        ["corpus", "add", "text", tmp_path, "--kind", "classification"],
        ["user", "admin"],
        ["cleanup"],
    ):
        with stderr_path.open("w") as stderr:
            assert deployment.start_command(*arguments, stderr=stderr).wait(timeout=60) == 1
        assert "VOKENLAB_HOME and DATABASE_URL" in stderr_path.read_text()
    deployment.run_command("adopt")
    deployment.run_command("cleanup")


def test_check_deploy_passes_with_https_url(tmp_path):
    deployment = Deployment(tmp_path, VOKENLAB_URL="https://vokenlab.example.org")
    assert "no issues" in deployment.run_command("check", "--deploy", "--fail-level", "WARNING")


def test_makemigrations_detects_no_changes(deployment):
    assert "No changes" in deployment.run_command("makemigrations", "--check", "--dry-run")
