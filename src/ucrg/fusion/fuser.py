"""What every fitted method can do."""

from abc import abstractmethod

from ucrg.core.arrays import Array
from ucrg.core.decision import Decision
from ucrg.core.pool import Pool
from ucrg.core.record import Record
from ucrg.fusion.reliability import Reliability


class Fuser(Record):
    """A frozen rule that turns any pool into a decision."""

    reliability: Reliability

    @abstractmethod
    def decide(self, pool: Pool) -> Decision:
        """Labels, confidence and fused scores for every point of `pool`."""

    def label(self, pool: Pool) -> Array:
        """The labels alone, which some methods find faster."""
        return self.decide(pool).labels
