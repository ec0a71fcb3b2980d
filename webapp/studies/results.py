"""A study's live results, read from its finished jobs."""

import copy
import hashlib
import pickle
from functools import cached_property, partial
from pathlib import Path

from ml_core import registry
from ml_core.analysis.plots import Figure
from ml_core.analysis.report import Report
from ml_core.analysis.report_builder import build_report
from ml_core.analysis.steps_to_baseline import derive_steps_layout
from ml_core.analysis.study_data import StudyData
from ml_core.analysis.study_notes import StudyNotes
from ml_core.errors import UserError
from ml_core.pipeline.layout import TableLayout
from webapp.jobs.models import Attempt
from webapp.studies.models import Study
from webapp.studies.output_reader import OutputReader, are_files_unchanged
from webapp.studies.report_labels import label_report
from webapp.studies.result_cache import CachedReport, load_current_results


class StudyResults:
    """The current scores and reports of `study`. See `build_report` for the options.

    A report is the caller's own copy. `scores`, `exclusions` and `data` are shared and read-only.

    Args:
        reads_progress: Evaluates `study.progress` before the scores, for a page that shows both.
            In the opposite order, a job that commits in between ends polling without its scores.
    """

    def __init__(
        self,
        study: Study,
        baseline: str | None = None,
        two_sd_marks: bool = False,
        *,
        reads_progress: bool = False,
    ) -> None:
        if reads_progress:
            _ = study.progress
        self.study = study
        self.baseline = baseline
        self.two_sd_marks = two_sd_marks
        self._cached = load_current_results(study)
        self.scores = self._cached.scores
        self.attempt_ids = self._cached.attempt_ids
        self.exclusions = self._cached.sources.exclusions
        self.outputs = OutputReader(self.get_attempt)

    @cached_property
    def data(self) -> StudyData:
        data = copy.copy(self._cached.data)
        data.resampler = self.outputs.resample_predictions
        return data

    def _build_report(self, explored_tables: list[str] | None) -> Report:
        """Return the cached report, unless a file that it was built from has changed."""
        table_ids = None if explored_tables is None else tuple(explored_tables)
        options = (self.baseline, self.two_sd_marks, table_ids)
        with self._cached.report_lock:
            cached_report = self._cached.reports.get(options)
            if cached_report and are_files_unchanged(cached_report.file_versions):
                return pickle.loads(cached_report.pickled_report)
            report = build_report(
                self.data,
                baseline=self.baseline,
                explored_tables=explored_tables,
                two_sd_marks=self.two_sd_marks,
            )
            pickled_report = pickle.dumps(report)
            if not self.outputs.has_failed_reads:
                file_versions = dict(self.outputs.file_versions)
                self._cached.reports[options] = CachedReport(pickled_report, file_versions)
        return pickle.loads(pickled_report)

    @cached_property
    def report(self) -> Report:
        """The tables and the verdict, without exploratory comparisons."""
        return self._label_report(self._build_report(explored_tables=[]))

    def _label_report(self, report: Report) -> Report:
        return label_report(report, self.study.type, self.study.corpora.all())

    def build_detailed_report(
        self, table_id: str | None = None, allow_damage: bool = False
    ) -> Report:
        """Return the report with all comparisons. With `table_id`, it has only that table.

        Damaged predictions change its tests, so they raise a UserError unless `allow_damage`.
        """
        if table_id:
            self.get_table_layout(table_id)
        report = self._build_report(explored_tables=[table_id] if table_id else None)
        if table_id:
            report.tables = [table for table in report.tables if table.id == table_id]
        if not allow_damage:
            self.outputs.raise_for_damage()
        return self._label_report(report)

    @property
    def digest(self) -> str:
        """A hash of everything that the report is built from, and of the study's notes."""
        notes = StudyNotes.read_from(self.study)
        if not notes.list_sections():
            return self._cached.digest
        return hashlib.sha256((self._cached.digest + notes.model_dump_json()).encode()).hexdigest()

    def get_attempt(self, key: str) -> Attempt:
        """Return the committed attempt of `key`, with only the fields that locate its files."""
        job = self._cached.jobs_by_key[key]
        return Attempt(pk=job.attempt_id, directory=job.directory, has_manifest=job.has_manifest)

    def get_table_layout(self, table_id: str) -> TableLayout:
        stored_tables = self.study.layout.tables
        derived_tables = filter(None, map(derive_steps_layout, stored_tables))
        tables = {table.id: table for table in [*stored_tables, *derived_tables]}
        if table_id not in tables:
            raise UserError(f"The study has no such table. It has: {', '.join(tables)}.", "table")
        return tables[table_id]

    def build_figures(self, allow_damage: bool = False) -> dict[str, list[Figure]]:
        """Return, by figure id, the panels whose jobs have finished.

        A damaged output raises a UserError. With `allow_damage`, its panel is omitted instead.
        """
        figures = {}
        for layout in self.study.layout.figures:
            panels_by_arm = [
                self.outputs.read_output(key, partial(self._build_panels, layout.id, arm, key))
                for arm, key in layout.panels.items()
                if key in self.scores
            ]
            figures[layout.id] = [panel for panels in panels_by_arm for panel in panels or []]
        if not allow_damage:
            self.outputs.raise_for_damage()
        return figures

    def _build_panels(self, figure_id: str, arm: str, key: str, directory: Path) -> list[Figure]:
        label = self.report.get_row_label(arm)
        return registry.get_figure_kind(figure_id).build_panels(label, directory, self.scores[key])
