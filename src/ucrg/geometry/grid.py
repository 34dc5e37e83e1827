"""Points sorted into the squares of a grid through the origin."""

from itertools import product

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import kernel
from ucrg.geometry.cells import Cells, column_keys


def squares_under(xyz: Array, size: float) -> tuple[Cells, Array]:
    """The occupied squares, and (N,) the number of each point's own."""
    cells = Cells()
    return cells, cells.add(column_keys(xyz, size))


def around(cells: Cells, radius: int, up: int = 0, of: Array | None = None) -> Array:
    """(K, cells) the numbers of those within `radius` of each cell, `up` levels higher; or -1.

    `of` names the cells, if not all.
    """
    steps, keys = range(-radius, radius + 1), cells.keys if of is None else cells.keys[of]
    return np.array([cells.find(keys + step) for step in product(steps, steps, [up])])


def counts_around(xyz: Array, size: float, radius: int, counted: Array | None = None) -> Array:
    """(N,) how many points, of those `counted`, lie within `radius` squares of each point's own."""
    cells, squares = squares_under(xyz, size)
    counts = np.bincount(squares, counted, len(cells) + 1)
    return counts[around(cells, radius)].sum(axis=0)[squares]


@kernel
def lowest_in_each(squares: Array, z: Array, count: int) -> Array:
    """(count,) the row with the least `z` among those of each square."""
    chosen = np.empty(count, np.int64)
    for row in range(len(z)):
        chosen[squares[row]] = row
    for row in range(len(z)):
        if z[row] < z[chosen[squares[row]]]:
            chosen[squares[row]] = row
    return chosen
