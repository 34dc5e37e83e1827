"""What a fuser says about each point."""

from dataclasses import dataclass

from ucrg.core.arrays import Array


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
