"""A study's hypothesis and conclusions: editing them, and everything that carries them."""

from pathlib import Path

import pytest
from django.urls import reverse

from ml_core.errors import UserError
from ml_core.study_file import read_study_file
from tests.support.api_clients import create_api_client
from tests.support.database import (
    create_signed_in_client,
    get_user,
    launch_toy_study,
    run_ready_jobs,
)
from tests.support.html_forms import parse_form_data
from webapp.accounts.models import Role
from webapp.bundles.export import BundleContents, write_bundle
from webapp.bundles.importing import import_bundle
from webapp.reports.snapshots import freeze_report
from webapp.studies.models import Study
from webapp.studies.study_files import format_study_file, launch_study_file

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("in_process_stages")]

HYPOTHESIS = "Vokens help.\n\n" + "Much. " * 1000 + "End."


def set_notes(study, **notes):
    Study.objects.filter(pk=study.pk).update(**notes)
    return Study.objects.get(pk=study.pk)


def test_stale_edit_is_shown_and_saved_only_when_repeated():
    study = launch_toy_study()
    client = create_signed_in_client("member")
    url = reverse("study-notes", args=[study.pk])
    form_data = parse_form_data(client.get(url))
    assert client.post(url, form_data | {"hypothesis": "newer\r\ntext"}).status_code == 302
    assert client.post(url, form_data | {"hypothesis": "newer\r\ntext"}).status_code == 302

    response = client.post(url, form_data | {"conclusions": "stale"})
    assert response.status_code == 409
    assert "-newer\n-text" in response.text
    assert Study.objects.get().hypothesis == "newer\ntext"
    client.post(url, parse_form_data(response))
    assert Study.objects.values_list("hypothesis", "conclusions").get() == ("", "stale")


def test_notes_form_keeps_long_text_and_needs_the_owner():
    url = reverse("study-notes", args=[launch_toy_study().pk])
    response = create_signed_in_client("member").post(url, {"hypothesis": "a" * 10_001})
    assert "at most 10000 characters" in response.text
    assert "a" * 10_001 in response.text
    assert create_signed_in_client("ana", Role.MEMBER).post(url, {}).status_code == 403


def test_api_rejects_stale_notes():
    url = f"/api/studies/{launch_toy_study().pk}/notes"
    client = create_api_client("member")
    notes = client.get(url).json()
    assert client.put(url, notes | {"hypothesis": "a"}, "application/json").status_code == 200
    assert client.put(url, notes | {"hypothesis": "b"}, "application/json").status_code == 409
    assert client.get(url).json()["hypothesis"] == "a"


def test_study_file_carries_notes_and_never_replaces_them(tmp_path):
    study = set_notes(launch_toy_study(), hypothesis=HYPOTHESIS, conclusions="old")
    path = tmp_path / "study.yaml"
    path.write_text(format_study_file(study))
    set_notes(study, hypothesis="", conclusions="newer")
    messages = []
    launch_study_file(read_study_file(path), Path(), get_user("member"), messages.append)
    assert Study.objects.values_list("hypothesis", "conclusions").get() == (HYPOTHESIS, "newer")
    assert "keeps its conclusions" in messages[-1]

    path.write_text(f"type: toy\ncorpora: {{}}\nhypothesis: {'a' * 10_001}")
    with pytest.raises(UserError) as error:
        read_study_file(path)
    assert error.value.field == "hypothesis"


def test_bundle_carries_notes(tmp_path):
    study = set_notes(launch_toy_study(), hypothesis=HYPOTHESIS, conclusions="It did.")
    with (tmp_path / "bundle.zip").open("wb") as file:
        write_bundle(study, file, BundleContents())
    Study.objects.all().delete()
    import_bundle(tmp_path / "bundle.zip", get_user("member"))
    assert Study.objects.values_list("hypothesis", "conclusions").get() == (HYPOTHESIS, "It did.")


def test_snapshot_freezes_notes_in_every_export():
    study = set_notes(launch_toy_study(), hypothesis="First guess", conclusions="First result")
    run_ready_jobs()
    user = get_user("member")
    snapshot = freeze_report(study, user)
    assert freeze_report(study, user) == snapshot
    assert freeze_report(set_notes(study, conclusions="Second result"), user).number == 2

    client = create_signed_in_client("viewer")
    assert "<p>First result</p>" in client.get(snapshot.get_absolute_url()).text
    for format_name in ("latex", "markdown", "csv", "json", "html"):
        frozen_text = client.get(reverse("snapshot-export", args=[snapshot.pk, format_name])).text
        live_text = client.get(reverse("export", args=[study.pk, format_name])).text
        assert "First guess" in frozen_text
        assert "First result" in frozen_text
        assert "Second result" not in frozen_text
        assert "Second result" in live_text
