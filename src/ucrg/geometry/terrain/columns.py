"""The low points of each square metre: all that the terrain needs to keep of a cloud.

A column keeps its three lowest points, or two if they are level. Those may be noise, so it goes on
up with a few from a random sixteenth of its points, then from a sixty-fourth, and so on. A hash of
the position draws them, so what is kept depends on neither order, chunks nor duplicates.

A small cloud, such as one tree, has few columns to outvote noise, and may have no ground. Its
columns start with all their points up to a dense layer.
"""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array, finite, for_kernel
from ucrg.core.kernels import kernel, lowest_set_bit, non_allocating_kernel
from ucrg.geometry.cells import Cells, column_keys
from ucrg.geometry.terrain.grid import around

LAYER_POINTS, LAYER_DEPTH = 10, 0.0505  # A dense layer; the odd depth avoids ties in rounded z.
_KEPT = np.array([(3, 8), (128, 64)])  # Of all points, and of each sample; and the same if small.
_LARGEST_CROWN = 700  # Square metres.
_BATCH = 250_000


@dataclass(frozen=True)
class Columns:
    """Column n is `xyz[starts[n] : starts[n + 1]]`, lowest first; a sample from `sampled[n]` on."""

    xyz: Array
    starts: Array
    sampled: Array
    is_small: Array


class LowPoints:
    """Gathers `Columns` from the chunks of a cloud."""

    def __init__(self) -> None:
        self._cells, self._blocks = Cells(), Cells()
        self._block_of, self._is_small = np.empty(0, np.int32), np.empty(0, bool)
        self._levels = np.empty((0, 3))  # The two least z, and the z over which all is sampled.
        self._points = [(np.empty((0, 3)), np.empty(0, np.int32), np.empty(0, np.int8))]

    def add(self, xyz: Array) -> None:
        xyz = for_kernel(finite(xyz), np.float64)
        for start in range(0, len(xyz), _BATCH):
            batch = xyz[start : start + _BATCH]
            numbers, draws = self._number(batch), np.empty(len(batch), np.int8)
            _draw(batch, numbers, self._is_small, self._levels, draws)
            rows = np.flatnonzero(draws >= 0)
            self._points.append((batch.take(rows, axis=0), numbers.take(rows), draws.take(rows)))
            settled, *waiting = (len(numbers) for _, numbers, _ in self._points)
            if sum(waiting) > 2 * max(settled, _BATCH):
                self.columns()

    def columns(self) -> Columns:
        """Those so far, ordered by x and then y."""
        xyz, numbers, draws = map(np.concatenate, zip(*self._points, strict=True))
        self._points.clear()
        order = np.lexsort(self._cells.keys.T[1::-1])
        rows, starts, sampled = _select(xyz, numbers, draws, order, self._is_small, self._levels)
        self._points = [(xyz := xyz.take(rows, axis=0), numbers.take(rows), draws.take(rows))]
        return Columns(xyz, starts, sampled, self._is_small[order])

    def _number(self, xyz: Array) -> Array:
        """(N,) each point's column. Those with few others within about 40 m are small."""
        numbers = self._cells.add(column_keys(xyz, 1.0))
        if len(new := self._cells.keys[len(self._block_of) :]):
            self._levels = np.vstack([self._levels, np.full((len(new), 3), np.inf)])
            self._block_of = np.append(self._block_of, self._blocks.add(new // 16))
            counts = np.bincount(self._block_of, minlength=len(self._blocks) + 1)
            is_small = counts[around(self._blocks, 2)].sum(axis=0) < _LARGEST_CROWN
            self._is_small = is_small.take(self._block_of)
        return numbers


@non_allocating_kernel
def _draw(xyz: Array, numbers: Array, is_small: Array, levels: Array, draws: Array) -> None:
    """The smallest sample that each point is in, with 0 for all points; -1 if it cannot be kept."""
    for i in range(len(xyz)):
        n, z, bits = numbers[i], xyz[i, 2], 0
        for axis in range(3):  # In about millimetres, so that rounding errors do not count.
            bits = (bits ^ (bits >> 32) ^ int(xyz[i, axis] * 997.1 + 0.37)) * 0x2545F4914F6CDD1D
        draw = max(lowest_set_bit((bits >> 40) | 2**22) // 2 - 1, 0)
        least, second, ceiling = levels[n, 0], levels[n, 1], levels[n, 2]
        draws[i] = draw - ((draw == 0) & (z > ceiling))
        z = np.inf if is_small[n] | (z == least) | (z == second) else z
        third, second, least = max(second, z), min(second, max(least, z)), min(least, z)
        levels[n, 0], levels[n, 1] = least, second
        levels[n, 2] = min(ceiling, second if second - least < LAYER_DEPTH else third)


@kernel
def _select(
    xyz: Array, numbers: Array, draws: Array, order: Array, is_small: Array, levels: Array
) -> tuple[Array, Array, Array]:
    """The rows to keep, and the `starts` and `sampled` among them. Lowers the last of `levels`."""
    last, previous = np.full(len(order), -1), np.empty(len(xyz), np.int32)
    for row in range(len(xyz)):  # Chain the rows of each column together.
        n = numbers[row]
        is_wanted = (draws[row] > 0) | (xyz[row, 2] <= levels[n, 2])
        previous[row], last[n] = last[n], row if is_wanted else last[n]
    kept, starts, samples = np.empty_like(previous), np.zeros(len(last) + 1, np.int64), last.copy()
    for column, n in enumerate(order):
        start = starts[column]
        rows, row, end, count, sampled = kept[start:], last[n], 0, 0, 0
        while row >= 0:
            if draws[row] or xyz[row, 2] <= levels[n, 2]:
                at = end
                while at and _is_lower(xyz, row, rows[at - 1]):
                    rows[at], at = rows[at - 1], at - 1
                rows[at], end, count = row, end + 1, count + 1
            row = previous[row]
            if row < 0 or count == 16:
                (end, sampled), count = _thin(xyz, draws, int(is_small[n]), rows[:end]), 0
                levels[n, 2] = min(levels[n, 2], xyz[rows[sampled - 1], 2] if sampled else np.inf)
        starts[column + 1], samples[column] = start + end, start + (sampled or end)
    return kept[: starts[-1]], starts, samples


@non_allocating_kernel
def _thin(xyz: Array, draws: Array, small: int, kept: Array) -> tuple[int, int]:
    """Thin a sorted column in place. Returns where it ends, and where its samples begin, or 0."""
    end, sampled, sample, count, layer = 0, 0, 0, 0, LAYER_POINTS if small else 2
    for row in kept:
        if draws[row] >= sample and (end == 0 or _is_lower(xyz, kept[end - 1], row)):
            kept[end], end, count = row, end + 1, count + 1
            is_layer = sample == 0 and count >= layer
            is_layer = is_layer and xyz[row, 2] - xyz[kept[end - layer], 2] < LAYER_DEPTH
            if is_layer or count == _KEPT[small, min(sample, 1)]:
                sampled, sample, count = sampled or end, sample + 1, 0
    return end, sampled


@non_allocating_kernel
def _is_lower(xyz: Array, i: int, j: int) -> bool:
    if xyz[i, 2] != xyz[j, 2]:
        return xyz[i, 2] < xyz[j, 2]
    return xyz[i, 0] < xyz[j, 0] if xyz[i, 0] != xyz[j, 0] else xyz[i, 1] < xyz[j, 1]
