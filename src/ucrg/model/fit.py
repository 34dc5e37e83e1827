"""Fitting on arrays, and on clouds in memory."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from ucrg.core.arrays import NO_CLASS
from ucrg.core.errors import UcrgError
from ucrg.fusion.fusion import fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.model.classes import StatedClasses
from ucrg.model.given import PerPoint, Scores, Where
from ucrg.model.model import Model
from ucrg.model.plots import Plots


def fit(
    scores: Scores,
    labels: PerPoint | Mapping[Any, ArrayLike] = None,
    method: str | None = None,
    *,
    xyz: Where = None,
    plots: ArrayLike | None = None,
    height: PerPoint | Mapping[Any, ArrayLike] = None,
    fields: Mapping[str, Any] | None = None,
    classes: StatedClasses | None = None,
    ignore: Iterable[int] = (),
    check_order: bool = True,
    **options: Any,
) -> Model:
    """Fit a method on sources' scores, on labelled points, or on both.

    Args:
        scores: Each source's (N, K) probabilities or logits, or its (N,) class indices. An
            all-zero or NaN row, or the index -1, is no prediction. Any other kind of source is a
            `ucrg.Source`. `auto` can do without any.
        labels: (N,) class indices from 0 to K - 1, or label codes if `classes` has those; -1 is
            ignored. Or class names, or the name of the cloud's field. `auto`, `equal` and `fixed`
            can do without.
        method: One of `ucrg.METHODS`; by default `auto`.
        xyz: (N, 3) coordinates in metres, which make `auto` much better; or a `laspy.LasData`.
            For several plots, a list or a dict of either. Each other array is then one too.
        plots: (N,) a number or name for each point's plot. By default there is one plot.
        height: (N,) metres above ground, or the name of the cloud's field. By default it is
            computed from `xyz`, plot by plot.
        fields: (N,) "intensity"; "return_number" and "number_of_returns"; "red", "green" and
            "blue". `auto` learns from any that are given. By default they are the cloud's.
        classes: The K class names, or a dict from each to its label code or codes.
        ignore: Labels that count nowhere.
        check_order: Refuse scores whose rows are plainly not in the order of `xyz`.
        **options: Any key of a study's `[fusion]` table, such as `refine=True`.
    """
    chosen = FusionOptions().overridden(method=method, **options)
    given = Plots.of(scores, labels, xyz, plots, height, fields, classes, ignore)
    calibration, _ = given.read(chosen.needs_distances)
    if labels is not None and (calibration.labels == NO_CLASS).all():
        raise UcrgError(
            "there is no labelled point: all are -1 or ignored. To fit without, pass None."
        )
    if labels is None and not given.readings:
        raise UcrgError("there are no scores and no labels. Pass either, or both.")
    if chosen.refines and calibration.points.height is None:
        raise UcrgError("the refiner uses height above ground. Pass xyz, or height.")
    checked = check_order and labels is not None
    return Model(
        sources=given.with_checked_order(calibration) if checked else given.readings,
        classes=given.classes.names,
        codes=given.classes.codes,
        declared=given.declared,
        fusion=fit_fusion(calibration, given.classes.names, chosen),
    )
