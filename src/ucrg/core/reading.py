"""How a source's numbers are read. It is decided once, at fitting, and saved with the model."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from ucrg.core.arrays import Array
from ucrg.core.groups import Groups
from ucrg.core.record import Record, expect_shape

ScoreKind = Literal["probabilities", "logits", "labels", "labels with confidence"]

_MIN_ROWS = 1000


class Smoothness(Record):
    """How often a source gave two points of the calibration plots different classes.

    Attributes:
        spacing: The median metres between nearest neighbours.
        distances: Metres between the points, in rising order.
        disagreement: The share of pairs that differed, at each of those distances.
        noise: For each class, that share among nearest neighbours in an area of one true class
            that the source mostly calls so.
    """

    spacing: PositiveFloat
    distances: tuple[PositiveFloat, ...] = Field(min_length=1)
    disagreement: tuple[float, ...]
    noise: tuple[float, ...]

    @model_validator(mode="after")
    def _has_a_share_for_each_distance(self) -> Self:
        expect_shape("disagreement", np.array(self.disagreement), len(self.distances))
        return self

    @property
    def has_pattern(self) -> bool:
        """Whether near points agree more than distant ones, as they do not for pure noise."""
        return self.disagreement[0] < 0.8 * max(self.disagreement)

    def at(self, distances: Array) -> Array:
        return np.asarray(np.interp(np.log(distances), np.log(self.distances), self.disagreement))


class Reading(Record):
    kind: ScoreKind = "probabilities"
    numbering: Literal["codes", "indices"] | None = None
    """For labels that the study does not explain: its label codes, or its classes from 0."""
    full_scale: float = Field(1.0, gt=0)
    """The value that means certainty in a lone probability or a confidence: 255 for bytes."""
    fields: tuple[str, ...] | None = None
    """The score columns, or the label and confidence fields, that were read; None if not known."""
    smoothness: Smoothness | None = None
    """What shows a file's rows to be in another order than its cloud; None if not known."""
    groups: Groups | None = None
    """The source's own classes. None in a model that was fitted on scores for every class."""


def has_negatives(values: Array) -> bool:
    return bool((values < 0).any())


def cannot_be_logits(values: Array) -> bool:
    """Whether (N, C) `values` have no negative number, and that is unlikely to be chance."""
    if has_negatives(values):
        return False
    totals = np.nan_to_num(values).sum(axis=1, dtype=np.float64)
    totals = totals[totals != 0]
    return len(totals) >= _MIN_ROWS or (len(totals) > 0 and np.allclose(totals, 1, atol=0.01))


def from_logits(logits: Array) -> Array:
    """Rows in proportion to the probabilities. An all-zero row still means no prediction."""
    logits = np.asarray(logits, np.float32)
    top, has_vote = logits[:, 0].copy(), logits[:, 0] != 0
    for column in logits.T[1:]:  # NumPy reduces short rows slowly.
        np.maximum(top, column, out=top)
        has_vote |= column != 0
    top[~has_vote] = np.inf
    with np.errstate(invalid="ignore"):
        return np.exp(logits - top[:, None])
