"""Lines of delimited numbers, as in text clouds and in ASCII PLY and PCD. Arrow does the parsing.

A chunk keeps its lines as they were written, so a copy changes no digit.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.core.kernels import map_threads
from ucrg.io.base import Added, Batches, Chunk, PointFile
from ucrg.io.records import target_names
from ucrg.io.text.dialect import EMPTY_ROW, Dialect, words_for_missing

_BLOCK = 1 << 22
_LONGEST_LINE = 1 << 20
_STARTS_A_NUMBER = np.isin(np.arange(256), list(b"0123456789+-."))


@dataclass(frozen=True)
class Lines:
    """The rows of `file` from byte `start`, with one cell for each of `names`."""

    file: PointFile
    start: int
    names: tuple[str, ...]
    dialect: Dialect

    def blocks(self) -> Iterator[pa.Array]:
        """All rows that are not empty or comments, each with its line end."""
        end = self.dialect.newline[-1:]
        with self.file.path.open("rb") as stream:
            stream.seek(self.start)
            while block := stream.read(_BLOCK):
                last = len(block) < _BLOCK
                if last and not block.endswith(end):
                    block += self.dialect.newline
                data = np.frombuffer(block, np.uint8)
                edges = np.concatenate([[0], np.flatnonzero(data == end[0]) + 1])
                if len(block) - edges[-1] > _LONGEST_LINE:
                    raise self.file.fault("it has a line of over 1 MB, expected a point per line.")
                if not last:
                    stream.seek(int(edges[-1]) - len(block), 1)
                buffers = [None, pa.py_buffer(edges), pa.py_buffer(block)]
                rows = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
                maybe_empty = np.flatnonzero(~_STARTS_A_NUMBER[data[edges[:-1]]])
                if len(maybe_empty):
                    empty = pc.match_substring_regex(rows.take(maybe_empty), EMPTY_ROW)
                    keep = np.ones(len(rows), bool)
                    keep[maybe_empty] = ~empty.to_numpy(zero_copy_only=False)
                    rows = rows if keep.all() else rows.filter(keep)
                yield rows

    def count(self) -> int:
        return sum(len(rows) for rows in self.blocks())

    def chunks(self, size: int, count: int | None = None, whole: bool = True) -> Iterator[Chunk]:
        """The rows, `size` at a time: all, or the stated `count`, which may be the `whole`."""
        done, waiting = 0, pa.chunked_array([], pa.large_binary())
        for rows in self.blocks():
            waiting = pa.chunked_array([*waiting.chunks, rows])
            while 0 < (due := size if count is None else min(size, count - done)) <= len(waiting):
                yield LineChunk(self, waiting.slice(0, due).chunks, done)
                done, waiting = done + due, waiting.slice(due)
            if done == count and not whole:
                return
            if done == count and len(waiting):
                raise self.file.truncated(count, self.count())
        if count is not None and count > done:
            raise self.file.truncated(count, done + len(waiting))
        if len(waiting):
            yield LineChunk(self, waiting.chunks, done)

    def copy(self, out: BinaryIO, added: Sequence[Added], batches: Batches, gap: str = "") -> None:
        """Write each row as it was, with the added cells put in place of old ones or at the end.

        There they follow a `gap`, if that is not to be the separator.
        """
        targets, dialect = target_names(self.names, added), self.dialect
        for chunk, values in batches:
            assert isinstance(chunk, LineChunk)
            rows = pa.concat_arrays(chunk.pieces).view(pa.large_string())
            rows = pc.ascii_rtrim(rows, " \t\r\n" if dialect.separator == " " else "\r\n")
            cells = [rows]
            for column in added:
                text = _as_text(values[column.name], dialect, not column.is_code)
                if targets[column.name] in self.names:
                    pattern = dialect.around_cell(self.names.index(targets[column.name]))
                    parts = pc.extract_regex(cells[0].view(pa.large_binary()), pattern)
                    before, after = (parts.field(i).view(pa.large_string()) for i in (0, 1))
                    cells[0] = _joined([before, text, after], "")
                else:
                    cells.append(text)
            _write_rows(out, cells, replace(dialect, separator=gap or dialect.separator))

    def copy_rest(self, out: BinaryIO, skipped: int) -> None:
        """Write the rows after the first `skipped`."""
        for rows in self.blocks():
            out.write(_bytes_of(rows.slice(min(skipped, len(rows)))))
            skipped = max(skipped - len(rows), 0)


class LineChunk(Chunk):
    def __init__(self, lines: Lines, pieces: list[pa.Array], first: int) -> None:
        self.lines, self.first = lines, first
        self.pieces = [piece for piece in pieces if len(piece)]
        self._columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return sum(len(piece) for piece in self.pieces)

    def column(self, name: str) -> Array:
        if name not in self._columns:
            self._columns |= self._numbers or self._parsed([name])
        return self._columns[name]

    @cached_property
    def _numbers(self) -> Mapping[str, Array]:
        """All numeric columns in one pass; none if any is faulty, since it may not be needed."""
        try:
            return self._parsed(list(self.lines.file.fields))
        except UcrgError:
            return {}

    def _parsed(self, names: Sequence[str]) -> Mapping[str, Array]:
        try:
            tables = map_threads(lambda piece: self._table(piece, names), self.pieces)
        except pa.ArrowInvalid as error:
            raise self._first_fault(names, error) from error
        return {name: pa.concat_tables(tables)[name].to_numpy() for name in names}

    def _table(self, rows: pa.Array, names: Sequence[str]) -> pa.Table:
        dialect = self.lines.dialect

        def parse(text: pa.Array) -> pa.Table:
            return csv.read_csv(
                pa.BufferReader(_bytes_of(text)),
                csv.ReadOptions(column_names=self.lines.names, use_threads=False),
                csv.ParseOptions(delimiter=dialect.separator),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.float64()),
                    include_columns=names,
                    decimal_point=dialect.decimal,
                    null_values=words_for_missing()
                    if dialect.separator == " "
                    else ["", *words_for_missing()],
                ),
            )

        try:
            table = parse(rows)
        except pa.ArrowInvalid:
            if dialect.separator != " ":
                raise
            words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(rows.view("large_string")))
            table = parse(_joined([pc.binary_join(words, _scalar(" ")), _scalar("\n")], ""))
        if len(table) != len(rows):
            raise pa.ArrowInvalid("a quote or a stray line end joins or splits rows")
        return table

    def _first_fault(self, names: Sequence[str], error: Exception) -> UcrgError:
        expected, dialect = self.lines.names, self.lines.dialect
        rows: Iterable[bytes] = (row for piece in self.pieces for row in piece.to_pylist())
        for number, row in enumerate(rows, self.first + 1):
            text = row.decode(errors="replace").strip("\r\n")
            cells, where = dialect.cells(text), f"data row {number:,} ({text[:80]!r})"
            if len(cells) != len(expected):
                return self.lines.file.fault(
                    f"{where} has {len(cells)} values, expected {len(expected)} like the other "
                    "rows. Mend or remove that row."
                )
            for name in names:
                if dialect.is_word(cell := cells[expected.index(name)]):
                    return self.lines.file.fault(
                        f"{where} has {cell[:40]!r} in column '{name}', expected a number such "
                        f"as 1234{dialect.decimal}5, with no unit or thousands separator."
                    )
        return self.lines.file.fault(f"its rows cannot be read ({error}). Export it again.")


def write_records(out: BinaryIO, records: Array, dialect: Dialect, spaced: int = 1) -> None:
    """Write a structured array as rows, with the fewest digits that lose nothing.

    The first `spaced` cells have spaces between them, whatever the separator.
    """
    cells = [_as_text(records[name], dialect) for name in records.dtype.names or ()]
    _write_rows(out, [_joined(cells[:spaced], " "), *cells[spaced:]], dialect)


def _as_text(values: Array, dialect: Dialect, rounded: bool = False) -> pa.Array:
    text = pa.array(values.round(4) if rounded else values).cast(pa.large_string())
    if dialect.decimal == "." or values.dtype.kind != "f":
        return text
    text = pc.replace_substring(text, ".", dialect.decimal)
    return _joined([_scalar('"'), text, _scalar('"')], "") if dialect.separator == "," else text


def _write_rows(out: BinaryIO, cells: list[pa.Array], dialect: Dialect) -> None:
    rows = _joined([_joined(cells, dialect.separator), _scalar(dialect.newline.decode())], "")
    out.write(_bytes_of(rows))


def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _joined(parts: list[pa.Array], separator: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _scalar(separator))


def _bytes_of(rows: pa.Array) -> pa.Buffer:
    """The rows' bytes, end to end, without a copy."""
    if not len(rows):
        return pa.py_buffer(b"")
    _, edges, data = rows.buffers()
    start, stop = np.frombuffer(edges, np.int64)[[rows.offset, rows.offset + len(rows)]].tolist()
    return data.slice(start, stop - start)
