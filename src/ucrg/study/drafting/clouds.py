"""Which files under a folder are the scans, and which are copies that a tool has made of them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ucrg.align.fields.layout import PREDICTIONS
from ucrg.align.fields.presets import recognise
from ucrg.align.scan import Scan
from ucrg.core.errors import UcrgError
from ucrg.core.legend import NOISE_CODES
from ucrg.core.names import CLASS_FIELD, STANDARD_FIELD, find
from ucrg.io.base import PointFile
from ucrg.io.formats import TEXT, open_points
from ucrg.study.drafting.class_names import named_columns
from ucrg.study.paths import clouds_in

PLOT_FOLDERS = ("plots", "calibration", "labelled")
_CLOUD_FOLDERS = (*PLOT_FOLDERS, "clouds", "query", "tiles", "scans")
_OTHER_FOLDERS = ("training", "train", "out", "output", "results", "labels", "answers")
_GROUND_WORDS = r"(?:(?:off|non)[-_]?)?ground|csf|smrf|pmf|pdal|dtm|terrain"
_GROUND_ENDING = re.compile(rf"(?i)[-_. ](?:{_GROUND_WORDS})(?:[-_]points.*)?$")
GROUND_FILTER_CODES = {0, 1, 2, *NOISE_CODES}


@dataclass(frozen=True)
class Cloud:
    """A file that cannot be read has no `scan`. It is listed all the same, for `check` to name."""

    path: Path

    @property
    def scan(self) -> Scan | None:
        """Opened afresh, since it keeps its first points."""
        with suppress(UcrgError):
            return Scan.open(self.path)
        return None

    @cached_property
    def count(self) -> int:
        return scan.file.count if (scan := self.scan) else 0


def subfolders(root: Path) -> list[Path]:
    """Those that may hold scans or a source's files."""
    found = sorted(p for p in root.iterdir() if p.is_dir() and not p.name.startswith("."))
    return [folder for folder in found if folder.name.lower() not in _OTHER_FOLDERS]


def find_clouds(root: Path) -> tuple[list[Cloud], list[Path]]:
    """The scans under `root`, and what ground filters have written beside or apart from them."""
    folders = subfolders(root)
    found = [c for f in folders if f.name.lower() in _CLOUD_FOLDERS for c in _scans_under(f)]
    if not found:
        found = _scans_in(root)
        if all(map(_is_text, found)):  # Perhaps only a table of plot centres.
            below = [c for f in folders for c in _scans_under(f) if not _is_prediction(c.path)]
            is_binary = not all(map(_is_text, below))
            found = [c for c in below if not _is_text(c)] if is_binary else found or below
    copies = _copies(found)
    return [c for c in found if c.path not in copies], sorted(copies)


def _scans_in(folder: Path) -> list[Cloud]:
    return [cloud for cloud in map(Cloud, clouds_in(folder)) if cloud.count or not _is_text(cloud)]


def _scans_under(folder: Path, depth: int = 3) -> list[Cloud]:
    """Its own, or failing that those of its subfolders."""
    if (own := _scans_in(folder)) or not depth:
        return own
    return [cloud for inner in subfolders(folder) for cloud in _scans_under(inner, depth - 1)]


def _is_text(cloud: Cloud) -> bool:
    return cloud.path.suffix.lower() in TEXT


def _is_prediction(path: Path) -> bool:
    with suppress(UcrgError):
        file = open_points(path)
        if recognise(file) or any(find(name, file.fields) for name in (*PREDICTIONS, CLASS_FIELD)):
            return True
        first = file.sample(file.axes or file.tables.get("", ())[:3])
        return bool(named_columns(file) or (first.size and 0 <= first.min() <= first.max() <= 1))
    return False


def _copies(clouds: Sequence[Cloud]) -> set[Path]:
    """Those named after another cloud: with an ending such as _ground, or in another folder."""
    by_stem: dict[str, list[Cloud]] = {}
    for cloud in clouds:
        by_stem.setdefault(cloud.path.stem, []).append(cloud)
    copies = {
        cloud.path
        for cloud in clouds
        if (ending := _GROUND_ENDING.search(cloud.path.stem))
        and cloud.path.stem[: ending.start()] in by_stem
    }
    for namesakes in (own for own in by_stem.values() if len(own) > 1):
        kept: list[Cloud] = []
        for cloud in sorted(namesakes, key=_signs_of_a_copy):
            is_named = _is_in_ground_folder(cloud)
            if any(is_named or cloud.count == other.count for other in kept):
                copies.add(cloud.path)
            else:
                kept.append(cloud)
    return copies


def _is_in_ground_folder(cloud: Cloud) -> bool:
    return bool(re.search(rf"(?i)(?<![a-z])(?:{_GROUND_WORDS})", cloud.path.parent.name))


def _signs_of_a_copy(cloud: Cloud) -> tuple[bool, bool, int]:
    scan = cloud.scan
    is_filtered = bool(scan and has_ground_filter_codes(scan.file))
    return _is_in_ground_folder(cloud), is_filtered, len(scan.file.fields) if scan else 0


def first_codes(file: PointFile, field: str) -> frozenset[float]:
    """The values in `field` at the file's first points."""
    values = file.sample([field])
    return frozenset(np.unique(values[~np.isnan(values)]).tolist())


def has_ground_filter_codes(file: PointFile) -> bool:
    """As PDAL's filters leave them: 2 for ground, and 1 or 0 for the rest."""
    field = find(STANDARD_FIELD, file.fields)
    return bool(field and {2} <= first_codes(file, field) <= GROUND_FILTER_CODES)
