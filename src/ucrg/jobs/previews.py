"""Sampling a cloud for the report while it is being labelled."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ucrg.align.scan import Scan
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.decision import Decision
from ucrg.core.groups import Groups
from ucrg.core.labelled import LabelledPoints
from ucrg.core.preview import Preview, PreviewSampler, System
from ucrg.io.base import Chunk
from ucrg.io.units import Units


class PreviewMaker:
    def __init__(
        self,
        scan: Scan,
        classes: tuple[str, ...],
        sources: tuple[str, ...],
        partial: Mapping[str, Groups],
        limit: int,
    ) -> None:
        self._scan, self._sampler = scan, PreviewSampler(scan.file.count, len(classes), limit)
        none = np.empty(0, np.uint8)
        arrays = np.empty((0, 3)), none, np.empty(0, "f4"), np.empty((len(sources), 0), "u1"), none
        name, count, system = scan.file.path.name, scan.file.count, system_of(scan.units)
        self._held = Preview(name, count, system, classes, sources, *arrays, partial)

    def add(self, chunk: Chunk, decision: Decision, votes: Array, truth: Array | None) -> None:
        truth = np.full(len(chunk), NO_CLASS, np.uint8) if truth is None else truth
        # By true class where there is one, so that a rare class which was missed still shows.
        staying, rows = self._sampler.offer(np.where(truth == NO_CLASS, decision.labels, truth))
        old, xyz = self._held.take(staying), self._scan.xyz_at(chunk, rows)
        assert old.reference is not None
        self._held = replace(
            old,
            xyz=np.vstack([old.xyz, xyz]),
            labels=np.append(old.labels, decision.labels[rows]),
            confidence=np.append(old.confidence, decision.confidence[rows]),
            votes=np.hstack([old.votes, votes[:, rows]]),
            reference=np.append(old.reference, truth[rows]),
        )

    @property
    def preview(self) -> Preview:
        return self._held.located()


def preview_of(
    name: str,
    cloud: LabelledPoints,
    units: Units,
    decision: Decision,
    classes: tuple[str, ...],
    limit: int,
) -> Preview:
    """For a labelled cloud that is in memory."""
    points = cloud.points
    assert points.xyz is not None
    arrays = points.xyz, decision.labels, decision.confidence, points.votes, cloud.labels
    _, rows = PreviewSampler(len(points), len(classes), limit).offer(cloud.labels)
    count, system = len(points), system_of(units)
    whole = Preview(name, count, system, classes, points.sources, *arrays, cloud.partial)
    return whole.take(rows).located()


def system_of(units: Units) -> System:
    matrix = np.linalg.inv(units.in_metres(np.eye(3))).T
    decimals = np.ceil(2.99 - np.log10(np.abs(matrix).max(axis=1))).clip(0).astype(int)
    unit = str(replace(units, up="z"))
    if units.vertical != units.horizontal:
        unit += f"; height in {Units(units.vertical, units.vertical)}"
    return System(unit, tuple(map(tuple, matrix.tolist())), tuple(decimals.tolist()))
