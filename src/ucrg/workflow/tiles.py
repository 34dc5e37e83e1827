"""Margins for a survey in tiles: each tile sets aside what its neighbours need to see of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ucrg.align.scan import Scan
from ucrg.core.arrays import Array, finite
from ucrg.core.points import Points
from ucrg.geometry import terrain
from ucrg.geometry.regions import over
from ucrg.io.atomic import replacing
from ucrg.io.base import CHUNK
from ucrg.workflow.streaming import Heights, Margin, Stream


def footprint(scan: Scan) -> Array:
    """(2, 2) the least and greatest x and y in metres: from the header if that can be believed."""
    if (stated := scan.file.bounds) is not None:
        box = (stated * scan.units.scale)[:, :2]
        if over(finite(scan.first_points()), box, 0.1).all():
            return box
    box = np.array([[np.inf] * 2, [-np.inf] * 2])
    for chunk in scan.file.coordinate_chunks(CHUNK):
        xy = finite(scan.xyz(chunk))[:, :2]
        box[0] = np.minimum(box[0], xy.min(axis=0, initial=np.inf))
        box[1] = np.maximum(box[1], xy.max(axis=0, initial=-np.inf))
    return box


def adjacent(boxes: Mapping[Path, Array], reach: float) -> dict[Path, list[Path]]:
    """For each tile, the others that are near enough to affect it."""
    tiles, corners = list(boxes), np.array(list(boxes.values())).reshape(-1, 2, 2)
    gap = max(reach, terrain.REACH)
    found = {}
    for tile, (low, high) in boxes.items():
        near = ((corners[:, 0] <= high + gap) & (corners[:, 1] >= low - gap)).all(axis=1)
        found[tile] = [tiles[i] for i in np.flatnonzero(near) if tiles[i] != tile]
    return found


@dataclass(frozen=True)
class Rim:
    """A scratch file with a tile's points near its neighbours, and its lowest points."""

    path: Path

    def write(self, stream: Stream, heights: Heights, boxes: Sequence[Array], reach: float) -> None:
        with replacing(self.path, durable=False) as out:
            for chunk, xyz, values in stream:
                heights.see(xyz)
                rows = np.flatnonzero(np.any([over(xyz, box, reach) for box in boxes], axis=0))
                np.save(out, Points(xyz, values, heights.stated(chunk)).take(rows).packed())
            np.save(out, heights.terrain.essentials() if heights.terrain else np.empty((0, 3)))


def margin_around(box: Array, rims: Sequence[Rim], reach: float) -> Margin:
    """What `rims` hold for the tile in `box`. A neighbour that failed has left none."""
    points, ground = [], [np.empty((0, 3))]
    for rim in filter(lambda rim: rim.path.exists(), rims):
        with rim.path.open("rb") as file:
            while (records := np.load(file)).dtype == np.float32:  # The ground comes last.
                piece = Points.unpacked(records)
                near = piece.take(np.flatnonzero(over(piece.xyz, box, reach)))
                points += [near] if reach and len(near) else []
            ground.append(records[over(records, box, reach + terrain.REACH)])
    return Margin(points, np.concatenate(ground))
