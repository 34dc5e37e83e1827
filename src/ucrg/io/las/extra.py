"""The extra bytes of a LAS point, as the file's Extra Bytes records describe them (LAS 1.4 R15).

laspy reads only the first such record, loses `no_data`, and gives up on repeated names.
"""

import struct
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.names import distinct
from ucrg.io.base import Added

DESCRIPTOR_SIZE = 192
FRACTION_STEPS = 255

_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
_UNDOCUMENTED = 0
# Addresses in a descriptor, and its option bits.
_TYPE, _OPTIONS, _NAME, _NO_DATA, _SCALE, _OFFSET = 2, 3, slice(4, 36), 40, 112, 136
_HAS_NO_DATA, _HAS_MIN, _HAS_MAX, _HAS_SCALE, _HAS_OFFSET = 1, 2, 4, 8, 16
_DESCRIPTOR = struct.Struct("<2xBB32s76xd40x32s")  # Type, options, name, scale, description.


@dataclass(frozen=True)
class ExtraField:
    """One descriptor, kept as bytes. A field may be an array of several values a point."""

    descriptor: bytes

    @staticmethod
    def of_added(column: Added) -> "ExtraField":
        """A float for a length; else a byte, which is scaled if it holds a fraction."""
        options, scale = (_HAS_SCALE, 1 / FRACTION_STEPS) if column.fraction else (0, 0)
        name, kind = column.name.encode(), _TYPES.index("f4" if column.length else "u1") + 1
        return ExtraField(_DESCRIPTOR.pack(kind, options, name, scale, b"Fused by ucrg"))

    @cached_property
    def name(self) -> str:
        return self.descriptor[_NAME].split(b"\0")[0].decode(errors="replace")

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """As stored."""
        if self.descriptor[_TYPE] == _UNDOCUMENTED:
            base, width = "u1", self.descriptor[_OPTIONS]
        else:
            more, position = divmod(self.descriptor[_TYPE] - 1, len(_TYPES))
            base, width = _TYPES[position], more + 1
        return np.dtype(f"<{base}" if width == 1 else (f"<{base}", (width,)))

    @property
    def is_scaled(self) -> bool:
        return self._has(_HAS_SCALE | _HAS_OFFSET)

    def values(self, stored: Array, element: int = 0) -> Array:
        """What one `element`'s `stored` numbers stand for: scaled, and NaN for no-data."""
        scale, offset = self._scaling(element)
        values = stored * scale + offset if self.is_scaled else stored
        if not self._has(_HAS_NO_DATA):
            return values
        values = values.astype(np.promote_types(values.dtype, np.float32))
        values[stored == self._no_data(element)] = np.nan
        return values

    def stored(self, values: Array) -> Array:
        """The numbers to store for `values`."""
        if self.is_scaled:
            scale, offset = self._scaling(0)
            values = (values - offset) * (1 / scale)
        whole = self.dtype.kind != "f" and values.dtype.kind == "f"
        return (np.rint(np.nan_to_num(values)) if whole else values).astype(self.dtype)

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value that the field can hold."""
        info: Any = np.finfo(self.dtype) if self.dtype.kind == "f" else np.iinfo(self.dtype)
        scale, offset = self._scaling(0)
        low, high = sorted(float(end) * scale + offset for end in (info.min, info.max))
        return low, high

    def overwritten(self) -> "ExtraField":
        """Without the no-data value, minimum and maximum, which were those of the old values."""
        changed = bytearray(self.descriptor)
        if changed[_TYPE] != _UNDOCUMENTED:
            changed[_OPTIONS] &= ~(_HAS_NO_DATA | _HAS_MIN | _HAS_MAX)
        return ExtraField(bytes(changed))

    def renamed(self, name: str) -> "ExtraField":
        if name == self.name:
            return self
        changed = bytearray(self.descriptor)
        changed[_NAME] = struct.pack("32s", name.encode())
        return ExtraField(bytes(changed))

    def _has(self, options: int) -> bool:
        return self.descriptor[_TYPE] != _UNDOCUMENTED and bool(self.descriptor[_OPTIONS] & options)

    def _number(self, code: str, address: int, element: int) -> Any:
        return struct.unpack_from(f"<{code}", self.descriptor, address + 8 * element)[0]

    def _scaling(self, element: int) -> tuple[float, float]:
        return (
            self._number("d", _SCALE, element) if self._has(_HAS_SCALE) else 1.0,
            self._number("d", _OFFSET, element) if self._has(_HAS_OFFSET) else 0.0,
        )

    def _no_data(self, element: int) -> Any:
        """It is a stored number, before any scale, widened to eight bytes."""
        base = self.dtype.base
        value = self._number({"u": "Q", "i": "q", "f": "d"}[base.kind], _NO_DATA, element)
        if base.kind == "f":
            with np.errstate(over="ignore"):
                return base.type(value)
        return np.iinfo(base).max if value == 2**64 - 1 else value  # -1, in an unsigned field.


def extra_fields(records: Sequence[bytes], size: int, taken: Collection[str]) -> list[ExtraField]:
    """The fields that fill a point's `size` extra bytes, under names that are not `taken`.

    Each of the `records` goes on from the one before. If together they describe too much, one
    restates the others. Bytes that none describes become the field `ExtraBytes`.
    """
    if not size:
        return []
    listed = [_described(record) for record in records]
    candidates = [[field for fields in listed for field in fields], *reversed(listed)]
    fitting = [fields for fields in candidates if _size(fields) <= size]
    if not fitting:
        raise ValueError(
            f"it describes {_size(candidates[0])} extra bytes a point, but its points have {size}"
        )
    fields = max(fitting, key=_size)
    # The count shares its byte with the option bits, and readers confuse the two from 8 up.
    spare = size - _size(fields)
    for first in range(0, spare, 7):
        name, length = f"ExtraBytes{first or ''}".encode(), min(7, spare - first)
        fields.append(ExtraField(_DESCRIPTOR.pack(_UNDOCUMENTED, length, name, 0, b"")))
    names = distinct([field.name or "extra" for field in fields], taken)
    return [field.renamed(name) for field, name in zip(fields, names, strict=True)]


def _described(record: bytes) -> list[ExtraField]:
    starts = range(0, len(record) - DESCRIPTOR_SIZE + 1, DESCRIPTOR_SIZE)
    fields = [ExtraField(record[start : start + DESCRIPTOR_SIZE]) for start in starts]
    if unknown := [field for field in fields if field.descriptor[_TYPE] > 3 * len(_TYPES)]:
        raise ValueError(f"its extra field '{unknown[0].name}' is of no known type")
    return [field for field in fields if field.dtype.itemsize]


def _size(fields: Iterable[ExtraField]) -> int:
    return sum(field.dtype.itemsize for field in fields)
