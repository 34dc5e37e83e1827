"""Kernel logistic regression, which makes more of a few hundred labels than trees do."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ucrg.core.arrays import Array
from ucrg.core.kernels import kernel
from ucrg.core.record import Floats, PackedFloats, Record, expect_shape
from ucrg.learn.examples import Examples
from ucrg.learn.perceptron import affine, softmax

_VARIANCE = 50.0  # Of a logit, before any label is seen.
_MOST_CENTRES = 400
_NEARBY = 0.5  # By how much a bump is higher at its own place.


class KernelRegression(Record):
    """A logit is a sum of Gaussian bumps around the (C, F) `centres`, and a constant.

    Attributes:
        mean, scale: (F,) features are taken less the one and times the other.
        heights: (K, C + 1) of each bump for each class, with the constant last.
        places: (C, 3) where the centres lie. A bump is higher within `radius` metres of its own,
            since a point that looks like an answer and lies beside it is of the same object.
    """

    mean: PackedFloats
    scale: PackedFloats
    centres: PackedFloats
    heights: PackedFloats
    places: Floats
    radius: float = Field(gt=0)

    @model_validator(mode="after")
    def _connects(self) -> Self:
        width = max(self.mean.size, 1)
        expect_shape("mean", self.mean, width)
        expect_shape("scale", self.scale, width)
        expect_shape("centres", self.centres, count := self.centres.size // width, width)
        expect_shape("heights", self.heights, self.heights.size // (count + 1), count + 1)
        expect_shape("places", self.places, count, 3)
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """Its numbers of features and of outputs."""
        return len(self.mean), len(self.heights)

    @cached_property
    def _layer(self) -> Array:
        return np.column_stack([2 * self.centres, -np.square(self.centres).sum(axis=1)])

    def bumps(self, features: Array, xyz: Array | None) -> Array:
        """(C, N) exp(−squared distance) from each centre."""
        x = (features - self.mean[:, None]) * self.scale[:, None]
        exponents = affine(self._layer, x)
        exponents -= affine(np.append(np.ones(len(x), "f4"), np.float32(0))[None], x * x)
        bumps = np.exp(np.maximum(exponents, -30, out=exponents), out=exponents)
        if xyz is not None and len(xyz):
            _raise_nearby(self.places, self.radius, np.ascontiguousarray(xyz.T), bumps)
        return bumps

    def logits(self, features: Array, xyz: Array | None = None) -> Array:
        return affine(self.heights, self.bumps(features, xyz))


@kernel
def _raise_nearby(places: Array, radius: float, xyz: Array, bumps: Array) -> None:
    x, y, z = xyz[0], xyz[1], xyz[2]
    west, east, south, north = x.min(), x.max(), y.min(), y.max()
    for c in range(len(places)):
        a, b, height, own = places[c, 0], places[c, 1], places[c, 2], bumps[c]
        if west - radius < a < east + radius and south - radius < b < north + radius:
            for i in range(len(own)):
                apart = np.sqrt((x[i] - a) ** 2 + (y[i] - b) ** 2 + (z[i] - height) ** 2)
                own[i] *= np.float32(1 + _NEARBY * max(1 - apart / radius, 0.0) ** 2)


def train_kernel(
    examples: Examples, xyz: Array, radius: float, offsets: Array, importance: Array, spread: Array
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
        mean=mean,
        scale=scale,
        centres=centres,
        heights=np.zeros((k, len(chosen) + 1)),
        places=xyz[chosen],
        radius=radius,
    )
    bumps = unfitted.bumps(features, xyz).astype(float)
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
