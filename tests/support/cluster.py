"""A deployment with three workers and a web server, and the faults that tests inject into it."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import redis

from tests.support.deployment import find_free_port

WORKER_COUNT = 3
LEASE_SECONDS = 5
MAX_CHAINS_PER_STUDY = 10_000
CHECKPOINT_PATTERN = "checkpoint-*.pt"
RUNNING_ATTEMPTS_QUERY = """
    SELECT attempt.worker, attempt.directory
    FROM jobs_job job JOIN jobs_attempt attempt ON attempt.id = job.attempt_id
    WHERE job.state = 'running'
"""


class RunningAttempt(NamedTuple):
    worker_process: psutil.Process
    directory: Path

    def list_checkpoints(self):
        return sorted(self.directory.glob(CHECKPOINT_PATTERN))


class Cluster:
    """Starts the processes of `deployment`. Both servers are None in an embedded deployment."""

    def __init__(self, deployment, redis_server=None, database_server=None):
        self.deployment = deployment
        self.redis_server = redis_server
        self.database_server = database_server
        self.web_port = find_free_port()
        self.study_count = 0
        deployment.run_command("user", "admin")
        self.start_web_server()
        for _ in range(WORKER_COUNT):
            self.start_worker()

    def start_web_server(self):
        self.web_process = self.deployment.start_command("web", "--port", self.web_port)

    def start_worker(self):
        self.deployment.start_command("worker", "--queue", "gpu")

    @property
    def study_name(self):
        """The name of the latest study."""
        return f"study-{self.study_count}"

    def launch_study(self, settings):
        """Launch a toy study that shares no job with the earlier ones."""
        self.study_count += 1
        link = settings["link"] | {"number": self.study_count * MAX_CHAINS_PER_STUDY}
        path = self.deployment.write_toy_study_file(self.study_name, **settings | {"link": link})
        self.deployment.run_command("study", "run", path, "--detach")

    def list_live_processes(self):
        return [process for process in self.deployment.started_processes if process.poll() is None]

    def list_running_attempts(self):
        """Return the running attempts whose worker is a live process of this cluster."""
        live_pids = {process.pid for process in self.list_live_processes()}
        attempts = []
        for worker_name, directory in self.deployment.query_rows(RUNNING_ATTEMPTS_QUERY):
            pid = int(worker_name.rpartition(":")[2])
            if pid in live_pids:
                attempt_directory = self.deployment.home / directory
                attempts.append(RunningAttempt(psutil.Process(pid), attempt_directory))
        return attempts

    def count_attempts(self):
        return len(self.deployment.query_rows("SELECT id FROM jobs_attempt"))

    def count_unfinished_jobs(self):
        """Return the number of jobs that are not done, and assert that none has failed."""
        jobs = self.deployment.query_rows("SELECT state, error FROM jobs_job WHERE state != 'done'")
        assert [job.error for job in jobs if job.state == "failed"] == []
        return len(jobs)


# Each fault takes the cluster and a running attempt, and leaves the cluster able to continue.


def kill_stage_process(cluster, attempt):
    for child_process in attempt.worker_process.children():
        with suppress(psutil.NoSuchProcess):
            child_process.kill()


def kill_worker(cluster, attempt):
    attempt.worker_process.kill()
    cluster.start_worker()


def kill_web_server(cluster, attempt):
    cluster.web_process.kill()
    cluster.web_process.wait()
    cluster.start_web_server()


def suspend_worker(cluster, attempt):
    """Let the lease expire while the stage process keeps running, concurrently with the retry."""
    attempt.worker_process.suspend()
    try:
        time.sleep(LEASE_SECONDS + 3)
    finally:
        attempt.worker_process.resume()


def send_duplicate_messages(cluster, attempt):
    script = "from webapp.core import broker; broker.send_wake_message('gpu', 20)"
    cluster.deployment.run_command("shell", "-c", script)


def truncate_checkpoint(cluster, attempt):
    """Truncate the latest checkpoint, if there is one, and kill the stage process."""
    for child_process in attempt.worker_process.children():
        child_process.suspend()
    checkpoint_paths = attempt.list_checkpoints()
    if checkpoint_paths:
        latest_path = checkpoint_paths[-1]
        os.truncate(latest_path, latest_path.stat().st_size // 2)
    kill_stage_process(cluster, attempt)


def reject_redis_writes(cluster, attempt):
    """Redis does this when its disk is full. By default, Celery treats it as a fatal error."""
    processes = cluster.list_live_processes()
    with redis.Redis.from_url(cluster.redis_server.url) as client:
        client.config_set("min-replicas-to-write", 1)
        time.sleep(4)
        client.config_set("min-replicas-to-write", 0)
    assert all(process.poll() is None for process in processes)


def restart_redis(cluster, attempt):
    _restart_server(cluster.redis_server)


def restart_database(cluster, attempt):
    _restart_server(cluster.database_server)


def _restart_server(server):
    server.stop_server()
    time.sleep(2)
    server.start_server()
