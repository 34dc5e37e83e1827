"""Whether a point's surroundings are like any in the labelled clouds. It needs no label."""

from typing import Self

import numpy as np
from pydantic import model_validator

from ucrg.core.arrays import Array
from ucrg.core.record import Counts, Record, expect_shape
from ucrg.learn.perceptron import Perceptron

_FAR = 2.0  # Times the squared distance beyond which a tenth of the labelled clouds' points lie.


class Familiarity(Record):
    """The Mahalanobis distance of the features in `rows`: the mean square of the `whitener`'s."""

    rows: Counts
    whitener: Perceptron

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        expect_shape("rows", self.rows, self.whitener.shape[0])
        return self

    @staticmethod
    def of(features: Array, rows: Array) -> "Familiarity":
        """From the (F, N) `features` of a sample of the points."""
        x = features[rows].astype(float)
        centre, spread = x.mean(axis=1), x.std(axis=1) + 1e-3
        x = np.clip((x - centre[:, None]) / spread[:, None], -5, 5)
        variances, axes = np.linalg.eigh(x @ x.T / x.shape[1])
        matrix = (axes / np.sqrt(np.maximum(variances, 0) + 0.05)).T
        matrix /= np.sqrt(np.quantile(np.square(matrix @ x).mean(axis=0), 0.9)) + 1e-6
        layers = [np.pad(matrix, [(0, 0), (0, 1)])]
        return Familiarity(
            rows=rows, whitener=Perceptron(centre=centre, spread=spread, layers=layers)
        )

    def is_unfamiliar(self, features: Array) -> Array:
        return np.square(self.whitener.logits(features[self.rows])).mean(axis=0) > _FAR
