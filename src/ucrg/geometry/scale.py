"""Whether a cloud has the size of anything real, if its coordinates are taken for metres."""

from collections.abc import Callable

import numpy as np

from ucrg.core.arrays import Array, every_nth, finite
from ucrg.geometry.kdtree import KDTree

SAMPLED = 4_000
"""Points from which a cloud's scale and up axis are judged."""
IMPOSSIBLE_RELIEF = 400.0
"""Metres. Over three times the tallest tree."""
_FEWEST_POINTS = 100


def sampled_rows(count: int) -> Array:
    """Up to `SAMPLED` rows in order, at random because scans repeat at regular steps."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, SAMPLED), replace=False))


def without_strays(xyz: Array) -> Array:
    """Without the points that have no position, or lie far outside the bulk."""
    if not len(xyz := finite(xyz)):
        return xyz
    low, high = np.quantile(xyz, [0.02, 0.98], axis=0)
    return xyz[(np.abs(xyz - (low + high) / 2) <= 1.1 * (high - low) + 1e-6).all(axis=1)]


def local_relief(xyz: Array) -> float:
    """How far points stand right above others, as crowns do. Slopes and noise do not count."""
    isolation = KDTree(xyz).nearest(xyz, k=5)[0][:, 4]
    xyz = xyz[isolation <= 6 * np.median(isolation)]
    xyz = xyz[np.argsort(xyz[:, 2])]
    z = np.minimum(np.diff(xyz[:, 2], prepend=xyz[0, 2]), 20).cumsum()  # Clouds in the sky.
    distances, rows = KDTree(xyz[:, :2]).nearest(every_nth(xyz[:, :2], 1000), k=5)
    rise = np.abs(z[rows] - every_nth(z, 1000)[:, None]) - 1.5 * distances
    return float(np.quantile(rise.max(axis=1), 0.97))


def wrong_scale(
    xyz: Array, spacing: Callable[[], float], voxel: float | None = None, shrunk: bool = False
) -> str | None:
    """What makes a cloud plainly too large or too small, if anything does.

    Args:
        xyz: A sample without stray points, in what are taken for metres.
        spacing: Measures the whole cloud's point spacing, which is slow and seldom needed.
        voxel: The voxel size of the model that is to label the cloud.
        shrunk: Whether a stated unit has shrunk the cloud, so that less evidence is needed.
    """
    if len(xyz) < _FEWEST_POINTS:
        return None
    extent = np.ptp(xyz, axis=0)
    if extent[2] > IMPOSSIBLE_RELIEF / 2 and (relief := local_relief(xyz)) > IMPOSSIBLE_RELIEF / 2:
        far_sparser = voxel is not None and spacing() > 25 * voxel
        if far_sparser or (relief > IMPOSSIBLE_RELIEF and spacing() > 0.15):
            return f"what stands in it is {relief:,.0f} m tall, with points {spacing():g} m apart"
    across, many = extent.max(), len(xyz) > 10 * _FEWEST_POINTS
    smallest = max(1.2 if shrunk else 0.25, 1.5 * (voxel or 0)) if many else 0.06
    if 0 < across < smallest and spacing() < max(0.008 if shrunk else 0.004, (voxel or 0) / 40):
        return f"it is {across:.2g} m across, with points {spacing():g} m apart"
    # A tile of a kilometre that is shrunk to a metre or ten: its trees are millimetres tall.
    thin = many and across > 0 and extent[2] < 1 and across < (12 if shrunk else 3)
    if thin and spacing() < max(0.001, (voxel or 0) / 200) and local_relief(xyz) < 0.06:
        return f"nothing in it is over 0.06 m tall, with points {spacing():g} m apart"
    return None


def looks_like_degrees(xyz: Array) -> bool:
    """Longitude and latitude pass for metres only by making the cloud a needle."""
    if len(xyz := finite(xyz)) < _FEWEST_POINTS or (np.abs(xyz[:, :2]) > (360, 90)).any():
        return False
    east, north, up = np.ptp(xyz, axis=0)
    return bool(0 < max(east, north) < min(up / 500, 0.1))
