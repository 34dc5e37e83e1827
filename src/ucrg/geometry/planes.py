"""A surface made of a plane for each square of a grid."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import map_spans, non_allocating_kernel
from ucrg.geometry.cells import Cells, column_keys, slot_of

STEEPEST = 1.4
"""The slope of the steepest ground: 54°."""


@dataclass(frozen=True)
class Planes:
    """A plane for each square: its height at the centre, two slopes, its seeds' spread across
    their narrowest direction, and their misfit.
    """

    cells: Cells
    size: float
    planes: Array

    @staticmethod
    def through(cells: Cells, size: float, seeds: Array, weights: Array) -> "Planes":
        planes = np.empty((len(cells), 5))
        table = cells.slots, cells.keys
        map_spans(lambda *span: _fit(*table, size, seeds, weights, planes, *span), len(cells), 4096)
        return Planes(cells, size, planes)

    def doubts(self, xyz: Array) -> tuple[Array, Array]:
        """(N,) whether the seeds near each point were too few for a slope, and their misfit."""
        planes = self.planes[self.cells.find(column_keys(xyz, self.size))]
        return planes[:, 3] < 0.03, planes[:, 4]

    def above(self, xyz: Array) -> Array:
        xyz, rise = for_kernel(xyz, np.float64), np.empty(len(xyz))
        table = self.cells.slots, self.cells.keys, self.size, self.planes
        map_spans(lambda a, b: _above(*table, xyz[a:b], rise[a:b]), len(xyz))
        return rise


@non_allocating_kernel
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
        w0 = wx = wy = wz = xx = xy = yy = xz = yz = zz = 0.0
        for near in range(9):
            m = slots[
                slot_of(slots, keys, keys[n, 0] + near // 3 - 1, keys[n, 1] + near % 3 - 1, 0)
            ]
            if m >= 0:
                x, y, z = (seeds[m, 0] - cx) / size, (seeds[m, 1] - cy) / size, seeds[m, 2] - base
                w = weights[m] / (1 + x * x + y * y) ** 2
                w0, wx, wy, wz = w0 + w, wx + w * x, wy + w * y, wz + w * z
                xx, xy, yy = xx + w * x * x, xy + w * x * y, yy + w * y * y
                xz, yz, zz = xz + w * x * z, yz + w * y * z, zz + w * z * z
        mx, my, mz = wx / w0, wy / w0, wz / w0
        # A little is added to the spread, so that seeds in a line give no slope across it.
        xx, xy, yy = xx / w0 - mx * mx + 0.003, xy / w0 - mx * my, yy / w0 - my * my + 0.003
        xz, yz = xz / w0 - mx * mz, yz / w0 - my * mz
        determinant = xx * yy - xy * xy
        sx, sy = (yy * xz - xy * yz) / determinant, (xx * yz - xy * xz) / determinant
        explained = sx * xz + sy * yz + 0.003 * (sx * sx + sy * sy)
        planes[n, 4] = np.sqrt(max(zz / w0 - mz * mz - explained, 0.0))
        limit = 1.5 * size / max(np.hypot(sx, sy), 1.5 * size)  # No ground is steeper than 56°.
        sx, sy = sx * limit, sy * limit
        planes[n, 0], planes[n, 1], planes[n, 2] = base + mz - sx * mx - sy * my, sx, sy
        planes[n, 3] = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)


@non_allocating_kernel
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
