"""What every fitted method can do."""

from abc import abstractmethod
from collections.abc import Iterable

from ucrg.core.arrays import Array
from ucrg.core.decision import Decision
from ucrg.core.points import Points
from ucrg.core.record import Record
from ucrg.core.rule import Decider
from ucrg.fusion.reliability import Reliability


class Fuser(Record):
    """A frozen rule that turns any pool into a decision."""

    reliability: Reliability

    @abstractmethod
    def decide(self, points: Points) -> Decision:
        """Labels, confidence and fused scores for every point of `points`."""

    def label(self, points: Points) -> Array:
        """The labels alone, which some methods find faster."""
        return self.decide(points).labels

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

    def prepare(self, context: Iterable[Points]) -> Decider:
        """As `LocalRule.prepare`."""
        return self.decide
