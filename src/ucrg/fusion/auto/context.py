"""What `auto` knows about a point: its scores, those around it, its height, and local shape."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from ucrg.core.arrays import NO_CLASS, Array, for_kernel
from ucrg.core.kernels import kernel
from ucrg.core.points import Points
from ucrg.core.record import Record
from ucrg.geometry.features import NEIGHBOURHOODS, Surroundings, height_feature, shape_count
from ucrg.geometry.pyramid import Pyramid

LEVELS = 5
_FLOOR = np.float32(0.02)  # Below this, a probability's logarithm is mostly noise.


class Scales(Record):
    voxel: float = Field(gt=0)
    """The edge in metres of the finest voxels: twice the calibration's point spacing."""
    crowded: float = Field(gt=0)
    """Points in a voxel beyond which a scan is far denser than any part of the calibration."""
    shape_levels: int = Field(ge=1, le=LEVELS)
    """How many levels describe shape. The calibration had too few voxels at coarser ones."""


@dataclass(frozen=True, eq=False)
class Context:
    """(F, N) `features`, and the gate's (S, K, N) `means`: at the point, then ever more widely."""

    features: Array
    means: Array

    def smoothed(self, weights: Array) -> Array:
        """(K, N) the mix of `means` by the (S,) `weights`."""
        return np.sum(
            [np.float32(w) * mean for w, mean in zip(weights, self.means, strict=True)], 0
        )


def feature_count(sources: int, classes: int, scales: Scales | None) -> int:
    own = (sources + 1) * classes
    if scales is None:
        return own
    return own + len(NEIGHBOURHOODS) * classes + 1 + shape_count(scales.shape_levels)


def describe(
    points: Points, gated: Array, scales: Scales | None, pyramid: Pyramid | None
) -> Context:
    """The context of `points`, whose (N, K) gate scores are `gated`, within a cloud's `pyramid`."""
    m, k, n = len(points.sources), points.class_count, len(points)
    features = np.empty((feature_count(m, k, scales), n), np.float32)
    steps = 1 + len(NEIGHBOURHOODS) * (scales is not None)
    scores = features[: (m + steps) * k].reshape(m + steps, k, n)
    _own_scores(points.probabilities(), points.votes, for_kernel(gated), scores)
    if scales and pyramid and points.xyz is not None and points.height is not None:
        around, rest = Surroundings(pyramid.around(points.xyz)), features[(m + steps) * k :]
        around.shares(scores[m + 1 :])
        rest[0] = height_feature(points.height)
        around.shapes(scales.shape_levels, rest[1:])
    means = scores[m:].copy()
    scores += _FLOOR
    np.log(scores, out=scores)
    return Context(features, means)


@kernel
def _own_scores(q: Array, votes: Array, gated: Array, out: Array) -> None:
    """Each source's probabilities, the gate's standing in where it abstains; then the gate's."""
    for c in range(q.shape[2]):
        for s in range(q.shape[1]):
            for i in range(len(q)):
                out[s, c, i] = gated[i, c] if votes[s, i] == NO_CLASS else q[i, s, c]
        for i in range(len(q)):
            out[q.shape[1], c, i] = gated[i, c]
