"""The Point Cloud Library's PCD. ASCII and binary stream; compressed files are read whole."""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pypcd4

from ucrg.core.names import distinct, find
from ucrg.io.base import Added, Batches, Chunk, CloudFile, Column
from ucrg.io.colour import unpacked
from ucrg.io.records import Fields, RecordChunk, filled, is_padding, read_records, widened
from ucrg.io.text.dialect import Dialect
from ucrg.io.text.lines import Lines

_LZF_BEST_RATIO = 88
_PADDING = "#$%&~~"
"""How pypcd4 begins its name for a field called `_`."""


class PcdFile(CloudFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            opening = file.read(1 << 16)
            length = file.seek(0, 2)
        try:
            if not (end := re.search(rb"(?m)^DATA .*\n", opening)):
                raise ValueError("no DATA line")
            self._start = end.end()
            header = opening[: self._start].decode(errors="replace").splitlines()
            self._meta = _parsed(header)
            if sum(self._meta.count) > len(opening):
                raise ValueError("more values a point than the file has bytes")
            dtype = self._meta.build_dtype()
        except (ValueError, KeyError, IndexError) as error:
            cause = " ".join(str(error).split()[:12])
            raise self.fault(f"not a PCD file ({cause}). Export it again.") from error
        self.count = self._meta.points
        self.fields = {name: dtype[name] for name in dtype.names}
        self._encoding, body = self._meta.data.value, length - self._start
        if self._encoding == "binary" and (held := body // dtype.itemsize) != self.count:
            stated_end = self._start + self.count * dtype.itemsize
            if held < self.count or not is_padding(path, stated_end, length):
                raise self.truncated(self.count, held)
        if self._encoding == "binary_compressed" and self.count:
            packed, size = struct.unpack("<II", opening[self._start :][:8].ljust(8, b"\xff"))
            if packed + 8 > body or not (
                self.count * dtype.itemsize == size <= _LZF_BEST_RATIO * packed
            ):
                raise self.fault("its compressed points are cut short. Copy or export it again.")

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self, self._start, tuple(self.fields), Dialect())

    def _read(self, size: int) -> Iterator[Chunk]:
        if self._encoding == "ascii":
            return self._lines.chunks(size, self.count)
        if self._encoding == "binary":
            layout = list(self.fields.items())
            return map(RecordChunk, read_records(self.path, self._start, layout, self.count, size))
        # pypcd4 would read the header again, and stop at a name or comment that is not ASCII.
        numbered = self._meta.derive(fields=tuple(f"f{i}" for i in range(len(self._meta.fields))))
        whole = numbered.compose_header().encode() + self.path.read_bytes()[self._start :]
        try:
            records = pypcd4.PointCloud.from_fileobj(io.BytesIO(whole)).pc_data
        except (ValueError, RuntimeError, TypeError) as error:
            raise self.fault("its compressed points are damaged. Export it again.") from error
        records = records.view(list(self.fields.items()))
        return (RecordChunk(records[i : i + size]) for i in range(0, self.count, size))

    def columns(self) -> dict[str, Column]:
        columns = {n: c for n, c in super().columns().items() if not n.startswith(_PADDING)}
        for name in ("rgba", "rgb"):
            if name in columns and self.fields[name].itemsize == 4:
                del columns[name]  # Channels that also have fields of their own are deeper there.
                channels = unpacked(name, self.fields[name])
                columns |= {n: column for n, column in channels.items() if not find(n, columns)}
        return columns

    def copy(self, out: BinaryIO, suffix: str, added: Sequence[Added], batches: Batches) -> None:
        fields, meta = widened(self.fields, added), self._meta
        new = [name for name in fields if name not in self.fields]
        firsts = np.cumsum([0, *meta.count, *[1] * len(new)])[:-1]
        types = [list(fields.values())[first] for first in firsts]
        meta = meta.derive(
            fields=(*meta.fields, *new),
            count=(*meta.count, *[1] * len(new)),
            size=tuple(dtype.itemsize for dtype in types),
            type=tuple(dtype.kind.upper() for dtype in types),
        )
        if self._encoding == "binary_compressed":
            blocks = [filled(chunk, values, fields) for chunk, values in batches]
            records = np.concatenate([np.empty(0, list(fields.items())), *blocks])
            pypcd4.PointCloud(meta, records.view(meta.build_dtype())).save(out, meta.data)
            return
        out.write(meta.compose_header().encode())
        if self._encoding == "ascii":
            self._lines.copy(out, added, batches)
        else:
            out.writelines(filled(chunk, values, fields).data for chunk, values in batches)


def _parsed(header: Sequence[str]) -> pypcd4.MetaData:
    """pypcd4 ends the list of fields at a name that it does not like, and loses those after it."""
    meta = pypcd4.MetaData.parse_header(header)
    listed = (line.split()[1:] for line in header if line.upper().startswith("FIELDS"))
    names = [f"{_PADDING}{i}" if n == "_" else n for i, n in enumerate(next(listed, []))]
    if not len(names) == len(meta.size) == len(meta.type) == len(meta.count):
        raise ValueError("FIELDS, SIZE, TYPE and COUNT differ in length")
    return meta.derive(fields=tuple(distinct(names)))


def write_pcd(out: BinaryIO, count: int, fields: Fields, batches: Batches) -> None:
    """A new binary PCD."""
    meta = pypcd4.MetaData(
        fields=tuple(fields),
        size=tuple(dtype.itemsize for dtype in fields.values()),
        type=tuple(dtype.kind.upper() for dtype in fields.values()),
        count=(1,) * len(fields),
        points=count,
        width=count,
        data=pypcd4.Encoding.BINARY,
    )
    out.write(meta.compose_header().encode())
    out.writelines(filled(chunk, values, fields).data for chunk, values in batches)
