"""Finding the files that a study names, by path, folder, glob, template or split file."""

import csv
import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ucrg.core.errors import UcrgError
from ucrg.io.formats import CLOUD_SUFFIXES, SOURCE_SUFFIXES, TEXT
from ucrg.io.labels import PAGE_FILE, USED_FILE
from ucrg.io.paths import CLASSES_FILE, AnyPath, distinct


def resolve(base: Path, written: str) -> Path:
    """A path as a study writes it, perhaps on Windows."""
    return base / Path(written.replace("\\", "/")).expanduser()


def clouds_in(folder: Path) -> list[Path]:
    """The clouds in `folder`. Text files beside binary clouds are taken for notes."""
    clouds = [path for path in _files_in(folder) if path.suffix.lower() in CLOUD_SUFFIXES]
    if (folder / "summary.json").exists():  # ucrg's own output, whose tables are no clouds.
        clouds = [path for path in clouds if path.name not in (CLASSES_FILE, USED_FILE)]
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


def label_files_in(base: Path, written: str) -> list[Path]:
    """The label files that a name, a folder or a glob stands for, with round2 before round10."""
    path = resolve(base, written)
    if not path.is_dir() and (path.exists() or not glob.has_magic(written)):
        return [path]

    def order(file: Path) -> tuple[bool, list[int | str]]:
        pieces = re.split(r"(\d+)", file.with_suffix("").as_posix().casefold())
        return file.name == PAGE_FILE, [int(p) if p.isdecimal() else p for p in pieces]

    files = (p for p in files_matching(base, written) if not p.name.startswith("~$"))
    return sorted((p for p in files if p.suffix.lower() in SOURCE_SUFFIXES), key=order)


def clouds_named(names: Iterable[AnyPath]) -> list[Path]:
    """The clouds that files, folders or globs on a command line stand for."""
    found = {os.fspath(name): expand(Path(), os.fspath(name)) for name in names}
    if empty := [name for name, clouds in found.items() if not clouds]:
        raise UcrgError(f"no cloud matches '{empty[0]}'. Check the path.")
    return distinct(cloud for clouds in found.values() for cloud in clouds)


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
                below = [dict(zip(header, row, strict=False)) for row in rows[number + 1 :]]
                return _roles(path, below)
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


def spellings(cloud: Path, template: str) -> list[str]:
    """What {name} can stand for, the cloud's own name first.

    Some tools turn hyphens and spaces into underscores. SegmentAnyTree, known by its folder or its
    ending, also drops a leading number.
    """
    names = [cloud.stem, cloud.stem.removesuffix(".copc"), cloud.stem.replace("-", "_")]
    names += [re.sub("[- ]", "_", name) for name in names]
    if "final_results" in template or "{name}_out." in template:
        names += [re.sub(r"^\d*_", "", name) for name in names]
    return list(dict.fromkeys(filter(None, names)))


def filled(template: str, cloud: Path, base: Path) -> Path:
    """The first reading of `template` that exists, from the folder `base`."""
    folders = (cloud.absolute().parent.name, relative(cloud.parent, base))
    paths = [
        resolve(base, template.replace("{folder}", folder).replace("{name}", name))
        for name in spellings(cloud, template)
        for folder in dict.fromkeys(folders)
    ]
    return next((path for path in paths if path.exists()), paths[0])


def relative(path: Path, base: Path) -> str:
    """`path` from `base`; or in full, if they are on different Windows drives."""
    try:
        return os.path.relpath(path, base)
    except ValueError:
        return os.fspath(path.absolute())
