"""Points of a survey with their features: a random sample, and any others that have answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array, has_position
from ucrg.core.points import Points
from ucrg.fusion.auto.fuser import Auto
from ucrg.learn.features import Context

SAMPLED = 40_000
"""Points of a whole survey."""


@dataclass(frozen=True, eq=False)
class Sample:
    """N points.

    Attributes:
        cloud, row: (N,) the number of each one's cloud, and its row there.
        position: (N, 3) as its file has it.
        xyz: (N, 3) in metres, with z up.
        features: (F, N), which do not depend on any answer.
        drawn: (N,) whether it was drawn at random.
    """

    cloud: Array
    row: Array
    position: Array
    xyz: Array
    features: Array
    drawn: Array

    def __len__(self) -> int:
        return len(self.row)

    def take(self, rows: Array) -> "Sample":
        return Sample(
            **{name: own.take(rows, int(name == "features")) for name, own in vars(self).items()}
        )

    @staticmethod
    def join(parts: Sequence["Sample"]) -> "Sample":
        columns = {name: [vars(part)[name] for part in parts] for name in vars(parts[0])}
        return Sample(
            **{n: np.concatenate(own, int(n == "features")) for n, own in columns.items()}
        )

    @staticmethod
    def in_memory(auto: Auto, clouds: Sequence[Points]) -> "Sample":
        """Drawn from whole clouds that have their heights."""
        share, parts = SAMPLED / max(sum(map(len, clouds)), 1), []
        for number, cloud in enumerate(clouds):
            rows = drawn_rows(len(cloud), share)
            parts.append(Sample.at(auto, auto.context([cloud]), cloud, rows, number, drawn=True))
        return Sample.join(parts)

    @staticmethod
    def at(
        auto: Auto, context: Context | None, cloud: Points, rows: Array, number: int, drawn: bool
    ) -> "Sample":
        """Those of a cloud's `rows` that have a position."""
        points = cloud.take(rows := rows[has_position(cloud.coordinates[rows])])
        numbers, marks, xyz = (
            np.full(len(rows), number),
            np.full(len(rows), drawn),
            points.coordinates,
        )
        return Sample(numbers, rows, xyz, xyz, features_of(auto, context, points), marks)

    def find(self, cloud: Array, row: Array) -> Array:
        """Where these points are in the sample, or -1."""
        known, wanted = _keys(self.cloud, self.row), _keys(cloud, row)
        if not len(known):
            return np.full(len(wanted), -1)
        order = np.argsort(known, kind="stable")
        nearest = order.take(np.searchsorted(known, wanted, sorter=order), mode="clip")
        return np.where(known[nearest] == wanted, nearest, -1)


def features_of(auto: Auto, context: Context | None, points: Points) -> Array:
    if not len(points):
        return np.empty((auto.feature_count, 0), np.float32)
    return auto.features(points, context)


def _keys(cloud: Array, row: Array) -> Array:
    return np.asarray(cloud, np.int64) << 40 | np.asarray(row, np.int64)


def drawn_rows(count: int, share: float) -> Array:
    """That `share` of a cloud's rows in rising order, and at least a few. It is always the same."""
    size = min(count, max(round(share * count), 100))
    return np.sort(np.random.default_rng(count).choice(count, size, replace=False))
