"""Deciding once for each group of alike points, and for single points only where that is unsure."""

import numpy as np

from ucrg.core.decision import Decision
from ucrg.core.points import Points
from ucrg.core.rule import Decider
from ucrg.geometry.thinning import Representatives


class Cascade:
    """A point takes its representative's decision, if that has the confidence `least`.

    A group is decided when one of its points is first asked about, so those of a margin never are.
    """

    def __init__(self, decide: Decider, groups: Representatives, least: float) -> None:
        self._decide, self._groups, self._least = decide, groups, least
        self._known = Decision.empty(len(groups) + 1, like=decide(groups.points.take(slice(0))))
        self._is_known = np.zeros(len(groups) + 1, bool)
        self._is_known[-1] = True  # For points that are in no group.

    def __call__(self, points: Points) -> Decision:
        numbers, is_representative = self._groups.find(points)
        wanted = np.zeros_like(self._is_known)
        wanted[numbers] = True
        if len(new := np.flatnonzero(wanted & ~self._is_known)):
            self._known.put(new, self._decide(self._groups.points.take(new)))
            self._is_known[new] = True
        decision = self._known.take(numbers)
        is_unsure = (decision.confidence < self._least) & ~is_representative
        if len(alone := np.flatnonzero(is_unsure | (numbers < 0))):
            decision.put(alone, self._decide(points.take(alone)))
        return decision
