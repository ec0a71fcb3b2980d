"""Several jobs on one GPU: their claims, results, failures and GPU time. Stages run on the CPU."""

from types import SimpleNamespace

import pytest
import torch

from ml_core.core.gpu_options import GPU_OPTIONS_VARIABLE
from ml_core.core.hardware import Gpu
from ml_core.pipeline.context import METRICS_FILE
from ml_core.study_file import StudyFile
from ml_core.training.loop import Training
from tests.support.database import get_job_states, get_user, launch_toy_study, register_worker
from tests.support.in_process_stages import InProcessStage
from tests.support.toy_study import LINK
from webapp.jobs.constants import FailureReason
from webapp.jobs.models import Attempt, Job, State
from webapp.studies import control
from webapp.studies.study_files import launch_study_file
from workers import gpu_sharing, gpu_time, job_state, supervisor
from workers.gpu_sharing import SharedGpuSupervisor
from workers.job_state import claim_additional_job, claim_job
from workers.stage_request import build_stage_request

pytestmark = pytest.mark.usefixtures("home_directory")


def register_gpu_worker(name="first"):
    worker = register_worker(name)
    worker.gpu = f"GPU-{name}"
    worker.save()
    return worker


@pytest.fixture
def shareable_links(monkeypatch):
    monkeypatch.setattr(job_state, "GPU_SHARING_STAGES", (LINK.name,))


@pytest.fixture
def main_supervisor(monkeypatch):
    """Runs two jobs at once: the second starts when the first one's stage is first polled."""

    def build_cpu_request(attempt, worker):
        return build_stage_request(attempt, worker).model_copy(update={"device": "cpu"})

    monkeypatch.setattr(supervisor, "build_stage_request", build_cpu_request)
    main = SharedGpuSupervisor(register_gpu_worker(), job_count=2)
    wait_for_result = main.executor.wait_for_result

    def run_additional_jobs_and_wait(timeout_seconds):
        register_gpu_worker()  # as its heartbeat would
        main.additional_supervisors[0].run_ready_jobs()
        return wait_for_result(timeout_seconds)

    monkeypatch.setattr(main.executor, "wait_for_result", run_additional_jobs_and_wait)
    yield main
    main.stop_all_processes()


def test_concurrent_fine_tuning_equals_single_runs(tiny_models, study_runner, main_supervisor):
    """One job runs in a stage process, and meanwhile the other runs in this process."""
    main_supervisor.additional_supervisors[0].executor.child_process = InProcessStage("")
    task = {"epochs": [1], "batch_sizes": [8], "seeds": [0, 1], "languages": ["en"]}
    settings = {"encoders": [str(tiny_models.xlmr)], "tasks": {"nli": task}}
    definition = tiny_models.study("evaluation", {"nli": "nli"}, settings)
    study_file = StudyFile.parse_values(definition)
    study = launch_study_file(study_file, tiny_models.data, get_user("member"))
    expected_scores = study_runner.run(study_runner.plan(definition))

    main_supervisor.run_ready_jobs()

    first, second = study.jobs.filter(stage="fine-tuning").order_by("pk")
    for job in (first, second):
        expected_directory = study_runner.get_output_directory(job.key).parent
        assert job.scores == expected_scores[job.key]
        expected_losses = (expected_directory / METRICS_FILE).read_text()
        assert (job.attempt.path / METRICS_FILE).read_text() == expected_losses
    # The second ran within the first, so together they used the GPU for the first one's duration.
    gpu_seconds = sum(attempt.seconds * attempt.gpus for attempt in (first.attempt, second.attempt))
    assert second.attempt.gpus == pytest.approx(0.5)
    assert gpu_seconds == pytest.approx(first.attempt.seconds, rel=0.2)


@pytest.mark.usefixtures("shareable_links")
@pytest.mark.parametrize("gpu_count", [1, 2])
def test_exclusive_job_waits_for_shared_attempts_and_is_not_overtaken(gpu_count):
    worker = register_gpu_worker()
    launch_toy_study(chains=4, length=1)
    jobs = list(Job.objects.order_by("pk"))
    Job.objects.filter(pk=jobs[2].pk).update(stage="pretraining", gpus=gpu_count)
    main_attempt = claim_job(worker, allows_gpu_sharing=True)
    additional_attempt = claim_additional_job(worker)
    next_worker = worker if gpu_count == 1 else register_gpu_worker("second")

    assert claim_additional_job(worker) is None
    job_state.commit_attempt(main_attempt, {})
    assert claim_job(next_worker, allows_gpu_sharing=True) is None
    job_state.commit_attempt(additional_attempt, {})
    exclusive_attempt = claim_job(next_worker, allows_gpu_sharing=True)

    assert exclusive_attempt.job == jobs[2]
    assert not exclusive_attempt.shares_gpu
    assert claim_additional_job(worker) is None


@pytest.mark.usefixtures("shareable_links")
def test_claim_additional_job_leaves_jobs_to_idle_gpus():
    first_worker = register_gpu_worker()
    second_worker = register_gpu_worker("second")
    launch_toy_study(chains=3, length=1)
    claim_job(first_worker, allows_gpu_sharing=True)

    assert claim_additional_job(first_worker) is None
    claim_job(second_worker)
    assert claim_additional_job(second_worker) is None
    assert claim_additional_job(first_worker) is not None


@pytest.mark.usefixtures("shareable_links", "in_process_stages")
def test_shared_job_that_runs_out_of_memory_is_retried_alone(main_supervisor, monkeypatch):
    """Only the first step of the additional job runs out of memory."""
    accumulate_gradients = Training._accumulate_gradients
    errors = [torch.OutOfMemoryError("CUDA out of memory.")]
    additional_executor = main_supervisor.additional_supervisors[0].executor

    def accumulate_or_fail(training, *args):
        if errors:
            raise errors.pop()
        return accumulate_gradients(training, *args)

    monkeypatch.setattr(Training, "_accumulate_gradients", accumulate_or_fail)
    study = launch_toy_study(chains=2, length=1, link={"kind": "train"})

    main_supervisor.run_ready_jobs()

    first, second = study.jobs.order_by("pk")
    assert second.state == State.DONE
    assert second.scores == first.scores  # the chains differ only in their keys
    attempts = second.attempts.order_by("pk").values_list("shares_gpu", "failure_reason")
    assert list(attempts) == [(True, FailureReason.OUT_OF_MEMORY), (False, "")]
    assert second.attempt.gpus == 1
    assert additional_executor.child_process is None


@pytest.mark.usefixtures("shareable_links", "in_process_stages")
def test_job_that_also_fails_alone_is_not_retried_again(main_supervisor):
    study = launch_toy_study(length=1, link={"kind": "bug"})

    main_supervisor.run_ready_jobs()

    assert get_job_states(study) == [State.FAILED]
    assert Attempt.objects.count() == 2


@pytest.mark.usefixtures("shareable_links", "in_process_stages")
def test_cancelling_one_shared_job_leaves_the_other(main_supervisor, monkeypatch):
    first_study = launch_toy_study("first", length=1)
    second_study = launch_toy_study("second", length=1, link={"number": 1})
    additional_executor = main_supervisor.additional_supervisors[0].executor
    start_attempt = additional_executor.start_attempt

    def start_and_cancel(request, directory):
        start_attempt(request, directory)
        control.halt_study(second_study, State.CANCELLED)

    monkeypatch.setattr(additional_executor, "start_attempt", start_and_cancel)

    main_supervisor.run_ready_jobs()

    assert get_job_states(first_study) == [State.DONE]
    assert get_job_states(second_study) == [State.CANCELLED]


def test_gpu_time_meter_charges_each_second_once(monkeypatch):
    clock = SimpleNamespace(monotonic=iter([0, 10, 12, 14, 16, 20]).__next__)
    monkeypatch.setattr(gpu_time, "time", clock)
    meter = gpu_time.GpuTimeMeter()

    meter.start_attempt(1)  # at 10
    meter.start_attempt(2)  # at 12
    assert meter.get_gpu_fractions() == {1: 3 / 4, 2: 1 / 2}
    assert meter.finish_attempt(1) == 4 / 6
    assert meter.finish_attempt(2) == 6 / 8


@pytest.mark.parametrize(
    ("options", "memory_mb", "expected_count"),
    [
        ("", 81_000, 1),
        ("concurrent-fine-tuning", 81_000, 6),
        ("concurrent-fine-tuning", 24_000, 2),
        ("concurrent-fine-tuning", 16_000, 1),
    ],
)
def test_create_supervisor_shares_only_with_option_and_memory(
    monkeypatch, options, memory_mb, expected_count
):
    monkeypatch.setenv(GPU_OPTIONS_VARIABLE, options)
    monkeypatch.setattr(SharedGpuSupervisor, "start_threads", lambda self: None)
    gpu = Gpu(id="GPU-first", name="A GPU", capability=9, memory_mb=memory_mb)

    main = gpu_sharing.create_supervisor(register_gpu_worker(), gpu)

    assert 1 + len(getattr(main, "additional_supervisors", [])) == expected_count
