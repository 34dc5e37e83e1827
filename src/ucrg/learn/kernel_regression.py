"""Kernel logistic regression, which makes more of a few hundred labels than trees do."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ucrg.core.arrays import Array
from ucrg.core.kernels import non_allocating_kernel
from ucrg.core.record import Floats, PackedFloats, Record, expect_shape
from ucrg.learn.examples import Examples
from ucrg.learn.perceptron import affine, softmax

_VARIANCE = 50.0  # Of a logit, before any label is seen.
_MOST_CENTRES, _BLOCK = 400, 648  # The bumps at so many points stay in the cache.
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
        """From the features and their sum of squares, to minus the squared distances."""
        squares = np.square(self.centres).sum(axis=1)
        return np.column_stack([2 * self.centres, np.full_like(squares, -1), -squares])

    def bumps(self, features: Array, xyz: Array | None) -> Array:
        """(C, N) exp(−squared distance) from each centre."""
        x = (features - self.mean[:, None]) * self.scale[:, None]
        square = affine(np.append(np.ones(len(x), "f4"), np.float32(0))[None], x * x)
        bumps = affine(self._layer, np.vstack([x, square]))
        _exponentiate(bumps.reshape(-1))
        if xyz is not None and len(xyz):
            columns = np.ascontiguousarray(xyz.T)
            low, high = columns.min(axis=1) - self.radius, columns.max(axis=1) + self.radius
            if len(near := np.flatnonzero(((self.places > low) & (self.places < high)).all(1))):
                _raise_nearby(self.places, near, self.radius, columns, bumps)
        return bumps

    def logits(self, features: Array, xyz: Array | None = None) -> Array:
        spans = (slice(first, first + _BLOCK) for first in range(0, features.shape[1] or 1, _BLOCK))
        bumps = (self.bumps(features[:, own], None if xyz is None else xyz[own]) for own in spans)
        return np.hstack([affine(self.heights, own) for own in bumps])


@non_allocating_kernel
def _exponentiate(values: Array) -> None:
    """exp(x) for x up to about 0, as exp(x / 64) squared six times. It is good to 1e-5."""
    one, half = np.float32(1), np.float32(1 / 2)
    for i in range(len(values)):
        x = max(values[i], np.float32(-30)) * np.float32(1 / 64)
        y = one + x * (one + x * (half + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))
        for _ in range(6):
            y *= y
        values[i] = y


@non_allocating_kernel
def _raise_nearby(places: Array, near: Array, radius: float, xyz: Array, bumps: Array) -> None:
    for c in near:
        a, b, height = places[c, 0], places[c, 1], places[c, 2]
        for i in range(bumps.shape[1]):
            x, y, z = xyz[0, i] - a, xyz[1, i] - b, xyz[2, i] - height
            closeness = max(1 - np.sqrt(x * x + y * y + z * z) / radius, 0.0)
            bumps[c, i] *= np.float32(1 + _NEARBY * closeness * closeness)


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
