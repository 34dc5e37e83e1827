"""Heights above ground that a user states, with the computed ones where they have gaps."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ucrg.core.arrays import Array, has_position
from ucrg.core.points import Points
from ucrg.geometry.terrain import Terrain

_NEAR = 0.3  # Metres.
_LOWEST, _HIGHEST = -90.0, 900.0  # Metres. Beyond them lie no-data values such as -9999.


def usable_heights(stated: Array) -> Array:
    """(N,) float32, with NaN for values that no height can have."""
    return np.where((stated > _LOWEST) & (stated < _HIGHEST), stated, np.nan).astype(np.float32)


def terrain_of(pieces: Iterable[Array]) -> Terrain:
    terrain = Terrain()
    for xyz in pieces:
        terrain.add(xyz)
    return terrain


def with_height(points: Points, terrain: Callable[[], Terrain] | None = None) -> Points:
    """`points` with the heights that they lack. Without a `terrain`, they are a whole cloud."""
    if points.xyz is None and points.height is not None:
        return points
    return replace(points, height=fill_heights(points.coordinates, points.height, terrain))


def with_mixed_height(points: Points, terrain: Terrain) -> Points:
    """For learning: every other point takes its computed height, where that is near the stated.

    A stated height is often exactly 0 on the ground. A model that relied on that would fail
    wherever a cloud has no stated height, and the computed one stands in.
    """
    xyz, stated = points.coordinates, points.height
    computed = fill_heights(xyz, None, lambda: terrain)
    if stated is None or np.isnan(stated).all():
        return replace(points, height=computed)
    swapped = (np.arange(len(xyz)) % 2 == 0) & (np.abs(stated - computed) < _NEAR)
    return replace(points, height=np.where(swapped | np.isnan(stated), computed, stated))


def fill_heights(
    xyz: Array, stated: Array | None = None, terrain: Callable[[], Terrain] | None = None
) -> Array:
    """(N,) `stated`, or where that is NaN the height over the terrain; 0 without a position.

    The `terrain` is asked for only if it is needed. By default it is the one under `xyz`.
    """
    heights = np.full(len(xyz), np.nan, np.float32) if stated is None else stated
    missing = np.isnan(heights)
    if not missing.any():
        return heights
    heights, missing = np.nan_to_num(heights), missing & has_position(xyz)
    if missing.any():
        rows = slice(None) if missing.all() else missing
        heights[rows] = (terrain() if terrain else Terrain.under(xyz)).height(xyz[rows])
    return heights
