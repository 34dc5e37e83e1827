"""Reading a cloud as batches of points, with whatever columns a job needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ucrg.align.aligned import Aligned, Watcher
from ucrg.align.fields.layout import field_named, find_field
from ucrg.align.inputs import CloudInput
from ucrg.align.noise import Noise
from ucrg.align.opening import open_sources
from ucrg.align.reference import Reference, find_label_field
from ucrg.core.alignment import AlignedCloud
from ucrg.core.arrays import Array, finite_or_zero
from ucrg.core.names import find, spellings
from ucrg.core.points import Points
from ucrg.core.reading import Reading
from ucrg.geometry.heights import usable_heights
from ucrg.io.base import CHUNK, Chunk


class CloudReader:
    """Making one checks all that the headers can show; `batches` then reads the points.

    Args:
        readings: How to read each source whose scores are wanted.
        coordinates: Whether the batches need `xyz`. Noise has NaN there.
        height: Whether they need `height`. It is NaN where it is still to be computed.
        fields: The cloud's own fields that they need.
        optional: Fields that are read if the cloud has them, and are zero otherwise.
    """

    def __init__(
        self,
        cloud: CloudInput,
        readings: Mapping[str, Reading],
        coordinates: bool = False,
        height: bool = False,
        fields: Sequence[str] = (),
        optional: Sequence[str] = (),
    ) -> None:
        self.cloud, self.scan, self.height = cloud, cloud.scan(), height
        self.noise = Noise(file := self.scan.file, cloud.noise_codes)
        self.aligned = Aligned(self.scan, open_sources(cloud, self.scan, readings))
        self.fields = {name: field_named(file, name, "the model's input") for name in fields}
        self.fields |= {name: found for name in optional if (found := self._find(name))}
        self._wanted = (*fields, *optional)
        self.blank_fields = list(optional)
        """The `optional` fields that have been zero in all batches so far."""
        self._coordinates = coordinates or height
        self._height_field = cloud.height_field and find_field(file, cloud.height_field)

    @property
    def lacks_height_field(self) -> bool:
        return bool(self.height and self.cloud.height_field and not self._height_field)

    @property
    def record(self) -> AlignedCloud:
        """How each source was matched, once `batches` has run to its end."""
        path, count = str(self.cloud.path), self.scan.file.count
        return AlignedCloud(cloud=path, points=count, sources=self.aligned.alignments)

    @cached_property
    def reference(self) -> Reference:
        assert self.cloud.label_field is not None
        return Reference(self.scan.file, self.cloud.label_field, self.noise)

    def batches(
        self, size: int = CHUNK, watcher: Watcher | None = None, scratch: Path | None = None
    ) -> Iterator[tuple[Chunk, Points]]:
        """A large source that is matched by nearest point takes space in `scratch`."""
        for chunk, points in self.aligned.batches(size, self._coordinates, watcher, scratch):
            if not self._coordinates:
                yield chunk, points
                continue
            xyz = self.noise.hide(chunk, points.coordinates)
            height = self._stated_height(chunk) if self.height else None
            values = chunk.matrix([*self.fields.values()], np.float32)
            fields = dict.fromkeys(self._wanted, np.zeros(len(chunk), np.float32))
            fields |= zip(self.fields, finite_or_zero(values.T), strict=True)
            self.blank_fields = [name for name in self.blank_fields if not fields[name].any()]
            yield chunk, replace(points, xyz=xyz, height=height, fields=fields)

    def _find(self, name: str) -> str | None:
        """Some people keep labels in `intensity`, and those are no input."""
        file, labels = self.scan.file, self.cloud.label_field
        found = next(filter(None, (find(n, file.fields) for n in spellings(name))), None)
        return None if labels and found == find_label_field(file, labels.name) else found

    def _stated_height(self, chunk: Chunk) -> Array:
        if not self._height_field:
            return np.full(len(chunk), np.nan, np.float32)
        return usable_heights(chunk.column(self._height_field) * self.scan.units.vertical)
