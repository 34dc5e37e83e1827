"""What the engine can run over a cloud: a fitted method, or a trained source."""

from collections.abc import Callable, Iterable
from typing import Protocol

from ucrg.core.decision import Decision
from ucrg.core.points import Points

Decider = Callable[[Points], Decision]


class LocalRule(Protocol):
    """Gives each point a decision that depends only on the points near it."""

    @property
    def reach(self) -> float:
        """Metres within which other points affect a point; 0 if none does."""

    @property
    def voxel(self) -> float | None:
        """The edge in metres of the finest voxels that it works on, if any."""

    @property
    def grain(self) -> float | None:
        """If it decides only for `Representatives`, their cubes' edge. They may be found early."""

    @property
    def needs_height(self) -> bool: ...

    def prepare(self, context: Iterable[Points]) -> Decider:
        """Take in the pieces of a cloud, and return what decides any batch of their points.

        The `context` must include every point within `reach` of those to be decided.
        """
