"""A report in plain sentences: one for each primary comparison, and one for the whole study."""

from collections import Counter
from collections.abc import Sequence

from ml_core.analysis.exports.formatting import format_number, format_signed
from ml_core.analysis.report import Comparison, Gain, Outcome, Report, Scope, Table
from ml_core.analysis.verdict import describe_bound
from ml_core.pipeline.layout import AVERAGE_COLUMN

CHECKPOINTS_CLAUSE = ", for these checkpoints only"
OUTCOME_PHRASES = {
    Outcome.BETTER: "better",
    Outcome.WORSE: "worse",
    Outcome.INCONCLUSIVE: "inconclusive",
    Outcome.NOTHING_LEARNED: "at chance",
    Outcome.UNTESTED: "untested",
}


def describe_headline(report: Report) -> str | None:
    """Return the main finding of `report` as one sentence, or None if it has no result to state.

    The subject is the first primary comparison that beats a baseline, or else the first claim, or
    else the first of all. A gain is stated together with the outcome of its controls. The sentence
    counts every other primary comparison, so that it selects no favorable result in silence.
    """
    comparisons = report.primary_comparisons
    if not comparisons:
        return None
    if report.gains:
        sentence, described_comparisons = _describe_gain(report, report.gains[0])
    else:
        claims = [(table, comparison) for table, comparison in comparisons if comparison.is_claim]
        table, comparison = (claims or comparisons)[0]
        sentence = _describe_outcome(table, comparison)
        described_comparisons = [comparison]

    other_outcomes = Counter(
        OUTCOME_PHRASES[comparison.outcome]
        for _, comparison in comparisons
        if not any(comparison is described for described in described_comparisons)
    )
    other_outcomes.update(["with no result yet"] * report.pending_comparison_count)
    if other_outcomes:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in other_outcomes.items())
        sentence += f"; other primary comparisons: {counts}"
    return f"On generated data: {sentence}." if report.is_generated else f"{sentence}."


def describe_result(table: Table, comparison: Comparison) -> str:
    """Return the outcome of a primary comparison in plain words, with the bound of any gain."""
    sentence = f"{_describe_outcome(table, comparison, names_table=False)}."
    if comparison.outcome is Outcome.INCONCLUSIVE:
        sentence += describe_bound(table, comparison)
    return sentence


def describe_attribution(table: Table, gain: Gain) -> str:
    """Return a sentence that says whether the images cause `gain`."""
    scope_clause = CHECKPOINTS_CLAUSE if gain.scope is Scope.CHECKPOINTS else ""
    return (
        f"{table.get_row_label(gain.row)} is better than {table.get_row_label(gain.baseline)} on "
        f"{_describe_measure(table, gain.column)}{scope_clause}{_describe_controls(table, gain)}."
    )


def _describe_gain(report: Report, gain: Gain) -> tuple[str, list[Comparison]]:
    """Return the clause about `gain`, and the comparisons that it covers."""
    table = report.table(gain.table)
    assert table is not None
    comparisons = {
        comparison.other: comparison
        for comparison in table.comparisons
        if comparison.is_primary
        and not comparison.is_interaction
        and (comparison.row, comparison.column) == (gain.row, gain.column)
        and comparison.other in (gain.baseline, *gain.controls)
    }
    clause = _describe_outcome(table, comparisons[gain.baseline]) + _describe_controls(table, gain)
    return clause, list(comparisons.values())


def _describe_controls(table: Table, gain: Gain) -> str:
    """Return the clause that follows "A is better than B"."""
    if not gain.control_outcomes:
        return ", but no control shows that the images are the cause" if gain.controls else ""
    all_controls = "its control" if len(gain.controls) == 1 else "its controls"

    def name_controls(controls: Sequence[str], conjunction: str) -> str:
        if len(controls) == len(gain.controls):
            return all_controls
        return _join_words([table.get_row_label(control) for control in controls], conjunction)

    better_controls = [
        control for control, outcome in gain.control_outcomes.items() if outcome is Outcome.WORSE
    ]
    if better_controls:
        objection = f"is worse than {name_controls(better_controls, 'and')}"
    elif gain.unbeaten_controls:
        objection = f"is not shown to beat {name_controls(gain.unbeaten_controls, 'or')}"
    elif gain.scope is Scope.METHOD:
        return f", and beats {all_controls}, so the images contribute"
    else:
        return f", and beats {all_controls}, which does not yet show that the images are the cause"
    return f", but {objection}, so the gain cannot be attributed to the images"


def _describe_column(table: Table, column: str) -> str:
    label = table.get_column_label(column)
    return f"the {label}" if label.startswith(("mean of ", AVERAGE_COLUMN)) else label


def _describe_measure(table: Table, column: str) -> str:
    return f"{table.title} ({table.get_column_label(column)})"


def _describe_outcome(table: Table, comparison: Comparison, names_table: bool = True) -> str:
    """Return a clause with the subject, outcome, size and scope of a primary comparison."""
    row = table.get_row_label(comparison.row)
    other = table.get_row_label(comparison.other) or "its null"
    measure = _describe_column(table, comparison.column)
    if names_table:
        measure = _describe_measure(table, comparison.column)
    size = format_number(abs(comparison.difference), table.digits)
    signed_size = format_signed(comparison.difference, table.digits)
    is_better = comparison.outcome is Outcome.BETTER
    gain = f"The gain of {row} over {other}"

    if comparison.outcome is Outcome.NOTHING_LEARNED:
        clause = f"Neither {row} nor {other} is distinguishable from chance on {measure}"
    elif comparison.outcome is Outcome.UNTESTED:
        return f"{row} is not tested against {other} on {measure}: {comparison.untested_reason}"
    elif comparison.trend and comparison.is_claim:
        direction = "grows" if is_better else "shrinks"
        clause = f"{gain} on {measure} {direction} by {size} {comparison.trend}"
    elif comparison.trend:
        clause = (
            f"{gain} on {measure} has an inconclusive trend of {signed_size} {comparison.trend}"
        )
    elif comparison.versus:
        versus = _describe_column(table, comparison.versus)
        if comparison.is_claim:
            direction = "larger" if is_better else "smaller"
            clause = f"{gain} is {direction} by {size} on {measure} than on {versus}"
        else:
            clause = f"{gain} on {measure} against that on {versus} is inconclusive"
    elif not comparison.is_claim:
        clause = f"{row} against {other} is inconclusive on {measure}"
    elif comparison.other:
        clause = f"{row} is {comparison.outcome} than {other} by {size} on {measure}"
    else:
        clause = f"The {row} of {signed_size} on {measure} is above its null"
    if comparison.scope is Scope.CHECKPOINTS:
        clause += CHECKPOINTS_CLAUSE
    return clause


def _join_words(words: Sequence[str], conjunction: str) -> str:
    *leading_words, last_word = words
    return f"{', '.join(leading_words)} {conjunction} {last_word}" if leading_words else last_word
