"""Fitting `auto`: each stage is kept only as far as calibration points held out from it agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.errors import UcrgError
from ucrg.core.kernels import map_threads
from ucrg.core.labelled import LabelledPoints
from ucrg.fusion.auto.context import LEVELS, Context, Scales, describe
from ucrg.fusion.auto.correction import Corrected, Correction, RegionalUncertainty, blended
from ucrg.fusion.auto.fuser import Auto, Evidence, sharpened
from ucrg.fusion.auto.sampling import FOLDS, bounded, folds
from ucrg.fusion.setting import GateSetting
from ucrg.fusion.tuning import tune
from ucrg.geometry.features import usable_levels
from ucrg.geometry.pyramid import Pyramid
from ucrg.geometry.spacing import evened, points_per_voxel, spacing_of
from ucrg.geometry.voxels import thin
from ucrg.learn.examples import draw

_SOFT = GateSetting(temperature=0.15, gap_threshold=0)
_DENSITIES = {1.0: 32_000, 0.25: 8_000, 0.06: 4_000}  # Share of points kept: examples drawn.
_ENOUGH_LABELS = 100
_SHARES = (0.0, 0.4, 0.75)
# The widest neighbourhood informs the correction, but smoothing over it travels badly.
_SMOOTHINGS = np.array(
    [
        [0.4, 0.2, 0.2, 0.2, 0],  # The default: the evidence starts out in its favour.
        [1, 0, 0, 0, 0],
        [0.75, 0.25, 0, 0, 0],
        [0.5, 0.5, 0, 0, 0],
        [0.5, 0.25, 0.25, 0, 0],
        [0.25, 0.25, 0.25, 0.25, 0],
    ]
)


@dataclass(frozen=True, eq=False)
class _Examples:
    """Labelled points with their context. The first `real` come from the plots as they are, and
    the others from thinned copies, which teach the learners to cope with sparser scans."""

    context: Context
    rows: Array
    labels: Array
    stands_for: Array
    real: int

    def miou(self, predicted: Array) -> float:
        """Of the calibration, estimated from a prediction at the real examples."""
        k, real = self.context.means.shape[1], slice(self.real)
        cells = self.labels[real].astype(int) * (k + 1) + np.minimum(predicted[real], k)
        counts = np.bincount(cells, self.stands_for[real], k * (k + 1))
        return Confusion(counts.reshape(k, k + 1)).miou

    def correction(self, base: Array, among: Array, seed: int) -> Correction:
        labels = self.labels[among]
        # Classes weigh by the root of their size: between accuracy and mean IoU.
        sizes = np.bincount(self.labels[: self.real], self.stands_for[: self.real], NO_CLASS)
        weights = np.sqrt(np.maximum(sizes, 1)) / np.maximum(np.bincount(labels, None, NO_CLASS), 1)
        features, base = self.context.features.take(among, axis=1), base.take(among, axis=1)
        return Correction.fit(features, base, labels, weights[labels], seed)


def fit_auto(calibration: LabelledPoints, grid: Sequence[GateSetting], seed: int) -> Auto:
    calibration = bounded(calibration).located()
    if (calibration.labels == NO_CLASS).all():
        raise UcrgError("no labelled calibration point has coordinates. Use the method tuned.")

    if scales := _scales(calibration):
        calibration = _evened(calibration, scales.voxel)
    auto = _gates(calibration, grid, seed)
    if scales:
        auto = auto.updated(scales=scales, smoothing=_SMOOTHINGS[0])
    examples = _examples(calibration, auto, seed)
    if scales:
        auto = auto.updated(smoothing=_smoothing(examples))
    if examples.real < _ENOUGH_LABELS or len(np.unique(examples.labels)) < 2:
        return auto

    base = examples.context.smoothed(auto.smoothing)
    fold, held_out = folds(calibration)
    correction, corrected = _corrections(examples, base, fold[examples.rows], seed)
    real = calibration.take(examples.rows[: examples.real])
    if scales:
        _average_by_region(corrected.uncertainty, real, scales.voxel)
    own, smoothed = examples.context.means[0, :, : examples.real], base[:, : examples.real]
    outcomes = [
        blended(own, smoothed, corrected, share, bool(scales)) if share else smoothed
        for share in _SHARES
    ]
    best = int(np.argmax([examples.miou(scores.argmax(axis=0)) for scores in outcomes]))

    source = int(auto.reliability.overall.argmax())
    evidence = Evidence(
        held_out=held_out,
        points=examples.real,
        best_source=source,
        source=examples.miou(real.points.votes[source]),
        tuned=examples.miou(auto.gates[0].label(real.points)),
        smoothed=examples.miou(base.argmax(axis=0)),
        corrected=examples.miou(outcomes[best].argmax(axis=0)),
    )
    return auto.updated(
        correction=correction if best else None,
        share=_SHARES[best],
        usual_noise=np.average(
            corrected.uncertainty[:, 0], weights=examples.stands_for[: examples.real]
        ),
        sharpness=_sharpness(outcomes[best], examples),
        evidence=evidence,
    )


def _gates(calibration: LabelledPoints, grid: Sequence[GateSetting], seed: int) -> Auto:
    """The tuned gate, averaged with a soft one, which travels better, unless that clearly hurts."""
    tuned = tune(calibration, grid, seed)
    both = Auto(reliability=tuned.reliability, settings=(tuned.setting, _SOFT))
    alone = calibration.confusion(tuned.label(calibration.points)).miou
    scores = both.gated(calibration.points)
    labels = np.where(scores.any(axis=1), scores.argmax(axis=1), NO_CLASS).astype(np.uint8)
    if calibration.confusion(labels).miou > alone - 0.01:
        return both
    return Auto(reliability=tuned.reliability, settings=(tuned.setting,))


def _scales(calibration: LabelledPoints) -> Scales | None:
    if (xyz := calibration.points.xyz) is None:
        return None
    plots = [xyz[rows] for rows in calibration.rows_by_plot()]
    spacing = spacing_of(plots)
    voxel = 2 * spacing
    crowded = 9 * points_per_voxel(plots, spacing, voxel)
    return Scales(voxel=voxel, crowded=crowded, shape_levels=usable_levels(plots, voxel, LEVELS))


def _evened(calibration: LabelledPoints, voxel: float) -> LabelledPoints:
    """With dense patches thinned, since their points would outvote the rest of a plot."""
    assert calibration.points.xyz is not None
    kept = np.ones(len(calibration.labels), bool)
    for rows in calibration.rows_by_plot():
        kept[rows] = evened(calibration.points.xyz[rows], voxel)
    if kept.all() or (calibration.labels[kept] == NO_CLASS).all():
        return calibration
    return calibration.take(np.flatnonzero(kept))


def _examples(calibration: LabelledPoints, auto: Auto, seed: int) -> _Examples:
    points, rng = calibration.points, np.random.default_rng(seed)
    gated, plots = auto.gated(points), calibration.rows_by_plot()
    labels = np.where(gated.any(axis=1), calibration.labels, NO_CLASS)
    contexts, rows, stands_for, real = [], [], [], 0
    for density, limit in list(_DENSITIES.items())[: None if auto.scales else 1]:
        kept = rng.random(len(points)) < density
        drawn, weight = draw(np.where(kept, labels, NO_CLASS), limit, rng)
        for plot in plots:
            own, pyramid = calibration.plots[drawn] == calibration.plots[plot[0]], None
            if auto.scales and points.xyz is not None:
                around = plot[kept[plot]]
                pyramid = Pyramid(
                    thin(points.xyz[around], auto.scales.voxel, gated[around]), LEVELS
                )
            contexts.append(
                describe(points.take(drawn[own]), gated[drawn[own]], auto.scales, pyramid)
            )
            rows.append(drawn[own])
            stands_for.append(weight[own])
        real = real or len(drawn)
    context = Context(
        np.hstack([c.features for c in contexts]),
        np.concatenate([c.means for c in contexts], axis=2),
    )
    taken = np.concatenate(rows)
    return _Examples(context, taken, labels[taken], np.concatenate(stands_for), real)


def _smoothing(examples: _Examples) -> Array:
    """The candidates, averaged by how well each does. One plot cannot tell close ones apart."""
    scores = np.array(
        [examples.miou(examples.context.smoothed(w).argmax(axis=0)) for w in _SMOOTHINGS]
    )
    scores[0] += 0.01
    weights = np.exp((scores - scores.max()) / 0.01)
    return weights @ _SMOOTHINGS / weights.sum()


def _corrections(
    examples: _Examples, base: Array, fold: Array, seed: int
) -> tuple[Correction, Corrected]:
    """That of all examples; and at each real one, its out-of-fold prediction."""
    held = [f for f in range(FOLDS) if (fold[: examples.real] == f).any() and (fold != f).any()]
    training_sets = [np.arange(len(fold)), *(np.flatnonzero(fold != f) for f in held)]
    whole, *by_fold = map_threads(
        lambda among: examples.correction(base, among, seed), training_sets
    )

    found = Corrected(base[:, : examples.real].copy(), np.zeros((examples.real, 3), np.float32))
    for f, correction in zip(held, by_fold, strict=True):
        own = np.flatnonzero(fold[: examples.real] == f)
        features = examples.context.features.take(own, axis=1)
        corrected = correction.corrected(features, base.take(own, axis=1), distance=True)
        found.scores[:, own], found.uncertainty[own] = corrected.scores, corrected.uncertainty
    return whole, found


def _average_by_region(uncertainty: Array, examples: LabelledPoints, voxel: float) -> None:
    assert examples.points.xyz is not None
    for rows in examples.rows_by_plot():
        xyz = examples.points.xyz[rows]
        uncertainty[rows] = RegionalUncertainty(xyz, uncertainty[rows], voxel).around(
            xyz, uncertainty[rows]
        )


def _sharpness(scores: Array, examples: _Examples) -> float:
    """The power at which mean confidence is nearest to accuracy, on held-out points."""
    weights = examples.stands_for[: examples.real]
    accuracy = np.average(
        scores.argmax(axis=0) == examples.labels[: examples.real], weights=weights
    )
    powers = np.geomspace(0.5, 3, 25)
    claimed = [np.average(sharpened(scores, p).max(axis=0), weights=weights) for p in powers]
    return float(powers[np.abs(np.array(claimed) - accuracy).argmin()].round(2))
