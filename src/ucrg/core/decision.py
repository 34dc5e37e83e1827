"""The class, confidence and scores that a method gives each point."""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array


@dataclass(frozen=True, eq=False)
class Decision:
    """The fused prediction for N points.

    Attributes:
        labels: (N,) uint8 class indices; `NO_CLASS` where every source abstains.
        confidence: (N,) float32 from 0 to 1: the chosen class's share of the fused scores.
        scores: (N, K) float32 fused scores, scaled so that a row sums to 1 (0 with no prediction).
        unfamiliar: For `auto`, (N,) whether the surroundings are unlike the calibration's.
    """

    labels: Array
    confidence: Array
    scores: Array
    unfamiliar: Array | None = None

    @staticmethod
    def of_scores(scores: Array) -> "Decision":
        labels = np.where(scores.any(axis=1), scores.argmax(axis=1), NO_CLASS).astype(np.uint8)
        return Decision(labels, scores.max(axis=1), scores)
