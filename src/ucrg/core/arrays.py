"""Array types. Docstrings give shapes in N points, M sources and K classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

NO_CLASS = 255
"""In a uint8 array of class indices: no prediction, or a label that is ignored."""


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles writable and read-only arguments separately."""
    view = array.view()
    view.flags.writeable = False
    return view


def finite(xyz: Array) -> Array:
    """Without the points that have no position, as organised PCD files hold."""
    return xyz if np.isfinite(xyz).all() else xyz[has_position(xyz)]


def has_position(xyz: Array) -> Array:
    """(N,) whether each point's coordinates are all finite."""
    return np.isfinite(xyz[:, 0] + xyz[:, 1] + xyz[:, 2])


def finite_or_zero(values: Array) -> Array:
    return np.nan_to_num(values, posinf=0, neginf=0)


def for_kernel(array: Array, dtype: type | None = None) -> Array:
    """Contiguous and writable, so that a kernel is compiled for one kind of array only."""
    return np.require(array, dtype, ("C", "W"))


def put_rows(array: Array, rows: Array, values: Array) -> None:
    """`array[rows] = values`, with each row as one lump, since NumPy copies short rows slowly."""
    lump = f"V{array[:1].nbytes}"
    array.reshape(-1).view(lump)[rows] = np.ascontiguousarray(values).reshape(-1).view(lump)


def every_nth(array: Array, limit: int) -> Array:
    """Up to `limit` rows, at equal steps."""
    return array[:: len(array) // limit + 1]


def in_blocks(array: Array, size: int) -> list[Array]:
    return [array[first : first + size] for first in range(0, len(array), size)]
