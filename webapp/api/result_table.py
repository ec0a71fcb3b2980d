"""The results of many studies as one Arrow table, with a column for each of their settings."""

import io
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from django.db.models import QuerySet

from ml_core.analysis.exports.runs import RunRecord, list_run_records
from ml_core.analysis.study_data import StudyData
from ml_core.core.ranges import split_range
from ml_core.core.spreadsheets import FORMULA_PATTERN
from ml_core.pipeline.layout import Layout
from ml_core.pipeline.stored_layouts import parse_layout
from ml_core.pipeline.variants import STEP, VariantValues
from webapp.jobs.models import State
from webapp.reports.models import Exclusion
from webapp.studies.differences import flatten_settings
from webapp.studies.models import Binding, Study

STUDY_BATCH_SIZE = 50  # studies whose layouts and scores are in memory at once
ROW_BATCH_SIZE = 16_384  # rows whose settings are in memory at once
SETTINGS_PREFIX = "settings."
CORPORA_PREFIX = "corpora."
STUDY_COLUMNS = {"study": pa.string(), "study_id": pa.int64(), "type": pa.string()}
VARIANT_COLUMNS = {"variant": pa.string(), STEP: pa.int64()}
RUN_COLUMNS = {
    **dict.fromkeys(["table", "row", "column"], pa.string()),
    **dict.fromkeys(["replicate", "seed"], pa.int64()),
    "score": pa.float64(),
    **dict.fromkeys(["metric", "split", "grid_point", "origin"], pa.string()),
    "complete": pa.bool_(),
    **dict.fromkeys(["job", "citation"], pa.string()),
}
LEADING_COLUMNS = [*STUDY_COLUMNS, "table", "row", *VARIANT_COLUMNS]


@dataclass
class ResultFilter:
    """Which records and columns to keep. An empty collection keeps all.

    Attributes:
        settings: Dotted names of settings, or of their sections.
    """

    tables: Collection[str] = ()
    rows: Collection[str] = ()
    columns: Collection[str] = ()
    settings: Collection[str] = ()

    def keeps_record(self, record: RunRecord) -> bool:
        has_row = not self.rows or record.row in self.rows
        return has_row and (not self.columns or record.column in self.columns)

    def keeps_setting(self, path: str) -> bool:
        return not self.settings or any(f"{path}.".startswith(f"{name}.") for name in self.settings)


class ResultTable:
    """The records of `studies`. What a study's variant has in common is stored once."""

    def __init__(self, studies: QuerySet[Study], result_filter: ResultFilter) -> None:
        self._filter = result_filter
        self._conditions: list[dict[str, Any]] = []  # one for each study and variant
        self._condition_indices: list[int] = []  # one for each record
        run_tables = [self._build_run_table([])]
        for study, data, corpus_names in _load_studies(studies):
            records = list(
                filter(result_filter.keeps_record, list_run_records(data, result_filter.tables))
            )
            self._add_conditions(study, data.layout, corpus_names=corpus_names, records=records)
            run_tables.append(self._build_run_table(records))
        self._runs = pa.concat_tables(run_tables)

    @staticmethod
    def _build_run_table(records: Sequence[RunRecord]) -> pa.Table:
        columns = {name: [getattr(record, name) for record in records] for name in RUN_COLUMNS}
        return pa.table(columns, pa.schema(RUN_COLUMNS))

    def _add_conditions(
        self,
        study: Study,
        layout: Layout,
        *,
        corpus_names: dict[str, str],
        records: Sequence[RunRecord],
    ) -> None:
        # A row that does not depend on a swept setting has no value for it.
        swept_values: VariantValues = {
            name: None
            for table in layout.tables
            for variant in table.variants.values()
            for name in variant.values
        }
        indices_by_variant: dict[str, int] = {}
        for record in records:
            variant_json = (
                json.dumps(record.variant, ensure_ascii=False) if record.variant else "{}"
            )
            if variant_json not in indices_by_variant:
                indices_by_variant[variant_json] = len(self._conditions)
                condition = self._describe_condition(
                    study, corpus_names, swept_values | record.variant
                )
                self._conditions.append(condition | {"variant": variant_json})
            self._condition_indices.append(indices_by_variant[variant_json])

    def _describe_condition(
        self, study: Study, corpus_names: dict[str, str], values: VariantValues
    ) -> dict[str, Any]:
        condition: dict[str, Any] = {"study": study.name, "study_id": study.pk, "type": study.type}
        condition |= flatten_settings(corpus_names, CORPORA_PREFIX)
        settings = flatten_settings(study.config.settings)
        for name, value in values.items():
            if name == STEP or name.startswith(CORPORA_PREFIX):
                condition[name] = value
            elif value is None:
                settings |= {path: None for path in settings if f"{path}.".startswith(f"{name}.")}
            else:
                settings |= flatten_settings({name: value})
        for path, value in settings.items():
            if self._filter.keeps_setting(path):
                condition[SETTINGS_PREFIX + path] = value
        return condition

    def _build_condition_table(self) -> pa.Table:
        fixed_columns = STUDY_COLUMNS | VARIANT_COLUMNS
        other_names = {name for condition in self._conditions for name in condition}
        columns = {}
        for name in [*fixed_columns, *sorted(other_names - fixed_columns.keys())]:
            values = [condition.get(name) for condition in self._conditions]
            if name in fixed_columns:
                columns[name] = pa.array(values, fixed_columns[name])
            else:
                columns[name] = _build_setting_column(values)
        return pa.table(columns)

    def list_batches(self, *, escape_formulas: bool = False) -> Iterator[pa.Table]:
        """Yield the table in parts, of which there is at least one."""
        conditions = self._build_condition_table()
        runs = self._runs
        if escape_formulas:
            conditions = _escape_formulas(conditions)
            runs = _escape_formulas(runs)
        condition_indices = pa.array(self._condition_indices, pa.int64())
        names = list(dict.fromkeys([*LEADING_COLUMNS, *RUN_COLUMNS, *conditions.column_names]))
        for rows in split_range(len(runs), ROW_BATCH_SIZE) or [range(0)]:
            parts = [
                conditions.take(condition_indices[rows.start : rows.stop]),
                runs[rows.start : rows.stop],
            ]
            columns = {name: part[name] for part in parts for name in part.column_names}
            yield pa.table(columns).select(names)

    def write_csv(self, file: io.BufferedRandom) -> None:
        from pyarrow import csv

        for index, batch in enumerate(self.list_batches(escape_formulas=True)):
            csv.write_csv(batch, file, csv.WriteOptions(include_header=index == 0))

    def write_parquet(self, file: io.BufferedRandom) -> None:
        from pyarrow import parquet

        batches = self.list_batches()
        first_batch = next(batches)
        with parquet.ParquetWriter(file, first_batch.schema, compression="zstd") as writer:
            writer.write_table(first_batch)
            for batch in batches:
                writer.write_table(batch)


def _load_studies(studies: QuerySet[Study]) -> Iterator[tuple[Study, StudyData, dict[str, str]]]:
    """Yield each study with its scores and its corpora's names by role, in four queries a batch."""
    study_ids = sorted(set(studies.values_list("pk", flat=True)))
    for indices in split_range(len(study_ids), STUDY_BATCH_SIZE):
        batch_ids = study_ids[indices.start : indices.stop]
        memberships = Study.jobs.through.objects.filter(study__in=batch_ids, job__state=State.DONE)
        scores = _group_by_study(memberships, "job__key", "job__scores")
        exclusions = _group_by_study(Exclusion.objects.filter(study__in=batch_ids), "key", "reason")
        bindings = Binding.objects.filter(study__in=batch_ids).exclude(role="")
        corpus_names = _group_by_study(bindings, "role", "corpus__name")
        batch = Study.objects.filter(pk__in=batch_ids).select_related("config").defer("graph")
        for study in batch.order_by("pk"):
            # Not `study.layout`, whose cache serves the pages that are open.
            layout = parse_layout(study.stored_layout)
            data = StudyData(layout, scores[study.pk], exclusions=exclusions[study.pk])
            yield study, data, corpus_names[study.pk]


def _group_by_study(rows: QuerySet, key_field: str, value_field: str) -> dict[int, dict[str, Any]]:
    values_by_study: dict[int, dict[str, Any]] = defaultdict(dict)
    for study_id, key, value in rows.values_list("study", key_field, value_field):
        values_by_study[study_id][key] = value
    return values_by_study


def _build_setting_column(values: list[Any]) -> pa.Array:
    """Return numbers or booleans as such, and anything else as text. A list is JSON."""
    value_types = {type(value) for value in values if value is not None}
    if value_types and (value_types <= {int, float} or value_types == {bool}):
        return pa.array(values)
    texts = [
        value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
        for value in values
    ]
    return pa.array(texts, pa.string())


def _escape_formulas(table: pa.Table) -> pa.Table:
    """Apply `escape_formula` to every text of `table`."""
    columns = [
        pc.replace_substring_regex(column, f"^({FORMULA_PATTERN.pattern})", r"'\1")
        if column.type == pa.string()
        else column
        for column in table.columns
    ]
    return pa.table(columns, table.schema)
