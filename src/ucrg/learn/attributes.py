"""Features from what a scanner records beside position: intensity, returns and colour.

None depends on a scanner's units, and all are constant at a point that lacks the fields, which
are zero there.
"""

from collections.abc import Collection, Mapping
from typing import Literal

import numpy as np

from ucrg.core.arrays import Array, every_nth
from ucrg.geometry.features import Surroundings

Attribute = Literal["intensity", "returns", "colour"]
FIELDS: Mapping[Attribute, tuple[str, ...]] = {
    "intensity": ("intensity",),
    "returns": ("return_number", "number_of_returns"),
    "colour": ("red", "green", "blue"),
}
ALL_FIELDS = tuple(name for names in FIELDS.values() for name in names)
_FEWEST_VALUES = {"intensity": 20, "returns": 2, "colour": 20}  # Fewer may be painted classes.
_NEAR, _WIDE, _WIDEST = 0, 2, 4  # Levels.


def recorded(fields: Mapping[str, Array]) -> tuple[Attribute, ...]:
    """The attributes that vary among these points as measured ones do."""
    return tuple(
        attribute
        for attribute, names in FIELDS.items()
        if all(name in fields for name in names)
        and len(np.unique(every_nth(fields[names[-1]], 50_000))) >= _FEWEST_VALUES[attribute]
    )


def feature_count(attributes: Collection[Attribute]) -> int:
    return len(are_local(attributes))


def are_local(attributes: Collection[Attribute]) -> list[bool]:
    """For each of the `features`, whether it can differ much between neighbours."""
    return [row < 4 for own in attributes for row in range(2 if own == "intensity" else 6)]


def channel_count(attributes: Collection[Attribute]) -> int:
    return sum(3 if attribute == "intensity" else 2 for attribute in attributes)


def channels(attributes: Collection[Attribute], fields: Mapping[str, Array]) -> list[Array]:
    """`channel_count` (N,) values, to be averaged over neighbourhoods."""
    return [values for attribute in attributes for values in _channels(attribute, fields)]


def features(
    attributes: Collection[Attribute], fields: Mapping[str, Array], around: Surroundings, first: int
) -> list[Array]:
    """`feature_count` (N,) rows, where the `channels` are the values from `first` on."""
    rows = list[Array]()
    for attribute in attributes:
        own = _channels(attribute, fields)
        if attribute == "intensity":
            found, if_missing = _relative(own[0], around, first), [own[0]] * 2
        else:
            means = [*around.means(_NEAR, first, 2), *around.means(_WIDE, first, 2)]
            found, if_missing = [*own, *means], own * 3
        has = np.any([fields[name] for name in FIELDS[attribute]], axis=0)
        rows += found if has.all() else [*np.where(has, found, if_missing)]
        first += len(own)
    return rows


def _relative(level: Array, around: Surroundings, first: int) -> list[Array]:
    """A point's intensity and its nearest's, against their surroundings', since scanners differ."""
    near, wide = around.means(_NEAR, first, 3), around.means(_WIDEST, first, 3)
    (close, _), (mean, square) = (own[:2] / (own[2] + np.float32(1e-9)) for own in (near, wide))
    spread = np.sqrt(np.maximum(square - mean * mean, 0)) + np.float32(0.02)
    return [(level - mean) / spread, (close - mean) / spread]


def _channels(attribute: Attribute, fields: Mapping[str, Array]) -> list[Array]:
    own = [fields[name] for name in FIELDS[attribute]]
    if attribute == "intensity":
        found = [level := np.arcsinh(own[0]), level * level, own[0] != 0]  # The last: has any.
    elif attribute == "returns":
        is_missing = own[1] == 0  # Which must not look like a single return.
        found = [1.0 * (own[1] > 1) - is_missing, (own[0] > 0) & (own[0] < own[1])]
    else:
        total = np.maximum(np.abs(own).sum(axis=0), np.float32(1e-6))
        found = [(own[0] - own[1]) / total, (own[2] - own[1]) / total]
    return [values.astype(np.float32) for values in found]
