"""How many points a LAS or LAZ file really holds. Decoders take the header's word for it."""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import lazrs
import numpy as np

from ucrg.io.records import is_padding

_FIRST_LAYERED_FORMAT = 6
_SPARE_BYTES = 8
"""More than the arithmetic coder writes after a chunk's last point."""


def points_held(path: Path, header: Any, end: int) -> int:
    """In an uncompressed file whose points, and any padding after them, stop at byte `end`."""
    size, start = header.point_format.size, header.offset_to_point_data
    held, ragged = divmod(max(end - start, 0), size)
    stated_end = start + header.point_count * size
    if held <= header.point_count:
        return held
    if is_padding(path, stated_end, end):
        return header.point_count
    if ragged and header.point_count:  # Either a last point is cut short, or these are no points.
        xyz = np.fromfile(path, "<i4", 3, offset=stated_end) * header.scales + header.offsets
        span = np.max(header.maxs - header.mins)
        if span and ((xyz < header.mins - span) | (xyz > header.maxs + span)).any():
            return header.point_count
    return held


def check_chunks(file: BinaryIO, header: Any, end: int, laszip: bytes) -> None:
    """Raises ValueError unless the table of a LAZ file's chunks agrees with its header."""
    start, count, size = header.offset_to_point_data, header.point_count, header.point_format.size
    if not count and end <= start + 16:
        return
    file.seek(start)
    if not start <= struct.unpack("<q", file.read(8))[0] <= end - 8:
        file.seek(-8, 2)  # A writer that cannot seek puts the table's address last.
        if not start <= struct.unpack("<q", file.read(8))[0] <= end - 8:
            raise ValueError("it ends before its compressed points do")
    before, most, length = _last_chunk(file, header, laszip)
    agrees = before < count <= before + most if length else not count
    if length and header.point_format.id >= _FIRST_LAYERED_FORMAT:
        file.seek(size, 1)  # Such a chunk gives its count after its first point.
        agrees = count == before + struct.unpack("<I", file.read(4))[0]
    if not agrees:
        raise _miscounted(count)


def check_last_chunk(file: BinaryIO, header: Any, laszip: bytes) -> None:
    """Raises ValueError if the stated points can be decoded without the end of the last chunk.

    In point formats 0 to 5, nothing else shows that it holds more points than the header says.
    """
    size = header.point_format.size
    before, most, length = _last_chunk(file, header, laszip)
    stated = header.point_count - before
    if header.point_format.id >= _FIRST_LAYERED_FORMAT or stated == most:
        return
    data, points = file.read(length - _SPARE_BYTES), np.empty(stated * size, np.uint8)
    try:
        lazrs.decompress_points_with_chunk_table(data, laszip, points, [(stated, len(data))])
    except lazrs.LazrsError:
        return
    raise _miscounted(header.point_count)


def _last_chunk(file: BinaryIO, header: Any, laszip: bytes) -> tuple[int, int, int]:
    """Go to it, and give the points before it, the most that it can hold, and its bytes."""
    file.seek(header.offset_to_point_data)
    chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(laszip))
    while chunks and (not chunks[-1][0] or chunks[-1][1] < header.point_format.size):
        chunks.pop()  # Some writers end with an empty one.
    *others, (most, length) = chunks or [(0, 0)]
    file.seek(header.offset_to_point_data + 8 + sum(length for _, length in others))
    return sum(points for points, _ in others), most, length


def _miscounted(count: int) -> ValueError:
    return ValueError(f"its compressed points do not number {count:,}, as stated")
