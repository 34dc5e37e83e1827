"""Finding the files that a study names, and naming the files that a job writes."""

import csv
import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ucrg.core.errors import UcrgError, listing
from ucrg.io.formats import CLOUD_SUFFIXES, TEXT

AnyPath = str | os.PathLike[str]
Identity = tuple[int, int] | str


def resolve(base: Path, written: str) -> Path:
    """A path as a study writes it, perhaps on Windows."""
    return base / Path(written.replace("\\", "/")).expanduser()


def identity(path: Path) -> Identity:
    """Equal for two paths to one file, through links or not."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def clouds_in(folder: Path) -> list[Path]:
    """The clouds in `folder`. Text files beside binary clouds are taken for notes."""
    clouds = [path for path in _files_in(folder) if path.suffix.lower() in CLOUD_SUFFIXES]
    return [path for path in clouds if path.suffix.lower() not in TEXT] or clouds


def _files_in(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_file() and not p.name.startswith("."))


def files_matching(base: Path, written: str) -> list[Path]:
    """Every file in a folder or under a glob, whatever its format."""
    if (path := resolve(base, written)).is_dir():
        return _files_in(path)
    pattern = str(resolve(Path(), written))
    found = (base / name for name in glob.glob(pattern, root_dir=base, recursive=True))  # noqa: PTH207
    return sorted(path for path in found if path.is_file())


def expand(base: Path, written: str) -> list[Path]:
    """The files that a name, a folder or a glob stands for. A missing file stands for itself."""
    path = resolve(base, written)
    if path.is_dir():
        return clouds_in(path)
    if path.exists() or not glob.has_magic(written):
        return [path]
    return [p for p in files_matching(base, written) if p.suffix.lower() in CLOUD_SUFFIXES]


def clouds_named(names: Iterable[AnyPath]) -> list[Path]:
    """The clouds that files, folders or globs on a command line stand for."""
    found = {os.fspath(name): expand(Path(), os.fspath(name)) for name in names}
    if empty := [name for name, clouds in found.items() if not clouds]:
        raise UcrgError(f"no cloud matches '{empty[0]}'. Check the path.")
    return distinct(cloud for clouds in found.values() for cloud in clouds)


def distinct(paths: Iterable[Path]) -> list[Path]:
    first: dict[Identity, Path] = {}
    for path in paths:
        first.setdefault(identity(path), path)
    return list(first.values())


def read_split(path: Path) -> dict[str, list[Path]]:
    """FOR-instance's split file: `dev` (or `train`) plots calibrate, `test` plots are the query.

    It lists sites that the download lacks, so rows whose folder is absent are passed over.
    """
    try:
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise UcrgError(f"{path}: cannot be opened ({error.strerror}). Check split.") from None
    tables = [[[c.strip() for c in row] for row in csv.reader(lines, delimiter=d)] for d in ",;\t|"]
    for rows in tables:
        for number, header in enumerate([cell.lower() for cell in row] for row in rows):
            if {"path", "split"} <= {*header}:
                return _roles(
                    path, [dict(zip(header, r, strict=False)) for r in rows[number + 1 :]]
                )
    raise UcrgError(f"{path}: expected a table with the columns path and split. Check split.")


def _roles(path: Path, rows: list[dict[str, str]]) -> dict[str, list[Path]]:
    roles = {"dev": "calibration", "train": "calibration", "val": "calibration", "test": "query"}
    found: dict[str, list[Path]] = {"calibration": [], "query": []}
    for row in rows:
        if not row.get("path"):
            continue
        if (split := row.get("split", "").lower()) not in roles:
            raise UcrgError(f"{path}: {row['path']} has the split '{split}', expected dev or test.")
        if (cloud := resolve(path.parent, row["path"])).parent.is_dir():
            found[roles[split]].append(cloud)
    return found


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
