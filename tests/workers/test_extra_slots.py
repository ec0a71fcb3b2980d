"""The slots that a busy cpu worker opens."""

import threading
from types import SimpleNamespace

import pytest

from ml_core.importing.source import Source
from ml_core.importing.stages import IMPORT, ImportSettings
from tests.support.database import get_user, launch_toy_study, register_worker
from webapp.jobs import queue
from webapp.jobs.models import Job, State, Worker
from workers import extra_slots
from workers.supervisor import Supervisor

pytestmark = pytest.mark.usefixtures("home_directory", "in_process_stages")


class SynchronousThread(threading.Thread):
    """Runs in the test's thread, which has the test's database transaction."""

    def start(self):
        self.run()


@pytest.mark.parametrize(
    ("slot_count", "is_busy", "expected_states"),
    [
        (1, True, [State.QUEUED, State.DONE]),
        (2, True, [State.DONE, State.DONE]),
        (2, False, [State.QUEUED, State.QUEUED]),
    ],
)
def test_extra_slots_run_jobs_while_main_slot_is_busy(
    home_directory, settings, monkeypatch, slot_count, is_busy, expected_states
):
    settings.CPU_SLOTS = slot_count
    monkeypatch.setattr(extra_slots, "threading", SimpleNamespace(Thread=SynchronousThread))
    launch_toy_study(length=1).jobs.update(queue="cpu")
    (home_directory / "en.txt").write_text("A line.\n")
    import_job = IMPORT(
        "Import", ImportSettings(kind="text", sources=[Source(path="en.txt")], folders=["."])
    )
    queue.enqueue_jobs({import_job.key: import_job}, get_user("member"))
    main_slot = Supervisor(register_worker(queue="cpu"))
    if is_busy:
        main_slot.busy_lock.acquire()
    slots = extra_slots.ExtraSlots(main_slot)

    slots.reconcile_slots()
    slots.reconcile_slots()

    assert [job.state for job in Job.objects.order_by("pk")] == expected_states
    assert list(Worker.objects.all()) == [main_slot.worker]
