"""Searching corpora, reading long rows, and repeating or discarding drafts."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.database import create_signed_in_client, get_user, run_ready_jobs
from tests.support.html_forms import parse_form_data
from webapp.corpora.models import Corpus, Draft
from webapp.jobs.models import Job

pytestmark = pytest.mark.django_db


def upload_file(client, content=b"a dog runs\n", file_name="en.txt", kind="text"):
    """Create a draft, and return its URL."""
    form_data = {"name": "animals", "kind": kind, "files": SimpleUploadedFile(file_name, content)}
    return client.post("/corpora/new/", form_data).url


def import_draft(client, draft_url):
    client.post(draft_url, parse_form_data(client.get(draft_url)) | {"import": ""})
    run_ready_jobs()


@pytest.mark.parametrize(
    ("query", "expected_names", "expected_draft_count"),
    [
        ("swahili", ["habari"], 0),
        ("ru", ["Новости"], 0),
        ("НОВОСТИ", ["Новости"], 0),
        ("tagging", ["habari"], 0),
        ("member text", ["Новости"], 1),
        ("admin text", [], 0),
    ],
)
def test_search_matches_name_language_kind_and_owner(query, expected_names, expected_draft_count):
    for name, kind, language, owner in [
        ("Новости", "text", "ru", "member"),
        ("habari", "tagging", "sw", "admin"),
    ]:
        Corpus.objects.create(
            name=name, kind=kind, languages=[language], owner=get_user(owner), rows=1, bytes=1
        )
    Draft.objects.create(name="unfinished", kind="text", owner=get_user("member"))

    context = create_signed_in_client("member").get("/corpora/", {"q": query}).context

    assert [corpus.name for corpus in context["page"]] == expected_names
    assert len(context["drafts"]) == expected_draft_count


def test_repeated_upload_reuses_its_draft_unless_the_content_differs():
    client = create_signed_in_client("member")

    first_url = upload_file(client)

    assert upload_file(client) == first_url
    assert upload_file(client, b"a cat naps\n") != first_url
    assert Draft.objects.count() == 2


def test_repeated_catalog_import_queues_one_job():
    client = create_signed_in_client("member")
    for _ in range(2):
        client.post("/corpora/catalogue/xnli/")

    assert (Draft.objects.count(), Job.objects.count()) == (1, 1)


@pytest.mark.usefixtures("in_process_stages")
def test_cancel_deletes_a_corpus_that_has_just_registered_but_a_stale_discard_does_not():
    client = create_signed_in_client("member")
    draft_url = upload_file(client)
    import_draft(client, draft_url)

    assert "is registered already" in client.post(f"{draft_url}discard/", follow=True).text
    assert Corpus.objects.exists()

    client.post(f"{draft_url}discard/", {"cancel_import": ""})
    assert not Corpus.objects.exists()
    assert not Draft.objects.exists()


@pytest.mark.usefixtures("in_process_stages")
def test_corpus_page_has_the_whole_of_a_long_passage():
    passage = "A dog runs. " * 100 + "The last sentence."
    answers = {"text": ["dog"], "answer_start": [2]}
    record = {"question": "Who runs?", "context": passage, "answers": answers}
    client = create_signed_in_client("member")
    draft_url = upload_file(client, json.dumps(record).encode(), "dev-en.jsonl", kind="qa")
    import_draft(client, draft_url)

    assert passage in client.get(draft_url, follow=True).text


def test_preview_omits_columns_without_values():
    client = create_signed_in_client("member")
    content = b"acceptable,unacceptable\nDogs run.,Dogs runs.\n"
    draft_url = upload_file(client, content, "test-en.csv", kind="minimal-pairs")

    page = client.get(f"{draft_url}preview/").text

    assert "<th>unacceptable</th>" in page
    assert "<th>paradigm</th>" not in page


def test_form_errors_and_flash_messages_render_backticks_as_code():
    form_data = {"name": "a", "kind": "text", "paths": "`<b>`"}
    form_page = create_signed_in_client("member").post("/corpora/new/", form_data)
    flash_page = create_signed_in_client("admin").post(
        "/directories/", {"path": "`<b>`"}, follow=True
    )

    for page in (form_page, flash_page):
        assert "<code>&lt;b&gt;</code> is not" in page.text
