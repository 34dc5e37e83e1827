"""A perceptron with one hidden layer, or none, kept as plain arrays."""

from typing import Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import non_allocating_kernel
from ucrg.core.record import PackedFloats, Record, expect_shape
from ucrg.core.vectors import TILE_COLUMNS, TILE_ROWS, multiply_tile

_LIMIT = np.float32(5)  # Standard deviations: a feature far out of range cannot run away.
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


def affine(layer: Array, x: Array) -> Array:
    """layer[:, :-1] @ x + layer[:, -1:]. Unlike BLAS, it rounds a point the same in any batch."""
    count, (inputs, n) = len(layer), x.shape
    weights = np.zeros((-(-count // TILE_ROWS) * TILE_ROWS, inputs + 1), np.float32)
    weights[:count] = layer
    out = np.empty((len(weights), -(-n // TILE_COLUMNS) * TILE_COLUMNS), np.float32)
    _affine(weights, for_kernel(x, np.float32), np.ones((inputs + 1, TILE_COLUMNS), "f4"), out)
    return np.ascontiguousarray(out[:count, :n])


@non_allocating_kernel
def _affine(weights: Array, x: Array, panel: Array, out: Array) -> None:
    for first in range(0, x.shape[1], TILE_COLUMNS):
        for f in range(len(x)):
            for i in range(min(TILE_COLUMNS, x.shape[1] - first)):
                panel[f, i] = x[f, np.uint64(first + i)]
        for row in range(0, len(weights), TILE_ROWS):
            multiply_tile(weights[row], panel, len(panel), out[row, first:], out.shape[1])
