"""A perceptron with one hidden layer, or none, trained with Adam on the cross-entropy."""

from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import Array
from ucrg.core.kernels import kernel
from ucrg.core.record import PackedFloats, Record, expect_shape

_LIMIT = np.float32(5)  # Standard deviations: a feature far out of range cannot run away.
_BLOCK = 128


class Perceptron(Record):
    """Standardise by (F,) `centre` and `spread`, then apply `layers`, with ReLU between them.

    A layer is (outputs, inputs + 1), with the bias last.
    """

    centre: PackedFloats
    spread: PackedFloats
    layers: tuple[PackedFloats, ...]

    @model_validator(mode="after")
    def _connects(self) -> Self:
        width = self.centre.size
        expect_shape("centre", self.centre, width)
        expect_shape("spread", self.spread, width)
        if not self.layers or not (self.spread > 0).all():
            raise ValueError("expected a layer, and positive spreads")
        for layer in self.layers:
            expect_shape("a layer", layer, layer.size // (width + 1), width + 1)
            width = len(layer)
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """Its numbers of features and of outputs."""
        return len(self.centre), len(self.layers[-1])

    def logits(self, features: Array) -> Array:
        x = _standardised(features, self.centre, self.spread)
        for layer in self.layers[:-1]:
            x = np.maximum(affine(layer, x), 0)
        return affine(self.layers[-1], x)


def softmax(logits: Array) -> Array:
    """Over the classes, which are the rows."""
    raised = np.exp(logits - logits.max(axis=0))
    return raised / raised.sum(axis=0)


def sigmoid(logits: Array) -> Array:
    return (1 + np.tanh(logits / 2)) / 2


def train_perceptron(
    features: Array,
    labels: Array,
    outputs: int,
    *,
    hidden: int = 0,
    weights: Array | None = None,
    offsets: Array | None = None,
    decay: float = 1e-4,
    steps: int = 1500,
    seed: int = 0,
) -> Perceptron:
    """Fit logits that, added to the (K, N) `offsets`, predict the (N,) `labels`.

    With one output, it is the logit of label 1. `decay` penalises half the squared weights.
    """
    rng = np.random.default_rng(seed)
    centre, spread = features.mean(axis=1), features.std(axis=1) + np.float32(1e-3)
    x = np.ascontiguousarray(_standardised(features, centre, spread).T)
    targets = np.eye(max(outputs, 2), dtype=np.float32)[labels][:, -outputs:]
    widths = [len(features), hidden, outputs] if hidden else [len(features), outputs]
    layers = [np.zeros((b, a + 1), np.float32) for a, b in pairwise(widths)]
    for layer in layers[:-1]:
        layer[:, :-1] = rng.normal(0, (2 / len(features)) ** 0.5, layer[:, :-1].shape)
    means, squares = [0 * layer for layer in layers], [0 * layer for layer in layers]

    for step in range(1, steps + 1):
        rows = rng.integers(len(x), size=256)
        inputs = [x[rows]]
        for layer in layers[:-1]:
            inputs.append(np.maximum(inputs[-1] @ layer[:, :-1].T + layer[:, -1], 0))
        z = inputs[-1] @ layers[-1][:, :-1].T + layers[-1][:, -1]
        z = z if offsets is None else z + offsets[:, rows].T
        p = softmax(np.ascontiguousarray(z.T)).T if outputs > 1 else sigmoid(z)
        error = (p - targets[rows]) / len(rows)
        error = error if weights is None else error * weights[rows, None]
        rate = 0.01 * (1 - step / (steps + 1)) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for layer, a, mean, square in list(zip(layers, inputs, means, squares, strict=True))[::-1]:
            gradient = np.column_stack([error.T @ a + decay * layer[:, :-1], error.sum(axis=0)])
            if layer is not layers[0]:
                error = (error @ layer[:, :-1]) * (a > 0)
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            layer -= rate * mean / (np.sqrt(square) + 1e-8)
    return Perceptron(centre=centre, spread=spread, layers=tuple(layers))


def _standardised(features: Array, centre: Array, spread: Array) -> Array:
    x = features - centre[:, None]
    x /= spread[:, None]
    return np.clip(x, -_LIMIT, _LIMIT, out=x)


@kernel
def affine(layer: Array, x: Array) -> Array:
    """layer[:, :-1] @ x + layer[:, -1:]. Unlike BLAS, it rounds a point the same in any batch."""
    out = np.empty((len(layer), x.shape[1]), np.float32)
    for first in range(0, x.shape[1], _BLOCK):
        last = min(first + _BLOCK, x.shape[1])
        for j in range(len(layer)):
            row = out[j, first:last]
            row[:] = layer[j, len(x)]
            for f in range(0, len(x) - 1, 2):
                w, v, a, b = layer[j, f], layer[j, f + 1], x[f, first:last], x[f + 1, first:last]
                for i in range(len(row)):
                    row[i] += w * a[i] + v * b[i]
            if len(x) % 2:
                w, a = layer[j, len(x) - 1], x[len(x) - 1, first:last]
                for i in range(len(row)):
                    row[i] += w * a[i]
    return out
