"""A Vokenlab deployment in real processes, with its own home directory and servers."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import sqlalchemy
import urllib3
import yaml

PROJECT_ROOT = Path(__file__).parents[2]
POLL_INTERVAL_SECONDS = 0.05


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_port_open(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, timeout_seconds=120):
    """Poll `condition()`, and return its first truthy value."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, f"Timed out after {timeout_seconds} seconds."
        time.sleep(POLL_INTERVAL_SECONDS)


def get_site_root(sign_in_url):
    """Return the scheme, host and port of `sign_in_url`."""
    return sign_in_url.partition("/link/")[0]


class RedisServer:
    """A Redis server on loopback. It persists nothing, so a restart also flushes it."""

    def __init__(self, find_program, *options):
        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        default_options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._command = [find_program("redis-server"), *default_options, *options]
        self.start_server()

    def start_server(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_port_open(self.port))

    def stop_server(self):
        self._process.kill()
        self._process.wait()

    def close(self):
        self.stop_server()


class PostgresServer:
    """A PostgreSQL server on loopback, with an empty database at `url`."""

    def __init__(self, find_program):
        self._pg_ctl = find_program("pg_ctl")
        self.port = find_free_port()
        server_url = f"postgresql://vokenlab@127.0.0.1:{self.port}"
        self.url = f"{server_url}/vokenlab"
        self._directory = tempfile.mkdtemp(prefix="vokenlab-postgres-")
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._directory, self._user)
        self._run_pg_ctl("initdb", "-o", "-U vokenlab -A trust -E UTF8 --no-sync")
        self.start_server()
        command = [find_program("createdb"), f"--maintenance-db={server_url}/postgres", "vokenlab"]
        subprocess.run(command, check=True)

    def start_server(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._directory}"
        self._run_pg_ctl("start", "-o", options, "-l", f"{self._directory}/log")

    def stop_server(self):
        self._run_pg_ctl("stop", "-m", "immediate")

    def close(self):
        self.stop_server()
        shutil.rmtree(self._directory)

    def _run_pg_ctl(self, *arguments):
        command = [self._pg_ctl, *arguments, "-s", "-D", f"{self._directory}/data"]
        subprocess.run(command, user=self._user, cwd=self._directory, check=True)


def _read_cookies(response):
    """Return the cookies that `response` sets, as the value of a Cookie header."""
    return "; ".join(header.partition(";")[0] for header in response.headers.getlist("Set-Cookie"))


class SignedInClient:
    """An HTTP client with the session that the one-time link `sign_in_url` creates."""

    def __init__(self, sign_in_url):
        self._site_root = get_site_root(sign_in_url)
        response = urllib3.request("GET", sign_in_url, redirect=False)
        if response.status == 200:  # the link is not direct
            response = self._submit_form(sign_in_url, csrf_cookie=_read_cookies(response))
        assert response.status == 302
        self._headers = {"Cookie": _read_cookies(response)}

    @staticmethod
    def _submit_form(sign_in_url, csrf_cookie):
        headers = {
            "Cookie": csrf_cookie,
            "X-CSRFToken": csrf_cookie.partition("=")[2],
            "Referer": sign_in_url.replace("http:", "https:"),  # checked only behind HTTPS
        }
        return urllib3.request("POST", sign_in_url, headers=headers, redirect=False)

    def get(self, path):
        """Return the body of `path` as text, and assert that the status is 200."""
        url = self._site_root + path
        response = urllib3.request("GET", url, headers=self._headers, redirect=False)
        assert response.status == 200, path
        return response.data.decode(errors="replace")


class Deployment:
    """Runs `vokenlab` commands with the home directory `directory`/home.

    Args:
        environment_overrides: Environment variables, such as DATABASE_URL.
    """

    def __init__(self, directory, **environment_overrides):
        self.directory = directory
        self.home = directory / "home"
        self.started_processes = []
        self._environment = os.environ | {
            "DJANGO_SETTINGS_MODULE": "webapp.settings",
            "HF_HUB_ETAG_TIMEOUT": "60",  # independent of the developer's environment
            "PYTHONPATH": str(PROJECT_ROOT),
            "VOKENLAB_HOME": str(self.home),
            "VOKENLAB_PLUGINS": "tests.support.toy_study",
            **environment_overrides,
        }
        sqlite_url = f"sqlite:///{self.home}/vokenlab.sqlite?timeout=30"
        database_url = environment_overrides.get("DATABASE_URL", sqlite_url)
        self._engine = sqlalchemy.create_engine(
            database_url.replace("postgresql:", "postgresql+psycopg:"),
            poolclass=sqlalchemy.NullPool,
        )

    def run_command(self, *arguments, expect_failure=False):
        """Run a command, and return its standard output, or its standard error if it must fail."""
        process = subprocess.run(
            _build_command(arguments), env=self._environment, capture_output=True, text=True
        )
        has_failed = process.returncode != 0
        assert has_failed == expect_failure, process.stderr
        return process.stderr if expect_failure else process.stdout

    def start_command(self, *arguments, **popen_options):
        """Start a command in the background, and return its process."""
        process = subprocess.Popen(
            _build_command(arguments), env=self._environment, text=True, **popen_options
        )
        self.started_processes.append(process)
        return process

    def up(self):
        """Start `vokenlab up`, and return its process and the sign-in URL that it prints."""
        process = self.start_command("up", "--port", 0, "--no-sample", stdout=subprocess.PIPE)
        sign_in_url = process.stdout.readline().split()[-1]
        return process, sign_in_url

    def write_toy_study_file(self, name, **settings):
        path = self.directory / f"{name}.yaml"
        path.write_text(yaml.safe_dump({"type": "toy", "corpora": {}, "settings": settings}))
        return path

    def get_result_cells(self, study_name):
        return json.loads(self.run_command("study", "results", study_name, "--format", "json"))

    def query_rows(self, sql, **parameters):
        with self._engine.connect() as connection:
            return connection.execute(sqlalchemy.text(sql), parameters).all()

    def list_processes(self):
        """Return every process that uses this home directory, including orphaned descendants."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("VOKENLAB_HOME") == str(self.home)
        ]

    def close(self):
        """Send SIGTERM to the started processes, and assert that no descendant outlives them."""
        for process in self.started_processes:
            process.terminate()
        try:
            for process in self.started_processes:
                process.communicate(timeout=60)
            wait_until(lambda: not self.list_processes(), timeout_seconds=20)
        finally:
            for process in self.list_processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def build_shell_arguments(function):
    """Return the arguments of a `vokenlab shell` command that calls the top-level `function`."""
    script = f"from {function.__module__} import {function.__name__}; {function.__name__}()"
    return ["shell", "--no-imports", "-c", script]


def _build_command(arguments):
    return [sys.executable, "-m", "manage", *map(str, arguments)]
