"""Sheets: planes that hold many of the seeds around a square, found by RANSAC on fixed triples."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import inlined, kernel, map_spans
from ucrg.geometry.cells import Cells, slot_of
from ucrg.geometry.planes import STEEPEST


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
    def through(cells: Cells, size: float, seeds: Array) -> "Sheets":
        """`seeds` has a point for each square, with a z of inf for none."""
        rows = np.full((len(cells), 6), np.nan)
        table = cells.slots, cells.keys, size, seeds, rows
        map_spans(lambda *span: _find(*table, *span), len(cells), 4096)
        return Sheets(rows[:, :3].copy(), rows[:, 3], rows[:, 4] == 1, rows[:, 5].copy())


@kernel
def _find(
    slots: Array, keys: Array, size: float, seeds: Array, out: Array, start: int, stop: int
) -> None:
    near, is_adjacent = np.empty((24, 3)), np.empty(24, np.bool_)
    for n in range(start, stop):
        cx, cy, count = (keys[n, 0] + 0.5) * size, (keys[n, 1] + 0.5) * size, 0
        for step in range(25):
            a, b = step // 5 - 2, step % 5 - 2
            m = slots[slot_of(slots, keys, keys[n, 0] + a, keys[n, 1] + b, 0)]
            if m >= 0 and m != n and seeds[m, 2] < np.inf:
                near[count, 0], near[count, 1] = seeds[m, 0] - cx, seeds[m, 1] - cy
                near[count, 2], is_adjacent[count] = seeds[m, 2], max(abs(a), abs(b)) == 1
                count += 1
        if count < 6:
            continue
        z, sx, sy = _best_plane(near, count, size)
        own = seeds[n, 2] - z - sx * (seeds[n, 0] - cx) - sy * (seeds[n, 1] - cy)
        tolerance, on, under, low_adjacent, low_beyond = _tolerance(size, sx, sy), 0, 0, 0, 0
        for m in range(count):
            rise = near[m, 2] - z - sx * near[m, 0] - sy * near[m, 1]
            on += abs(rise) < tolerance
            under += rise < -1.7 * tolerance
            low_adjacent += is_adjacent[m] and rise < own / 2
            low_beyond += not is_adjacent[m] and abs(rise - own) < -own / 4
        if on >= max(6, 0.4 * count) and on > 1.5 * under:
            out[n, 0], out[n, 1], out[n, 2], out[n, 3] = z, sx, sy, on / count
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
        i = trial % count
        j = (i + count // 3 + trial // count * (count // 6)) % count
        k = (j + count // 3 - trial // count * (count // 5)) % count
        ux, uy, uz = near[j, 0] - near[i, 0], near[j, 1] - near[i, 1], near[j, 2] - near[i, 2]
        vx, vy, vz = near[k, 0] - near[i, 0], near[k, 1] - near[i, 1], near[k, 2] - near[i, 2]
        area = ux * vy - uy * vx
        sx, sy = (uz * vy - uy * vz) / area, (ux * vz - uz * vx) / area
        if abs(area) < size**2 / 2 or sx * sx + sy * sy > (1.25 * STEEPEST) ** 2:
            continue
        z = near[i, 2] - sx * near[i, 0] - sy * near[i, 1]
        score, scale = 0.0, 1 / _tolerance(size, sx, sy)
        for m in range(count):
            score += max(
                0.0, 1 - (scale * (near[m, 2] - z - sx * near[m, 0] - sy * near[m, 1])) ** 2
            )
        if score > best:
            best, plane = score, (z, sx, sy)
            if best > 0.7 * count:
                break
    return plane
