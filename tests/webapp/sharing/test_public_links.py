"""What a public link reaches, before and after it is revoked."""

import json
import re

import pytest
from django.test import Client
from django.urls import reverse

from ml_core.analysis.plots import create_figure, escape_label
from ml_core.errors import UserError
from tests.support.database import (
    create_signed_in_client,
    get_user,
    launch_toy_study,
    register_worker,
    run_ready_jobs,
)
from webapp.accounts.models import Role
from webapp.reports.models import Comment, Exclusion, Snapshot
from webapp.reports.snapshots import freeze_report
from webapp.sharing.content import build_public_content
from webapp.sharing.models import PublicLink
from webapp.sharing.redaction import Redactor
from webapp.studies import control
from webapp.studies.models import Study

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("in_process_stages")]

OWNER = "zawadi"
FORMAT_NAMES = ("latex", "markdown", "csv", "json", "html")
PRIVATE_TEXTS = ("corpus sentence", "private comment", "secretdisk", "Draft Models", "hubsource")
IDENTIFYING_TEXTS = (OWNER, "gpubox", "example.org", "nairobilab", "flagship")


@pytest.fixture
def snapshot():
    study = launch_toy_study("flagship", owner=OWNER, chains=3)
    run_ready_jobs()
    register_worker(host="gpubox.internal")
    hypothesis = f"@{OWNER} of NairobiLab expects a gain: https://example.org/plan."
    Study.objects.update(hypothesis=hypothesis, conclusions="See /mnt/secretdisk/log.txt.")
    reason = f"{OWNER.title()} saw gpubox fail"
    Exclusion.objects.create(
        study=study, key=study.jobs.last().key, reason=reason, owner=study.owner
    )
    snapshot = freeze_report(Study.objects.get(), study.owner)
    Comment.objects.create(snapshot=snapshot, text="private comment", owner=study.owner)

    trace = {"name": "sw", "x": [0.25], "y": [0.5], "text": ["corpus sentence"], "mode": "markers"}
    title = escape_label(f"/mnt/{'long-' * 20}secretdisk: language mixing 0.10")
    snapshot.figures = {
        "umap": [
            create_figure([trace | {"customdata": trace["text"]}], title={"text": title}),
            create_figure([trace | {"x": ["corpus sentence"]}]),
        ]
    }
    corpus = {"name": "text", "kind": "text", "fingerprint": "0", "sources": [{"hub": "hubsource"}]}
    snapshot.provenance |= {"corpora": {"text": corpus}, "sweep": {"corpora.text": [corpus]}}
    snapshot.provenance["settings"]["model"] = "/data/My Draft Models/xlmr"
    snapshot.save()
    return Snapshot.objects.get()


def create_link(snapshot, **fields):
    client = create_signed_in_client(OWNER, Role.MEMBER)
    client.post(reverse("new-public-link", args=[snapshot.pk]), fields)
    return PublicLink.objects.latest("pk")


def fetch_public_responses(link, client=None):
    url = link.get_absolute_url()
    urls = [url, *(f"{url}export/{name}/" for name in FORMAT_NAMES)]
    return [(client or Client()).get(url) for url in urls]


def list_leaked_texts(responses, texts):
    contents = [f"{response.headers} {response.text}".lower() for response in responses]
    return [text for text in texts if any(text.lower() in content for content in contents)]


def test_link_shows_the_report_and_nothing_else(snapshot):
    responses = fetch_public_responses(create_link(snapshot))
    for response in responses:
        assert response.status_code == 200
        assert response["Cache-Control"] == "no-store"
        assert response["Referrer-Policy"] == "no-referrer"
        assert "noindex" in response["X-Robots-Tag"]
        assert not response.cookies
        assert "expects a gain" in response.text
    assert list_leaked_texts(responses, PRIVATE_TEXTS) == []
    assert list_leaked_texts(responses, IDENTIFYING_TEXTS) == list(IDENTIFYING_TEXTS)

    page = responses[0].text
    assert "7.00" in page
    assert '"x": [0.25]' in page
    for path in re.findall(r'(?:href|src|action|hx-get|data-src)="(/[^"]*)"', page):
        assert path.startswith(("/static/", "/shared/")), path


def test_anonymous_link_hides_names_even_from_a_signed_in_reader(snapshot):
    link = create_link(snapshot, anonymous="on", hidden_words="nairobilab, ")
    responses = fetch_public_responses(link, create_signed_in_client(OWNER, Role.MEMBER))
    assert list_leaked_texts(responses, PRIVATE_TEXTS + IDENTIFYING_TEXTS) == []
    assert "saw host-1 fail" in responses[0].text
    assert "anonymous-study" in responses[1]["Content-Disposition"]
    assert json.loads(responses[4].text)[1]["mean"] == 7


def test_revoked_link_is_like_an_unknown_one(snapshot):
    link = create_link(snapshot)
    other_link = create_link(snapshot)
    revoke_url = reverse("revoke-public-link", args=[link.pk])
    colleague = create_signed_in_client("member")
    assert link.token not in colleague.get(snapshot.get_absolute_url()).text
    assert colleague.post(revoke_url).status_code == 403
    assert colleague.post(reverse("new-public-link", args=[snapshot.pk])).status_code == 403
    assert Client().get(link.get_absolute_url()).status_code == 200

    create_signed_in_client("admin").post(revoke_url)
    unknown_page = Client().get(reverse("shared", args=["unknown"])).text
    for response in fetch_public_responses(link):
        assert (response.status_code, response.text) == (404, unknown_page)
        assert response["Cache-Control"] == "no-store"
    assert Client().get(other_link.get_absolute_url()).status_code == 200


def test_deleted_study_keeps_its_snapshot_listed_and_its_link_revocable(snapshot):
    link = create_link(snapshot)
    freeze_report(launch_toy_study("other"), get_user("member"))
    control.delete_study(snapshot.study)
    client = create_signed_in_client(OWNER, Role.MEMBER)
    for filter_name in ("deleted", "shared"):
        page = client.get(reverse("snapshots"), {"show": filter_name}).text
        assert re.findall(r">(\w+), snapshot 1<", page) == ["flagship"]
    assert link.token in client.get(snapshot.get_absolute_url()).text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ana, ana_model and banana", "person-1, person-2_model and banana"),
        ("由ana训练", "由person-1训练"),
        ("(/home/ana/a) vs ~/b and /home/ana/a.", "(path-1) vs path-2 and path-1."),
        ("types / tokens, and/or 3/4, (a)/b", "types / tokens, and/or 3/4, (a)/b"),
        ("mail b@x.org or www.x.org; recall@10", "mail url-1 or url-2; recall@10"),
    ],
)
def test_redact_text_replaces_whole_names_and_locations(text, expected):
    assert Redactor({"ana": "person"}, hides_urls=True).redact_text(text) == expected


def test_redact_text_keeps_only_urls_without_a_hidden_word():
    redactor = Redactor({"MyLab": "hidden"}, hides_urls=False)
    text = "https://x.org/a/b https://x.org/mylab/b file:///home/a"
    assert redactor.redact_text(text) == "https://x.org/a/b url-1 url-2"


def test_redact_keeps_report_valid_when_a_name_is_a_field_or_a_row(snapshot):
    terms = dict.fromkeys(["mark", "row", "first", "last", "method"], "person")
    (table,) = Redactor(terms, hides_urls=True).redact(snapshot.report).tables
    assert [cells[0].mean for _, cells in table.grid] == [3, 7]
    assert all(row.startswith("person-") for row in table.rows)


def test_anonymous_content_hides_study_names_and_keeps_numbers(snapshot, settings):
    settings.PUBLIC_URL = "http://10.1.2.3:8000"
    register_worker(host="25")
    snapshot.provenance["settings"]["extra_rows"] = ["study:secret-pilot/vlm"]
    snapshot.provenance["hypothesis"] = "Flagship gains 10.25 in 10 epochs on 10.1.2.3."
    snapshot.report.tables[0].notes = ["Not matched: secret-pilot/vlm."]

    content = build_public_content(snapshot, is_anonymous=True, hidden_words=[])

    assert content.report.tables[0].notes == ["Not matched: study-1/vlm."]
    assert content.provenance["settings"]["extra_rows"] == ["study:study-1/vlm"]
    assert content.provenance["hypothesis"] == "study-2 gains 10.25 in 10 epochs on host-1."
    with pytest.raises(UserError, match="10 has no letter"):
        build_public_content(snapshot, is_anonymous=True, hidden_words=["10"])


def test_path_is_hidden_wherever_a_plot_title_wraps(snapshot):
    titles = [f"model /mnt/{'x' * 60}/secretdisk", "/data/My Draft Models/xlmr"]
    snapshot.figures["umap"] = [
        create_figure([], title={"text": f"<b>{escape_label(title, width)}</b><br>mixing 0.10"})
        for title, width in zip(titles, (52, 12), strict=True)
    ]
    content = build_public_content(snapshot, is_anonymous=False, hidden_words=[])
    assert [panel["layout"]["title"]["text"] for panel in content.figures["umap"]] == [
        "model path-1: mixing 0.10",
        "path-2: mixing 0.10",
    ]
