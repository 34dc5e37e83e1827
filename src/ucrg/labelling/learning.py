"""Learning from answers, how much they changed the map, and which of them look wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.kernels import map_threads
from ucrg.fusion.auto.answers import with_answers
from ucrg.fusion.auto.fuser import Auto
from ucrg.fusion.auto.sharing import checked_for_sharing
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.patches import thinned_patches
from ucrg.labelling.sample import Sample
from ucrg.learn.examples import Examples

_PATCH = 1.5  # Voxels. Answers of one class that are closer than this say much the same.
FEW_ANSWERS = 200
"""Up to this many in a cloud, none is thinned out."""
_MOST = 10_000
_FOLDS, _DOUBTFUL, _SELDOM, _BLOCK = 5, 0.1, 0.05, 4000


@dataclass(frozen=True, eq=False)
class Learning:
    """`start` with the answers at some points of the `sample`, in the order in which they came.

    Attributes:
        start: What the sources and any plots give.
        at: (n,) the answers' positions in the sample.
        classes: (n,) uint8, with `NO_CLASS` for a point that was skipped.
    """

    start: Auto
    sample: Sample
    at: Array
    classes: Array

    @cached_property
    def auto(self) -> Auto:
        auto = self._fitted(self.classes != NO_CLASS)
        if not len(self._answered):
            return auto
        auto = checked_for_sharing(auto, self._reference)
        return auto.updated(familiar=(*auto.familiar, auto.familiarity_with(self._reference)))

    @cached_property
    def scores(self) -> Array:
        """(K, N) at every point of the sample."""
        return _scores(self.auto, self.sample)

    @property
    def answer_counts(self) -> Array:
        """(K,) how many answers each class has."""
        return np.bincount(self.classes[self._answered], minlength=self.start.class_count)

    @property
    def shares(self) -> Array:
        """(K,) each class's share of the map."""
        mapped = self.scores[:, self.sample.drawn].argmax(axis=0)
        return np.bincount(mapped, minlength=self.start.class_count) / max(len(mapped), 1)

    def change(self, last: int) -> float | None:
        """The share of the map that the `last` answers changed; None without earlier ones."""
        if not 0 < last < len(self._answered):
            return None
        earlier = np.isin(np.arange(len(self.at)), self._answered[:-last])
        rows = np.flatnonzero(self.sample.drawn)[::4]
        before = _scores(self._fitted(earlier), self.sample.take(rows))
        return float(np.mean(before.argmax(axis=0) != self.scores[:, rows].argmax(axis=0)))

    def doubted(self) -> tuple[Array, Array, Array]:
        """The answers that the others make very unlikely, the least likely first; with the class
        that the others suggest at each, and their confidence in it."""
        rows, k = self._answered, self.start.class_count
        scores, fold = np.zeros((k, len(rows))), np.arange(len(rows)) % _FOLDS

        def held_out(number: int) -> None:
            auto = self._fitted(np.isin(np.arange(len(self.at)), rows[fold != number]))
            own = fold == number
            scores[:, own] = _scores(auto, self.sample.take(self.at[rows[own]]))

        map_threads(held_out, np.unique(fold))
        given = self.classes[rows]
        likelihood = scores[given, np.arange(len(rows))]
        is_known = np.bincount(given, minlength=k)[given] >= _FOLDS  # A new class is no error.
        # Asked points are close calls. Between classes that are seldom mistaken for each other,
        # it takes less to doubt an answer.
        suggested = scores.argmax(axis=0)
        pairs = suggested * k + given
        alike, others = (np.bincount(own)[own] - 1 for own in (pairs, suggested))
        limit = np.where(alike <= _SELDOM * others, 2 * _DOUBTFUL, _DOUBTFUL)
        found = np.flatnonzero((likelihood < limit) & (scores.max(axis=0) > 0.6) & is_known)
        found = found[np.argsort(likelihood[found])]
        return rows[found], suggested[found], scores[:, found].max(axis=0)

    @cached_property
    def _answered(self) -> Array:
        return np.flatnonzero(self.classes != NO_CLASS)

    @cached_property
    def _reference(self) -> Array:
        """The features of the random points of those clouds that have answers."""
        sample = self.sample
        rows = np.flatnonzero(
            sample.drawn & np.isin(sample.cloud, sample.cloud[self.at[self._answered]])
        )
        return sample.features[:, rows[:: len(rows) // 10_000 + 1] if len(rows) else self.at]

    def _fitted(self, kept: Array) -> Auto:
        if not kept.any():
            return self.start
        points, classes = self.sample.take(self.at[kept]), self.classes[kept]
        weights = _weights(points, classes, _PATCH * (self.start.voxel or 1))
        return with_answers(
            self.start, Examples(points.features, classes, weights), points.xyz, self._reference
        )


def second_look(doubted: Sequence[str]) -> str:
    more = [f"and {len(doubted) - 5} more"] * (len(doubted) > 5)
    return f"Worth a second look: {'; '.join([*doubted[:5], *more])}."


def thinned(xyz: Array, classes: Array, voxel: float) -> Array:
    """The rows of one cloud's answers that are learnt from: of a brushed patch, only some."""
    rows, size = np.arange(len(classes)), _PATCH * voxel
    while len(rows) > FEW_ANSWERS:
        if len(rows := thinned_patches(xyz, classes, size, each=2)) <= _MOST:
            break
        size *= 1.5
    return rows


def _weights(points: Sample, classes: Array, size: float) -> Array:
    """1 for an answer that stands alone. A brushed patch weighs far less than its points."""

    def company(size: float) -> Array:
        keys = cell_keys(points.xyz, size)
        keys[:, 2] += (points.cloud.astype(np.int64) << 8 | classes) << 32
        cells = Cells().add(keys)
        return np.bincount(cells)[cells]

    near, wide = company(size), company(8 * size)
    return 1 / (near * np.maximum(wide / near / 4, 1))


def _scores(auto: Auto, points: Sample) -> Array:
    blocks = (slice(first, first + _BLOCK) for first in range(0, max(len(points), 1), _BLOCK))
    return np.hstack(
        map_threads(lambda own: auto.scores(points.features[:, own], xyz=points.xyz[own]), blocks)
    )
