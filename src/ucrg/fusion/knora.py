"""KNORA-Eliminate: at each point, trust the sources that were right on the most similar ones."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import NO_CLASS, Array, every_nth
from ucrg.core.decision import Decision
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.record import PackedBytes, PackedFloats, expect_shape
from ucrg.fusion.explanation import Account
from ucrg.fusion.fuser import Fuser
from ucrg.fusion.reliability import Reliability
from ucrg.geometry.kdtree import KDTree

NEIGHBOURS = 7
_MOST_TREE_AXES = 10  # That hold 90% of the variance. With more, a tree visits most of its leaves.


class Knora(Fuser):
    """Keeps every calibration point: its (N, M × K) `points`, and (N, M) which were `correct`."""

    reliability: Reliability
    kind: Literal["knora"] = "knora"
    points: PackedFloats
    correct: PackedBytes

    @model_validator(mode="after")
    def _fits(self) -> Self:
        m, k = self.reliability.by_class.shape
        expect_shape("points", self.points, max(self.correct.size // m, 1), m * k)
        expect_shape("correct", self.correct, len(self.points), m)
        return self

    @staticmethod
    def fit(calibration: LabelledPoints) -> "Knora":
        reliability = Reliability.measure(calibration)
        labelled = calibration.labelled()
        points = labelled.points.probabilities().reshape(len(labelled.labels), -1)
        correct = (labelled.points.votes == labelled.labels).T
        return Knora(reliability=reliability, points=points, correct=correct)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.reliability.by_class.shape

    def explain(self, sources: Sequence[str]) -> Account:
        return Account(self.reliability)

    @cached_property
    def _search(self) -> tuple[Array, Callable[[Array], Array]]:
        """Along the principal axes, which keep distances and fit a tree's boxes tightly."""
        variances, axes = np.linalg.eigh(np.cov(every_nth(self.points, 10_000).T, ddof=0))
        turned = axes.T @ self.points.T
        used = np.ptp(turned, axis=1) > 1e-6  # Each source's sum is always 1, and orders nothing.
        used[-1] = True
        spread_over = np.count_nonzero(variances.cumsum() > 0.1 * variances.sum())
        known, k = turned[used].T, min(NEIGHBOURS, len(self.points))
        if spread_over <= _MOST_TREE_AXES:
            tree = KDTree(known)
            sample = every_nth(self.points, 10_000)
            repeats = len(np.unique(sample, axis=0)) < 0.9 * len(sample)
            return axes[:, used], partial(_nearest, tree, k, repeats)
        from sklearn.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(known)
        return axes[:, used], partial(search.kneighbors, return_distance=False)

    def decide(self, batch: Points) -> Decision:
        votes, q = batch.votes, batch.probabilities()
        # Where the sources that speak agree, no choice among them can change the label.
        highest = np.where(votes == NO_CLASS, 0, votes).max(axis=0)
        disputed = np.flatnonzero(votes.min(axis=0) < highest)
        axes, search = self._search
        queries = q[disputed].reshape(len(disputed), len(axes)) @ axes
        runs = np.zeros(votes.shape, np.uint8)
        if len(disputed):  # How many neighbours in a row, from the nearest, each source got right.
            right = np.logical_and.accumulate(self.correct[search(queries)], axis=1)
            runs[:, disputed] = right.sum(axis=1).T

        # The majority among the sources with the longest run; ties break as in other methods.
        voted = votes != NO_CLASS
        kept = voted & (runs == (runs * voted).max(axis=0))
        counts = np.array([(kept & (votes == c)).sum(axis=0) for c in range(batch.class_count)])
        tiebreak = sum(u[:, None] * q[:, s].T for s, u in enumerate(self.reliability.mixed()))
        best = np.where(counts == counts.max(axis=0), tiebreak, -1).argmax(axis=0)
        labels = np.where(voted.any(axis=0), best, NO_CLASS).astype(np.uint8)
        shares = (counts / np.maximum(kept.sum(axis=0), 1)).astype(np.float32)
        return Decision(labels, shares.max(axis=0), np.ascontiguousarray(shares.T))


def _nearest(tree: KDTree, k: int, repeats: bool, queries: Array) -> Array:
    """Labels give few distinct points, and a tree visits every copy: search once for each."""
    if not repeats:
        return tree.nearest(queries, k)[1]
    distinct, row_of = np.unique(queries, axis=0, return_inverse=True)
    return tree.nearest(distinct, k)[1][row_of.ravel()]
