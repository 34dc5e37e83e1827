"""The names by which label files tell clouds apart."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ucrg.io.paths import output_names


def cloud_names(paths: Sequence[Path]) -> list[str]:
    """Each cloud's file name without its suffix; with folders or the suffix where names repeat."""
    uses = Counter(path.stem.casefold() for path in paths)
    return [
        path.stem if uses[path.stem.casefold()] == 1 else name
        for path, name in zip(paths, _long_names(paths), strict=True)
    ]


def _long_names(paths: Sequence[Path]) -> Iterator[str]:
    lookup = CloudLookup(paths)
    for path, name in zip(paths, output_names(paths), strict=True):
        name = name.with_name(path.name)
        bare = name.with_suffix("").as_posix()
        yield bare if len(lookup.called(bare)) == 1 else name.as_posix()


class CloudLookup:
    """Finds clouds by name: in any letter case, with or without suffix and folders."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: dict[str, list[int]] = defaultdict(list)
        for index, path in enumerate(paths):
            *folders, name = Path(os.path.abspath(path)).as_posix().casefold().split("/")  # noqa: PTH100
            stem = path.stem.casefold()
            for own in {name, stem, stem.removesuffix(".copc")}:
                for first in range(len(folders) + 1):
                    self._exact["/".join([*folders[first:], own])].append(index)
            self._loose[_loosely(stem)].append(index)

    def called(self, name: str) -> list[int]:
        """The indices of the clouds that `name` could mean."""
        name = name.replace("\\", "/").casefold()
        last = name.rpartition("/")[2]
        found = self._exact.get(name) or self._loose.get(_loosely(last))
        return found or self._loose.get(_loosely(last.rpartition(".")[0]), [])


def _loosely(name: str) -> str:
    """A spreadsheet saves the name 007 as 7."""
    return name.lstrip("0") or name[:1] if name.isdecimal() else name
