"""The low points of each square metre: all that the terrain needs to keep of a cloud.

A column keeps its points from the bottom up to its first dense layer, so that scattered noise
cannot crowd the ground out. Since that layer may be noise too, it also keeps the lowest point in
each of the next few occupied metres. What is kept depends on neither order, chunks nor duplicates.
"""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array, finite, for_kernel
from ucrg.core.kernels import inlined, kernel
from ucrg.geometry.cells import Cells, column_keys

LAYER_POINTS, _LAYER_DEPTH = 10, 0.0505  # A dense layer; the odd depth avoids ties in rounded z.
_MOST_BELOW, _MOST_ABOVE = 128, 6
_BATCH = 250_000


@dataclass(frozen=True)
class Columns:
    """Column n holds `xyz[starts[n] : starts[n + 1]]`, lowest first.

    `layers[n]` is the row at which its dense layer begins, or -1.
    """

    xyz: Array
    starts: Array
    layers: Array


class LowPoints:
    """Gathers `Columns` from the chunks of a cloud."""

    def __init__(self) -> None:
        self._cells = Cells()
        self._ceilings = np.empty(0)  # No point over its column's ceiling can be kept.
        self._xyz, self._numbers = [np.empty((0, 3))], [np.empty(0, np.int32)]

    def add(self, xyz: Array) -> None:
        xyz = for_kernel(finite(xyz), np.float64)
        for start in range(0, len(xyz), _BATCH):
            batch = xyz[start : start + _BATCH]
            numbers = self._cells.add(column_keys(batch, 1.0))
            if len(self._cells) > len(self._ceilings):
                room = np.full(2 * len(self._cells) - len(self._ceilings), np.inf)
                self._ceilings = np.append(self._ceilings, room)
            rows = np.flatnonzero(batch[:, 2] <= self._ceilings.take(numbers))
            self._xyz.append(batch.take(rows, axis=0))
            self._numbers.append(numbers.take(rows))
            if sum(map(len, self._xyz[1:])) > max(2 * len(self._xyz[0]), _BATCH):
                self.columns()

    def columns(self) -> Columns:
        """Those so far, ordered by x and then y."""
        xyz, numbers = np.concatenate(self._xyz), np.concatenate(self._numbers)
        self._xyz.clear()
        keys = self._cells.keys
        order = np.lexsort((keys[:, 1], keys[:, 0]))
        counts = np.bincount(numbers, minlength=len(order))
        places = np.empty(len(order), np.int64)
        places[order] = np.cumsum(counts[order]) - counts[order]
        rows, starts, layers = _select(xyz, numbers, order, counts, places, self._ceilings)
        self._xyz, self._numbers = [xyz.take(rows, axis=0)], [numbers.take(rows)]
        return Columns(self._xyz[0], starts, layers)


@inlined
def _is_lower(xyz: Array, i: int, j: int) -> bool:
    if xyz[i, 2] != xyz[j, 2]:
        return xyz[i, 2] < xyz[j, 2]
    return xyz[i, 0] < xyz[j, 0] if xyz[i, 0] != xyz[j, 0] else xyz[i, 1] < xyz[j, 1]


@kernel
def _select(
    xyz: Array, numbers: Array, order: Array, counts: Array, places: Array, ceilings: Array
) -> tuple[Array, Array, Array]:
    """The rows to keep, and the `starts` and `layers` among them. Lowers the `ceilings`."""
    grouped, kept = np.empty(len(xyz), np.int64), np.empty(len(xyz) + 1, np.int64)
    for i in range(len(xyz)):
        grouped[places[numbers[i]]] = i
        places[numbers[i]] += 1
    starts, layers = np.zeros(len(order) + 1, np.int64), np.empty(len(order), np.int64)
    for column in range(len(order)):
        n, start = order[column], starts[column]
        rows = grouped[places[n] - counts[n] : places[n]]
        end, layers[column] = _up_to_a_layer(xyz, rows, kept, start)
        starts[column + 1] = _one_in_each_metre(xyz, rows, kept, end)
        if starts[column + 1] - end == _MOST_ABOVE:
            ceilings[n] = xyz[kept[starts[column + 1] - 1], 2]
    return kept[: starts[-1]], starts, layers


@inlined
def _up_to_a_layer(xyz: Array, rows: Array, kept: Array, start: int) -> tuple[int, int]:
    """Sort distinct `rows` into `kept` from `start`; return where they end and the layer begins."""
    end, layer = start, -1
    for row in rows:
        at = end
        while at > start and _is_lower(xyz, row, kept[at - 1]):
            at -= 1
        is_full = layer >= 0 or end - start == _MOST_BELOW
        if (at == end and is_full) or (at > start and not _is_lower(xyz, kept[at - 1], row)):
            continue
        for moved in range(end, at, -1):
            kept[moved] = kept[moved - 1]
        kept[at] = row
        end, layer = min(end + 1, start + _MOST_BELOW), -1
        for top in range(max(at, start + LAYER_POINTS - 1), end):
            if xyz[kept[top], 2] - xyz[kept[top + 1 - LAYER_POINTS], 2] < _LAYER_DEPTH:
                end, layer = top + 1, top + 1 - LAYER_POINTS
                break
    return end, layer


@inlined
def _one_in_each_metre(xyz: Array, rows: Array, kept: Array, start: int) -> int:
    """Go on in `kept` with the lowest of `rows` in each higher metre; return where they end."""
    end = start
    while end - start < _MOST_ABOVE:
        least, best = np.floor(xyz[kept[end - 1], 2]) + 1, -1
        for row in rows:
            if xyz[row, 2] >= least and (best < 0 or _is_lower(xyz, row, best)):
                best = row
        if best < 0:
            break
        kept[end] = best
        end += 1
    return end
