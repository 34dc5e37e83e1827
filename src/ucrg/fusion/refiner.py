"""The confusion-pair refiner (section 3.6): a small network for the two most confused classes."""

from itertools import combinations
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ucrg.core.arrays import NO_CLASS, Array, every_nth, in_blocks
from ucrg.core.confusion import Confusion
from ucrg.core.decision import Decision
from ucrg.core.kernels import map_threads
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.record import Record
from ucrg.learn.perceptron import Perceptron, sigmoid, train_binary

Pair = tuple[int, int]

_THRESHOLDS = np.arange(99, 49, -1) / 100
_HIDDEN, _MOST_TRAINING, _BLOCK = 32, 400_000, 8192


class Refiner(Record):
    """`network` gives the logit of `pair[1]` against `pair[0]`; without one, nothing changes."""

    pair: Pair
    threshold: float | None = Field(None, ge=0.5, le=1)
    """ξ: the confidence that a correction needs."""
    network: Perceptron | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.threshold is None) != (self.network is None):
            raise ValueError("expected both a threshold and a network, or neither")
        return self

    def fits(self, sources: int, classes: int) -> bool:
        width = (sources + 3) * classes + 4
        return 0 <= self.pair[0] < self.pair[1] < classes and (
            self.network is None or self.network.shape == (width, 1)
        )

    def refine(self, points: Points, base: Decision) -> Decision:
        """Eq. 39. At a corrected point, the pair's share of the scores is divided as p says."""
        if self.network is None or self.threshold is None:
            return base
        rows = _candidates(base.labels, self.pair)
        p = _probability(self.network, points, base, rows)
        labels = _corrected(base.labels, rows, p, self.pair, self.threshold)
        changed = labels[rows] != base.labels[rows]
        rows, p = rows[changed], p[changed]
        scores, confidence = base.scores.copy(), base.confidence.copy()
        both = rows[:, None], self.pair
        scores[both] = scores[both].sum(axis=1, keepdims=True) * np.column_stack([1 - p, p])
        confidence[rows] = np.minimum(scores[rows, labels[rows]], 1)
        return Decision(labels, confidence, scores, base.unfamiliar)


def confusion_rates(confusion: Confusion) -> dict[Pair, float]:
    """h of Eq. 35 for every pair of classes."""
    c, n = confusion.counts, confusion.support
    pairs = combinations(range(len(n)), 2)
    return {(a, b): float((c[a, b] + c[b, a]) / max(n[a] + n[b], 1)) for a, b in pairs}


def most_confused(confusion: Confusion) -> Pair:
    rates = confusion_rates(confusion)
    return max(rates, key=rates.__getitem__)


def fit_refiner(
    calibration: LabelledPoints, base: Decision, pair: Pair, split_seed: int, seed: int
) -> Refiner:
    """Train on the fitting half, choose the threshold on the other, then train on everything."""
    points = calibration.points
    rows = _candidates(base.labels, pair)

    def train(labels: Array) -> Perceptron | None:
        own = every_nth(rows[np.isin(labels[rows], pair)], _MOST_TRAINING)
        if not len(own):
            return None
        x, t = _features(points, base, own), (labels[own] == pair[1]).astype(np.uint8)
        return train_binary(x, t, _HIDDEN, seed)  # Eq. 37

    fitting, selection = calibration.split(split_seed)
    if (network := train(fitting.labels)) is None:
        return Refiner(pair=pair)
    held = rows[selection.labels[rows] != NO_CLASS]
    p = _probability(network, points, base, held)
    outcomes = [base.labels, *(_corrected(base.labels, held, p, pair, xi) for xi in _THRESHOLDS)]
    best = int(np.argmax([selection.confusion(labels).miou for labels in outcomes]))
    if best == 0:
        return Refiner(pair=pair)
    return Refiner(pair=pair, threshold=_THRESHOLDS[best - 1], network=train(calibration.labels))


def _candidates(labels: Array, pair: Pair) -> Array:
    return np.flatnonzero((labels == pair[0]) | (labels == pair[1]))  # Eq. 36


def _corrected(labels: Array, rows: Array, p: Array, pair: Pair, threshold: float) -> Array:
    sure = np.maximum(p, 1 - p) >= threshold  # Eq. 38
    labels = labels.copy()
    labels[rows[sure]] = np.where(p[sure] >= 0.5, pair[1], pair[0])
    return labels


def _probability(network: Perceptron, points: Points, base: Decision, rows: Array) -> Array:
    def probability(block: Array) -> Array:
        return sigmoid(network.logits(_features(points, base, block))[0])

    blocks = map_threads(probability, in_blocks(rows, _BLOCK))
    return np.concatenate([np.empty(0, np.float32), *blocks])


def _features(points: Points, base: Decision, rows: Array) -> Array:
    """(F, n): each source's probabilities, their mean and deviation, the fused scores, their
    margin and entropy, the share of sources that agree with the base label, and the height."""
    points = points.take(rows)
    assert points.height is not None
    q = np.ascontiguousarray(points.probabilities().transpose(1, 2, 0))
    present = points.votes != NO_CLASS
    count = present.sum(axis=0, dtype=np.float32)
    mean = q.sum(axis=0) / count
    deviation = np.sqrt(np.maximum((q * q).sum(axis=0) / count - mean * mean, 0))
    fused = np.ascontiguousarray(base.scores[rows].T)
    top, second = np.zeros((2, len(rows)), np.float32)
    for g in fused:
        top, second = np.maximum(top, g), np.maximum(second, np.minimum(top, g))
    entropy = -(fused * np.log(np.maximum(fused, 1e-12))).sum(axis=0)
    agreement = (points.votes == base.labels[rows]).sum(axis=0) / count
    summary = top - second, entropy, agreement, np.nan_to_num(points.height)
    return np.vstack([*q, mean, deviation, fused, *summary], dtype=np.float32)
