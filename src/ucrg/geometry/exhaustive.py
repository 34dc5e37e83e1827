"""Exact nearest neighbours among points with too many dimensions for a tree to rule any out."""

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import reordering_kernel
from ucrg.geometry.kdtree import insert_nearer

_QUERIES, _POINTS, _RUN = 2048, 2048, 64


class Exhaustive:
    """Compares each query with all (N, D) points, as a float32 matrix product.

    The product only screens them. Those that pass are measured in float64, so its rounding, which
    varies with the batch, decides nothing.
    """

    def __init__(self, points: Array) -> None:
        self._points = np.ascontiguousarray(points, np.float64)
        squares = np.einsum("nd,nd->n", self._points, self._points)
        self._screen = np.column_stack([-2 * points, squares]).astype(np.float32)
        self._largest = squares.max(initial=0)

    def __len__(self) -> int:
        return len(self._points)

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        """(Q, k) distances and rows, nearest first; inf and -1 where there are fewer points."""
        queries = np.ascontiguousarray(queries, np.float64)
        squares, rows = np.full((len(queries), k), np.inf), np.full((len(queries), k), -1)
        # The product leaves out a query's own square, and may be off by the rounding.
        sizes = np.einsum("nd,nd->n", queries, queries)
        rounding = 2 * self._screen.shape[1] * np.finfo(np.float32).eps * (sizes + self._largest)
        slack = rounding - sizes
        for start in range(0, len(queries), _QUERIES):
            own = slice(start, start + _QUERIES)
            padded = np.pad(queries[own], [(0, 0), (0, 1)], constant_values=1).astype(np.float32)
            for first in range(0, len(self), _POINTS):
                rough = padded @ self._screen[first : first + _POINTS].T
                _admit(
                    rough, self._points, first, queries[own], slack[own], squares[own], rows[own]
                )
        return np.sqrt(squares), rows


@reordering_kernel
def _admit(
    rough: Array,
    points: Array,
    first: int,
    queries: Array,
    slack: Array,
    squares: Array,
    rows: Array,
) -> None:
    """Update each query's nearest from the points at `first`, whose `rough` values may qualify."""
    last = squares.shape[1] - 1
    for q in range(len(queries)):
        for start in range(0, rough.shape[1], _RUN):
            run, bar = rough[q, start : start + _RUN], np.float32(squares[q, last] + slack[q])
            passed = 0
            for i in range(len(run)):
                passed += run[i] <= bar
            for i in range(len(run) if passed else 0):
                if run[i] <= bar:
                    row, square = first + start + i, 0.0
                    for d in range(points.shape[1]):
                        square += (points[row, d] - queries[q, d]) ** 2
                    if square < squares[q, last]:
                        insert_nearer(squares, rows, q, square, row)
