"""Finds the points that lie under the ground.

Being low and alone proves nothing, for so is a true return under a canopy. A point is noise if it
lies under a sheet, a smooth surface through the low points around it; or, by a single tree, under
the foot of the stem.
"""

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import kernel, non_allocating_kernel
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.columns import LAYER_POINTS, Columns
from ucrg.geometry.grid import around, counts_around, lowest_in_each, squares_under
from ucrg.geometry.sheets import Sheets

_LARGEST_CROWN = 700  # Square metres.


def lowest_real(columns: Columns) -> tuple[Array, Array]:
    """For each column, its lowest row that is not noise, or -1; and its sheet's slopes, or NaN."""
    sieve = _Sieve(columns)
    for size in (1.0, 2.0, 4.0, 8.0):
        sieve.use_squares(size)
        # Where noise is in most columns, only their denser points show the ground.
        if size <= 2:
            sieve.under_sheets_of(columns.layers, size / 4)
        if size == 1:
            sieve.under_sheets_of(_backed(columns.xyz, sieve.first, columns.starts[1:]), 1.5)
        has_sheet = sieve.under_sheets_of_the_lowest()
    for _ in range(2):  # Under a closed canopy, noise may be nearly as common as ground.
        sieve.under_sheets_of(sieve.second_lowest(), 3.0, ~has_sheet)
        sieve.under_sheets_of_the_lowest()
    sieve.under_stem_feet()
    return np.where(sieve.first < columns.starts[1:], sieve.first, -1), sieve.slopes


class _Sieve:
    """Each `under_` method moves `first`, the lowest row left in each column, past some noise."""

    def __init__(self, columns: Columns) -> None:
        self._xyz, self._starts, self._ends = columns.xyz, columns.starts[:-1], columns.starts[1:]
        self._places, self._feet = columns.xyz[self._starts], _stem_feet(columns)
        self.first = self._starts.copy()
        self.slopes = np.full((len(self.first), 2), np.nan)

    def use_squares(self, size: float) -> None:
        self._size = size
        self._cells, self._squares = squares_under(self._places, size)
        # The underside of a crown can pass for a sheet, though not over much of its area.
        self._tree_feet = self._feet
        if (self._feet < np.inf).any():
            smooth = counts_around(self._places, 16.0, 2, ~np.isnan(self.slopes[:, 0]))
            self._tree_feet = np.where(
                smooth < counts_around(self._places, 16.0, 2) / 4, self._feet, np.inf
            )

    def second_lowest(self) -> Array:
        """`first`, without the lowest in each square."""
        rows = self.first.copy()
        rows[lowest_in_each(self._squares, self._z(rows), len(self._cells))] = -1
        return rows

    def under_sheets_of(self, rows: Array, depth: float, tried: Array | None = None) -> None:
        """All that is `depth` under the sheets through `rows`, around the columns `tried`."""
        if tried is None:
            tried = (rows >= 0) & (self._z(rows) > self._z(self.first) + depth)
        self._under(self._sheets(rows, self._squares[tried])[0], depth, depth)

    def under_sheets_of_the_lowest(self) -> Array:
        """Also fills in `slopes`. Returns whether each column's square has a sheet."""
        tried, has_sheet = np.arange(len(self._cells)), np.zeros(len(self._cells), bool)
        for _ in range(3):
            sheets, chosen = self._sheets(self.first, tried)
            new = sheets.holds_seed & np.isnan(self.slopes[chosen, 0]) & (self._size <= 4)
            self.slopes[chosen[new]] = sheets.planes[new, 1:]
            has_sheet |= sheets.share > 0
            changed = self._squares[self._under(sheets, self._size / 4, sheets.pit_depth)]
            if not len(changed):
                break
            tried = (near := around(self._cells, 1, of=changed))[near >= 0]
        return has_sheet[self._squares]

    def under_stem_feet(self) -> None:
        """All that is under the lowest foot nearby, unless a sheet is lower than that."""
        if (self._feet == np.inf).all():
            return
        cells, squares = squares_under(self._places, 16.0)
        z, lowest = self._z(self.first), np.full((2, len(cells) + 1), np.inf)
        np.minimum.at(lowest[0], squares, np.maximum(self._feet, z))
        np.minimum.at(lowest[1], squares, np.where(np.isnan(self.slopes[:, 0]), np.inf, z))
        foot, sheet = lowest[:, around(cells, 2)].min(axis=1)
        least = np.where(foot < sheet, foot - 1.5, -np.inf)[squares]
        is_under = self._xyz[:, 2] < np.repeat(least, self._ends - self._starts)
        counts = np.add.reduceat(is_under, self._starts, dtype=int)
        self.first = np.maximum(self.first, self._starts + counts)

    def _z(self, rows: Array) -> Array:
        """The z of a row of each column; inf where that is -1 or past its end."""
        is_there = (rows >= 0) & (rows < self._ends)
        return np.where(is_there, self._xyz[np.where(is_there, rows, 0), 2], np.inf)

    def _sheets(self, rows: Array, tried: Array) -> tuple[Sheets, Array]:
        """Through the lowest of `rows` in each square; and the columns that those are in."""
        z = self._z(rows)
        chosen = lowest_in_each(self._squares, z, len(self._cells))
        seeds = self._xyz.take(rows[chosen], axis=0, mode="clip")
        seeds[:, 2] = z[chosen]
        tried = np.flatnonzero(np.bincount(tried))
        return Sheets.through(self._cells, self._size, seeds, tried), chosen

    def _under(self, sheets: Sheets, depth: float, sure: float | Array) -> Array:
        """Returns which columns had any noise."""
        squares, before = self._squares, self.first.copy()
        is_rough = (sheets.share < 0.6) | (self._size > 1)
        spared = is_rough[squares] & (self._tree_feet < sheets.planes[squares, 0] - 4)
        grid = squares, self._cells.keys, self._size, sheets.planes
        sure = np.full(len(self._cells), sure)
        _pass_over(self._xyz, self.first, self._ends, spared, *grid, depth, sure)
        self.slopes[self.first > before] = np.nan
        return self.first > before


def _stem_feet(columns: Columns) -> Array:
    """For each column of a small cloud, the lowest z from which dense points go on up; or inf."""
    counts, feet = np.diff(columns.starts), np.full(len(columns.layers), np.inf)
    is_small = counts_around(columns.xyz[columns.starts[:-1]], 16.0, 2) < _LARGEST_CROWN
    rows = np.flatnonzero(np.repeat(is_small, counts))
    owners = np.repeat(np.flatnonzero(is_small), counts[is_small])
    voxels = Cells()
    numbers = voxels.add(cell_keys(columns.xyz[rows], 1.0))
    is_foot = np.bincount(numbers)[numbers] >= LAYER_POINTS
    is_foot |= (columns.layers[owners] >= 0) & (rows >= columns.layers[owners])
    for up in (1, 2, 3):
        is_foot &= around(voxels, 1, up).max(axis=0)[numbers] >= 0
    np.minimum.at(feet, owners[is_foot], columns.xyz[rows[is_foot], 2])
    return feet


@kernel
def _backed(xyz: Array, first: Array, ends: Array) -> Array:
    """Each column's lowest row that has two others close above it, or -1."""
    rows = np.empty(len(first), np.int64)
    for n in range(len(first)):
        rows[n] = -1
        for row in range(first[n], ends[n] - 2):
            if xyz[row + 2, 2] - xyz[row, 2] < 0.5:
                rows[n] = row
                break
    return rows


@non_allocating_kernel
def _pass_over(
    xyz: Array,
    first: Array,
    ends: Array,
    spared: Array,
    squares: Array,
    keys: Array,
    size: float,
    planes: Array,
    depth: float,
    sure: Array,
) -> None:
    """Move `first` past points `sure` metres under a sheet, or `depth` under a point on it."""
    for n in range(len(first)):
        s, start = squares[n], first[n]
        if spared[n] or np.isnan(planes[s, 0]):
            continue
        cx, cy = (keys[s, 0] + 0.5) * size, (keys[s, 1] + 0.5) * size
        for row in range(start, ends[n]):
            x, y, z = xyz[row, 0] - cx, xyz[row, 1] - cy, xyz[row, 2] - planes[s, 0]
            rise = z - planes[s, 1] * x - planes[s, 2] * y
            if rise < -sure[s]:
                first[n] = row + 1
            elif rise >= -depth:
                if row > start and rise < depth and xyz[row, 2] - xyz[row - 1, 2] > size / 10:
                    first[n] = row
                break
