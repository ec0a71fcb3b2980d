"""What pages say about a study's state, its time left and its storage, and how they poll."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.database import (
    create_signed_in_client,
    get_job_states,
    get_user,
    launch_toy_study,
    register_worker,
)
from webapp.core import polling
from webapp.jobs import queue
from webapp.jobs.models import Attempt, Job, Priority, State, Worker
from webapp.studies import control
from webapp.studies.models import Study
from workers import job_state
from workers.protocol import StageProgress

pytestmark = pytest.mark.usefixtures("home_directory")


def get_state(study):
    return Study.objects.get(pk=study.pk).progress.state


def finish_attempt(attempt):
    attempt.output.mkdir(parents=True)
    attempt.seconds = 600
    job_state.commit_attempt(attempt, {"value": 4321})


class Poller:
    """Polls `path` as static/live.js does."""

    def __init__(self, path):
        self.client = create_signed_in_client("member")
        self.path = path
        self.version = "none"
        assert self.send_poll().status_code == 200

    def send_poll(self):
        headers = {"HX-Request": "true", "Live-Version": self.version}
        response = self.client.get(self.path, headers=headers)
        self.version = response.headers.get("Live-Version", self.version)
        return response


def test_halted_study_keeps_its_state_whatever_a_sharing_study_does():
    paused_study = launch_toy_study("paused", length=2)
    other_study = launch_toy_study("other", length=3)
    control.halt_study(paused_study, State.PAUSED)
    assert [get_state(paused_study), get_state(other_study)] == ["paused", "queued"]

    control.halt_study(other_study, State.CANCELLED)
    assert [get_state(paused_study), get_state(other_study)] == ["paused", "cancelled"]
    assert get_job_states(other_study) == ["paused", "paused", "cancelled"]

    control.resume_study(other_study)
    assert [get_state(paused_study), get_state(other_study)] == ["paused", "queued"]
    for _ in range(2):
        finish_attempt(job_state.claim_job(register_worker()))
    assert get_state(paused_study) == "done"


def test_paused_study_can_be_cancelled():
    study = launch_toy_study()
    control.halt_study(study, State.PAUSED)
    client = create_signed_in_client("member")
    cancel_url = f"{study.get_absolute_url()}actions/cancel/"
    assert cancel_url in client.get(study.get_absolute_url()).text
    client.post(cancel_url)
    assert get_job_states(study) == ["cancelled", "cancelled"]
    assert cancel_url not in client.get(study.get_absolute_url()).text


@pytest.mark.parametrize(
    "job_updates",
    [{"state": "failed"}, {"state": "paused"}, {"queue": "cpu"}, {"gpus": 2}, None],
)
def test_time_left_is_shown_only_if_the_study_will_finish(job_updates):
    study = launch_toy_study(length=3)
    finish_attempt(job_state.claim_job(register_worker()))
    client = create_signed_in_client("member")
    assert "20 min left" in client.get(study.get_absolute_url()).text

    if job_updates:
        Job.objects.filter(pk=study.jobs.latest("pk").pk).update(**job_updates)
    else:
        launch_toy_study("sharing", length=3)
        control.halt_study(study, State.PAUSED)
    page_text = client.get(study.get_absolute_url()).text
    assert "min left" not in page_text
    assert ("No worker is alive for the cpu" in page_text) == (job_updates == {"queue": "cpu"})


def test_storage_shows_checkpoints_by_study_and_names_the_admins():
    launch_toy_study()
    finish_attempt(job_state.claim_job(register_worker()))
    Attempt.objects.update(bytes=100, gpus=3)
    attempt = job_state.claim_job(register_worker())
    attempt.path.mkdir(parents=True)
    (attempt.path / "checkpoint").write_bytes(bytes(3000))
    get_user("admin")
    response = create_signed_in_client("member").get("/storage/")
    (usage,) = response.context["page"]
    assert (usage.output_bytes, usage.checkpoint_bytes, usage.gpu_hours) == (100, 3000, 0.5)
    assert "ask admin." in response.text


def test_poll_renders_only_what_has_changed():
    study = launch_toy_study()
    attempt = job_state.claim_job(register_worker())
    poller = Poller(study.get_absolute_url())
    unchanged_response = poller.send_poll()
    assert unchanged_response.status_code == 204
    assert "HX-Request" in unchanged_response["Vary"]

    job_state.renew_lease(attempt, 1, StageProgress(progress=0.5, phase="epoch 7"))
    progress_text = poller.send_poll().text
    assert "epoch 7" in progress_text
    assert "<table" not in progress_text
    assert poller.send_poll().status_code == 204

    finish_attempt(attempt)
    assert "321.00" in poller.send_poll().text


@pytest.mark.parametrize(
    "change", ["start and finish", "pause", "damage", "invalidation", "worker", "edit", "request"]
)
def test_poll_is_rendered_after_change(change):
    study = launch_toy_study(length=3)
    finish_attempt(job_state.claim_job(register_worker()))
    poller = Poller(study.get_absolute_url())
    match change:
        case "start and finish":
            finish_attempt(job_state.claim_job(register_worker()))
        case "pause":
            control.halt_study(study, State.PAUSED)
        case "damage":
            Attempt.objects.update(damage="its directory is missing")
        case "invalidation":
            queue.invalidate_outputs([study.jobs.earliest("pk").pk])
        case "worker":
            Worker.objects.all().delete()
        case "edit":
            launch_toy_study(study=study, length=3, cited_rows=["values | a | b | value = 1"])
        case "request":
            poller.client.post(f"{study.get_absolute_url()}comments/", {"text": "Why?"})
    assert "<table" in poller.send_poll().text


def test_poll_is_deferred_while_another_is_rendered():
    study = launch_toy_study()
    poller = Poller(study.get_absolute_url())
    finish_attempt(job_state.claim_job(register_worker()))
    with polling.render_lock:
        assert poller.send_poll().status_code == 204
        assert "321.00" in poller.client.get(poller.path).text
    assert "321.00" in poller.send_poll().text


def test_unchanged_relaunch_rewrites_no_job_but_applies_its_priority():
    study = launch_toy_study()
    with CaptureQueriesContext(connection) as queries:
        launch_toy_study(study=study, priority=Priority.HIGH)
    assert not [query for query in queries if 'INSERT INTO "jobs_job"' in query["sql"]]
    assert set(study.jobs.values_list("priority", flat=True)) == {Priority.HIGH}
