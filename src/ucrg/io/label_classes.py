"""What class a label file gives its points: by a word, by a code, or by its own name."""

import re
from pathlib import Path

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.legend import Legend
from ucrg.core.names import plain
from ucrg.io.text.dialect import Dialect, words_for_missing

SKIP = "skip"
SKIPPED, UNKNOWN = NO_CLASS + 1, NO_CLASS + 2
"""Beside class indices and `NO_CLASS`, what a label can mean."""

_NEVER_CLASSIFIED = (0, 1, NO_CLASS)
# What people, file managers and CloudCompare put after a name.
_ENDING = re.compile(r"(?i)(?:[\W_]+(?:segmented|extract|part|cloud|copy|picked|points)|[\W\d_])*")


def meaning_of_codes(codes: Array, legend: Legend, of_cloud: bool) -> Array:
    """(n,) int16. In the field `of_cloud`, codes for noise and for no class mean unlabelled."""
    unlabelled = (*legend.ignore, *(*_NEVER_CLASSIFIED, *legend.noise_codes) * of_cloud)
    meanings = legend.encode(codes)[0].astype(np.int16)
    rest = np.flatnonzero(meanings == NO_CLASS)
    meanings[rest[~np.isin(codes[rest], unlabelled) & ~np.isnan(codes[rest])]] = UNKNOWN
    return meanings


def meaning_of_cells(cells: Array, legend: Legend, dialect: Dialect, of_cloud: bool) -> Array:
    """(n,) int16, for cells that each hold a class's name, a code, `skip` or nothing."""
    words = {SKIP: SKIPPED} | {plain(name): index for index, name in enumerate(legend.names)}

    def meaning(cell: str) -> int:
        if (word := plain(cell.removeprefix("'"))) in words and not re.match(r"-\d", cell):
            return words[word]
        if dialect.is_number(cell) or Dialect().is_number(cell):
            code = np.array([float(cell.replace(",", "."))])
            return int(meaning_of_codes(code, legend, of_cloud)[0])
        return NO_CLASS if not cell or cell in words_for_missing() else UNKNOWN

    found = {cell: meaning(cell) for cell in set(cells)}
    return np.array([found[cell] for cell in cells], np.int16)


def class_called(name: str, legend: Legend) -> int | None:
    """The class that `name` is, but for a number or the like: wood, Wood 2, wood.segmented."""
    meanings = {SKIP: SKIPPED} | {plain(own): index for index, own in enumerate(legend.names)}
    for end in range(len(name), 0, -1):
        splits_number = name[end - 1].isdecimal() and name[end : end + 1].isdecimal()
        if plain(name[:end]) in meanings and not splits_number and _ENDING.fullmatch(name[end:]):
            return meanings[plain(name[:end])]
    return None


def class_mentioned(path: Path, legend: Legend) -> int | None:
    """The one class that is among the words of a file's name, as in tile_07_wood."""

    def words(name: str) -> str:
        return " ".join(["", *re.findall(r"[^\W\d_]+|\d+", name.casefold()), ""])

    found = [words(name) for name in legend.names if words(name) in words(path.stem)]
    longest = [own for own in found if not any(own != other and own in other for other in found)]
    return [*map(words, legend.names)].index(longest[0]) if len(longest) == 1 else None
