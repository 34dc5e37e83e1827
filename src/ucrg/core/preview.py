"""A sample of a labelled cloud, small enough to draw."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array, has_position
from ucrg.core.groups import Groups, every_class, first_classes


@dataclass(frozen=True)
class System:
    """The way back from metres with z up to a file's own coordinates.

    Attributes:
        from_metres: A 3 × 3 matrix, with a row for each of the file's axes.
        decimals: For each of them, those that show a millimetre.
    """

    unit: str
    from_metres: tuple[tuple[float, ...], ...]
    decimals: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Preview:
    """Of a cloud of `points` points: (n, 3) `xyz` in metres, and what was decided there.

    `votes` is (M, n). `reference` is None unless the cloud was scored.
    """

    name: str
    points: int
    system: System
    classes: tuple[str, ...]
    sources: tuple[str, ...]
    xyz: Array
    labels: Array
    confidence: Array
    votes: Array
    reference: Array | None
    partial: Mapping[str, Groups]

    @property
    def groups(self) -> list[Groups]:
        """Each source's own classes."""
        return [self.partial.get(name) or every_class(len(self.classes)) for name in self.sources]

    @property
    def dissent(self) -> Array:
        """(n,) the share of the sources that contradict the label, of those that could."""
        differing, able = np.zeros((2, len(self.labels)))
        for votes, groups in zip(self.votes, self.groups, strict=True):
            agreeing = first_classes(groups)[self.labels]
            able += (own := (votes != NO_CLASS) & (agreeing != NO_CLASS))
            differing += own & (votes != agreeing)
        return differing / np.maximum(able, 1)

    def take(self, rows: Array) -> "Preview":
        reference = None if self.reference is None else self.reference[rows]
        arrays = {name: getattr(self, name)[rows] for name in ("xyz", "labels", "confidence")}
        return replace(self, **arrays, votes=self.votes[:, rows], reference=reference)

    def located(self) -> "Preview":
        """Without the points that have no position."""
        return self.take(np.flatnonzero(has_position(self.xyz)))


class PreviewSampler:
    """Picks about `limit` of a stream's points, evenly, and more of any class that would be rare.

    Every point has a fixed pseudo-random rank. Those below the even cut-off are kept, and so are
    each class's lowest few, so the memory held does not grow with the cloud.
    """

    def __init__(self, count: int, class_count: int, limit: int) -> None:
        self._even = min(0.8 * limit / max(count, 1), 1.0)
        self._quota = limit // (5 * class_count)
        self._cut_offs = np.ones(NO_CLASS + 1, np.float32)
        self._random = np.random.default_rng(0)
        self._ranks, self._classes = np.empty(0, np.float32), np.empty(0, np.uint8)

    def offer(self, classes: Array) -> tuple[Array, Array]:
        """Which of the points already held stay, and which rows of these join them."""
        ranks = self._random.random(len(classes), np.float32)
        rows = np.flatnonzero(ranks < self._cut_offs.take(classes))
        held = len(self._ranks)
        ranks, classes = (
            np.append(self._ranks, ranks[rows]),
            np.append(self._classes, classes[rows]),
        )
        sizes = np.bincount(classes, minlength=1)
        for c in np.flatnonzero(
            (sizes > self._quota) & (self._cut_offs[: len(sizes)] > self._even)
        ):
            lowest = np.partition(ranks[classes == c], self._quota)[self._quota]
            self._cut_offs[c] = max(lowest, self._even)
        kept = ranks < self._cut_offs.take(classes)
        self._ranks, self._classes = ranks[kept], classes[kept]
        return np.flatnonzero(kept[:held]), rows[kept[held:]]
