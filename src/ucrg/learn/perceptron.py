"""A perceptron with one hidden layer, or none, kept as plain arrays."""

from typing import Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import Array
from ucrg.core.kernels import kernel
from ucrg.core.record import PackedFloats, Record, expect_shape

_LIMIT = np.float32(5)  # Standard deviations: a feature far out of range cannot run away.
_BLOCK = 128
_PASSES, _STEPS_IN_A_PASS = 10, 150  # However many labels there are.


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


def train_binary(features: Array, labels: Array, hidden: int, seed: int) -> Perceptron:
    """With `hidden` units, and the logit of label 1 as its output."""
    from sklearn.neural_network import MLPClassifier

    rng, (centre, spread) = np.random.default_rng(seed), _scaling(features)
    x = np.ascontiguousarray(_standardised(features, centre, spread).T)
    mlp = MLPClassifier((hidden,), batch_size=256, learning_rate_init=0.003, random_state=seed)
    for rows in rng.integers(len(x), size=(_PASSES, _STEPS_IN_A_PASS * 256)):
        mlp.partial_fit(x[rows], labels[rows], classes=[0, 1])
    layers = [np.column_stack([w.T, b]) for w, b in zip(mlp.coefs_, mlp.intercepts_, strict=True)]
    return Perceptron(centre=centre, spread=spread, layers=layers)


def _scaling(features: Array) -> tuple[Array, Array]:
    return features.mean(axis=1), features.std(axis=1) + np.float32(1e-3)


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
