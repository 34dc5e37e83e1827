"""Any rule, with each point's height above ground added to its decisions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ucrg.core.arrays import has_position
from ucrg.core.decision import Decision
from ucrg.core.points import Points
from ucrg.core.rule import Decider, LocalRule


@dataclass(frozen=True)
class WithHeights:
    rule: LocalRule

    needs_height = True
    grain = None  # Every point has a height of its own.

    @property
    def reach(self) -> float:
        return self.rule.reach

    @property
    def voxel(self) -> float | None:
        return self.rule.voxel

    def prepare(self, context: Iterable[Points]) -> Decider:
        decide = self.rule.prepare(context)

        def with_heights(points: Points) -> Decision:
            assert points.height is not None
            known = np.where(has_position(points.coordinates), points.height, np.float32(np.nan))
            return replace(decide(points), height=known)

        return with_heights
