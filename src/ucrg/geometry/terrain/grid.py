"""Points sorted into the squares of a grid through the origin."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import kernel
from ucrg.geometry.cells import Cells, column_keys, slot_of


class Grid:
    """The occupied squares, as `cells`, and (N,) the number of each point's own, as `squares`."""

    def __init__(self, xyz: Array, size: float) -> None:
        self.size, self.cells = size, Cells(int(len(xyz) / size**2))
        self.squares = self.cells.add(column_keys(xyz, size))
        self.around = cache(partial(around, self.cells))

    def __len__(self) -> int:
        return len(self.cells)

    def counts(self, radius: int, counted: Array | None = None) -> Array:
        """(N,) how many points, of those `counted`, lie within `radius` squares of each one's."""
        counts = np.bincount(self.squares, counted, len(self) + 1)
        return counts[self.around(radius)].sum(axis=0).take(self.squares)

    def least_nearby(self, values: Array, radius: int, rows: Array | slice = slice(None)) -> Array:
        """For each square, the least of `values` at `rows` within `radius` squares; or inf."""
        least = np.full(len(self) + 1, np.inf)
        np.minimum.at(least, self.squares[rows], values[rows])
        return least.take(self.around(radius)).min(axis=0)

    def lowest(self, z: Array, rows: Array | slice = slice(None)) -> Array:
        """For each square, where its least is in `z`, which has a value for each of `rows`."""
        return _lowest_in_each(self.squares[rows], z, len(self))


Grids = Callable[[float], Grid]  # The grid of each size under the same points.
Table = tuple[Array, Array, float]  # A grid for kernels: its keys, an array of squares, its size.


def around(cells: Cells, radius: int, up: int = 0) -> Array:
    """(K, cells) the numbers of those within `radius` of each cell, `up` levels higher; or -1."""
    return _around(cells.slots, cells.keys, radius, up)


@kernel
def _around(slots: Array, keys: Array, radius: int, up: int) -> Array:
    side = 2 * radius + 1
    near = np.empty((side**2, len(keys)), np.int32)
    for step in range(len(near)):
        a, b, m = step // side - radius, step % side - radius, -1
        for n in range(len(keys)):
            x, y, z = keys[n, 0] + a, keys[n, 1] + b, keys[n, 2] + up
            m = min(m + 1, len(keys) - 1)  # Cells are mostly in order, so try the next one first.
            if keys[m, 0] != x or keys[m, 1] != y or keys[m, 2] != z:
                m = slots[slot_of(slots, keys, x, y, z)]
            near[step, n] = m
    return near


@kernel
def _lowest_in_each(squares: Array, z: Array, count: int) -> Array:
    chosen = np.empty(count, np.int64)
    for row in range(len(z)):
        chosen[squares[row]] = row
    for row in range(len(z)):
        best = chosen[squares[row]]
        chosen[squares[row]] = row if z[row] < z[best] else best
    return chosen
