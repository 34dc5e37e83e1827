"""LAS, LAZ and COPC. This reads the points; `envelope` carries the rest over untouched."""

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
from ucrg.io.base import CHUNK, Added, Batches, CloudFile
from ucrg.io.las.count import check_chunks, check_last_chunk, points_held
from ucrg.io.las.envelope import EXTRA_BYTES, Envelope
from ucrg.io.las.extra import ExtraField, extra_fields
from ucrg.io.records import RecordChunk, read_records
from ucrg.io.units import Units, geokeys, units_of_records


class LasChunk(RecordChunk):
    def __init__(self, file: "LasFile", records: Array) -> None:
        self.file, self.records = file, records

    @property
    def standard(self) -> Any:
        """laspy's view of the standard fields, which scales coordinates and unpacks bits."""
        header = self.file.header
        return laspy.ScaleAwarePointRecord(
            self.records, self.file.point_format, header.scales, header.offsets
        )

    def column(self, name: str) -> Array:
        if name not in self.file.extra_columns:
            return np.asarray(self.standard[name])
        field, element = self.file.extra_columns[name]
        stored = self.records[field.name]
        return field.values(stored[:, element] if stored.ndim > 1 else stored, element)

    def at(self, rows: Array, names: Sequence[str]) -> Array:
        return LasChunk(self.file, self.records[rows]).matrix(names)


class LasFile(CloudFile):
    """An extra field reads as NaN where it holds its no-data value, whatever type `fields` gives.

    Attributes:
        extra_columns: The extra field behind each such column, and which of its elements it is.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._decoding(), path.open("rb") as file:
            self.envelope = Envelope.read(file)
            self.header = self.envelope.parsed_header()
            self.count = self.header.point_count
            self.bounds = np.array([self.header.mins, self.header.maxs])
            self._find_fields(self.envelope.records(path, EXTRA_BYTES), self.envelope.point_size)
            end = self.envelope.points_end
            if self.header.are_points_compressed:
                check_chunks(file, self.header, end, self.envelope.laszip)
            elif (held := points_held(path, self.header, end)) != self.count:
                raise self.truncated(self.count, held)
        start = self.header.offset_to_point_data
        self._raw = None if self.header.are_points_compressed else (path, start)
        """A file that holds the points uncompressed, and the byte at which they begin."""

    def _find_fields(self, extra_bytes_records: Sequence[bytes], point_size: int) -> None:
        self.point_format = laspy.PointFormat(self.header.point_format.id)
        standard, names = self.point_format.dtype(), list(self.point_format.dimension_names)
        self._extras = extra_fields(
            extra_bytes_records,
            point_size - standard.itemsize,
            taken={*"xyz", *names, *standard.names},
        )
        self._layout = np.dtype(standard.descr + [(f.name, f.dtype) for f in self._extras])

        empty = laspy.PackedPointRecord.zeros(1, self.point_format)
        fields = dict.fromkeys("xyz", np.dtype("f8"))
        fields |= {name: np.asarray(empty[name]).dtype for name in names[3:]}
        self.extra_columns: dict[str, tuple[ExtraField, int]] = {}
        tables = {}
        for field in self._extras:
            if field.dtype.shape:
                tables[field.name] = tuple(f"{field.name}[{i}]" for i in range(*field.dtype.shape))
            for element, name in enumerate(tables.get(field.name, [field.name])):
                self.extra_columns[name] = field, element
                fields[name] = np.dtype("f8") if field.is_scaled else field.dtype.base
        self.fields, self.tables = fields, tables

    @cached_property
    def units(self) -> Units | None:  # type: ignore[override]
        """From the WKT record or the GeoTIFF keys, whichever the header prefers."""
        wkt = self._projection(2112).decode(errors="replace").strip("\0 \n")
        keys = geokeys(self._projection(34735), self._projection(34736))
        return units_of_records(wkt, keys, prefers_wkt=self.header.global_encoding.wkt)

    def _projection(self, number: int) -> bytes:
        return self.envelope.projection(self.path, number)

    def largest_code(self, name: str) -> int:
        if name in self.extra_columns:
            return int(min(self.extra_columns[name][0].limits[1], 255))
        return int(min(self.point_format.dimension_by_name(name).max, 255))

    def exact_type(self, name: str) -> np.dtype[Any]:
        return LasChunk(self, np.empty(0, self._layout)).column(name).dtype

    @contextmanager
    def unpacked(self, scratch: Path) -> Iterator[None]:
        before = self._raw
        if before is None:
            with (scratch / "points").open("wb") as out:
                out.writelines(chunk.records.data for chunk in self._read(CHUNK))
            self._raw = scratch / "points", 0
        try:
            yield
        finally:
            self._raw = before

    def _read(self, size: int) -> Iterator[LasChunk]:
        if self._raw:
            for records in read_records(*self._raw, self._layout, self.count, size):
                yield LasChunk(self, records)
        elif self.count:
            with self._decoding(), self.path.open("rb") as file:
                file.seek(self.header.offset_to_point_data)
                decompressor = lazrs.ParLasZipDecompressor(file, self.envelope.laszip)
                for first in range(0, self.count, size):
                    records = np.empty(min(size, self.count - first), self._layout)
                    decompressor.decompress_many(records.view(np.uint8))
                    if first + size >= self.count:
                        check_last_chunk(file, self.header, self.envelope.laszip)
                    yield LasChunk(self, records)

    def copy(self, out: BinaryIO, suffix: str, added: Sequence[Added], batches: Batches) -> None:
        extras, records = self._widened(added, batches)
        self.envelope.write(out, self.path, self.point_format.id, extras, records, suffix == ".laz")

    def _widened(
        self, added: Sequence[Added], batches: Batches
    ) -> tuple[list[ExtraField], Iterator[Array]]:
        """The extra fields of a copy with the `added` columns, and its points as bytes."""
        existing = {c.name: name for c in added if (name := find(c.name, self.fields))}
        for column in added:
            if column.name in existing and not column.is_code:
                self._check_holds(existing[column.name], *(-90, 300) if column.length else (0, 1))
        old = [f.overwritten() if f.name in existing.values() else f for f in self._extras]
        new = [ExtraField.of_added(column) for column in added if column.name not in existing]
        point = np.dtype(f"V{self._layout.itemsize}")
        wider = np.dtype([("old", point)] + [(f"_{field.name}", field.dtype) for field in new])

        def records() -> Iterator[Array]:
            for chunk, values in batches:
                assert isinstance(chunk, LasChunk)
                block = np.empty(len(chunk), wider)
                block["old"] = chunk.records.view(point)
                copied = LasChunk(self, block["old"].view(self._layout))
                for name, target in existing.items():
                    if target in self.extra_columns:
                        copied.records[target] = self.extra_columns[target][0].stored(values[name])
                    else:
                        copied.standard[target] = values[name]
                for field in new:
                    block[f"_{field.name}"] = field.stored(values[field.name])
                yield block.view(np.uint8)

        return old + new, records()

    def _check_holds(self, name: str, least: float, most: float) -> None:
        low, high = self.extra_columns[name][0].limits
        if self.fields[name].kind != "f" or low > least or high < 0.999 * most:
            raise self.fault(
                f"it has a field '{name}' whose type cannot hold the values from {least} to {most} "
                "that ucrg writes there. Rename or remove that field."
            )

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
