"""A few runs of a cloud's rows with its sources' votes, and the pairs of points to compare."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array, every_nth, finite, has_position
from ucrg.geometry.kdtree import KDTree

_RUNS, _SHORTEST_RUN, _LONGEST_RUN = 4, 6000, 65_536
_MOST_PAIRS = 6000
_SHIFTS = (3, -7, 17, -41, 101, -251)  # Rows by which a pair is moved in search of its control.
_FARTHER = 3  # A control's points are more than this many times as far apart as the neighbours.
_THINNINGS = (3, 7, 19, 47, 131, 331)


def sampled_rows(count: int) -> Array:
    """All the rows of a small cloud; of a large one, a run in the middle of each quarter."""
    length = min(max(count // (16 * _RUNS), _SHORTEST_RUN), _LONGEST_RUN)
    if count <= _RUNS * length:
        return np.arange(count)
    starts = (2 * np.arange(_RUNS) + 1) * count // (2 * _RUNS) - length // 2
    return (starts[:, None] + np.arange(length)).ravel()


@dataclass(frozen=True)
class Pairs:
    """(P,) positions in a sample of the two points of each pair, and the metres between them."""

    first: Array
    second: Array
    distance: Array

    def __len__(self) -> int:
        return len(self.first)

    def take(self, kept: Array) -> "Pairs":
        return Pairs(self.first[kept], self.second[kept], self.distance[kept])

    def apart(self) -> "Pairs":
        """Without duplicates, and points that have no position."""
        return self.take((self.distance > 0) & np.isfinite(self.distance))

    def voted(self, votes: Array) -> Array:
        """(P,) whether both points have a vote."""
        return (votes[self.first] != NO_CLASS) & (votes[self.second] != NO_CLASS)

    def differ(self, votes: Array) -> Array:
        """(P,) whether the two points have different votes."""
        return np.not_equal(votes[self.first], votes[self.second])


@dataclass(frozen=True)
class RowSample:
    """A cloud at its `sampled_rows`.

    Attributes:
        xyz: (n, 3) coordinates in metres.
        votes: Each source's (n,) uint8 class indices.
        labels: For each source, the (n,) votes that would be right. Empty for a query cloud.
    """

    xyz: Array
    votes: Mapping[str, Array]
    labels: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.xyz)

    @property
    def long_lag(self) -> int:
        """A number of rows over which a scan moves on, but a cloud sorted by class does not."""
        return len(self) // 128 + 8

    def parts(self) -> Iterator[slice]:
        """The whole sample, and then each quarter."""
        yield slice(0, len(self))
        for run in range(_RUNS):
            yield slice(run * len(self) // _RUNS, (run + 1) * len(self) // _RUNS)

    @cached_property
    def neighbours(self) -> Pairs:
        return self._nearest(1)

    @cached_property
    def controlled(self) -> tuple[Pairs, Pairs]:
        """Neighbours, and for each pair a control: as many rows apart, but far apart in space.

        Nearby rows of a source tend to agree whichever points they are laid on, so only the
        difference between the two shows that the rows belong to these points.
        """
        near, count = self.neighbours, len(self)
        shift, farthest = np.zeros(len(near), int), _FARTHER * near.distance
        for by in _SHIFTS:
            distance = self._pairs((near.first + by) % count, (near.second + by) % count).distance
            shift = np.where(distance > farthest, by, shift)
            farthest = np.fmax(distance, farthest)
        far = Pairs((near.first + shift) % count, (near.second + shift) % count, farthest)
        return near.take(shift != 0), far.take(shift != 0)

    @cached_property
    def at_all_distances(self) -> list[Pairs]:
        """Neighbours in ever thinner copies of the sample, and lastly any two points."""
        first = every_nth(np.arange(len(self)), _MOST_PAIRS)
        any_two = self._pairs(first, np.random.default_rng(0).permutation(first))
        thinned = map(self._nearest, _THINNINGS)
        return [self.neighbours, *thinned, any_two.apart()]

    @cached_property
    def _may_be_degrees(self) -> bool:
        """Then the nearest points would be those of equal height, so there are no neighbours."""
        xyz = every_nth(finite(self.xyz), 1000)
        east, north, up = np.ptp(xyz, axis=0)
        return bool((np.abs(xyz[:, :2]) <= (360, 90)).all() and max(east, north) < min(up / 10, 1))

    def _pairs(self, first: Array, second: Array) -> Pairs:
        step = self.xyz.take(first, axis=0) - self.xyz.take(second, axis=0)
        return Pairs(first, second, np.sqrt(np.einsum("pd,pd->p", step, step)))

    def _nearest(self, every: int) -> Pairs:
        """Points with their nearest neighbours, among `every` so many. Duplicates do not count."""
        among = np.flatnonzero(has_position(self.xyz))[::every]
        if len(among) < 2 or self._may_be_degrees:
            return self._pairs(among[:0], among[:0])
        first = every_nth(among, _MOST_PAIRS)
        tree = KDTree(self.xyz.take(among, axis=0))
        distances, found = tree.nearest(self.xyz.take(first, axis=0), k=4)
        nearest = np.arange(len(first)), (distances > 0).argmax(axis=1)
        return Pairs(first, among[found[nearest]], distances[nearest]).apart()
