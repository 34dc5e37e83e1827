"""What surrounds a point at several scales, from voxel sums and not from lists of neighbours.

Each level's voxels are twice as wide as the last's. A point draws on the eight voxels nearest to
it at each level, weighted by how near, so the cost is the same at every scale and the result
varies smoothly with position.
"""

from typing import Any

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import inlined, kernel, non_allocating_kernel
from ucrg.geometry.cells import Cells, slot_of
from ucrg.geometry.voxels import VoxelMeans

Real = np.float32
Moments = tuple[Real, ...]
_Work = tuple[Array, Array, Array]
MOMENTS = 10
"""Columns of a level's sums before the values: the count, 3 first and 6 second moments."""
_NOTHING: Moments = (np.float32(0),) * MOMENTS
_IN_LARGER_VOXELS = np.array([1] + [1 / 2] * 3 + [1 / 4] * 6, np.float32)


class Pyramid:
    """Sums over `voxels` in voxels of 1, 2, 4, ... times their size, for `levels` levels.

    Those below the level `first` are only stepping stones, and are not kept.
    """

    def __init__(self, voxels: VoxelMeans, levels: int, first: int = 0) -> None:
        self.sizes = [voxels.size * 2**level for level in range(first, levels)]
        self._levels: list[tuple[Cells, Array]] = []
        keys, sums = (
            voxels.keys,
            _voxel_moments(voxels.xyz, voxels.keys, voxels.size, voxels.values),
        )
        for level in range(levels):
            cells = Cells(room=len(keys) // 3 if level else len(keys))
            numbers = cells.add(keys >> (level > 0))
            if level:
                finer, sums = sums, np.zeros((len(cells), sums.shape[1]), np.float32)
                _merge(keys, finer, numbers, sums)
            keys = cells.keys
            if level >= first:
                self._levels.append((cells, sums))

    @staticmethod
    def reach(size: float, levels: int) -> float:
        """Metres along each axis beyond which a point has no effect."""
        return 1.5 * size * 2 ** (levels - 1)

    def around(self, xyz: Array) -> Array:
        """(levels, MOMENTS + C, N) sums about each point, in units of each level's voxel."""
        xyz = for_kernel(xyz, np.float64)
        out = np.empty((len(self.sizes), self._levels[0][1].shape[1], len(xyz)), np.float32)
        for size, (cells, sums), own in zip(self.sizes, self._levels, out, strict=True):
            cubes, corners = np.full((64, 4), 1 << 62), np.empty((64, 8, 2), np.int64)
            work = cubes, corners, np.empty(len(own) - MOMENTS, Real)
            _around(cells.slots, cells.keys, sums, size, xyz, work, own)
        return out


@kernel
def _voxel_moments(xyz: Array, keys: Array, size: float, values: Array) -> Array:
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
def _plus_moved(m: Moments, sums: Array, n: Any, w: Real, x: Real, y: Real, z: Real) -> Moments:
    """`m` plus `w` times the moments in row `n` of `sums`, whose origin lies at (x, y, z)."""
    count, sx, sy, sz = sums[n, 0], sums[n, 1], sums[n, 2], sums[n, 3]
    tx, ty, tz = sx + count * x, sy + count * y, sz + count * z
    return (
        m[0] + w * count,
        m[1] + w * tx,
        m[2] + w * ty,
        m[3] + w * tz,
        m[4] + w * (sums[n, 4] + x * (sx + tx)),
        m[5] + w * (sums[n, 5] + y * (sy + ty)),
        m[6] + w * (sums[n, 6] + z * (sz + tz)),
        m[7] + w * (sums[n, 7] + x * sy + y * tx),
        m[8] + w * (sums[n, 8] + x * sz + z * tx),
        m[9] + w * (sums[n, 9] + y * sz + z * ty),
    )


@non_allocating_kernel
def _merge(keys: Array, sums: Array, parents: Array, out: Array) -> None:
    half = np.float32(0.5)
    for n in range(len(keys)):
        x, y, z = np.float32(keys[n, 0] & 1), np.float32(keys[n, 1] & 1), np.float32(keys[n, 2] & 1)
        moments = _plus_moved(_NOTHING, sums, n, np.float32(1), x - half, y - half, z - half)
        for c in range(MOMENTS):
            out[parents[n], c] += moments[c] * _IN_LARGER_VOXELS[c]
        for c in range(MOMENTS, sums.shape[1]):
            out[parents[n], c] += sums[n, c]


@non_allocating_kernel
def _around(
    slots: Array, keys: Array, sums: Array, size: float, xyz: Array, work: _Work, out: Array
) -> None:
    """A point lies in a cube of eight voxel centres, which nearby points share.

    So the last few `cubes` are remembered, with their occupied `corners`. Trees may split on the
    exact zeros that a lone voxel gets here, so another order of the sums would change saved models.
    """
    cubes, corners, values = work
    one = Real(1)
    for i in range(len(xyz)):
        u, v, w = xyz[i, 0] / size - 0.5, xyz[i, 1] / size - 0.5, xyz[i, 2] / size - 0.5
        a, b, c = int(np.floor(u)), int(np.floor(v)), int(np.floor(w))
        at = np.uint64((a & 3) << 4 | (b & 3) << 2 | c & 3)
        if (cubes[at, 0] != a) | (cubes[at, 1] != b) | (cubes[at, 2] != c):
            found = 0
            for j in range(8):
                n = slots[slot_of(slots, keys, a + (j >> 2), b + (j >> 1 & 1), c + (j & 1))]
                corners[at, found, 0], corners[at, found, 1] = n, j
                found += n >= 0
            cubes[at, 0], cubes[at, 1], cubes[at, 2], cubes[at, 3] = a, b, c, found
        moments, dx, dy, dz = _NOTHING, Real(a - u), Real(b - v), Real(c - w)
        for k in range(len(values)):
            values[k] = 0
        for corner in range(cubes[at, 3]):
            n, j = np.uint64(corners[at, corner, 0]), corners[at, corner, 1]
            x, y, z = dx + Real(j >> 2), dy + Real(j >> 1 & 1), dz + Real(j & 1)
            weight = (one - abs(x)) * (one - abs(y)) * (one - abs(z))
            moments = _plus_moved(moments, sums, n, weight, x, y, z)
            for k in range(len(values)):
                values[k] += weight * sums[n, np.uint64(MOMENTS + k)]
        for k in range(MOMENTS):
            out[k, i] = moments[k]
        for k in range(len(values)):
            out[np.uint64(MOMENTS + k), i] = values[k]
