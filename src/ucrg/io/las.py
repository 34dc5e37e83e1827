"""LAS, LAZ and COPC. laspy decodes the points; `las_envelope` carries the rest over untouched."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import lazrs
import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.names import find
from ucrg.io.base import CHUNK, Added, Batches, Chunk, CloudFile
from ucrg.io.las_envelope import FRACTION_STEPS, Envelope
from ucrg.io.records import read_records
from ucrg.io.units import Units, units_of_records


class LasChunk(Chunk):
    def __init__(self, points: Any) -> None:
        self.points = points

    def __len__(self) -> int:
        return len(self.points)

    def column(self, name: str) -> Array:
        if name in self.points.array.dtype.names or not name.endswith("]"):
            return np.asarray(self.points[name])
        dimension, _, position = name[:-1].rpartition("[")
        return np.asarray(self.points[dimension])[:, int(position)]

    def at(self, rows: Array, names: Sequence[str]) -> Array:
        return LasChunk(self.points[rows]).matrix(names)


class LasFile(CloudFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._decoding(), path.open("rb") as file:
            self.envelope = Envelope.read(file)
            file.seek(0)
            self.header = laspy.LasHeader.read_from(file)
            self._check_length(file)
            fields, tables = dict.fromkeys("xyz", np.dtype("f8")), {}
            empty = laspy.ScaleAwarePointRecord.zeros(1, header=self.header)
            for name in list(self.header.point_format.dimension_names)[3:]:
                values = np.asarray(empty[name])
                if values.ndim > 1:
                    tables[name] = tuple(f"{name}[{i}]" for i in range(values.shape[1]))
                fields |= dict.fromkeys(tables.get(name, [name]), values.dtype)
        self.fields, self.tables = fields, tables
        start = self.header.offset_to_point_data
        self._raw = None if self.header.are_points_compressed else (path, start)
        """A file that holds the points uncompressed, and the byte at which they begin."""

    @property
    def count(self) -> int:
        return self.header.point_count

    @cached_property
    def units(self) -> Units | None:
        """From the WKT record or the GeoTIFF keys, whichever the header prefers."""
        wkt = self.envelope.projection(self.path, 2112).decode(errors="replace").strip("\0 \n")
        raw = self.envelope.projection(self.path, 34735)
        entries = np.frombuffer(raw, "<u2", len(raw) // 8 * 4).reshape(-1, 4)[1:].tolist()
        keys = {key: value for key, location, _, value in entries if location == 0}
        return units_of_records(wkt, keys, prefers_wkt=self.header.global_encoding.wkt)

    @property
    def bounds(self) -> Array:
        return np.array([self.header.mins, self.header.maxs])

    def largest_code(self, name: str) -> int:
        return int(min(self.header.point_format.dimension_by_name(name).max, 255))

    @contextmanager
    def unpacked(self, scratch: Path) -> Iterator[None]:
        before = self._raw
        if before is None:
            with (scratch / "points").open("wb") as out:
                out.writelines(chunk.points.array.data for chunk in self._read(CHUNK))
            self._raw = scratch / "points", 0
        try:
            yield
        finally:
            self._raw = before

    def _read(self, size: int) -> Iterator[LasChunk]:
        layout, scaling = self.header.point_format, (self.header.scales, self.header.offsets)
        if self._raw:
            for records in read_records(*self._raw, layout.dtype(), self.count, size):
                yield LasChunk(laspy.ScaleAwarePointRecord(records, layout, *scaling))
            return
        with self._decoding(), laspy.open(self.path, read_evlrs=False) as reader:
            for first in range(0, self.count, size):
                yield LasChunk(reader.read_points(min(size, self.count - first)))

    def copy(self, out: BinaryIO, suffix: str, added: Sequence[Added], batches: Batches) -> None:
        layout = self.header.point_format
        existing = {c.name: name for c in added if (name := find(c.name, self.fields))}
        for column in added:
            if column.name in existing and column.fraction:
                self._check_holds_fractions(existing[column.name])
        new = [column for column in added if column.name not in existing]
        wider = np.dtype([("old", f"V{layout.size}")] + [(f"_{c.name}", "u1") for c in new])

        def records() -> Iterator[Array]:
            for chunk, values in batches:
                assert isinstance(chunk, LasChunk)
                points = chunk.points.copy() if existing else chunk.points
                for name, field in existing.items():
                    points[field] = values[name]
                block = np.empty(len(chunk), wider)
                block["old"] = points.array.view(wider["old"])
                for c in new:
                    column = values[c.name]
                    block[f"_{c.name}"] = np.rint(column * FRACTION_STEPS) if c.fraction else column
                yield block.view(np.uint8)

        self.envelope.write(out, self.path, layout, new, records(), compress=suffix == ".laz")

    def _check_holds_fractions(self, name: str) -> None:
        if self.fields[name].kind != "f":
            raise self.fault(
                f"it has a field '{name}' of whole numbers, where ucrg writes values from 0 to 1. "
                "Rename or remove that field."
            )

    def _check_length(self, file: BinaryIO) -> None:
        """laspy returns too few points from a short file, and ignores those beyond the count."""
        start, end = self.header.offset_to_point_data, self.envelope.points_end
        if not self.header.are_points_compressed:
            held = (end - start) // self.header.point_format.size
            if held != self.count:
                raise self.truncated(self.count, max(held, 0))
        elif self.count or end > start + 16:
            file.seek(start)
            if not start <= struct.unpack("<q", file.read(8))[0] <= end - 8:
                file.seek(-8, 2)  # A writer that cannot seek puts the table's address last.
                if not start <= struct.unpack("<q", file.read(8))[0] <= end - 8:
                    raise ValueError("it ends before its compressed points do")
            file.seek(start)
            laszip = lazrs.LazVlr(self.envelope.laszip)
            sizes = [size for size, _ in lazrs.read_chunk_table(file, laszip)]
            if not sum(sizes[:-1]) <= self.count <= sum(sizes):
                raise ValueError(f"its compressed points do not number {self.count:,}, as stated")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (UcrgError, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # A panic inside lazrs is not an Exception.
            raise self.fault(
                f"not a whole LAS or LAZ file ({error or type(error).__name__}). "
                "It is cut short or damaged: copy or export it again."
            ) from error
