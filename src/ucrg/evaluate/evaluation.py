"""The fusion and each source against reference labels."""

from collections.abc import Sequence

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.confusion import Confusion
from ucrg.core.metrics import ConfidenceBins, Metrics
from ucrg.core.record import PackedFloats, Record


class Evaluation(Record):
    """The fusion and each source against reference labels. All figures are percentages.

    Every mIoU is over the same classes: those in the labels or in the fusion's prediction.
    """

    fusion: Metrics
    sources: dict[str, Metrics]
    ece: float
    errors_in_least_confident_tenth: float
    confidence_bins: PackedFloats

    @staticmethod
    def of(
        fusion: Confusion,
        sources: dict[str, Confusion],
        bins: ConfidenceBins,
        classes: Sequence[str],
    ) -> "Evaluation":
        return Evaluation(
            fusion=Metrics.of(fusion, classes),
            sources={n: Metrics.of(own, classes, fusion.present) for n, own in sources.items()},
            ece=100 * bins.ece,
            errors_in_least_confident_tenth=100 * bins.errors_in_least_confident(),
            confidence_bins=bins.sums,
        )

    @staticmethod
    def pooled(parts: Sequence["Evaluation"]) -> "Evaluation":
        def total(scores: list[Metrics]) -> Confusion:
            return Confusion.pooled(Confusion(score.confusion) for score in scores)

        return Evaluation.of(
            total([part.fusion for part in parts]),
            {name: total([part.sources[name] for part in parts]) for name in parts[0].sources},
            ConfidenceBins(np.sum([part.confidence_bins for part in parts], axis=0, dtype=float)),
            list(parts[0].fusion.iou),
        )

    @property
    def best_source(self) -> str:
        return max(self.sources, key=lambda name: self.sources[name].miou)


class Evaluator:
    """Adds up how a cloud's decisions, and its sources' own votes, compare with its labels."""

    def __init__(self, classes: tuple[str, ...], sources: tuple[str, ...]) -> None:
        self._classes, self._sources = classes, sources
        self._counts = np.zeros((1 + len(sources), len(classes), len(classes) + 1), np.int64)
        self._bins = ConfidenceBins()

    def add(self, truth: Array, labels: Array, confidence: Array, votes: Array) -> None:
        for counts, predicted in zip(self._counts, (labels, *votes), strict=True):
            counts += Confusion.count(truth, predicted, len(self._classes)).counts
        self._bins += ConfidenceBins.count(truth, labels, confidence)

    def result(self) -> Evaluation:
        fusion, *alone = map(Confusion, self._counts)
        sources = dict(zip(self._sources, alone, strict=True))
        return Evaluation.of(fusion, sources, self._bins, self._classes)
