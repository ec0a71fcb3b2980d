"""The pages of a job and of the workers."""

import re

import pytest

from ml_core.pipeline.context import METRICS_FILE
from tests.support.database import create_signed_in_client, launch_toy_study, register_worker
from webapp.accounts.models import Role
from webapp.jobs.constants import FailureReason
from workers import job_state
from workers.protocol import Failure

pytestmark = pytest.mark.django_db


def test_job_page_shows_crash_message_pending_reason_and_log():
    job = launch_toy_study(length=1).jobs.get()
    attempt = job_state.claim_job(register_worker())
    attempt.path.mkdir(parents=True)
    attempt.log_path.write_text("last log line")
    job_state.record_crash(attempt, Failure(reason=FailureReason.PROCESS_EXITED, message="<exit>"))

    page = create_signed_in_client("member").get(job.get_absolute_url()).text
    assert "crashed" in page
    assert "&lt;exit&gt;" in page
    assert "waiting for an idle gpu worker" in page
    assert "last log line" in page
    assert "Pause" in page


def test_worker_page_shows_live_worker_and_ready_job():
    launch_toy_study(length=2)
    register_worker()

    page = create_signed_in_client("viewer").get("/workers/").text
    assert "unresponsive" not in page
    assert "2 queued for gpu workers" in page
    assert "Link 0.0" in page
    assert "waiting for an idle gpu worker" in page


def test_job_lists_name_studies_owner_and_date():
    job = launch_toy_study("first", owner="ana", length=1).jobs.get()
    for name in ("second", "third"):
        launch_toy_study(name, length=1)
    client = create_signed_in_client("viewer")

    for url in ("/jobs/", "/workers/", f"/curves/?job={job.key}"):
        page = client.get(url).text
        assert re.search(r">first</a>,\s+<a [^>]+>second</a>\s+<small [^>]+>and 1 more", page), url
        assert "<td>ana</td>" in page
    assert f"{job.created.day} {job.created:%b %H:%M}" in client.get("/jobs/").text


def test_job_list_spells_out_abbreviated_arms():
    launch_toy_study(length=1).jobs.update(label="Pretraining, llm, replicate 0")

    page = create_signed_in_client("viewer").get("/jobs/").text
    assert ">Pretraining, Text only (llm), replicate 0</a>" in page


def test_overlay_legend_names_origins_only_across_studies():
    first_study = launch_toy_study("first", owner="ana", length=2)
    launch_toy_study("second", length=1, link={"number": 7})
    keys = []
    for index in range(3):
        attempt = job_state.claim_job(register_worker(f"slot {index}"))
        attempt.path.mkdir(parents=True)
        (attempt.path / METRICS_FILE).write_text("1,loss,2.0\n")
        job_state.commit_attempt(attempt, {"value": 1.0})
        keys.append(attempt.job.key)

    def list_legend_entries(job_keys):
        response = create_signed_in_client("viewer").get("/curves/data/", {"job": job_keys})
        return [trace["name"] for trace in response.json()["figures"][0]["data"]]

    first_keys = [job.key for job in first_study.jobs.all()]
    assert list_legend_entries(first_keys) == ["Link 0.0", "Link 0.1"]
    first_entry, _, last_entry = list_legend_entries(keys)
    assert first_entry.startswith("Link 0.0 · first, ana, ")
    assert last_entry.startswith("Link 0.0 · second, member, ")


def test_job_page_offers_actions_only_to_those_who_may_apply_them():
    job = launch_toy_study(owner="ana", length=1).jobs.get()

    for name, role, expected in [("ana", Role.MEMBER, True), ("member", Role.MEMBER, False)]:
        page = create_signed_in_client(name, role).get(job.get_absolute_url()).text
        assert ("/cancel/" in page) == expected
