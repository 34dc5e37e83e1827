"""The fusion and each source against reference labels."""

from collections.abc import Mapping, Sequence

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.confusion import Confusion
from ucrg.core.groups import Groups, group_names
from ucrg.core.metrics import ConfidenceBins, Metrics
from ucrg.core.record import PackedFloats, Record


class PartialScore(Record):
    """A partial source on its own classes, which are these `groups`; and the fusion on the same."""

    groups: Groups
    source: Metrics
    fusion: Metrics

    @staticmethod
    def of(
        source: Confusion, fusion: Confusion, groups: Groups, classes: Sequence[str]
    ) -> "PartialScore":
        """The `source` has a row and a column for each group, and the `fusion` for each class."""
        names, labelled = group_names(groups, classes), source.support > 0
        return PartialScore(
            groups=groups,
            source=Metrics.of(source, names, labelled),
            fusion=Metrics.of(fusion.merged(groups), names, labelled),
        )


class Evaluation(Record):
    """The fusion and each source against reference labels. All figures are percentages.

    Every mIoU is over the same classes: those in the labels or in the fusion's prediction. The
    sources that merge or lack some classes are apart from the others, under `partial`.
    """

    fusion: Metrics
    sources: dict[str, Metrics]
    partial: dict[str, PartialScore] = {}
    ece: float
    errors_in_least_confident_tenth: float
    confidence_bins: PackedFloats

    @staticmethod
    def of(
        fusion: Confusion,
        sources: dict[str, Confusion],
        partial: Mapping[str, Groups],
        bins: ConfidenceBins,
        classes: Sequence[str],
    ) -> "Evaluation":
        """A partial source's confusion is over its groups."""
        complete = {name: own for name, own in sources.items() if name not in partial}
        return Evaluation(
            fusion=Metrics.of(fusion, classes),
            sources={n: Metrics.of(own, classes, fusion.present) for n, own in complete.items()},
            partial={
                n: PartialScore.of(sources[n], fusion, g, classes) for n, g in partial.items()
            },
            ece=100 * bins.ece,
            errors_in_least_confident_tenth=100 * bins.errors_in_least_confident(),
            confidence_bins=bins.sums,
        )

    @staticmethod
    def pooled(parts: Sequence["Evaluation"]) -> "Evaluation":
        def total(scores: list[Metrics]) -> Confusion:
            return Confusion.pooled(Confusion(score.confusion) for score in scores)

        partial = {name: own.groups for name, own in parts[0].partial.items()}
        return Evaluation.of(
            total([part.fusion for part in parts]),
            {name: total([part.sources[name] for part in parts]) for name in parts[0].sources}
            | {name: total([part.partial[name].source for part in parts]) for name in partial},
            partial,
            ConfidenceBins(np.sum([part.confidence_bins for part in parts], axis=0, dtype=float)),
            list(parts[0].fusion.iou),
        )

    @property
    def best_source(self) -> str | None:
        """Of those that know every class."""
        return max(self.sources, key=lambda name: self.sources[name].miou, default=None)


class Evaluator:
    """Adds up how a cloud's decisions, and its sources' own votes, compare with its labels."""

    def __init__(
        self, classes: tuple[str, ...], sources: tuple[str, ...], partial: Mapping[str, Groups]
    ) -> None:
        self._classes, self._sources, self._partial = classes, sources, partial
        self._counts = np.zeros((1 + len(sources), len(classes), len(classes) + 1), np.int64)
        self._bins = ConfidenceBins()

    def add(self, truth: Array, labels: Array, confidence: Array, votes: Array) -> None:
        for counts, predicted in zip(self._counts, (labels, *votes), strict=True):
            counts += Confusion.count(truth, predicted, len(self._classes)).counts
        self._bins += ConfidenceBins.count(truth, labels, confidence)

    def result(self) -> Evaluation:
        fusion, *alone = map(Confusion, self._counts)
        sources = dict(zip(self._sources, alone, strict=True))
        sources |= {name: sources[name].merged(groups) for name, groups in self._partial.items()}
        return Evaluation.of(fusion, sources, self._partial, self._bins, self._classes)
