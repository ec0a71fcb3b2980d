"""The steps by which a table's definition is built. Each changes its `definition` in place."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ml_core.analysis.paper_tables.definition import (
    MAX_COLUMNS,
    MAX_LABEL_LENGTH,
    MAX_ROWS,
    Column,
    Line,
    LineSource,
    Row,
    TableDefinition,
    TableKey,
)
from ml_core.analysis.paper_tables.sources import CHANCE_ROW, SourceTable, SourceTables
from ml_core.errors import UserError

AnyLine = TypeVar("AnyLine", bound=Line)
SourceMatcher = Callable[[LineSource], bool]


def _get_unused_id(lines: Sequence[Line]) -> int:
    return max((line.id for line in lines), default=0) + 1


def _find_line(lines: Sequence[AnyLine], line_id: int) -> AnyLine:
    for line in lines:
        if line.id == line_id:
            return line
    raise UserError(f"The table has no row or column with the id {line_id}.")


def _match_lines(
    lines: Sequence[AnyLine],
    names: Sequence[str],
    key: TableKey,
    matchers: Sequence[SourceMatcher],
) -> dict[str, AnyLine]:
    """Return, by name, the line that a row or column of the table `key` joins.

    A line qualifies if it has a source of that name which a matcher accepts. Earlier matchers win.
    """
    lines_by_name = {line.names_by_key[key]: line for line in lines if key in line.names_by_key}
    used_ids = {line.id for line in lines_by_name.values()}
    for is_match in matchers:
        for line in lines:
            for source in line.sources:
                is_available = source.name not in lines_by_name and line.id not in used_ids
                if is_available and source.name in names and is_match(source):
                    lines_by_name[source.name] = line
                    used_ids.add(line.id)
    return lines_by_name


def _collect_keys(lines: Sequence[Line]) -> set[TableKey]:
    return {source.key for line in lines for source in line.sources}


def _remove_overlapping_lines(
    lines_by_name: dict[str, AnyLine], crossing_lines: Sequence[Line], key: TableKey
) -> dict[str, AnyLine]:
    """Drop the lines that another table than `key` already fills in one of `crossing_lines`."""
    other_keys = _collect_keys(crossing_lines) - {key}
    return {
        name: line
        for name, line in lines_by_name.items()
        if other_keys.isdisjoint(line.names_by_key)
    }


def _distinguish_label(label: str, used_labels: set[str], qualifiers: Sequence[str]) -> str:
    candidates = [label, *(f"{label} ({qualifier})" for qualifier in qualifiers)]
    unused_labels = [candidate for candidate in candidates if candidate not in used_labels]
    return (unused_labels or candidates)[0][:MAX_LABEL_LENGTH]


def _insert_before_computed_lines(lines: list[AnyLine], line: AnyLine) -> None:
    index = len(lines)
    while index and not lines[index - 1].sources:
        index -= 1
    lines.insert(index, line)


def _add_line_source(line: Line, key: TableKey, name: str) -> None:
    if key not in line.names_by_key:
        line.sources.append(LineSource(study=key.study, table=key.table, name=name))


def add_source_table(definition: TableDefinition, source: SourceTable, *, as_rows: bool) -> None:
    """Add the rows and columns of `source` that `definition` lacks.

    Args:
        as_rows: Puts the table below the others, in their columns of the same name. Otherwise it
            goes beside them, in their rows of the same name. Either way it first fills the empty
            cells where its study's rows meet the columns of a table with its id.
    """
    key = source.key
    table = source.table
    row_names = source.list_rows()
    row_matchers: list[SourceMatcher] = [lambda other: other.study == key.study]
    column_matchers: list[SourceMatcher] = [lambda other: other.table == key.table]
    (column_matchers if as_rows else row_matchers).append(lambda other: True)
    rows = _match_lines(definition.rows, row_names, key, row_matchers)
    columns = _match_lines(definition.columns, table.columns, key, column_matchers)
    if as_rows:
        rows = _remove_overlapping_lines(rows, list(columns.values()), key)
    else:
        columns = _remove_overlapping_lines(columns, list(rows.values()), key)

    row_count = len(definition.rows) + len(set(row_names) - set(rows))
    column_count = len(definition.columns) + len(set(table.columns) - set(columns))
    if row_count > MAX_ROWS or column_count > MAX_COLUMNS:
        raise UserError(
            f"With {source}, the table has {row_count} rows and {column_count} columns, but the "
            f"maximum is {MAX_ROWS} rows and {MAX_COLUMNS} columns."
        )

    has_same_study = any(other.study == key.study for other in definition.list_source_keys())
    qualifiers = [table.title if has_same_study else source.study_name, str(source)]
    row_labels = {row.label for row in definition.rows}
    default_rows = {*table.rows, *(label for label, _ in table.quoted_rows)}
    for name in row_names:
        if name not in rows:
            label = _distinguish_label(table.get_row_label(name), row_labels, qualifiers)
            is_shown = name in default_rows
            rows[name] = Row(id=_get_unused_id(definition.rows), label=label, is_shown=is_shown)
            _insert_before_computed_lines(definition.rows, rows[name])
        _add_line_source(rows[name], key, name)

    if columns:
        group = next(iter(columns.values())).group
    else:
        groups = {column.group for column in definition.columns}
        group = _distinguish_label(table.title, groups, [source.study_name, table.id])
    for name in table.columns:
        if name not in columns:
            column_id = _get_unused_id(definition.columns)
            label = table.get_column_label(name)[:MAX_LABEL_LENGTH]
            columns[name] = Column(id=column_id, label=label, group=group)
            _insert_before_computed_lines(definition.columns, columns[name])
        _add_line_source(columns[name], key, name)


def remove_source_table(definition: TableDefinition, key: TableKey) -> None:
    """Remove the lines that only the table `key` fills, and what is computed from them."""
    for line in [*definition.rows, *definition.columns]:
        line.sources = [source for source in line.sources if source.key != key]
    row_ids = {row.id for row in definition.rows if row.sources}
    definition.rows = [
        row for row in definition.rows if row_ids.issuperset(row.gain_of or [row.id])
    ]
    column_ids = {column.id for column in definition.columns if column.sources}
    for column in definition.columns:
        if column.average_of:
            column.average_of = [item for item in column.average_of if item in column_ids]
    definition.columns = [
        column for column in definition.columns if column.sources or column.average_of
    ]


def add_average_column(definition: TableDefinition, sources: SourceTables) -> None:
    """Add the mean of the shown columns, without those that are a source table's own means."""
    column_ids = [
        column.id
        for column in definition.columns
        if column.is_shown
        and any(
            source.key in sources and source.name in sources[source.key].stored_columns
            for source in column.sources
        )
    ]
    if len(column_ids) < 2:
        raise UserError("An average needs two columns that are shown.")
    average_id = _get_unused_id(definition.columns)
    definition.columns.append(Column(id=average_id, label="Avg.", average_of=column_ids))


def _choose_gain_rows(rows: Sequence[Row], sources: SourceTables) -> tuple[Row, Row]:
    """Return the rows of a primary comparison, or else the last row and the first."""
    for key, source in sources.items():
        rows_by_name = {row.names_by_key.get(key): row for row in rows}
        for comparison in source.table.comparisons:
            if comparison.row in rows_by_name and comparison.other in rows_by_name:
                return rows_by_name[comparison.row], rows_by_name[comparison.other]
    return rows[-1], rows[0]


def add_gain_row(definition: TableDefinition, sources: SourceTables) -> None:
    rows = [
        row
        for row in definition.rows
        if row.is_shown and any(source.name != CHANCE_ROW for source in row.sources)
    ]
    if len(rows) < 2:
        raise UserError("A gain needs two rows that are shown.")
    row, other = _choose_gain_rows(rows, sources)
    gain_id = _get_unused_id(definition.rows)
    definition.rows.append(Row(id=gain_id, label="Gain", gain_of=[row.id, other.id]))


def move_line(lines: list[AnyLine], line_id: int, offset: int) -> None:
    line = _find_line(lines, line_id)
    index = lines.index(line)
    lines.remove(line)
    lines.insert(max(index + offset, 0), line)


def remove_computed_line(lines: list[AnyLine], line_id: int) -> None:
    line = _find_line(lines, line_id)
    if line.sources:
        raise UserError(f"{line.label} comes from a study. Hide it, or remove its source table.")
    lines.remove(line)


def merge_into_previous_line(
    definition: TableDefinition, lines: list[AnyLine], line_id: int
) -> None:
    """Give the sources of a line to the line before it, as for one model under two names."""
    line = _find_line(lines, line_id)
    index = lines.index(line)
    if index == 0 or not can_merge_lines(definition, lines[index - 1], line):
        raise UserError(f"{line.label} and the line before it both have a value in one cell.")
    previous_line = lines[index - 1]
    previous_line.sources += line.sources
    lines.remove(line)
    if isinstance(line, Row):
        operand_lists = [row.gain_of for row in definition.rows]
    else:
        operand_lists = [column.average_of for column in definition.columns]
    for operand_ids in filter(None, operand_lists):
        operand_ids[:] = [previous_line.id if item == line_id else item for item in operand_ids]


def can_merge_lines(definition: TableDefinition, first: Line, second: Line) -> bool:
    """Return whether two rows, or two columns, have sources and fill no cell in common."""
    if not first.sources or not second.sources:
        return False
    first_keys = set(first.names_by_key)
    second_keys = set(second.names_by_key)
    crossing_lines = definition.columns if isinstance(first, Row) else definition.rows
    return first_keys.isdisjoint(second_keys) and all(
        first_keys.isdisjoint(keys) or second_keys.isdisjoint(keys)
        for keys in (_collect_keys([line]) for line in crossing_lines)
    )
