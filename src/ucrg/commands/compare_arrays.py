"""`ucrg.compare` on arrays: every method side by side, with nothing written."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ucrg.core.arrays import NO_CLASS
from ucrg.core.errors import UcrgError, listing, require_choice
from ucrg.core.labelled import LabelledPoints
from ucrg.core.progress import SILENT, Progress
from ucrg.evaluate.comparison import Comparison
from ucrg.evaluate.protocols import Episode, EvaluationProtocol, leave_one_plot
from ucrg.fusion.methods import METHODS
from ucrg.fusion.options import FusionOptions
from ucrg.jobs.comparing import Trial
from ucrg.jobs.episodes import without_buffers
from ucrg.model.classes import StatedClasses
from ucrg.model.given import Scores, Where
from ucrg.model.plots import Plots


def compare_arrays(
    scores: Scores,
    labels: Any = None,
    methods: Sequence[str] = METHODS,
    *,
    xyz: Where = None,
    plots: ArrayLike | None = None,
    query: Any = None,
    height: Any = None,
    fields: Mapping[str, Any] | None = None,
    classes: StatedClasses | None = None,
    ignore: Iterable[int] = (),
    refine: bool = False,
    experiments: Sequence[str] = (),
    check_order: bool = True,
    progress: Progress = SILENT,
    **options: Any,
) -> Comparison:
    trial, chosen = Trial.of(methods, refine, experiments), FusionOptions().overridden(**options)
    if labels is None:
        raise UcrgError("a comparison needs labels. Pass them second: compare(scores, labels).")
    given = Plots.of(scores, labels, xyz, plots, height, fields, classes, ignore)
    if not given.readings:
        raise UcrgError("there is no source to compare. Pass at least one.")
    whole, names = given.read(trial.needs_distances)
    if len(names) < 2:
        raise UcrgError(
            "a method is fitted on some plots and scored on others, but there is only one. Pass "
            "plots, with a name for each point's, or a list of clouds as xyz."
        )
    if check_order:
        given.with_checked_order(whole)
    protocol = _protocol(_apart(whole, names), query, given.classes.names, chosen)
    return trial.run([protocol], chosen.setting, chosen.grid, progress)


def _apart(whole: LabelledPoints, names: Sequence[str]) -> dict[str, LabelledPoints]:
    """Each plot by itself. A point that neighbouring plots share is labelled in only one."""
    plots = {}
    for number, name in enumerate(names):
        own = whole.take(np.flatnonzero(whole.plots == number))
        if (own.labels == NO_CLASS).all():
            raise UcrgError(f"plot '{name}' has no labelled point. Leave it out.")
        plots[Path(str(number))] = replace(own, plots=np.zeros_like(own.plots))
    if whole.points.xyz is not None:
        plots = without_buffers(plots, tiled=False)
    return dict(zip(names, plots.values(), strict=True))


def _protocol(
    plots: Mapping[str, LabelledPoints],
    query: Any,
    classes: tuple[str, ...],
    options: FusionOptions,
) -> EvaluationProtocol:
    if query is None:
        return EvaluationProtocol("plots", classes, options, leave_one_plot(plots), fixed=False)
    scored = dict.fromkeys(map(str, np.atleast_1d(query)))
    for name in scored:
        require_choice("plot", name, plots)
    others = [name for name in plots if name not in scored]
    if not (others and scored):
        raise UcrgError(f"query must name some of the plots {listing(plots)}, and leave some.")
    calibration = LabelledPoints.join([plots[name] for name in others])
    label = others[0] if len(others) == 1 else f"{len(others)} plots"
    episode = Episode(label, calibration, [plots[name] for name in scored])
    return EvaluationProtocol("plots", classes, options, [episode], fixed=True)
