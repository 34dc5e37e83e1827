"""Names of fields and classes: matching them however a tool spelt them, and writing valid ones."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

from ucrg.core.errors import UcrgError, suggestion

CLASS_FIELD, CONFIDENCE_FIELD, STANDARD_FIELD = "ucrg_class", "ucrg_confidence", "classification"
HEIGHT_FIELD = "HeightAboveGround"  # As PDAL names it.
LONGEST_NAME = 32
_PREFIXES = re.compile(r"^(?:(?:scalar|prob)[\s_]+)+(?=\w)")
# Control codes other than the line end, marks that reverse text, and bytes that are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@lru_cache(4096)
def plain(name: str) -> str:
    """`name` without case, spaces, underscores, hyphens, or a `scalar_` or `prob_` prefix."""
    return re.sub(r"[\s_-]+", "", _PREFIXES.sub("", name.strip().casefold()))


def find(wanted: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is `wanted`: to the letter if possible, or else the first alike."""
    alike = [name for name in names if plain(name) == plain(wanted)]
    return wanted if wanted in alike else next(iter(alike), None)


def spellings(field: str) -> tuple[str, ...]:
    """The names that tools give to one of LAS's standard fields."""
    others = {"intensity": ("reflectance",), "red": ("r",), "green": ("g",), "blue": ("b",)}
    return field, *others.get(field, ())


def class_index(key: str, name: str, classes: Sequence[str]) -> int:
    """The position of the class that the user's `key` calls `name`."""
    if found := find(name, classes):
        return classes.index(found)
    raise UcrgError(f"{key}: '{name}' is not a class. {suggestion(name, classes)}")


def one_word(name: str) -> str:
    """`name` as a header that splits on spaces, commas or semicolons can hold it."""
    return re.sub(r"[\s,;|\"]+", "_", name)


def shortened(name: str, position: int) -> str:
    """`name` within the 32 bytes that LAS allows; if cut, its `position` keeps it distinct."""
    if len(name.encode()) <= LONGEST_NAME:
        return name
    tag = f"_{position}"
    return name.encode()[: LONGEST_NAME - len(tag)].decode(errors="ignore") + tag


def toml_key(name: str) -> str:
    """`name` as a study file must write it."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def distinct(
    names: Sequence[str], taken: Collection[str] = (), key: Callable[[str], str] = str
) -> list[str]:
    """A second `treeID` becomes `treeID_2`, as does a first if that name is `taken`."""
    used, given, out = {*map(key, taken)}, {*map(key, names)}, []
    for name in names:
        if key(name) in used:
            numbered = [shortened(f"{name}_{n}", n) for n in range(2, len(used | given) + 3)]
            name = next(new for new in numbered if key(new) not in used | given)
        used.add(key(name))
        out.append(name)
    return out


def portable(names: Sequence[str]) -> list[str]:
    """`names` as PDAL requires of PLY, PCD and text: a letter, then letters, digits and `_`."""
    return distinct([_portable(name) for name in names], key=str.lower)


def _portable(name: str) -> str:
    if not re.fullmatch(r"\w+", name, re.ASCII):
        unaccented = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        name = re.sub(r"\W+", "_", unaccented).strip("_")
    return name if name[:1].isalpha() else f"column_{name}"
