"""How a source's numbers are read. It is decided once, at fitting, and saved with the model."""

from typing import Literal

import numpy as np
from pydantic import Field

from ucrg.core.arrays import Array
from ucrg.core.record import Record

Kind = Literal["probabilities", "logits", "labels", "labels with confidence"]

_ENOUGH_TO_TELL = 1000


class Reading(Record):
    kind: Kind = "probabilities"
    numbering: Literal["codes", "indices"] | None = None
    """For labels that the study does not explain: its label codes, or its classes from 0."""
    full_scale: float = Field(1.0, gt=0)
    """The value that means certainty in a lone probability or a confidence: 255 for bytes."""


def has_negatives(values: Array) -> bool:
    return bool((values < 0).any())


def cannot_be_logits(values: Array) -> bool:
    """Whether (N, C) `values` have no negative number, and that is unlikely to be chance."""
    if has_negatives(values):
        return False
    totals = np.nan_to_num(values).sum(axis=1, dtype=np.float64)
    totals = totals[totals != 0]
    return len(totals) >= _ENOUGH_TO_TELL or (len(totals) > 0 and np.allclose(totals, 1, atol=0.01))


def from_logits(logits: Array) -> Array:
    """Rows in proportion to the probabilities. An all-zero row still means no prediction."""
    logits = np.asarray(logits, np.float32)
    top, spoken = logits[:, 0].copy(), logits[:, 0] != 0
    for column in logits.T[1:]:  # NumPy reduces short rows slowly.
        np.maximum(top, column, out=top)
        spoken |= column != 0
    top[~spoken] = np.inf
    with np.errstate(invalid="ignore"):
        return np.exp(logits - top[:, None])
