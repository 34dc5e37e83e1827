"""Finds the points that lie under the ground.

Being low and alone proves nothing, for so is a true return under a canopy. A point is noise if it
lies under a sheet, a smooth surface through the low points around it; or, by a single tree, under
the foot of the stem.
"""

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import kernel, non_allocating_kernel
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.terrain.columns import LAYER_DEPTH, LAYER_POINTS, Columns
from ucrg.geometry.terrain.grid import Grid, Grids, Table, around
from ucrg.geometry.terrain.sheets import Sheets


def lowest_real(columns: Columns, grids: Grids) -> tuple[Array, Array]:
    """For each column, its lowest row that is not noise, or -1; and its sheet's slopes, or NaN."""
    layers = _layers(columns)
    sieve = _Sieve(columns, _stem_feet(columns, layers), grids(16.0))
    for size in (1.0, 2.0, 4.0, 8.0):
        sieve.use_grid(grids(size))
        # Where noise is in most columns, only their denser points show the ground.
        if size <= 2:
            sieve.under_sheets_of(layers, size / 4)
        if size == 1:
            sieve.under_sheets_of(_dense(columns.xyz, sieve.first, columns.starts[1:], 3, 0.5), 1.5)
        has_sheet = sieve.under_sheets_of_the_lowest()
    for _ in range(2):  # Under a closed canopy, noise may be nearly as common as ground.
        sieve.under_sheets_of(sieve.second_lowest(), 3.0, ~has_sheet)
        sieve.under_sheets_of_the_lowest()
    sieve.under_stem_feet()
    return np.where(sieve.first < columns.starts[1:], sieve.first, -1), sieve.slopes


class _Sieve:
    """Each `under_` method moves `first`, the lowest row left in each column, past some noise."""

    def __init__(self, columns: Columns, feet: Array, blocks: Grid) -> None:
        self._xyz, self._starts, self._ends = columns.xyz, columns.starts[:-1], columns.starts[1:]
        self._levels, self._feet, self._blocks = np.append(self._xyz[:, 2], np.inf), feet, blocks
        self.first, self.slopes = self._starts.copy(), np.full((len(feet), 2), np.nan)

    def use_grid(self, grid: Grid) -> None:
        self._grid, self._tree_feet = grid, self._feet
        # The underside of a crown can pass for a sheet, though not over most of its area.
        if (self._feet < np.inf).any():
            smooth = self._blocks.counts(2, ~np.isnan(self.slopes[:, 0]))
            self._tree_feet = np.where(smooth < self._blocks.counts(2) / 2, self._feet, np.inf)

    def second_lowest(self) -> Array:
        """`first`, without the lowest in each square."""
        rows = self.first.copy()
        rows[self._grid.lowest(self._z(rows))] = -1
        return rows

    def under_sheets_of(self, rows: Array, depth: float, tried: Array | None = None) -> None:
        """All that is `depth` under the sheets through `rows`, around the columns `tried`."""
        if tried is None:
            tried = (rows >= 0) & (self._z(rows) > self._z(self.first) + depth)
        self._under(self._sheets(rows, self._grid.squares[tried])[0], depth, depth)

    def under_sheets_of_the_lowest(self) -> Array:
        """Also fills in `slopes`. Returns whether each column's square has a sheet."""
        grid = self._grid
        tried, has_sheet = np.arange(len(grid)), np.zeros(len(grid), bool)
        for _ in range(3):
            sheets, chosen = self._sheets(self.first, tried)
            new = np.flatnonzero(sheets.holds_seed & (grid.size <= 4))
            new = new[np.isnan(self.slopes[chosen[new], 0])]
            self.slopes[chosen[new]] = sheets.planes[1:].take(new, axis=1).T
            has_sheet |= sheets.share > 0
            changed = grid.squares[self._under(sheets, grid.size / 4, sheets.pit_depth)]
            if not len(changed):
                break
            tried = (near := grid.around(1)[:, changed])[near >= 0]
        return has_sheet.take(grid.squares)

    def under_stem_feet(self) -> None:
        """All that is under the lowest foot nearby, unless a sheet is lower than that."""
        if (self._feet == np.inf).all():
            return
        z, squares = self._z(self.first), self._blocks.squares
        foot = self._blocks.least_nearby(np.maximum(self._feet, z), 2)
        sheet = self._blocks.least_nearby(z, 2, ~np.isnan(self.slopes[:, 0]))
        self.slopes[(foot < sheet - 4)[squares]] = np.nan  # Those sheets are a crown's.
        least = np.where(foot < sheet, foot - 1.5, -np.inf)[squares]
        is_under = self._xyz[:, 2] < np.repeat(least, self._ends - self._starts)
        counts = np.add.reduceat(is_under, self._starts, dtype=int)
        self.first = np.maximum(self.first, self._starts + counts)

    def _z(self, rows: Array) -> Array:
        """The z of a row of each column; inf where that is -1 or past its end."""
        return self._levels.take(np.where(rows < self._ends, rows, -1))

    def _sheets(self, rows: Array, tried: Array) -> tuple[Sheets, Array]:
        """Through the lowest of `rows` in each square; and the columns that those are in."""
        chosen = self._grid.lowest(z := self._z(rows))
        seeds = self._xyz.take(rows[chosen], axis=0, mode="clip")
        seeds[:, 2] = z[chosen]
        return Sheets.through(self._grid, seeds, np.flatnonzero(np.bincount(tried) > 0)), chosen

    def _under(self, sheets: Sheets, depth: float, sure: float | Array) -> Array:
        """Returns the columns that had any noise."""
        grid, before = self._grid, self.first.copy()
        # A column is spared if it holds the foot of a stem, far under a rough sheet.
        is_rough = (sheets.share < 0.6) | (grid.size > 1)
        spared_under = sheets.planes[0] - np.where(is_rough, 4, np.inf)
        ends = np.where(self._tree_feet >= spared_under.take(grid.squares), self._ends, 0)
        table, sure = (grid.cells.keys, grid.squares, grid.size), np.full(len(grid), sure)
        _pass_over(self._xyz, (self.first, ends), table, sheets.planes, depth, sure)
        self.slopes[changed := np.flatnonzero(self.first > before)] = np.nan
        return changed


def _layers(columns: Columns) -> Array:
    """The row at which each column's lowest dense layer begins, or -1."""
    xyz, starts, sampled = columns.xyz, columns.starts, columns.sampled
    of_all = _dense(xyz, starts[:-1], sampled, LAYER_POINTS, LAYER_DEPTH)
    return np.where(columns.is_small, of_all, _dense(xyz, starts[:-1], starts[1:], 3, LAYER_DEPTH))


def _stem_feet(columns: Columns, layers: Array) -> Array:
    """For each column of a small cloud, the lowest z from which dense points go on up; or inf."""
    counts, feet, voxels = np.diff(columns.starts), np.full(len(layers), np.inf), Cells()
    rows = np.flatnonzero(np.repeat(columns.is_small, counts))
    owners = np.searchsorted(columns.starts, rows, side="right") - 1
    numbers = voxels.add(cell_keys(columns.xyz[rows], 1.0))
    is_foot = np.bincount(numbers)[numbers] >= LAYER_POINTS
    is_foot |= (layers[owners] >= 0) & (rows >= layers[owners])
    for up in (1, 2, 3):
        is_foot &= around(voxels, 1, up).max(axis=0)[numbers] >= 0
    np.minimum.at(feet, owners[is_foot], columns.xyz[rows[is_foot], 2])
    return feet


@kernel
def _dense(xyz: Array, first: Array, ends: Array, count: int, depth: float) -> Array:
    """Each column's lowest row from which `count` points lie within `depth`, or -1."""
    rows = np.full(len(first), -1)
    for n in range(len(first)):
        for row in range(first[n], ends[n] - count + 1):
            if xyz[row + count - 1, 2] - xyz[row, 2] < depth:
                rows[n] = row
                break
    return rows


@non_allocating_kernel
def _pass_over(
    xyz: Array, rows: tuple[Array, Array], grid: Table, planes: Array, depth: float, sure: Array
) -> None:
    """Move `first` past points `sure` metres under a sheet, or `depth` under a point on it."""
    (first, ends), (keys, squares, size) = rows, grid
    for n in range(len(first)):
        s, start = squares[n], first[n]
        cx, cy = (keys[s, 0] + 0.5) * size, (keys[s, 1] + 0.5) * size
        for row in range(start, ends[n]):
            x, y, z = xyz[row, 0] - cx, xyz[row, 1] - cy, xyz[row, 2] - planes[0, s]
            rise = z - planes[1, s] * x - planes[2, s] * y
            if rise < -sure[s]:
                first[n] = row + 1
            elif rise >= -depth:
                if row > start and rise < depth and xyz[row, 2] - xyz[row - 1, 2] > size / 10:
                    first[n] = row
                break
