"""Confusion counts, and the scores that follow from them (Eq. 7 to 9 and 40 to 42)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.groups import Groups, membership
from ucrg.core.kernels import kernel


@dataclass(frozen=True, eq=False)
class Confusion:
    """(K, K + 1) int64 counts: truth by row, prediction by column, "no prediction" last.

    Counts add up, so clouds and chunks are scored apart and pooled afterwards.
    """

    counts: Array

    @staticmethod
    def count(truth: Array, predicted: Array, class_count: int) -> "Confusion":
        """Compare two (N,) uint8 arrays of class indices. Ignored truth counts nowhere."""
        return Confusion(_count(truth, predicted, class_count)[:class_count])

    @staticmethod
    def weighted(truth: Array, predicted: Array, weights: Array, class_count: int) -> "Confusion":
        """Of labelled points that each stand for their `weights` of others."""
        cells = truth.astype(int) * (class_count + 1) + np.minimum(predicted, class_count)
        counts = np.bincount(cells, weights, class_count * (class_count + 1))
        return Confusion(counts.reshape(class_count, -1))

    @staticmethod
    def pooled(parts: Iterable["Confusion"]) -> "Confusion":
        return Confusion(np.sum([part.counts for part in parts], axis=0))

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(self.counts + other.counts)

    def covered(self) -> "Confusion":
        """Without the points that got no prediction."""
        return Confusion(np.pad(self.counts[:, :-1], [(0, 0), (0, 1)]))

    def merged(self, groups: Groups) -> "Confusion":
        """With a class for each group. Points of other classes count nowhere, and a prediction of
        another class is a miss."""
        member = membership(groups, len(self.counts)).astype(np.int64)
        rows = member @ self.counts
        inside = rows[:, :-1] @ member.T
        return Confusion(np.column_stack([inside, rows.sum(axis=1) - inside.sum(axis=1)]))

    @property
    def support(self) -> Array:
        """(K,) labelled points in each class."""
        return self.counts.sum(axis=1)

    @property
    def iou(self) -> Array:
        """(K,) Eq. 40; NaN for a class that is absent from both truth and prediction."""
        hits = self.counts.diagonal()
        union = self.support + self.counts[:, :-1].sum(axis=0) - hits
        return np.divide(hits, union, out=np.full(len(hits), np.nan), where=union > 0)

    @property
    def present(self) -> Array:
        """(K,) whether each class is in the truth or the prediction."""
        return ~np.isnan(self.iou)

    @property
    def miou(self) -> float:
        """Eq. 41, over the classes that are not absent; 0 with no labelled point."""
        return self.miou_over(self.present)

    @property
    def labelled_miou(self) -> float:
        """Over the classes in the truth, which are the same for every prediction of it."""
        return self.miou_over(self.support > 0)

    def miou_over(self, classes: Array) -> float:
        """Over the classes of a (K,) mask, with 0 for one that is absent."""
        return float(np.nan_to_num(self.iou[classes]).mean()) if classes.any() else 0.0

    @property
    def accuracy(self) -> float:
        """Eq. 42."""
        return float(self.counts.trace() / max(self.counts.sum(), 1))


@kernel
def _count(truth: Array, predicted: Array, class_count: int) -> Array:
    # Neighbouring points hit the same cell; four copies keep the additions from queueing.
    counts = np.zeros((4, class_count + 1, class_count + 1), np.int64)
    last = np.uint8(class_count)
    for i in range(len(truth)):
        counts[i & 3, min(truth[i], last), min(predicted[i], last)] += 1
    return counts[0] + counts[1] + counts[2] + counts[3]
