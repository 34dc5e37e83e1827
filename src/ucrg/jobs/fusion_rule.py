"""A fitted model in the form that `streaming` can take through a cloud of any size."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.decision import Decision
from ucrg.core.kernels import non_allocating_kernel
from ucrg.core.points import Points
from ucrg.core.pool import Pool
from ucrg.model.model import Model


@dataclass(frozen=True)
class FusionRule:
    """A model as a `LocalRule`: a point's values are its sources' scores, side by side."""

    model: Model
    with_scores: bool

    @property
    def reach(self) -> float:
        return self.model.fusion.fuser.reach

    @property
    def voxel(self) -> float | None:
        return self.model.fusion.fuser.voxel

    @property
    def needs_height(self) -> bool:
        return self.model.fusion.needs_height

    def prepare(self, pieces: Iterable[Points]) -> Callable[[Points], Array]:
        decide = self.model.fusion.prepare(map(self._pool, pieces))
        m, k = self.model.reliability.shape
        layout = [("labels", "u1"), ("confidence", "f4"), ("scores", "f4", (k * self.with_scores,))]
        layout += [("unfamiliar", "?"), ("votes", "u1", (m,))]

        def results(points: Points) -> Array:
            decision, out = decide(pool := self._pool(points)), np.zeros(len(points), layout)
            out["labels"], out["confidence"] = decision.labels, decision.confidence
            out["scores"], out["votes"] = decision.scores[:, : k * self.with_scores], pool.votes.T
            out["unfamiliar"] = False if decision.unfamiliar is None else decision.unfamiliar
            return out

        return results

    def unpacked(self, results: Array) -> tuple[Decision, Array]:
        labels, confidence, scores, unfamiliar, votes = (
            np.ascontiguousarray(results[n]) for n in results.dtype.names or ()
        )
        decision = Decision(labels, confidence, scores, unfamiliar if self.reach else None)
        return decision, np.ascontiguousarray(votes.T)

    def values(self, pool: Pool) -> Array:
        k = pool.class_count
        values = np.empty((len(pool), len(pool.sources) * k), np.float32)
        for s, scores in enumerate(pool.scores):
            _copy_columns(scores, 0, values, s * k, k)
        return values

    def _pool(self, points: Points) -> Pool:
        m, k = self.model.reliability.shape
        scores = np.empty((m, len(points), k), np.float32)
        for s in range(m):
            _copy_columns(points.values, s * k, scores[s], 0, k)
        return Pool(tuple(self.model.sources), tuple(scores), points.xyz, points.height)


@non_allocating_kernel
def _copy_columns(source: Array, start: int, target: Array, first: int, width: int) -> None:
    """NumPy copies short rows slowly."""
    for i in range(len(source)):
        for c in range(width):
            target[i, np.uint64(first + c)] = source[i, np.uint64(start + c)]
