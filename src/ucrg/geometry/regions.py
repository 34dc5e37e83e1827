"""Cutting a large cloud into boxes of about equal numbers of points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ucrg.core.arrays import Array

SAMPLED = 200_000
"""Points of a large cloud from which its regions are planned."""


@dataclass(frozen=True)
class _Cut:
    axis: int
    at: float
    below: "_Cut | int"
    above: "_Cut | int"


class Regions:
    """Boxes that tile all of space, planned from an even `sample` of a cloud's (n, 3) points."""

    def __init__(self, sample: Array, limit: float, narrowest: float = 0.0) -> None:
        """Each holds at most `limit` of the sample, unless that would make it under `narrowest`."""
        self.boxes: list[Array] = []
        """The (2, 3) corners of each; the outer ones are endless."""
        everything = np.array([[-np.inf] * 3, [np.inf] * 3])
        self._root = self._plan(sample, everything, max(limit, 1), narrowest)

    @property
    def count(self) -> int:
        return len(self.boxes)

    def _plan(self, sample: Array, box: Array, limit: float, narrowest: float) -> _Cut | int:
        if len(sample) > limit:
            low, high = np.quantile(sample, [0.05, 0.95], axis=0)
            axis, parts = int((high - low).argmax()), int(np.ceil(len(sample) / limit))
            at = float(np.quantile(sample[:, axis], parts // 2 / parts))
            below = sample[:, axis] < at
            if high[axis] - low[axis] > 2 * narrowest and below.any():
                lower, upper = box.copy(), box.copy()
                lower[1, axis] = upper[0, axis] = at
                halves = (sample[below], lower), (sample[~below], upper)
                return _Cut(axis, at, *(self._plan(*half, limit, narrowest) for half in halves))
        self.boxes.append(box)
        return self.count - 1

    def members(self, xyz: Array, margin: float = 0.0) -> Iterator[tuple[int, Array]]:
        """Each region that has points within `margin` of it, and their rows in rising order."""
        waiting = [(self._root, np.arange(len(xyz)))]
        while waiting:
            node, rows = waiting.pop()
            if isinstance(node, int):
                yield node, rows
                continue
            along = xyz[:, node.axis].take(rows)
            above, below = along >= node.at - margin, ~(along >= node.at + margin)
            sides = (node.above, above), (node.below, below)
            waiting += [(child, rows[side]) for child, side in sides if side.any()]

    def of(self, xyz: Array) -> Array:
        """(N,) the region of each point."""
        numbers = np.empty(len(xyz), np.int32)
        for region, rows in self.members(xyz):
            numbers[rows] = region
        return numbers


def within_boxes(xyz: Array, boxes: Sequence[Array] | Array, margin: float) -> Array:
    """(N,) whether each point lies within `margin` of a box, or any of several, seen from above."""
    corners = np.asarray(boxes)[..., :2].reshape(-1, 2, 2) + np.array([[-margin], [margin]])
    x, y, found = xyz[:, 0], xyz[:, 1], np.zeros(len(xyz), bool)
    for (west, south), (east, north) in corners:
        found |= (x >= west) & (x <= east) & (y >= south) & (y <= north)
    return found


def near(boxes: Sequence[Array] | Array, box: Array, margin: float) -> list[int]:
    """Which of `boxes` come within `margin` of `box`, seen from above."""
    corners, (low, high) = np.asarray(boxes)[:, :, :2], box[:, :2]
    touching = (corners[:, 0] <= high + margin) & (corners[:, 1] >= low - margin)
    return np.flatnonzero(touching.all(axis=1)).tolist()
