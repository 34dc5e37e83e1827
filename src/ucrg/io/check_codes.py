"""The `check` column of a check file: all that is needed to weigh that row, in one opaque word.

Each row carries its own part of the design. So the file can be sorted, cut, renamed and mailed,
and outlives the map that it was drawn from. The word is scrambled because its stratum would give
the map's answer away, and it has a checksum. Neither is meant to withstand a forger.
"""

import base64
import hashlib
from dataclasses import astuple, dataclass

CHECK_COLUMN = "check"

_PREFIX = "c"  # Names this layout, and keeps a spreadsheet from seeing a number.
_WIDTHS = (3, 3, 2, 3, 3, 5, 2, 5, 5)
_CHECKSUM = 4


@dataclass(frozen=True)
class CheckCode:
    """
    Attributes:
        survey: A digest of the map's clouds, in three bytes.
        design: A digest of its strata, in three bytes.
        draw: Tells two samples of one design apart, in two bytes.
        turn: The check's place in that sample, from 0.
        cloud: Which of the clouds, in the order of their names.
        row: The point's row in that cloud.
        size: The points in its `stratum`.
        total: The points in all strata.
    """

    survey: int
    design: int
    draw: int
    turn: int
    cloud: int
    row: int
    stratum: int
    size: int
    total: int

    def __str__(self) -> str:
        plain = b"".join(map(int.to_bytes, astuple(self), _WIDTHS))
        checksum = _hash(plain, _CHECKSUM)
        return _PREFIX + base64.b32encode(checksum + _scrambled(plain, checksum)).decode().lower()

    @staticmethod
    def parse(text: str) -> "CheckCode | None":
        """None for anything but a whole code."""
        try:
            raw = base64.b32decode(text.strip().lower().removeprefix(_PREFIX), casefold=True)
        except ValueError:
            return None
        plain = _scrambled(raw[_CHECKSUM:], raw[:_CHECKSUM])
        if len(plain) != sum(_WIDTHS) or _hash(plain, _CHECKSUM) != raw[:_CHECKSUM]:
            return None
        starts = (sum(_WIDTHS[:field]) for field in range(len(_WIDTHS)))
        return CheckCode(
            *(int.from_bytes(plain[at:][:n]) for at, n in zip(starts, _WIDTHS, strict=True))
        )


def short_digest(value: object, size: int = 3) -> int:
    """Of plain numbers and text, in `size` bytes."""
    return int.from_bytes(_hash(ascii(value).encode(), size))


def _hash(data: bytes, size: int) -> bytes:
    return hashlib.shake_128(data).digest(size)


def _scrambled(data: bytes, key: bytes) -> bytes:
    """Its own inverse."""
    return bytes(a ^ b for a, b in zip(data, _hash(key, len(data)), strict=True))
