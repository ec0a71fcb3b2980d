"""The diagram of a study's job graph, with one node for each stage. Lengths are in pixels."""

from collections import defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

from django.db.models import Count

from ml_core.pipeline.plan import Plan
from ml_core.pipeline.stage import JobSpec
from webapp.studies.models import Progress, Study

NODE_WIDTH = 132
NODE_HEIGHT = 40
COLUMN_GAP = 32
ROW_GAP = 10
MARGIN = 1  # keeps the stroke of the outermost nodes inside the view box

# Each stage's name with the names of its input stages, in topological order.
StageGraph = list[tuple[str, list[str]]]


@dataclass
class StageNode:
    """A stage's rectangle, whose top left corner is at (`x`, `y`)."""

    stage: str
    progress: Progress
    x: int
    y: int

    @property
    def progress_bar_width(self) -> int:
        return NODE_WIDTH * self.progress.done // max(1, self.progress.total)


@dataclass(frozen=True, order=True)
class _Vertex:
    """The node of `stage` or, if `is_dummy`, the lane in which its edges cross `column`."""

    stage: str
    column: int
    is_dummy: bool = False

    @property
    def x(self) -> int:
        return MARGIN + self.column * (NODE_WIDTH + COLUMN_GAP)

    @property
    def height(self) -> int:
        return 0 if self.is_dummy else NODE_HEIGHT


@dataclass
class Diagram:
    nodes: list[StageNode]
    edge_paths: list[str]  # SVG path data
    width: int
    height: int


def build_stage_graph(plan: Plan) -> StageGraph:
    """Merge the jobs of `plan` by stage. An edge that would close a cycle is omitted."""
    input_stages: dict[str, set[str]] = {job.stage.name: set() for job in plan.jobs.values()}

    def has_path(start: str, end: str) -> bool:
        return start == end or any(has_path(start, stage) for stage in input_stages[end])

    edges = (
        (source.stage.name, job.stage.name)
        for job in plan.jobs.values()
        for source in job.inputs.values()
        if isinstance(source, JobSpec)
    )
    for source_stage, target_stage in dict.fromkeys(edges):
        if not has_path(target_stage, source_stage):
            input_stages[target_stage].add(source_stage)

    sorted_inputs = {stage: sorted(inputs) for stage, inputs in input_stages.items()}
    stage_order = TopologicalSorter(sorted_inputs).static_order()
    return [(stage, sorted_inputs[stage]) for stage in stage_order]


def build_diagram(study: Study) -> Diagram:
    return lay_out_diagram(study.graph, _count_jobs_by_stage(study))


def _count_jobs_by_stage(study: Study) -> dict[str, dict[str, int]]:
    """Return the job counts of `study` by stage, then by state."""
    job_counts: dict[str, dict[str, int]] = defaultdict(dict)
    rows = study.jobs.values_list("stage", "state").annotate(Count("pk")).order_by()
    for stage, state, job_count in rows:
        job_counts[stage][state] = job_count
    return job_counts


def lay_out_diagram(graph: StageGraph, job_counts: dict[str, dict[str, int]]) -> Diagram:
    """Lay `graph` out in columns, as in Sugiyama's method, so that no edge crosses a node."""
    columns: dict[str, int] = {}
    for stage, input_stages in graph:
        columns[stage] = max((columns[source] + 1 for source in input_stages), default=0)

    # An edge that skips a column gets a dummy vertex there, which the source's other edges share.
    predecessors: dict[_Vertex, set[_Vertex]] = {
        _Vertex(stage, column): set() for stage, column in columns.items()
    }
    for source, target in _find_direct_edges(graph):
        route = [_Vertex(source, columns[source])]
        for column in range(columns[source] + 1, columns[target]):
            route.append(_Vertex(source, column, is_dummy=True))
        route.append(_Vertex(target, columns[target]))
        for start, end in pairwise(route):
            predecessors.setdefault(end, set()).add(start)

    centers = _position_vertices(predecessors)
    nodes = [
        StageNode(
            stage=vertex.stage,
            progress=Progress(job_counts.get(vertex.stage, {})),
            x=vertex.x,
            y=centers[vertex] - NODE_HEIGHT // 2,
        )
        for vertex in predecessors
        if not vertex.is_dummy
    ]
    edge_paths = [
        _format_edge_path(start, end, centers)
        for end, starts in predecessors.items()
        for start in sorted(starts)
    ]
    return Diagram(
        nodes=nodes,
        edge_paths=edge_paths,
        width=max((node.x for node in nodes), default=MARGIN) + NODE_WIDTH + MARGIN,
        height=max((y + vertex.height // 2 for vertex, y in centers.items()), default=0) + MARGIN,
    )


def _position_vertices(predecessors: dict[_Vertex, set[_Vertex]]) -> dict[_Vertex, int]:
    """Return each vertex's vertical center. A column is in the order of its predecessors' mean."""
    vertices_by_column = defaultdict(list)
    for vertex in predecessors:
        vertices_by_column[vertex.column].append(vertex)
    centers: dict[_Vertex, int] = {}

    def compute_barycenter(vertex: _Vertex) -> float:
        return fmean([centers[start] for start in predecessors[vertex]] or [0])

    for column in sorted(vertices_by_column):
        top = MARGIN
        for vertex in sorted(vertices_by_column[column], key=compute_barycenter):
            centers[vertex] = top + vertex.height // 2
            top += vertex.height + ROW_GAP
    return centers


def _find_direct_edges(graph: StageGraph) -> list[tuple[str, str]]:
    """Return the transitive reduction of `graph`, as (source stage, target stage) pairs."""
    edges = []
    ancestors: dict[str, set[str]] = {}
    for stage, input_stages in graph:
        indirect_inputs = set().union(*(ancestors[source] for source in input_stages))
        ancestors[stage] = indirect_inputs | set(input_stages)
        edges += [(source, stage) for source in input_stages if source not in indirect_inputs]
    return edges


def _format_edge_path(start: _Vertex, end: _Vertex, centers: dict[_Vertex, int]) -> str:
    """Return a curve across the gap between two columns, and then across a dummy `end`."""
    start_y = centers[start]
    end_y = centers[end]
    control_x = end.x - COLUMN_GAP // 2
    path = (
        f"M{end.x - COLUMN_GAP} {start_y}C{control_x} {start_y} {control_x} {end_y} {end.x} {end_y}"
    )
    return f"{path}H{end.x + NODE_WIDTH}" if end.is_dummy else path
