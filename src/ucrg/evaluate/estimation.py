"""A map's accuracy from a stratified sample of checks, with 95% intervals.

The estimates are those of Stehman (2014), whose strata need not be the map's classes: each check
stands for an equal part of its stratum. The intervals come from drawing those parts at random, from
a Dirichlet distribution in each stratum. A few imagined checks are added to the draws, since a
stratum in which no error was seen may still hold some.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.groups import Groups, every_class, group_numbers
from ucrg.core.record import Record

_DRAWS, _BATCH = 2000, 4_000_000
_FOR_THE_MAP = (1.2, 0.8), (0.8, 1.2)
"""Imagined wrong and right checks in all. An interval spans those that the two choices give."""
_FOR_EACH_CLASS = (0.6, 0.0), (0.0, 0.6)
"""The same for each class, whose figures rest on fewer checks."""


class Interval(Record):
    """An estimate and its 95% interval, in percent."""

    estimate: float
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low


@dataclass(frozen=True, eq=False)
class Checks:
    """Answered points of a stratified sample.

    A skipped check stands for points that nobody can tell, which count in no figure.

    Attributes:
        strata: (n,) each check's stratum.
        sizes: (H,) the points in each stratum. One without a check only widens the intervals.
        truth: (n,) uint8 class indices; `NO_CLASS` for a skip.
    """

    strata: Array
    sizes: Array
    truth: Array
    class_count: int

    @property
    def weights(self) -> Array:
        """(n,) the share of the map that each check stands for."""
        weights = self.sizes[self.strata] / np.bincount(self.strata)[self.strata]
        return weights / weights.sum()


@dataclass(frozen=True)
class Estimates:
    """The lists are by class, with None where no check measures the figure."""

    miou: Interval
    accuracy: Interval
    iou: list[Interval | None]
    precision: list[Interval | None]
    recall: list[Interval | None]
    share: list[Interval | None]


def estimate(checks: Checks, predicted: Array) -> Estimates:
    """For the map that has the (n,) `predicted` classes at the checks, not all of them skipped."""
    k = checks.class_count
    cases = _Cases(checks, predicted[None], every_class(k))
    averaged = ~np.isnan(cases.observed[0].iou[0])

    def of_map(maps: Sequence[_Tally]) -> Array:
        return np.column_stack([maps[0].miou(averaged), maps[0].accuracy])

    def of_classes(maps: Sequence[_Tally]) -> Array:
        return np.hstack([maps[0].iou, maps[0].precision, maps[0].recall, maps[0].share])

    miou, accuracy = cases.intervals(of_map, np.array(_FOR_THE_MAP))
    assert miou and accuracy
    each = cases.intervals(of_classes, k * np.array(_FOR_EACH_CLASS))
    return Estimates(miou, accuracy, *(each[first : first + k] for first in range(0, 4 * k, k)))


def paired_gain(
    checks: Checks, predicted: Array, rival: Array, groups: Groups | None = None
) -> Interval | None:
    """The map's mIoU less a `rival`'s, which has these (n,) classes at the same checks.

    A partial rival is compared on its own `groups`, and has None if no check is of any.
    """
    cases = _Cases(checks, np.stack([predicted, rival]), groups or every_class(checks.class_count))
    own = cases.observed[0]
    averaged = (own.true[0] > 0) if groups else ~np.isnan(own.iou[0])
    if not averaged.any():
        return None

    def gain(maps: Sequence[_Tally]) -> Array:
        return (maps[0].miou(averaged) - maps[1].miou(averaged))[:, None]

    return cases.intervals(gain, np.array(_FOR_THE_MAP))[0]


def more_checks(done: int, points: int, found: Interval, width: float) -> int:
    """How many would narrow the interval to `width`, which goes by the root of their number."""
    return ceil(np.clip(done * np.square(found.width / width), done, points)) - done


@dataclass(frozen=True, eq=False)
class _Tally:
    """(draws, G) the shares of the points that are truly each class, mapped as it, and both."""

    true: Array
    mapped: Array
    hits: Array

    @property
    def iou(self) -> Array:
        return _ratio(self.hits, self.true + self.mapped - self.hits)

    @property
    def precision(self) -> Array:
        return _ratio(self.hits, self.mapped)

    @property
    def recall(self) -> Array:
        return _ratio(self.hits, self.true)

    @property
    def share(self) -> Array:
        return _ratio(self.true, self.true.sum(axis=1, keepdims=True))

    @property
    def accuracy(self) -> Array:
        return _ratio(self.hits.sum(axis=1), self.true.sum(axis=1))

    def miou(self, classes: Array) -> Array:
        return np.nan_to_num(self.iou[:, classes]).mean(axis=1)


def _ratio(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)


class _Cases:
    """Each combination of a stratum, a true class and the maps' classes, seen or imagined."""

    def __init__(self, checks: Checks, maps: Array, groups: Groups) -> None:
        k = checks.class_count
        used, strata, answered = np.unique(checks.strata, return_inverse=True, return_counts=True)
        sizes = checks.sizes[used]
        seen = np.column_stack([strata, np.minimum([checks.truth, *maps], k).T])
        models = seen
        if unchecked := checks.sizes.sum() - sizes.sum():
            # One more stratum, of which nothing is known: it may hold any of the maps' answers.
            unknown = np.unique(seen[:, 2:], axis=0)
            unknown = np.column_stack([np.full((len(unknown), 2), len(used)), unknown])
            models = np.vstack([seen, unknown])
            sizes, answered = np.append(sizes, unchecked), np.append(answered, 0)
        imagined, amounts = _imagined(models, k)
        cases, index = np.unique(np.vstack([seen, imagined]), axis=0, return_inverse=True)
        counts = np.bincount(index[: len(seen)], minlength=len(cases))
        self._strata, n = cases[:, 0], answered[cases[:, 0]]
        self._starts = np.searchsorted(self._strata, np.arange(len(sizes)))
        self._imagined = np.bincount(index[len(seen) :], amounts, len(cases)) / len(sizes)
        self._is_right = cases[:, 1] == cases[:, 2]
        # Counts that sum to n − 1 give the draws the variance of the unbiased formula.
        self._counts = counts * np.maximum(1 - 1 / np.maximum(n, 1), 0.5)
        self._counts += np.where(n == 0, self._imagined * len(sizes), 0)
        self._sizes = sizes[self._strata]
        self._seen = counts / np.maximum(n, 1)
        self._finite = np.sqrt(np.maximum(1 - n / self._sizes, 0))

        true, *mapped = group_numbers(groups)[cases[:, 1:].T, None] == np.arange(len(groups))
        counted = true.any(axis=1, keepdims=True)
        self._members = [[true, own & counted, own & true] for own in mapped]
        self.observed = self._tallies(self._seen[None])

    def intervals(
        self, figures: Callable[[Sequence[_Tally]], Array], imagined: Array
    ) -> list[Interval | None]:
        """Of (draws, F) `figures`, spanning each pair of `imagined` wrong and right checks."""
        found, rng = figures(self.observed)[0], np.random.default_rng(0)
        batches = ceil(_DRAWS * len(self._counts) / _BATCH)
        ends = [found]
        for wrong, right in imagined:
            counts = self._counts + self._imagined * np.where(self._is_right, right, wrong)
            parts = (self._draw(counts, ceil(_DRAWS / batches), rng) for _ in range(batches))
            drawn = np.vstack([figures(self._tallies(own)) for own in parts])
            drawn = np.where(np.isnan(drawn), np.nan_to_num(found), drawn)
            ends += [*np.quantile(drawn, [0.025, 0.975], axis=0)]
        rows = 100 * np.column_stack([found, np.min(ends, axis=0), np.max(ends, axis=0)])
        return [
            None if np.isnan(value) else Interval(estimate=value, low=low, high=high)
            for value, low, high in rows.round(10).tolist()
        ]

    def _draw(self, counts: Array, draws: int, rng: np.random.Generator) -> Array:
        """(draws, cases) each one's part of its stratum. One that was checked whole is certain."""
        parts = rng.standard_gamma(counts, (draws, len(counts)))
        parts /= np.add.reduceat(parts, self._starts, axis=1)[:, self._strata]
        return self._seen + self._finite * (parts - self._seen)

    def _tallies(self, parts: Array) -> list[_Tally]:
        points = parts * self._sizes
        return [_Tally(*(points @ member for member in own)) for own in self._members]


def _imagined(models: Array, k: int) -> tuple[Array, Array]:
    """The rows (stratum, truth, map[, rival]) again with each of the `k` classes as the truth.

    Also their amounts, which come to one right and one wrong check in each stratum. In half of
    them a rival differs from the map, so that no gain is certain for want of a seen difference.
    """
    cases = models.repeat(k, axis=0)
    cases[:, 1] = np.tile(np.arange(k), len(models))
    is_right = cases[:, 1] == cases[:, 2]
    wrong_ways = k - (cases[:, 2] < k)
    amounts = np.where(is_right, 1, 1 / wrong_ways) / np.bincount(models[:, 0])[cases[:, 0]]
    if models.shape[1] == 3:
        return cases, amounts
    differing = np.column_stack([cases[:, :3], np.where(is_right, k, cases[:, 1])])
    return np.vstack([cases, differing]), np.tile(amounts / 2, 2)
