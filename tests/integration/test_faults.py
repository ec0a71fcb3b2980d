"""Fault injection with real workers, a real broker and a real database."""

import os
import random
from contextlib import ExitStack, closing, contextmanager

import pytest
import urllib3

from ml_core.analysis.report_builder import build_report
from ml_core.analysis.study_data import StudyData
from ml_core.pipeline.plan import PlanContext
from ml_core.pipeline.runner import run_plan
from tests.support.cluster import (
    LEASE_SECONDS,
    Cluster,
    kill_stage_process,
    kill_web_server,
    kill_worker,
    reject_redis_writes,
    restart_database,
    restart_redis,
    send_duplicate_messages,
    suspend_worker,
    truncate_checkpoint,
)
from tests.support.deployment import (
    Deployment,
    PostgresServer,
    RedisServer,
    is_port_open,
    wait_until,
)
from tests.support.toy_study import TOY
from webapp.jobs.constants import LOG_FILE

SOAK_JOB_COUNT, SOAK_FAULT_COUNT = map(int, os.environ.get("VOKENLAB_TEST_SOAK", "120 4").split())

COMMON_FAULTS = [
    kill_stage_process,
    kill_worker,
    truncate_checkpoint,
    suspend_worker,
    kill_web_server,
    send_duplicate_messages,
]
SERVER_FAULTS = [restart_redis, reject_redis_writes, restart_database]
FAULTS_THAT_FORCE_RETRY = {kill_stage_process, kill_worker, truncate_checkpoint}
# A worker that is suspended inside a transaction blocks the others, and so keeps its lease.
FAULTS_THAT_MAY_CAUSE_RETRY = {suspend_worker}


@contextmanager
def start_cluster(deployment_type, program, directory):
    environment = {
        "VOKENLAB_LEASE_SECONDS": str(LEASE_SECONDS),
        "VOKENLAB_CHECKPOINT_SECONDS": "0.1",
    }
    with ExitStack() as stack:
        redis_server = None
        database_server = None
        if deployment_type == "team":
            redis_server = stack.enter_context(closing(RedisServer(program)))
            database_server = stack.enter_context(closing(PostgresServer(program)))
            environment["REDIS_URL"] = redis_server.url
            environment["DATABASE_URL"] = database_server.url
        deployment = stack.enter_context(closing(Deployment(directory, **environment)))
        yield Cluster(deployment, redis_server, database_server)


def find_attempt_with_two_checkpoints(cluster):
    for attempt in cluster.list_running_attempts():
        if len(attempt.list_checkpoints()) >= 2:
            return attempt
    return None


def read_job_logs(attempt_directory):
    """Return the logs of all attempts at the job that `attempt_directory` belongs to."""
    job_key = attempt_directory.name.partition("-")[0]
    log_paths = attempt_directory.parent.glob(f"{job_key}-*/{LOG_FILE}")
    return "".join(path.read_text() for path in log_paths)


def compute_expected_values(settings, jobs_directory):
    """Return the values of each cell, from a run in this process without faults or delays."""
    settings_without_delay = settings | {"link": settings["link"] | {"pause": 0}}
    plan = TOY.plan(TOY.configure("", settings_without_delay), PlanContext({}))
    report = build_report(StudyData(plan.layout, run_plan(plan, jobs_directory)))
    return [list(cell.values.values()) for cell in report.tables[0].cells]


def assert_cluster_recovers(cluster, settings):
    """Assert that each job commits once, with the expected scores, and that pages are served."""
    deployment = cluster.deployment
    wait_until(lambda: cluster.count_unfinished_jobs() == 0, timeout_seconds=300)

    cells = deployment.get_result_cells(cluster.study_name)
    actual_values = [list(cell["values"].values()) for cell in cells]
    assert actual_values == compute_expected_values(settings, deployment.directory / "expected")

    commits = deployment.query_rows("SELECT job_id FROM jobs_attempt WHERE outcome = 'done'")
    assert sorted(commits) == sorted(deployment.query_rows("SELECT id FROM jobs_job"))

    wait_until(lambda: is_port_open(cluster.web_port))
    assert urllib3.request("GET", f"http://127.0.0.1:{cluster.web_port}/healthz").status == 200


def assert_training_recovers(cluster, inject_fault):
    job_count = 2
    settings = {"length": job_count, "link": {"kind": "train", "steps": 60, "pause": 0.03}}
    initial_attempt_count = cluster.count_attempts()
    cluster.launch_study(settings)
    attempt = wait_until(lambda: find_attempt_with_two_checkpoints(cluster))
    inject_fault(cluster, attempt)
    wait_until(lambda: cluster.count_unfinished_jobs() == 0)

    was_retried = cluster.count_attempts() > initial_attempt_count + job_count
    if inject_fault not in FAULTS_THAT_MAY_CAUSE_RETRY:
        assert was_retried == (inject_fault in FAULTS_THAT_FORCE_RETRY)
    if was_retried:
        logs = read_job_logs(attempt.directory)
        assert "Resuming from step" in logs
        assert ("damaged" in logs) == (inject_fault is truncate_checkpoint)
    assert_cluster_recovers(cluster, settings)


def assert_soak_recovers(cluster, faults):
    """Spread random `faults` evenly over the first half of many short jobs."""
    settings = {"chains": SOAK_JOB_COUNT // 4, "length": 4, "link": {"pause": 0.2}}
    cluster.launch_study(settings)
    rng = random.Random(0)
    for fault_index in range(SOAK_FAULT_COUNT):
        max_unfinished = SOAK_JOB_COUNT * (1 - fault_index / SOAK_FAULT_COUNT / 2)
        wait_until(lambda limit=max_unfinished: cluster.count_unfinished_jobs() <= limit)
        inject_fault = rng.choice(faults)
        attempt = rng.choice(wait_until(cluster.list_running_attempts))
        inject_fault(cluster, attempt)
    assert_cluster_recovers(cluster, settings)


class TestEmbeddedDeployment:
    """SQLite is the database and the broker. The tests share one cluster."""

    @pytest.fixture(scope="class")
    @staticmethod
    def cluster(program, tmp_path_factory):
        with start_cluster("embedded", program, tmp_path_factory.mktemp("embedded")) as cluster:
            yield cluster

    @pytest.mark.parametrize("inject_fault", COMMON_FAULTS)
    def test_training_recovers_from_fault(self, cluster, inject_fault):
        assert_training_recovers(cluster, inject_fault)

    def test_soak_recovers_from_random_faults(self, cluster):
        assert_soak_recovers(cluster, COMMON_FAULTS)


class TestTeamDeployment:
    """PostgreSQL and Redis. The tests share one cluster."""

    @pytest.fixture(scope="class")
    @staticmethod
    def cluster(program, tmp_path_factory):
        with start_cluster("team", program, tmp_path_factory.mktemp("team")) as cluster:
            yield cluster

    @pytest.mark.parametrize("inject_fault", COMMON_FAULTS + SERVER_FAULTS)
    def test_training_recovers_from_fault(self, cluster, inject_fault):
        assert_training_recovers(cluster, inject_fault)

    def test_soak_recovers_from_random_faults(self, cluster):
        assert_soak_recovers(cluster, COMMON_FAULTS + SERVER_FAULTS)

    def test_job_fails_with_sanitized_message(self, cluster):
        """The error has a NUL and a surrogate, which PostgreSQL cannot store.

        It is the last test, because the others assert that no job has failed.
        """
        cluster.launch_study({"length": 1, "link": {"kind": "odd text"}})
        query = "SELECT error FROM jobs_job WHERE state = 'failed'"
        errors = wait_until(lambda: cluster.deployment.query_rows(query), timeout_seconds=30)
        assert errors == [("Cannot read a\ufffdb\ufffd.",)]
