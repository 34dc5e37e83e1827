"""What surrounds a point at several scales, from voxel sums and not from lists of neighbours.

Each level's voxels are twice as wide as the last's. A point draws on the eight voxels nearest to
it at each level, weighted by how near, so the cost is the same at every scale and the result
varies smoothly with position.
"""

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import inlined, kernel
from ucrg.geometry.cells import Cells, slot_of
from ucrg.geometry.voxels import Sites

Real = np.float32
MOMENTS = 10
"""Columns of a level's sums before the values: the count, 3 first and 6 second moments."""


class Pyramid:
    """Sums over `sites` in voxels of 1, 2, 4, ... times their size, for `levels` levels.

    Those below the level `first` are only stepping stones, and are not kept.
    """

    def __init__(self, sites: Sites, levels: int, first: int = 0) -> None:
        self.sizes = [sites.size * 2**level for level in range(first, levels)]
        self._levels: list[tuple[Cells, Array]] = []
        keys, sums = sites.keys, _site_sums(sites.xyz, sites.keys, sites.size, sites.values)
        for level in range(levels):
            cells = Cells(room=len(keys))
            numbers = cells.add(keys >> (level > 0))
            if level:
                sums = _merged(keys, sums, numbers, len(cells))
            keys = cells.keys
            if level >= first:
                self._levels.append((cells, sums))

    @staticmethod
    def reach(size: float, levels: int) -> float:
        """Metres along each axis beyond which a point has no effect."""
        return 1.5 * size * 2 ** (levels - 1)

    def around(self, xyz: Array) -> Array:
        """(levels, N, MOMENTS + C) sums about each point, in units of each level's voxel."""
        xyz = for_kernel(xyz, np.float64)
        out = np.zeros((len(self.sizes), len(xyz), self._levels[0][1].shape[1]), np.float32)
        for size, (cells, sums), own in zip(self.sizes, self._levels, out, strict=True):
            _around(cells.slots, cells.keys, sums, size, xyz, own)
        return out


@kernel
def _site_sums(xyz: Array, keys: Array, size: float, values: Array) -> Array:
    sums = np.zeros((len(xyz), MOMENTS + values.shape[1]), np.float32)
    for i in range(len(xyz)):
        x = xyz[i, 0] / size - keys[i, 0] - 0.5
        y = xyz[i, 1] / size - keys[i, 1] - 0.5
        z = xyz[i, 2] / size - keys[i, 2] - 0.5
        for c, moment in enumerate((1.0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z)):
            sums[i, c] = moment
        for c in range(values.shape[1]):
            sums[i, MOMENTS + c] = values[i, c]
    return sums


@inlined
def _add_moved(out: Array, i: int, sums: Array, n: int, w: Real, x: Real, y: Real, z: Real) -> None:
    """Add `w` times row `n` of `sums`, whose origin lies at (x, y, z), to row `i` of `out`."""
    count, sx, sy, sz = sums[n, 0], sums[n, 1], sums[n, 2], sums[n, 3]
    tx, ty, tz = sx + count * x, sy + count * y, sz + count * z
    out[i, 0] += w * count
    out[i, 1] += w * tx
    out[i, 2] += w * ty
    out[i, 3] += w * tz
    out[i, 4] += w * (sums[n, 4] + x * (sx + tx))
    out[i, 5] += w * (sums[n, 5] + y * (sy + ty))
    out[i, 6] += w * (sums[n, 6] + z * (sz + tz))
    out[i, 7] += w * (sums[n, 7] + x * sy + y * tx)
    out[i, 8] += w * (sums[n, 8] + x * sz + z * tx)
    out[i, 9] += w * (sums[n, 9] + y * sz + z * ty)
    for c in range(MOMENTS, sums.shape[1]):
        out[i, c] += w * sums[n, c]


@kernel
def _merged(keys: Array, sums: Array, parents: Array, count: int) -> Array:
    out, half = np.zeros((count, sums.shape[1]), np.float32), np.float32(0.5)
    for n in range(len(keys)):
        x, y, z = np.float32(keys[n, 0] & 1), np.float32(keys[n, 1] & 1), np.float32(keys[n, 2] & 1)
        _add_moved(out, parents[n], sums, n, np.float32(1), x - half, y - half, z - half)
    for n in range(count):  # Into units of the larger voxel.
        for c in range(1, MOMENTS):
            out[n, c] *= half if c < 4 else half * half
    return out


@kernel
def _around(slots: Array, keys: Array, sums: Array, size: float, xyz: Array, out: Array) -> None:
    corners, last, one = np.empty(8, np.int64), (1 << 62, 0, 0), np.float32(1)
    for i in range(len(xyz)):
        u, v, w = xyz[i, 0] / size - 0.5, xyz[i, 1] / size - 0.5, xyz[i, 2] / size - 0.5
        a, b, c = int(np.floor(u)), int(np.floor(v)), int(np.floor(w))
        if (a, b, c) != last:  # Points in order often share their corners.
            last = a, b, c
            for j in range(8):
                corners[j] = slots[
                    slot_of(slots, keys, a + (j >> 2), b + (j >> 1 & 1), c + (j & 1))
                ]
        for j in range(8):
            if corners[j] >= 0:
                x = np.float32(a + (j >> 2) - u)
                y = np.float32(b + (j >> 1 & 1) - v)
                z = np.float32(c + (j & 1) - w)
                weight = (one - abs(x)) * (one - abs(y)) * (one - abs(z))
                _add_moved(out, i, sums, corners[j], weight, x, y, z)
