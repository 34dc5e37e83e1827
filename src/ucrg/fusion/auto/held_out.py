"""How `auto` scores on each calibration plot, when it has learnt only from the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.labelled import LabelledPoints
from ucrg.fusion.auto.fuser import Auto
from ucrg.fusion.explanation import HeldOut
from ucrg.learn.examples import Describer

_SAMPLED, _FOLDS = 6000, 3
_FEWEST_LABELS, _LEAST_LABELLED, _LARGEST_CLASS = 1000, 0.5, 0.98


@dataclass(frozen=True, eq=False)
class PlotSample:
    """Points at random from a plot of `size` points, labelled or not, and their features."""

    points: LabelledPoints
    features: Array
    size: int

    @staticmethod
    def of(plot: LabelledPoints, describe: Describer) -> "PlotSample":
        size = len(plot.labels)
        rows = np.sort(np.random.default_rng(0).choice(size, min(size, _SAMPLED), replace=False))
        return PlotSample(plot.take(rows), describe(plot.points, rows), size)

    @property
    def is_whole_plot(self) -> bool:
        """Patches and scattered labels are of the easy places, and flatter any score."""
        counts = np.bincount(self.points.labels, minlength=NO_CLASS)[:NO_CLASS]
        enough = max(_FEWEST_LABELS, _LEAST_LABELLED * len(self.points.labels))
        return bool(counts.sum() >= enough and counts.max() <= _LARGEST_CLASS * counts.sum())

    def confusion(self, predicted: Array) -> Confusion:
        return Confusion(self.points.confusion(predicted).counts * self.size / len(predicted))


def held_out_score(
    samples: Sequence[PlotSample], learnt_from: Callable[[Array], Auto]
) -> HeldOut | None:
    """None without two whole plots: a score within one plot says little of any other.

    Args:
        learnt_from: Fits on the plots of a mask.
    """
    whole = [number for number, sample in enumerate(samples) if sample.is_whole_plot]
    if len(whole) < 2:
        return None
    fused, smoothed = {}, []
    for fold in filter(None, (whole[first::_FOLDS] for first in range(_FOLDS))):
        auto = learnt_from(~np.isin(np.arange(len(samples)), fold))
        for number in fold:
            sample = samples[number]
            fused[number] = sample.confusion(
                auto.scores(sample.features).argmax(axis=0).astype("u1")
            )
            smoothed.append(
                sample.confusion(auto.prior(sample.features).argmax(axis=0).astype("u1"))
            )
    alone = _complete_sources([samples[number] for number in whole])
    best = max(alone, key=alone.__getitem__, default=None)
    return HeldOut(
        best_source=best,
        source=alone.get(best or ""),
        smoothed=_miou(smoothed) if samples[0].points.groups else None,
        auto=_miou([*fused.values()]),
        by_plot=[_miou([fused[number]]) for number in whole],
    )


def _complete_sources(samples: Sequence[PlotSample]) -> Mapping[str, float]:
    first = samples[0].points
    return {
        name: _miou([sample.confusion(sample.points.points.votes[s]) for sample in samples])
        for s, name in enumerate(first.points.sources)
        if name not in first.partial
    }


def _miou(parts: Sequence[Confusion]) -> float:
    return 100 * Confusion.pooled(parts).labelled_miou
