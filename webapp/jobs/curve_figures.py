"""Figures of training curves: one for each metric, with a line for each series of jobs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ml_core.analysis.plots import Figure, create_figure, escape_label
from ml_core.pipeline import curve_names
from ml_core.pipeline.context import DIAGNOSTICS_FILE
from webapp.core.arm_labels import format_job_label
from webapp.jobs.curve_options import CurveOptions
from webapp.jobs.curve_statistics import Line, MeanLine, average_lines, smooth_values
from webapp.jobs.curves import BUCKET_COUNT, read_curves, select_downsampled_indices
from webapp.jobs.models import ACTIVE_STATES, Job

MAX_POINTS_WITH_MARKERS = 40  # a curve with no more points, such as a dev loss, is not smoothed
COLOR_COUNT = 12  # of the palette in plots.js
DASH_STYLES = ("solid", "dash", "dot", "dashdot", "longdash")  # for each repetition of the colors
SHORT_KEY_LENGTH = 6
SECONDS_PER_MINUTE = 60
AXIS_STYLE = {"minorloglabels": "complete", "nticks": 7, "ticklabelstandoff": 4}
X_TITLES = {"step": "step", "time": "training time, minutes"}
# These always have a linear axis from 0. A schedule reaches 0, and noise in a steady value would
# otherwise look like a change.
ZERO_BASED_METRICS = (
    curve_names.LEARNING_RATE,
    curve_names.THROUGHPUT,
    curve_names.GPU_UTILIZATION,
    curve_names.GPU_MEMORY,
)

Trace = dict[str, Any]


@dataclass
class Series:
    """One entry of the legend: a job, or the replicates of an arm."""

    label: str
    jobs: list[Job]


def _have_shared_first_part(label_parts: Sequence[list[str]]) -> bool:
    return all(len(parts) > 1 and parts[0] == label_parts[0][0] for parts in label_parts)


def list_job_series(jobs: Sequence[Job], suffixes: Sequence[str] = ()) -> list[Series]:
    """Return a series for each of `jobs`, with labels that are short and distinct.

    Args:
        suffixes: A text to append to each job's label.
    """
    label_parts = [job.label.split(", ") for job in jobs]
    while len(jobs) > 1 and _have_shared_first_part(label_parts):
        label_parts = [parts[1:] for parts in label_parts]
    labels = [format_job_label(", ".join(parts)) for parts in label_parts]
    if suffixes:
        labels = [label + suffix for label, suffix in zip(labels, suffixes, strict=True)]
    label_counts = Counter(labels)
    return [
        Series(
            f"{label} ({job.key[:SHORT_KEY_LENGTH]})" if label_counts[label] > 1 else label, [job]
        )
        for label, job in zip(labels, jobs, strict=True)
    ]


def build_curve_payload(all_series: Sequence[Series], options: CurveOptions) -> dict[str, Any]:
    """Return what plots.js loads: the figures, and whether to poll for updates."""
    is_live = any(job.state in ACTIVE_STATES for series in all_series for job in series.jobs)
    return {"figures": build_curve_figures(all_series, options), "live": is_live}


def build_curve_figures(all_series: Sequence[Series], options: CurveOptions) -> list[Figure]:
    """Return a figure for each loss and evaluation metric, and then for each diagnostic."""
    traces_by_metric: defaultdict[str, list[Trace]] = defaultdict(list)
    for series_index, series in enumerate(all_series):
        lines_by_metric = defaultdict(list)
        for job in series.jobs:
            for metric_name, line in _read_lines(job, options).items():
                lines_by_metric[metric_name].append(line)
        for metric_name, lines in lines_by_metric.items():
            builder = _TraceBuilder(series.label, series_index, metric_name, options)
            traces_by_metric[metric_name] += builder.build_traces(lines)

    metric_names = sorted(traces_by_metric, key=curve_names.PLOTTED_DIAGNOSTICS.__contains__)
    has_legend = sum(len(series.jobs) for series in all_series) > 1
    return [
        _create_curve_figure(traces_by_metric[name], name, options, has_legend)
        for name in metric_names
    ]


def _read_lines(job: Job, options: CurveOptions) -> dict[str, Line]:
    """Return the curves of `job` by metric. A job that recorded no times has none against time."""
    curves = read_curves(job)
    diagnostics = {}
    if options.metrics == "all" or options.x == "time":
        diagnostics = read_curves(job, DIAGNOSTICS_FILE)
    elapsed = diagnostics.pop(curve_names.ELAPSED_SECONDS, None)
    if options.metrics == "all":
        curves |= diagnostics
    if options.x == "step":
        return {name: Line(curve.steps, curve.values) for name, curve in curves.items()}
    if elapsed is None:
        return {}
    minutes = elapsed.values / SECONDS_PER_MINUTE
    return {
        name: Line(np.interp(curve.steps, elapsed.steps, minutes), curve.values)
        for name, curve in curves.items()
    }


def _create_curve_figure(
    traces: list[Trace], metric_name: str, options: CurveOptions, has_legend: bool
) -> Figure:
    y_axis = AXIS_STYLE | {"type": options.y_scale, "exponentformat": "e"}
    if metric_name in ZERO_BASED_METRICS:
        y_axis = AXIS_STYLE | {"rangemode": "tozero"}
    figure = create_figure(
        traces,
        X_TITLES[options.x],
        metric_name,
        showlegend=has_legend,
        xaxis=AXIS_STYLE | {"type": options.x_scale},
        yaxis=y_axis,
    )
    return figure | {"fit_legend": True}


def _round_values(values: np.ndarray) -> list[float | None]:
    """Round to 6 significant digits. A non-finite value becomes None, which leaves a gap."""
    return [
        float(f"{value:.6g}") if is_finite else None
        for value, is_finite in zip(values.tolist(), np.isfinite(values).tolist(), strict=True)
    ]


@dataclass
class _TraceBuilder:
    """Builds the traces of one series in the figure of `metric_name`."""

    label: str
    series_index: int
    metric_name: str
    options: CurveOptions

    def build_traces(self, raw_lines: list[Line]) -> list[Trace]:
        lines = [self._smooth_line(line) for line in raw_lines]
        if len(lines) > 1:
            return self._build_mean_traces(average_lines(lines))
        (raw_line,) = raw_lines
        (line,) = lines
        traces = []
        if line is not raw_line:
            faint_style = {"opacity": 0.2, "showlegend": False, "hoverinfo": "skip"}
            traces.append(self._build_line_trace(self._downsample_line(raw_line)) | faint_style)
        line = self._downsample_line(line)
        return [*traces, self._build_line_trace(line), *self._build_non_finite_traces(line)]

    def _smooth_line(self, line: Line) -> Line:
        is_noisy = (
            len(line.x) > MAX_POINTS_WITH_MARKERS and self.metric_name != curve_names.LEARNING_RATE
        )
        if self.options.smoothing and is_noisy:
            return Line(line.x, smooth_values(line.y, self.options.smoothing))
        return line

    def _select_indices(self, values: np.ndarray) -> np.ndarray:
        indices = select_downsampled_indices(values)
        if self.options.x_scale == "log":  # it stretches the first buckets over most of the axis
            log_indices = np.geomspace(1, len(values), BUCKET_COUNT).astype(int) - 1
            indices = np.union1d(indices, log_indices)
        return indices

    def _downsample_line(self, line: Line) -> Line:
        indices = self._select_indices(line.y)
        return Line(line.x[indices], line.y[indices])

    def _build_mean_traces(self, full_mean: MeanLine) -> list[Trace]:
        indices = self._select_indices(full_mean.mean)
        mean = MeanLine(*(array[indices] for array in full_mean))
        line = Line(mean.x, mean.mean)
        line_trace = self._build_line_trace(line) | {
            "customdata": mean.counts.tolist(),
            "hovertemplate": "%{x}: %{y}, mean of %{customdata}",
        }
        bands = [] if self.options.band == "none" else [self._build_band_trace(mean)]
        return [*bands, line_trace, *self._build_non_finite_traces(line)]

    def _create_trace(self, x: np.ndarray, y: np.ndarray, **attributes: Any) -> Trace:
        """Return a trace in the series' color, which its legend entry shows and hides."""
        return {
            "name": escape_label(self.label),
            "x": x.round(6).tolist(),
            "y": _round_values(y),
            "color_index": self.series_index,
            "legendgroup": str(self.series_index),
            **attributes,
        }

    def _build_line_trace(self, line: Line) -> Trace:
        dash = DASH_STYLES[self.series_index // COLOR_COUNT % len(DASH_STYLES)]
        return self._create_trace(
            line.x,
            line.y,
            mode="lines" if len(line.x) > MAX_POINTS_WITH_MARKERS else "lines+markers",
            line={"width": 1.5, "dash": dash},
            marker={"size": 4},
        )

    def _build_band_trace(self, mean: MeanLine) -> Trace:
        """Return a polygon that runs along the band's upper edge, and back along its lower edge."""
        lower = mean.minimum
        upper = mean.maximum
        if self.options.band == "sd":
            lower = mean.mean - mean.sd
            upper = mean.mean + mean.sd
        is_drawn = np.isfinite(mean.mean)
        if self.options.y_scale == "log":
            lower = np.where(lower > 0, lower, mean.minimum)
            is_drawn &= lower > 0
        return self._create_trace(
            np.append(mean.x[is_drawn], mean.x[is_drawn][::-1]),
            np.append(upper[is_drawn], lower[is_drawn][::-1]),
            mode="lines",
            fill="toself",
            line={"width": 0},
            opacity=0.45,
            showlegend=False,
            hoverinfo="skip",
        )

    def _build_non_finite_traces(self, line: Line) -> list[Trace]:
        """Return markers along the top of `line` where its value is NaN or infinite, if any is."""
        is_finite = np.isfinite(line.y)
        if is_finite.all():
            return []
        x = line.x[~is_finite]
        trace = self._create_trace(
            x,
            np.full(len(x), line.y[is_finite].max(initial=0)),
            name=escape_label(f"{self.label}: not finite"),
            mode="markers",
            marker={"symbol": "x", "size": 10},
        )
        return [trace]
