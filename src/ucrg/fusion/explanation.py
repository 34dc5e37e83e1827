"""What a fitted method is, in names and plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ucrg.core.arrays import Array
from ucrg.core.record import Record
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.setting import GateSetting

BySourceAndClass = dict[str, dict[str, float | None]]
"""None for a class that a partial source lacks, or merges with others."""


class HeldOut(Record):
    """mIoU in percent on the calibration plots, each predicted by a fit on the others.

    Attributes:
        best_source: Of those that know every class, if any does; and `source` is its mIoU.
        smoothed: That of the sources' mean, before any learning.
        by_plot: That of `auto` on each plot.
    """

    split: Literal["whole plots"] = "whole plots"
    best_source: str | None
    source: float | None
    smoothed: float | None
    auto: float
    by_plot: tuple[float, ...] = ()


@dataclass(frozen=True)
class Account:
    """What a fuser says of itself. Each part is None if the method has no such thing.

    Attributes:
        weights: (M, K) where no source abstains.
        hard: (K,) whether each class is taken from one source alone.
        learnt: The classes that it has learnt to tell apart from labels, whatever the sources say.
    """

    reliability: Reliability | None = None
    weights: Array | None = None
    setting: GateSetting | None = None
    hard: Array | None = None
    held_out: HeldOut | None = None
    learnt: Sequence[int] = ()
    reasons: Sequence[str] = ()

    @property
    def measured(self) -> Reliability | None:
        """The reliability, if any label went into it."""
        return self.reliability if self.reliability and self.reliability.support.any() else None


class Refinement(Record):
    pair: tuple[str, str]
    threshold: float | None
    """None where changing nothing scored best."""


class OwnClass(Record):
    """One of a partial source's own classes: its IoU on the calibration plots, and its weight."""

    reliability: float | None
    weight: float | None


class Explanation(Record):
    method: str
    sources: tuple[str, ...]
    classes: tuple[str, ...]
    labelled_points: dict[str, int] = {}
    reliability: BySourceAndClass = {}
    """IoU on the calibration plots, in percent."""
    global_reliability: dict[str, float] = {}
    weights: BySourceAndClass | None
    partial: dict[str, dict[str, OwnClass]] = {}
    """The sources that merge or lack some classes, with the classes that they have."""
    setting: GateSetting | None
    rule: dict[str, Literal["soft", "hard"]] | None = None
    source_temperatures: dict[str, float] | None = None
    refiner: Refinement | None = None
    held_out: HeldOut | None
    reasons: tuple[str, ...]
    warnings: tuple[str, ...] = ()
