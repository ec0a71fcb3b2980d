"""The plots of a table whose rows have variants: its scores, and its differences from the baseline.

They derive from the built table alone, so snapshots and HTML exports have them too.
"""

from dataclasses import dataclass

from ml_core.analysis.plots import Figure
from ml_core.analysis.report import Table
from ml_core.analysis.sweep_plots.axes import collect_setting_values
from ml_core.analysis.sweep_plots.heat_maps import build_heat_map
from ml_core.analysis.sweep_plots.lines import build_line_plot
from ml_core.analysis.sweep_plots.points import Quantity, list_points
from ml_core.pipeline.variants import STEP, TOKENS, RowVariant

MAX_NARROW_COLUMNS = 2


@dataclass(frozen=True)
class SweepPlot:
    """One plot of `table`. Its differences need the table's exploratory comparisons."""

    table: Table
    quantity: Quantity

    @property
    def is_heat_map(self) -> bool:
        setting_names = collect_setting_values(self.table)
        return len(setting_names) == 2 and STEP not in setting_names

    @property
    def is_wide(self) -> bool:
        return self.is_heat_map or len(self.table.columns) > MAX_NARROW_COLUMNS

    @property
    def pending_job_count(self) -> int:
        return sum(cell.missing for cell in self.table.cells)

    @property
    def caption(self) -> str:
        interval = "± gives" if self.is_heat_map else "A band or a bar gives"
        if self.quantity is Quantity.DIFFERENCES:
            return (
                f"The difference from the baseline at the same values. {interval} its uncorrected "
                "95% interval, as in the table of differences."
            )
        if all(cell.n < 2 for cell in self.table.cells):
            return "Each score is from one run, so it has no interval."
        return (
            f"The mean. {interval} its 95% t interval over the {self.table.unit}. "
            "It leaves out the sampling of test examples."
        )

    def build_figures(self) -> list[Figure]:
        """Return the plot, or nothing while no cell is finished."""
        table = self.table
        if table.plots_tokens and table.has_token_counts:
            table = _convert_steps_to_tokens(table)
        points = list_points(table, self.quantity)
        if not points:
            return []
        build_figure = build_heat_map if self.is_heat_map else build_line_plot
        return [build_figure(table, points, self.quantity)]


def _convert_steps_to_tokens(table: Table) -> Table:
    variants = {}
    for row, variant in table.variants.items():
        values = {name: value for name, value in variant.values.items() if name != STEP}
        variants[row] = RowVariant(arm=variant.arm, values=values | {TOKENS: variant.token_count})
    return table.model_copy(update={"variants": variants})


def list_sweep_plots(table: Table) -> list[SweepPlot]:
    if not table.variants:
        return []
    quantities = [Quantity.SCORES, Quantity.DIFFERENCES] if table.baselines else [Quantity.SCORES]
    return [SweepPlot(table, quantity) for quantity in quantities]
