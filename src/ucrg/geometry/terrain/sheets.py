"""Sheets: planes that hold many of the seeds around a square, found by RANSAC on fixed triples."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import inlined, map_spans, reordering_kernel
from ucrg.geometry.terrain.grid import Grid, Table
from ucrg.geometry.terrain.planes import STEEPEST

_ROUGHNESS, _BEND = 0.03, 0.12  # A sheet's tolerance in metres, and for each metre of a square.
_TRIALS = 32  # Made side by side, in the processor's vectors.
_IS_ADJACENT = np.pad(np.ones((3, 3), bool), 1).ravel()


@dataclass(frozen=True)
class Sheets:
    """A value for each square; NaN or False where the 24 seeds around it make no sheet."""

    planes: Array  # (3, squares) the z at the square's centre, and two slopes.
    share: Array  # How many of those seeds are on the plane, from 0 to 1.
    holds_seed: Array  # Whether the square's own seed is on it too.
    pit_depth: Array  # Metres under the plane from which a point cannot be in a ditch or hollow.

    @staticmethod
    def through(grid: Grid, seeds: Array, wanted: Array) -> "Sheets":
        """Tries the squares `wanted`. Each square has a seed, whose z is inf if it is missing."""
        out, table = np.full((6, len(grid)), np.nan), (grid.cells.keys, grid.around(2), grid.size)
        map_spans(lambda a, b: _find(table, seeds, out, wanted[a:b]), len(wanted), 4096)
        return Sheets(out[:3], out[3], out[4] == 1, out[5])


@reordering_kernel
def _find(grid: Table, seeds: Array, out: Array, wanted: Array) -> None:
    keys, around, size = grid
    near, trials = np.zeros((3, 48), np.float32), np.empty((5, _TRIALS), np.float32)
    is_adjacent = np.empty(24, np.bool_)
    for n in wanted:
        cx, cy, count = (keys[n, 0] + 0.5) * size, (keys[n, 1] + 0.5) * size, 0
        base = 0.0  # Small numbers fit in float32.
        for step in range(25):
            m = around[step, n]
            if m >= 0 and m != n and seeds[m, 2] < np.inf:
                near[0, count], near[1, count] = seeds[m, 0] - cx, seeds[m, 1] - cy
                base = base if count else seeds[m, 2]
                near[2, count], is_adjacent[count] = seeds[m, 2] - base, _IS_ADJACENT[step]
                count += 1
        if count < 6:
            continue
        z, sx, sy = _best_plane(near, count, size, trials)
        own = seeds[n, 2] - base - z - sx * (seeds[n, 0] - cx) - sy * (seeds[n, 1] - cy)
        tolerance = (_ROUGHNESS + _BEND * size) * np.sqrt(1 + sx * sx + sy * sy)
        on = under = low_adjacent = low_beyond = 0
        for m in range(count):
            rise = near[2, m] - z - sx * near[0, m] - sy * near[1, m]
            on += abs(rise) < tolerance
            under += rise < -1.7 * tolerance
            low_adjacent += is_adjacent[m] & (rise < own / 2)
            low_beyond += ~is_adjacent[m] & (abs(rise - own) < -own / 4)
        if on >= max(6, 0.4 * count) and on > 1.5 * under:
            out[0, n], out[1, n], out[2, n], out[3, n] = base + z, sx, sy, on / count
            out[4, n] = abs(own) < tolerance and on >= 10 + size
            if size <= 2 and low_adjacent == 0:
                out[5, n] = 1.7 * tolerance
            elif size == 1 or low_beyond < 2:  # Else it may be a street or a gorge.
                out[5, n] = STEEPEST * size + 1


@inlined
def _best_plane(near: Array, count: int, size: float, trials: Array) -> tuple[float, ...]:
    """Each of the `trials` is a plane through three widely spaced seeds, a scale and a score."""
    one, least_area, steepest = np.float32(1), np.float32(size**2 / 2), np.float32(1.25 * STEEPEST)
    level = np.float32(_ROUGHNESS + _BEND * size)
    for m in range(count, 2 * count):  # The seeds repeat, so that the triples wrap around.
        for axis in range(3):
            near[axis, m] = near[axis, m - count]
    best, plane, third, sixth = 0.0, (np.nan, 0.0, 0.0), count // 3, count // 6
    for second, last in (third, 2 * third), (third + sixth, 2 * third + sixth - count // 5):
        for i in range(_TRIALS):
            j, k = np.uint64(i + second), np.uint64(i + last)
            x, y, z = near[0, i], near[1, i], near[2, i]
            ux, uy, uz = near[0, j] - x, near[1, j] - y, near[2, j] - z
            vx, vy, vz = near[0, k] - x, near[1, k] - y, near[2, k] - z
            area = ux * vy - uy * vx
            sx, sy = (uz * vy - uy * vz) / area, (ux * vz - uz * vx) / area
            trials[0, i], trials[1, i], trials[2, i] = z - sx * x - sy * y, sx, sy
            trials[3, i] = one / (level * level * (one + sx * sx + sy * sy))
            is_fit = (abs(area) >= least_area) & (sx * sx + sy * sy <= steepest * steepest)
            trials[4, i] = 0 if is_fit else -count
        for m in range(count):
            x, y, z = near[0, m], near[1, m], near[2, m]
            for i in range(_TRIALS):
                misfit = z - trials[0, i] - trials[1, i] * x - trials[2, i] * y
                trials[4, i] += max(np.float32(0), one - misfit * misfit * trials[3, i])
        for i in range(count):
            if trials[4, i] > best:
                best, plane = trials[4, i], (trials[0, i], trials[1, i], trials[2, i])
                if best > 0.7 * count:
                    return plane
    return plane
