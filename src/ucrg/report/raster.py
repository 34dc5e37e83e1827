"""Points drawn as an image, which is far faster than asking Matplotlib for a marker each."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array

Region = tuple[float, float, float, float]
"""Left, bottom, right and top in a view, in metres."""

_PIXELS = 1200  # Across a panel, before each square of four is averaged to smooth the edges.


@dataclass(frozen=True, eq=False)
class Layer:
    """(n, 4) `colours` from 0 to 1. Points that are `stressed` are drawn over the others."""

    title: str
    colours: Array
    stressed: Array | None = None


def splat(points: Array, layer: Layer, region: Region) -> Array:
    """A (rows, columns, 3) uint8 image, bottom row first, of (n, 3) across, up and nearness.

    Each point is a disc on white, the larger the fewer there are.
    """
    low, span = np.array(region[:2]), np.subtract(region[2:], region[:2])
    width, height = 2 * np.ceil(span * _PIXELS / max(span[0], span[1] / 2) / 2).astype(int)
    flat = (points[:, :2] - low) / span
    rows = np.flatnonzero(((flat >= 0) & (flat < 1)).all(axis=1))
    rows = rows[np.argsort(points[rows, 2])]
    if layer.stressed is not None:
        rows = rows[np.argsort(layer.stressed[rows], kind="stable")]

    radius = float(np.clip(600 / max(len(rows), 1) ** 0.5, 1.5, 8.5))
    pad = int(radius)
    x, y = (flat[rows] * (width, height)).astype(int).T + pad
    on_top = np.zeros((height + 2 * pad, width + 2 * pad), np.int32)  # A rank from 1, or none.
    ranks, stride = np.arange(1, len(rows) + 1, dtype=np.int32), on_top.shape[1]
    across, up = np.mgrid[-pad : pad + 1, -pad : pad + 1]
    centres = y * stride + x
    for step in (up * stride + across)[np.hypot(across, up) <= radius]:
        np.maximum.at(on_top.ravel(), centres + step, ranks)

    table = np.rint(np.vstack([np.ones(4), layer.colours[rows]]) * 255).astype(np.uint16)
    corners = (on_top[pad + i : -pad : 2, pad + j : -pad : 2] for i in (0, 1) for j in (0, 1))
    total = np.add.reduce([table.take(corner, axis=0) for corner in corners], dtype=np.uint16)
    return (total[..., :3] // 4).astype(np.uint8)
