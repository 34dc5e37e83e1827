"""What every fitted method can do."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

from ucrg.core.arrays import Array
from ucrg.core.decision import Decision
from ucrg.core.points import Points
from ucrg.core.record import Record
from ucrg.core.rule import Decider
from ucrg.fusion.explanation import Account


class Fuser(Record):
    """A frozen rule that turns points into a decision. By default it ignores where they are."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Its numbers of sources and of classes."""

    @abstractmethod
    def decide(self, points: Points) -> Decision:
        """Labels, confidence and fused scores for a whole cloud."""

    @abstractmethod
    def explain(self, sources: Sequence[str]) -> Account: ...

    def label(self, points: Points) -> Array:
        """The labels alone, which some methods find faster."""
        return self.decide(points).labels

    def fused_scores(self, points: Points) -> Array:
        """The (N, K) scores alone, which some methods find faster."""
        return self.decide(points).scores

    @property
    def reach(self) -> float:
        return 0.0

    @property
    def voxel(self) -> float | None:
        return None

    @property
    def grain(self) -> float | None:
        return None

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields of a cloud that it reads, where the cloud has them."""
        return ()

    def prepare(self, context: Iterable[Points]) -> Decider:
        """As for any `LocalRule`."""
        return self.decide
