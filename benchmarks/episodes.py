"""Leave-one-plot episodes, harder versions of them, and how `auto` and its baselines fare."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from benchmarks.data import plots_of
from ucrg.core.confusion import Confusion
from ucrg.core.labelled import LabelledPoints
from ucrg.core.metrics import ConfidenceBins
from ucrg.evaluate.protocols import leave_one_plot
from ucrg.fusion.fusion import fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.geometry.heights import with_height
from ucrg.sources.boosted import train_boosted
from ucrg.sources.recipe import Recipe


def same(plot):
    return plot


def with_sources(plot, sources, scores):
    points = replace(plot.points, sources=tuple(sources), scores=tuple(scores))
    return LabelledPoints.of_plot(points, plot.labels, plot.class_count)


def only(*numbers):
    def change(plot):
        sources, scores = plot.points.sources, plot.points.scores
        return with_sources(plot, (sources[n] for n in numbers), (scores[n] for n in numbers))

    return change


def labels_only(plot):
    one_hot = np.eye(plot.class_count)
    return with_sources(plot, plot.points.sources, (one_hot[v] for v in plot.points.votes))


def with_noise(plot):
    noise = np.random.default_rng(2).dirichlet([0.3] * plot.class_count, len(plot.labels))
    return with_sources(plot, (*plot.points.sources[2:], "noise"), (*plot.points.scores[2:], noise))


def without_coordinates(plot):
    return replace(plot, points=replace(plot.points, xyz=None, height=None, fields={}))


def without_attributes(plot):
    return replace(plot, points=replace(plot.points, fields={}))


def moved(plot, xyz):
    return replace(plot, points=with_height(replace(plot.points, xyz=xyz, height=None)))


def thinned(plot):
    plot = plot.take(np.flatnonzero(np.random.default_rng(1).random(len(plot.labels)) < 0.1))
    return moved(plot, plot.points.xyz)


def with_few_labels(plot):
    return plot.keeping(plot.sample(0.01, 0))


def without_rarest(plot):
    sizes = np.bincount(plot.labels[plot.labels != 255])
    return plot.keeping(plot.labels != sizes.argmin())


def without_labels(plot):
    return plot.keeping(np.zeros(len(plot.labels), bool))


@dataclass(frozen=True)
class Variant:
    """What is done to the sources everywhere; and then to the calibration, and to the query."""

    sources: object = same
    calibration: object = same
    query: object = same


AS_THEY_ARE = Variant()
NO_LABELS, NO_SOURCES = Variant(calibration=without_labels), Variant(only())
HARDER = {
    "no coordinates": Variant(without_coordinates),
    "one source": Variant(only(0)),
    "two weak sources": Variant(only(1, 3)),
    "two sources and noise": Variant(with_noise),
    "labels only": Variant(labels_only),
    "thinned to a tenth": Variant(calibration=thinned, query=thinned),
    "query thinned": Variant(query=thinned),
    "calibration thinned": Variant(calibration=thinned),
    "1% of the labels": Variant(calibration=with_few_labels),
    "rarest class unlabelled": Variant(calibration=without_rarest),
    "query 3 times larger": Variant(query=lambda plot: moved(plot, plot.points.xyz * 3)),
    "query 3 times smaller": Variant(query=lambda plot: moved(plot, plot.points.xyz / 3)),
}


@dataclass(frozen=True)
class Result:
    """Percentages for one episode."""

    miou: float
    ece: float
    errors_found: float


def scored(decide, query):
    decided = [(plot, decide(plot.points)) for plot in query]
    miou = Confusion.pooled(plot.confusion(d.labels) for plot, d in decided).miou
    counted = (ConfidenceBins.count(p.labels, d.labels, d.confidence) for p, d in decided)
    bins = sum(counted, ConfidenceBins())
    return Result(*(100 * v for v in (miou, bins.ece, bins.errors_in_least_confident())))


def fit(calibration, method):
    classes = [str(c) for c in range(calibration.class_count)]
    return fit_fusion(calibration, classes, FusionOptions(method=method))


@cache
def _fitted(plot, method, sources, calibration):
    return fit(calibration(sources(plot)), method)


def fitted(plot, method, variant=AS_THEY_ARE):
    return _fitted(plot, method, variant.sources, variant.calibration)


def episodes(pool):
    return leave_one_plot(plots_of(pool))


@cache
def results(pool, method, variant):
    """A `Result` for each episode. The method "height" is that source, trained on the plot."""
    if method == "height":
        return _height_alone(pool, variant.calibration, variant.query)
    return [
        scored(
            fitted(e.calibration, method, variant).decide,
            [variant.query(variant.sources(plot)) for plot in e.query],
        )
        for e in episodes(pool)
    ]


def mious(pool, method, variant=AS_THEY_ARE):
    return np.array([result.miou for result in results(pool, method, variant)])


def best_baseline(pool, variant=AS_THEY_ARE):
    """For each episode, the best of `tuned`, `equal` and, given coordinates, `height`."""
    methods = ["tuned", "equal"] + ["height"] * (variant.sources is not without_coordinates)
    return np.max([mious(pool, method, variant) for method in methods], axis=0)


@cache
def _height_model(plot, change):
    plot = change(without_attributes(plot))
    return train_boosted([plot], np.ones(plot.class_count), Recipe(kind="height"))


@cache
def _height_alone(pool, calibration, query):
    return [
        scored(
            lambda points, e=e: _height_model(e.calibration, calibration).prepare([points])(points),
            [query(without_attributes(plot)) for plot in e.query],
        )
        for e in episodes(pool)
    ]
