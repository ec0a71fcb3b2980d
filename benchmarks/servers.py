"""Runs a server for a benchmark, and times a browser's requests to it."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import urllib3

from benchmarks.fixtures import OUTPUT_DIRECTORY

if TYPE_CHECKING:
    from playwright.sync_api import BrowserContext, Page

SERVER_LOG_PATH = OUTPUT_DIRECTORY / "servers.log"
POLL_INTERVAL_SECONDS = 0.01
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Returns the response's body and the request's duration in milliseconds.
TIMED_FETCH_SCRIPT = """async ([path, options]) => {
    const startTime = performance.now();
    const response = await fetch(path, options);
    const body = await response.text();
    return [body, performance.now() - startTime];
}"""


@dataclass
class Server:
    url: str
    startup_seconds: float  # until its health check first succeeded
    process: subprocess.Popen[str]


def wait_until(condition: Callable[[], object], timeout_seconds: float = 300) -> None:
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after {timeout_seconds} s.")
        time.sleep(POLL_INTERVAL_SECONDS)


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_healthy(health_url: str) -> bool:
    try:
        return urllib3.request("GET", health_url, retries=False).status == 200
    except urllib3.exceptions.HTTPError:
        return False


@contextmanager
def run_server(
    command: list[str], health_path: str, environment: dict[str, str]
) -> Iterator[Server]:
    """Run `command` with `--port` and the extra `environment`, and wait until it is healthy."""
    port = _find_free_port()
    url = f"http://127.0.0.1:{port}"
    start_time = time.perf_counter()
    with (
        SERVER_LOG_PATH.open("a") as log,
        subprocess.Popen(
            [*command, "--port", str(port)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        try:
            wait_until(lambda: _is_healthy(url + health_path))
            yield Server(url, time.perf_counter() - start_time, process)
        finally:
            process.terminate()


@contextmanager
def open_browser(server: Server) -> Iterator["BrowserContext"]:
    from playwright.sync_api import sync_playwright  # the GPU benchmarks run without it

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        yield chromium.new_context(base_url=server.url)


def run_vokenlab_server(home: Path) -> AbstractContextManager[Server]:
    command = [sys.executable, "-m", "manage", "up", "--no-sample"]
    return run_server(command, "/healthz", {"VOKENLAB_HOME": str(home)})


@contextmanager
def run_vokenlab(home: Path) -> Iterator[tuple[Server, "BrowserContext"]]:
    """Run `vokenlab up` in `home`, with a browser that is signed in and has an empty cache."""
    with run_vokenlab_server(home) as server, open_browser(server) as browser:
        assert server.process.stdout
        sign_in_url = server.process.stdout.readline().split()[-1]
        browser.request.get(sign_in_url)
        yield server, browser


def measure_fetch_ms(
    page: "Page", path: str, *, expected_text: str, repeat_count: int = 15, **fetch_options: Any
) -> float:
    """Return the median milliseconds of `fetch(path, fetch_options)` in `page`.

    Timing starts once a response contains `expected_text`. Every timed response must contain it.
    """

    def fetch_path() -> tuple[str, float]:
        return page.evaluate(TIMED_FETCH_SCRIPT, [path, fetch_options])

    wait_until(lambda: expected_text in fetch_path()[0])
    durations_ms = []
    for _ in range(repeat_count):
        body, duration_ms = fetch_path()
        assert expected_text in body, f"The response from {path} lacks {expected_text!r}."
        durations_ms.append(duration_ms)
    return median(durations_ms)
