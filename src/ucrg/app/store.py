"""A cloud on disk in small blocks of neighbours, so that any place in it is read at once.

The points of a block are shuffled, so its first few are an even sample of it. A wide view reads
only those.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ucrg.align.reader import CloudReader
from ucrg.core.arrays import Array, has_position
from ucrg.core.kernels import ahead
from ucrg.core.points import Points
from ucrg.core.progress import Progress
from ucrg.geometry.heights import fill_heights
from ucrg.geometry.terrain import Terrain
from ucrg.geometry.voxels import spatial_order
from ucrg.io.atomic import replacing
from ucrg.io.scratch import to_records

_BLOCK, _BATCH = 1024, 1_000_000  # Points.
_CELL = 0.01  # Metres, for the order of the points.


@dataclass(frozen=True, eq=False)
class StoredCloud:
    """`records` hold the columns of `Points`, and each point's `row`. Noise is left out.

    Attributes:
        starts, counts: (B,) where each block is in the records.
        boxes: (B, 2, 3) the least and greatest coordinates of each block.
    """

    records: Array
    starts: Array
    counts: Array
    boxes: Array

    @staticmethod
    def files(path: Path) -> tuple[Path, Path]:
        """The points, and the index. The index is written last, and so vouches for the points."""
        return path.with_suffix(".points"), path.with_suffix(".npz")

    @staticmethod
    def read(path: Path) -> "StoredCloud":
        points, index = StoredCloud.files(path)
        with np.load(index) as saved:
            layout, counts, boxes = saved["layout"], saved["counts"], saved["boxes"]
        records = (
            np.memmap(points, layout.dtype, "r", shape=counts.sum()) if len(counts) else layout
        )
        return StoredCloud(np.asarray(records), counts.cumsum() - counts, counts, boxes)

    @staticmethod
    def write(path: Path, reader: CloudReader, progress: Progress) -> None:
        points, index = StoredCloud.files(path)
        terrain, counts, boxes, first = Terrain(), [np.empty(0, int)], [np.empty((0, 2, 3))], 0
        layout = to_records({"xyz": np.empty((0, 3))})
        with replacing(points) as out, ahead(reader.batches(_BATCH)) as batches:
            for _, batch in batches:
                rows = _in_blocks(batch.coordinates)
                if len(rows):
                    own = batch.take(rows)
                    records = _records(own, rows + first, reader)
                    out.write(records.data)
                    starts, xyz, layout = np.arange(0, len(rows), _BLOCK), own.coordinates, records
                    corners = np.minimum.reduceat(xyz, starts), np.maximum.reduceat(xyz, starts)
                    counts.append(np.diff(starts, append=len(rows)))
                    boxes.append(np.stack(corners, axis=1))
                    terrain.add(xyz)
                first += len(batch)
                progress.advance(len(batch))
        if len(layout):
            _add_heights(np.memmap(points, layout.dtype, "r+"), terrain)
        with replacing(index) as out:
            np.savez(out, layout=layout[:0], counts=np.hstack(counts), boxes=np.vstack(boxes))

    def distances(self, centre: Array) -> Array:
        """(B,) metres from a place to each block's box."""
        nearest = np.clip(centre, self.boxes[:, 0], self.boxes[:, 1])
        return np.linalg.norm(nearest - centre, axis=1)

    def count_near(self, centre: Array, radius: float) -> int:
        """No fewer than the points within `radius`."""
        return int(self.counts[self.distances(centre) <= radius].sum())

    def within(self, centre: Array, radius: float, share: float = 1.0) -> Array:
        """The records in a ball, or an even `share` of them."""
        places = self._places(np.flatnonzero(self.distances(centre) <= radius), share)
        return self.records.take(places[self._away(places, centre) <= radius])

    def radius_holding(self, centre: Array, count: int) -> float:
        """Of the smallest ball with `count` points, or with all if there are fewer."""
        distances = self.distances(centre)
        blocks = np.argsort(distances)
        enough = np.searchsorted(self.counts[blocks].cumsum(), count) + 8

        def radius_among(blocks: Array) -> float:
            away = self._away(self._places(blocks), centre)
            rank = min(count, len(away)) - 1
            return float(np.partition(away, rank)[rank]) if len(away) else 0.0

        return radius_among(np.flatnonzero(distances <= radius_among(blocks[:enough])))

    def _places(self, blocks: Array, share: float = 1.0) -> Array:
        counts = np.ceil(self.counts[blocks] * share).astype(int)
        return np.repeat(self.starts[blocks] + counts - counts.cumsum(), counts) + np.arange(
            counts.sum()
        )

    def _away(self, places: Array, centre: Array) -> Array:
        offsets = self.records["xyz"][places] - centre
        return np.sqrt(np.einsum("nd,nd->n", offsets, offsets))


def _in_blocks(xyz: Array) -> Array:
    """The rows that have a position, with neighbours in one block and each block shuffled."""
    rows = np.flatnonzero(has_position(xyz))
    rows = rows[spatial_order(xyz[rows], _CELL)]
    whole, random = len(rows) - len(rows) % _BLOCK, np.random.default_rng(0)
    blocks = random.permuted(rows[:whole].reshape(-1, _BLOCK), axis=1)
    return np.append(blocks, random.permutation(rows[whole:]))


def _records(points: Points, rows: Array, reader: CloudReader) -> Array:
    """With only the fields that the cloud has, and scores at half precision, to save room."""
    fields = {name: points.fields[name] for name in reader.fields}
    columns = Points(xyz=points.xyz, height=points.height, fields=fields).columns
    scaled = np.moveaxis(points.probabilities().astype(np.float16), 1, 0) if points.sources else ()
    columns |= zip(Points(points.sources, points.scores).columns, scaled, strict=True)
    return to_records(columns | {"row": rows.astype(np.min_scalar_type(reader.scan.file.count))})


def _add_heights(records: "np.memmap[tuple[int], np.dtype[np.void]]", terrain: Terrain) -> None:
    for first in range(0, len(records), _BATCH):
        own = np.asarray(records[first : first + _BATCH])
        own["height"] = fill_heights(own["xyz"].copy(), own["height"].copy(), lambda: terrain)
    records.flush()
