"""Names of fields and classes, which match however a tool has dressed them."""

import re
from collections.abc import Iterable

_PREFIXES = re.compile(r"^(?:(?:scalar|prob)[\s_]+)+(?=\w)")


def plain(name: str) -> str:
    """`name` without case, spaces, underscores, hyphens, or a `scalar_` or `prob_` prefix."""
    return re.sub(r"[\s_-]+", "", _PREFIXES.sub("", name.strip().casefold()))


def find(wanted: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is `wanted`: to the letter if there is one, or else the first alike."""
    alike = [name for name in names if plain(name) == plain(wanted)]
    return wanted if wanted in alike else next(iter(alike), None)
