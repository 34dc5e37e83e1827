"""A cloud of another format, written as PLY, PCD or text."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.names import find, portable
from ucrg.io.base import Added, Batches, Chunk, CloudFile, Column, Columns
from ucrg.io.colour import CHANNELS, packed, recoloured
from ucrg.io.pcd import write_pcd
from ucrg.io.ply import write_ply
from ucrg.io.records import filled, widened
from ucrg.io.text.dialect import Dialect
from ucrg.io.text.lines import write_records

_PTS_INTENSITY_OFFSET = 2048


def write_converted(
    out: BinaryIO,
    suffix: str,
    cloud: CloudFile,
    axes: Sequence[str],
    added: Sequence[Added],
    batches: Batches,
) -> None:
    """The coordinates come first, as x, y and z, and columns without a name are given one."""
    others = cloud.columns()
    leading = {axis: others.pop(name) for axis, name in zip("xyz", axes, strict=True)}
    if suffix in (".ply", ".pts"):
        others = recoloured(cloud, others, bits=8)
    if suffix == ".pcd":
        leading |= packed(cloud, others)
    if suffix == ".pts":
        leading |= _pts_columns(others)
        others = {name: column for name, column in others.items() if name not in leading}
    names = portable([*leading, *others])
    columns = dict(zip(names, [*leading.values(), *others.values()], strict=True))

    fields = widened({name: column.dtype for name, column in columns.items()}, added)
    rows = ((c, {n: own.read(c) for n, own in columns.items()} | {**new}) for c, new in batches)
    if write := {".ply": write_ply, ".pcd": write_pcd}.get(suffix):
        write(out, cloud.count, fields, rows)
        return
    dialect = Dialect({".csv": ",", ".tsv": "\t", ".pts": "\t"}.get(suffix, " "))
    heading = str(cloud.count) if suffix == ".pts" else dialect.separator.join(fields)
    out.write(heading.encode() + dialect.newline)
    # PTS has 3, 4 or 7 standard columns. PDAL refuses more after a space, but reads past a tab.
    spaced = len(leading) if suffix == ".pts" else 1
    for chunk, values in rows:
        write_records(out, filled(chunk, values, fields, "="), dialect, spaced)


def _pts_columns(columns: Columns) -> dict[str, Column]:
    """What PTS has after the coordinates: an intensity that starts at -2048, and then colour."""
    intensity = find("intensity", columns)
    coloured = all(name in columns and columns[name].dtype == np.uint8 for name in CHANNELS)
    if not intensity and not coloured:
        return {}

    def read(chunk: Chunk) -> Array:
        values = columns[intensity].read(chunk) if intensity else np.zeros(len(chunk))
        return np.nan_to_num(values.astype(float)).clip(0, 65535).round() - _PTS_INTENSITY_OFFSET

    colour = {name: columns[name] for name in CHANNELS if coloured}
    return {"pts_intensity": Column(np.dtype(np.int32), read), **colour}
