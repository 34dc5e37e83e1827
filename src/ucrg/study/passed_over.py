"""Scans that a folder or a glob holds, and that are not taken as clouds."""

import os
from collections.abc import Iterable
from pathlib import Path

from ucrg.align.scan import Scan
from ucrg.core.errors import UcrgError, listing
from ucrg.core.progress import Progress
from ucrg.io.formats import TEXT
from ucrg.io.paths import AnyPath
from ucrg.study.paths import expand, files_matching
from ucrg.study.study import Study

_UNREAD_FORMATS = (
    *(".e57", ".ptx", ".ptg", ".rxp", ".rdbx", ".fls", ".zfs", ".rcs", ".rcp", ".zlas", ".bpf"),
    *(".bin", ".sbf", ".drc", ".pod", ".obj", ".zip", ".gz", ".7z"),
)


def warn_of_passed_over(base: Path, names: Iterable[AnyPath], progress: Progress) -> list[str]:
    """Name the scans that `names` leave out, unless a cloud of the same name stands for them."""
    left: list[Path] = []
    for name in (os.fspath(name) for name in names):
        taken = {cloud.with_suffix("") for cloud in expand(base, name)}
        others = (path for path in files_matching(base, name) if path.with_suffix("") not in taken)
        left += filter(_is_scan, others)
    if left:
        progress.warn(
            f"Passed over {listing(left, 6)}. Convert scans of other formats to LAZ, and list by "
            "name any text clouds that lie beside binary ones."
        )
    return list(map(str, left))


def warn_of_passed_over_in(study: Study, roles: Iterable[str], progress: Progress) -> list[str]:
    names = [name for role in roles for name in getattr(study.file.clouds, role)]
    return warn_of_passed_over(study.path.parent, names, progress)


def _is_scan(path: Path) -> bool:
    if path.suffix.lower() not in TEXT:
        return path.suffix.lower() in _UNREAD_FORMATS
    try:
        return bool(Scan.open(path))
    except UcrgError:
        return False
