"""The entries that a paper table computes: averages, gains, and the best of a column."""

from collections.abc import Sequence
from statistics import fmean, stdev

from ml_core.analysis.paper_tables.sources import Entry


def _create_computed_entry(operands: Sequence[Entry]) -> Entry:
    return Entry(
        digits=max(operand.digits for operand in operands),
        is_incomplete=any(operand.is_incomplete for operand in operands),
        is_collapsed=any(operand.is_collapsed for operand in operands),
        is_measured=all(operand.is_measured for operand in operands),
    )


def list_directions(entries: Sequence[Entry]) -> set[bool | None]:
    return {measure.higher_is_better for entry in entries for measure in entry.measures}


def _compute_sd_over_replicates(entries: Sequence[Entry]) -> float | None:
    """Return the sd of the replicates' means, if all `entries` score the same replicates.

    Replicates of two studies or of two arms are unrelated, however they are numbered.
    """
    samples = {
        (entry.source and entry.source.key.study, entry.source_row, *entry.replicate_values)
        for entry in entries
    }
    replicates = list(entries[0].replicate_values)
    if len(samples) > 1 or len(replicates) < 2:
        return None
    return stdev(
        fmean(entry.replicate_values[replicate] for entry in entries) for replicate in replicates
    )


def compute_average(entries: Sequence[Entry]) -> Entry:
    """Return the mean of one row's `entries`.

    It has no value if one of them has none, or if higher is better in only some of them.
    """
    if not entries:
        return Entry()
    average = _create_computed_entry(entries)
    means = [entry.mean for entry in entries if entry.mean is not None]
    if len(means) == len(entries) and len(list_directions(entries)) == 1:
        average.mean = fmean(means)
        average.is_upper_bound = any(entry.is_upper_bound for entry in entries)
        average.sd = _compute_sd_over_replicates(entries)
        average.measures = tuple(measure for entry in entries for measure in entry.measures)
    return average


def compute_gain(entry: Entry, other: Entry) -> Entry:
    """Return `entry` minus `other`, without an sd. It has no value unless they are comparable."""
    gain = _create_computed_entry([entry, other])
    gain.is_gain = True
    has_bound = entry.is_upper_bound or other.is_upper_bound
    is_comparable = gain.is_measured and not has_bound and entry.measures == other.measures
    if is_comparable and entry.mean is not None and other.mean is not None:
        gain.mean = entry.mean - other.mean
    return gain


def mark_best_entries(entries: Sequence[Entry]) -> None:
    """Set `is_bold` on the best finished `entries` of a column, as they are rounded."""
    finished_entries = [
        entry
        for entry in entries
        if entry.mean is not None
        and entry.is_measured
        and not (entry.is_gain or entry.is_incomplete)
    ]
    directions = list_directions(finished_entries)
    if len({entry.measures for entry in finished_entries}) != 1 or None in directions:
        return
    sign = 1 if True in directions else -1
    signed_means = [sign * round(entry.mean or 0, entry.digits) for entry in finished_entries]
    for entry, signed_mean in zip(finished_entries, signed_means, strict=True):
        entry.is_bold = min(signed_means) < signed_mean == max(signed_means)
