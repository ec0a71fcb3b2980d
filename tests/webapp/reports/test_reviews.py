"""Snapshots, reviews and exclusions."""

import pytest

from tests.support.database import create_signed_in_client, launch_toy_study, run_ready_jobs
from webapp.accounts.models import Role
from webapp.reports.models import Review

pytestmark = pytest.mark.django_db


@pytest.fixture
def study():
    study = launch_toy_study(owner="owner", chains=3)
    run_ready_jobs()
    return study


@pytest.fixture
def owner_client():
    return create_signed_in_client("owner", Role.MEMBER)


def freeze_report(client, study):
    return client.post(f"/studies/{study.pk}/review/")["Location"]


def test_approval_comes_from_another_member(study, owner_client):
    reviewer_client = create_signed_in_client("reviewer", Role.MEMBER)
    snapshot_url = freeze_report(owner_client, study)
    assert owner_client.post(snapshot_url, {"approve": ""}).status_code == 403

    owner_client.post(snapshot_url, {"reviewer": "reviewer"})
    assert list(reviewer_client.get("/studies/?show=review").context["page"]) == [study]
    reviewer_client.post(snapshot_url, {"changes": ""})
    assert Review.objects.get().state == "requested"
    reviewer_client.post(snapshot_url, {"approve": ""})
    assert not list(reviewer_client.get("/studies/?show=review").context["page"])


def test_snapshot_keeps_its_results_and_reviews_when_the_study_changes(study, owner_client):
    snapshot_url = freeze_report(owner_client, study)
    assert freeze_report(owner_client, study) == snapshot_url
    create_signed_in_client("reviewer", Role.MEMBER).post(snapshot_url, {"approve": ""})
    frozen_records = owner_client.get(f"{snapshot_url}export/json/").json()

    launch_toy_study(owner="owner", chains=4, study=study)
    run_ready_jobs()
    assert "has moved on" in owner_client.get(study.get_absolute_url()).text
    assert owner_client.get(f"{snapshot_url}export/json/").json() == frozen_records
    assert owner_client.get(f"/studies/{study.pk}/export/json/").json() != frozen_records
    context = owner_client.get(freeze_report(owner_client, study)).context
    assert (context["snapshot"].number, list(context["reviews"])) == (2, [])


def test_exclusion_needs_a_reason(study, owner_client):
    url = f"/studies/{study.pk}/runs/{study.jobs.first().key}/"
    assert "needs a reason" in owner_client.post(url, follow=True).text
    owner_client.post(url, {"reason": "bad node"})
    (table,) = owner_client.get(study.get_absolute_url()).context["report"].tables
    assert (table.cells[0].n, table.notes) == (2, ["Excluded (first, seed 0): bad node"])


def test_compare_pools_only_matched_studies(study, owner_client):
    same_study = launch_toy_study("same", chains=3)
    longer = launch_toy_study("longer", chains=3, length=3)
    response = owner_client.get("/compare/", {"study": [study.pk, same_study.pk], "pool": 1})
    assert response.context["report"].tables[0].rows == ["first", "last"]
    assert "This is look 3" in response.text
    response = owner_client.get("/compare/", {"study": [study.pk, longer.pk], "pool": 1})
    assert "These differ in length" in response.text
