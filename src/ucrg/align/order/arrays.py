"""The check of row order, for arrays that come with coordinates."""

from collections.abc import Mapping, Sequence

from ucrg.align.order.agreement import is_misordered
from ucrg.align.order.plots import measure_smoothness, misordered_plots
from ucrg.align.order.sample import RowSample, sampled_rows
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError, listing
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.reading import Reading


def with_checked_order(
    calibration: LabelledPoints, readings: Mapping[str, Reading]
) -> dict[str, Reading]:
    """The `readings`, with what it takes to check other clouds later."""
    points, labels = calibration.points, calibration.labels
    if points.xyz is None:
        return dict(readings)
    sampled = (rows[sampled_rows(len(rows))] for rows in calibration.rows_by_plot())
    plots = [_sample(points.take(rows), labels[rows]) for rows in sampled]
    _refuse([name for name in readings if misordered_plots(plots, name)])
    return {n: own.updated(smoothness=measure_smoothness(plots, n)) for n, own in readings.items()}


def check_row_order(points: Points, readings: Mapping[str, Reading]) -> None:
    if points.xyz is not None and len(points):
        sample = _sample(points.take(sampled_rows(len(points))), None)
        _refuse([n for n, own in readings.items() if is_misordered(sample, n, own.smoothness)])


def _sample(points: Points, labels: Array | None) -> RowSample:
    assert points.xyz is not None
    known = {} if labels is None else dict.fromkeys(points.sources, labels)
    return RowSample(points.xyz, dict(zip(points.sources, points.votes, strict=True)), known)


def _refuse(sources: Sequence[str]) -> None:
    if sources:
        raise UcrgError(
            f"the scores of {listing(sources)} are not in the order of xyz: neighbouring points "
            "get the same class hardly more often than distant ones. Sort both alike, or if the "
            "order is right, pass check_order=False."
        )
