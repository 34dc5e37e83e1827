"""The buffers of clouds that are read one after another, outside a `Survey`."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from ucrg.align.scan import Scan
from ucrg.core.arrays import Array
from ucrg.engine.buffers import find_overlaps, in_buffer, owned_hashes
from ucrg.engine.footprints import bounding_box, covering_another, patches
from ucrg.engine.ledger import digest
from ucrg.io.base import Chunk


class SharedPoints:
    """Tells which points belong to another cloud. Only clouds that overlap are read for it.

    Args:
        clouds: How to open each.
        counted: (N,) whether each point of a cloud's chunk is one that it could claim.
    """

    def __init__(
        self,
        clouds: Mapping[Path, Callable[[], Scan]],
        tiled: bool,
        scratch: Path,
        counted: Callable[[Scan, Chunk], Array],
    ) -> None:
        self._clouds, self._scratch, self._counted = clouds, scratch, counted
        found = {path: bounding_box(scan()) for path, scan in clouds.items() if len(clouds) > 1}
        boxes = {path: box for path, box in found.items() if box is not None}
        for path in covering_another(boxes) if tiled else ():
            own = patches(clouds[path]())
            boxes[path] = np.array([own[:, 0].min(axis=0), own[:, 1].max(axis=0)])
        self._overlaps = find_overlaps(boxes, tiled)

    def buffer_of(self, path: Path, scan: Scan) -> Callable[[Chunk], Array]:
        """What gives, for a chunk of this cloud, (N,) whether each point is another's."""
        if not (overlaps := self._overlaps.get(path)):
            return lambda chunk: np.zeros(len(chunk), bool)
        claimed = {overlap.other: self._claims(overlap.other) for overlap in overlaps}
        return lambda chunk: in_buffer(scan.xyz(chunk), overlaps, claimed)

    def _claims(self, path: Path) -> Array:
        saved = self._scratch / f"{digest(str(path))}.npy"
        if not saved.exists():
            scan = self._clouds[path]()
            parts = (scan.xyz(chunk)[self._counted(scan, chunk)] for chunk in scan.file.chunks())
            hashes = [owned_hashes(xyz, self._overlaps[path]) for xyz in parts]
            self._scratch.mkdir(parents=True, exist_ok=True)
            np.save(saved, np.sort(np.concatenate(hashes)))
        return np.load(saved)
