"""Pages, polls and a relaunch on a site with over 200 studies, 50,000 jobs and 2,000 comments.

The site is built once under benchmarks/out/large-site. Each run starts from its initial database.
"""

import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from http import HTTPStatus
from statistics import median
from typing import Any
from unittest import mock

import urllib3

from benchmarks import homes, large_site_data
from benchmarks.fixtures import OUTPUT_DIRECTORY
from benchmarks.servers import run_server
from benchmarks.timing import BenchmarkResult, measure_seconds, run_in_subprocess

SITE_DIRECTORY = OUTPUT_DIRECTORY / "large-site"
HOME = SITE_DIRECTORY / "home"
INPUTS_DIRECTORY = SITE_DIRECTORY / "inputs"
DATABASE_PATH = HOME / "vokenlab.sqlite"
INITIAL_DATABASE_PATH = SITE_DIRECTORY / "initial.sqlite"

PAGE_TARGET_MS = 150
POLL_TARGET_MS = 10
COMMENT_TARGET_MS = 1000
WRITE_LOCK_TARGET_MS = 1000
REPEAT_COUNT = 5
OPEN_REPORT_COUNT = 10
PROJECT_STUDY_COUNT = 10
POLL_INTERVAL_SECONDS = 2
GPU_WORKER_COUNT = 4
VERSION_HEADER = "Live-Version"
NO_VERSION = "none"
HTTP_POOL = urllib3.PoolManager(maxsize=OPEN_REPORT_COUNT + 1, timeout=60, retries=False)


def _create_result(name: str, duration_ms: float, target_ms: float, detail: str) -> BenchmarkResult:
    return BenchmarkResult(
        name=f"large site, {name}",
        ratio=target_ms / duration_ms,
        target=1,
        detail=f"{duration_ms:,.1f} ms {detail}, against at most {target_ms:,} ms",
    )


def _measure_cpu_ms(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return 1000 * (time.process_time() - start_time)


class RunningSite:
    """The site, with workers simulated by their job transitions, and a signed-in client."""

    def __init__(self) -> None:
        homes.configure_django(HOME)

        from django.test import Client
        from django.utils import timezone

        from webapp.core.server import configure_garbage_collection
        from webapp.dashboard.outcomes import record_outcomes
        from webapp.jobs.models import Worker
        from webapp.projects.models import Project
        from webapp.studies.models import Study
        from workers import job_state

        configure_garbage_collection()  # as `vokenlab web` does
        self.study = Study.objects.get(name=large_site_data.LARGE_STUDY_NAME)
        self.scores_by_key = large_site_data.create_scores(self.study.layout)
        self.client = Client(headers={"host": "localhost"})
        self.client.force_login(self.study.owner, "django.contrib.auth.backends.ModelBackend")
        last_heartbeat = timezone.now() + timedelta(days=1)  # no process renews it
        for index, queue in enumerate(["cpu"] + GPU_WORKER_COUNT * ["gpu"]):
            worker = Worker.objects.create(
                name=f"slot-{index}", host="node", queue=queue, seen=last_heartbeat
            )
            job_state.claim_job(worker)
        record_outcomes()

        studies = [self.study, *Study.objects.order_by("pk")[: PROJECT_STUDY_COUNT - 1]]
        embeds = [f"{{{{ study {study.pk} table xnli }}}}" for study in studies[:3]]
        self.project = Project.objects.create(
            name="paper", text="\n\n".join(embeds), owner=self.study.owner
        )
        self.project.studies.set(studies)

    def _get_running_attempt(self) -> Any:
        from webapp.jobs.models import Attempt

        return Attempt.objects.filter(slots__queue="gpu").earliest("pk")

    def report_progress(self) -> None:
        from workers import job_state
        from workers.protocol import StageProgress

        progress = StageProgress(progress=0.5, phase="training", seconds_left=time.time() % 100)
        job_state.renew_lease(self._get_running_attempt(), elapsed_seconds=50, progress=progress)

    def finish_job(self) -> None:
        """Commit a running job of the large study, and start its next one."""
        from webapp.core import broker
        from workers import job_state

        attempt = self._get_running_attempt()
        worker = attempt.slots.get()
        shutil.copytree(large_site_data.get_shared_output(HOME, attempt.job_id), attempt.output)
        with mock.patch.object(broker, "wake_queue"):
            assert job_state.commit_attempt(attempt, self.scores_by_key[attempt.job.key])
        assert job_state.claim_job(worker)

    def get_page(self, path: str, status: int = HTTPStatus.OK, version: str | None = None) -> Any:
        """Request `path`, as a poll if `version` is not None."""
        headers = {} if version is None else {"HX-Request": "true", VERSION_HEADER: version}
        response = self.client.get(path, headers=headers)
        assert response.status_code == status, f"{path} has the status {response.status_code}."
        return response

    def list_pages(self) -> dict[str, str]:
        """Return paths by name. Those of the large study's results are first."""
        study_path = self.study.get_absolute_url()
        return {
            "report": study_path,
            "table": f"{study_path}tables/xnli/",
            "cell": f"{study_path}tables/xnli/cell/?row=vlm&column=sw",
            "Review": f"{study_path}review/",
            "study's Jobs": f"{study_path}jobs/",
            "About": f"{study_path}about/",
            "snapshot": self.study.snapshots.get().get_absolute_url(),
            "Home": "/",
            "inbox": "/inbox/",
            "Home's GPU hours": "/home/usage/",
            "project": self.project.get_absolute_url(),
            "Studies": "/studies/",
            "Jobs": "/jobs/",
            "Workers": "/workers/",
            "Explorer": "/explore/",
            "Storage": "/storage/",
        }


def _measure_page(site: RunningSite, name: str, path: str) -> Iterator[BenchmarkResult]:
    load_page = partial(site.get_page, path)
    first_ms = _measure_cpu_ms(load_page)
    warm_ms = median(_measure_cpu_ms(load_page) for _ in range(REPEAT_COUNT))
    yield _create_result(name, warm_ms, PAGE_TARGET_MS, f"of CPU (first load {first_ms:,.0f})")


def _measure_after_change(
    site: RunningSite, path: str, *, change_site: Callable[[], None], is_poll: bool
) -> float:
    """Return the median CPU time of the first request for `path` after `change_site`."""
    durations_ms = []
    for _ in range(REPEAT_COUNT):
        version = site.get_page(path, version=NO_VERSION).get(VERSION_HEADER)
        version = version if is_poll else None
        change_site()
        durations_ms.append(_measure_cpu_ms(partial(site.get_page, path, version=version)))
    return median(durations_ms)


def _measure_polls(site: RunningSite, pages: dict[str, str]) -> Iterator[BenchmarkResult]:
    for name in ("report", "study's Jobs", "Home", "project", "Studies", "Jobs"):
        version = site.get_page(pages[name], version=NO_VERSION)[VERSION_HEADER]
        send_poll = partial(site.get_page, pages[name], HTTPStatus.NO_CONTENT, version)
        poll_ms = median(_measure_cpu_ms(send_poll) for _ in range(REPEAT_COUNT))
        yield _create_result(f"{name}, unchanged poll", poll_ms, POLL_TARGET_MS, "of CPU")

    cases = [
        ("report, poll after progress", "report", site.report_progress, True),
        ("report, poll after a job", "report", site.finish_job, True),
        ("Home, poll after a job", "Home", site.finish_job, True),
        ("table after a job", "table", site.finish_job, False),
    ]
    for name, page_name, change_site, is_poll in cases:
        duration_ms = _measure_after_change(
            site, pages[page_name], change_site=change_site, is_poll=is_poll
        )
        yield _create_result(name, duration_ms, PAGE_TARGET_MS, "of CPU")


def _measure_relaunch(site: RunningSite) -> BenchmarkResult:
    """Time the transaction of an unchanged launch of the large study."""
    from webapp.jobs.locking import lock_job_graph
    from webapp.studies import launching

    durations_ms = {}

    @contextmanager
    def time_lock() -> Iterator[None]:
        start_time = time.perf_counter()
        start_cpu_time = time.process_time()
        with lock_job_graph():
            yield
        durations_ms["wall"] = 1000 * (time.perf_counter() - start_time)
        durations_ms["cpu"] = 1000 * (time.process_time() - start_cpu_time)

    request = large_site_data.build_large_request(INPUTS_DIRECTORY)
    request.inherit_from(site.study)
    with mock.patch.object(launching, "lock_job_graph", time_lock):
        launching.launch_study(site.study.name, request, site.study.owner, site.study)
    detail = f"of write lock ({durations_ms['cpu']:,.0f} of CPU)"
    return _create_result("relaunch", durations_ms["wall"], WRITE_LOCK_TARGET_MS, detail)


def _poll_report(url: str, headers: dict[str, str], stop_event: threading.Event) -> None:
    """Poll as `static/live.js` does."""
    version = NO_VERSION
    while not stop_event.is_set():
        poll_headers = headers | {"HX-Request": "true", VERSION_HEADER: version}
        response = HTTP_POOL.request("GET", url, headers=poll_headers)
        assert response.status in (HTTPStatus.OK, HTTPStatus.NO_CONTENT), response.status
        version = response.headers.get(VERSION_HEADER, version)
        stop_event.wait(POLL_INTERVAL_SECONDS)


def _measure_comments(site: RunningSite) -> BenchmarkResult:
    """Time posting a comment and loading the page that shows it, while reports poll a server."""
    command = [sys.executable, "-m", "manage", "web"]
    cookies = "; ".join(f"{cookie.key}={cookie.value}" for cookie in site.client.cookies.values())
    with run_server(command, "/static/icon.svg", {}) as server:
        url = server.url + site.study.get_absolute_url()
        headers = {"Cookie": cookies, "Referer": url}
        page = HTTP_POOL.request("GET", url, headers=headers).data.decode()
        (csrf_token, *_) = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', page)

        def post_comment(text: str) -> None:
            fields = {"text": text, "csrfmiddlewaretoken": csrf_token}
            response = HTTP_POOL.request(
                "POST", f"{url}comments/", fields=fields, headers=headers, redirect=False
            )
            assert response.status == HTTPStatus.FOUND, response.status
            assert text in HTTP_POOL.request("GET", url, headers=headers).data.decode()

        stop_event = threading.Event()
        durations_ms = []
        with ThreadPoolExecutor(OPEN_REPORT_COUNT) as pool:
            pollers = []
            try:
                for _ in range(OPEN_REPORT_COUNT):
                    pollers.append(pool.submit(_poll_report, url, headers, stop_event))
                    time.sleep(POLL_INTERVAL_SECONDS / OPEN_REPORT_COUNT)
                for index in range(REPEAT_COUNT):
                    site.finish_job()
                    seconds = measure_seconds(partial(post_comment, f"Benchmark comment {index}"))
                    durations_ms.append(1000 * seconds)
                    time.sleep(POLL_INTERVAL_SECONDS)
            finally:
                stop_event.set()
            for poller in pollers:
                poller.result()
    detail = f"at most (median {median(durations_ms):,.0f}), each just after a job has finished"
    name = f"comment, {OPEN_REPORT_COUNT} reports open"
    return _create_result(name, max(durations_ms), COMMENT_TARGET_MS, detail)


def _measure_site() -> list[BenchmarkResult]:
    site = RunningSite()
    pages = site.list_pages()
    results = [result for item in pages.items() for result in _measure_page(site, *item)]
    results += _measure_polls(site, pages)
    return [*results, _measure_comments(site), _measure_relaunch(site)]


def _build_site() -> None:
    shutil.rmtree(SITE_DIRECTORY, ignore_errors=True)
    INPUTS_DIRECTORY.mkdir(parents=True)
    run_in_subprocess(large_site_data.write_inputs, INPUTS_DIRECTORY)
    run_in_subprocess(large_site_data.populate_home, HOME, INPUTS_DIRECTORY)
    shutil.copy(DATABASE_PATH, INITIAL_DATABASE_PATH)


def run_benchmark() -> Iterator[BenchmarkResult]:
    if not INITIAL_DATABASE_PATH.exists():
        _build_site()
    shutil.copy(INITIAL_DATABASE_PATH, DATABASE_PATH)
    yield from run_in_subprocess(_measure_site)
