"""An array in memory, read as a file of it would be."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ucrg.core.arrays import Array
from ucrg.io.base import Chunk, PointFile
from ucrg.io.npy import ArrayChunk


class ArrayInMemory(PointFile):
    """(N, C) `values`, whose `columns` go by position unless named. `path` only names it."""

    def __init__(self, values: Array, name: str, columns: Sequence[str] = ()) -> None:
        self.path, self.count = Path(name), len(values)
        self._values = values.view(np.uint8) if values.dtype == bool else values
        names = tuple(columns or map(str, range(values.shape[1])))
        self.fields = dict.fromkeys(names, self._values.dtype)
        self.tables = {} if columns else {"": names}

    def _read(self, size: int) -> Iterator[Chunk]:
        places = {name: ("", column) for column, name in enumerate(self.fields)}
        for first in range(0, self.count, size):
            yield ArrayChunk({"": self._values[first : first + size]}, places)
