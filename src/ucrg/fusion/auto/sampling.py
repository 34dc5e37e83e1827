"""Which calibration points `auto` learns from, and which it holds out."""

from typing import Literal

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array, every_nth, in_blocks
from ucrg.core.labelled import LabelledPoints
from ucrg.core.labels import Labels
from ucrg.geometry.blocks import choose_blocks
from ucrg.geometry.regions import SAMPLED, Regions

FOLDS = 3
_BLOCKS, _MAX_POINTS = 18, 2_000_000


def max_calibration_points(sources: int, classes: int) -> int:
    """How many calibration points `auto` keeps. More would cost time and teach it little."""
    return min(_MAX_POINTS, 64_000_000 // (sources * classes))


def bounded(calibration: LabelledPoints) -> LabelledPoints:
    """About `max_calibration_points` at most, shared among the plots by their sizes."""
    points = calibration.points
    share = max_calibration_points(len(points.sources), points.class_count) / len(points)
    if share > 0.8:
        return calibration
    if points.xyz is None:
        labels = Labels.of_column(calibration.labels)
        return calibration.take(labels.sample(int(share * len(points))).rows)
    kept = []
    for rows in calibration.rows_by_plot():
        labels = Labels.of_column(calibration.labels[rows]).sample_each_class(SAMPLED)
        sample, labelled = points.xyz[every_nth(rows, SAMPLED)], points.xyz[rows[labels.rows]]
        blocks = choose_blocks(sample, labelled, labels.classes, len(rows), int(share * len(rows)))
        kept += [part[blocks(points.xyz[part])] for part in in_blocks(rows, 1_000_000)]
    return calibration.take(np.concatenate(kept))


def folds(calibration: LabelledPoints) -> tuple[Array, Literal["plots", "blocks", "points"]]:
    """(N,) each point's fold. Neighbours share one, since a model that saw one knows the other."""
    labelled = calibration.labels != NO_CLASS
    sizes = np.bincount(calibration.plots[labelled], minlength=calibration.plot_count)
    if sizes.max() < 0.8 * sizes.sum():
        fold_of, loads = np.zeros(len(sizes), np.int32), np.zeros(FOLDS)
        for plot in np.argsort(-sizes, kind="stable"):
            fold_of[plot] = loads.argmin()
            loads[fold_of[plot]] += sizes[plot]
        return fold_of[calibration.plots], "plots"
    if (xyz := calibration.points.xyz) is None:
        return np.arange(len(labelled)) * _BLOCKS // len(labelled) % FOLDS, "points"
    some = every_nth(xyz[labelled], SAMPLED)
    return Regions(some, len(some) / _BLOCKS).of(xyz) % FOLDS, "blocks"
