"""The sentences that a reader needs in order to interpret a paper table, and its warnings."""

from collections import defaultdict
from collections.abc import Sequence

from ml_core.analysis.exports.formatting import COLLAPSED_MARK, INCOMPLETE_MARK
from ml_core.analysis.marks import SCOPE_MARKS, SCOPE_SUBJECTS
from ml_core.analysis.paper_tables.arithmetic import list_directions
from ml_core.analysis.paper_tables.definition import Column
from ml_core.analysis.paper_tables.grid import Grid
from ml_core.analysis.paper_tables.sources import Entry, SourceTable
from ml_core.analysis.steps_to_baseline import UPPER_BOUND_NOTE


def _list_source_entries(grid: Grid, column: Column) -> list[Entry]:
    entries = [grid.get_entry(row, column) for row in grid.list_used_rows()]
    return [entry for entry in entries if entry.source]


def _list_used_entries(grid: Grid) -> list[Entry]:
    columns = grid.list_used_columns()
    return [entry for column in columns for entry in _list_source_entries(grid, column)]


def _name_columns(grid: Grid, columns: Sequence[Column]) -> str:
    """Name `columns` briefly: a group whose shown columns are exactly these, by its heading."""
    labels_by_group = defaultdict(list)
    for column in columns:
        labels_by_group[column.group].append(column.label)
    names = []
    for group, labels in labels_by_group.items():
        shown_labels = [item.label for item in grid.columns if item.group == group and item.sources]
        if not group:
            names += labels
        else:
            names.append(group if labels == shown_labels else f"{group} ({', '.join(labels)})")
    return ", ".join(names)


def _describe_metrics(grid: Grid) -> list[str]:
    columns_by_metric = defaultdict(list)
    for column in grid.list_used_columns():
        entries = _list_source_entries(grid, column)
        metrics = dict.fromkeys(
            f"{measure.metric} ({measure.split})" if measure.split else measure.metric
            for entry in entries
            for measure in entry.measures
            if measure.metric
        )
        if metrics:
            columns_by_metric[" or ".join(metrics)].append(column)
    if len(columns_by_metric) == 1:
        return [f"Metric: {metric}." for metric in columns_by_metric]
    return [
        f"{_name_columns(grid, columns)}: {metric}."
        for metric, columns in columns_by_metric.items()
    ]


def _describe_samples(grid: Grid) -> list[str]:
    sizes_by_unit = defaultdict(set)
    for entry in _list_used_entries(grid):
        if entry.source and entry.sample_size:
            sizes_by_unit[entry.source.table.unit].add(entry.sample_size)
    if not sizes_by_unit:
        return []
    if set.union(*sizes_by_unit.values()) == {1}:
        return ["One run (n = 1), so there is no sd."]
    samples = [
        f"n = {' or '.join(map(str, sorted(sizes)))} {unit}"
        for unit, sizes in sizes_by_unit.items()
    ]
    statistic = "Mean ± sample sd" if grid.definition.shows_sd else "Mean"
    return [f"{statistic} over {'; or '.join(samples)}."]


def _describe_averages(grid: Grid) -> list[str]:
    sentences = []
    for average in grid.columns:
        columns = grid.list_averaged_columns(average)
        if not columns:
            continue
        sentence = f"{average.full_label} is the mean over {_name_columns(grid, columns)}"
        entries = [grid.get_entry(row, average) for row in grid.rows if row.sources]
        if grid.definition.shows_sd and any(entry.sd is not None for entry in entries):
            sentence += ", with its sd over replicates"
        if any(entry.mean is None for entry in entries):
            sentence += "; a row that lacks one of these has none"
        sentences.append(f"{sentence}.")
    return sentences


def _describe_source_means(grid: Grid) -> list[str]:
    """Describe the shown means of source tables whose other columns are not all shown."""
    shown_names = defaultdict(set)
    for column in grid.columns:
        for key, name in column.names_by_key.items():
            shown_names[key].add(name)
    sentences = []
    for column in grid.columns:
        for key, name in column.names_by_key.items():
            stored_columns = grid.sources[key].stored_columns if key in grid.sources else []
            if name not in stored_columns and not shown_names[key].issuperset(stored_columns):
                sentences.append(
                    f"{column.full_label} is the study's “{name}”, from a table with the columns "
                    f"{', '.join(stored_columns)}."
                )
    return sentences


def _describe_gains(grid: Grid) -> list[str]:
    sentences = []
    for gain in grid.rows:
        if gain.gain_of:
            row, other = grid.list_gain_rows(gain)
            sentences.append(f"{gain.label} is {row.label} minus {other.label}, before rounding.")
    return sentences


def _describe_marks(grid: Grid) -> list[str]:
    entries = grid.list_shown_entries()
    sentences = []
    if any(entry.is_bold for entry in entries):
        sentences.append("Bold is the best mean of a column, which is not a test.")
    for scope, claims in grid.claims.items():
        sentences.append(
            f"{SCOPE_MARKS[scope]} A supported finding about {SCOPE_SUBJECTS[scope]}: "
            f"{'; '.join(claims)}."
        )
    if any(entry.is_upper_bound for entry in entries):
        sentences.append(UPPER_BOUND_NOTE)
    if any(entry.is_collapsed for entry in entries):
        sentences.append(f"{COLLAPSED_MARK} Includes a run that gave one answer to everything.")
    return sentences


def _describe_renamed_unmeasured_rows(grid: Grid) -> list[str]:
    """Keep the origin of a quoted row, which its default label states."""
    return [
        f"{row.label} is {name}."
        for row in grid.rows
        for key, name in row.names_by_key.items()
        if key in grid.sources
        and name not in grid.sources[key].table.rows
        and name in grid.sources[key].unmeasured_rows
        and name.casefold() not in row.label.casefold()
    ]


def list_source_notes(grid: Grid) -> list[str]:
    """Return the source tables' notes, such as exclusions. Each names its tables, unless all."""
    sources_by_note: dict[str, list[SourceTable]] = defaultdict(list)
    sources = dict.fromkeys(entry.source for entry in _list_used_entries(grid) if entry.source)
    for source in sources:
        for note in source.table.notes:
            sources_by_note[note].append(source)
    has_one_study = len({source.key.study for source in sources}) == 1
    notes = []
    for note, note_sources in sources_by_note.items():
        titles = [source.table.title if has_one_study else str(source) for source in note_sources]
        notes.append(note if len(note_sources) == len(sources) else f"{', '.join(titles)}: {note}")
    return notes


def build_caption_sentences(grid: Grid) -> list[str]:
    """Return what follows the user's own caption."""
    sentences = []
    if any(entry.is_incomplete for entry in grid.list_shown_entries()):
        sentences.append(f"INCOMPLETE: cells marked {INCOMPLETE_MARK} lack some of their jobs.")
    if any(entry.source and entry.source.is_generated for entry in _list_used_entries(grid)):
        sentences.append("Includes results on generated sample data.")
    sentences += _describe_metrics(grid)
    sentences += _describe_samples(grid)
    sentences += _describe_source_means(grid)
    sentences += _describe_averages(grid)
    sentences += _describe_gains(grid)
    sentences += _describe_renamed_unmeasured_rows(grid)
    sentences += _describe_marks(grid)
    if grid.definition.shows_source_notes:
        sentences += list_source_notes(grid)
    return list(dict.fromkeys(sentences))


def _list_lost_sources(grid: Grid) -> list[str]:
    warnings = []
    for line in [*grid.list_used_rows(), *grid.list_used_columns()]:
        for key, name in line.names_by_key.items():
            source = grid.sources.get(key)
            if source is None:
                warnings.append(f"The table {key.table} of study {key.study} no longer exists.")
            elif isinstance(line, Column) and name not in source.table.columns:
                warnings.append(f"{source} no longer has the column {name}.")
            elif not isinstance(line, Column) and name not in source.list_rows():
                warnings.append(f"{source} no longer has the row {name}.")
    return warnings


def _list_average_warnings(grid: Grid) -> list[str]:
    warnings = []
    for average in grid.columns:
        columns = grid.list_averaged_columns(average)
        entries = [entry for column in columns for entry in _list_source_entries(grid, column)]
        if not average.sources and not columns:
            warnings.append(f"{average.full_label} is empty: select its columns.")
        elif len(list_directions(entries)) > 1:
            warnings.append(
                f"{average.full_label} has no value where higher is better in only some of its "
                "columns."
            )
    return warnings


def _list_gain_warnings(grid: Grid) -> list[str]:
    warnings = []
    for gain in grid.rows:
        rows = grid.list_gain_rows(gain)
        for column in grid.columns if rows else []:
            entries = [grid.get_entry(row, column) for row in rows]
            has_operands = all(entry.mean is not None for entry in entries)
            if not has_operands or grid.get_entry(gain, column).mean is not None:
                continue
            if any(entry.is_upper_bound for entry in entries):
                reason = "a row has only an upper bound"
            elif all(entry.is_measured for entry in entries):
                reason = (
                    "its rows differ in metric, split or vocabulary, or average different columns"
                )
            else:
                reason = "a row is quoted or is chance, and was not measured here"
            warnings.append(f"{gain.label} has no value where {reason}.")
    return warnings


def list_warnings(grid: Grid) -> list[str]:
    """Return why cells are empty that the table's author would expect to have a value."""
    warnings = _list_lost_sources(grid) + _list_average_warnings(grid) + _list_gain_warnings(grid)
    return list(dict.fromkeys(warnings))
