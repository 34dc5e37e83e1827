"""A surface made of a plane for each square of a grid."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import map_spans, non_allocating_kernel
from ucrg.geometry.cells import slot_of
from ucrg.geometry.terrain.grid import Grid, Table

STEEPEST = 1.4  # The slope of the steepest ground: 54°.


@dataclass(frozen=True)
class Planes:
    """A plane for each square: its height at the centre, two slopes, its seeds' spread across
    their narrowest direction, and their misfit.
    """

    grid: Grid
    planes: Array

    @staticmethod
    def through(grid: Grid, seeds: Array, weights: Array) -> "Planes":
        planes, table = np.empty((len(grid), 5)), (grid.cells.keys, grid.around(1), grid.size)
        map_spans(lambda *span: _fit(table, seeds, weights, planes, *span), len(grid), 4096)
        return Planes(grid, planes)

    def above(self, xyz: Array) -> Array:
        xyz, rise = for_kernel(xyz, np.float64), np.empty(len(xyz))
        grid = self.grid.cells.slots, self.grid.cells.keys, self.grid.around(1), 1 / self.grid.size
        map_spans(lambda a, b: _above(grid, self.planes, xyz[a:b], rise[a:b]), len(xyz))
        return rise


@non_allocating_kernel
def _fit(grid: Table, seeds: Array, weights: Array, planes: Array, start: int, stop: int) -> None:
    """Weighted least squares through the seeds of the nine squares around each."""
    keys, around, size = grid
    for n in range(start, stop):
        cx, cy, base = (keys[n, 0] + 0.5) * size, (keys[n, 1] + 0.5) * size, seeds[n, 2]
        w0 = wx = wy = wz = xx = xy = yy = xz = yz = zz = 0.0
        for step in range(9):
            m = around[step, n]
            if m >= 0:
                x, y = (seeds[m, 0] - cx) * (1 / size), (seeds[m, 1] - cy) * (1 / size)
                z = seeds[m, 2] - base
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
        limit = 1.5 * size / max(np.sqrt(sx * sx + sy * sy), 1.5 * size)  # At most 56°.
        sx, sy = sx * limit, sy * limit
        planes[n, 0], planes[n, 1], planes[n, 2] = base + mz - sx * mx - sy * my, sx, sy
        planes[n, 3] = (xx + yy) / 2 - np.sqrt((xx - yy) ** 2 / 4 + xy * xy)


@non_allocating_kernel
def _above(grid: tuple[Array, Array, Array, float], planes: Array, xyz: Array, rise: Array) -> None:
    """Blend the planes of the four nearest squares, so that the surface has no steps."""
    slots, keys, around, scale = grid
    for i in range(len(xyz)):
        u, v = xyz[i, 0] * scale - 0.5, xyz[i, 1] * scale - 0.5
        x, y = int(np.floor(u)), int(np.floor(v))
        u, v, ground, total = u - np.floor(u), v - np.floor(v), 0.0, 0.0
        first = slots[slot_of(slots, keys, x, y, 0)]
        for a in range(2):
            for b in range(2):
                n = around[4 + 3 * a + b, first] if first >= 0 else -1
                n = n if first >= 0 else slots[slot_of(slots, keys, x + a, y + b, 0)]
                if n >= 0:
                    w = (u if a else 1 - u) * (v if b else 1 - v)
                    ground += w * (planes[n, 0] + planes[n, 1] * (u - a) + planes[n, 2] * (v - b))
                    total += w
        rise[i] = xyz[i, 2] - ground / total if total > 0 else 0.0
