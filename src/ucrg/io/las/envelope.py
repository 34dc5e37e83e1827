"""Everything in a LAS file but its points, kept as bytes so that it is written back exactly.

A parser rewrites what it understands (projection records, padding, descriptions) and drops what
it does not. Here only the lengths and addresses that new columns must change are touched.
"""

import io
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs

from ucrg.core.arrays import Array
from ucrg.io.las.extra import DESCRIPTOR_SIZE, ExtraField

# Addresses in the public header block, and the layouts of records (LAS 1.4 R15).
_MINOR_VERSION, _DATE, _SIZES, _LEGACY_COUNT = 25, 90, 94, 107
_WAVEFORMS, _EVLRS, _COUNT = 227, 235, 247
_SIZES_LAYOUT = struct.Struct("<HIIBH")  # Header, offset to points, VLRs, format, point length.
_VLR, _EVLR = struct.Struct("<2s16sHH32s"), struct.Struct("<2s16sHQ32s")
_LASZIP_ITEM = struct.Struct("<HHH")  # Kind, size, version.
_LASZIP_ITEMS, _WAVE_PACKET_ITEM, _COMPRESSED = 34, 9, 0x80
_DESCRIPTORS_IN_A_VLR = 0xFFFF // DESCRIPTOR_SIZE
_LASZIP, EXTRA_BYTES = (b"laszip encoded", 22204), (b"LASF_Spec", 4)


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
            start, count, points = struct.unpack_from("<QIQ", header, _EVLRS)
            if not points:  # Some writers fill in only the count of earlier versions.
                legacy = header[_LEGACY_COUNT : _LEGACY_COUNT + 4]
                header = header[:_COUNT] + legacy + header[_COUNT + 4 :]
        evlrs, position = [], start
        for _ in range(count):
            file.seek(min(position, length))
            _, user, number, size, _ = _EVLR.unpack(file.read(_EVLR.size))
            evlrs.append(_Evlr((user.split(b"\0")[0], number), position, file.tell() + size))
            if (position := evlrs[-1].stop) > length:
                raise ValueError("it ends before its extended records do")
        if not count and offset <= (start := _waveform_address(header)) < length:
            evlrs = [_Evlr((b"LASF_Spec", 65535), start, length)]  # In LAS 1.3 nothing follows.
        return Envelope(header, tuple(vlrs), padding, tuple(evlrs), start if evlrs else length)

    @property
    def laszip(self) -> bytes:
        return next((vlr.data for vlr in self.vlrs if vlr.key == _LASZIP), b"")

    @property
    def point_size(self) -> int:
        return _SIZES_LAYOUT.unpack_from(self.header, _SIZES)[-1]

    def parsed_header(self) -> laspy.LasHeader:
        """The header block alone: laspy refuses files over records and dates that do not matter."""
        block = bytearray(self.header)
        size, offset, _, point_format, point_size = _SIZES_LAYOUT.unpack_from(block, _SIZES)
        _SIZES_LAYOUT.pack_into(block, _SIZES, size, size, 0, point_format, point_size)
        block[_DATE:_SIZES] = bytes(4)
        header = laspy.LasHeader.read_from(io.BytesIO(block))
        header.offset_to_point_data = offset
        return header

    def records(self, path: Path, key: tuple[bytes, int]) -> list[bytes]:
        """The contents of each record with this user and number: plain ones, then extended."""
        found = [vlr.data for vlr in self.vlrs if vlr.key == key]
        for evlr in self.evlrs:
            if evlr.key == key:
                with path.open("rb") as file:
                    file.seek(evlr.start + _EVLR.size)
                    found.append(file.read(evlr.stop - file.tell()))
        return found

    def projection(self, path: Path, number: int) -> bytes:
        """The projection record `number`, extended or else plain; empty if there is none."""
        key = (b"LASF_Projection", number)
        found, plain = self.records(path, key), sum(vlr.key == key for vlr in self.vlrs)
        return (found[plain:] or found or [b""])[0]

    def write(
        self,
        out: BinaryIO,
        original: Path,
        point_format: int,
        extras: Sequence[ExtraField],
        records: Iterable[Array],
        compress: bool,
    ) -> None:
        """Write `records`, which hold the standard fields of `point_format` and then `extras`.

        COPC's index no longer fits the points, so its records go and the result is plain LAZ.
        """
        vlrs = [vlr for vlr in self.vlrs if vlr.key != _LASZIP and vlr.key[0] != b"copc"]
        vlrs = _describing(vlrs, extras)
        extra_bytes = sum(field.dtype.itemsize for field in extras)
        if compress:
            laszip = _compression(point_format, extra_bytes)
            vlrs.append(_Vlr(b"", *_LASZIP, b"lazrs", laszip.record_data()))
        header, body = bytearray(self.header), b"".join(map(bytes, vlrs)) + self.padding
        sizes = len(header), len(header) + len(body), len(vlrs)
        point_size = laspy.PointFormat(point_format).size + extra_bytes
        point = point_format | _COMPRESSED * compress, point_size
        _SIZES_LAYOUT.pack_into(header, _SIZES, *sizes, *point)
        out.write(header + body)

        if compress:
            compressor = lazrs.ParLasZipCompressor(out, laszip)
            for block in records:
                compressor.compress_many(block)
            compressor.done()
        else:
            out.writelines(block.data for block in records)

        evlrs = [evlr for evlr in self.evlrs if evlr.key[0] != b"copc" and evlr.key != EXTRA_BYTES]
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


def _compression(point_format: int, extra_bytes: int) -> lazrs.LazVlr:
    """lazrs calls its coding of wave packets version 2. It is LASzip's 1, which has no 2."""
    record = bytearray(lazrs.LazVlr.new_for_compression(point_format, extra_bytes).record_data())
    for address in range(_LASZIP_ITEMS, len(record), _LASZIP_ITEM.size):
        kind, size, _ = _LASZIP_ITEM.unpack_from(record, address)
        if kind == _WAVE_PACKET_ITEM:
            _LASZIP_ITEM.pack_into(record, address, kind, size, 1)
    return lazrs.LazVlr(bytes(record))


def _waveform_address(header: bytes) -> int:
    present = header[_MINOR_VERSION] >= 3 and len(header) >= _WAVEFORMS + 8
    return struct.unpack_from("<Q", header, _WAVEFORMS)[0] if present else 0


def _describing(vlrs: list[_Vlr], extras: Sequence[ExtraField]) -> list[_Vlr]:
    """`vlrs` with all `extras` described in one record, since most readers look no further."""
    old = next((vlr for vlr in vlrs if vlr.key == EXTRA_BYTES), None)
    position = vlrs.index(old) if old else len(vlrs)
    first = old or _Vlr(b"", *EXTRA_BYTES, b"Extra Bytes Record", b"")
    descriptors = [field.descriptor for field in extras]
    new = [
        replace(first, data=b"".join(descriptors[start : start + _DESCRIPTORS_IN_A_VLR]))
        for start in range(0, len(extras), _DESCRIPTORS_IN_A_VLR)
    ]
    return vlrs[:position] + new + [vlr for vlr in vlrs[position:] if vlr.key != EXTRA_BYTES]
