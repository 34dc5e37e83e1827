"""Which module reads and writes which suffix. Each is imported when first needed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ucrg.core.errors import UcrgError, listing
from ucrg.core.names import find, portable
from ucrg.io.atomic import replacing
from ucrg.io.base import Added, Batches, CloudFile, PointFile

LAS = (".las", ".laz")
TEXT = (".txt", ".csv", ".tsv", ".xyz", ".pts", ".asc")
CLOUD_SUFFIXES = (*LAS, ".ply", ".pcd", *TEXT)
SOURCE_SUFFIXES = (*CLOUD_SUFFIXES, ".npy", ".npz", ".labels")


def open_points(path: Path) -> PointFile:
    """Read the header of any file that can be a source."""
    suffix = path.suffix.lower()
    try:
        if suffix in LAS:
            from ucrg.io.las.file import LasFile

            path.stat()
            return LasFile(path)
        if suffix == ".ply":
            from ucrg.io.ply import PlyFile

            return PlyFile(path)
        if suffix == ".pcd":
            from ucrg.io.pcd import PcdFile

            return PcdFile(path)
        if suffix in (".npy", ".npz"):
            from ucrg.io.npy import NumpyFile

            return NumpyFile(path)
        if suffix in SOURCE_SUFFIXES:
            from ucrg.io.text.file import TextFile

            return TextFile(path)
    except OSError as error:
        raise UcrgError(f"{path}: cannot be opened ({error.strerror}). Check the path.") from error
    raise UcrgError(
        f"{path}: the suffix '{path.suffix}' is not one that ucrg reads. "
        f"Convert the file to one of {listing(SOURCE_SUFFIXES)}."
    )


def check_writable(cloud: CloudFile, suffix: str, added: Sequence[Added], largest: int) -> None:
    """Refuse an output that could not hold the cloud's fields, or class codes up to `largest`."""
    if not _keeps_format(cloud, suffix) and (words := cloud.text_fields):
        raise cloud.fault(
            f"column '{words[0]}' holds words, which a {suffix} output would lose. "
            "Keep the cloud's own format."
        )
    for column in added:
        name = find(column.name, cloud.fields)
        kept = column.is_code and _keeps_format(cloud, suffix)
        if name and kept and (limit := cloud.largest_code(name)) < largest:
            raise cloud.fault(
                f"its field '{name}' holds codes up to {limit}, but the study has the class "
                f"code {largest}. Convert the cloud to LAS 1.4 (point format 6 or above), "
                "or read the result from ucrg_class."
            )


def write_cloud(
    path: Path, cloud: CloudFile, axes: Sequence[str], added: Sequence[Added], batches: Batches
) -> None:
    """Write `cloud` with the `added` columns, in the format that the suffix of `path` names."""
    suffix = path.suffix.lower()
    if suffix not in LAS:
        names = dict(zip([c.name for c in added], portable([c.name for c in added]), strict=True))
        added = [replace(column, name=names[column.name]) for column in added]
        batches = ((chunk, {names[n]: values[n] for n in names}) for chunk, values in batches)
    with replacing(path) as out:
        if _keeps_format(cloud, suffix):
            cloud.copy(out, suffix, added, batches)
        elif suffix in LAS:
            from ucrg.io.las.export import write_las

            write_las(out, suffix, cloud, axes, added, batches)
        else:
            from ucrg.io.convert import write_converted

            write_converted(out, suffix, cloud, axes, added, batches)


def _keeps_format(cloud: CloudFile, suffix: str) -> bool:
    own = cloud.path.suffix.lower()
    return own == suffix or (own in LAS and suffix in LAS)
