"""The preview of a draft: options for each file, labels, omissions and questions."""

import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.database import create_signed_in_client, run_ready_jobs
from tests.support.files import encode_zip, get_row_counts
from tests.support.html_forms import parse_form_data
from webapp.corpora.models import Corpus, Draft
from webapp.corpora.omissions import Omission

pytestmark = pytest.mark.django_db

TABLE = "id,text,label\n1,fine soup,items\n2,cold tea,drinks\n3,,drinks\n4,warm milk,drinks\n"
ARCHIVE = {"train-sw.csv": TABLE, "reviews.csv": TABLE, "dev-sw.csv": TABLE, "README.md": "Notes"}


@pytest.fixture
def client():
    return create_signed_in_client("member")


def create_draft(client, files):
    uploads = [SimpleUploadedFile(name, content) for name, content in files.items()]
    form_data = {"name": "reviews", "kind": "classification", "files": uploads}
    return client.post("/corpora/new/", form_data).url


def submit_file_options(client, draft_url, options_by_file, **other_values):
    """Post the draft's form with its preview, as a browser does after changing file options."""
    preview = client.get(f"{draft_url}preview/")
    form_data = parse_form_data(client.get(draft_url)) | parse_form_data(preview) | other_values
    for row in preview.context["file_rows"]:
        for name, value in options_by_file.get(row.name, {}).items():
            form_data[row.form[name].html_name] = value
    return client.post(draft_url, form_data)


def test_file_of_archive_gets_language_and_split_or_is_skipped(client):
    draft_url = create_draft(client, {"data.zip": encode_zip(ARCHIVE)})
    assert "reviews.csv: neither its name" in client.get(f"{draft_url}preview/").context["error"]

    options = {
        "reviews.csv": {"language": "Yoruba", "split": "test"},
        "dev-sw.csv": {"action": "skip"},
    }
    submit_file_options(client, draft_url, options)
    # Neither a submission before the preview has loaded, nor an unchanged one, loses the options.
    client.post(draft_url, parse_form_data(client.get(draft_url)))
    submit_file_options(client, draft_url, {}, **{"import": ""})
    run_ready_jobs()

    corpus = Corpus.objects.get()
    assert get_row_counts(corpus.stored) == {"sw.train": 3, "yo.test": 3}
    page = client.get(corpus.get_absolute_url())
    assert "Yoruba (yo)" in page.text
    assert ["dev-sw.csv"] in [omission.file_names for omission in page.context["omissions"]]
    assert "Swahili (sw), Yoruba (yo)" in client.get("/corpora/").text


def test_cleared_file_options_are_detected_again(client):
    draft_url = create_draft(client, {"data.zip": encode_zip(ARCHIVE)})
    submit_file_options(client, draft_url, {"dev-sw.csv": {"action": "skip", "split": "test"}})
    assert Draft.objects.get().sources[0]["files"]

    submit_file_options(client, draft_url, {"dev-sw.csv": {"action": "", "split": ""}})

    assert Draft.objects.get().sources == [{"path": "data.zip"}]


def test_invalid_file_option_keeps_every_submitted_value(client):
    draft_url = create_draft(client, {"data.zip": encode_zip(ARCHIVE)})
    options = {"reviews.csv": {"language": "no such tongue"}, "dev-sw.csv": {"split": "extra"}}

    response = submit_file_options(client, draft_url, options)

    assert "is not a language" in response.text
    assert ["no such tongue"] in parse_form_data(response).values()
    assert ["extra"] in parse_form_data(response).values()
    assert "files" not in Draft.objects.get().sources[0]


def test_preview_lists_labels_and_everything_that_is_not_stored(client):
    archive = encode_zip({"train-sw.csv": TABLE, "dev-sw.csv": TABLE, "README.md": "Notes"})

    preview = client.get(create_draft(client, {"data.zip": archive}) + "preview/")

    label_counts = re.findall(r'<bdi>(\w+)</bdi> <span class="muted">(\d+)', preview.text)
    assert label_counts[-2:] == [("drinks", "4"), ("items", "2")]
    omissions = preview.context["omissions"]
    assert Omission("1 file", "documentation", ["README.md"]) in omissions
    assert Omission("2 rows", "empty text", ["dev-sw.csv", "train-sw.csv"]) in omissions
    assert "column id" in [omission.subject for omission in omissions]
    assert "Swahili (sw) train" in preview.text


def test_question_targets_option_of_its_source(client):
    numeric_table = b"premise,hypothesis,label\na dog,an animal,0\na cat,a car,2\n"
    draft_url = create_draft(client, {"train-en.csv": TABLE.encode(), "dev-en.csv": numeric_table})

    preview = client.get(f"{draft_url}preview/")

    assert re.findall(r'id="([\w-]+)" hx-swap-oob', preview.text) == ["question-1-label_names"]
    assert 'id="question-1-label_names"' in client.get(draft_url).text
    assert "<code>label_names</code>" in preview.text


def test_constant_label_is_accepted_after_answer(client):
    table = "text,label\n" + "".join(f"sentence {index},neutral\n" for index in range(12))
    draft_url = create_draft(client, {"test-en.csv": table.encode()})
    skip_question, question = client.get(f"{draft_url}preview/").context["questions"]
    assert skip_question.field_name == "0-file-0-action"

    submit_file_options(client, draft_url, {}, **{question.field_name: "true"})

    assert client.get(f"{draft_url}preview/").context["error"] == ""


def test_language_question_targets_file_and_not_whole_archive(client):
    preview = client.get(create_draft(client, {"data.zip": encode_zip(ARCHIVE)}) + "preview/")

    (question,) = preview.context["questions"]
    (row,) = [row for row in preview.context["file_rows"] if row.name == "reviews.csv"]
    assert question.field_name == row.form["language"].html_name
    assert "hx-swap-oob" not in preview.text
