"""PLY: ASCII and both byte orders, with C or NumPy type names. The points are its vertices."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from ucrg.core.errors import UcrgError
from ucrg.core.names import distinct
from ucrg.io.base import Added, Batches, Chunk, CloudFile
from ucrg.io.records import Fields, RecordChunk, filled, is_padding, read_records, widened

if TYPE_CHECKING:
    from ucrg.io.text.lines import Lines

_LONGEST_HEADER = 1 << 20
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_C_NAMES = {"int8": "char", "int16": "short", "int32": "int"}
_C_NAMES |= {f"u{name}": f"u{c_name}" for name, c_name in _C_NAMES.items()}
_C_NAMES |= {"float32": "float", "float64": "double"}
_TYPES = {c_name: name for name, c_name in _C_NAMES.items()} | {
    name: name for name in (*_C_NAMES, "int64", "uint64", "float16")
}


@dataclass
class _Element:
    name: str
    count: int
    last_line: int
    fields: dict[str, np.dtype[Any]] = field(default_factory=dict)
    line_of: dict[str, int] = field(default_factory=dict)
    has_lists: bool = False

    @property
    def size(self) -> int:
        return sum(dtype.itemsize for dtype in self.fields.values())


class PlyFile(CloudFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            opening = file.read(_LONGEST_HEADER)
            length = file.seek(0, 2)
        if not re.match(rb"(?i)(\xef\xbb\xbf)?ply\s", opening):
            raise self._damaged("it does not begin with 'ply'")
        if not (end := re.search(rb"\nend_header[ \t]*\r?\n", opening)):
            raise self._damaged("no 'end_header' line in its first megabyte")
        self._start = end.end()
        self._header = opening[: self._start].splitlines(keepends=True)
        self._encoding, elements = self._parse()

        elements = [element for element in elements if element.count or element.name == "vertex"]
        if not elements or elements[0].name != "vertex":
            raise self._damaged("its first element is not 'vertex'")
        self._vertex, self._has_more = elements[0], len(elements) > 1
        if self._vertex.has_lists or not self._vertex.fields:
            raise self._damaged("each vertex property must be a single number")
        self.fields, self.count = self._vertex.fields, self._vertex.count

        body = length - self._start
        if self._encoding == "ascii":
            if self.count > (body + 1) // (2 * len(self.fields)):
                raise self.truncated(self.count, self._lines.count())
        elif (held := body // self._vertex.size) != self.count:
            end_of_points = self._start + self.count * self._vertex.size
            if held < self.count or not (self._has_more or is_padding(path, end_of_points, length)):
                raise self.truncated(self.count, held)

    def _parse(self) -> tuple[str, list[_Element]]:
        encoding: str | None = None
        elements: list[_Element] = []
        for number, line in enumerate(self._header[1:-1], 1):
            match line.decode(errors="replace").split():
                case [] | ["comment" | "obj_info", *_]:
                    continue
                case ["format", name, _] if name in _BYTE_ORDERS and not encoding:
                    encoding = name
                case ["element", name, count] if re.fullmatch(r"[0-9]{1,18}", count) and encoding:
                    elements.append(_Element(name, int(count), number))
                case ["property", "list", _, _, _] if elements:
                    elements[-1].has_lists = True
                case ["property", kind, *words] if elements and words and kind in _TYPES:
                    element = elements[-1]
                    (name,) = distinct([" ".join(words)], taken=element.fields)
                    order: Any = _BYTE_ORDERS[encoding or "ascii"]
                    element.fields[name] = np.dtype(_TYPES[kind]).newbyteorder(order)
                    element.line_of[name] = element.last_line = number
                case _:
                    raise self._damaged(f"header line {number + 1} is {line.strip()[:60]!r}")
        if not encoding:
            raise self._damaged("it has no 'format' line")
        return encoding, elements

    def _damaged(self, cause: str) -> UcrgError:
        return self.fault(f"not a PLY point cloud ({cause}). Export it again.")

    @cached_property
    def _lines(self) -> "Lines":
        from ucrg.io.text.dialect import Dialect
        from ucrg.io.text.lines import Lines

        newline = b"\r\n" if self._header[-1].endswith(b"\r\n") else b"\n"
        return Lines(self, self._start, tuple(self.fields), Dialect(newline=newline))

    def _read(self, size: int) -> Iterator[Chunk]:
        if self._encoding == "ascii":
            return self._lines.chunks(size, self.count, whole=not self._has_more)
        layout = list(self.fields.items())
        return map(RecordChunk, read_records(self.path, self._start, layout, self.count, size))

    def copy(self, out: BinaryIO, suffix: str, added: Sequence[Added], batches: Batches) -> None:
        fields, header = widened(self.fields, added), list(self._header)
        newline = header[-1][len(header[-1].rstrip(b"\r\n")) :]
        for name, dtype in fields.items():
            if name not in self.fields:
                header[self._vertex.last_line] += _property(name, dtype) + newline
            elif dtype != self.fields[name]:
                header[self._vertex.line_of[name]] = _property(name, dtype) + newline
        out.writelines(header)
        if self._encoding == "ascii":
            self._lines.copy(out, added, batches)
            if self._has_more:
                self._lines.copy_rest(out, self.count)
            return
        order = _BYTE_ORDERS[self._encoding]
        out.writelines(filled(chunk, values, fields, order).data for chunk, values in batches)
        with self.path.open("rb") as file:
            file.seek(self._start + self.count * self._vertex.size)
            shutil.copyfileobj(file, out)


def write_ply(out: BinaryIO, count: int, fields: Fields, batches: Batches) -> None:
    """A new little-endian PLY. Types that the format lacks become double."""
    fields = {n: t if t.name in _C_NAMES else np.dtype("f8") for n, t in fields.items()}
    header = [b"ply", b"format binary_little_endian 1.0", b"element vertex %d" % count]
    header += [_property(name, dtype) for name, dtype in fields.items()]
    out.write(b"\n".join([*header, b"end_header\n"]))
    out.writelines(filled(chunk, values, fields).data for chunk, values in batches)


def _property(name: str, dtype: np.dtype[Any]) -> bytes:
    return f"property {_C_NAMES[dtype.name]} {name}".encode()
