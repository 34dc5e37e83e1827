"""What surrounds a point at several scales, from voxel sums and not from lists of neighbours.

Each level's voxels are twice as wide as the last's. A point draws on the eight voxels nearest to
it at each level, weighted by how near, so the cost is the same at every scale and the result
varies smoothly with position.
"""

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import inlined, kernel, non_allocating_kernel
from ucrg.core.vectors import LANES, blend_rows
from ucrg.geometry.cells import Cells, cell_keys, slot_of
from ucrg.geometry.voxels import VoxelMeans

Real = np.float32
Moments = tuple[Real, ...]
MOMENTS = 10
"""Columns of a level's sums before the values: the count, 3 first and 6 second moments."""
_CUBES = 64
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
            if level == 0 < first:
                continue
            cells = Cells(room=len(keys) // 2 if level else len(keys))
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

    def around(self, xyz: Array, levels: slice = slice(None), values: bool = True) -> Array:
        """(levels, MOMENTS + C, N) sums about each point, in units of each level's voxel."""
        xyz, sizes = for_kernel(xyz, np.float64), self.sizes[levels]
        width = self._levels[0][1].shape[1] if values else MOMENTS
        out = np.empty((len(sizes), width, len(xyz)), np.float32)
        for size, (cells, sums), own in zip(sizes, self._levels[levels], out, strict=True):
            padded = -(-width // LANES) * LANES
            work = np.full((_CUBES, 5), 1 << 62), np.zeros((_CUBES, 8, padded), Real)
            _around(cells.slots, cells.keys, sums, size, xyz, *work, np.empty(padded, Real), own)
        return out

    def finest_voxels(self) -> VoxelMeans:
        """Those of the first level that is kept, without their values."""
        (cells, sums), size = self._levels[0], self.sizes[0]
        xyz = _centroids(cells.keys, sums, size)
        return VoxelMeans(size, cells.keys, sums[:, 0], xyz, sums[:, :0])

    def voxels_of(self, xyz: Array) -> tuple[Array, Array]:
        """The (P, 3) centroids of the finest voxels that hold some of the cloud's points, and (N,)
        which of them is each point's. Points that come in spatial order share them."""
        (cells, sums), size = self._levels[0], self.sizes[0]
        keys = cell_keys(xyz, size)
        place_of, firsts = _runs(keys)
        keys = keys.take(firsts, axis=0)
        return _centroids(keys, sums.take(cells.find(keys), axis=0), size), place_of

    def count_at(self, xyz: Array) -> Array:
        """(N,) the count in each point's finest voxel."""
        cells, sums = self._levels[0]
        numbers = cells.find(cell_keys(xyz, self.sizes[0]))
        return np.where(numbers < 0, Real(0), sums[numbers, 0])


def _centroids(keys: Array, sums: Array, size: float) -> Array:
    return (keys + 0.5 + sums[:, 1:4] / sums[:, :1]) * size


@kernel
def _runs(keys: Array) -> tuple[Array, Array]:
    """The number of each key's run of equal ones, and the row at which each run begins."""
    numbers, firsts, count = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32), 0
    for i in range(len(keys)):
        a, b = keys[i], keys[max(i - 1, 0)]
        firsts[count] = i
        count += (i == 0) | (a[0] != b[0]) | (a[1] != b[1]) | (a[2] != b[2])
        numbers[i] = count - 1
    return numbers, firsts[:count]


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
def _moved(m: Array, x: Real, y: Real, z: Real) -> Moments:
    """The moments that begin the row `m`, whose origin lies at (x, y, z), about the new one."""
    count, sx, sy, sz = m[0], m[1], m[2], m[3]
    tx, ty, tz = sx + count * x, sy + count * y, sz + count * z
    return (
        count,
        tx,
        ty,
        tz,
        m[4] + x * (sx + tx),
        m[5] + y * (sy + ty),
        m[6] + z * (sz + tz),
        m[7] + x * sy + y * tx,
        m[8] + x * sz + z * tx,
        m[9] + y * sz + z * ty,
    )


@non_allocating_kernel
def _merge(keys: Array, sums: Array, parents: Array, out: Array) -> None:
    half = np.float32(0.5)
    for n in range(len(keys)):
        x, y, z = np.float32(keys[n, 0] & 1), np.float32(keys[n, 1] & 1), np.float32(keys[n, 2] & 1)
        moments = _moved(sums[n], x - half, y - half, z - half)
        for c in range(MOMENTS):
            out[parents[n], c] += moments[c] * _IN_LARGER_VOXELS[c]
        for c in range(MOMENTS, sums.shape[1]):
            out[parents[n], c] += sums[n, c]


@non_allocating_kernel
def _around(
    slots: Array,
    keys: Array,
    sums: Array,
    size: float,
    xyz: Array,
    cubes: Array,
    corners: Array,
    blend: Array,
    out: Array,
) -> None:
    """A point lies in a cube of eight voxel centres, which nearby points share.

    So the last few `cubes` are remembered, with their `corners`' sums about the first of them.
    """
    one, width = Real(1), len(blend)
    for i in range(len(xyz)):
        u, v, w = xyz[i, 0] / size - 0.5, xyz[i, 1] / size - 0.5, xyz[i, 2] / size - 0.5
        a, b, c = int(np.floor(u)), int(np.floor(v)), int(np.floor(w))
        at = (a & 3) << 4 | (b & 3) << 2 | c & 3
        if (cubes[at, 0] != a) | (cubes[at, 1] != b) | (cubes[at, 2] != c):
            occupied = last = 0
            for j in range(8):
                n = slots[slot_of(slots, keys, a + (j >> 2), b + (j >> 1 & 1), c + (j & 1))]
                if n >= 0:
                    occupied, last = occupied | 1 << j, n << 3 | j
                    row = corners[at, j]
                    moments = _moved(sums[n], Real(j >> 2), Real(j >> 1 & 1), Real(j & 1))
                    for k in range(MOMENTS):
                        row[k] = moments[k]
                    for k in range(MOMENTS, len(out)):
                        row[np.uint64(k)] = sums[np.uint64(n), np.uint64(k)]
            cubes[at, 0], cubes[at, 1], cubes[at, 2] = a, b, c
            cubes[at, 3], cubes[at, 4] = occupied, last
        x, y, z, bits = Real(u - a), Real(v - b), Real(w - c), cubes[at, 3]
        p, q, r, s = (one - x) * (one - y), (one - x) * y, x * (one - y), x * y
        weights = (  # An empty corner may still hold the sums of an earlier cube.
            p * (one - z) * Real(bits & 1),
            p * z * Real(bits >> 1 & 1),
            q * (one - z) * Real(bits >> 2 & 1),
            q * z * Real(bits >> 3 & 1),
            r * (one - z) * Real(bits >> 4 & 1),
            r * z * Real(bits >> 5 & 1),
            s * (one - z) * Real(bits >> 6 & 1),
            s * z * Real(bits >> 7 & 1),
        )
        for k in range(0, width, LANES):
            blend_rows(corners, at * 8 * width + k, width, weights, blend, k)
        moments = _moved(blend, -x, -y, -z)
        weight = one
        if bits and not bits & (bits - 1):  # Saved trees split on the exact zeros of a lone voxel.
            n, j = cubes[at, 4] >> 3, cubes[at, 4] & 7
            x, y = Real(a - u) + Real(j >> 2), Real(b - v) + Real(j >> 1 & 1)
            z = Real(c - w) + Real(j & 1)
            weight = (one - abs(x)) * (one - abs(y)) * (one - abs(z))
            moments = _moved(sums[n], x, y, z)
        for k in range(MOMENTS):
            out[k, i] = weight * moments[k]
        for k in range(MOMENTS, len(out)):
            out[np.uint64(k), i] = blend[np.uint64(k)]
