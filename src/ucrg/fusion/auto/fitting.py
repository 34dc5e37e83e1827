"""Fitting `auto` on labelled plots, or on no labels at all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.errors import UcrgError
from ucrg.core.kernels import map_threads
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.fusion.auto.fuser import SMOOTHING, Auto
from ucrg.fusion.auto.held_out import PlotSample, held_out_score
from ucrg.fusion.auto.sampling import bounded, evened_labels
from ucrg.fusion.auto.sharing import checked_for_sharing
from ucrg.fusion.baselines import WeightTable
from ucrg.fusion.partial import fit_by_distinction
from ucrg.geometry.spacing import spacing_of
from ucrg.learn.attributes import recorded
from ucrg.learn.ensemble import Ensemble, Member, boosted, offsets_of
from ucrg.learn.examples import Copy, Examples, draw_examples
from ucrg.learn.features import SPARSE, Scales

COPIES = (
    Copy(13_000),
    Copy(5_000, density=0.7, scale=1.4, slope=0.4),
    Copy(5_000, density=0.3, scale=0.7, slope=0.2, fields=False),
    Copy(5_000, density=0.3, scale=2.0, slope=0.1),
    Copy(5_000, scale=0.5, slope=0.5),
    Copy(3_000, density=0.1, slope=0.1, fields=False),
)
"""What the models learn from, so that they hold on other slopes, sizes and densities."""
SOURCE_CREDIT = 8.0
"""About how much more good sources weigh than a model with the same error on the examples. Theirs
is an error on a plot that they have not seen, and a model's is on the one that it learnt from."""

_LIGHT_SMOOTHING = (0.7, 0.15, 0.1, 0.05, 0)  # With no learner to bring back thin layers.
_FINEST_VOXEL = 0.04  # Metres. Finer ones would see bark and needles, but no whole stem.
_SHARPNESS = 1.8  # A mean of unlike predictions is less sure than it could be.
_ROUNDS, _LEAVES = 40, 12


def fit_auto(calibration: LabelledPoints, seed: int) -> Auto:
    """Without any label, the points only set the size of the neighbourhoods."""
    has_labels = bool((calibration.labels != NO_CLASS).any())
    calibration = bounded(calibration).located()
    if has_labels and (calibration.labels == NO_CLASS).all():
        raise UcrgError("no labelled calibration point has coordinates. Use the method tuned.")
    if not len(calibration.labels):
        raise UcrgError("no point has coordinates. Use the method equal.")
    plots = [calibration.take(rows) for rows in calibration.rows_by_plot()]
    if scales := _scales(plots):
        plots = [evened_labels(plot, scales.voxel) for plot in plots]
    labelled = LabelledPoints.join([plot.labelled() for plot in plots])
    auto = Auto(
        class_count=calibration.class_count,
        groups=calibration.groups,
        base=fit_by_distinction(labelled, WeightTable.equal) if calibration.groups else None,
        scales=scales,
        smoothing=(SMOOTHING if has_labels else _LIGHT_SMOOTHING) if scales else [1],
    )
    if not has_labels:
        return auto

    def describe(points: Points, rows: Array) -> Array:
        return auto.features(points.take(rows), auto.context([points]))

    rng, copies = np.random.default_rng(seed), COPIES if auto.scales else [Copy(30_000)]
    examples, plot_of = draw_examples(plots, copies, describe, rng)
    samples = map_threads(lambda plot: PlotSample.of(plot, describe), plots, limit=2)
    counts = np.array([np.count_nonzero(plot.labels != NO_CLASS) for plot in plots])

    def learnt_from(chosen: Array) -> Auto:
        own = examples.take(np.flatnonzero(chosen[plot_of]))
        learner = learn_from_plots(auto, own, counts[chosen].sum(), seed)
        return auto.updated(from_plots=learner, sharpness=_SHARPNESS if auto.base else 1)

    features = np.hstack([sample.features for sample in samples])
    fitted = checked_for_sharing(learnt_from(counts > 0), features)
    return fitted.updated(
        familiar=[auto.familiarity_with(features)], held_out=held_out_score(samples, learnt_from)
    )


def learn_from_plots(
    auto: Auto, examples: Examples, label_count: int, seed: int
) -> Ensemble | None:
    """Trees on everything, and trees that ignore the sources. Each weighs by its accuracy."""
    k, geometry, prior = auto.class_count, auto.geometry, auto.prior(examples.features)
    seen = np.bincount(examples.labels, minlength=k) > 0
    if np.count_nonzero(seen) < 2:
        return None

    def trained(plan: tuple[int, float]) -> Member:
        first, offset = plan
        own = replace(examples, features=examples.features[first : geometry.stop])
        trees = boosted(own, offsets_of(prior, seen, offset), _ROUNDS, _LEAVES, seed)
        return Member(trees=trees, first=first, offset=offset, weight=0)

    def error(scores: Array) -> float:
        found = Confusion.weighted(examples.labels, scores.argmax(axis=0), examples.weights, k)
        return 1 - found.labelled_miou

    plans = [(0, 0.5)] * bool(auto.base) + [(geometry.start, 0.0)] * bool(auto.scales)
    members = map_threads(trained, plans)
    memorised = 2 / np.sqrt(label_count)  # Trees can learn a few labels by heart.
    errors = [error(member.scores(examples.features, prior, seen)) for member in members]
    weights = 1 / (np.array(errors) + memorised)
    odds = (1 - error(prior)) / (error(prior) + 0.005)  # Poor sources lose their weight quickly.
    weights /= weights.sum() + bool(auto.base) * SOURCE_CREDIT * odds
    weighted = [m.updated(weight=w) for m, w in zip(members, weights.round(4), strict=True)]
    return Ensemble(members=weighted, seen=seen.tolist())


def _scales(plots: Sequence[LabelledPoints]) -> Scales | None:
    if plots[0].points.xyz is None:
        return None
    voxel = max(2 * spacing_of(plot.points.coordinates for plot in plots), _FINEST_VOXEL)
    found = {attribute for plot in plots for attribute in recorded(plot.points.fields)}
    # In a sparse scan, texture adds only time to a source that knows every class.
    texture = voxel < SPARSE or all(len(own) < plots[0].class_count for own in plots[0].groups)
    return Scales(voxel=voxel, texture=texture, attributes=sorted(found))
