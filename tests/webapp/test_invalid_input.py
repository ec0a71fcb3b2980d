"""Oversized and malformed text gets an error that names the cause."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.api_clients import create_api_client
from tests.support.database import create_signed_in_client, launch_toy_study
from webapp.accounts.models import Role
from webapp.corpora.models import AllowedDirectory, Draft
from webapp.reports.models import Comment, Exclusion, Review
from webapp.studies.models import Config

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("url", ["/studies/", "/corpora/", "/jobs/"])
def test_search_rejects_1500_words(url):
    response = create_signed_in_client("viewer").get(url, {"q": " ".join(["word"] * 1500)})

    assert response.status_code == 400
    assert "7,499 characters, but the maximum is 200" in response.text


@pytest.mark.parametrize(
    ("path", "form_data", "expected_message"),
    [
        ("comments/", {"text": "x" * 10_001}, "the maximum is 10,000"),
        ("comments/", {"text": "x", "row": "x" * 1001}, "the maximum is 1,000"),
        ("runs/{key}/", {"reason": "x" * 501}, "the maximum is 500"),
        ("runs/{key}/", {"reason": "a\0b"}, "reason: The text contains a null character"),
    ],
)
def test_invalid_comment_or_reason_is_not_stored(path, form_data, expected_message):
    study = launch_toy_study()
    url = study.get_absolute_url() + path.format(key=study.jobs.first().key)

    response = create_signed_in_client("member").post(url, form_data, follow=True)

    assert expected_message in response.text
    assert not Comment.objects.exists()
    assert not Exclusion.objects.exists()


def test_comment_length_counts_line_break_as_one_character():
    url = f"{launch_toy_study().get_absolute_url()}comments/"
    create_signed_in_client("member").post(url, {"text": "x\r\n" * 4999 + "xx"})
    assert len(Comment.objects.get().text) == 10_000


def test_review_rejects_long_note():
    url = f"{launch_toy_study().get_absolute_url()}review/"
    client = create_signed_in_client("reviewer", Role.MEMBER)

    response = client.post(client.post(url).url, {"note": "x" * 10_001}, follow=True)

    assert "The note has 10,001 characters" in response.text
    assert not Review.objects.exists()


def test_upload_rejects_file_name_of_100_chinese_characters():
    upload = SimpleUploadedFile("语" * 100 + ".txt", b"text")
    form_data = {"name": "long", "kind": "text", "files": upload}

    response = create_signed_in_client("member").post("/corpora/new/", form_data)

    assert "has 304 bytes in UTF-8, but the maximum is 255" in response.text
    assert not Draft.objects.exists()


@pytest.mark.parametrize(
    ("source", "expected_field"),
    [
        ({"path": "/data/a\0b"}, "path"),
        ({"path": "/data/" + "语" * 100}, "paths"),
        ({"path": "/data/a", "limit": 10**400}, "limit"),
    ],
)
def test_api_rejects_invalid_source(source, expected_field):
    AllowedDirectory.objects.create(path="/data")
    payload = {"name": "invalid", "kind": "text", "sources": [source]}

    response = create_api_client("member").post("/api/corpora", payload, "application/json")

    assert (response.status_code, response.json()["field"]) == (400, expected_field)


def test_api_does_not_save_config_above_limit():
    payload = {"name": "deep", "type": "vokenization", "settings": {"model": {"layers": 10**6}}}

    response = create_api_client("member").post("/api/configs", payload, "application/json")

    assert (response.status_code, response.json()["field"]) == (400, "model.layers")
    assert not Config.objects.exists()


@pytest.mark.parametrize("path", ["~no-such-user/data", "/" + "语" * 100])
def test_allowed_directory_rejects_invalid_path(path):
    response = create_signed_in_client("admin").post("/directories/", {"path": path}, follow=True)
    assert "is not the absolute path of a directory" in response.text
