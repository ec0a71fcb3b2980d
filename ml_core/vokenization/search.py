"""Exact maximum inner product and nearest-neighbor search, in tiles of bounded memory."""

from collections.abc import Iterator

import torch
from torch import Tensor

# (queries, keys) in one tile of scores, by device type. A CPU's tile fits in its cache.
TILE_SHAPES = {"cpu": (512, 1024), "cuda": (4096, 65_536)}
BIAS_CHUNK_ROWS = 65_536


def _find_row_argmax(scores: Tensor) -> Tensor:
    """Return [rows, 1]: the column of the first maximum in each row of `scores`."""
    if scores.is_cpu:  # numpy's argmax is vectorized there, and torch's is not
        return torch.from_numpy(scores.numpy().argmax(axis=1))[:, None]
    return scores.argmax(dim=1, keepdim=True)


def compute_distance_bias(keys: Tensor) -> Tensor:
    """Return the bias of a Euclidean search: the key nearest to q maximizes q·k - |k|²/2."""
    # In chunks, because squaring copies its argument.
    return -torch.cat([chunk.square().sum(dim=1) for chunk in keys.split(BIAS_CHUNK_ROWS)]) / 2


class _TileScorer:
    """Computes `queries @ keys.T + bias` in fp32 on the device of `queries`, a tile at a time."""

    def __init__(self, queries: Tensor, keys: Tensor, bias: Tensor | None) -> None:
        self._queries = queries
        self._keys = keys
        self._bias = bias
        self._queries_per_tile, self._keys_per_tile = TILE_SHAPES[queries.device.type]
        tile_size = min(self._queries_per_tile, len(queries)) * min(self._keys_per_tile, len(keys))
        # One buffer for all tiles, or the heap fragments.
        self._buffer = keys.new_empty(tile_size, device=queries.device)

    def iterate_query_rows(self) -> Iterator[slice]:
        for start in range(0, len(self._queries), self._queries_per_tile):
            yield slice(start, start + self._queries_per_tile)

    def iterate_tiles(self, query_rows: slice) -> Iterator[tuple[int, Tensor]]:
        """Yield the index of each tile's first key, and its scores, which the next overwrites."""
        queries = self._queries[query_rows].float()
        for key_start in range(0, len(self._keys), self._keys_per_tile):
            key_rows = slice(key_start, key_start + self._keys_per_tile)
            keys = self._keys[key_rows].to(queries.device)
            scores = self._buffer[: len(queries) * len(keys)].view(-1, len(keys))
            torch.mm(queries, keys.T, out=scores)
            if self._bias is not None:
                scores += self._bias[key_rows].to(queries.device)
            yield key_start, scores


def find_nearest_keys(queries: Tensor, keys: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return, for each query, the index of the first key that maximizes `query @ key + bias`.

    `queries` is [queries, dimension], `keys` is [keys, dimension] and `bias` is [keys]. Scores are
    computed in fp32.
    """
    scorer = _TileScorer(queries, keys, bias)
    nearest_indices = queries.new_empty(len(queries), dtype=torch.long)
    for query_rows in scorer.iterate_query_rows():
        candidate_indices = []  # the best key of each tile
        candidate_scores = []
        for key_start, scores in scorer.iterate_tiles(query_rows):
            best_columns = _find_row_argmax(scores)
            candidate_indices.append(best_columns + key_start)
            candidate_scores.append(scores.gather(1, best_columns))
        best_tiles = _find_row_argmax(torch.cat(candidate_scores, dim=1))
        best_indices = torch.cat(candidate_indices, dim=1).gather(1, best_tiles)
        nearest_indices[query_rows] = best_indices[:, 0]
    return nearest_indices


def find_nearest_neighbors(
    queries: Tensor, keys: Tensor, neighbor_count: int
) -> tuple[Tensor, Tensor]:
    """Return the squared Euclidean distances and the indices of each query's nearest keys.

    Both are [queries, neighbor_count] on the CPU, with the nearest first. `keys` may be on the CPU
    while `queries` is on a GPU.
    """
    scorer = _TileScorer(queries, keys, compute_distance_bias(keys))
    distances = torch.empty(len(queries), neighbor_count)
    indices = torch.empty(len(queries), neighbor_count, dtype=torch.long)
    for query_rows in scorer.iterate_query_rows():
        squared_norms = queries[query_rows].square().sum(dim=1, keepdim=True)
        best_scores = squared_norms[:, :0]
        best_indices = best_scores.long()
        for key_start, scores in scorer.iterate_tiles(query_rows):
            tile_scores, columns = _select_top_scores(scores, neighbor_count)
            candidate_scores = torch.cat([best_scores, tile_scores], dim=1)
            candidate_indices = torch.cat([best_indices, columns + key_start], dim=1)
            best_scores, candidates = _select_top_scores(candidate_scores, neighbor_count)
            best_indices = candidate_indices.gather(1, candidates)
        distances[query_rows] = (squared_norms - 2 * best_scores).cpu()
        indices[query_rows] = best_indices.cpu()
    return distances, indices


def _select_top_scores(scores: Tensor, max_count: int) -> tuple[Tensor, Tensor]:
    """Return up to `max_count` highest scores of each row, and their columns."""
    return scores.topk(min(max_count, scores.shape[1]), dim=1)
