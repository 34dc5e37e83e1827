"""Telling files apart, naming the files that a job writes, and guessing at mistyped paths."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from ucrg.core.errors import UcrgError, listing

CLASSES_FILE = "classes.csv"

AnyPath = str | os.PathLike[str]
Identity = tuple[int, int] | str


def identity(path: Path) -> Identity:
    """Equal for two paths to one file, through links or not."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def distinct(paths: Iterable[Path]) -> list[Path]:
    first: dict[Identity, Path] = {}
    for path in paths:
        first.setdefault(identity(path), path)
    return list(first.values())


def output_names(clouds: Sequence[Path], suffix: str | None = None) -> list[Path]:
    """Each cloud's name, under as many of its folders as it takes to tell it from its namesakes."""
    parts = [_renamed(Path(os.path.abspath(cloud)), suffix).parts for cloud in clouds]  # noqa: PTH100
    depths = [1] * len(clouds)
    while True:
        names = [Path(*own[-depth:]) for own, depth in zip(parts, depths, strict=True)]
        uses = Counter(str(name).casefold() for name in names)
        repeated = [i for i, name in enumerate(names) if uses[str(name).casefold()] > 1]
        if not repeated:
            return names
        if not (deeper := [i for i in repeated if depths[i] < len(parts[i]) - 1]):
            raise UcrgError(
                f"{listing(clouds[i] for i in repeated)} would be written to one file. Rename one."
            )
        for i in deeper:
            depths[i] += 1


def output_paths(clouds: Sequence[Path], folder: Path, suffix: str | None) -> dict[Path, Path]:
    return dict(zip(clouds, (folder / name for name in output_names(clouds, suffix)), strict=True))


def _renamed(cloud: Path, suffix: str | None) -> Path:
    """What is written is never COPC, and readers refuse a plain LAZ that is named as one."""
    stem = re.sub(r"(?i)(?<=.)\.copc$", "", cloud.stem)
    return cloud.with_name(stem + (suffix or cloud.suffix))


def provenance_path(prediction: Path) -> Path:
    return prediction.with_suffix(".provenance.json")


def refuse_replacing_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    taken = {identity(path): path for path in inputs}
    for output in outputs:
        if identity(output) in taken:
            raise UcrgError(
                f"{output}: this output would replace the input {taken[identity(output)]}. "
                "Choose another place with -o."
            )


def nearest_name(path: Path) -> str:
    """A sentence that offers the existing name most like the first missing part of `path`."""
    missing = next((part for part in (*reversed(path.parents), path) if not part.exists()), None)
    if missing and not glob.has_magic(missing.name):
        with suppress(OSError):
            names = {other.name.casefold(): other.name for other in missing.parent.iterdir()}
            if nearest := get_close_matches(missing.name.casefold(), names, n=1):
                return f"Did you mean '{names[nearest[0]]}' for '{missing.name}'?"
    return "Check the path."
