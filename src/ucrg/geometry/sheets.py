"""Sheets: planes that hold many of the seeds around a square, found by RANSAC on fixed triples."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import inlined, map_spans, reordering_kernel
from ucrg.geometry.cells import Cells, slot_of
from ucrg.geometry.planes import STEEPEST


def _triples(count: int) -> list[Array]:
    """Twice `count` triples of the numbers below it, each widely spaced."""
    third = count // 3
    gaps = (0, third, 2 * third), (0, third + count // 6, 2 * third + count // 6 - count // 5)
    return [np.add(gap, i) % count for gap in gaps for i in range(count)]


_TRIPLES = np.array([np.resize(_triples(count), (48, 3)) for count in range(25)], np.int64)


@dataclass(frozen=True)
class Sheets:
    """A row for each square; NaN or False where the 24 seeds around it make no sheet."""

    planes: Array
    """The z at the square's centre, and two slopes."""
    share: Array
    """How many of those seeds are on the plane, from 0 to 1."""
    holds_seed: Array
    """Whether the square's own seed is on it too."""
    pit_depth: Array
    """Metres under the plane from which a point cannot belong to a ditch or hollow."""

    @staticmethod
    def through(cells: Cells, size: float, seeds: Array, wanted: Array) -> "Sheets":
        """`seeds` has a point for each square, with a z of inf for none. Only the squares whose
        numbers are in `wanted` are tried.
        """
        rows = np.full((len(cells), 6), np.nan)
        table = cells.slots, cells.keys, size, seeds, rows
        map_spans(lambda a, b: _find(*table, wanted[a:b]), len(wanted), 4096)
        return Sheets(rows[:, :3].copy(), rows[:, 3], rows[:, 4] == 1, rows[:, 5].copy())


@reordering_kernel
def _find(slots: Array, keys: Array, size: float, seeds: Array, out: Array, wanted: Array) -> None:
    near, is_adjacent = np.empty((3, 24), np.float32), np.empty(24, np.bool_)
    for n in wanted:
        cx, cy, count = (keys[n, 0] + 0.5) * size, (keys[n, 1] + 0.5) * size, 0
        base = 0.0  # Small numbers fit in float32.
        for step in range(25):
            a, b = step // 5 - 2, step % 5 - 2
            m = slots[slot_of(slots, keys, keys[n, 0] + a, keys[n, 1] + b, 0)]
            if m >= 0 and m != n and seeds[m, 2] < np.inf:
                near[0, count], near[1, count] = seeds[m, 0] - cx, seeds[m, 1] - cy
                base = base if count else seeds[m, 2]
                near[2, count], is_adjacent[count] = seeds[m, 2] - base, max(abs(a), abs(b)) == 1
                count += 1
        if count < 6:
            continue
        z, sx, sy = _best_plane(near, count, size)
        own = seeds[n, 2] - base - z - sx * (seeds[n, 0] - cx) - sy * (seeds[n, 1] - cy)
        tolerance, on, under, low_adjacent, low_beyond = _tolerance(size, sx, sy), 0, 0, 0, 0
        for m in range(count):
            rise = near[2, m] - z - sx * near[0, m] - sy * near[1, m]
            on += abs(rise) < tolerance
            under += rise < -1.7 * tolerance
            low_adjacent += is_adjacent[m] and rise < own / 2
            low_beyond += not is_adjacent[m] and abs(rise - own) < -own / 4
        if on >= max(6, 0.4 * count) and on > 1.5 * under:
            out[n, 0], out[n, 1], out[n, 2], out[n, 3] = base + z, sx, sy, on / count
            out[n, 4] = abs(own) < tolerance and on >= 10 + size
            if size <= 2 and low_adjacent == 0:
                out[n, 5] = 1.7 * tolerance
            elif size == 1 or low_beyond < 2:  # Else it may be a street or a gorge.
                out[n, 5] = STEEPEST * size + 1


@inlined
def _tolerance(size: float, sx: float, sy: float) -> float:
    return (0.03 + 0.12 * size) * np.sqrt(1 + sx * sx + sy * sy)


@inlined
def _best_plane(near: Array, count: int, size: float) -> tuple[float, float, float]:
    best, plane = 0.0, (np.nan, 0.0, 0.0)
    for trial in range(2 * count):
        i, j, k = _TRIPLES[count, trial, 0], _TRIPLES[count, trial, 1], _TRIPLES[count, trial, 2]
        ux, uy, uz = near[0, j] - near[0, i], near[1, j] - near[1, i], near[2, j] - near[2, i]
        vx, vy, vz = near[0, k] - near[0, i], near[1, k] - near[1, i], near[2, k] - near[2, i]
        area = ux * vy - uy * vx
        sx, sy = (uz * vy - uy * vz) / area, (ux * vz - uz * vx) / area
        if abs(area) < size**2 / 2 or sx * sx + sy * sy > (1.25 * STEEPEST) ** 2:
            continue
        z = near[2, i] - sx * near[0, i] - sy * near[1, i]
        score, one, scale = np.float32(0), np.float32(1), np.float32(1 / _tolerance(size, sx, sy))
        for m in range(count):
            misfit = scale * (near[2, m] - z - sx * near[0, m] - sy * near[1, m])
            score += one - min(misfit * misfit, one)
        if score > best:
            best, plane = float(score), (z, sx, sy)
            if best > 0.7 * count:
                break
    return plane
