"""Kernel logistic regression, which makes more of a few hundred labels than trees do."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import Array
from ucrg.core.record import PackedFloats, Record, expect_shape
from ucrg.learn.examples import Examples
from ucrg.learn.perceptron import affine, softmax

_VARIANCE = 20.0  # Of a logit, before any label is seen.
_MOST_CENTRES = 400


class KernelRegression(Record):
    """A logit is a sum of Gaussian bumps around the (C, F) `centres`, and a constant.

    Attributes:
        mean, scale: (F,) features are taken less the one and times the other.
        heights: (K, C + 1) of each bump for each class, with the constant last.
    """

    mean: PackedFloats
    scale: PackedFloats
    centres: PackedFloats
    heights: PackedFloats

    @model_validator(mode="after")
    def _connects(self) -> Self:
        width = max(self.mean.size, 1)
        expect_shape("mean", self.mean, width)
        expect_shape("scale", self.scale, width)
        expect_shape("centres", self.centres, count := self.centres.size // width, width)
        expect_shape("heights", self.heights, self.heights.size // (count + 1), count + 1)
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """Its numbers of features and of outputs."""
        return len(self.mean), len(self.heights)

    @cached_property
    def _layer(self) -> Array:
        return np.column_stack([2 * self.centres, -np.square(self.centres).sum(axis=1)])

    def bumps(self, features: Array) -> Array:
        """(C, N) exp(−squared distance) from each centre."""
        x = (features - self.mean[:, None]) * self.scale[:, None]
        exponents = affine(self._layer, x)
        exponents -= affine(np.append(np.ones(len(x), "f4"), np.float32(0))[None], x * x)
        return np.exp(np.maximum(exponents, -30, out=exponents), out=exponents)

    def logits(self, features: Array) -> Array:
        return affine(self.heights, self.bumps(features))


def train_kernel(
    examples: Examples, offsets: Array, importance: Array, spread: Array
) -> KernelRegression:
    """Logits that add to the (K, N) `offsets`, which no library's logistic regression takes.

    Args:
        importance: (F,) how much each feature counts in the squared distance.
        spread: (F,) each feature's standard deviation over the clouds.
    """
    from scipy.optimize import minimize

    features, weights, k = examples.features, examples.weights, len(offsets)
    mean, scale = features.mean(axis=1), np.sqrt(importance) / (spread + 1e-3)
    chosen = np.arange(len(weights))
    if len(chosen) > _MOST_CENTRES:
        rng = np.random.default_rng(0)
        chosen = rng.choice(chosen, _MOST_CENTRES, replace=False, p=weights / weights.sum())
    centres = (features.T[chosen] - mean) * scale
    unfitted = KernelRegression(
        mean=mean, scale=scale, centres=centres, heights=np.zeros((k, len(chosen) + 1))
    )
    bumps = unfitted.bumps(features).astype(float)
    variances, axes = np.linalg.eigh(bumps[:, chosen])
    whitening = axes * np.sqrt(_VARIANCE / (np.maximum(variances, 0) + 1e-3))
    x = np.vstack([whitening.T @ bumps, np.ones(len(weights))])
    true = examples.labels, np.arange(len(weights))

    def loss(flat: Array) -> tuple[float, Array]:
        p = softmax(flat.reshape(k, -1) @ x + offsets)
        value = flat @ flat / 2 - weights @ np.log(p[true] + 1e-30)
        p[true] -= 1
        return float(value), flat + ((p * weights) @ x.T).ravel()

    found = minimize(loss, np.zeros(k * len(x)), jac=True, method="L-BFGS-B", tol=1e-6).x
    layer = found.reshape(k, -1)
    return unfitted.updated(heights=np.column_stack([layer[:, :-1] @ whitening.T, layer[:, -1]]))
