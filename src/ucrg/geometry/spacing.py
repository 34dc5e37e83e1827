"""How far apart a cloud's points are."""

from collections.abc import Iterable

import numpy as np

from ucrg.core.arrays import Array, evenly, finite
from ucrg.geometry.kdtree import KDTree


def spacing_of(clouds: Iterable[Array]) -> float:
    """The median distance in metres from a point to its fourth nearest; 1 if there is none."""
    distances = [np.empty(0)]
    for xyz in map(finite, clouds):
        distances.append(KDTree(xyz).nearest(evenly(xyz, 10_000), k=5)[0][:, 4])
    found = np.concatenate(distances)
    found = found[np.isfinite(found) & (found > 0)]
    return float(f"{max(np.median(found), 1e-4):.2g}") if len(found) else 1.0


def looks_like_degrees(xyz: Array) -> bool:
    """Longitude and latitude pass for metres only by making the cloud a needle."""
    if len(xyz := finite(xyz)) < 100 or (np.abs(xyz[:, :2]) > (360, 90)).any():
        return False
    east, north, up = np.ptp(xyz, axis=0)
    return bool(0 < max(east, north) < min(up / 500, 0.1))
