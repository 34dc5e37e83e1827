"""The weight tables that the paper compares the gate with (Table 3)."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import Array, frozen
from ucrg.core.kernels import map_spans, reordering_kernel
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.record import Floats, expect_shape
from ucrg.fusion.gate import winner_takes_all
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.weighted import WeightedFuser

_BLOCK = 8192
_FLOOR = 1e-12  # Keeps the log finite where no source gives the true class any probability.


class WeightTable(WeightedFuser):
    """`equal`, `fixed` and `classwise`: the (M, K) `table`, rescaled over the sources present."""

    kind: Literal["table"] = "table"
    table: Floats

    @model_validator(mode="after")
    def _fits(self) -> Self:
        expect_shape("table", self.table, *self.reliability.by_class.shape)
        return self

    @staticmethod
    def by_source(calibration: LabelledPoints, weights: Sequence[float]) -> "WeightTable":
        """One of the M `weights` for all of a source's classes."""
        reliability = Reliability.measure(calibration)
        table = np.broadcast_to(np.array(weights)[:, None], reliability.by_class.shape)
        return WeightTable(reliability=reliability, table=table)

    @staticmethod
    def equal(calibration: LabelledPoints) -> "WeightTable":
        return WeightTable.by_source(calibration, [1.0] * len(calibration.points.sources))

    def weights_among(self, present: Array) -> Array:
        weights = present[:, :, None] * self.table
        weights = np.where(weights.any(axis=1, keepdims=True), weights, present[:, :, None])
        return weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)

    def fused_scores(self, points: Points) -> Array:
        """With no label to choose there is no tie to break, and equal weights are a plain mean."""
        if np.ptp(self.table):
            return self.decide(points).scores
        total, mean = (np.zeros(points.scores[0].shape, np.float32) for _ in range(2))

        def span(start: int, stop: int) -> None:
            for first in range(start, stop, _BLOCK):
                rows = slice(first, min(first + _BLOCK, stop))
                for scores in points.scores:
                    _add_shares(scores[rows], total[rows])
                _add_shares(frozen(total[rows]), mean[rows])

        map_spans(span, len(points))
        return mean


@reordering_kernel
def _add_shares(scores: Array, out: Array) -> None:
    """Add each row, scaled to sum to 1. An all-zero or NaN row adds nothing."""
    for i in range(len(scores)):
        total = 0.0
        for c in range(scores.shape[1]):
            total += scores[i, c]
        if total > 0:
            scale = 1 / total
            for c in range(scores.shape[1]):
                out[i, c] += scores[i, c] * scale


class Selection(WeightedFuser):
    """`select` and `select-per-class`: the most reliable source present, overall or by class."""

    kind: Literal["selection"] = "selection"
    per_class: bool

    @property
    def mixed_reliability(self) -> Array:
        return self.reliability.mixed(global_share=0.0 if self.per_class else 1.0)

    def weights_among(self, present: Array) -> Array:
        return winner_takes_all(np.where(present[:, :, None], self.mixed_reliability, -1.0))


def fit_classwise(calibration: LabelledPoints) -> WeightTable:
    """Simplex weights per class that minimise the NLL of the normalised fused scores."""
    from scipy.optimize import minimize

    reliability = Reliability.measure(calibration)
    shape = reliability.by_class.shape
    objective = FusedLoss(calibration)

    def loss(flat: Array) -> tuple[float, Array]:
        # The loss ignores the scale of a column; the penalty holds each sum near 1.
        weights = flat.reshape(shape)
        value, gradient = objective(weights)
        excess = weights.sum(axis=0) - 1
        return value + (excess**2).sum(), (gradient + 2 * excess).ravel()

    # The loss is not convex, so start from equal weights and from the most reliable sources.
    starts = np.ones(shape), 0.1 + winner_takes_all(reliability.mixed()[None])[0]
    fits = [
        minimize(
            loss,
            (start / start.sum(axis=0)).ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=[(1e-9, 2)] * start.size,
            options={"ftol": 1e-11, "gtol": 1e-7, "maxiter": 300},
        )
        for start in starts
    ]
    table = min(fits, key=lambda fit: fit.fun).x.reshape(shape)
    return WeightTable(reliability=reliability, table=table / table.sum(axis=0))


class FusedLoss:
    """The mean NLL of a calibration under (M, K) weights, and its gradient."""

    def __init__(self, calibration: LabelledPoints) -> None:
        labelled = calibration.labelled()
        self._present, set_of = labelled.points.coverage
        has_vote = np.take(self._present.any(axis=1), set_of)
        self._data = (
            labelled.points.probabilities()[has_vote],
            labelled.labels[has_vote],
            set_of[has_vote],
        )

    def __call__(self, weights: Array) -> tuple[float, Array]:
        present = self._present[:, :, None]
        totals = np.maximum((present * weights).sum(axis=1, keepdims=True), 1e-300)
        tables, count = present * weights / totals, max(len(self._data[0]), 1)
        q, labels, set_of = self._data
        parts = map_spans(lambda a, b: _nll(q[a:b], labels[a:b], set_of[a:b], tables), count)
        by_table = np.sum([gradient for _, gradient in parts], axis=0)
        by_weight = present * (by_table - (by_table * tables).sum(axis=1, keepdims=True)) / totals
        return sum(loss for loss, _ in parts) / count, by_weight.sum(axis=0) / count


@reordering_kernel
def _nll(q: Array, labels: Array, set_of: Array, tables: Array) -> tuple[float, Array]:
    loss, gradient = 0.0, np.zeros(tables.shape)
    flat_q = q.reshape(len(q), q.shape[1] * q.shape[2])
    flat_tables, flat_gradient = tables.reshape(len(tables), -1), gradient.reshape(len(tables), -1)
    for i in range(len(q)):
        p, y, total, true = np.uint64(set_of[i]), labels[i], _FLOOR, _FLOOR
        for j in range(flat_q.shape[1]):
            total += flat_tables[p, j] * flat_q[i, j]
        for s in range(q.shape[1]):
            true += tables[p, s, y] * q[i, s, y]
        loss -= np.log(true / total)
        per_total, per_true = 1 / total, 1 / true
        for j in range(flat_q.shape[1]):
            flat_gradient[p, j] += flat_q[i, j] * per_total
        for s in range(q.shape[1]):
            gradient[p, s, y] -= q[i, s, y] * per_true
    return loss, gradient
