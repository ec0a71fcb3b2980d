"""The layout of a study's job graph."""

import re

import pytest

from webapp.studies.diagram import NODE_HEIGHT, NODE_WIDTH, lay_out_diagram

pytestmark = pytest.mark.django_db


def test_diagram_routes_no_edge_across_a_node(queued_study):
    diagram = lay_out_diagram(queued_study.graph, job_counts={})

    straight_segment_count = 0
    for path in diagram.edge_paths:
        start_x, _, *_, end_x, end_y = map(int, re.findall(r"\d+", path.partition("H")[0]))
        for node in diagram.nodes:
            assert end_x <= node.x or node.x + NODE_WIDTH <= start_x  # curves are between columns
            if "H" in path and node.x == end_x:
                straight_segment_count += 1
                assert not node.y <= end_y <= node.y + NODE_HEIGHT
    assert straight_segment_count > 0


def test_diagram_joins_the_ends_of_an_edge_that_skips_a_column():
    graph = [("a", []), ("b", []), ("c", ["b"]), ("d", ["a", "c"])]

    diagram = lay_out_diagram(graph, job_counts={})

    nodes = {node.stage: node for node in diagram.nodes}
    (first_part,) = [path for path in diagram.edge_paths if "H" in path]
    lane_y, lane_end_x = first_part.split()[-1].split("H")
    (second_part,) = [
        path for path in diagram.edge_paths if path.startswith(f"M{lane_end_x} {lane_y}C")
    ]
    assert first_part.startswith(f"M{nodes['a'].x + NODE_WIDTH} {nodes['a'].y + NODE_HEIGHT // 2}C")
    assert second_part.endswith(f" {nodes['d'].x} {nodes['d'].y + NODE_HEIGHT // 2}")
