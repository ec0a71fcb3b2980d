"""How a report is presented: live, in a snapshot, in an HTML export and beside another."""

import json
import re
from dataclasses import replace
from html import unescape
from itertools import product

import pytest

from ml_core.pipeline.report_style import ReportStyle
from tests.support import toy_study
from tests.support.database import create_signed_in_client, get_user, run_ready_jobs
from tests.support.styled_toy_study import launch_styled_toy_study, styled_toy_type  # noqa: F401
from webapp.corpora.models import Corpus
from webapp.reports.models import Snapshot
from webapp.reports.snapshots import freeze_report
from webapp.studies.differences import find_differences

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("styled_toy_type")]

LABEL_FIELDS = ("has_labels", "legend", "languages", "paper", "is_generated", "question")
TABLE_LABEL_FIELDS = ("row_labels", "column_labels", "is_diagnostic")


@pytest.fixture
def study(styled_toy_type):  # noqa: F811
    study = launch_styled_toy_study()
    run_ready_jobs()
    return study


@pytest.fixture
def client():
    return create_signed_in_client("member")


def assert_in_order(html, *texts):
    indices = [html.index(text) for text in texts]
    assert indices == sorted(indices)


def assert_is_presented(html):
    assert_in_order(
        html,
        "Does the value grow?",
        'id="headline"',
        'class="forest"',
        '<section class="report-section" id="table-values">',
        '<th scope="row">Start (first)</th>',
        '<details class="diagnostic" id="diagnostic-checks">',
        "The first link of a chain.",
    )
    anchors = re.findall(r'href="#([\w-]+)"', html)
    assert {"summary", "verdict", "table-values", "diagnostics"} <= set(anchors)
    assert all(f'id="{anchor}"' in html for anchor in anchors)


def test_live_report_snapshot_and_html_export_share_the_presentation(study, client):
    snapshot = freeze_report(study, get_user("member"))

    for page_url in (study.get_absolute_url(), snapshot.get_absolute_url()):
        assert_is_presented(client.get(page_url).text)
        export = client.get(f"{page_url}export/html/").text
        assert_is_presented(export.partition("<body>")[2])


def test_snapshot_that_was_stored_without_labels_gets_its_study_types(study, client):
    snapshot = freeze_report(study, get_user("member"))
    stored = json.loads(snapshot.stored_report)
    for name in LABEL_FIELDS:
        del stored[name]
    for table, name in product(stored["tables"], TABLE_LABEL_FIELDS):
        del table[name]
    Snapshot.objects.update(stored_report=json.dumps(stored))

    assert_is_presented(client.get(snapshot.get_absolute_url()).text)


def test_snapshot_keeps_its_labels_when_the_study_type_changes(study, client, monkeypatch):
    snapshot = freeze_report(study, get_user("member"))
    monkeypatch.setattr(toy_study, "TOY", replace(toy_study.TOY, report_style=ReportStyle()))

    assert_is_presented(client.get(snapshot.get_absolute_url()).text)
    assert "Start (first)" not in client.get(study.get_absolute_url()).text


def test_hypothesis_replaces_the_study_types_question(study, client):
    study.hypothesis = "It **doubles** <script>"
    study.conclusions = "It did."
    study.save()

    html = client.get(study.get_absolute_url()).text

    assert_in_order(html, "It <strong>doubles</strong> &lt;script&gt;", "headline", "It did.")
    assert "Does the value grow?" not in html


def test_links_between_report_table_and_cell_keep_the_baseline(study, client):
    report_url = study.get_absolute_url()
    paths = [report_url, f"{report_url}tables/values/", f"{report_url}tables/values/cell/"]

    for path in paths:
        html = client.get(f"{path}?baseline=last&row=first&column=value").text
        links = [unescape(link) for link in re.findall(r'href="(/studies/[^"#]*)', html)]
        report_links = [link for link in links if link.partition("?")[0] in paths]
        assert report_links
        assert [link for link in report_links if "baseline=last" not in link] == []


def test_compare_offers_only_compared_arms_as_baselines(study, client):
    other = launch_styled_toy_study(name="other", link={"number": 10})
    run_ready_jobs()

    context = client.get(f"/compare/?study={study.pk}&study={other.pk}").context

    assert "ceiling" in context["report"].table("checks").rows[0]
    assert list(context["baseline_labels"].values()) == [
        f"{name} / {label}" for name in ("toy", "other") for label in ("Start (first)", "last")
    ]


@pytest.mark.parametrize("username", ["viewer", "colleague"])
def test_pages_offer_no_action_that_is_forbidden(study, username):
    role = get_user("viewer" if username == "viewer" else "member").role
    client = create_signed_in_client(username, role)
    cell_path = "tables/values/cell/?row=first&column=value"

    for path in ("", "about/", "tables/values/", cell_path):
        response = client.get(study.get_absolute_url() + path)
        assert response.status_code == 200
        html = response.text.partition("<main")[2]
        for url in re.findall(r'(?:form)?action="(/studies/[^"]*)"', html):
            assert client.post(url).status_code != 403, url
        for url in re.findall(r'class="button" href="(/[^"]*)"', html):
            if "/export/" not in url:
                assert client.get(url).status_code != 403, url


def test_snapshot_without_labels_keeps_generated_data_warning_of_a_deleted_corpus(study):
    snapshot = freeze_report(study, get_user("member"))
    corpus = Corpus.objects.create(
        name="sample",
        kind="text",
        fingerprint="f0",
        rows=1,
        bytes=1,
        generated=True,
        owner=snapshot.owner,
    )
    snapshot.provenance["corpora"] = {"text": {"fingerprint": "f0"}}
    snapshot.stored_report = json.dumps(json.loads(snapshot.stored_report) | {"has_labels": False})
    snapshot.save()

    corpus.delete()

    assert Snapshot.objects.get().report.is_generated


def test_absent_setting_differs_only_from_a_list_that_is_not_empty():
    settings = [{}, {"primary_comparisons": [], "extra_rows": ["bert"]}]
    assert find_differences(settings) == {"extra_rows": [None, ["bert"]]}
