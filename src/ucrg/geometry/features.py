"""Features for a learner, from a pyramid's sums: mean scores nearby, and local shape."""

from collections.abc import Sequence

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import inlined, kernel, non_allocating_kernel
from ucrg.geometry.pyramid import MOMENTS
from ucrg.geometry.voxels import thin

NEIGHBOURHOODS = (3, 12, 50, 200)
"""In occupied voxels, not metres, so that they widen by themselves where a cloud is sparse."""
_LOG_SIZES = np.log(NEIGHBOURHOODS).astype(np.float32)
_SHAPE, _ENOUGH_VOXELS, _BLOCK = 8, 300, 128


class Surroundings:
    """What `Pyramid.around` found for N points."""

    def __init__(self, sums: Array) -> None:
        self._sums = sums
        self._sizes = np.log(sums[:, 0] + np.float32(0.1))

    def shares(self, out: Array) -> None:
        """Fill (neighbourhoods, K, N) `out` with mean class shares, if those are the values."""
        _shares(self._sums, self._sizes, _LOG_SIZES, out)

    def means(self, level: int) -> Array:
        """(C, N) the mean values at one level."""
        sums = self._sums[level]
        return sums[MOMENTS:] / np.maximum(sums[0], np.float32(1e-9))

    def shapes(self, levels: int, out: Array) -> None:
        """Fill (`shape_count`, N) `out` from the finest `levels`."""
        out[: levels - 1] = np.diff(self._sizes[:levels], axis=0)  # Line, sheet or volume.
        for level, rows in enumerate(np.split(out[levels - 1 :], levels)):
            _shape(self._sums[level], rows)


def shape_count(levels: int) -> int:
    return (_SHAPE + 1) * levels - 1


def height_feature(height: Array) -> Array:
    """Centimetres matter near the ground, and only metres in the canopy."""
    return np.arcsinh(10 * np.nan_to_num(height, posinf=0, neginf=0))


def usable_levels(clouds: Sequence[Array], voxel: float, most: int) -> int:
    """How many levels can teach shape: a few dozen voxels would only say where in a plot one is."""
    for level in range(2, most):
        clouds = [thin(xyz, voxel * 2**level).xyz for xyz in clouds]
        if sum(map(len, clouds)) < _ENOUGH_VOXELS:
            return level
    return most


@non_allocating_kernel
def _shares(sums: Array, sizes: Array, wanted: Array, means: Array) -> None:
    """Fill `means` from the two levels between which each neighbourhood has the `wanted` size."""
    for i in range(sums.shape[2]):
        level = 1
        for step in range(len(wanted)):
            while level < len(sums) - 1 and sizes[level, i] < wanted[step]:
                level += 1
            below, above = sizes[level - 1, i], sizes[level, i]
            wide = min(max((wanted[step] - below) / max(above - below, 1e-4), 0.0), 1.0)
            narrow = (1 - wide) / max(sums[level - 1, 0, i], 1e-9)
            wide /= max(sums[level, 0, i], 1e-9)
            total = 1e-9
            for c in range(means.shape[1]):
                mean = narrow * sums[level - 1, MOMENTS + c, i] + wide * sums[level, MOMENTS + c, i]
                means[step, c, i] = mean
                total += mean
            scale = np.float32(1 / total)  # Neighbours with no prediction have no weight.
            for c in range(means.shape[1]):
                means[step, c, i] *= scale


@kernel
def _shape(sums: Array, out: Array) -> None:
    """From one level's (MOMENTS + C, N) sums, fill (8, N) `out`.

    The rows: linearity, sphericity, how upright the main axis is, how level the best plane is, the
    spread, the point's height over the centroid, its distance from it, and that from the plane.
    """
    # In one array of its own, with rows a fixed step apart, the loop below is vectorised.
    m = np.ones((MOMENTS + _SHAPE) * _BLOCK)
    for first in range(0, sums.shape[1], _BLOCK):
        n = min(_BLOCK, sums.shape[1] - first)
        for row in range(MOMENTS):
            _copy(sums[row, first : first + n], m[row * _BLOCK :])
        _shape_block(m)
        for row in range(_SHAPE):
            _copy(m[(MOMENTS + row) * _BLOCK :][:n], out[row, first:])


@inlined
def _copy(values: Array, out: Array) -> None:
    for i in range(len(values)):
        out[i] = values[i]


@non_allocating_kernel
def _shape_block(m: Array) -> None:
    b = _BLOCK
    for i in range(b):
        scale = 1 / max(m[i], 1e-12)
        mx, my, mz = m[b + i] * scale, m[2 * b + i] * scale, m[3 * b + i] * scale
        xx, yy = m[4 * b + i] * scale - mx * mx + 1e-4, m[5 * b + i] * scale - my * my + 1e-4
        zz, xy = m[6 * b + i] * scale - mz * mz + 1e-4, m[7 * b + i] * scale - mx * my
        xz, yz = m[8 * b + i] * scale - mx * mz, m[9 * b + i] * scale - my * mz
        matrix = xx, yy, zz, xy, xz, yz
        most, least = _extreme_eigenvalues(xx, yy, zz, xy, xz, yz)
        middle = xx + yy + zz - most - least
        m[10 * b + i], m[11 * b + i] = (most - middle) / most, np.sqrt(max(least, 0.0) / most)
        m[12 * b + i] = _along(matrix, middle, least, most, 0.0, 0.0, 1.0)
        m[13 * b + i] = _along(matrix, middle, most, least, 0.0, 0.0, 1.0)
        m[14 * b + i], m[15 * b + i] = np.sqrt(xx + yy + zz), -mz
        m[16 * b + i] = np.sqrt(mx * mx + my * my + mz * mz)
        m[17 * b + i] = _along(matrix, middle, most, least, mx, my, mz)


@inlined
def _extreme_eigenvalues(
    xx: float, yy: float, zz: float, xy: float, xz: float, yz: float
) -> tuple[float, float]:
    """The largest and smallest root of the characteristic cubic, without trigonometry."""
    mean = (xx + yy + zz) / 3
    a, b, c = xx - mean, yy - mean, zz - mean
    radius = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + 1e-12
    det = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    cosine = min(max(det / (2 * radius * radius * radius), -1.0), 1.0)
    return mean + 2 * radius * _cos_of_third(cosine), mean - 2 * radius * _cos_of_third(-cosine)


@inlined
def _cos_of_third(cosine: float) -> float:
    """cos(arccos(cosine) / 3), to about 1e-6: a polynomial in the cosine of the half angle."""
    h = np.sqrt((1 + cosine) / 2)
    tail = 0.05154910 + h * (-0.02653981 + h * (0.01062401 + h * -0.00214365))
    return 0.50000016 + h * (0.57733352 + h * (-0.11082346 + h * tail))


@inlined
def _along(
    matrix: tuple[float, ...], other: float, third: float, own: float, x: float, y: float, z: float
) -> float:
    """The length of (x, y, z) along the eigenvector of `own`, by Sylvester's formula."""
    xx, yy, zz, xy, xz, yz = matrix
    px, py, pz = xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z
    square = x * x + y * y + z * z
    top = px * px + py * py + pz * pz - (other + third) * (px * x + py * y + pz * z)
    top += other * third * square
    return np.sqrt(min(max(top / ((own - other) * (own - third) + 1e-7), 0.0), square))
