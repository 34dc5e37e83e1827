"""A cloud thinned to one mean point per voxel, gathered from chunks in any order."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import kernel
from ucrg.geometry.cells import Cells, cell_keys

_MIXERS = np.array([0x2545F4914F6CDD1D, 0x5851F42D4C957F2D, 0x27BB2EE687B0B0FD])
_STEPS = 65536.0  # Sums are of whole multiples of 1 / _STEPS, so their order changes no bit.


@dataclass(frozen=True, eq=False)
class VoxelMeans:
    """One per occupied voxel of edge `size`, in an order of their (V, 3) `keys` that keeps
    neighbours together.

    Attributes:
        counts: (V,) the number of the voxel's points.
        xyz: (V, 3) the centroid of the voxel's points.
        values: (V, C) float32, the mean of their values.
    """

    size: float
    keys: Array
    counts: Array
    xyz: Array
    values: Array

    def __len__(self) -> int:
        return len(self.xyz)


class VoxelSums:
    """Give it finite points with `add`, and then take its `means`. Memory follows the voxels."""

    def __init__(self, size: float, width: int = 0) -> None:
        self._size, self._cells = size, Cells()
        self._sums = np.zeros((0, 4 + width))

    def add(self, xyz: Array, values: Array | None = None, counts: Array | None = None) -> None:
        """Take in (N, 3) points, their (N, width) values, and how many points each stands for."""
        xyz, keys = for_kernel(xyz, np.float64), cell_keys(xyz, self._size)
        values = np.empty((len(xyz), 0)) if values is None else values
        numbers = self._cells.add(keys)
        if len(self._cells) > len(self._sums):
            self._sums.resize((len(self._cells) * 5 // 4, self._sums.shape[1]), refcheck=False)
        counts = np.ones(len(xyz), np.int32) if counts is None else for_kernel(counts)
        _gather(xyz, keys, self._size, for_kernel(values, np.float32), counts, numbers, self._sums)

    def means(self) -> VoxelMeans:
        order = _in_key_order(self._cells.keys)
        keys = self._cells.keys.take(order, axis=0)
        counts = self._sums[:, 0].take(order).astype(np.float32)
        return VoxelMeans(self._size, keys, counts, *_means(keys, self._size, self._sums, order))


def thin(xyz: Array, size: float, values: Array | None = None) -> VoxelMeans:
    voxels = VoxelSums(size, 0 if values is None else values.shape[1])
    voxels.add(xyz, values)
    return voxels.means()


def position_hashes(xyz: Array) -> Array:
    """(N,) a number for each finite point that is the same for its position in any file."""
    x, y, z = (cell_keys(xyz + 0.00037, 0.001) * _MIXERS).T  # Off the steps that files round to.
    mixed = x + y + z
    return (mixed ^ (mixed >> 31)) * _MIXERS[0] >> 11 & (1 << 52) - 1  # JSON keeps 53 bits.


def spatial_order(xyz: Array, size: float) -> Array:
    """An order of the points that keeps neighbours together, so that look-ups stay in cache."""
    return np.argsort(_interleaved(cell_keys(xyz, size)))


@kernel
def _interleaved(keys: Array) -> Array:
    """Morton codes: the low 21 bits of each axis, taken in turn."""
    codes = np.zeros(len(keys), np.int64)
    for i in range(len(keys)):
        for d in range(3):
            x = keys[i, d] & 0x1FFFFF
            x = (x | x << 32) & 0x1F00000000FFFF
            x = (x | x << 16) & 0x1F0000FF0000FF
            x = (x | x << 8) & 0x100F00F00F00F00F
            x = (x | x << 4) & 0x10C30C30C30C30C3
            codes[i] |= ((x | x << 2) & 0x1249249249249249) << d
    return codes


def _in_key_order(keys: Array) -> Array:
    """Within any cube of the grid, the order is the same whatever else the cloud holds."""
    codes = _interleaved(keys)
    if len(keys) and np.ptp(keys[:, 0]) | np.ptp(keys[:, 1]) | np.ptp(keys[:, 2]) >= 1 << 21:
        return np.lexsort((codes, *(keys >> 21).T))
    return np.argsort(codes)


@kernel
def _gather(
    xyz: Array, keys: Array, size: float, values: Array, counts: Array, numbers: Array, sums: Array
) -> None:
    for i in range(len(xyz)):
        n, count = numbers[i], counts[i]
        sums[n, 0] += count
        for d in range(3):
            sums[n, 1 + d] += count * np.floor((xyz[i, d] / size - keys[i, d]) * _STEPS)
        for c in range(values.shape[1]):
            sums[n, 4 + c] += count * np.rint(values[i, c] * _STEPS)


@kernel
def _means(keys: Array, size: float, sums: Array, order: Array) -> tuple[Array, Array]:
    xyz, values = np.empty((len(keys), 3)), np.empty((len(keys), sums.shape[1] - 4), np.float32)
    for i, n in enumerate(order):
        scale = 1 / (sums[n, 0] * _STEPS)
        for d in range(3):
            xyz[i, d] = (keys[i, d] + sums[n, 1 + d] * scale) * size
        for c in range(values.shape[1]):
            values[i, c] = sums[n, 4 + c] * scale
    return xyz, values
