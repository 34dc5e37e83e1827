"""Which points `auto` leaves out of a dense cloud, and which share a decision."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.points import Points
from ucrg.geometry.thinning import Representatives

if TYPE_CHECKING:
    from ucrg.fusion.auto.fuser import Auto

GROUP, SURE = 3, 0.9
"""Alike points within a cube of so many voxels share one decision, if it has this confidence."""
_BANDS = (np.sinh(np.arange(-4, 41) / 8) / 10).astype(np.float32)
"""They must lie in one band of height: about 1 cm deep at the ground, and endless over 7 m."""
_BATCH, _MANY_SOURCES = 1 << 18, 8


def thinned_to(
    grain: float | None, pieces: Iterable[Points]
) -> tuple[Representatives | None, Iterable[Points]]:
    """A cloud's representatives, if it has a `grain`; and the points that are left."""
    batches = (batch.located() for piece in pieces for batch in piece.batches(_BATCH))
    if not grain:
        return None, batches
    thinned = Representatives(grain)
    for batch in batches:
        thinned.add(batch)
    return thinned, thinned.points.batches(_BATCH) if thinned else []


def alike_points(voxel: float, fused: Callable[[Points], Array]) -> Representatives:
    def votes(points: Points) -> Array:
        """Among many sources no two points get the same votes, and one vote matters little."""
        if len(points.sources) <= _MANY_SOURCES:
            return points.votes
        return Points(("fused",), (fused(points),)).votes

    return Representatives(GROUP * voxel, _BANDS, votes)


def checked_for_sharing(auto: "Auto", features: Array) -> "Auto":
    """Points that share a decision may differ in their attributes. So see, on a sample's
    `features`, whether sure decisions would change with the attributes of other points."""
    if not (auto.scales and auto.scales.attributes and features.size):
        return auto
    features = features[:, :: features.shape[1] // 4000 + 1].copy()
    scores, rows = auto.scores(features), auto.geometry.start + auto.scales.own_rows
    features[rows] = np.random.default_rng(0).permutation(features[rows], axis=1)
    changed = auto.scores(features).argmax(axis=0) != scores.argmax(axis=0)
    is_safe = np.mean(changed & (scores.max(axis=0) >= SURE)) < 0.002
    return auto.updated(shares_decisions=bool(is_safe and auto.shares_decisions))
