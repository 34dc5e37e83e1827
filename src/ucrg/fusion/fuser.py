"""What every fitted method can do."""

from abc import abstractmethod
from collections.abc import Callable, Iterable

from ucrg.core.arrays import Array
from ucrg.core.decision import Decision
from ucrg.core.pool import Pool
from ucrg.core.record import Record
from ucrg.fusion.reliability import Reliability

Decider = Callable[[Pool], Decision]


class Fuser(Record):
    """A frozen rule that turns any pool into a decision."""

    reliability: Reliability

    @abstractmethod
    def decide(self, pool: Pool) -> Decision:
        """Labels, confidence and fused scores for every point of `pool`."""

    def label(self, pool: Pool) -> Array:
        """The labels alone, which some methods find faster."""
        return self.decide(pool).labels

    @property
    def weights(self) -> Array | None:
        """(M, K) weights where no source abstains, if the method has any."""
        return None

    @property
    def reach(self) -> float:
        """Metres within which other points affect a point's label; 0 if none does."""
        return 0.0

    @property
    def voxel(self) -> float | None:
        """The edge in metres of the finest voxels that it works on, if any."""
        return None

    def prepare(self, pools: Iterable[Pool]) -> Decider:
        """A `decide` for any part of a cloud that is given in pieces, as `pools`.

        The pools must include every point within `reach` of those to be decided.
        """
        return self.decide
