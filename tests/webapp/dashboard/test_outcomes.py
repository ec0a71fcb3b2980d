"""A study's outcome is published once."""

import pytest

from tests.support.database import launch_toy_study
from tests.support.job_outcomes import fail_next_job, finish_ready_jobs
from webapp.dashboard import outcomes
from webapp.dashboard.models import StudySummary
from webapp.dashboard.outcomes import record_outcomes
from webapp.jobs import queue
from webapp.jobs.models import Job, State
from webapp.notifications.models import Notification
from webapp.studies import control

pytestmark = pytest.mark.django_db


def list_notifications():
    notifications = Notification.objects.order_by("pk")
    return [f"{notification.recipient}: {notification}" for notification in notifications]


def test_finished_study_notifies_its_owner_once_with_its_headline():
    launch_toy_study(chains=3)
    last_attempt_id = record_outcomes()
    assert list_notifications() == []

    finish_ready_jobs()
    record_outcomes(record_outcomes(last_attempt_id))
    record_outcomes()

    assert list_notifications() == ["member: toy finished"]
    assert Notification.objects.get().event.detail == StudySummary.objects.get().headline
    assert "last" in StudySummary.objects.get().headline


def test_process_that_loses_the_race_publishes_nothing(monkeypatch):
    launch_toy_study()
    finish_ready_jobs()
    compute_headline = outcomes.compute_headline

    def record_in_another_process(study_id):
        monkeypatch.setattr(outcomes, "compute_headline", compute_headline)
        record_outcomes()
        return compute_headline(study_id)

    monkeypatch.setattr(outcomes, "compute_headline", record_in_another_process)
    record_outcomes()

    assert list_notifications() == ["member: toy finished"]


def test_each_study_that_shares_a_job_notifies_its_owner():
    launch_toy_study("first", owner="ana")
    launch_toy_study("second", owner="ben")
    control.halt_study(launch_toy_study("cancelled", owner="cho"), State.CANCELLED)
    fail_next_job()
    record_outcomes()

    assert list_notifications() == ["ana: first failed", "ben: second failed"]


def test_further_failures_notify_only_after_all_earlier_ones_are_retried():
    study = launch_toy_study(chains=3)
    for _ in range(2):
        fail_next_job()
        record_outcomes()
    queue.retry_jobs(Job.objects.filter(pk=study.jobs.order_by("pk").first().pk))
    record_outcomes()
    assert list_notifications() == ["member: toy failed"]
    assert Notification.objects.get().event.detail == "“Link 0.0” failed. The loss is not finite."

    control.resume_study(study)
    fail_next_job()  # no observation has seen the study without a failed job
    record_outcomes()
    control.resume_study(study)
    finish_ready_jobs()
    record_outcomes()

    assert list_notifications() == ["member: toy failed"] * 2 + ["member: toy finished"]


def test_recomputation_between_two_observations_is_detected():
    study = launch_toy_study()
    finish_ready_jobs()
    last_attempt_id = record_outcomes()

    queue.invalidate_outputs([study.jobs.first().pk])
    finish_ready_jobs()
    record_outcomes(last_attempt_id)

    assert list_notifications() == ["member: toy finished"] * 2


def test_edit_notifies_only_if_it_runs_jobs():
    study = launch_toy_study(chains=3)
    finish_ready_jobs()
    last_attempt_id = record_outcomes()

    launch_toy_study(study=study, chains=2)
    last_attempt_id = record_outcomes(last_attempt_id)
    assert len(list_notifications()) == 1

    launch_toy_study(study=study, chains=4)
    record_outcomes(last_attempt_id)
    assert StudySummary.objects.get().outcome == "unfinished"
    finish_ready_jobs()
    record_outcomes(last_attempt_id)
    assert len(list_notifications()) == 2


def test_upgrade_publishes_only_studies_that_end_afterwards():
    launch_toy_study("finished")
    finish_ready_jobs()
    launch_toy_study("failed", link={"number": 10})
    fail_next_job()
    launch_toy_study("running", link={"number": 20})
    StudySummary.objects.all().delete()  # an older version stored none

    record_outcomes()
    assert list_notifications() == []
    finish_ready_jobs()
    record_outcomes()

    assert list_notifications() == ["member: running finished"]
    stored_outcomes = StudySummary.objects.order_by("pk").values_list("outcome", flat=True)
    assert list(stored_outcomes) == ["done", "failed", "done"]


def test_unreadable_report_does_not_prevent_the_notification(monkeypatch):
    def raise_os_error(study_id):
        raise OSError("Input/output error")

    monkeypatch.setattr(outcomes, "compute_headline", raise_os_error)
    launch_toy_study()
    finish_ready_jobs()
    record_outcomes()

    assert list_notifications() == ["member: toy finished"]
    assert not StudySummary.objects.get().has_current_headline


def test_summary_names_only_the_jobs_that_are_still_failed():
    study = launch_toy_study(chains=2)
    fail_next_job("First error.")
    record_outcomes()
    first_end_time = StudySummary.objects.get().ended
    fail_next_job("Second error.")
    record_outcomes()
    queue.retry_jobs(study.jobs.filter(error="First error."))
    finish_ready_jobs()
    record_outcomes()

    summary = StudySummary.objects.get()
    assert summary.error == "“Link 1.0” failed. Second error."
    assert summary.ended > first_end_time
    assert list_notifications() == ["member: toy failed"]
