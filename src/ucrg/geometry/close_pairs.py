"""The nearest point, where that is close by: a look-up in a grid, several times as fast as a tree.

It settles most of a dense scan against a thinned copy of itself. `KDTree` takes the rest.
"""

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import map_spans, non_allocating_kernel
from ucrg.geometry.cells import Cells, cell_keys, slot_of

_CROWDED = 200  # Points in a cell, beyond which a tree is faster.


class CloseSearch:
    """Among (N, 3) finite `points`, within `radius` metres."""

    def __init__(self, points: Array, radius: float) -> None:
        self._size, self._cells = 2 * radius, Cells(room=len(points) // 8)
        numbers = self._cells.add(cell_keys(points, self._size))
        self._order = np.argsort(numbers, kind="stable")
        self._starts = np.append(0, np.cumsum(np.bincount(numbers)))
        self._points = points.take(self._order, axis=0)

    def nearest(self, queries: Array) -> tuple[Array, Array]:
        """(Q,) exact distances and rows. The row is -1 where this search cannot say."""
        queries, cells = for_kernel(queries, np.float64), self._cells
        distances, rows = np.empty(len(queries)), np.empty(len(queries), np.int64)
        grid = cells.slots, cells.keys, self._starts, self._points, self._order, self._size
        map_spans(lambda a, b: _search(*grid, queries[a:b], distances[a:b], rows[a:b]), len(rows))
        return distances, rows


@non_allocating_kernel
def _search(
    slots: Array,
    keys: Array,
    starts: Array,
    points: Array,
    order: Array,
    size: float,
    queries: Array,
    distances: Array,
    rows: Array,
) -> None:
    """Try a query's own cell, and those of the seven nearest others that could hold a closer."""
    for i in range(len(queries)):
        x, y, z = queries[i, 0], queries[i, 1], queries[i, 2]
        best, row = size * size / 4, np.int64(-1)
        u, v, w = x / size, y / size, z / size
        a, b, c = np.floor(u), np.floor(v), np.floor(w)
        da, db, dc = 2 * (u - a > 0.5) - 1, 2 * (v - b > 0.5) - 1, 2 * (w - c > 0.5) - 1
        gx, gy = (0.5 - abs(u - a - 0.5)) * size, (0.5 - abs(v - b - 0.5)) * size
        gz = (0.5 - abs(w - c - 0.5)) * size
        for j in range(8):
            p, q, r = j >> 2, j >> 1 & 1, j & 1
            if not p * gx * gx + q * gy * gy + r * gz * gz < best:  # Or it has no position.
                continue
            n = slots[slot_of(slots, keys, int(a) + p * da, int(b) + q * db, int(c) + r * dc)]
            if n < 0:
                continue
            if starts[n + 1] - starts[n] > _CROWDED:
                row = np.int64(-1)
                break
            for m in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
                dx, dy, dz = points[m, 0] - x, points[m, 1] - y, points[m, 2] - z
                square = dx * dx + dy * dy + dz * dz
                row = np.int64(m) if square < best else row
                best = min(best, square)
        distances[i], rows[i] = np.sqrt(best), order[row] if row >= 0 else -1
