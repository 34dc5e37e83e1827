"""NumPy's .npy and .npz, as sources. They are streamed, and never unpickled."""

import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from ucrg.core.arrays import Array, frozen
from ucrg.core.errors import UcrgError
from ucrg.core.kernels import non_allocating_kernel
from ucrg.core.names import plain
from ucrg.io.base import Chunk, PointFile

_COORDINATES = ("xyz", "coords", "coord", "points")
_MAX_COLUMNS = 4096
PARSING_HEADER = Lock()
"""NumPy reads a header with Python's parser, which in 3.11 fails if two threads use it at once."""
with np.errstate(invalid="ignore"):  # Looking float16 up is several times faster than `astype`.
    _HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


@dataclass(frozen=True)
class _Member:
    """An array on disk. `name` is its key in an .npz, and empty for an .npy."""

    name: str
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype[Any]
    start: int

    def rows(self, stream: IO[bytes], size: int) -> Iterator[Array]:
        count, width = self.shape[0], math.prod(self.shape[1:])
        stream.seek(self.start)
        if self.by_column and width > 1 and self.name:  # A zip member cannot seek cheaply.
            whole = np.frombuffer(stream.read(), self.dtype, count * width).reshape(width, -1).T
            yield from (whole[first : first + size] for first in range(0, count, size))
            return
        for first in range(0, count, size):
            n = min(size, count - first)
            if self.by_column and width > 1:
                block = np.empty((n, width), self.dtype, order="F")
                for c in range(width):
                    stream.seek(self.start + (c * count + first) * self.dtype.itemsize)
                    block[:, c] = np.frombuffer(stream.read(n * self.dtype.itemsize), self.dtype)
                yield block
            else:
                raw = stream.read(n * width * self.dtype.itemsize)
                yield np.frombuffer(raw, self.dtype).reshape(n, width)


class ArrayChunk(Chunk):
    def __init__(self, blocks: Mapping[str, Array], places: Mapping[str, tuple[str, Any]]) -> None:
        self.blocks, self.places = blocks, places

    def __len__(self) -> int:
        return len(next(iter(self.blocks.values())))

    def column(self, name: str) -> Array:
        member, place = self.places[name]
        block = self.blocks[member]
        return block[place][:, 0] if isinstance(place, str) else block[:, place]

    def matrix(self, names: Sequence[str], dtype: type = np.float64) -> Array:
        member = self.places[names[0]][0]
        block = self.blocks[member]
        if [self.places[name] for name in names] != [(member, c) for c in range(block.shape[1])]:
            return super().matrix(names, dtype)
        if block.dtype == np.float16 and dtype is np.float32:
            halves, out = frozen(np.ascontiguousarray(block)), np.empty(block.shape, np.float32)
            _look_up(_HALVES, halves.view(np.uint16).reshape(-1), out.reshape(-1))
            return out
        return np.ascontiguousarray(block, dtype)


@non_allocating_kernel
def _look_up(table: Array, codes: Array, out: Array) -> None:
    for i in range(len(codes)):
        out[i] = table[codes[i]]


class NumpyFile(PointFile):
    """Its fields are the columns of an .npy, or the per-point arrays of an .npz."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._streams() as streams:
            members = [self._member(name, *opened) for name, opened in streams.items()]
        usable = [m for m in members if _holds_points(m)]
        if not usable:
            found = ", ".join(f"{m.dtype} of shape {m.shape}" for m in members) or "no array"
            raise self.fault(
                f"it holds {found}. Expected numbers with a row per point: (points, classes) "
                "scores or (points,) labels. Pickled objects are never loaded."
            )
        lengths = Counter(m.shape[0] for m in usable if m.shape[0] > 3 or len(usable) == 1)
        self.count = max(lengths or [m.shape[0] for m in usable], key=lambda n: (lengths[n], n))
        self._members = [m for m in usable if m.shape[0] == self.count]

        self._places: dict[str, tuple[str, Any]] = {}
        fields, tables = {}, {}
        for m in self._members:
            width = math.prod(m.shape[1:])
            if m.dtype.names:
                places: dict[str, Any] = {name: name for name in m.dtype.names}
            elif plain(m.name) in _COORDINATES and width == 3:
                places = {"x": 0, "y": 1, "z": 2}
            elif m.name and width == 1:
                places = {m.name: 0}
            else:
                places = {f"{m.name}[{c}]" if m.name else str(c): c for c in range(width)}
                tables[m.name] = tuple(places)
            for name, place in places.items():
                self._places[name] = m.name, place
                fields[name] = m.dtype[place] if m.dtype.names else m.dtype
        self.fields, self.tables = fields, tables

    def _read(self, size: int) -> Iterator[Chunk]:
        with self._streams() as streams:
            names = [m.name for m in self._members]
            readers = [m.rows(streams[m.name][0], size) for m in self._members]
            for blocks in zip(*readers, strict=True):
                yield ArrayChunk(dict(zip(names, blocks, strict=True)), self._places)

    def _member(self, name: str, stream: IO[bytes], length: int) -> _Member:
        old = npy_format.read_magic(stream) == (1, 0)
        read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        with PARSING_HEADER:
            member = _Member(name, *read(stream), stream.tell())
        if _holds_points(member):
            held = (length - member.start) // (math.prod(member.shape[1:]) * member.dtype.itemsize)
            if held < member.shape[0]:
                raise self.truncated(member.shape[0], held)
        return member

    @contextmanager
    def _streams(self) -> Iterator[dict[str, tuple[IO[bytes], int]]]:
        """Each array's open stream and its length in bytes."""
        try:
            with ExitStack() as stack:
                if self.path.suffix.lower() == ".npy":
                    stream = stack.enter_context(self.path.open("rb"))
                    yield {"": (stream, self.path.stat().st_size)}
                    return
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                yield {
                    info.filename[:-4]: (stack.enter_context(archive.open(info)), info.file_size)
                    for info in archive.infolist()
                    if info.filename.endswith(".npy")
                }
        except UcrgError:
            raise
        except (ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error) as error:
            raise self.fault(
                f"not a whole NumPy file ({error}). Save it again with numpy.save or numpy.savez."
            ) from error


def _holds_points(member: _Member) -> bool:
    dtype, shape = member.dtype, member.shape
    if dtype.names:
        return len(shape) == 1 and all(dtype[name].kind in "biuf" for name in dtype.names)
    sized = len(shape) == 1 or (len(shape) == 2 and 0 < shape[1] <= _MAX_COLUMNS)
    return sized and dtype.kind in "biuf"
