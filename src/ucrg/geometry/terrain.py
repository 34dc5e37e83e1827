"""Height above ground, from the cloud alone.

The lowest point of each square metre is a candidate. From coarse squares to fine, the candidates
that lie near the surface found so far are kept, and planes are fitted through them. Everything is
measured against those planes, so a slope is treated like flat ground. Only the lowest points are
held, and the result does not depend on their order.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ucrg.core.arrays import Array, finite, for_kernel
from ucrg.core.kernels import kernel, leaf, map_spans
from ucrg.geometry.cells import Cells, column_keys, slot_of

_FINEST = 1.0
_SQUARES = (16.0, 8.0, 8.0, 4.0, 4.0, 2.0, 2.0, 1.0, 1.0)


class Terrain:
    """Give it every point with `add`, in any order, and then ask for `height`."""

    REACH = 4 * _SQUARES[0]
    """Metres beyond which points have next to no effect."""

    def __init__(self) -> None:
        self._cells = Cells()
        self._lowest = np.empty((0, 4))  # x, y and z, and the z of the next point up.

    @staticmethod
    def under(xyz: Array) -> "Terrain":
        terrain = Terrain()
        terrain.add(xyz)
        return terrain

    def add(self, xyz: Array) -> None:
        """Take in (N, 3) points."""
        xyz = finite(xyz)
        numbers = self._cells.add(column_keys(xyz, _FINEST))
        if len(self._cells) > len(self._lowest):
            room = np.full((len(self._cells) * 5 // 4 - len(self._lowest), 4), np.inf)
            self._lowest = np.vstack([self._lowest, room])
        _keep_lowest(for_kernel(xyz, np.float64), numbers, self._lowest)

    def essentials(self) -> Array:
        """A few points that, added to another terrain, have the effect of all those added here."""
        return finite(np.vstack([self._lowest[:, :3], self._lowest[:, [0, 1, 3]]]))

    def height(self, xyz: Array) -> Array:
        """(N,) float32 metres above the ground, for points that were added."""
        return self._surface.above(xyz).astype(np.float32)

    @cached_property
    def _surface(self) -> "_Planes":
        keys = self._cells.keys
        lowest = self._lowest[np.lexsort((keys[:, 1], keys[:, 0]))]
        self._cells, self._lowest = Cells(), np.empty((0, 4))
        lowest, backed = lowest[:, :3].copy(), lowest[:, 3] - lowest[:, 2] < 0.3
        surface, rise = None, lowest[:, 2].copy()
        for size in _SQUARES:
            cells = Cells()
            numbers = cells.add(column_keys(lowest, size))
            chosen = _low_in_each(numbers, rise, backed, len(cells))
            seeds = lowest[chosen]
            if surface is None:
                excess = _above_neighbours(cells, seeds)
                kept = excess == 0
            else:
                excess = rise[chosen]
                tolerance = size * np.where(surface.is_guessed(seeds), 1.0, 0.2) + 0.05
                kept = (excess < tolerance) & (backed[chosen] | (excess > -1 - 2 * tolerance))
            # Each of the others leaves a faint stand-in, where the ground was thought to be.
            seeds[~kept, 2] -= excess[~kept]
            surface = _Planes.through(cells, size, seeds, np.where(kept, 1.0, 0.01))
            rise = surface.above(lowest)
        assert surface is not None
        return surface


def _above_neighbours(cells: Cells, seeds: Array) -> Array:
    """How far each seed stands over a neighbour that lies below it at more than 45°; else 0."""
    excess = np.zeros(len(seeds))
    for step in product((-1, 0, 1), (-1, 0, 1), (0,)):
        near = cells.find(cells.keys + step)
        dx, dy, dz = (seeds - seeds[near]).T
        excess = np.where((near >= 0) & (dz > np.hypot(dx, dy) + 1), np.maximum(excess, dz), excess)
    return excess


@dataclass(frozen=True)
class _Planes:
    """A plane for each square: its height at the centre, two slopes, and its seeds' spread."""

    cells: Cells
    size: float
    planes: Array

    @staticmethod
    def through(cells: Cells, size: float, seeds: Array, weights: Array) -> "_Planes":
        planes = np.empty((len(cells), 4))
        table = cells.slots, cells.keys
        map_spans(lambda *span: _fit(*table, size, seeds, weights, planes, *span), len(cells), 4096)
        return _Planes(cells, size, planes)

    def is_guessed(self, xyz: Array) -> Array:
        """(N,) whether the seeds near each point were too few, or too aligned, for a slope."""
        return self.planes[self.cells.find(column_keys(xyz, self.size)), 3] < 0.03

    def above(self, xyz: Array) -> Array:
        xyz, rise = for_kernel(xyz, np.float64), np.empty(len(xyz))
        table = self.cells.slots, self.cells.keys, self.size, self.planes
        map_spans(lambda a, b: _above(*table, xyz[a:b], rise[a:b]), len(xyz))
        return rise


@leaf
def _keep_lowest(xyz: Array, numbers: Array, lowest: Array) -> None:
    for i in range(len(xyz)):
        n = numbers[i]
        lowest[n, 3] = min(lowest[n, 3], max(lowest[n, 2], xyz[i, 2]))
        if (xyz[i, 2], xyz[i, 0], xyz[i, 1]) < (lowest[n, 2], lowest[n, 0], lowest[n, 1]):
            for d in range(3):
                lowest[n, d] = xyz[i, d]


@kernel
def _low_in_each(numbers: Array, rise: Array, backed: Array, count: int) -> Array:
    """Each square's lowest candidate. Among many, up to two lone ones are passed over as noise."""
    three, members = np.full((count, 3), -1), np.zeros(count, np.int64)
    for i in range(len(numbers)):
        n, carried = numbers[i], i
        members[n] += 1
        for rank in range(3):
            if carried >= 0 and (three[n, rank] < 0 or rise[carried] < rise[three[n, rank]]):
                three[n, rank], carried = carried, three[n, rank]
    chosen = np.empty(count, np.int64)
    for n in range(count):
        rank = 0
        while members[n] > 8 and rank < 2 and not backed[three[n, rank]]:
            rank += 1
        chosen[n] = three[n, rank]
    return chosen


@leaf
def _fit(
    slots: Array,
    keys: Array,
    size: float,
    seeds: Array,
    weights: Array,
    planes: Array,
    start: int,
    stop: int,
) -> None:
    """Weighted least squares through the seeds of the nine squares around each."""
    for n in range(start, stop):
        cx, cy, base = (keys[n, 0] + 0.5) * size, (keys[n, 1] + 0.5) * size, seeds[n, 2]
        w0 = wx = wy = wz = xx = xy = yy = xz = yz = 0.0
        for near in range(9):
            m = slots[
                slot_of(slots, keys, keys[n, 0] + near // 3 - 1, keys[n, 1] + near % 3 - 1, 0)
            ]
            if m >= 0:
                x, y, z = (seeds[m, 0] - cx) / size, (seeds[m, 1] - cy) / size, seeds[m, 2] - base
                w = weights[m] / (1 + x * x + y * y) ** 2
                w0, wx, wy, wz = w0 + w, wx + w * x, wy + w * y, wz + w * z
                xx, xy, yy = xx + w * x * x, xy + w * x * y, yy + w * y * y
                xz, yz = xz + w * x * z, yz + w * y * z
        mx, my, mz = wx / w0, wy / w0, wz / w0
        # A little is added to the spread, so that seeds in a line give no slope across it.
        xx, xy, yy = xx / w0 - mx * mx + 0.003, xy / w0 - mx * my, yy / w0 - my * my + 0.003
        xz, yz = xz / w0 - mx * mz, yz / w0 - my * mz
        determinant = xx * yy - xy * xy
        sx, sy = (yy * xz - xy * yz) / determinant, (xx * yz - xy * xz) / determinant
        limit = 1.5 * size / max(np.hypot(sx, sy), 1.5 * size)  # No ground is steeper than 56°.
        sx, sy = sx * limit, sy * limit
        planes[n, 0], planes[n, 1], planes[n, 2] = base + mz - sx * mx - sy * my, sx, sy
        planes[n, 3] = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)


@leaf
def _above(slots: Array, keys: Array, size: float, planes: Array, xyz: Array, rise: Array) -> None:
    """Blend the planes of the four nearest squares, so that the surface has no steps."""
    for i in range(len(xyz)):
        u, v = xyz[i, 0] / size - 0.5, xyz[i, 1] / size - 0.5
        left, near = int(np.floor(u)), int(np.floor(v))
        ground = total = 0.0
        for corner in range(4):
            a, b = left + corner // 2, near + corner % 2
            n = slots[slot_of(slots, keys, a, b, 0)]
            if n >= 0:
                w = (1 - abs(u - a)) * (1 - abs(v - b))
                ground += w * (planes[n, 0] + planes[n, 1] * (u - a) + planes[n, 2] * (v - b))
                total += w
        rise[i] = xyz[i, 2] - ground / total if total > 0 else 0.0
