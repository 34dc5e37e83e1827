"""Features for a learner, from a pyramid's sums: mean scores nearby, and local shape."""

from collections.abc import Sequence

import numpy as np

from ucrg.core.arrays import Array, finite_or_zero
from ucrg.core.kernels import inlined, kernel, non_allocating_kernel
from ucrg.geometry.pyramid import MOMENTS
from ucrg.geometry.voxels import thin

NEIGHBOURHOODS = (3, 12, 50, 200)
"""In occupied voxels, not metres, so that they widen by themselves where a cloud is sparse."""
_LOG_SIZES = np.log(NEIGHBOURHOODS).astype(np.float32)
_SHAPE, _ENOUGH_VOXELS, _BLOCK = 8, 300, 128


class Surroundings:
    """What `Pyramid.around` found for N points.

    The coarser levels may be given apart, for fewer places: point i has those of `place_of[i]`.
    """

    def __init__(self, sums: Array, coarser: Array | None = None, place_of: Array | None = None):
        self._levels: list[tuple[Array, Array | None]] = [(own, None) for own in sums]
        self._levels += [(own, place_of) for own in (() if coarser is None else coarser)]
        columns = np.r_[0, MOMENTS : sums.shape[1]]
        self._values = np.empty((len(self._levels), len(columns), sums.shape[2]), np.float32)
        for (own, rows), out in zip(self._levels, self._values, strict=True):
            spread(own[columns], rows, out)
        self.sizes = np.log(self._values[:, 0] + np.float32(0.1))
        """(levels, N) the logarithm of the number of occupied voxels."""

    def shares(self, out: Array) -> None:
        """Fill (neighbourhoods, K, N) `out` with mean class shares, if the values begin so."""
        _shares(self._values, self.sizes, _LOG_SIZES, out)

    def means(self, level: int, first: int = 0, count: int | None = None) -> Array:
        """(C, N) the mean values at one level, of `count` columns from `first` on."""
        sums = self._values[level]
        return sums[1 + first :][:count] / np.maximum(sums[0], np.float32(1e-9))

    def shapes(self, levels: int, out: Array) -> None:
        """Fill (`shape_count`, N) `out` from the finest `levels`."""
        out[: levels - 1] = np.diff(self.sizes[:levels], axis=0)  # Line, sheet or volume.
        for (sums, rows), own in zip(
            self._levels, np.split(out[levels - 1 :], levels), strict=False
        ):
            _shape(sums, shapes := own if rows is None else np.empty((_SHAPE, sums.shape[1]), "f4"))
            if rows is not None:
                spread(shapes, rows, own)


def spread(values: Array, place_of: Array | None, out: Array) -> None:
    """Fill the (C, N) `out` with the (C, P) `values` of each point's place, or its own."""
    if place_of is None:
        out[:] = values
    else:
        _spread(values, place_of, out)


@non_allocating_kernel
def _spread(values: Array, place_of: Array, out: Array) -> None:
    for c in range(len(values)):
        for i in range(len(place_of)):
            out[c, i] = values[c, np.uint32(place_of[i])]


def principal_axes(sums: Array) -> Array:
    """From one level's (MOMENTS + C, N) sums, (2, N, 3) unit vectors of any sign: the main axis,
    and the normal of the best plane. One is zero where it is undefined."""
    axes = np.empty((2, sums.shape[1], 3))
    _principal_axes(sums, axes)
    return axes


def shape_count(levels: int) -> int:
    return (_SHAPE + 1) * levels - 1


def height_feature(height: Array) -> Array:
    """Centimetres matter near the ground, and only metres in the canopy."""
    return np.arcsinh(10 * finite_or_zero(height))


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
    zero, one, tiny = np.float32(0), np.float32(1), np.float32(1e-9)
    for i in range(sums.shape[2]):
        level = 1
        for step in range(len(wanted)):
            while level < len(sums) - 1 and sizes[level, i] < wanted[step]:
                level += 1
            below, above = sizes[level - 1, i], sizes[level, i]
            wide = min(
                max((wanted[step] - below) / max(above - below, np.float32(1e-4)), zero), one
            )
            narrow = (one - wide) / max(sums[level - 1, 0, i], tiny)
            wide /= max(sums[level, 0, i], tiny)
            total = tiny
            for c in range(means.shape[1]):
                mean = narrow * sums[level - 1, 1 + c, i] + wide * sums[level, 1 + c, i]
                means[step, c, i] = mean
                total += mean
            scale = one / total  # Neighbours with no prediction have no weight.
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


@non_allocating_kernel
def _principal_axes(sums: Array, axes: Array) -> None:
    for i in range(sums.shape[1]):
        scale = 1 / max(sums[0, i], 1e-12)
        mx, my, mz = sums[1, i] * scale, sums[2, i] * scale, sums[3, i] * scale
        xx, yy = sums[4, i] * scale - mx * mx, sums[5, i] * scale - my * my
        zz, xy = sums[6, i] * scale - mz * mz, sums[7, i] * scale - mx * my
        xz, yz = sums[8, i] * scale - mx * mz, sums[9, i] * scale - my * mz
        for axis, value in enumerate(_extreme_eigenvalues(xx, yy, zz, xy, xz, yz)):
            # Each column of the adjugate of (matrix − value) lies along the eigenvector.
            a, b, c = xx - value, yy - value, zz - value
            p, q, r = b * c - yz * yz, a * c - xz * xz, a * b - xy * xy
            x, y, z = p, xz * yz - xy * c, xy * yz - xz * b
            if q > p and q >= r:
                x, y, z = y, q, xy * xz - yz * a
            elif r > p:
                x, y, z = z, xy * xz - yz * a, r
            length = np.sqrt(x * x + y * y + z * z) + 1e-12
            axes[axis, i, 0], axes[axis, i, 1], axes[axis, i, 2] = (
                x / length,
                y / length,
                z / length,
            )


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
