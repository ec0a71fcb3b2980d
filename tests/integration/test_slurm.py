"""Studies on a real Slurm cluster, through pre-emption, time limits and failures."""

import os
from contextlib import closing

import pytest
import yaml

from ml_core.pipeline.plan import PlanContext
from ml_core.pipeline.runner import run_plan
from tests.support.deployment import Deployment, wait_until
from tests.support.slurm_cluster import SlurmCluster
from tests.support.toy_study import TOY
from webapp.jobs.constants import LOG_FILE

SHORT_JOB_COUNT, PREEMPTION_COUNT = map(int, os.environ.get("VOKENLAB_TEST_SLURM", "24 1").split())
PROFILE = {"gpus_per_node": 0, "cpus": 1, "memory_gb": None, "max_allocations": 2}
RUNNING_ATTEMPT_QUERY = """
    SELECT attempt.id, attempt.directory, allocation.slurm_id, allocation.nodes
    FROM jobs_worker worker
    JOIN jobs_attempt attempt ON attempt.id = worker.attempt_id
    JOIN jobs_allocation allocation ON allocation.id = worker.allocation_id
    WHERE allocation.nodes != '' ORDER BY attempt.job_id
"""


@pytest.fixture(scope="module")
def slurm_cluster(program):
    with closing(SlurmCluster(program)) as cluster:
        yield cluster


@pytest.fixture
def deployment(slurm_cluster, tmp_path):
    environment = slurm_cluster.environment | {"VOKENLAB_CHECKPOINT_SECONDS": "0.5"}
    with closing(Deployment(tmp_path, **environment)) as deployment:
        deployment.run_command("user", "admin")
        yield deployment
        slurm_cluster.cancel_jobs()


def build_slurm_options(deployment, **profile):
    path = deployment.directory / "profile.yaml"
    path.write_text(yaml.safe_dump(PROFILE | {"poll_seconds": 0.5} | profile))
    return ["--executor", "slurm", "--profile", path]


def launch_study(deployment, name, settings):
    path = deployment.write_toy_study_file(name, **settings)
    deployment.run_command("study", "run", path, "--detach")


def compute_local_values(settings, directory):
    """Return the value of each job, from a run in this process without delays."""
    local_settings = settings | {"link": settings["link"] | {"pause": 0, "gpus": 1}}
    plan = TOY.plan(TOY.configure("", local_settings), PlanContext({}))
    return [scores["value"] for scores in run_plan(plan, directory).values()]


def read_values(deployment):
    rows = deployment.query_rows("SELECT scores -> 'value' FROM jobs_job ORDER BY id")
    return [float(value) for (value,) in rows]


def wait_for_checkpoint(deployment, after_attempt_id=0):
    """Return the first job's running attempt, once it is a new one that has saved a checkpoint."""

    def find_attempt():
        for attempt in deployment.query_rows(RUNNING_ATTEMPT_QUERY)[:1]:
            checkpoint_paths = (deployment.home / attempt.directory).glob("checkpoint-*.pt")
            if attempt.id > after_attempt_id and any(checkpoint_paths):
                return attempt
        return None

    return wait_until(find_attempt, timeout_seconds=300)


def wait_for_all_jobs(deployment):
    def are_all_done():
        jobs = deployment.query_rows("SELECT state, error FROM jobs_job WHERE state != 'done'")
        assert [job.error for job in jobs if job.state == "failed"] == []
        return not jobs

    wait_until(are_all_done, timeout_seconds=600)


def list_outcomes(deployment, job_id=1):
    query = "SELECT outcome FROM jobs_attempt WHERE job_id = :job_id ORDER BY id"
    return [outcome for (outcome,) in deployment.query_rows(query, job_id=job_id)]


def read_logs(deployment):
    return "".join(path.read_text() for path in deployment.home.glob(f"jobs/*/*/{LOG_FILE}"))


def test_study_matches_local_run_through_interruptions(slurm_cluster, deployment, tmp_path):
    step_count = 40 * (PREEMPTION_COUNT + 2)
    training = {"length": 1, "link": {"kind": "train", "steps": step_count, "pause": 0.1}}
    short_jobs = {"chains": SHORT_JOB_COUNT // 4, "length": 4, "link": {"pause": 0.05}}
    launch_study(deployment, "training", training)
    launch_study(deployment, "short-jobs", short_jobs)
    worker_arguments = ["worker", *build_slurm_options(deployment)]
    worker = deployment.start_command(*worker_arguments)

    attempt = wait_for_checkpoint(deployment)
    for _ in range(PREEMPTION_COUNT):
        slurm_cluster.preempt_allocations()
        attempt = wait_for_checkpoint(deployment, attempt.id)
    slurm_cluster.fail_node(attempt.nodes)
    attempt = wait_for_checkpoint(deployment, attempt.id)
    worker.kill()
    worker.wait()
    deployment.start_command(*worker_arguments)
    wait_for_all_jobs(deployment)

    expected_values = compute_local_values(training, tmp_path / "expected")
    expected_values += compute_local_values(short_jobs, tmp_path / "expected")
    assert read_values(deployment) == expected_values
    # The restart of the worker did not interrupt the training.
    assert list_outcomes(deployment) == ["stopped"] * (PREEMPTION_COUNT + 1) + ["done"]
    assert read_logs(deployment).count("Resuming from step") == PREEMPTION_COUNT + 1
    assert not deployment.query_rows("SELECT id FROM jobs_attempt WHERE outcome = 'crashed'")
    assert len(deployment.query_rows("SELECT id FROM jobs_allocation")) < SHORT_JOB_COUNT / 2
    wait_until(lambda: not slurm_cluster.list_active_jobs(), timeout_seconds=30)


def test_study_run_continues_past_time_limit(slurm_cluster, deployment, tmp_path):
    settings = {"length": 1, "link": {"steps": 160, "pause": 0.1}}
    study_path = deployment.write_toy_study_file("long", **settings)
    options = build_slurm_options(deployment, time_limit="1:00", checkpoint_margin_seconds=45)

    assert "Values" in deployment.run_command("study", "run", study_path, *options)

    *earlier_outcomes, last_outcome = list_outcomes(deployment)
    assert "stopped" in earlier_outcomes
    assert last_outcome == "done"
    assert deployment.query_rows("SELECT kind FROM notifications_event") == [("finished",)]
    assert read_values(deployment) == compute_local_values(settings, tmp_path / "expected")
    wait_until(lambda: not slurm_cluster.list_active_jobs(), timeout_seconds=30)


def test_two_nodes_match_one_process_and_resume(slurm_cluster, deployment, tmp_path):
    link = {"kind": "train", "steps": 96, "pause": 0.05, "dropout": 0, "gpus": 2}
    settings = {"length": 1, "link": link}
    launch_study(deployment, "two-nodes", settings)
    deployment.start_command("worker", *build_slurm_options(deployment, max_nodes=2))

    assert wait_for_checkpoint(deployment).nodes == "n[1-2]"
    slurm_cluster.preempt_allocations()
    wait_for_all_jobs(deployment)

    assert list_outcomes(deployment) == ["stopped", "done"]
    assert "Resuming from step" in read_logs(deployment)
    expected_values = compute_local_values(settings, tmp_path / "expected")
    assert read_values(deployment) == pytest.approx(expected_values, rel=1e-4)


def test_cancel_ends_running_and_pending_allocations(slurm_cluster, deployment):
    launch_study(deployment, "cancelled", {"chains": 3, "length": 1, "link": {"pause": 600}})
    deployment.start_command("worker", *build_slurm_options(deployment, max_allocations=3))
    wait_until(lambda: len(deployment.query_rows(RUNNING_ATTEMPT_QUERY)) == 2)
    slurm_ids = slurm_cluster.list_active_jobs()

    script = "from webapp.jobs import queue; queue.stop_jobs(Job.objects.all(), 'cancelled')"
    deployment.run_command("shell", "-c", script)

    wait_until(lambda: not slurm_cluster.list_active_jobs())
    assert [slurm_cluster.get_job_state(slurm_id) for slurm_id in slurm_ids] == ["CANCELLED"] * 3
    wait_until(lambda: deployment.query_rows("SELECT state FROM jobs_job") == [("cancelled",)] * 3)


@pytest.mark.parametrize(
    ("profile", "expected_message"),
    [
        ({"partition": "absent"}, "invalid partition specified: absent"),
        ({"setup": ["absent-program"]}, "absent-program: command not found"),
    ],
)
def test_study_run_names_cause_if_no_allocation_starts(deployment, profile, expected_message):
    study_path = deployment.write_toy_study_file("unstarted", chains=2)
    options = build_slurm_options(deployment, **profile)
    error_text = deployment.run_command("study", "run", study_path, *options, expect_failure=True)
    assert expected_message in error_text
    assert "Traceback" not in error_text
