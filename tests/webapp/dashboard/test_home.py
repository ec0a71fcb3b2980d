"""The home page."""

from datetime import timedelta

import pytest
from django.core.cache import cache
from django.db.models import F
from django.utils import timezone

from ml_core import sample as sample_data
from ml_core.study_file import read_study_file
from tests.support.database import create_signed_in_client, launch_toy_study, register_worker
from tests.support.job_outcomes import fail_next_job, finish_ready_jobs
from webapp.accounts.models import Role
from webapp.bundles.importing import ORIGIN_PREFIX
from webapp.core.polling import VERSION_HEADER
from webapp.dashboard.forecast import forecast_studies
from webapp.dashboard.models import StudySummary, Visit
from webapp.dashboard.outcomes import record_outcomes
from webapp.dashboard.usage import Usage, measure_usage
from webapp.jobs.models import Attempt, Job, Priority, State, Worker
from webapp.studies import control, sample
from webapp.studies.results import StudyResults

pytestmark = pytest.mark.django_db

POLL_HEADERS = {"HX-Request": "true"}


@pytest.fixture
def client():
    cache.clear()
    return create_signed_in_client("member")


def finish_study(name="toy", **settings):
    study = launch_toy_study(name, **settings)
    finish_ready_jobs()
    record_outcomes()
    return study


def move_history_back(hours):
    """Simulate the passing of `hours`."""
    interval = timedelta(hours=hours)
    Visit.objects.update(last_load=F("last_load") - interval, new_since=F("new_since") - interval)
    StudySummary.objects.update(recorded=F("recorded") - interval)


def test_result_stays_new_through_reloads_and_polls_until_the_next_visit(client):
    client.get("/")
    finish_study()
    move_history_back(hours=12)
    client.get("/", headers=POLL_HEADERS)
    move_history_back(hours=12)

    assert [client.get("/").context["new_count"] for _ in range(3)] == [1, 1, 1]
    move_history_back(hours=12)
    response = client.get("/")
    assert response.context["new_count"] == 0
    assert [summary.study.name for summary in response.context["page"]] == ["toy"]


def test_mark_seen_keeps_results_that_arrived_after_the_page_was_rendered(client):
    finish_study("first")
    newest_time = client.get("/").context["newest_time"]
    finish_study("second")

    client.post("/home/seen/", {"through": newest_time.isoformat()})

    assert client.get("/").context["new_count"] == 1
    assert "ISO 8601" in client.post("/home/seen/", {"through": "noon"}, follow=True).text


@pytest.mark.parametrize("url", ["/", "/inbox/"])
def test_poll_is_skipped_until_an_outcome_is_recorded(client, url):
    launch_toy_study()
    finish_ready_jobs()
    version = client.get(url, headers=POLL_HEADERS | {VERSION_HEADER: ""})[VERSION_HEADER]
    headers = POLL_HEADERS | {VERSION_HEADER: version}
    assert client.get(url, headers=headers).status_code == 204

    record_outcomes()

    assert client.get(url, headers=headers).status_code == 200


def test_home_shows_the_stored_headline_and_builds_no_report(client, monkeypatch):
    finish_study(chains=3)
    monkeypatch.delattr(StudyResults, "report")

    assert StudySummary.objects.get().headline in client.get("/").text


@pytest.mark.parametrize("change", ["exclusion", "edit"])
def test_changed_report_replaces_the_headline(client, change):
    study = finish_study(chains=4)
    old_headline = StudySummary.objects.get().headline
    headline_url = f"/studies/{study.pk}/headline/"
    exclusion_url = f"/studies/{study.pk}/runs/{study.jobs.order_by('pk').first().key}/"

    if change == "exclusion":
        client.post(exclusion_url, {"reason": "bad node"})
    else:
        launch_toy_study(study=study, chains=3)

    page = client.get("/").text
    assert old_headline not in page and headline_url in page
    new_headline = client.get(headline_url).text
    assert new_headline != old_headline
    page = client.get("/").text
    assert new_headline in page and headline_url not in page

    if change == "exclusion":
        client.post(exclusion_url, {"restore": ""})
        assert client.get(headline_url).text == old_headline


def test_awaiting_lists_failures_reviews_and_mentions_until_handled(client):
    other_client = create_signed_in_client("ana", Role.MEMBER)
    other_study = finish_study("of ana", owner="ana")
    snapshot_url = other_client.post(f"/studies/{other_study.pk}/review/")["Location"]
    other_client.post(snapshot_url, {"reviewer": "member"})
    other_client.post(f"/studies/{other_study.pk}/comments/", {"text": "@member look"})
    study = launch_toy_study("broken", link={"number": 10})
    fail_next_job()
    record_outcomes()

    response = client.get("/")
    for text in ("Review of ana, snapshot 1", "archive broken", "ana mentioned you"):
        assert text in response.text
    assert response.context["running_studies"] == []
    assert "Awaiting you" not in other_client.get("/").text

    client.post(snapshot_url, {"approve": ""})
    client.get(response.context["notifications"][0].get_absolute_url())
    control.halt_study(study, State.CANCELLED)
    record_outcomes()
    assert "Awaiting you" not in client.get("/").text


def measure_rate(seconds_per_job):
    finish_study("earlier", link={"number": 1000})
    Job.objects.filter(state=State.DONE).update(seconds=seconds_per_job)


def test_forecast_follows_priorities_turns_and_shared_jobs():
    measure_rate(seconds_per_job=100)
    launch_toy_study("blocked", owner="ana", link={"number": 30})
    fail_next_job()
    studies = [
        launch_toy_study("ana 1", owner="ana", length=2),
        launch_toy_study("ana 2", owner="ana", length=5),  # shares the first two jobs
        launch_toy_study("ben", owner="ben", length=3, link={"number": 10}),
        launch_toy_study("urgent", length=1, link={"number": 20}, priority=Priority.HIGH),
    ]

    estimates = forecast_studies([study.pk for study in studies])

    assert [estimates[study.pk].seconds for study in studies] == [500, 900, 700, 100]


def test_running_study_shows_its_end_only_while_a_worker_is_alive(client):
    measure_rate(seconds_per_job=3600)
    launch_toy_study(owner="ana", length=6)
    register_worker("second slot")
    page = " ".join(client.get("/").text.split())
    assert "0 of 6 jobs. About 3.0 h left" in page

    Worker.objects.all().delete()
    page = client.get("/").text
    assert "worker is alive" in page and "h left" not in page


def test_usage_counts_a_shared_job_once_and_omits_imported_attempts():
    launch_toy_study("first", owner="ana", length=4)
    launch_toy_study("second", owner="ben", length=5)
    finish_ready_jobs()
    Attempt.objects.update(seconds=3600, gpus=2)
    old_id, imported_id, cpu_id, *_ = Attempt.objects.order_by("pk").values_list("pk", flat=True)
    Attempt.objects.filter(pk=old_id).update(started=timezone.now() - timedelta(days=10))
    Attempt.objects.filter(pk=imported_id).update(worker=f"{ORIGIN_PREFIX}ana from a.zip")
    Attempt.objects.filter(pk=cpu_id).update(gpus=0)

    assert measure_usage() == [Usage("ana", 2, 4, 1), Usage("ben", 2, 2, 0)]


def test_first_start_leads_from_the_arriving_samples_to_a_report(client, monkeypatch):
    assert "There are no studies yet" in client.get("/").text
    pages = []

    def launch_toy_sample(study_file, directory, user):
        pages.append(client.get("/").text)
        launch_toy_study(study_file.name)

    monkeypatch.setattr(sample, "_register_sample_corpora", lambda user: None)
    monkeypatch.setattr(sample, "launch_study_file", launch_toy_sample)
    monkeypatch.setattr(sample, "MARKER_FILE", "test-sample-launched")
    sample.launch_samples(None)
    assert "Preparing the sample studies" in pages[0]
    assert "Watch sample-vokenization" in pages[1]

    finish_ready_jobs()
    record_outcomes()
    assert "Read the report of sample-vokenization" in client.get("/").text
    launch_toy_study("own study")
    assert 'id="welcome"' not in client.get("/").text


def test_sample_names_match_the_study_files():
    assert [read_study_file(path).name for path in sample_data.STUDY_FILES] == sample.STUDY_NAMES
