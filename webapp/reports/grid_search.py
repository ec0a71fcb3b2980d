"""The heat map of a grid search, and the axes on whose edge its selected point lies."""

from collections.abc import Mapping
from dataclasses import dataclass

from ml_core.analysis.cells import compute_selection_means, select_cell_point
from ml_core.analysis.plots import Figure, create_figure
from ml_core.finetuning.settings import GridPoint
from ml_core.pipeline.layout import CellLayout
from ml_core.pipeline.variants import format_value
from webapp.jobs.models import Job
from webapp.studies.results import StudyResults


@dataclass(frozen=True)
class GridAxis:
    """A field of GridPoint. `lower_limit` is the lowest value that trains a model, if any."""

    name: str
    title: str
    lower_limit: int | None = None

    def get_value(self, grid_point: GridPoint) -> float:
        return getattr(grid_point, self.name)


GRID_AXES = (
    GridAxis("learning_rate", "learning rate"),
    GridAxis("batch_size", "batch size", lower_limit=1),
    GridAxis("epochs", "epochs", lower_limit=1),
    GridAxis("warmup_steps", "warm-up steps", lower_limit=0),
)
HEAT_MAP_ROW_HEIGHT = 36
HEAT_MAP_MARGIN_HEIGHT = 80


@dataclass
class GridSearch:
    """The mean selection score of each grid point, or None where no run has finished."""

    scores: Mapping[GridPoint, float | None]
    selected_point: GridPoint
    is_finished: bool

    def _list_values(self, axis: GridAxis) -> list[float]:
        return sorted({axis.get_value(grid_point) for grid_point in self.scores})

    def _list_searched_axes(self) -> list[GridAxis]:
        return [axis for axis in GRID_AXES if len(self._list_values(axis)) > 1]

    def describe_edges(self) -> list[str]:
        """Return a phrase for each axis that could be extended past the selected point."""
        if not self.is_finished:
            return []
        phrases = []
        for axis in self._list_searched_axes():
            values = self._list_values(axis)
            value = axis.get_value(self.selected_point)
            can_be_lower = axis.lower_limit is None or value > axis.lower_limit
            if value == values[-1]:
                phrases.append(f"the highest value of {axis.title} ({format_value(value)})")
            elif value == values[0] and can_be_lower:
                phrases.append(f"the lowest value of {axis.title} ({format_value(value)})")
        return phrases

    def build_heat_map(self, digits: int) -> Figure:
        """Return columns for the first searched axis, and rows for the others' combinations."""
        column_axis, *row_axes = self._list_searched_axes()

        def get_row(grid_point: GridPoint) -> tuple[float, ...]:
            return tuple(axis.get_value(grid_point) for axis in row_axes)

        columns = self._list_values(column_axis)
        rows = sorted(set(map(get_row, self.scores)))
        scores = {
            (get_row(grid_point), column_axis.get_value(grid_point)): score
            for grid_point, score in self.scores.items()
        }
        heat_map = {
            "type": "heatmap",
            "x": list(map(format_value, columns)),
            "y": [" · ".join(map(format_value, row)) or " " for row in rows],
            "z": [[scores.get((row, column)) for column in columns] for row in rows],
            "texttemplate": f"%{{z:.{digits}f}}",
            "hovertemplate": f"%{{z:.{digits}f}}<extra></extra>",
            "hoverongaps": False,
            "colorscale": "Viridis",
            "showscale": False,
            "xgap": 2,
            "ygap": 2,
        }
        column_index = columns.index(column_axis.get_value(self.selected_point))
        row_index = rows.index(get_row(self.selected_point))
        outline = {
            "type": "rect",
            "x0": column_index - 0.5,
            "x1": column_index + 0.5,
            "y0": row_index - 0.5,
            "y1": row_index + 0.5,
            "line": {"color": "#d9483b", "width": 3},
        }
        axis_style = {"type": "category", "showgrid": False, "fixedrange": True}
        return create_figure(
            [heat_map],
            column_axis.title,
            " · ".join(axis.title for axis in row_axes),
            shapes=[outline],
            height=HEAT_MAP_MARGIN_HEIGHT + HEAT_MAP_ROW_HEIGHT * max(len(rows), 2 * len(row_axes)),
            xaxis=axis_style,
            yaxis=axis_style,
        )


def load_grid_search(results: StudyResults, layout: CellLayout) -> GridSearch | None:
    """Return the search behind a cell, or None if it has no task's grid or no score yet."""
    runs = layout.selection_runs or [
        run for run in layout.runs if run.key not in results.exclusions
    ]
    keys_by_point = {run.grid_point: run.key for run in runs}
    means = compute_selection_means(layout, runs, results.scores)
    if len(keys_by_point) < 2 or not means:
        return None

    jobs = Job.objects.filter(key__in=keys_by_point.values())
    recipes = dict(jobs.values_list("key", "settings__recipe"))
    grid_points = {}
    for point_id, key in keys_by_point.items():
        recipe = recipes.get(key) or {}
        if not GridPoint.model_fields.keys() <= recipe.keys():  # a plug-in's own grid
            return None
        grid_points[point_id] = GridPoint(**{name: recipe[name] for name in GridPoint.model_fields})
    return GridSearch(
        scores={grid_point: means.get(point_id) for point_id, grid_point in grid_points.items()},
        selected_point=grid_points[select_cell_point(layout, results.scores, results.exclusions)],
        is_finished=all(run.key in results.scores for run in runs),
    )
