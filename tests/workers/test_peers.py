"""Jobs that share one pass over an input, through the supervisor."""

import shutil
import sys
from types import ModuleType

import numpy as np
import pytest
from django.urls import reverse

from ml_core.pipeline.context import Context, Peer
from ml_core.pipeline.peers import order_peer_inputs_first
from ml_core.pipeline.plan import Plan
from ml_core.pipeline.resumable import has_complete_array, write_arrays_with_peers
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stage import STAGES, PeerGroup, Stage
from tests.support.database import (
    create_signed_in_client,
    get_user,
    launch_toy_study,
    register_worker,
    run_ready_jobs,
)
from tests.support.toy_study import LINK, VALUE_FILE, LinkSettings
from webapp.jobs import queue
from webapp.jobs.constants import FailureReason
from webapp.jobs.models import AttemptOutcome, Job, State
from webapp.reports.snapshots import describe_provenance
from workers import job_state
from workers.peers import create_peer_requests
from workers.protocol import Failure

pytestmark = pytest.mark.usefixtures("home_directory", "in_process_stages")


@pytest.fixture
def passes(monkeypatch):
    """Register the stage `toy-peer`, and return the number of jobs in each of its passes."""
    job_counts = []

    def copy_value(settings, context):
        contexts = [context, *(peer.context for peer in context.peers)]

        def write_chunk(arrays, rows):
            job_counts.append(len(arrays))
            for index, array in arrays.items():
                array[0] = float((contexts[index].inputs["value"] / VALUE_FILE).read_text())

        array = write_arrays_with_peers(
            context, "a.npy", shape=(1,), dtype=float, chunks=[range(1)], write_chunk=write_chunk
        )
        return {"value": float(array[0])}

    module = ModuleType("toy_peer")
    module.copy_value = copy_value
    monkeypatch.setitem(sys.modules, "toy_peer", module)
    Stage("toy-peer", 1, Settings, "toy_peer:copy_value", peer_group=PeerGroup("toy", "shared"))
    yield job_counts
    del STAGES["toy-peer"]


def enqueue_peers(step_counts, shared_number=0):
    """Enqueue a job for each of `step_counts`, whose result is the sum from 1 to that count."""
    shared = LINK("Shared", LinkSettings(number=100 + shared_number))
    plan = Plan()
    keys = []
    for steps in step_counts:
        value = LINK(f"Value {steps}", LinkSettings(steps=steps))
        keys.append(plan.add(STAGES["toy-peer"]("Peer", Settings(), shared=shared, value=value)))
    queue.enqueue_jobs(order_peer_inputs_first(plan.jobs), get_user("member"))
    return [Job.objects.get(key=key) for key in keys]


def get_values(jobs):
    return [Job.objects.get(pk=job.pk).scores.get("value") for job in jobs]


def test_supervisor_makes_one_pass_for_each_shared_input(passes):
    jobs = enqueue_peers([1, 2, 3]) + enqueue_peers([4], shared_number=1)

    run_ready_jobs()

    assert passes == [3, 1]
    assert get_values(jobs) == [1, 3, 6, 10]
    precomputed, done = jobs[1].attempts.order_by("pk")
    assert (precomputed.outcome, done.outcome) == ("precomputed", "done")
    assert not precomputed.output.exists()
    assert np.load(done.output / "a.npy").tolist() == [3]


def test_added_peers_share_a_pass_without_finished_or_paused_jobs(passes):
    enqueue_peers([1])
    run_ready_jobs()
    jobs = enqueue_peers([1, 2, 3, 4])
    queue.stop_jobs(Job.objects.filter(pk=jobs[3].pk), State.PAUSED)

    run_ready_jobs()

    assert passes == [1, 2]
    assert get_values(jobs) == [1, 3, 6, None]


def test_peer_with_damaged_input_fails_alone(passes):
    jobs = enqueue_peers([1, 2])
    peers = Job.objects.filter(stage="toy-peer")
    queue.stop_jobs(peers, State.PAUSED)
    run_ready_jobs()
    (jobs[1].inputs.get(name="value").source.output / VALUE_FILE).write_text("abc")
    queue.retry_jobs(peers)

    run_ready_jobs()

    assert [job.state for job in peers.order_by("pk")] == [State.DONE, State.FAILED]
    assert passes == [1]


@pytest.fixture
def ready_peers(passes):
    jobs = enqueue_peers([1, 2])
    peers = Job.objects.filter(stage="toy-peer")
    queue.stop_jobs(peers, State.PAUSED)
    run_ready_jobs()
    queue.retry_jobs(peers)
    return jobs


def claim_peer(job, worker_name):
    attempt = job_state.claim_job(register_worker(worker_name, queue=job.queue))
    assert attempt.job == job
    attempt.output.mkdir(parents=True)
    return attempt


def test_commit_keeps_precomputed_output_until_its_writer_commits(ready_peers):
    writing_attempt = claim_peer(ready_peers[0], "first")
    (request,) = create_peer_requests(writing_attempt)
    peer_output = Context({}, request.directory).output

    assert job_state.commit_attempt(claim_peer(ready_peers[1], "second"), {})
    assert peer_output.exists()

    assert job_state.commit_attempt(writing_attempt, {})
    assert not peer_output.exists()


def test_job_that_fails_with_peers_is_retried_once_alone(ready_peers):
    job = ready_peers[0]
    failure = Failure(reason=FailureReason.OUT_OF_MEMORY, message="Out of memory.")
    for expected_peer_count, expected_state in [(1, State.QUEUED), (0, State.FAILED)]:
        attempt = claim_peer(job, "first")
        assert len(create_peer_requests(attempt)) == expected_peer_count

        job_state.record_failure(attempt, failure)

        assert Job.objects.get(pk=job.pk).state == expected_state


def write_job_indices(context):
    def write_chunk(arrays, rows):
        for job_index, array in arrays.items():
            array[0] = job_index

    write_arrays_with_peers(
        context, "a.npy", shape=(1,), dtype=int, chunks=[range(1)], write_chunk=write_chunk
    )


def test_write_arrays_with_peers_drops_deleted_peers(tmp_path):
    peers = [Peer("toy-peer", Context({}, tmp_path / name)) for name in ("early", "late", "intact")]
    shutil.rmtree(tmp_path / "early")
    context = Context({}, tmp_path / "running", peers=peers)
    context.on_progress = lambda *_: shutil.rmtree(tmp_path / "late")

    write_job_indices(context)

    assert np.load(peers[2].context.output / "a.npy").tolist() == [3]


def test_has_complete_array_requires_the_array_file(tmp_path):
    peer_context = Context({}, tmp_path / "peer")
    write_job_indices(Context({}, tmp_path / "running", peers=[Peer("toy-peer", peer_context)]))
    assert has_complete_array([peer_context.directory])

    shutil.rmtree(peer_context.output)

    assert not has_complete_array([peer_context.directory])


def test_provenance_lists_precomputing_attempt():
    study = launch_toy_study()
    job = study.jobs.first()
    job.attempts.create(directory="jobs/a", hardware="Peer GPU", outcome=AttemptOutcome.PRECOMPUTED)
    job.attempts.create(directory="jobs/b", hardware="Failed GPU", outcome=AttemptOutcome.FAILED)
    run_ready_jobs()

    page = create_signed_in_client("member").get(reverse("study-about", args=[study.pk]))

    assert describe_provenance(study)["hardware"] == ["", "Peer GPU"]
    assert "Peer GPU" in page.text
    assert "Failed GPU" not in page.text
