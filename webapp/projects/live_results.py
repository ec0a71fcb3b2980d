"""The current reports of the studies that one request reads."""

from collections.abc import Iterable

from ml_core.analysis.paper_tables.definition import TableDefinition, TableKey
from ml_core.analysis.paper_tables.sources import SourceTable
from ml_core.analysis.paper_tables.table import PaperTable, build_paper_table
from ml_core.analysis.report import Report
from ml_core.analysis.steps_to_baseline import derive_steps_layout
from ml_core.pipeline.layout import TableLayout
from webapp.studies.models import Study
from webapp.studies.results import StudyResults


def list_table_layouts(study: Study) -> list[TableLayout]:
    """Return the tables of the study's report without building it. Descriptive ones come last."""
    stored_tables = study.layout.tables
    tables = [*stored_tables, *filter(None, map(derive_steps_layout, stored_tables))]
    return sorted(tables, key=lambda table: table.higher_is_better is None)


class LiveResults:
    """Loads each study and its results once, by the study's id.

    Args:
        reads_progress: See `StudyResults`.
    """

    def __init__(self, *, reads_progress: bool = False) -> None:
        self._reads_progress = reads_progress
        self._results: dict[int, StudyResults | None] = {}

    def _load_results(self, study: Study) -> StudyResults:
        return StudyResults(study, reads_progress=self._reads_progress)

    def find_results(self, study_id: int) -> StudyResults | None:
        """Return the study's results, or None if it does not exist."""
        if study_id not in self._results:
            study = Study.objects.filter(pk=study_id).first()
            self._results[study_id] = self._load_results(study) if study else None
        return self._results[study_id]

    def get_report(self, study: Study) -> Report:
        results = self._results.get(study.pk) or self._load_results(study)
        self._results[study.pk] = results
        return results.report

    def list_loaded_results(self) -> list[StudyResults]:
        return [results for results in self._results.values() if results]

    def load_sources(self, keys: Iterable[TableKey]) -> dict[TableKey, SourceTable]:
        """Return those of the tables `keys` that exist."""
        sources = {}
        for key in keys:
            results = self.find_results(key.study)
            table = results.report.table(key.table) if results else None
            if results and table:
                sources[key] = SourceTable(
                    key=key,
                    study_name=results.study.name,
                    table=table,
                    layout=results.get_table_layout(key.table),
                    is_generated=results.report.is_generated,
                )
        return sources

    def build_table(self, definition: TableDefinition) -> PaperTable:
        return build_paper_table(definition, self.load_sources(definition.list_source_keys()))
