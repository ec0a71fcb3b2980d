"""Computing the next items of a sequence in a background thread, while the current one is used."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

DEFAULT_DEPTH = 2


@contextmanager
def prefetch_items(
    compute_item: Callable[[int], T], item_count: int, depth: int = DEFAULT_DEPTH
) -> Iterator[Callable[[int], T]]:
    """Yield a function that equals `compute_item`, and starts on the next `depth` indices.

    `compute_item` must depend only on its index. An exception is raised when its item is requested.
    With a `depth` of 0, items are computed in the calling thread.
    """
    if depth == 0:
        yield compute_item
        return
    executor = ThreadPoolExecutor(1)
    futures: dict[int, Future[T]] = {}

    def get_item(index: int) -> T:
        upcoming_indices = range(index, min(index + depth + 1, item_count))
        for skipped_index in futures.keys() - set(upcoming_indices):
            futures.pop(skipped_index).cancel()
        for upcoming_index in upcoming_indices:
            if upcoming_index not in futures:
                futures[upcoming_index] = executor.submit(compute_item, upcoming_index)
        return futures.pop(index).result()

    try:
        yield get_item
    finally:
        executor.shutdown(cancel_futures=True)
