"""Everything in a LAS file but its points, kept as bytes so that it is written back exactly.

A parser rewrites what it understands (projection records, padding, descriptions) and drops what
it does not. Here only the lengths and addresses that new columns must change are touched.
"""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import lazrs

from ucrg.core.arrays import Array
from ucrg.io.base import Added

FRACTION_STEPS = 255

# Addresses in the public header block, and the layouts of records (LAS 1.4 R15).
_MINOR_VERSION, _SIZES, _WAVEFORMS, _EVLRS = 25, 94, 227, 235
_SIZES_LAYOUT = struct.Struct("<HIIBH")  # Header, offset to points, VLRs, format, point length.
_VLR, _EVLR = struct.Struct("<2s16sHH32s"), struct.Struct("<2s16sHQ32s")
_DESCRIPTOR = struct.Struct("<2xBB32s76xd40x32s")  # Type, options, name, scale, description.
_UNDOCUMENTED, _UINT8, _HAS_SCALE, _COMPRESSED = 0, 1, 8, 0x80
_LASZIP, _EXTRA_BYTES = (b"laszip encoded", 22204), (b"LASF_Spec", 4)


@dataclass(frozen=True)
class _Vlr:
    reserved: bytes
    user: bytes
    number: int
    description: bytes
    data: bytes

    @property
    def key(self) -> tuple[bytes, int]:
        return self.user.split(b"\0")[0], self.number

    def __bytes__(self) -> bytes:
        head = _VLR.pack(self.reserved, self.user, self.number, len(self.data), self.description)
        return head + self.data


@dataclass(frozen=True)
class _Evlr:
    """Where an extended record lies, header included. Waveforms can run to gigabytes."""

    key: tuple[bytes, int]
    start: int
    stop: int


@dataclass(frozen=True)
class Envelope:
    header: bytes
    vlrs: tuple[_Vlr, ...]
    padding: bytes
    evlrs: tuple[_Evlr, ...]
    points_end: int

    @staticmethod
    def read(file: BinaryIO) -> "Envelope":
        """Raises ValueError or struct.error where the file is damaged."""
        length = file.seek(0, 2)
        file.seek(0)
        header = file.read(_SIZES + _SIZES_LAYOUT.size)
        if not header.startswith(b"LASF"):
            raise ValueError("it does not begin with 'LASF'")
        header_size, offset, vlr_count, _, _ = _SIZES_LAYOUT.unpack_from(header, _SIZES)
        if not _WAVEFORMS <= header_size + vlr_count * _VLR.size <= offset <= length:
            raise ValueError("its header does not fit in the file")
        header += file.read(max(header_size - len(header), 0))
        vlrs = []
        for _ in range(vlr_count):
            reserved, user, number, size, description = _VLR.unpack(file.read(_VLR.size))
            vlrs.append(_Vlr(reserved, user, number, description, file.read(size)))
        padding = file.read(max(offset - file.tell(), 0))

        start, count = 0, 0
        if header[_MINOR_VERSION] >= 4:
            start, count = struct.unpack_from("<QI", header, _EVLRS)
        if not count and offset <= _waveform_address(header) < length:
            start = _waveform_address(header)  # In LAS 1.3 they are all that follows the points.
            evlrs = [_Evlr((b"LASF_Spec", 65535), start, length)]
            return Envelope(header, tuple(vlrs), padding, tuple(evlrs), start)
        evlrs, position = [], start
        for _ in range(count):
            file.seek(min(position, length))
            _, user, number, size, _ = _EVLR.unpack(file.read(_EVLR.size))
            evlrs.append(_Evlr((user.split(b"\0")[0], number), position, file.tell() + size))
            if (position := evlrs[-1].stop) > length:
                raise ValueError("it ends before its extended records do")
        return Envelope(header, tuple(vlrs), padding, tuple(evlrs), start if count else length)

    @property
    def laszip(self) -> bytes:
        return next((vlr.data for vlr in self.vlrs if vlr.key == _LASZIP), b"")

    def projection(self, path: Path, number: int) -> bytes:
        """The projection record `number`, plain or extended; empty if there is none."""
        key = (b"LASF_Projection", number)
        for evlr in self.evlrs:
            if evlr.key == key:
                with path.open("rb") as file:
                    file.seek(evlr.start + _EVLR.size)
                    return file.read(evlr.stop - file.tell())
        return next((vlr.data for vlr in self.vlrs if vlr.key == key), b"")

    def write(
        self,
        out: BinaryIO,
        original: Path,
        layout: Any,
        new: Sequence[Added],
        records: Iterable[Array],
        compress: bool,
    ) -> None:
        """Write `records`, one byte longer than laspy's `layout` for each `new` column.

        COPC's index no longer fits the points, so its records go and the result is plain LAZ.
        """
        vlrs = [vlr for vlr in self.vlrs if vlr.key != _LASZIP and vlr.key[0] != b"copc"]
        vlrs = _describing(vlrs, layout, new)
        if compress:
            laszip = lazrs.LazVlr.new_for_compression(layout.id, layout.num_extra_bytes + len(new))
            vlrs.append(_Vlr(b"", *_LASZIP, b"lazrs", laszip.record_data()))
        header, body = bytearray(self.header), b"".join(map(bytes, vlrs)) + self.padding
        sizes = len(header), len(header) + len(body), len(vlrs)
        point = layout.id | _COMPRESSED * compress, layout.size + len(new)
        _SIZES_LAYOUT.pack_into(header, _SIZES, *sizes, *point)
        out.write(header + body)

        if compress:
            compressor = lazrs.ParLasZipCompressor(out, laszip)
            for block in records:
                compressor.compress_many(block)
            compressor.done()
        else:
            out.writelines(block.data for block in records)

        evlrs = [evlr for evlr in self.evlrs if evlr.key[0] != b"copc"]
        first = out.seek(0, 2)
        with original.open("rb") as file:
            for evlr in evlrs:
                if evlr.start == _waveform_address(self.header):
                    struct.pack_into("<Q", header, _WAVEFORMS, out.tell())
                file.seek(evlr.start)
                for position in range(evlr.start, evlr.stop, 1 << 24):
                    out.write(file.read(min(1 << 24, evlr.stop - position)))
        if header[_MINOR_VERSION] >= 4 and struct.unpack_from("<QI", header, _EVLRS)[1]:
            struct.pack_into("<QI", header, _EVLRS, first if evlrs else 0, len(evlrs))
        out.seek(0)
        out.write(header)


def _waveform_address(header: bytes) -> int:
    present = header[_MINOR_VERSION] >= 3 and len(header) >= _WAVEFORMS + 8
    return struct.unpack_from("<Q", header, _WAVEFORMS)[0] if present else 0


def _describing(vlrs: list[_Vlr], layout: Any, new: Sequence[Added]) -> list[_Vlr]:
    """`vlrs` with the `new` columns described, after any extra bytes that had no description."""
    if not new:
        return vlrs
    if all(vlr.key != _EXTRA_BYTES for vlr in vlrs):
        vlrs = [*vlrs, _Vlr(b"", *_EXTRA_BYTES, b"Extra Bytes Record", b"")]
    position = [vlr.key for vlr in vlrs].index(_EXTRA_BYTES)
    data = vlrs[position].data if layout.num_extra_bytes else b""
    for dimension in list(layout.extra_dimensions)[len(data) // _DESCRIPTOR.size :]:
        # The count shares its byte with the option bits, and readers confuse the two from 8 up.
        for first in range(0, dimension.num_elements, 7):
            name = f"{dimension.name}{first or ''}".encode()
            size = min(7, dimension.num_elements - first)
            data += _DESCRIPTOR.pack(_UNDOCUMENTED, size, name, 0, b"")
    for column in new:
        options, scale = (_HAS_SCALE, 1 / FRACTION_STEPS) if column.fraction else (0, 0)
        data += _DESCRIPTOR.pack(_UINT8, options, column.name.encode(), scale, b"Fused by ucrg")
    return [replace(vlr, data=data) if i == position else vlr for i, vlr in enumerate(vlrs)]
