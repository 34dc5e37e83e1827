"""Exact nearest neighbours in any number of dimensions."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import inlined, kernel, map_spans, map_threads, thread_count

_LEAF = 24


class KDTree:
    """A balanced tree over (N, D) finite points. Node n has the children 2n + 1 and 2n + 2."""

    def __init__(self, points: Array) -> None:
        self.points = np.array(points, np.float64, order="C")
        """The points, in the tree's own order."""
        self.order = np.arange(len(points))
        """For each of `points`, its row in the input."""
        depth = int(np.ceil(np.log2(max(len(points) / _LEAF, 1))))
        nodes = 2 ** (depth + 1) - 1
        self._spans = np.zeros((nodes, 2), np.int64)
        self._spans[0, 1] = len(points)
        self._boxes = np.empty((nodes, 2, points.shape[1]))
        self._axes, self._cuts = np.zeros(nodes // 2, np.int64), np.zeros(nodes // 2)
        for level in range(depth + 1):
            first, parts = 2**level - 1, thread_count() if len(points) > 40_000 else 1
            edges = np.unique(np.linspace(first, 2 * first + 1, parts + 1).astype(int)).tolist()
            map_threads(lambda span: _split(*self._arrays, *span), pairwise(edges))

    def __len__(self) -> int:
        return len(self.points)

    @property
    def _arrays(self) -> tuple[Array, Array, Array, Array, Array, Array]:
        return self.points, self.order, self._spans, self._boxes, self._axes, self._cuts

    def at(self, rows: Array) -> Array:
        """The points at `rows` of the input."""
        return self.points[self._places[rows]]

    @cached_property
    def _places(self) -> Array:
        return np.argsort(self.order)

    def nearest(self, queries: Array, k: int = 1, reach: float = np.inf) -> tuple[Array, Array]:
        """(Q, k) distances and input rows, nearest first; inf and -1 where `reach` holds fewer."""
        queries = for_kernel(queries, np.float64)
        distances = np.empty((len(queries), k))
        rows = np.empty((len(queries), k), np.int64)

        def search(start: int, stop: int) -> None:
            out = distances[start:stop], rows[start:stop]
            _search(*self._arrays, queries[start:stop], float(reach), *out)

        map_spans(search, len(queries), least=512)
        return distances, rows


@kernel
def _split(
    points: Array,
    order: Array,
    spans: Array,
    boxes: Array,
    axes: Array,
    cuts: Array,
    first: int,
    last: int,
) -> None:
    """Find the box of each node from `first` to `last`, and halve it across its longest side."""
    for node in range(first, last):
        start, stop = spans[node, 0], spans[node, 1]
        axis, longest = 0, -1.0
        for d in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for i in range(start, stop):
                low, high = min(low, points[i, d]), max(high, points[i, d])
            boxes[node, 0, d], boxes[node, 1, d] = low, high
            if high - low > longest:
                axis, longest = d, high - low
        if node < len(axes):
            middle = (start + stop) // 2
            _select(points, order, axis, start, stop - 1, middle)
            axes[node], cuts[node] = axis, points[middle, axis]
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = start, middle
            spans[2 * node + 2, 0], spans[2 * node + 2, 1] = middle, stop


@inlined
def _select(points: Array, order: Array, axis: int, low: int, high: int, rank: int) -> None:
    """Quickselect: leave nothing larger along `axis` before row `rank`, nor smaller after it."""
    state = low + 12345
    while low < high:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        pivot, i, j = points[low + state % (high - low + 1), axis], low, high
        while i <= j:
            while points[i, axis] < pivot:
                i += 1
            while points[j, axis] > pivot:
                j -= 1
            if i <= j:
                for d in range(points.shape[1]):
                    points[i, d], points[j, d] = points[j, d], points[i, d]
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        if j < rank:
            low = i
        if rank < i:
            high = j


@inlined
def insert_nearer(distances: Array, rows: Array, q: int, distance: float, row: int) -> None:
    """Put a point in its place among query `q`'s nearest, pushing the farthest out."""
    j = distances.shape[1] - 1
    while j and distances[q, j - 1] > distance:
        distances[q, j], rows[q, j] = distances[q, j - 1], rows[q, j - 1]
        j -= 1
    distances[q, j], rows[q, j] = distance, row


@kernel
def _search(
    points: Array,
    order: Array,
    spans: Array,
    boxes: Array,
    axes: Array,
    cuts: Array,
    queries: Array,
    reach: float,
    distances: Array,
    rows: Array,
) -> None:
    k, dimensions = distances.shape[1], points.shape[1]
    waiting, gaps = np.empty(64, np.int64), np.empty(64)
    for q in range(len(queries)):
        worst = reach * reach
        for j in range(k):
            distances[q, j], rows[q, j] = worst, -1
        waiting[0], gaps[0], top = 0, 0.0, 1
        while top:
            top -= 1
            node, gap = waiting[top], 0.0
            if not gaps[top] < worst:
                continue
            for d in range(dimensions):
                x = queries[q, d]
                gap += max(boxes[node, 0, d] - x, x - boxes[node, 1, d], 0.0) ** 2
            if not gap < worst:
                continue
            while node < len(axes):
                side = queries[q, axes[node]] - cuts[node]
                right = side >= 0
                waiting[top], gaps[top] = 2 * node + 2 - right, side * side
                top, node = top + 1, 2 * node + 1 + right
            for i in range(spans[node, 0], spans[node, 1]):
                square = 0.0
                if dimensions == 3:  # The common widths, unrolled.
                    for d in range(3):
                        square += (points[i, d] - queries[q, d]) ** 2
                elif dimensions == 4:
                    for d in range(4):
                        square += (points[i, d] - queries[q, d]) ** 2
                else:
                    for d in range(dimensions):
                        square += (points[i, d] - queries[q, d]) ** 2
                if square < worst:
                    insert_nearer(distances, rows, q, square, i)
                    worst = distances[q, k - 1]
        for j in range(k):
            found = rows[q, j] >= 0
            distances[q, j] = np.sqrt(distances[q, j]) if found else np.inf
            rows[q, j] = order[rows[q, j]] if found else -1
