"""A cloud of another format, written as PLY, PCD or text."""

from collections.abc import Sequence
from typing import BinaryIO

from ucrg.io.base import Added, Batches, PointFile
from ucrg.io.pcd import write_pcd
from ucrg.io.ply import write_ply
from ucrg.io.records import widened
from ucrg.io.text import write_text_cloud


def write_converted(
    out: BinaryIO,
    suffix: str,
    cloud: PointFile,
    axes: Sequence[str],
    added: Sequence[Added],
    batches: Batches,
) -> None:
    """The coordinates come first, as x, y and z, and columns without a name are given one."""
    names = dict(zip("xyz", axes, strict=True)) | {
        f"column_{name}" if name.isdecimal() else name: name
        for name in cloud.fields
        if name not in axes
    }
    fields = widened({new: cloud.exact_type(old) for new, old in names.items()}, added)
    renamed = (
        (chunk, {new: chunk.column(old) for new, old in names.items() if new != old} | {**values})
        for chunk, values in batches
    )
    write = {".ply": write_ply, ".pcd": write_pcd}.get(suffix, write_text_cloud)
    write(out, suffix, cloud.count, fields, renamed)
