"""Declaring the primary comparisons of a study: its type's default, or the user's."""

import math
from collections import defaultdict
from typing import Annotated

from pydantic import Field

from ml_core.core.fields import Basic
from ml_core.errors import UserError
from ml_core.pipeline.contrast_names import FIELD, require_name, select_variant
from ml_core.pipeline.layout import AVERAGE_COLUMN, Contrast, Layout, TableLayout
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.trends import build_trends

MAX_PRIMARY_COMPARISONS = 100


class StudySettings(Settings):
    """The settings that all study types have."""

    primary_comparisons: Annotated[list[str], Basic] = Field(
        [],
        max_length=MAX_PRIMARY_COMPARISONS,
        title="Primary comparisons",
        description="The verdict tests these, one a line. Leave empty for the study type's "
        "default. 'xnli: vlm vs llm on sw + ur' takes the mean of two columns, and 'xnli: vlm vs "
        "llm on ur vs sw' asks whether the gain is larger in one. In a sweep, 'xnli: vlm vs llm "
        "over log vokens' tests the trend of the gain.",
    )
    cited_rows: list[str] = Field(
        [],
        title="Cited rows",
        description="These numbers from elsewhere are shown outside every test. Write one row a "
        "line: 'TABLE | ROW | SOURCE | en = 85.8; sw = 66.5 ± 0.3'.",
    )


def get_primary_comparisons(layout: Layout) -> list[Contrast]:
    if layout.primary_comparisons is None:
        return build_default_comparisons(layout)
    return layout.primary_comparisons


def build_default_comparisons(layout: Layout) -> list[Contrast]:
    """Compare each treatment with its baseline on each table that has `primary_columns`.

    On the first of those tables, compare it with its controls too. If no table has
    `primary_columns`, take all columns of the first table that compares its rows.
    """
    comparing_tables = [table for table in layout.tables if table.has_comparisons]
    tables = [table for table in comparing_tables if table.primary_columns] or comparing_tables[:1]
    contrasts = []
    for table in tables:
        for treatment in [row for arm in layout.treatments for row in table.list_arm_rows(arm)]:
            other_rows = [layout.get_baseline(table, treatment)]
            if table is tables[0]:
                other_rows += layout.list_controls(table, treatment)
            for other in other_rows:
                if other is None or other == treatment:
                    continue
                columns = [
                    column
                    for column in table.primary_columns or table.get_columns()
                    if table.get_cell(treatment, column) and table.get_cell(other, column)
                ]
                if columns:
                    contrasts.append(
                        Contrast(table=table.id, row=treatment, other=other, columns=columns)
                    )
    return contrasts


def declare_primary_comparisons(layout: Layout, settings: Settings) -> None:
    """Store in `layout` the comparisons that `settings` declare, or else the default."""
    declarations = settings.primary_comparisons if isinstance(settings, StudySettings) else []
    if not declarations:
        layout.primary_comparisons = get_primary_comparisons(layout)
        return
    contrasts: list[Contrast] = []
    for text in declarations:
        for contrast in parse_contrasts(text, layout):
            if contrast in contrasts:
                raise UserError(f"{text!r} is declared twice.", FIELD)
            contrasts.append(contrast)
    layout.primary_comparisons = contrasts


def parse_contrasts(text: str, layout: Layout) -> list[Contrast]:
    """Parse `TABLE: ROW vs OTHER on COLUMN + COLUMN vs COLUMN over SETTING`.

    `vs OTHER` defaults to the row's baseline, and `on ...` to all columns of both rows. In a swept
    table, the result has a contrast for each value of the settings that `text` does not name.
    """
    table_id, separator, remainder = " ".join(text.split()).replace(" vs. ", " vs ").partition(":")
    if not separator:
        raise UserError(f"Write {text!r} as 'TABLE: ARM vs ARM on COLUMN'.", FIELD)
    testable_tables = {table.id: table for table in layout.tables if _is_testable(table)}
    table = testable_tables[require_name(table_id, testable_tables, "table")]
    trend_text = ""
    if table.variants and table.has_comparisons:
        remainder, _, trend_text = remainder.partition(" over ")
    rows_text, _, columns_text = remainder.partition(" on ")
    row_text, _, other_text = rows_text.partition(" vs ")
    selection = select_variant(row_text, table)
    if trend_text:
        rows = table.list_arm_rows(selection.arm)
        rows = [row for row in rows if table.get_variant(row).is_compatible(selection.values)]
    else:
        rows = table.find_rows(selection.arm, selection.values)
    if not table.has_comparisons:
        return [_parse_stored_test(table, row, columns_text) for row in rows]

    row_pairs = [
        (row, other) for row in rows for other in _find_other_rows(layout, table, row, other_text)
    ]
    # `vlm vs vlm (vokens = 50)` compares each other value with that one.
    row_pairs = [(row, other) for row, other in row_pairs if row != other]
    if not row_pairs:
        raise UserError(f"{text!r} compares {row_text.strip()} with itself.", FIELD)
    if trend_text:
        contrasts = build_trends(table, row_pairs, trend_text)
    else:
        contrasts = [
            Contrast(table=table.id, row=row, other=other, columns=[]) for row, other in row_pairs
        ]
    for contrast in contrasts:
        _set_columns(contrast, table, columns_text)
        if set(contrast.columns) & set(contrast.versus_columns):
            raise UserError(f"{text!r} has a column on both sides.", FIELD)
        if not _has_common_scale(contrast, table):
            raise UserError(
                f"{text!r} compares scores under different vocabularies or on different sentences. "
                "Compare two arms at each value, or the trend of their difference.",
                FIELD,
            )
    return contrasts


def _has_common_scale(contrast: Contrast, table: TableLayout) -> bool:
    """Return whether each score in `contrast` is subtracted from one of the same scale."""
    weights_by_scale: dict[str, float] = defaultdict(float)
    for row, weight in contrast.get_row_weights().items():
        cell = table.get_cell(row, contrast.columns[0])
        weights_by_scale[cell.scale if cell else ""] += weight
    return len(weights_by_scale) == 1 or all(
        math.isclose(weight, 0, abs_tol=1e-9) for weight in weights_by_scale.values()
    )


def _parse_stored_test(table: TableLayout, row: str, column_text: str) -> Contrast:
    tested_columns = [cell.column for cell in table.cells if cell.row == row and cell.p_value]
    column = require_name(column_text, tested_columns, f"tested column of {row}")
    return Contrast(table=table.id, row=row, columns=[column])


def _find_other_rows(layout: Layout, table: TableLayout, row: str, other_text: str) -> list[str]:
    """Return the rows that `other_text` names, at those values of `row` that it does not name."""
    selection = select_variant(other_text or layout.get_baseline(table, row) or "", table)
    return table.find_rows(selection.arm, table.get_variant(row).values | selection.values)


def _set_columns(contrast: Contrast, table: TableLayout, columns_text: str) -> None:
    """Set the columns of `contrast` from `COLUMN + COLUMN vs COLUMN`, which all its rows need."""
    first_row, *other_rows = contrast.get_row_weights()
    shared_columns = [
        column
        for column in table.get_columns(first_row)
        if all(table.get_cell(row, column) for row in other_rows)
    ]
    if not shared_columns:
        rows_text = " and ".join([first_row, *other_rows])
        raise UserError(f"{rows_text} have no column of {table.id} in common.", FIELD)
    first_text, _, versus_text = columns_text.partition(" vs ")
    contrast.columns = _parse_columns(first_text or AVERAGE_COLUMN, shared_columns)
    contrast.versus_columns = _parse_columns(versus_text, shared_columns) if versus_text else []


def _is_testable(table: TableLayout) -> bool:
    if table.is_exploratory:
        return False
    return table.has_comparisons or any(cell.p_value for cell in table.cells)


def _parse_columns(text: str, valid_columns: list[str]) -> list[str]:
    """Return the columns that `text` joins with `+`, in the order of `valid_columns`."""
    if text == AVERAGE_COLUMN and text not in valid_columns:
        return valid_columns
    columns = {require_name(name, valid_columns, "column") for name in text.split("+")}
    return [column for column in valid_columns if column in columns]
