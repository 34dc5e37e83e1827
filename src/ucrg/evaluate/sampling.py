"""A stratified random sample of a map's points, drawn as they stream by.

The strata are the map's classes, each cut into bands of confidence. Points without a prediction
are one more class. The strata depend on the map alone, so two samples of one map can be pooled.
"""

from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array

_BANDS = 3
_EDGES = np.array([1e-5, 1e-4, 1e-3, 0.006, 0.014, 0.03, *np.arange(0.05, 0.6, 0.04), 0.7])
"""Between the levels of 1 − confidence in which points are counted. A band is a run of levels."""
_LEVELS = len(_EDGES) + 1
_PLANNED_ERROR = np.minimum(0.02 + np.array([0, *(_EDGES[1:] + _EDGES[:-1]) / 2, 1]), 0.5)
"""The error rate that is expected at each level: some even where the map is certain."""
_RARE, _SHUFFLED = 0.01, 30


@dataclass(frozen=True, eq=False)
class Sample:
    """Points in the order in which to check them. Any first part is a stratified sample too.

    Attributes:
        points: (n, C) the rows that were given to `Sampler.add`.
        strata: (n,) each point's stratum.
        sizes: (H,) the number of the map's points in each stratum.
    """

    points: Array
    strata: Array
    sizes: Array


def cells_of(labels: Array, confidence: Array, class_count: int) -> Array:
    """(N,) a number for each point's class in the map and its level of confidence."""
    cells = labels.astype(int) * _LEVELS + np.searchsorted(_EDGES, 1 - confidence)
    return np.where(labels < class_count, cells, class_count * _LEVELS)


class Sampler:
    """Gives each point a random key. The lowest keys of a stratum are a random sample of it.

    The strata are known only at the end, so it keeps the lowest keys of every cell.
    """

    def __init__(self, class_count: int, size: int, seed: int) -> None:
        """Another `size` gives another sample, as another `seed` does."""
        self._size, self._rng = size, np.random.default_rng([seed, size])
        self._ample = size + 7 * np.sqrt(size) + 20  # Expect this many, and `size` is certain.
        self._counts = np.zeros((class_count + 1) * _LEVELS, np.int64)
        self._kept: list[Array] = []

    @property
    def total(self) -> int:
        return int(self._counts.sum())

    def add(self, cells: Array, points: Array) -> None:
        """Take (N,) `cells_of` some `points`, which are any (N, C) numbers that identify them."""
        self._counts += np.bincount(cells, minlength=len(self._counts))
        limits = self._ample / np.maximum(self._counts, 1)
        new = [cells, self._rng.random(len(cells)), points]
        parts = [_below(limits, own) for own in (self._kept, new) if own]
        self._kept = [np.concatenate(column) for column in zip(*parts, strict=True)]

    def sample(self) -> Sample:
        """Of `size` points, or of all if there are fewer. Some point must have been added."""
        stratum_of, sizes, shares = _stratify(self._counts.reshape(-1, _LEVELS))
        cells, keys, points = _below(self._ample / sizes[stratum_of], self._kept)
        order = np.lexsort((keys, stratum_of[cells]))
        strata = stratum_of[cells[order]]
        turns = np.arange(len(strata)) - np.searchsorted(strata, strata)
        # Every stratum has a turn before any has its second. After that its turns come as often as
        # its share says, each some places late, so that a row's place shows nothing of the map.
        own, late = self._rng.random((2, len(turns)))
        moments = np.where(turns == 0, -own, (turns - own) / shares[strata] + _SHUFFLED * late)
        first = np.argsort(moments)[: self._size]
        return Sample(points[order[first]], strata[first], sizes)


def _below(limits: Array, columns: list[Array]) -> list[Array]:
    """The points whose key is below their cell's limit."""
    rows = np.flatnonzero(columns[1] < limits[columns[0]])
    return [column[rows] for column in columns]


def _stratify(counts: Array) -> tuple[Array, Array, Array]:
    """From (K + 1, levels) `counts`: each cell's stratum, and each stratum's size and share.

    The shares are Neyman's for the mIoU, were the map wrong as often as its confidence says. The
    bands of a class are cut so as to get about equal shares.
    """
    spread = counts * _deviation(_PLANNED_ERROR)
    middles = (spread.cumsum(axis=1) - spread / 2) / np.maximum(spread.sum(axis=1)[:, None], 1e-9)
    bands = np.minimum((_BANDS * middles).astype(int), _BANDS - 1)
    numbers = (bands + _BANDS * np.arange(len(counts))[:, None]).ravel()
    used = np.unique(numbers[counts.ravel() > 0])
    stratum_of = np.minimum(np.searchsorted(used, numbers), len(used) - 1)
    sizes = np.bincount(stratum_of, counts.ravel())
    errors = np.bincount(stratum_of, (counts * _PLANNED_ERROR).ravel()) / sizes
    shares = sizes * _deviation(errors) * _leverage(counts.sum(axis=1))[used // _BANDS]
    return stratum_of, sizes.astype(np.int64), shares / shares.sum()


def _deviation(rate: Array) -> Array:
    return np.sqrt(rate * (1 - rate))


def _leverage(class_sizes: Array) -> Array:
    """(K + 1,) how far an error in each of the map's classes moves the mIoU, as a root mean square.

    It lowers the IoU of that class and of the true one, each in inverse proportion to its size.
    """
    shares = class_sizes[:-1] / class_sizes.sum()
    own = np.append(1 / np.maximum(shares, 1e-12), 0)
    true = np.maximum(shares, _RARE)
    chances = true * (1 - np.eye(len(own), len(true)))
    return np.sqrt(np.average((own[:, None] + 1 / true) ** 2, axis=1, weights=chances))
