"""Cached reports follow everything that they are built from."""

import os
from importlib import import_module

import numpy as np
import pytest
from django.apps import apps

from ml_core.analysis.predictions import save_predictions
from ml_core.analysis.report import Outcome
from ml_core.pipeline.stored_layouts import serialize_layout
from tests.support.database import (
    create_signed_in_client,
    get_user,
    launch_toy_study,
    register_worker,
)
from webapp.core.checksums import write_manifest
from webapp.jobs import queue
from webapp.jobs.integrity import DamagedOutputError
from webapp.outside.study_rows import add_cited_row
from webapp.reports.snapshots import freeze_report
from webapp.studies import result_cache, results
from webapp.studies.models import Study
from webapp.studies.results import StudyResults
from workers import job_state

pytestmark = pytest.mark.usefixtures("home_directory")


def finish_next_job(value):
    attempt = job_state.claim_job(register_worker())
    attempt.output.mkdir(parents=True)
    statistics = np.array([[1, 1], [0, 1], [value % 2, 1]])
    save_predictions(attempt.output, "test", "accuracy", {}, np.arange(3), statistics)
    write_manifest(attempt.output)
    job_state.commit_attempt(attempt, {"value": value})


def load_results(study, **options):
    return StudyResults(Study.objects.get(pk=study.pk), **options)


def get_means(study):
    return [cell.mean for cell in load_results(study).report.tables[0].cells]


@pytest.fixture
def study():
    """The rows first and last have the values [1, 3] and [10, 21]. The report is cached."""
    study = launch_toy_study(chains=2)
    for value in (1, 10, 3, 21):
        finish_next_job(value)
    assert get_means(study) == [2, 15.5]
    return study


def test_unchanged_study_reads_no_scores_and_builds_no_report(study, monkeypatch):
    monkeypatch.setattr(results, "build_report", None)
    monkeypatch.setattr(result_cache, "_load_finished_jobs", None)
    assert get_means(study) == [2, 15.5]


def test_report_is_a_private_copy(study):
    cell = load_results(study).report.tables[0].cells[0]
    cell.mean = -1
    cell.runs[0].seed = 99
    assert get_means(study) == [2, 15.5]
    assert load_results(study).report.tables[0].cells[0].runs[0].seed == 0


def test_report_follows_each_finished_job():
    study = launch_toy_study()
    assert get_means(study) == [None, None]
    finish_next_job(1)
    assert get_means(study) == [1, None]
    finish_next_job(5)
    assert get_means(study) == [1, 5]


@pytest.mark.parametrize("is_viewed_in_between", [True, False])
def test_report_follows_recomputed_output(study, is_viewed_in_between):
    digest = load_results(study).digest
    queue.invalidate_outputs([study.jobs.latest("pk").pk])
    if is_viewed_in_between:
        assert get_means(study) == [2, 10]
    finish_next_job(30)
    assert get_means(study) == [2, 20]
    assert load_results(study).digest != digest


def test_exclusion_changes_only_its_study(study):
    clone = launch_toy_study("clone", chains=2)
    assert get_means(clone) == [2, 15.5]
    key = study.jobs.latest("pk").key
    clone.exclusions.create(key=key, reason="diverged", owner=clone.owner)
    assert get_means(clone) == [2, 10]
    assert get_means(study) == [2, 15.5]

    clone.exclusions.update(reason="a faulty GPU")
    assert "a faulty GPU" in " ".join(load_results(clone).report.tables[0].notes)
    clone.exclusions.all().delete()
    assert get_means(clone) == [2, 15.5]


def test_report_follows_edit(study):
    launch_toy_study(study=study, chains=1)
    assert get_means(study) == [1, 10]


def test_report_follows_outside_row(study):
    add_cited_row(study, text="values | large | Their paper | value = 7", user=get_user("member"))
    assert len(load_results(study).report.tables[0].quoted_rows) == 1


def test_reports_with_different_options_are_cached_separately(study):
    assert load_results(study, baseline="last").report.baseline == "last"
    assert load_results(study, two_sd_marks=True).report.tables[0].cells[1].mark == "*"
    report = load_results(study).report
    assert report.baseline == "first"
    assert report.tables[0].cells[1].mark == ""


def test_cached_report_follows_damage_and_restoration(study):
    layout = study.layout.model_copy(deep=True)
    for cell in layout.tables[0].cells:
        cell.predictions = "test"
    Study.objects.update(stored_layout=serialize_layout(layout))

    def get_outcome():
        ((_, comparison),) = load_results(study).report.primary_comparisons
        return comparison.outcome

    load_results(study).build_detailed_report()
    assert get_outcome() is Outcome.INCONCLUSIVE
    path = study.jobs.latest("pk").output / "predictions.test.parquet"
    content = path.read_bytes()
    os.truncate(path, 10)
    for _ in range(2):
        assert get_outcome() is Outcome.UNTESTED
        with pytest.raises(DamagedOutputError):
            load_results(study).build_detailed_report()
    path.write_bytes(content)
    assert get_outcome() is Outcome.INCONCLUSIVE


def test_migration_compacts_layout_and_keeps_snapshot_current(study, monkeypatch):
    layout = study.layout.model_copy(deep=True)
    first_cell = layout.tables[0].cells[0]
    layout.tables[0].cells[1:1] = [first_cell.model_copy(update={"column": name}) for name in "ab"]
    Study.objects.update(stored_layout=layout.model_dump_json())
    snapshot = freeze_report(Study.objects.get(), study.owner)

    migration = import_module("webapp.studies.migrations.0008_compact_large_layouts")
    monkeypatch.setattr(migration, "MIN_LAYOUT_LENGTH", 0)
    migration.compact_large_layouts(apps, None)
    migrated_study = Study.objects.get()
    assert migrated_study.stored_layout.count(first_cell.runs[0].key) == 1
    assert migrated_study.layout == layout
    assert freeze_report(migrated_study, study.owner) == snapshot


def test_report_page_shows_its_links_and_current_numbers(study):
    client = create_signed_in_client("member")
    clone = launch_toy_study("clone", chains=2)
    assert "15.50" in client.get(study.get_absolute_url()).text
    clone_page = client.get(clone.get_absolute_url()).text
    assert f"{clone.get_absolute_url()}tables/values/cell/" in clone_page

    queue.invalidate_outputs([study.jobs.latest("pk").pk])
    finish_next_job(30)
    study_page = client.get(study.get_absolute_url()).text
    assert "20.00" in study_page
    assert "15.50" not in study_page
