"""Height above ground, from the cloud alone.

The lowest point of each square metre is a candidate, once low noise and roofs are set aside. From
coarse squares to fine, the candidates that lie near the surface found so far are kept, and planes
are fitted through them. Everything is measured against those planes, so a slope is treated like
flat ground. Only low points are held, and the result does not depend on their order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ucrg.core.arrays import Array
from ucrg.geometry.cells import Cells
from ucrg.geometry.columns import Columns, LowPoints
from ucrg.geometry.grid import around, counts_around, lowest_in_each, squares_under
from ucrg.geometry.low_noise import lowest_real
from ucrg.geometry.planes import STEEPEST, Planes
from ucrg.geometry.roofs import roofs_and_ground

_COARSEST = 32.0
_SQUARES = (16.0, 8.0, 4.0, 2.0, 1.0)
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

    def height(self, xyz: Array) -> Array:
        """(N,) float32 metres above the ground, for points that were added."""
        return self._surface.above(xyz).astype(np.float32)

    @cached_property
    def _surface(self) -> Planes:
        candidates, self._low = _Candidates.of(self._low.columns()), LowPoints()
        surface = _first_surface(candidates)
        for size in _SQUARES:
            grid = squares_under(candidates.xyz, size)
            for _ in range(3 if size >= 4 else 2):
                surface = _refined(surface, candidates, size, *grid)
        return surface


@dataclass(frozen=True)
class _Candidates:
    """A point for each square metre, and what its surroundings say of it."""

    xyz: Array
    may_be_ground: Array
    is_ground: Array
    is_smooth: Array

    @staticmethod
    def of(columns: Columns) -> "_Candidates":
        rows, slopes = lowest_real(columns)
        real = rows >= 0
        xyz = columns.xyz[np.where(real, rows, columns.starts[:-1])]
        is_roof, is_ground = np.zeros((2, len(xyz)), bool)
        is_roof[real], is_ground[real] = roofs_and_ground(xyz[real], slopes[real])
        return _Candidates(
            xyz, real & ~is_roof & ~_are_strays(xyz), is_ground, ~np.isnan(slopes[:, 0])
        )

    def lowest(self, z: Array, size: float, cells: Cells, squares: Array) -> Array:
        """The row of each square's seed. Large squares, which may hold noise that was missed,
        prefer known ground.
        """
        rank = 1.0 * ~self.may_be_ground - (self.is_ground & (size >= 8))
        return lowest_in_each(squares, z + 1e6 * rank, len(cells))


def _are_strays(xyz: Array) -> Array:
    """(N,) whether each point is nearly alone, where the cloud nearby is far from sparse."""
    counts = counts_around(xyz, 4.0, 1)
    cells, squares = squares_under(xyz, _COARSEST)
    most = np.zeros(len(cells) + 1)
    np.maximum.at(most, squares, counts)
    return (counts <= 4) & (most[around(cells, 2)].max(axis=0)[squares] >= 20)


def _first_surface(candidates: _Candidates) -> Planes:
    """Through the lowest in each square, except those that stand too steeply over a neighbour."""
    cells, squares = squares_under(candidates.xyz, _COARSEST)
    chosen = candidates.lowest(candidates.xyz[:, 2], _COARSEST, cells, squares)
    seeds, usable = candidates.xyz[chosen], candidates.may_be_ground[chosen]
    near = around(cells, 1)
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
    return Planes.through(cells, _COARSEST, seeds, weights)


def _refined(
    surface: Planes, candidates: _Candidates, size: float, cells: Cells, squares: Array
) -> Planes:
    """Through the lowest in each square, where that is near `surface` or known to be ground."""
    rise = surface.above(candidates.xyz)
    chosen = candidates.lowest(rise, size, cells, squares)
    seeds, rise, is_smooth = candidates.xyz[chosen], rise[chosen], candidates.is_smooth[chosen]
    is_guessed, misfit = surface.doubts(seeds)
    slope = np.where(is_guessed & is_smooth, STEEPEST, 0.3 if size >= 4 else 0.2)
    tolerance = slope * size + 1.25 * misfit + 0.05
    kept = candidates.may_be_ground[chosen] & (rise < tolerance) & (rise > -1 - 2 * tolerance)
    if size >= 4:  # Seeds of large squares may lie close together, and must then agree.
        near = around(cells, 1)
        distance = np.hypot(*(seeds - seeds[near]).T[:2]).T
        stands_out = rise - rise[near] > 0.3 * distance + 0.3 + misfit
        kept &= is_smooth | ~(stands_out & (near >= 0) & kept[near]).any(axis=0)
    kept |= candidates.is_ground[chosen]
    # Each of the others leaves a faint stand-in, where the ground was thought to be.
    seeds[~kept, 2] -= rise[~kept]
    return Planes.through(cells, size, seeds, np.where(kept, 1.0, _FAINT))
