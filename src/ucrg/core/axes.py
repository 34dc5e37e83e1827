"""Rotating coordinates whose up axis is not z."""

import numpy as np

from ucrg.core.arrays import Array

UP_AXES = {
    "z": ((0, 1, 2), (1, 1, 1)),
    "-z": ((0, 1, 2), (1, -1, -1)),
    "y": ((0, 2, 1), (1, -1, 1)),
    "-y": ((0, 2, 1), (1, 1, -1)),
    "x": ((2, 1, 0), (-1, 1, 1)),
    "-x": ((2, 1, 0), (1, 1, -1)),
}
"""For each up axis, the order and signs of the columns that rotate it onto z."""


def turned(xyz: Array, up: str) -> Array:
    """(..., 3) coordinates, rotated so that the axis `up` becomes z."""
    order, signs = UP_AXES[up]
    return xyz if up == "z" else np.take(xyz, order, axis=-1) * signs
