"""Points with their reference labels: the only evidence that a method may learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array, has_position
from ucrg.core.confusion import Confusion
from ucrg.core.groups import Groups, every_class, first_classes
from ucrg.core.kernels import kernel, map_threads
from ucrg.core.points import Points


@dataclass(frozen=True, eq=False)
class LabelledPoints:
    """Points with their reference labels.

    Attributes:
        labels: (N,) uint8 class indices; `NO_CLASS` for points that count nowhere.
        plots: (N,) int32, the number of each point's plot, from 0.
        groups: Each source's own classes.
    """

    points: Points
    labels: Array
    plots: Array
    class_count: int
    groups: tuple[Groups, ...]

    @staticmethod
    def of_plot(
        points: Points, labels: Array, class_count: int = 0, groups: Sequence[Groups | None] = ()
    ) -> "LabelledPoints":
        """By default the sources give the number of classes, and each knows all of them."""
        k = class_count or points.class_count
        stated = tuple(own or every_class(k) for own in groups or [None] * len(points.sources))
        return LabelledPoints(points, labels, np.zeros(len(points), np.int32), k, stated)

    @staticmethod
    def join(parts: Sequence["LabelledPoints"]) -> "LabelledPoints":
        """The `parts` as one calibration, their plots kept apart."""
        firsts = np.cumsum([0] + [part.plot_count for part in parts[:-1]]).tolist()
        return LabelledPoints(
            Points.join([part.points for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.plots + first for part, first in zip(parts, firsts, strict=True)]),
            parts[0].class_count,
            parts[0].groups,
        )

    @cached_property
    def plot_count(self) -> int:
        return int(self.plots.max(initial=0)) + 1

    def rows_by_plot(self) -> list[Array]:
        """The rows of each plot that has any."""
        order = np.argsort(self.plots, kind="stable")
        return [rows for rows in np.split(order, np.bincount(self.plots).cumsum()) if len(rows)]

    def take(self, rows: Array) -> "LabelledPoints":
        points, labels = self.points.take(rows), self.labels[rows]
        return replace(self, points=points, labels=labels, plots=self.plots[rows])

    @property
    def partial(self) -> dict[str, Groups]:
        """The sources that merge or lack some classes."""
        named = zip(self.points.sources, self.groups, strict=True)
        return {name: own for name, own in named if len(own) < self.class_count}

    def labels_for(self, source: int) -> Array:
        """(N,) the votes that would be right for a source; none for a class that it lacks."""
        own = self.groups[source]
        return self.labels if len(own) == self.class_count else first_classes(own)[self.labels]

    def labelled(self) -> "LabelledPoints":
        """Without the points that count nowhere."""
        rows = np.flatnonzero(self.labels != NO_CLASS)
        return self if len(rows) == len(self.labels) else self.take(rows)

    def located(self) -> "LabelledPoints":
        """Without the points whose coordinates are NaN."""
        if self.points.xyz is None or np.isfinite(self.points.xyz).all():
            return self
        return self.take(np.flatnonzero(has_position(self.points.xyz)))

    def confusion(self, predicted: Array) -> Confusion:
        """How the (N,) `predicted` class indices compare with the labels."""
        return Confusion.count(self.labels, predicted, self.class_count)

    def source_confusions(self) -> list[Confusion]:
        """Each source's confusion matrix (Eq. 7), on its own classes."""
        votes, k = self.points.votes, self.class_count
        return map_threads(
            lambda s: Confusion.count(self.labels_for(s), votes[s], k), range(len(votes))
        )

    def sample(self, share: float, seed: int) -> Array:
        """(N,) mask of `share` of each class in each plot, rounded up, drawn at random."""
        sizes = np.zeros((self.plot_count, NO_CLASS + 1), np.int64)
        _count_strata(self.plots, self.labels, sizes)
        wanted = np.ceil(share * sizes - 1e-9).astype(np.int64)
        wanted[:, NO_CLASS] = 0
        draws = np.random.default_rng(seed).random(len(self.labels))
        return _draw(self.plots, self.labels, sizes, wanted, draws)

    def split(self, seed: int) -> tuple["LabelledPoints", "LabelledPoints"]:
        """The fitting and the selection half (section 3.2). Odd points go to fitting."""
        fitting = self.sample(0.5, seed)
        return self.keeping(fitting), self.keeping(~fitting)

    def keeping(self, mask: Array) -> "LabelledPoints":
        """The same points, with labels only where `mask` is set."""
        return replace(self, labels=np.where(mask, self.labels, np.uint8(NO_CLASS)))


@kernel
def _count_strata(plots: Array, labels: Array, sizes: Array) -> None:
    for i in range(len(labels)):
        sizes[plots[i], labels[i]] += 1


@kernel
def _draw(plots: Array, labels: Array, left: Array, wanted: Array, draws: Array) -> Array:
    """Take each point with probability wanted / left: exact counts, every subset as likely."""
    taken = np.empty(len(labels), np.bool_)
    for i in range(len(labels)):
        stratum = plots[i], labels[i]
        taken[i] = draws[i] * left[stratum] < wanted[stratum]
        wanted[stratum] -= taken[i]
        left[stratum] -= 1
    return taken
