"""What a fitted method is, in names and plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ucrg.core.arrays import Array
from ucrg.core.record import Record
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.setting import GateSetting

BySourceAndClass = dict[str, dict[str, float]]


class HeldOut(Record):
    """mIoU in percent on calibration points that `auto`'s learners did not see."""

    split: str
    best_source: str
    source: float
    tuned: float
    smoothed: float
    auto: float


@dataclass(frozen=True)
class Account:
    """What a fuser says of itself. Each part is None if the method has no such thing.

    Attributes:
        weights: (M, K) where no source abstains.
        hard: (K,) whether each class is taken from one source alone.
    """

    reliability: Reliability | None = None
    weights: Array | None = None
    setting: GateSetting | None = None
    hard: Array | None = None
    held_out: HeldOut | None = None
    reasons: Sequence[str] = ()


class Refinement(Record):
    pair: tuple[str, str]
    threshold: float | None
    """None where changing nothing scored best."""


class Explanation(Record):
    method: str
    sources: tuple[str, ...]
    classes: tuple[str, ...]
    labelled_points: dict[str, int] = {}
    reliability: BySourceAndClass = {}
    """IoU on the calibration plots, in percent."""
    global_reliability: dict[str, float] = {}
    weights: BySourceAndClass | None
    setting: GateSetting | None
    rule: dict[str, Literal["soft", "hard"]] | None = None
    source_temperatures: dict[str, float] | None = None
    refiner: Refinement | None = None
    held_out: HeldOut | None
    reasons: tuple[str, ...]
    warnings: tuple[str, ...] = ()
