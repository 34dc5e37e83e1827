"""The one palette: Paul Tol's "muted" colours, which stay apart under colour blindness."""

import re
from collections.abc import Sequence

from ucrg.core.groups import Groups

_MUTED = (
    *("#ddcc77", "#88ccee", "#882255", "#117733", "#332288"),
    *("#cc6677", "#44aa99", "#999933", "#aa4499"),
)
_CUSTOMARY = (
    "ground|terrain",
    "under|low|shrub",
    "wood|stem|trunk",
    "foli|lea[fv]|crown|high|canopy",
)
_GREYS = ("#8d939c", "#555b66", "#b3a89c")
FUSION, NEUTRAL, NO_PREDICTION = "#332288", "#c9ccd1", "#222222"
CORRECT = "#e3e6ec"
"""Of the points among which errors are shown."""
RAMP = ("#f4f6fb", "#88ccee", "#3f7fbf", "#332288")
"""From low to high, steadily darker."""


def colours(names: Sequence[str]) -> list[str]:
    """One for each name. Ground is sand and foliage green; past nine, darker and paler shades."""
    chosen: dict[str, str] = {}
    for pattern, colour in zip(_CUSTOMARY, _MUTED, strict=False):
        if fitting := [n for n in names if re.search(pattern, n.lower()) and n not in chosen]:
            chosen[fitting[0]] = colour
    free = [colour for colour in _MUTED if colour not in chosen.values()]
    free += [_between(c, shade, 0.45) for shade in ("#000000", "#ffffff") for c in _MUTED]
    others = iter(free * (len(names) // len(free) + 1))
    return [chosen.get(name) or next(others) for name in names]


def error_colours(names: Sequence[str]) -> list[str]:
    """Each class's colour, darkened until it has a contrast of 3 to 1 with `CORRECT`."""

    def darkened(colour: str) -> str:
        stands_out = _luminance(CORRECT) + 0.05 >= 3 * (_luminance(colour) + 0.05)
        return colour if stands_out else darkened(_between(colour, "#000000", 0.05))

    return [darkened(colour) for colour in colours(names)]


def source_colours(groups: Groups, classes: Sequence[str]) -> list[str]:
    """For each of a source's own classes. One that merges several takes none of their colours."""
    own, greys = colours(classes), iter(_GREYS * len(groups))
    return [own[group[0]] if len(group) == 1 else next(greys) for group in groups]


def _luminance(colour: str) -> float:
    channels = zip(bytes.fromhex(colour[1:]), (0.2126, 0.7152, 0.0722), strict=True)
    return sum(weight * ((value / 255 + 0.055) / 1.055) ** 2.4 for value, weight in channels)


def _between(one: str, other: str, share: float) -> str:
    pairs = zip(bytes.fromhex(one[1:]), bytes.fromhex(other[1:]), strict=True)
    return "#" + bytes(round(a + share * (b - a)) for a, b in pairs).hex()
