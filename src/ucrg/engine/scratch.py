"""Named columns as records, for the scratch files of regions and tiles."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ucrg.core.arrays import Array

_PIECE = 250_000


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


class RegionFiles:
    """Records in a file per region, read back in the order they were written."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._written: Counter[int] = Counter()
        self._read: Counter[int] = Counter()
        self.record: Any = None

    @property
    def regions(self) -> list[int]:
        """Those with records, the fullest first."""
        return [region for region, _ in self._written.most_common()]

    def append(self, region: int, records: Array) -> None:
        if len(records):
            self.record = np.dtype((records.dtype, records.shape[1:]))
            self._written[region] += len(records)
            with self._path(region).open("ab") as file:
                file.write(records.data)

    def all(self, region: int) -> Iterator[Array]:
        total = self._written[region]
        return (self._records(region, i, min(_PIECE, total - i)) for i in range(0, total, _PIECE))

    def next(self, region: int, count: int) -> Array:
        self._read[region] += count
        return self._records(region, self._read[region] - count, count)

    def drop(self, region: int) -> None:
        self._path(region).unlink(missing_ok=True)

    def _path(self, region: int) -> Path:
        return self._folder / str(region)

    def _records(self, region: int, first: int, count: int) -> Array:
        offset = first * self.record.itemsize
        return np.fromfile(self._path(region), self.record, count, offset=offset)
