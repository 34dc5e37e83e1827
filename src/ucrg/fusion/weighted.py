"""Fusion by a table of weights, one per source and class (Eq. 23 to 25)."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.decision import Decision
from ucrg.core.kernels import kernel, map_spans
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.fusion.explanation import Account
from ucrg.fusion.fuser import Fuser
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.weighing import fuse

_BATCH = 32_768  # Points whose labels are held at once for every table of a sweep.


class WeightedFuser(Fuser):
    """A method that is a weight table. It says what the table is for any set of sources."""

    reliability: Reliability

    @property
    def shape(self) -> tuple[int, ...]:
        return self.reliability.by_class.shape

    def explain(self, sources: Sequence[str]) -> Account:
        return Account(self.reliability, self.weights)

    @abstractmethod
    def weights_among(self, present: Array) -> Array:
        """(P, M, K) weights for each of the (P, M) sets of sources that are `present`."""

    @property
    def mixed_reliability(self) -> Array:
        """(M, K) u of Eq. 16. The sources' scores, weighted by it, break ties."""
        return self.reliability.mixed()

    @property
    def weights(self) -> Array:
        """(M, K) weights where no source abstains; each column sums to 1."""
        return self.weights_among(np.ones((1, len(self.reliability.by_class)), bool))[0]

    def decide(self, points: Points) -> Decision:
        return self._decide(points, scored=len(points))

    def label(self, points: Points) -> Array:
        return self._decide(points, scored=0).labels

    def _decide(self, points: Points, scored: int) -> Decision:
        labels = np.empty((1, len(points)), np.uint8)
        confidence = np.empty(scored, np.float32)
        fused = np.empty((scored, points.class_count), np.float32)
        tiebreak = self.mixed_reliability[None]

        def run(tables: Array, set_of: Array) -> bool:
            def span(start: int, stop: int) -> bool:
                rows = slice(start, stop)
                scores = tuple(q[rows] for q in points.scores)
                out = labels[0, rows][None], confidence[rows], fused[rows]
                return fuse(scores, tables[None], set_of[rows], tiebreak, *out)

            return all(map_spans(span, len(points)))

        # Finding who abstains where costs a pass over the scores, so hope that none does.
        if not run(self.weights[None], np.empty(0, np.int32)):
            present, set_of = points.coverage
            run(self.weights_among(present), set_of)
        return Decision(labels[0], confidence, fused)


def sweep(fusers: Sequence[WeightedFuser], labelled: LabelledPoints) -> list[Confusion]:
    """The confusion of each of `fusers`, all found in one pass over the points."""
    labelled = labelled.labelled()
    points, k = labelled.points, labelled.points.class_count
    # With each point's set given, the kernel settles every row itself, however small its scores.
    present, set_of = np.ones((1, len(points.sources)), bool), np.zeros(len(points), np.int32)
    if (points.votes == NO_CLASS).any():
        present, set_of = points.coverage
    rules = np.array([[f.mixed_reliability, *f.weights_among(present)] for f in fusers])
    distinct = {rule.tobytes(): rule for rule in rules}
    tables = np.array([rule[1:] for rule in distinct.values()])
    tiebreak = np.array([rule[0] for rule in distinct.values()])
    unscored = np.empty(0, np.float32), np.empty((0, k), np.float32)

    def span(start: int, stop: int) -> Array:
        counts = np.zeros((len(tables), k, k + 1), np.int64)
        for first in range(start, stop, _BATCH):
            rows = slice(first, min(first + _BATCH, stop))
            truth = labelled.labels[rows]
            labels = np.empty((len(tables), len(truth)), np.uint8)
            scores = tuple(q[rows] for q in points.scores)
            fuse(scores, tables, set_of[rows], tiebreak, labels, *unscored)
            _tally(truth, labels, counts)
        return counts

    counts = dict(zip(distinct, np.sum(map_spans(span, len(points)), axis=0), strict=True))
    return [Confusion(counts[rule.tobytes()]) for rule in rules]


@kernel
def _tally(truth: Array, labels: Array, counts: Array) -> None:
    """Add the (T, N) `labels` to (T, K, K + 1) `counts`; points that all tables agree on, once."""
    none = np.uint8(counts.shape[1])
    disputed = np.zeros(len(truth), np.bool_)
    for t in range(1, len(labels)):
        for i in range(len(truth)):
            disputed[i] |= labels[t, i] != labels[0, i]
    agreed = np.zeros(counts.shape[1:], np.int64)
    for i in range(len(truth)):
        if disputed[i]:
            for t in range(len(labels)):
                counts[t, truth[i], min(labels[t, i], none)] += 1
        else:
            agreed[truth[i], min(labels[0, i], none)] += 1
    for t in range(len(labels)):
        for a in range(none):
            for b in range(none + 1):
                counts[t, a, b] += agreed[a, b]
