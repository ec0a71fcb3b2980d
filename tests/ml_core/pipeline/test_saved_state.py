from typing import NamedTuple

import numpy as np
import pytest

from ml_core.pipeline.context import Context, StageStopped
from ml_core.pipeline.resumable import has_saved_progress
from ml_core.pipeline.saved_state import STATE_FILE_PATTERN, ResumableLoops


class Totals(NamedTuple):
    total: int
    items: np.ndarray


def run_two_loops(directory, previous_attempts=(), stop_after=None):
    """Return the results of loops over 0 to 2 and 10 to 13, and the items that were visited."""
    visited = []

    def add_item(totals, item):
        visited.append(item)
        return Totals(totals.total + item, np.append(totals.items, item))

    context = Context(
        {}, directory, previous_attempts, stop_requested=lambda: len(visited) == stop_after
    )
    loops = ResumableLoops(context)
    results = [
        loops.accumulate("phase", items, Totals(0, np.zeros(0, int)), add_item)
        for items in (range(3), range(10, 14))
    ]
    return [(totals.total, totals.items.tolist()) for totals in results], visited


@pytest.mark.parametrize("stop_after", [1, 3, 5])
def test_resumable_loops_skip_completed_items(tmp_path, stop_after):
    with pytest.raises(StageStopped):
        run_two_loops(tmp_path / "stopped", stop_after=stop_after)

    results, visited = run_two_loops(tmp_path / "resumed", [tmp_path / "stopped"])

    assert has_saved_progress(tmp_path / "stopped", [])
    assert results == [(3, [0, 1, 2]), (46, [10, 11, 12, 13])]
    assert visited == [0, 1, 2, 10, 11, 12, 13][stop_after:]


def test_resumable_loops_fall_back_from_damaged_checkpoint(tmp_path):
    attempts = [tmp_path / "second", tmp_path / "first"]
    with pytest.raises(StageStopped):
        run_two_loops(attempts[1], stop_after=2)
    with pytest.raises(StageStopped):
        run_two_loops(attempts[0], attempts[1:], stop_after=3)
    (path,) = attempts[0].glob(STATE_FILE_PATTERN)
    path.write_bytes(path.read_bytes()[:-1])

    results, visited = run_two_loops(tmp_path / "resumed", attempts)

    assert results == [(3, [0, 1, 2]), (46, [10, 11, 12, 13])]
    assert visited == [2, 10, 11, 12, 13]
