"""Recognising a training cloud, whatever its name, format or point order."""

from collections.abc import Sequence

import numpy as np

from ucrg.core.arrays import Array, finite
from ucrg.core.record import Record
from ucrg.geometry.voxels import position_hashes

_MARKS, _SHARED = 128, 0.1


class SeenCloud(Record):
    name: str
    points: int
    marks: tuple[int, ...]
    """The least few hashes of its points' positions, to the millimetre."""


class Fingerprinter:
    """Takes a cloud's points in any order, and then describes it."""

    def __init__(self) -> None:
        self._marks, self._count = np.empty(0, np.int64), 0

    def see(self, xyz: Array) -> None:
        hashes, self._count = position_hashes(finite(xyz)), self._count + len(xyz)
        if len(self._marks) == _MARKS:
            hashes = hashes[hashes < self._marks[-1]]
        self._marks = np.union1d(self._marks, hashes)[:_MARKS]

    def described(self, name: str) -> SeenCloud:
        return SeenCloud(name=name, points=self._count, marks=self._marks.tolist())


class TrainingCloudMatcher:
    """Takes a cloud's points, and says whether it shares a tenth of them with a `seen` cloud."""

    def __init__(self, seen: Sequence[SeenCloud]) -> None:
        self._seen = [cloud for cloud in seen if cloud.marks]
        self._highest = max((cloud.marks[-1] for cloud in self._seen), default=-1)
        self._low = [np.empty(0, np.int64)]

    def see(self, xyz: Array) -> None:
        hashes = position_hashes(finite(xyz))
        self._low.append(hashes[hashes <= self._highest])

    @property
    def match(self) -> str | None:
        low = np.unique(np.concatenate(self._low))
        for cloud in self._seen:
            own = low[low <= cloud.marks[-1]]
            shared = np.isin(own, cloud.marks).sum()
            if shared >= max(_SHARED * min(len(own), len(cloud.marks)), min(3, len(cloud.marks))):
                return cloud.name
        return None
