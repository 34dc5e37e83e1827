"""A learnt correction to the smoothed gate, and how far to trust it where it has not been tried.

Two unlike learners, one linear and one of trees, are fitted to the same labels. On clouds like the
calibration they agree with each other much more than with the gate. Elsewhere each extrapolates in
its own way. Their disagreement, over the size of the correction, is thus a noise-to-signal ratio
that needs no labels.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import Array, every_nth
from ucrg.core.record import Record
from ucrg.geometry.pyramid import MOMENTS, Pyramid
from ucrg.geometry.voxels import thin
from ucrg.learn.perceptron import Perceptron, softmax, train_linear
from ucrg.learn.trees import Trees, train_trees

_FULL_TRUST, _NO_TRUST = 0.25, 0.6  # Noise-to-signal ratios.
_NEAR, _FAR = 2.0, 4.0  # Distances from the calibration's features, in those of its outer tenth.
_SMALL, _LARGE = 0.35, 0.5  # Corrections, as the share of probability that they move.
_REGION_SITE, _REGION_LEVELS = 4, 3  # Uncertainty is averaged in voxels 16 times the finest.


@dataclass(frozen=True, eq=False)
class Corrected:
    """(K, N) corrected `scores`, and (N, 3) `uncertainty`: noise, signal and distance."""

    scores: Array
    uncertainty: Array


class Correction(Record):
    """`whitener` maps features so that a tenth of the calibration has a mean square over 1."""

    linear: Perceptron
    trees: Trees
    whitener: Perceptron
    seen: tuple[bool, ...]
    """Which classes had labels. The others' scores are left as the gate has them."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        shape = self.whitener.shape[0], len(self.seen)
        if self.linear.shape != shape or self.trees.shape != shape:
            raise ValueError("the learners are for different features or classes")
        return self

    @staticmethod
    def fit(features: Array, base: Array, labels: Array, weights: Array, seed: int) -> "Correction":
        seen = np.bincount(labels, minlength=len(base)) > 0
        data = features, labels, len(base)
        offsets, weights = _logits(base, seen), (weights / weights.mean()).astype(np.float32)
        rounds = int(np.clip(200 // len(base), 20, 50))
        trees = train_trees(
            *data,
            rounds=rounds,
            leaves=16,
            rate=7.5 / rounds,
            weights=weights,
            offsets=offsets,
            seed=seed,
        )
        linear = train_linear(features, labels, weights, offsets, decay=0.01)
        whitener = _whitener(features, linear)
        return Correction(linear=linear, trees=trees, whitener=whitener, seen=seen.tolist())

    def corrected(self, features: Array, base: Array, distance: bool = False) -> Corrected:
        """For points whose smoothed gate scores are the (K, N) `base`."""
        seen = np.array(self.seen)
        offsets = _logits(base, seen)
        one, other = (softmax(offsets + m.logits(features)) for m in (self.linear, self.trees))
        unseen = base * ~seen[:, None]
        scores = (one + other) / 2 * (1 - unseen.sum(axis=0)) + unseen
        if not seen.all():  # Sharper rivals would bury a class that the learners never met.
            scores = np.where(seen[base.argmax(axis=0)], scores, base)
        uncertainty = np.zeros((base.shape[1], 3), np.float32)
        uncertainty[:, 0], uncertainty[:, 1] = _apart(one, other), _apart(scores, base)
        if distance:
            whitened = self.whitener.logits(features)
            uncertainty[:, 2] = np.minimum(np.square(whitened).mean(axis=0), 2 * _FAR)
        return Corrected(scores, uncertainty)


class RegionalUncertainty:
    """Uncertainty at some points of a cloud, averaged over the region around any point."""

    def __init__(self, xyz: Array, uncertainty: Array, voxel: float) -> None:
        voxels = thin(xyz, _REGION_SITE * voxel, uncertainty)
        self._pyramid = Pyramid(voxels, _REGION_LEVELS, first=_REGION_LEVELS - 1)

    @staticmethod
    def reach(voxel: float) -> float:
        return Pyramid.reach(_REGION_SITE * voxel, _REGION_LEVELS)

    def around(self, xyz: Array, own: Array) -> Array:
        """(N, 3). A point's `own` counts for little, except where there is no other."""
        sums, faint = self._pyramid.around(xyz)[0].T, np.float32(0.1)
        return (sums[:, MOMENTS:] + faint * own) / (sums[:, :1] + faint)


def with_crowding(uncertainty: Array, crowding: Array) -> Array:
    """Voxels hide density from the features, so a `crowding` above 1 counts as distance."""
    distance = np.maximum(uncertainty[:, 2], np.minimum(_NEAR * crowding, 2 * _FAR))
    return np.column_stack([uncertainty[:, :2], distance])


def familiarity(uncertainty: Array) -> Array:
    """(N,) from 1, where the features are like the calibration's, down to 0."""
    return _falling(uncertainty[:, 2], _NEAR, _FAR)


def trust(uncertainty: Array, regional: bool) -> Array:
    """(N,) from 1, where the correction is as good as on the calibration, down to 0.

    One point's uncertainty says little. Without a region to average it over, only a large
    correction is trusted: a small one may be peculiar to the calibration plot.
    """
    noise, signal, _ = uncertainty.T
    agreed = _falling(noise / (signal + 1e-3), _FULL_TRUST, _NO_TRUST)
    trusted = agreed * familiarity(uncertainty)
    return trusted if regional else trusted * (1 - _falling(signal, _SMALL, _LARGE))


def blended(own: Array, base: Array, corrected: Corrected, share: float, regional: bool) -> Array:
    """(K, N) from the gate's `own` scores toward the smoothed `base`, and then the `corrected`.

    Far from the calibration even its smoothing is a guess, so that fades too.
    """
    base = own + familiarity(corrected.uncertainty).astype(np.float32) * (base - own)
    weight = share * trust(corrected.uncertainty, regional)
    return base + weight.astype(np.float32) * (corrected.scores - base)


def is_unfamiliar(uncertainty: Array, regional: bool, usual_noise: float) -> Array:
    """(N,) where trust is low for a reason that the calibration did not show."""
    torn = (uncertainty[:, 0] > 1.5 * usual_noise) & (trust(uncertainty, regional) < 0.5)
    return (regional & torn) | (uncertainty[:, 2] > _NEAR)


def _falling(values: Array, start: float, end: float) -> Array:
    return np.clip((end - values) / (end - start), 0, 1)


def _logits(base: Array, seen: Array) -> Array:
    return np.log(base + np.float32(0.01)) - np.float32(30) * ~seen[:, None]


def _apart(one: Array, other: Array) -> Array:
    """The total variation distance between two (K, N) distributions."""
    return np.abs(one - other).sum(axis=0) / 2


def _whitener(features: Array, standardiser: Perceptron) -> Perceptron:
    """The Mahalanobis transform, on at most 64 principal axes."""
    x = (features - standardiser.centre[:, None]) / standardiser.spread[:, None]
    x = np.clip(every_nth(x.T, 10_000).T, -5, 5).astype(np.float64)
    variances, axes = (part[..., -64:] for part in np.linalg.eigh(x @ x.T / x.shape[1]))
    matrix = (axes / np.sqrt(variances + 0.05)).T
    matrix /= np.sqrt(np.quantile(np.square(matrix @ x).mean(axis=0), 0.9)) + 1e-6
    layer = np.pad(matrix, [(0, 0), (0, 1)])
    return Perceptron(centre=standardiser.centre, spread=standardiser.spread, layers=(layer,))
