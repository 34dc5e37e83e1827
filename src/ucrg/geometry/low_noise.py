"""Finds the points that lie under the ground.

Being low and alone proves nothing, for so is a true return under a canopy. A point is noise if it
lies under a sheet, a smooth surface through the low points around it; or, by a single tree, under
the foot of the stem.
"""

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import kernel, leaf
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.columns import LAYER_POINTS, Columns
from ucrg.geometry.grid import around, counts_around, lowest_in_each, squares_under
from ucrg.geometry.sheets import Sheets

_LARGEST_CROWN = 700  # Square metres.


def lowest_real(columns: Columns) -> tuple[Array, Array]:
    """For each column, its lowest row that is not noise, or -1; and its sheet's slopes, or NaN."""
    xyz, ends = columns.xyz, columns.starts[1:]
    first, slopes = columns.starts[:-1].copy(), np.full((len(ends), 2), np.nan)
    places, feet = xyz.take(first, axis=0), _stem_feet(columns)

    def sift(cells: Cells, squares: Array, size: float, rows: Array, depth: float) -> bool:
        """Pass over what lies under the sheets through `rows`; return whether anything did."""
        z = np.where((rows >= 0) & (rows < ends), xyz[:, 2].take(rows, mode="clip"), np.inf)
        chosen = lowest_in_each(squares, z, len(cells))
        seeds = np.column_stack([xyz[:, :2].take(rows[chosen], axis=0, mode="clip"), z[chosen]])
        sheets = Sheets.through(cells, size, seeds)
        if rows is first:
            new = sheets.holds_seed & np.isnan(slopes[chosen, 0]) & (size <= 4)
            slopes[chosen[new]] = sheets.planes[new, 1:]
        sure = sheets.pit_depth if rows is first else np.full(len(cells), depth)
        # The underside of a crown can pass for a rough sheet.
        is_rough = (sheets.share < 0.6) | (size > 1)
        spared = is_rough[squares] & (feet < sheets.planes[squares, 0] - 4)
        before = first.copy()
        _pass_over(xyz, first, ends, squares, spared, cells.keys, size, sheets.planes, depth, sure)
        slopes[first > before] = np.nan
        return bool((first > before).any())

    for size in (1.0, 2.0, 4.0, 8.0):
        grid = *squares_under(places, size), size
        # Where noise is in most columns, only their denser points show the ground.
        if size <= 2 and (columns.layers > first).any():
            sift(*grid, columns.layers, size / 4)
        if size == 1:
            sift(*grid, _backed(xyz, first, ends), 1.5)
        for _ in range(3):
            if not sift(*grid, first, size / 4):
                break

    if (feet < np.inf).any():
        first = _above_stem_feet(columns, first, feet, ~np.isnan(slopes[:, 0]))
    return np.where(first < ends, first, -1), slopes


def _above_stem_feet(columns: Columns, first: Array, feet: Array, on_sheet: Array) -> Array:
    """`first`, moved past what lies under the lowest foot, where no sheet is lower than that."""
    xyz, starts, ends = columns.xyz, columns.starts[:-1], columns.starts[1:]
    cells, squares = squares_under(xyz[starts], 16.0)
    z = np.where(first < ends, xyz[:, 2].take(first, mode="clip"), np.inf)
    lowest = np.full((2, len(cells) + 1), np.inf)
    np.minimum.at(lowest[0], squares, np.maximum(feet, z))
    np.minimum.at(lowest[1], squares[on_sheet], z[on_sheet])
    foot, sheet = lowest[:, around(cells, 2)].min(axis=1)
    least = np.where(foot < sheet, foot - 1.5, -np.inf)[squares]
    is_under = xyz[:, 2] < np.repeat(least, ends - starts)
    return np.maximum(first, starts + np.add.reduceat(is_under, starts, dtype=int))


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


@leaf
def _pass_over(
    xyz: Array,
    first: Array,
    ends: Array,
    squares: Array,
    spared: Array,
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
