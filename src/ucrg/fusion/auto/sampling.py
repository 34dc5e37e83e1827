"""Which calibration points `auto` learns from."""

import numpy as np

from ucrg.core.arrays import NO_CLASS, every_nth, in_blocks
from ucrg.core.labelled import LabelledPoints
from ucrg.core.labels import Labels
from ucrg.geometry.blocks import FEW_LABELS, choose_blocks
from ucrg.geometry.regions import SAMPLED
from ucrg.geometry.spacing import evened

_MAX_POINTS = 2_000_000


def max_calibration_points(sources: int, classes: int) -> int:
    """How many calibration points `auto` keeps. More would cost time and teach it little."""
    return min(_MAX_POINTS, 64_000_000 // max(sources * classes, 1))


def bounded(calibration: LabelledPoints) -> LabelledPoints:
    """About `max_calibration_points` at most, shared among the plots by their sizes."""
    points = calibration.points
    share = max_calibration_points(len(points.sources), calibration.class_count) / len(points)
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


def evened_labels(plot: LabelledPoints, voxel: float) -> LabelledPoints:
    """With fewer labels in dense patches, whose points would outvote the rest of a plot."""
    if np.count_nonzero(plot.labels != NO_CLASS) <= FEW_LABELS:
        return plot
    kept = evened(plot.points.coordinates, voxel)
    return plot.keeping(kept) if (plot.labels[kept] != NO_CLASS).any() else plot
