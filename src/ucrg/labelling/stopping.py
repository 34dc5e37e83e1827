"""Advice on when to stop answering."""

from collections.abc import Sequence

from ucrg.core.arrays import Array
from ucrg.core.errors import listing

_ENOUGH, _ENOUGH_OF_A_CLASS = 100, 5  # Answers. With fewer, a map may stand still by chance.
_SETTLED, _ROUND = 0.02, 25  # The share of the map that so many answers may change.
_PRESENT = 0.001  # A class with less of the map may not occur in the survey at all.


def stop_hint(
    last: int, change: float, classes: Sequence[str], answers: Array, shares: Array
) -> str:
    """Whether to go on.

    Args:
        change: The share of the map that the `last` answers changed.
        answers, shares: (K,) each class's number of answers, and its share of the map.
    """
    scarce = {
        name: share
        for name, count, share in zip(classes, answers, shares, strict=True)
        if count < _ENOUGH_OF_A_CLASS
    }
    if change >= _SETTLED * min(last / _ROUND, 1):
        advice = "More should still help."
    elif answers.sum() < _ENOUGH:
        advice = f"It is too early to stop: give at least {_ENOUGH}."
    elif mapped := [name for name, share in scarce.items() if share >= _PRESENT]:
        advice = f"Go on, since there are few answers for {listing(mapped)}."
    elif scarce:
        advice = (
            f"It has settled, but has next to no {listing([*scarce])}. "
            "If that is right, you can stop."
        )
    else:
        advice = "It has settled: you can stop."
    return f"The last {last:,} answers changed {change:.1%} of the map. {advice}"
