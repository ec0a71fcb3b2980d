"""Labels for people, such as "Text only (llm)" and "Swahili", for the ids of rows and columns."""

import re
from collections.abc import Collection, Mapping

from ml_core.analysis.report import Report, Table
from ml_core.core.languages import UNDETERMINED_LANGUAGE, get_language_name
from ml_core.pipeline.report_style import ReportStyle
from ml_core.pipeline.variants import VariantValues, format_row_label, format_values

STUDY_SEPARATOR = " / "  # between a study's name and its row, in a comparison of studies
# A word that ends a heading or one of its parts, as do both codes in `mean(sw, ur)`.
FINAL_WORD_PATTERN = re.compile(r"(?<![^ (])[a-z0-9-]+(?=$|[,)]| \()")
TITLE_WORD_PATTERN = re.compile(r"(?<= the )[a-z0-9-]+")  # as in `finding the en translation`
MEAN_COLUMN_PATTERN = re.compile(r"mean\((.+), ([^,]+)\)")


def apply_report_style(
    report: Report, style: ReportStyle, *, terms: Mapping[str, str], languages: Collection[str]
) -> None:
    """Add labels and a legend to `report`, and mark its diagnostic tables.

    Args:
        terms: The study type's glossary, which describes its arms.
        languages: The codes in the study's corpora. Any other heading is not a language, although
            it may look like one, as the word-pair set `men` does.
    """
    titles = style.get_arm_titles()
    language_names = {
        code: get_language_name(code, is_word_pairs=True)
        for code in sorted(languages)
        if code != UNDETERMINED_LANGUAGE
    }
    arms: set[str] = set()
    headings: set[str] = set()
    for table in report.tables:
        has_primary_comparison = any(comparison.is_primary for comparison in table.comparisons)
        table.is_diagnostic = style.is_diagnostic(table.id) and not has_primary_comparison
        table.title = _replace_language_codes(table.title, language_names, TITLE_WORD_PATTERN)
        row_names = _list_row_names(table)
        table.row_labels = {row: format_row_title(row, titles, language_names) for row in row_names}
        table.column_labels = {
            column: _format_column_title(column, language_names) for column in table.columns
        }
        arms |= {_split_row(row)[1] for row in row_names}
        headings |= {*row_names, *table.columns}
    report.legend = {
        format_row_title(term, titles, language_names): description
        for term, description in terms.items()
        if term in arms
    }
    words = {word for heading in headings for word in FINAL_WORD_PATTERN.findall(heading)}
    report.languages = {code: name for code, name in language_names.items() if code in words}
    report.paper = style.paper
    report.has_labels = True


def _list_row_names(table: Table) -> list[str]:
    """Return the rows, their arms, and the names that a trend uses in place of rows."""
    names = table.list_baseline_choices()
    for comparison in table.comparisons:
        names += [comparison.row, comparison.other]
    return [name for name in dict.fromkeys(names) if name]


def _split_row(row: str) -> tuple[str, str, str]:
    """Split `first / vlm (vokens = 50)` into `first / `, `vlm` and `vokens = 50`."""
    name, _, qualifier = row.partition(" (")
    study_name, separator, arm = name.rpartition(STUDY_SEPARATOR)
    return study_name + separator, arm, qualifier.removesuffix(")")


def format_row_title(row: str, titles: Mapping[str, str], language_names: Mapping[str, str]) -> str:
    """Return `Vokens (vlm, vokens = 50)` for `vlm (vokens = 50)`, given the arms' `titles`."""
    prefix, arm, qualifier = _split_row(row)
    title = titles.get(arm)
    for code, language_name in language_names.items():
        multilingual_arm = arm.removesuffix(f"-{code}")
        if title is None and multilingual_arm in titles:
            title = f"{titles[multilingual_arm]}, pretrained on {language_name}"
    if title is None:
        return _replace_language_codes(row, language_names)
    return f"{prefix}{title} ({', '.join(filter(None, [arm, qualifier]))})"


def format_variant_title(
    table: Table, arm: str, values: VariantValues, all_names: Collection[str]
) -> str:
    """Return the label of `arm` at `values`, which need not be a row of `table`."""
    label = table.get_row_label(arm)
    if label.endswith(f"({arm})") and values:
        return f"{label.removesuffix(')')}, {format_values(values, all_names)})"
    return format_row_label(label, values, all_names)


def _format_column_title(column: str, language_names: Mapping[str, str]) -> str:
    title = _replace_language_codes(column, language_names)
    return MEAN_COLUMN_PATTERN.sub(r"mean of \1 and \2", title)


def _replace_language_codes(
    text: str, language_names: Mapping[str, str], pattern: re.Pattern[str] = FINAL_WORD_PATTERN
) -> str:
    return pattern.sub(lambda match: language_names.get(match[0], match[0]), text)
