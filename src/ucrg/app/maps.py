"""The current map of any place, worked out from the stored points around it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from threading import Lock

import numpy as np

from ucrg.app.answer_file import Place
from ucrg.app.surroundings import Ball, Surroundings, with_fields
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.kernels import map_threads
from ucrg.core.points import Points
from ucrg.fusion.auto.fuser import Auto
from ucrg.jobs.describing import auto_of
from ucrg.labelling.sample import Sample, features_of
from ucrg.learn.features import Context
from ucrg.model.model import Model

_MOST_CONTEXT = 2_000_000  # Points.
_BLOCK = 8000


class Maps:
    """Features do not depend on the answers, so those of the last few views are kept."""

    def __init__(self, surroundings: Surroundings, start: Model) -> None:
        self._surroundings, self._fusion, self._start = surroundings, start.fusion, auto_of(start)
        self._features, self._lock = lru_cache(4)(self._find_features), Lock()

    def of(self, ball: Ball, auto: Auto) -> tuple[Array, Array]:
        """(n,) the class of each of the ball's points, and how unsure that is, from 0 to 1."""
        with self._lock:
            blocks = self._features(ball)

        def decide(block: tuple[Points, Array]) -> tuple[Array, Array]:
            points, features = block
            classes, unsure = decided(auto.scores(features, xyz=points.coordinates))
            if points.sources:
                classes[(points.votes == NO_CLASS).all(axis=0)] = NO_CLASS
            return classes, unsure

        classes, unsure = zip(*map_threads(decide, blocks), strict=True)
        return np.concatenate(classes), np.concatenate(unsure)

    def described(self, places: Sequence[Place]) -> Iterator[Sample]:
        """The point at each place with its features. Those near one another share a context."""
        surroundings, context, covered = self._surroundings, None, None
        for place in places:
            xyz = surroundings.in_metres(place.cloud, place.position)
            cloud, row, point = surroundings.nearest(place.cloud, xyz)
            if np.linalg.norm(point.coordinates - xyz) > 1e-3:
                continue  # What the label means is left to the usual matching.
            if not (covered and covered.holds(cloud, xyz)):
                covered = Ball(cloud, tuple(xyz.tolist()), self._reach / 2, 0)
                context = self._context(covered)
            features = features_of(self._start, context, self._as_read(point))
            position = surroundings.in_file(cloud, point.coordinates[0])[None]
            known = np.array([cloud]), np.array([row]), position, point.coordinates
            yield Sample(*known, features, np.zeros(1, bool))

    @property
    def _reach(self) -> float:
        """Features reach as far along each axis, so a ball must hold that cube."""
        return 3**0.5 * (self._start.scales.reach if self._start.scales else 0)

    def _find_features(self, ball: Ball) -> list[tuple[Points, Array]]:
        context, points = self._context(ball), self._as_read(self._surroundings.points(ball))
        return map_threads(
            lambda block: (block, features_of(self._start, context, block)), points.batches(_BLOCK)
        )

    def _context(self, ball: Ball) -> Context | None:
        around = replace(ball, radius=ball.radius + self._reach, limit=_MOST_CONTEXT)
        return self._start.context([self._as_read(self._surroundings.points(around))])

    def _as_read(self, points: Points) -> Points:
        return self._fusion.tempered(with_fields(points, self._fusion.fields))


def decided(scores: Array) -> tuple[Array, Array]:
    """From (K, n) scores: the top class, and the runner-up's score as a share of the top one."""
    second, first = np.sort(scores, axis=0)[-2:]
    return scores.argmax(axis=0).astype(np.uint8), second / np.maximum(first, 1e-9)
