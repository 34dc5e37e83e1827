"""Margins for a survey in tiles: each tile saves what its neighbours need to see of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ucrg.align.reader import CloudReader
from ucrg.core.arrays import Array
from ucrg.core.points import Points
from ucrg.geometry.regions import within_boxes
from ucrg.geometry.terrain import Terrain
from ucrg.io.atomic import replacing
from ucrg.io.npy import PARSING_HEADER
from ucrg.io.scratch import to_columns, to_records

_JOINED_ROWS = 100_000


@dataclass(frozen=True)
class Margin:
    """What adjacent tiles add: `points` within reach, and (n, 3) `ground` for the terrain."""

    points: Sequence[Points] = ()
    ground: Array = field(default_factory=lambda: np.empty((0, 3)))


def write_edge(path: Path, reader: CloudReader, neighbours: Array, reach: float) -> None:
    """Save a tile's points near the (B, 2, 2) boxes of its `neighbours`, and then its ground."""
    terrain = Terrain()
    with replacing(path, durable=False) as out:
        for _, points in reader.batches(scratch=path.parent):
            xyz = points.coordinates
            if reader.height:
                terrain.add(xyz.compress(within_boxes(xyz, neighbours, reach + Terrain.REACH), 0))
            edge = points.take(np.flatnonzero(within_boxes(xyz, neighbours, reach)))
            np.save(out, to_records(edge.columns))
        np.save(out, terrain.low_points())


def read_margin(edges: Sequence[Path], boxes: Array, reach: float) -> Margin:
    """What the files `edges` hold for the tile in `boxes`. A tile that failed has left none."""
    ground, records = [np.empty((0, 3))], []
    for block in (block for edge in edges if edge.exists() for block in _blocks(edge)):
        if not block.dtype.names:
            ground.append(block[within_boxes(block, boxes, reach + Terrain.REACH)])
        elif reach:
            records.append(block.compress(within_boxes(block["xyz"], boxes, reach)))
    if not records:
        return Margin((), np.concatenate(ground))
    # In a few large batches, since a small tile has many neighbours and a rule pays for each.
    points = Points.of_columns(to_columns(np.concatenate(records)))
    return Margin(points.batches(_JOINED_ROWS), np.concatenate(ground))


def _blocks(edge: Path) -> Iterator[Array]:
    with edge.open("rb") as file:
        while file.peek(1):
            with PARSING_HEADER:
                block = np.load(file, max_header_size=1 << 20)
            yield block
