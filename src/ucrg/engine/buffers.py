"""Points that two clouds both hold, as tiles with buffers do. Each is scored once.

A shared point belongs to the cloud whose middle is nearest, since that one sees most around it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ucrg.core.arrays import Array
from ucrg.geometry.regions import near, within_boxes
from ucrg.geometry.voxels import position_hashes

_LEAST_OVERLAP = 0.1  # Metres. Tiles that only touch share no buffer.


@dataclass(frozen=True, eq=False)
class Overlap:
    """A cloud's (2, 2) `box`, and the `other` cloud's. The `first` of the two wins a tie."""

    other: Path
    box: Array
    other_box: Array
    first: bool

    def rows(self, xyz: Array, owned: bool) -> Array:
        """The points in both boxes that this cloud would own, or else those that it would not."""
        rows = np.flatnonzero(within_boxes(xyz, self.other_box, _LEAST_OVERLAP))
        own, other = (
            np.square(xyz[rows, :2] - box.mean(axis=0)).sum(axis=1)
            for box in (self.box, self.other_box)
        )
        return rows[(own <= other if self.first else own < other) == owned]


def find_overlaps(boxes: Mapping[Path, Array], tiled: bool) -> dict[Path, list[Overlap]]:
    """Unless they are `tiled`, clouds that lie on one another are taken for unrelated plots."""
    clouds, corners = list(boxes), np.array(list(boxes.values()))

    def is_buffered(one: Array, other: Array) -> bool:
        pairs = (one, other), (other, one)
        return tiled or not any(within_boxes(a.mean(axis=0)[None], b, 0)[0] for a, b in pairs)

    found = {
        cloud: [
            Overlap(clouds[j], box, corners[j], first=i < j)
            for j in near(corners, box, -_LEAST_OVERLAP)
            if j != i and is_buffered(box, corners[j])
        ]
        for i, (cloud, box) in enumerate(boxes.items())
    }
    return {cloud: overlaps for cloud, overlaps in found.items() if overlaps}


def owned_hashes(xyz: Array, overlaps: Sequence[Overlap]) -> Array:
    """The positions that a cloud claims from those that it overlaps, hashed and sorted."""
    rows = np.unique(np.concatenate([overlap.rows(xyz, owned=True) for overlap in overlaps]))
    return np.sort(position_hashes(xyz[rows]))


def in_buffer(xyz: Array, overlaps: Sequence[Overlap], claimed: Mapping[Path, Array]) -> Array:
    """(N,) whether each point is also another cloud's, by that cloud's `owned_hashes`."""
    found = np.zeros(len(xyz), bool)
    for overlap in overlaps:
        if len(theirs := claimed.get(overlap.other, np.empty(0))):
            rows = overlap.rows(xyz, owned=False)
            hashes = position_hashes(xyz[rows])
            found[rows] |= theirs.take(np.searchsorted(theirs, hashes), mode="clip") == hashes
    return found
