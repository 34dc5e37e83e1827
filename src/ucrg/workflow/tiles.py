"""Margins for a survey in tiles: each tile sets aside what its neighbours need to see of it."""

from collections.abc import Mapping, Sequence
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
            for chunk, xyz, values in stream:
                heights.see(xyz.take(within(xyz, reach + Terrain.REACH), axis=0))
                np.save(out, Points(xyz, values, heights.stated(chunk)).packed(within(xyz, reach)))
            np.save(out, heights.terrain.essentials() if heights.terrain else np.empty((0, 3)))


def margin_around(box: Array, rims: Sequence[Rim], reach: float) -> Margin:
    """What `rims` hold for the tile in `box`. A neighbour that failed has left none."""
    points, ground = [], [np.empty((0, 3))]
    for rim in filter(lambda rim: rim.path.exists(), rims):
        with rim.path.open("rb") as file:
            while (records := np.load(file)).dtype == np.float32:  # The ground comes last.
                piece = Points.unpacked(records)
                if reach and len(rows := np.flatnonzero(over(piece.xyz, box, reach))):
                    points.append(piece.take(rows))
            ground.append(records[over(records, box, reach + Terrain.REACH)])
    return Margin(points, np.concatenate(ground))
