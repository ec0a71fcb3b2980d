"""The primary comparisons in words, each with its scope."""

from collections import defaultdict

from ml_core.analysis.marks import SCOPE_SUBJECTS
from ml_core.analysis.report import Comparison, Finding, Gain, Outcome, Report, Scope, Table
from ml_core.analysis.significance import get_look_alpha
from ml_core.pipeline.layout import Layout
from ml_core.pipeline.primary_comparisons import get_primary_comparisons


def add_verdict(report: Report, layout: Layout) -> None:
    findings: dict[tuple[str, str, Scope | None], Finding] = {}
    for table, comparison in report.primary_comparisons:
        finding = findings.setdefault(
            (comparison.row, comparison.other, comparison.scope),
            Finding(
                row=comparison.row,
                other=comparison.other,
                sentences=[],
                scope_description=f"about {SCOPE_SUBJECTS[comparison.scope or Scope.CHECKPOINTS]}",
            ),
        )
        finding.sentences.append(describe_comparison(table, comparison))
    report.findings = list(findings.values())
    report.gains = _list_gains(report, layout)
    report.conclusions = [
        _attribute_gain(gain)
        for gain in report.gains
        if gain.control_outcomes and gain.scope is Scope.METHOD
    ]
    if get_primary_comparisons(layout):
        report.method_note = describe_test(layout)
        report.limits = _list_limits(report, layout)


def describe_comparison(table: Table, comparison: Comparison) -> str:
    """Return one sentence with the outcome of a primary comparison and its size."""
    subject = f"{table.id}, {comparison.columns_label}"
    if comparison.trend:
        subject += f", {comparison.trend}"
    size = f"{comparison.difference:+.{table.digits}f}"
    if comparison.interval:
        low, high = comparison.interval
        size += f" (95% interval {low:+.{table.digits}f} to {high:+.{table.digits}f})"

    if comparison.outcome is Outcome.NOTHING_LEARNED:
        return f"Nothing learned on {subject}: neither arm is distinguishable from chance."
    if comparison.outcome is Outcome.UNTESTED:
        return f"Not tested on {subject}, since {comparison.untested_reason}: {size}."
    if comparison.outcome is Outcome.INCONCLUSIVE:
        return f"Inconclusive on {subject}: {size}.{describe_bound(table, comparison)}"
    if comparison.trend:
        direction = "Growing" if comparison.outcome is Outcome.BETTER else "Shrinking"
        return f"{direction} gain on {subject}: {size}."
    if comparison.versus:
        direction = "Larger" if comparison.outcome is Outcome.BETTER else "Smaller"
        return (
            f"{direction} gain on {table.id}, {comparison.column} than on {comparison.versus}: "
            f"{size}."
        )
    return f"{comparison.outcome.capitalize()} on {subject}: {size}."


def describe_bound(table: Table, comparison: Comparison) -> str:
    """Say which gains the interval of an inconclusive comparison excludes."""
    if comparison.interval is None:
        return ""
    low, high = comparison.interval
    if low > 0 or high < 0:
        return " The interval excludes zero, but the corrected test does not."
    largest_gain = -low if table.higher_is_better is False else high
    quantity = "extra gain" if comparison.is_interaction else "gain"
    return f" Any {quantity} is under {largest_gain:.{table.digits}f}."


def _list_gains(report: Report, layout: Layout) -> list[Gain]:
    """Return a gain for each primary comparison in which a row beats its baseline."""
    groups = defaultdict(list)
    for table, comparison in report.primary_comparisons:
        if not comparison.is_interaction:
            groups[table.id, comparison.column, comparison.row].append(comparison)

    gains = []
    for (table_id, column, row), comparisons in groups.items():
        table_layout = layout.find_table(table_id)
        assert table_layout is not None
        baseline = layout.get_baseline(table_layout, row)
        outcomes = {comparison.other: comparison.outcome for comparison in comparisons}
        if baseline is None or outcomes.get(baseline) is not Outcome.BETTER:
            continue
        controls = layout.list_controls(table_layout, row)
        is_about_method = all(comparison.scope is Scope.METHOD for comparison in comparisons)
        gains.append(
            Gain(
                table=table_id,
                column=column,
                row=row,
                baseline=baseline,
                scope=Scope.METHOD if is_about_method else Scope.CHECKPOINTS,
                controls=controls,
                control_outcomes={name: outcomes[name] for name in controls if name in outcomes},
            )
        )
    return gains


def _attribute_gain(gain: Gain) -> str:
    """Say whether a method that beats its baseline also beats its controls."""
    opening = f"On {gain.table}, {gain.column}, {gain.row} is better than {gain.baseline}"
    if gain.unbeaten_controls:
        return (
            f"{opening}, but is not shown to be better than {' or '.join(gain.unbeaten_controls)}. "
            "The gain cannot be attributed to the images."
        )
    return f"{opening} and than {' and '.join(gain.controls)}, so the images contribute."


def describe_test(layout: Layout) -> str:
    family_size = len(get_primary_comparisons(layout))
    alpha = get_look_alpha(layout.look_number)
    if family_size == 1:
        note = f"Better and worse mean p < {alpha:.2g} for the one primary comparison."
    else:
        note = (
            f"Better and worse mean p < {alpha:.2g} after Holm's correction over the "
            f"{family_size} primary comparisons."
        )
    if layout.look_number > 1:
        note += (
            f" This is look {layout.look_number}: a verdict on other replicates, seeds or swept "
            "values was available before, so the level is lower."
        )
    return note


def describe_comparisons(table: Table, layout: Layout) -> str:
    """Explain the intervals and outcomes of the comparisons in `table`."""
    scopes = {comparison.scope for comparison in table.comparisons if comparison.other}
    sentences = []
    if Scope.METHOD in scopes:
        redrawn = layout.replicate_description or "everything random in an arm"
        sentences.append(
            f"For the method, the interval covers test examples and n replicates, each of which "
            f"redraws {redrawn}."
        )
    if Scope.CHECKPOINTS in scopes:
        sentences.append(
            "For checkpoints, the interval covers test examples and any fine-tuning seeds, and "
            "says nothing about how the checkpoints were trained."
        )
    if any(comparison.is_primary for comparison in table.comparisons):
        sentences.append(describe_test(layout))
    if not all(comparison.is_primary for comparison in table.comparisons):
        sentences.append("An exploratory comparison has an uncorrected interval, and is no claim.")
    return " ".join(sentences)


def _list_limits(report: Report, layout: Layout) -> list[str]:
    limits = []
    checkpoint_tables = [
        table
        for table, comparison in report.primary_comparisons
        if comparison.scope is Scope.CHECKPOINTS
    ]
    replicated_arms = {
        table.get_variant(cell.row).arm
        for table in checkpoint_tables
        for cell in table.cells
        if len({run.replicate for run in cell.runs}) > 1
    }
    for arm in layout.treatments:
        if arm in replicated_arms and arm in layout.shared_randomness:
            limits.append(f"The replicates of {arm} share {layout.shared_randomness[arm]}.")
    if checkpoint_tables:
        limits.append(
            "A finding about a method needs three or more independent replicates, "
            "with both arms at one grid point."
        )
    if layout.primary_comparisons is None:
        limits.append("The study declared no primary comparisons at launch; these are the default.")
    return limits + list_design_warnings(layout)


def list_design_warnings(layout: Layout) -> list[str]:
    """Return what a reader of any tested table must know, in exports too."""
    limits = []
    for change in layout.declaration_changes:
        previous = "; ".join(map(str, change.previous_comparisons)) or "none"
        limits.append(
            f"{change.username} changed the primary comparisons on {change.day}. "
            f"They were: {previous}."
        )
    if layout.limit:
        limits.append(layout.limit)
    return limits


def format_verdict_lines(report: Report) -> list[str]:
    lines = list(report.conclusions)
    for finding in report.findings:
        subject = f"{finding.row} against {finding.other}" if finding.other else finding.row
        lines.append(f"{subject}, {finding.scope_description}: {' '.join(finding.sentences)}")
    return [*lines, *filter(None, [report.method_note]), *report.limits]
