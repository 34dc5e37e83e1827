"""Harder versions of the leave-one-plot episodes, and how `auto` fares on them."""

from dataclasses import dataclass, replace

import numpy as np

from ucrg.core.confusion import Confusion
from ucrg.core.metrics import ConfidenceBins
from ucrg.evaluate.protocols import Episode, leave_one_plot
from ucrg.fusion.fusion import fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.geometry.heights import with_height


def same(plot):
    return plot


def with_pool(plot, **changes):
    return replace(plot, pool=replace(plot.points, **changes))


def only(*numbers):
    def change(plot):
        sources, scores = plot.points.sources, plot.points.scores
        return with_pool(
            plot,
            sources=tuple(sources[n] for n in numbers),
            scores=tuple(scores[n] for n in numbers),
        )

    return change


def labels_only(plot):
    return with_pool(
        plot, scores=tuple(np.eye(plot.points.class_count)[v] for v in plot.points.votes)
    )


def moved(plot, xyz):
    return replace(plot, pool=with_height(replace(plot.points, xyz=xyz, height=None)))


def thinned(plot):
    plot = plot.take(np.flatnonzero(np.random.default_rng(1).random(len(plot.labels)) < 0.1))
    return moved(plot, plot.points.xyz)


def with_noise(plot):
    noise = np.random.default_rng(2).dirichlet([0.3] * plot.points.class_count, len(plot.labels))
    return with_pool(
        plot, sources=(*plot.points.sources[2:], "noise"), scores=(*plot.points.scores[2:], noise)
    )


def without_rarest(plot):
    sizes = np.bincount(plot.labels[plot.labels != 255])
    return plot.keeping(plot.labels != sizes.argmin())


# What is done to the calibration plot, and to the query plots.
VARIANTS = {
    "as they are": (same, same),
    "no coordinates": (lambda plot: with_pool(plot, xyz=None, height=None),) * 2,
    "one source": (only(0),) * 2,
    "two weak sources": (only(1, 3),) * 2,
    "two sources and noise": (with_noise,) * 2,
    "labels only": (labels_only,) * 2,
    "thinned to a tenth": (thinned, thinned),
    "query thinned": (same, thinned),
    "calibration thinned": (thinned, same),
    "1% of the labels": (lambda plot: plot.keeping(plot.sample(0.01, 0)), same),
    "rarest class unlabelled": (without_rarest, same),
    "query 3 times larger": (same, lambda plot: moved(plot, plot.points.xyz * 3)),
    "query 3 times smaller": (same, lambda plot: moved(plot, plot.points.xyz / 3)),
}


@dataclass(frozen=True)
class Result:
    """Percentages. `floor` is the better of `tuned` and `select`."""

    auto: float
    floor: float
    ece: float
    errors_found: float


def episodes(plots, variant):
    for_calibration, for_query = variant
    for episode in leave_one_plot(plots):
        yield Episode(
            episode.name, for_calibration(episode.calibration), [*map(for_query, episode.query)]
        )


def fitted(episode, method):
    classes = [str(c) for c in range(episode.calibration.points.class_count)]
    return fit_fusion(episode.calibration, classes, FusionOptions(method=method))


def gains(plots, variant):
    results = []
    for episode in episodes(plots, variant):
        floor = max(episode.confusion(fitted(episode, m).label).miou for m in ("tuned", "select"))
        auto = fitted(episode, "auto")
        decided = [(plot, auto.decide(plot.points)) for plot in episode.query]
        miou = Confusion.pooled(plot.confusion(d.labels) for plot, d in decided).miou
        bins = sum(
            (ConfidenceBins.count(p.labels, d.labels, d.confidence) for p, d in decided),
            ConfidenceBins(),
        )
        results.append(
            Result(*(100 * v for v in (miou, floor, bins.ece, bins.errors_in_least_confident())))
        )
    return results
