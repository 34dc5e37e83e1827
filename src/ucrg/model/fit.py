"""Fitting on arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ucrg.align.arrays import (
    arrays_of,
    class_indices,
    infer_array_readings,
    numbers,
    points_of,
    require_metric,
)
from ucrg.align.order.arrays import with_checked_order
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.fusion.fusion import fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.geometry.heights import with_mixed_height
from ucrg.geometry.terrain import Terrain
from ucrg.model.model import Model


def fit(
    scores: Mapping[str, ArrayLike],
    labels: ArrayLike | None = None,
    method: str | None = None,
    *,
    xyz: ArrayLike | None = None,
    plots: ArrayLike | None = None,
    height: ArrayLike | None = None,
    fields: Mapping[str, ArrayLike] | None = None,
    classes: Sequence[str] | None = None,
    check_order: bool = True,
    **options: Any,
) -> Model:
    """Fit a method on sources' scores, on labelled points, or on both.

    Args:
        scores: Each source's (N, K) probabilities or logits, or its (N,) class indices. An
            all-zero or NaN row, or the index -1, is no prediction. `auto` can do without any.
        labels: (N,) class indices from 0 to K - 1; -1 is ignored. `auto`, `equal` and `fixed`
            can do without.
        method: One of `ucrg.METHODS`; by default `auto`.
        xyz: (N, 3) coordinates in metres, which make `auto` much better.
        plots: (N,) a number or name for each point's plot. By default there is one plot.
        height: (N,) metres above ground. By default it is computed from `xyz`, plot by plot.
        fields: (N,) "intensity"; "return_number" and "number_of_returns"; "red", "green" and
            "blue". `auto` learns from any that are given.
        classes: The K class names.
        check_order: Refuse scores whose rows are plainly not in the order of `xyz`.
        **options: Any key of a study's `[fusion]` table, such as `refine=True`.
    """
    chosen = FusionOptions().overridden(method=method, **options)
    arrays, given = arrays_of(scores), numbers("labels", () if labels is None else labels)
    class_count = len(classes) if classes is not None else _class_count(arrays, given)
    readings = infer_array_readings(arrays)
    points = points_of(arrays, readings, class_count, xyz, height, fields, None)
    if not len(points):
        raise UcrgError("there are no points. Pass at least one, with its scores or its label.")
    indices = np.full(len(points), NO_CLASS, np.uint8)
    if labels is not None:
        indices = class_indices("labels", numbers("labels", given, len(points)), class_count)
        if (indices == NO_CLASS).all():
            raise UcrgError("there is no labelled point: all are -1. To fit without, pass None.")
    elif not arrays:
        raise UcrgError("there are no scores and no labels. Pass either, or both.")
    calibration = LabelledPoints.of_plot(points, indices, class_count)
    calibration = replace(calibration, plots=_plot_numbers(plots, len(points)))

    if chosen.needs_distances:
        require_metric(points, calibration.rows_by_plot())
        calibration = replace(calibration, points=replace(points, height=_heights(calibration)))
    if chosen.refines and calibration.points.height is None:
        raise UcrgError("the refiner uses height above ground. Pass xyz, or height.")
    if check_order and labels is not None:
        readings = with_checked_order(calibration, readings)
    names = tuple(map(str, range(class_count) if classes is None else classes))
    return Model(sources=readings, classes=names, fusion=fit_fusion(calibration, names, chosen))


def _heights(calibration: LabelledPoints) -> Array | None:
    """Those that were given, and the others computed plot by plot."""
    points = calibration.points
    if points.xyz is None:
        return points.height
    heights = np.empty(len(points), np.float32)
    for rows in calibration.rows_by_plot():
        plot = Points(xyz=points.xyz, height=points.height)
        plot = plot if len(rows) == len(plot) else plot.take(rows)
        heights[rows] = with_mixed_height(plot, Terrain.under(plot.coordinates)).height
    return heights


def _class_count(arrays: Mapping[str, Array], labels: Array) -> int:
    if widths := [q.shape[1] for q in arrays.values() if q.ndim == 2]:
        return widths[0]
    return 1 + int(
        max(np.max(q, initial=1, where=q < NO_CLASS) for q in (labels, *arrays.values()))
    )


def _plot_numbers(plots: ArrayLike | None, count: int) -> Array:
    if plots is None:
        return np.zeros(count, np.int32)
    plots = np.asarray(plots)
    if plots.shape != (count,):
        raise UcrgError(f"plots has shape {plots.shape}, expected ({count},): one for each point.")
    starts = np.flatnonzero(np.append(True, plots[1:] != plots[:-1])[:count])  # Plots come in runs.
    runs = np.unique(plots[starts], return_inverse=True)[1].astype(np.int32)
    return runs.repeat(np.diff(starts, append=count))
