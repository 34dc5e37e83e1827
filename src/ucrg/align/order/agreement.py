"""Whether a source has its rows in the cloud's order, judged without labels.

Neighbouring points mostly get the same class. On the wrong points, a source's rows lose that:
neighbours then disagree as often as their controls, which are as many rows apart but far away.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ucrg.align.order.sample import Pairs, RowSample
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.reading import Smoothness

_STANDARD_ERRORS = 4
_LOST_PER_DOUBLING, _MOST_LOST = 0.15, 0.8
_LEAST_EXCESS = 0.04  # Of the share of neighbours that disagree, over the expected share.


@dataclass(frozen=True)
class _Limits:
    """What it takes to refuse a part of a sample.

    Attributes:
        pairs: The fewest pairs of neighbours.
        contrast: The least ratio of the controls' disagreement to that expected of neighbours.
        lost: How far the neighbours' disagreement must lie from the expected to the controls'.
    """

    pairs: int
    contrast: float
    lost: float


# In a sorted cloud a quarter can be an odd slice of it, so it takes more to refuse one.
_WHOLE, _QUARTER = _Limits(200, 1.2, 0.4), _Limits(400, 1.5, 0.6)


@dataclass(frozen=True)
class Neighbours:
    """One source's votes on the `near` pairs of a `part` of a sample, and their `far` controls."""

    votes: Array
    part: slice
    near: Pairs
    far: Pairs

    @staticmethod
    def of(sample: RowSample, votes: Array, part: slice) -> "Neighbours":
        near, far = sample.controlled
        inside = (near.first >= part.start) & (near.first < part.stop)
        kept = np.flatnonzero(inside & near.voted(votes) & far.voted(votes))
        return Neighbours(votes, part, near.take(kept), far.take(kept))

    @property
    def limits(self) -> _Limits:
        return _WHOLE if self.part == slice(0, len(self.votes)) else _QUARTER

    @property
    def are_enough(self) -> bool:
        return len(self.near) >= self.limits.pairs

    @cached_property
    def disagreement(self) -> float:
        return float(self.near.differ(self.votes).mean())

    @cached_property
    def control(self) -> float:
        return float(self.far.differ(self.votes).mean())

    @property
    def margin(self) -> float:
        """How far chance can move a share of these pairs."""
        share = min(max(self.disagreement, self.control), 0.5)
        return float(_STANDARD_ERRORS * np.sqrt(share * (1 - share) / len(self.near)))

    def exceed(self, expected: float, spacing: float = np.inf) -> bool:
        """Whether they disagree clearly more than `expected`, and nearly as their controls do.

        It takes more where they lie farther apart than the `spacing` that `expected` comes from.
        """
        found, control = self.disagreement, self.control
        if control <= self.limits.contrast * expected or found <= expected + _LEAST_EXCESS:
            return False
        doublings = np.log2(max(np.median(self.near.distance) / spacing, 1))
        lost = min(self.limits.lost + _LOST_PER_DOUBLING * doublings, _MOST_LOST)
        return bool(found - self.margin > expected + lost * (control - expected))

    def expected_from(self, fitted: Smoothness) -> float:
        """The most disagreement that the calibration plots explain, at this density and mix."""
        near, far = (fitted.at(pairs.distance).mean() for pairs in (self.near, self.far))
        mix = np.bincount(self.votes[self.near.first]) / len(self.near)
        noise = np.array([*fitted.noise, *[0] * len(mix)])[: len(mix)]
        scaled = self.control * near / max(far, 1e-9)
        return float(max(near, scaled, noise[mix.argmax()], noise @ mix))


def is_misordered(
    sample: RowSample, source: str, fitted: Smoothness | None, part: slice | None = None
) -> bool:
    """Whether the rows of `source` are plainly not the sample's points, in any part or in one."""
    votes = sample.votes[source]
    if len(sample) < _WHOLE.pairs or (fitted and not fitted.has_pattern) or is_sorted(votes):
        return False
    return any(_disagree(sample, votes, fitted, p) for p in ([part] if part else sample.parts()))


def _disagree(sample: RowSample, votes: Array, fitted: Smoothness | None, part: slice) -> bool:
    pairs = Neighbours.of(sample, votes, part)
    if not pairs.are_enough:
        return False
    if fitted and pairs.exceed(pairs.expected_from(fitted), fitted.spacing):
        return True
    # A source in scan order shows by its adjacent rows how well neighbours should agree.
    adjacent, later = (row_disagreement(votes[part], lag) for lag in (1, sample.long_lag // 4))
    return later > max(1.4 * adjacent, adjacent + pairs.margin) and pairs.exceed(adjacent)


def is_sorted(votes: Array) -> bool:
    """Whether the rows are grouped by class, so that they alone say which points differ."""
    return row_disagreement(votes, 1) <= 0.02 * chance_disagreement(votes)


def disagreement(one: Array, other: Array) -> float:
    """The share of the rows with a vote in both at which the two differ."""
    voted = (one != NO_CLASS) & (other != NO_CLASS)
    return int(np.count_nonzero(voted & (one != other))) / max(int(np.count_nonzero(voted)), 1)


def row_disagreement(votes: Array, lag: int) -> float:
    return disagreement(votes[lag:], votes[:-lag])


def chance_disagreement(one: Array, other: Array | None = None) -> float:
    """How often any vote of `one` differs from any vote of `other`, or of itself."""
    mix = _mix(one)
    return float(1 - mix @ (mix if other is None else _mix(other)))


def _mix(votes: Array) -> Array:
    counts = np.bincount(votes, minlength=NO_CLASS + 1)[:NO_CLASS]
    return np.divide(counts, max(counts.sum(), 1))
