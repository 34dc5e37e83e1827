"""What every format offers: a header, chunks of points, and a copy with columns added."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.names import find
from ucrg.io.units import Units

CHUNK = 500_000
"""Points read at a time. A multiple of the 50,000 that LAZ compresses together."""
HEAD = 100_000
"""Points from which a file's layout is judged, whatever the chunk size."""


class Chunk(ABC):
    """Consecutive points of a file, still in the file's own form."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def column(self, name: str) -> Array:
        """(N,) values of one field."""

    def matrix(self, names: Sequence[str], dtype: type = np.float64) -> Array:
        """(N, C) values of several fields."""
        out: Array = np.empty((len(self), len(names)), dtype)
        for position, name in enumerate(names):
            out[:, position] = self.column(name)
        return out

    def at(self, rows: Array, names: Sequence[str]) -> Array:
        """(len(rows), C) float64 values of several fields at a few points."""
        return np.column_stack([self.column(name)[rows] for name in names]).astype(np.float64)


@dataclass(frozen=True)
class Added:
    """A column to write: uint8 class codes, or a float32 `fraction` from 0 to 1 or `length`."""

    name: str
    fraction: bool = False
    length: bool = False

    @property
    def is_code(self) -> bool:
        return not (self.fraction or self.length)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if self.is_code else np.float32)


@dataclass(frozen=True)
class Column:
    """A field on its way to another format: its type there, and how to get it from a chunk."""

    dtype: np.dtype[Any]
    read: Callable[[Chunk], Array]


Columns = Mapping[str, Column]
Batches = Iterable[tuple[Chunk, Mapping[str, Array]]]
"""Each chunk of a file in turn, with its values for the added columns by name."""


class PointFile(ABC):
    """An open point file. Opening reads and checks the header, and holds no handle.

    Attributes:
        count: The number of points.
        fields: Each numeric field and its type, coordinates included. Columns without a name
            are called by their position: "0", "1", ...
        tables: Runs of fields that have positions, not names: a 2-D array, or headerless text.
        units: What the coordinates are measured in, if the file says.
        bounds: (2, 3) the least and greatest coordinates, if the header says.
    """

    path: Path
    count: int
    fields: Mapping[str, np.dtype[Any]]
    tables: Mapping[str, tuple[str, ...]] = {}
    units: Units | None = None
    bounds: Array | None = None

    @abstractmethod
    def _read(self, size: int) -> Iterator[Chunk]: ...

    def chunks(self, size: int = CHUNK) -> Iterator[Chunk]:
        """All the points, `size` at a time."""
        if "head" in vars(self) and self.head is not None and self.count <= min(size, HEAD):
            return iter([self.head])
        return self._read(size)

    def unpacked(self, scratch: Path) -> AbstractContextManager[None]:
        """Around several passes: a format that is slow to decode does so once, into `scratch`."""
        return nullcontext()

    @cached_property
    def head(self) -> Chunk | None:
        """The first points, or None if there are none."""
        return next(self._read(HEAD), None)

    def sample(self, names: Sequence[str]) -> Array:
        """(n, C) float64 values of `names` at the first points."""
        return np.empty((0, len(names))) if self.head is None else self.head.matrix(names)

    def exact_type(self, name: str) -> np.dtype[Any]:
        """A type for `name` that every format has. Text can hold more digits than it declares."""
        declared = self.fields[name].newbyteorder("=")
        if declared.kind != "f" or self.head is None:
            return declared
        return np.promote_types(self.head.column(name).dtype, np.float32)

    @property
    def axes(self) -> tuple[str, ...] | None:
        """The fields that are named as x, y and z, if all three are."""
        found = tuple(name for axis in "xyz" if (name := find(axis, self.fields)))
        return found if len(found) == 3 else None

    def fault(self, problem: str) -> UcrgError:
        return UcrgError(f"{self.path}: {problem}")

    def truncated(self, stated: int, found: int) -> UcrgError:
        cause = "It is cut short or damaged" if found < stated else "Its header is out of date"
        return self.fault(
            f"its header promises {stated:,} points, but the file holds {found:,}. "
            f"{cause}: copy or export it again."
        )


class CloudFile(PointFile):
    """A format that ucrg also writes."""

    text_fields: tuple[str, ...] = ()
    """Fields that hold words, which only a copy in the same format can keep."""

    @abstractmethod
    def copy(self, out: BinaryIO, suffix: str, added: Sequence[Added], batches: Batches) -> None:
        """Write this file again with the `added` columns, which replace any of the same name."""

    def columns(self) -> dict[str, Column]:
        """What a conversion to another format takes."""
        return {
            name: Column(self.exact_type(name), methodcaller("column", name))
            for name in self.fields
        }

    def largest_code(self, name: str) -> int:
        """The largest class code that can be written to the existing field `name`."""
        return 255
