"""Results as people read them: percentages, by class name."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.kernels import kernel
from ucrg.core.record import Counts, Record

NO_REFERENCE = "no reference"
_BINS, _ECE_BINS = 240, 15


class Metrics(Record):
    """Eq. 40 to 42 in percent. The IoU of a class absent from truth and prediction is None."""

    miou: float
    accuracy: float
    iou: dict[str, float | None]
    confusion: Counts

    @property
    def unreferenced(self) -> list[str]:
        """The classes that have no reference point, so that nothing measures them."""
        return [name for name, row in zip(self.iou, self.confusion, strict=True) if not row.any()]

    @property
    def shown_iou(self) -> dict[str, float | str]:
        """Each class's IoU, or the reason why it has none to show."""
        return {
            name: "absent" if iou is None else NO_REFERENCE if name in self.unreferenced else iou
            for name, iou in self.iou.items()
        }

    @staticmethod
    def of(
        confusion: Confusion, classes: Sequence[str], averaged: Array | None = None
    ) -> "Metrics":
        """The mIoU is over the (K,) mask `averaged`; by default, the classes not absent."""
        iou = [None if np.isnan(value) else 100 * value for value in confusion.iou]
        return Metrics(
            miou=100 * confusion.miou_over(confusion.present if averaged is None else averaged),
            accuracy=100 * confusion.accuracy,
            iou=dict(zip(classes, iou, strict=True)),
            confusion=confusion.counts,
        )


class Score(Metrics):
    """Pooled over so many labelled `points` and `clouds`. `unscored` says why others were not."""

    points: int
    clouds: int = 1
    unscored: dict[str, str] = {}


@dataclass(frozen=True, eq=False)
class ConfidenceBins:
    """How far confidence can be relied on: (3, bins) points, hits and summed confidence."""

    sums: Array = field(default_factory=lambda: np.zeros((3, _BINS)))

    @staticmethod
    def count(truth: Array, predicted: Array, confidence: Array) -> "ConfidenceBins":
        return ConfidenceBins(_binned(truth, predicted, confidence))

    def __add__(self, other: "ConfidenceBins") -> "ConfidenceBins":
        return ConfidenceBins(self.sums + other.sums)

    @property
    def ece(self) -> float:
        """Expected calibration error over 15 equal bins, from 0 to 1."""
        points, hits, claimed = self.sums.reshape(3, _ECE_BINS, -1).sum(axis=2)
        return float(np.abs(hits - claimed).sum() / max(points.sum(), 1))

    def errors_in_least_confident(self, share: float = 0.1) -> float:
        """The share of all errors that lie in the least confident `share` of the points."""
        points, hits, _ = np.pad(self.sums, [(0, 0), (1, 0)]).cumsum(axis=1)
        errors = points - hits
        return float(np.interp(share * points[-1], points, errors) / max(errors[-1], 1))


@kernel
def _binned(truth: Array, predicted: Array, confidence: Array) -> Array:
    sums = np.zeros((3, _BINS))
    for i in range(len(truth)):
        if truth[i] != NO_CLASS:
            at = min(max(int(confidence[i] * _BINS), 0), _BINS - 1)
            sums[0, at] += 1
            sums[1, at] += truth[i] == predicted[i]
            sums[2, at] += confidence[i]
    return sums
