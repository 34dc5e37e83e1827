"""What is done to each cloud, and one cloud's share of that."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ucrg.align.inputs import CloudInput
from ucrg.align.reader import CloudReader
from ucrg.core.arrays import Array
from ucrg.core.progress import SILENT
from ucrg.core.rule import LocalRule
from ucrg.engine.buffers import Overlap
from ucrg.engine.ledger import digest
from ucrg.engine.tiles import Margin, read_margin
from ucrg.io.npy import PARSING_HEADER


class Job(ABC):
    """A rule, and how a cloud is opened for it. It is sent to workers, so it holds no open file."""

    @property
    @abstractmethod
    def rule(self) -> LocalRule: ...

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Of the model and the settings."""

    @abstractmethod
    def open(self, cloud: CloudInput) -> CloudReader:
        """This finds the faults that headers can show."""

    def may_score(self, reader: CloudReader) -> bool:
        return False


@dataclass(frozen=True)
class Task:
    """One cloud of a survey, with what its neighbours have saved for it in `scratch`.

    Attributes:
        inputs: A digest of all that its result depends on.
        footprint: In a tiled survey, the (P, 2, 2) boxes that the tile covers.
        neighbours: The footprint of each tile that is near enough to affect this one.
        overlaps: Where it may share points with other clouds that are scored.
        advance: Is told of points as they are done.
    """

    cloud: CloudInput
    scratch: Path
    inputs: str = ""
    footprint: Array | None = None
    neighbours: Mapping[Path, Array] = field(default_factory=dict)
    overlaps: Sequence[Overlap] = ()
    advance: Callable[[int], None] = SILENT.advance

    def scratch_file(self, cloud: Path, suffix: str) -> Path:
        return self.scratch / f"{digest(str(cloud))}.{suffix}"

    def margin(self, reach: float) -> Margin:
        if self.footprint is None:
            return Margin()
        edges = [self.scratch_file(cloud, "edge") for cloud in self.neighbours]
        return read_margin(edges, self.footprint, reach)

    def claimed(self) -> dict[Path, Array]:
        """The positions that each overlapping cloud scores itself. One that failed has none."""
        files = {o.other: self.scratch_file(o.other, "npy") for o in self.overlaps}
        with PARSING_HEADER:
            return {cloud: np.load(file) for cloud, file in files.items() if file.exists()}
