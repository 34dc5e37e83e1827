"""Height above ground, from the cloud alone.

The lowest point of each square metre is a candidate, once low noise and roofs are set aside. From
coarse squares to fine, the candidates that lie near the surface found so far are kept, and planes
are fitted through them. Everything is measured against those planes, so a slope is treated like
flat ground. Only low points are held, and the result does not depend on their order.
"""

from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from ucrg.core.arrays import Array
from ucrg.geometry.terrain.columns import Columns, LowPoints
from ucrg.geometry.terrain.grid import Grid, Grids
from ucrg.geometry.terrain.low_noise import lowest_real
from ucrg.geometry.terrain.planes import STEEPEST, Planes
from ucrg.geometry.terrain.roofs import roofs_and_ground

_COARSEST = 32.0
_SQUARES = (16.0, 16.0, 16.0, 8.0, 8.0, 8.0, 4.0, 4.0, 4.0, 2.0, 2.0, 1.0)
_FAINT = 0.01


class Terrain:
    """Give it every point with `add`, in any order, and then ask for `height`."""

    REACH = 3 * _COARSEST
    """Metres beyond which points have next to no effect."""

    def __init__(self) -> None:
        self._low = LowPoints()

    @staticmethod
    def under(xyz: Array) -> "Terrain":
        terrain = Terrain()
        terrain.add(xyz)
        return terrain

    def add(self, xyz: Array) -> None:
        """Take in (N, 3) points."""
        self._low.add(xyz)

    def low_points(self) -> Array:
        """The points that, added to another terrain, have the effect of all those added here."""
        return self._low.columns().xyz

    def fit(self) -> None:
        """Do now what the first `height` would, so that threads can share the result."""
        self._surface.grid.around(1)

    def height(self, xyz: Array) -> Array:
        """(N,) float32 metres above the ground, for points that were added."""
        return self._surface.above(xyz).astype(np.float32)

    @cached_property
    def _surface(self) -> Planes:
        columns, self._low = self._low.columns(), LowPoints()
        grids = cache(partial(Grid, columns.xyz.take(columns.starts[:-1], axis=0)))
        every = _Candidates.of(columns, grids)
        few = every.take(every.lowest(every.xyz[:, 2], grids(2.0)))  # Enough for large squares.
        surface = _first_surface(few, grids(_COARSEST))
        for size in _SQUARES:
            surface = _refined(surface, few if size >= 4 else every, grids(size))
        surface.grid.around.cache_clear()  # Heights need only a small part of it.
        return surface


@dataclass(frozen=True)
class _Candidates:
    """A point for each square metre, and what its surroundings say of it."""

    columns: Array  # The number of each one's square metre.
    xyz: Array
    may_be_ground: Array
    is_ground: Array
    is_smooth: Array

    @staticmethod
    def of(columns: Columns, grids: Grids) -> "_Candidates":
        rows, slopes = lowest_real(columns, grids)
        real = rows >= 0
        xyz = columns.xyz.take(np.where(real, rows, columns.starts[:-1]), axis=0)
        is_roof, is_ground = roofs_and_ground(np.where(real[:, None], xyz, np.nan), slopes, grids)
        may_be_ground = real & ~is_roof & ~_are_strays(grids)
        is_smooth = ~np.isnan(slopes[:, 0])
        return _Candidates(np.arange(len(xyz)), xyz, may_be_ground, is_ground, is_smooth)

    def take(self, rows: Array) -> "_Candidates":
        return _Candidates(*(values.take(rows, axis=0) for values in vars(self).values()))

    def lowest(self, z: Array, grid: Grid) -> Array:
        """The row of each square's seed. Large squares may hold missed noise, so prefer ground."""
        rank = 1.0 * ~self.may_be_ground - (self.is_ground & (grid.size >= 8))
        return grid.lowest(z + 1e6 * rank, self.columns)


def _are_strays(grids: Grids) -> Array:
    """(N,) whether each point is nearly alone, where the cloud nearby is far from sparse."""
    counts, blocks = grids(4.0).counts(1), grids(_COARSEST)
    most = -blocks.least_nearby(-counts.astype(float), 2)
    return (counts <= 4) & (most >= 20).take(blocks.squares)


def _first_surface(candidates: _Candidates, grid: Grid) -> Planes:
    """Through the lowest in each square, except those that stand too steeply over a neighbour."""
    chosen = candidates.take(candidates.lowest(candidates.xyz[:, 2], grid))
    seeds, usable, near = chosen.xyz, chosen.may_be_ground, grid.around(1)
    # A square with only a roof or noise takes the level of those around it.
    z = np.append(np.where(usable, seeds[:, 2], np.inf), np.inf)
    for _ in range(2):
        z[:-1] = np.where(z[:-1] < np.inf, z[:-1], z[near].min(axis=0))
    seeds[:, 2] = np.where(z[:-1] < np.inf, z[:-1], seeds[:, 2])
    dx, dy, dz = (seeds - seeds[near]).T
    too_steep = ((near >= 0) & usable[near]).T & (dz > STEEPEST * np.hypot(dx, dy) + 1)
    excess = np.where(too_steep, dz, 0).max(axis=1)
    seeds[:, 2] -= excess
    weights = np.where(excess > 0, _FAINT, 1) * np.where(usable, 1, _FAINT**3)
    return Planes.through(grid, seeds, weights)


def _refined(surface: Planes, candidates: _Candidates, grid: Grid) -> Planes:
    """Through the lowest in each square, where that is near `surface` or known to be ground."""
    rise, size = surface.above(candidates.xyz), grid.size
    seeds, rise = candidates.take(rows := candidates.lowest(rise, grid)), rise.take(rows)
    spread, misfit = surface.planes.take(surface.grid.squares.take(seeds.columns), axis=0).T[3:]
    # Where the seeds so far were too few for a slope, smooth ground may have any.
    slope = np.where((spread < 0.03) & seeds.is_smooth, STEEPEST, 0.3 if size >= 4 else 0.2)
    tolerance = slope * size + 1.25 * misfit + 0.05
    kept = seeds.may_be_ground & (rise < tolerance) & (rise > -1 - 2 * tolerance)
    if size >= 4:  # Seeds of large squares may lie close together, and must then agree.
        near = grid.around(1)
        distance = np.sqrt(sum((axis - axis.take(near)) ** 2 for axis in seeds.xyz.T[:2]))
        stands_out = rise - rise.take(near) > 0.3 * distance + 0.3 + misfit
        kept &= seeds.is_smooth | ~(stands_out & (near >= 0) & kept.take(near)).any(axis=0)
    kept |= seeds.is_ground
    # Each of the others leaves a faint stand-in, where the ground was thought to be.
    seeds.xyz[:, 2] -= np.where(kept, 0, rise)
    return Planes.through(grid, seeds.xyz, np.where(kept, 1.0, _FAINT))
