"""A cloud and its sources, read side by side as batches of points."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path

import numpy as np

from ucrg.align.completion import complete
from ucrg.align.decoder import Decoder
from ucrg.align.matching.matchers import Matcher
from ucrg.align.order.agreement import is_misordered
from ucrg.align.order.clouds import RowSampler, order_fault
from ucrg.align.order.sample import RowSample
from ucrg.align.scan import Scan
from ucrg.core.alignment import Alignment
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.groups import regrouped
from ucrg.core.kernels import map_threads
from ucrg.core.points import Points
from ucrg.io.base import CHUNK, Chunk

Watcher = Callable[[Chunk, Mapping[str, Array]], Array | None]
"""Is shown each chunk with every source's values, before they are decoded.

On a calibration plot it returns the chunk's labels, and `Aligned.sample` is then left for
`PlotOrder` to judge beside the other plots.
"""


@dataclass(frozen=True)
class SourceFile:
    """A source's file for one cloud, and the `offset` to add to its coordinates, if stated."""

    decoder: Decoder
    offset: Array | None = None
    check_order: bool = False


class Aligned:
    """Making one checks all that the headers can show; `batches` then reads the points."""

    def __init__(self, scan: Scan, files: Mapping[str, SourceFile]) -> None:
        self.scan, self.files = scan, files
        self.alignments: dict[str, Alignment] = {}
        """Filled in when `batches` has run to its end."""
        self.sample: RowSample | None = None
        self.by_row = {
            name: source_file.decoder.layout.file.path
            for name, source_file in files.items()
            if source_file.check_order and not source_file.decoder.layout.axes
            if source_file.decoder.layout.file is not scan.file
        }
        """The files of the sources whose order is checked, for want of coordinates."""
        for source_file in files.values():
            layout = source_file.decoder.layout
            if not layout.axes and layout.file.count != scan.file.count:
                raise layout.file.fault(
                    f"it has {layout.file.count:,} rows, but {scan.file.path.name} has "
                    f"{scan.file.count:,} points. Without coordinates a source needs a row per "
                    "point, in the cloud's order: run the model on this cloud, or save x, y, z too."
                )

    def batches(
        self,
        size: int = CHUNK,
        located: bool = False,
        watcher: Watcher | None = None,
        scratch: Path | None = None,
    ) -> Iterator[tuple[Chunk, Points]]:
        """Each chunk of the cloud with its points, which have coordinates if `located`."""
        decoders = {name: source_file.decoder for name, source_file in self.files.items()}
        matchers = {
            name: Matcher(
                self.scan, f.decoder.layout, f.offset, f.decoder.spec.max_distance, size, scratch
            )
            for name, f in self.files.items()
        }
        matched = any(matcher.needs_coordinates for matcher in matchers.values())
        class_count = max((len(decoder.legend) for decoder in decoders.values()), default=0)
        covered = np.zeros(len(decoders), np.int64)
        sampler, labels = RowSampler(self.scan), None
        for chunk in self.scan.file.chunks(size):
            xyz = self.scan.xyz(chunk) if located or matched else None
            found = map_threads(methodcaller("values", chunk, xyz), matchers.values())
            values = dict(zip(matchers, found, strict=True))
            labels = watcher(chunk, values) if watcher else None
            work = zip(decoders.values(), values.values(), strict=True)
            grouped = map_threads(lambda job: (job[0].groups, job[0].decode(job[1])), work)
            sampled = decoders.keys() if labels is not None else self.by_row
            if sampled:
                named = zip(decoders, grouped, strict=True)
                sampler.add(chunk, {name: g for name, g in named if name in sampled}, labels)
            if all(own := [decoder.reading.groups or () for decoder in decoders.values()]):
                pairs = zip(grouped, own, strict=True)
                scores = tuple(regrouped(q, of, groups, class_count) for (of, q), groups in pairs)
            else:
                scores = complete(grouped, class_count)
            points = Points(tuple(decoders), scores, xyz if located else None)
            covered += np.array([np.count_nonzero(v != NO_CLASS) for v in points.votes], int)
            yield chunk, points
        if labels is not None:
            self.sample = sampler.sample()
        elif sample := sampler.sample():
            fitted = {name: decoders[name].reading.smoothness for name in self.by_row}
            if wrong := [name for name in fitted if is_misordered(sample, name, fitted[name])]:
                raise order_fault(self.scan.file.path, {name: self.by_row[name] for name in wrong})
        for (name, decoder), count in zip(decoders.items(), covered, strict=True):
            self.alignments[name] = Alignment(
                file=str(decoder.layout.file.path),
                fields=tuple(decoder.layout.fields),
                matching=matchers[name].finish(),
                coverage=count / max(self.scan.file.count, 1),
            )
