"""Colour across formats: 16 bits a channel in LAS, 8 in PLY and PTS, and packed together in PCD."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.names import find
from ucrg.io.base import Chunk, Column, Columns, PointFile

CHANNELS = ("red", "green", "blue")
_NAMES = (CHANNELS, ("r", "g", "b"), tuple(f"diffuse_{channel}" for channel in CHANNELS))
_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}


@dataclass(frozen=True)
class Colour:
    """A cloud's three channels.

    Attributes:
        factor: What takes them to 16 bits. It comes from their values, since many LAS files hold
            8-bit colour and text has no types.
        bits: The depth that they need to lose nothing; 32 if they are not whole numbers.
    """

    channels: Columns
    factor: int
    bits: int

    @staticmethod
    def of(cloud: PointFile, columns: Columns) -> "Colour | None":
        """None if no three of the `columns` are named as channels and hold such values."""
        found = ([name for c in names if (name := find(c, columns))] for names in _NAMES)
        if not (names := next((names for names in found if len(names) == 3), None)):
            return None
        channels = {name: columns[name] for name in names}
        if all(column.dtype == np.uint8 for column in channels.values()):
            return Colour(channels, 256, 8)
        top, whole, fine = 0.0, True, False
        for values in (column.read(c) for c in cloud.chunks() for column in channels.values()):
            top = max(top, float(np.fmax.reduce(values, initial=0)))
            if top > 65535 or np.fmin.reduce(values, initial=0) < 0:
                return None
            whole = whole and (values.dtype.kind != "f" or bool((values % 1 == 0).all()))
            if whole:
                high, low = np.divmod(values.astype(np.uint16), 256)
                fine = fine or bool(((low != 0) & (low != high)).any())
        factor = 1 if top > 255 else 65535 if top <= 1 and not whole else 256
        return Colour(channels, factor, 32 if not whole else 16 if fine and top > 255 else 8)

    def at_depth(self, bits: int) -> dict[str, Column]:
        """`red`, `green` and `blue`, of 8 or 16 bits."""
        dtype = np.dtype(f"u{bits // 8}")

        def read(column: Column, chunk: Chunk) -> Array:
            deep = np.rint(np.nan_to_num(column.read(chunk)) * np.float32(self.factor))
            return (deep.astype(np.uint16) >> (16 - bits)).astype(dtype)

        columns = (Column(dtype, partial(read, column)) for column in self.channels.values())
        return dict(zip(CHANNELS, columns, strict=True))


def recoloured(cloud: PointFile, columns: Columns, bits: int) -> dict[str, Column]:
    """`columns` with colour of this depth. If that loses detail, `original_red` and so on stay."""
    if not (colour := Colour.of(cloud, columns)):
        return dict(columns)
    others = {name: column for name, column in columns.items() if name not in colour.channels}
    originals = {f"original_{name}": column for name, column in colour.channels.items()}
    return others | colour.at_depth(bits) | (originals if colour.bits > bits else {})


def packed(cloud: PointFile, columns: Columns) -> dict[str, Column]:
    """The field `rgb` or `rgba` that the Point Cloud Library reads, if there is colour."""
    if not (colour := Colour.of(cloud, columns)):
        return {}
    channels = colour.at_depth(8)
    if (alpha := find("alpha", columns)) and columns[alpha].dtype == np.uint8:
        channels["alpha"] = columns[alpha]
    name, dtype = ("rgba", np.uint32) if "alpha" in channels else ("rgb", np.float32)

    def read(chunk: Chunk) -> Array:
        parts = [c.read(chunk).astype(np.uint32) << _SHIFTS[n] for n, c in channels.items()]
        return np.bitwise_or.reduce(parts).view(dtype)

    return {name: Column(np.dtype(dtype), read)}


def unpacked(name: str, dtype: np.dtype[np.generic]) -> dict[str, Column]:
    """The channels of a PCD's field `rgb` or `rgba`, which are the bytes of its number."""

    def read(channel: str, chunk: Chunk) -> Array:
        bits = chunk.column(name).astype(dtype).view(np.uint32)
        return (bits >> _SHIFTS[channel]).astype(np.uint8)

    channels = (*CHANNELS, "alpha") if name == "rgba" else CHANNELS
    return {channel: Column(np.dtype(np.uint8), partial(read, channel)) for channel in channels}
