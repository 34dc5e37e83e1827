"""Fixed-size binary records, as in binary PLY, PCD and LAS."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.names import find
from ucrg.io.base import Added, Chunk

Fields = Mapping[str, np.dtype[Any]]


class RecordChunk(Chunk):
    def __init__(self, records: Array) -> None:
        self.records = records

    def __len__(self) -> int:
        return len(self.records)

    def column(self, name: str) -> Array:
        return self.records[name]


def read_records(path: Path, start: int, layout: Any, count: int, size: int) -> Iterator[Array]:
    """`count` records of the dtype `layout` from byte `start`, `size` at a time."""
    with path.open("rb") as file:
        file.seek(start)
        for first in range(0, count, size):
            yield np.fromfile(file, layout, min(size, count - first))


def is_padding(path: Path, start: int, stop: int) -> bool:
    """Whether these bytes, after the last stated point, are filler rather than more points."""
    after = np.fromfile(path, np.uint8, min(stop - start, 1 << 16), offset=start)
    return len(set(after.tobytes().strip(b"\r\n"))) <= 1


def target_names(fields: Sequence[str] | Fields, added: Sequence[Added]) -> dict[str, str]:
    """The field that each added column goes to: an existing one of that name, or a new one."""
    return {column.name: find(column.name, fields) or column.name for column in added}


def widened(fields: Fields, added: Sequence[Added]) -> dict[str, np.dtype[Any]]:
    """`fields` with the added columns. One that exists keeps its type if that is wide enough."""
    out = dict(fields)
    for column, name in zip(added, target_names(fields, added).values(), strict=True):
        if name not in out or not np.can_cast(column.dtype, out[name]):
            out[name] = column.dtype
    return out


def filled(chunk: Chunk, values: Mapping[str, Array], fields: Fields, order: Any = "<") -> Array:
    """Records of `fields` in byte `order`, from `values` where it has them and else `chunk`."""
    new = {find(name, fields) or name: column for name, column in values.items()}
    records = np.empty(len(chunk), np.dtype(list(fields.items())).newbyteorder(order))
    old = chunk.records if isinstance(chunk, RecordChunk) else None
    kept = old is not None and old.dtype.descr == records.dtype.descr[: len(old.dtype.descr)]
    if old is not None and kept:  # One block of bytes moves faster than its fields.
        block = np.dtype(f"V{old.itemsize}")
        np.ndarray(len(old), block, records, strides=records.strides)[:] = old.view(block)
    for name in new if kept else fields:
        records[name] = new[name] if name in new else chunk.column(name)
    return records
