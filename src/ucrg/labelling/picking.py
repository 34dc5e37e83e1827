"""Choosing the points whose answers would help most."""

import warnings
from collections.abc import Sequence

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.geometry.voxels import position_hashes
from ucrg.labelling.learning import Learning

_CANDIDATES = 10  # For each point that is wanted.
_RARE, _FOR_RARE = 5, 0.12  # A class with fewer answers is sought, with this share of the points.
_ISOLATED = 0.03  # The share of a cloud's points with the least around them.
_PLACE = 0.5  # How much lying far apart counts, against looking different.


def pick(
    learning: Learning, count: int, exclude: Sequence[int] | Array = (), seed: int = 0
) -> Array:
    """Up to `count` positions in the sample that are not answered, skipped or in `exclude`.

    Most are typical of the points at which the two likeliest classes are closest. While a class
    has few answers, some are where it is likeliest, or else unlike any point yet asked about.
    """
    free = _askable(learning, count, np.concatenate([learning.at, exclude]).astype(int))
    if len(free) <= count:
        return free
    rng, space = np.random.default_rng([seed, len(learning.at), len(exclude)]), _Space(learning)
    chosen = _for_rare_classes(learning, free, int(_FOR_RARE * count + rng.random()), space, rng)
    free, count = np.setdiff1d(free, chosen), count - len(chosen)
    if learning.auto.learners:
        second, first = np.sort(learning.scores[:, free], axis=0)[-2:]
        # The fewer the answers, the less the margins can be trusted, and the wider the choice.
        width = max(_CANDIDATES * max(count, 10), 2 * len(free) // max(len(learning.at), 25))
        candidates = free[np.argsort(first - second, kind="stable")[:width]]
    else:  # Nothing says yet where the sources are wrong.
        candidates = rng.permutation(free)[: max(_CANDIDATES * count, 2000)]
    typical = candidates[_typical(space.of(candidates), count, rng)]
    return rng.permutation(np.concatenate([chosen, typical]))


def _askable(learning: Learning, count: int, taken: Array) -> Array:
    """A point with next to nothing around it shows a person no shape, so it comes last."""
    sample = learning.sample
    places = position_hashes(sample.xyz)
    free = np.zeros(len(sample), bool)
    free[np.unique(places, return_index=True)[1]] = True  # Duplicates are one question.
    free &= sample.drawn & ~np.isin(places, places[taken])
    judgeable, density = free.copy(), sample.features[-1]
    for cloud in np.unique(sample.cloud[free]):
        own = sample.cloud == cloud
        judgeable[own] &= density[own] >= np.quantile(density[own], _ISOLATED)
    return np.flatnonzero(judgeable if np.count_nonzero(judgeable) >= count else free)


class _Space:
    """In which points are near if they look alike, and lie in the same part of the survey."""

    def __init__(self, learning: Learning) -> None:
        self._xyz = learning.sample.xyz
        self._features = learning.sample.features[: learning.auto.geometry.stop]
        self._scale = 1 / (self._features[:, ::10].std(axis=1) + 1e-3) / len(self._features) ** 0.5
        self._metre = _PLACE / (np.linalg.norm(self._xyz.std(axis=0)) + 1e-9)

    def of(self, rows: Array) -> Array:
        place = (self._xyz[rows] - self._xyz[0]) * self._metre
        return np.column_stack([self._features[:, rows].T * self._scale, place])


def _for_rare_classes(
    learning: Learning, free: Array, count: int, space: _Space, rng: np.random.Generator
) -> Array:
    classes = learning.classes[learning.classes != NO_CLASS]
    answers = np.bincount(classes, minlength=learning.auto.class_count)
    rare = [c for c in np.argsort(answers, kind="stable") if answers[c] < _RARE]
    anywhere, chosen = rng.permutation(free)[:2000], list[int]()
    for turn in range(min(count, _RARE * len(rare))):
        likelihood = learning.scores[rare[turn % len(rare)]]
        likeliest = free[np.argsort(-likelihood[free], kind="stable")[:100]]
        is_suggested = likelihood[likeliest[0]] > 1.5 * np.median(likelihood) + 0.05
        among = np.setdiff1d(likeliest if is_suggested else anywhere, chosen)
        asked = np.concatenate([learning.at[-500:], chosen]).astype(int)
        gaps = _squared_distances(space.of(among), space.of(asked)).min(axis=1, initial=1e9)
        chosen += among[np.argsort(gaps)[int(0.98 * len(gaps)) :][:1]].tolist()  # Not the oddest.
    return np.array(chosen, int)


def _typical(points: Array, count: int, rng: np.random.Generator) -> Array:
    """The rows nearest to the centres of `count` k-means clusters, all different."""
    from scipy.cluster.vq import kmeans2

    if not count:
        return np.empty(0, int)
    with warnings.catch_warnings(action="ignore"):  # An empty cluster keeps its first centre.
        centres = kmeans2(points, count, minit="points", seed=rng)[0]
    distances, rows = _squared_distances(centres, points), []
    for own in distances:
        rows.append(own.argmin())
        distances[:, rows[-1]] = np.inf
    return np.array(rows)


def _squared_distances(one: Array, other: Array) -> Array:
    return np.square(one).sum(axis=1)[:, None] + np.square(other).sum(axis=1) - 2 * one @ other.T
