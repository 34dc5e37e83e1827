"""Features from what a scanner records beside position: intensity, returns and colour.

None depends on a scanner's units, and all are constant where a cloud lacks the fields.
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


def channels(attributes: Collection[Attribute], fields: Mapping[str, Array]) -> list[Array]:
    """Two (N,) values for each attribute, to be averaged over neighbourhoods."""
    found: list[Array] = []
    for attribute in attributes:
        own = [fields[name] for name in FIELDS[attribute]]
        if attribute == "intensity":
            found += [level := np.arcsinh(own[0]), level * level]
        elif attribute == "returns":
            is_missing = own[1] == 0  # Which must not look like a single return.
            found += [1.0 * (own[1] > 1) - is_missing, (own[0] > 0) & (own[0] < own[1])]
        else:
            total = np.maximum(np.abs(own).sum(axis=0), np.float32(1e-6))
            found += [(own[0] - own[1]) / total, (own[2] - own[1]) / total]
    return [values.astype(np.float32) for values in found]


def features(
    attributes: Collection[Attribute], fields: Mapping[str, Array], around: Surroundings, first: int
) -> list[Array]:
    """`feature_count` (N,) rows, where the `channels` are the values from `first` on."""
    own, rows = channels(attributes, fields), list[Array]()
    for number, attribute in enumerate(attributes):
        at = 2 * number
        near = around.means(_NEAR, first + at)[:2]
        if attribute == "intensity":  # Against that of the surroundings, since scanners differ.
            mean, square = around.means(_WIDEST, first + at)[:2]
            spread = np.sqrt(np.maximum(square - mean * mean, 0)) + np.float32(0.02)
            rows += [(own[at] - mean) / spread, (near[0] - mean) / spread]
        else:
            rows += [*own[at : at + 2], *near, *around.means(_WIDE, first + at)[:2]]
    return rows
