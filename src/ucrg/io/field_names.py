"""Names for fields whose own are repeated, or are not allowed by other programs."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

from ucrg.core.names import shortened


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
