"""Named columns in the scratch files of regions, tiles and large sources."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ucrg.core.arrays import Array

_PIECE = 125_000


def to_records(columns: Mapping[str, Array]) -> Array:
    """A structured array, with a record for each row of the `columns`."""
    layout = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    records = np.empty(len(next(iter(columns.values()))), layout)
    for name, cells in _cells(records):
        cells[:] = np.ascontiguousarray(columns[name]).reshape(-1).view(cells.dtype)
    return records


def to_columns(records: Array) -> dict[str, Array]:
    columns = {n: np.empty(records[n].shape, records[n].dtype) for n in records.dtype.names or ()}
    for name, cells in _cells(records):
        columns[name].reshape(-1).view(cells.dtype)[:] = cells
    return columns


def _cells(records: Array) -> Iterator[tuple[str, Array]]:
    """Each field as one lump of bytes a record, since NumPy copies short rows slowly."""
    for name, (layout, offset, *_) in (records.dtype.fields or {}).items():
        if layout.itemsize:
            yield name, records.getfield(f"V{layout.itemsize}", offset)


class ColumnFiles:
    """Numbered tables, each with a file for each column, read back in the order of writing."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._written: Counter[int] = Counter()
        self._read: Counter[int] = Counter()
        self._layouts: dict[int, dict[str, tuple[np.dtype[Any], tuple[int, ...]]]] = {}

    @property
    def tables(self) -> list[int]:
        """Those with rows, in order."""
        return sorted(self._written)

    def count(self, table: int) -> int:
        return self._written[table]

    def append(self, table: int, columns: Mapping[str, Array], rows: Array | None = None) -> None:
        """Add all of the `columns`, or their rising `rows`. A table's columns are always alike."""
        whole = len(next(iter(columns.values())))
        if not (count := whole if rows is None else len(rows)):
            return
        layout = {name: (own.dtype, own.shape[1:]) for name, own in columns.items()}
        self._written[table] += count
        for number, name in enumerate(self._layouts.setdefault(table, layout)):
            own = columns[name] if rows is None or count == whole else columns[name].take(rows, 0)
            with self._path(table, number).open("ab") as file:
                file.write(np.ascontiguousarray(own).reshape(-1).data)

    def all(self, table: int, names: Iterable[str] = ()) -> Iterator[dict[str, Array]]:
        """In pieces; only the columns with these `names`, if any are given."""
        total = self._written[table]
        for first in range(0, total, _PIECE):
            yield self._rows(table, first, min(_PIECE, total - first), {*names})

    def next(self, table: int, count: int) -> dict[str, Array]:
        self._read[table] += count
        return self._rows(table, self._read[table] - count, count, set())

    def drop(self, table: int) -> None:
        for number in range(len(self._layouts.get(table, ()))):
            self._path(table, number).unlink()

    def _path(self, table: int, column: int) -> Path:
        return self._folder / f"{table}.{column}"

    def _rows(self, table: int, first: int, count: int, names: set[str]) -> dict[str, Array]:
        columns = {}
        for number, (name, (dtype, shape)) in enumerate(self._layouts[table].items()):
            if name in names or not names:
                width, path = int(np.prod(shape)), self._path(table, number)
                flat = np.fromfile(
                    path, dtype, count * width, offset=first * width * dtype.itemsize
                )
                columns[name] = flat.reshape(count, *shape)
        return columns
