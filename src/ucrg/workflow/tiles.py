"""Margins for a survey in tiles: each tile sets aside what its neighbours need to see of it."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ucrg.align.scan import Scan
from ucrg.core.arrays import Array, finite
from ucrg.core.points import Margin, Points
from ucrg.geometry.regions import near, over
from ucrg.geometry.terrain import Terrain
from ucrg.io.atomic import replacing
from ucrg.workflow.heights import Heights
from ucrg.workflow.streaming import Stream

_BLOCK = struct.Struct("3q")  # Rows, columns and item size; a .npy header is slow to parse.
_JOINED_ROWS = 100_000


def footprint(scan: Scan) -> Array:
    """(2, 2) the least and greatest x and y in metres: from the header if that can be believed."""
    if (stated := scan.file.bounds) is not None:
        box = (stated * scan.units.scale)[:, :2]
        if over(finite(scan.first_points()), box, 0.1).all():
            return box
    box = np.array([[np.inf] * 2, [-np.inf] * 2])
    for chunk in scan.file.chunks():
        xy = finite(scan.xyz(chunk))[:, :2]
        box[0] = np.minimum(box[0], xy.min(axis=0, initial=np.inf))
        box[1] = np.maximum(box[1], xy.max(axis=0, initial=-np.inf))
    return box


def adjacent(boxes: Mapping[Path, Array], reach: float) -> dict[Path, list[Path]]:
    """For each tile, the others that are near enough to affect it."""
    tiles, corners = list(boxes), np.array(list(boxes.values()))
    return {
        tile: [tiles[i] for i in near(corners, box, reach + Terrain.REACH) if tiles[i] != tile]
        for tile, box in boxes.items()
    }


@dataclass(frozen=True)
class Rim:
    """A scratch file with a tile's points near its neighbours, and its lowest points there."""

    path: Path

    def write(self, stream: Stream, heights: Heights, boxes: Sequence[Array], reach: float) -> None:
        def within(xyz: Array, margin: float) -> Array:
            return np.flatnonzero(over(xyz, boxes, margin))

        with replacing(self.path, durable=False) as out:

            def save(block: Array) -> None:
                out.write(_BLOCK.pack(*block.shape, block.itemsize))
                out.write(np.ascontiguousarray(block).data)

            for chunk, xyz, values in stream:
                heights.see(xyz.take(within(xyz, reach + Terrain.REACH), axis=0))
                save(Points(xyz, values, heights.stated(chunk)).packed(within(xyz, reach)))
            if heights.terrain:
                save(heights.terrain.essentials())

    def blocks(self) -> Iterator[Array]:
        """Packed float32 points, and then float64 ground. A tile that failed has left none."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            while head := file.read(_BLOCK.size):
                rows, width, size = _BLOCK.unpack(head)
                yield np.frombuffer(file.read(rows * width * size), f"f{size}").reshape(rows, width)


def margin_around(box: Array, rims: Sequence[Rim], reach: float) -> Margin:
    """What `rims` hold for the tile in `box`."""
    points, ground = [], [np.empty((0, 3))]
    for block in _joined(block for rim in rims for block in rim.blocks()):
        if block.dtype == np.float64:
            ground.append(block[over(block, box, reach + Terrain.REACH)])
        elif reach:
            piece = Points.unpacked(block)
            if len(rows := np.flatnonzero(over(piece.xyz, box, reach))):
                points.append(piece.take(rows))
    return Margin(points, np.concatenate(ground))


def _joined(blocks: Iterable[Array]) -> Iterator[Array]:
    """Blocks of one type put end to end, since a small tile has many and a rule pays for each."""
    waiting: dict[int, list[Array]] = defaultdict(list)
    rows: Counter[int] = Counter()
    for block in blocks:
        waiting[kind := block.itemsize].append(block)
        rows[kind] += len(block)
        if rows[kind] >= _JOINED_ROWS:
            del rows[kind]
            yield np.concatenate(waiting.pop(kind))
    yield from map(np.concatenate, waiting.values())
