"""How a source was brought into line with a cloud, for the record."""

from typing import Literal

from ucrg.core.record import Record


class Matching(Record):
    """How a source was laid on a cloud. Lengths are metres."""

    by: Literal["own fields", "row", "verified row", "nearest point"]
    shift: tuple[float, float, float] | None = None
    reach: float | None = None

    def __str__(self) -> str:
        reach = f" within {self.reach:g} m" if self.reach else ""
        shift = ", shifted by ({:.3f}, {:.3f}, {:.3f})".format(*self.shift) if self.shift else ""
        return f"{self.by}{reach}{shift}"


class Alignment(Record):
    """How one source was read for one cloud."""

    file: str
    fields: tuple[str, ...]
    matching: Matching
    coverage: float
    """The share of the cloud's points at which the source makes a prediction."""


class AlignedCloud(Record):
    """A cloud, and how each source was read for it."""

    cloud: str
    points: int
    sources: dict[str, Alignment] = {}
