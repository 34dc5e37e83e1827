"""A cloud and its sources, read side by side as a stream of pools."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import methodcaller

import numpy as np

from ucrg.align.completion import complete
from ucrg.align.decoder import Decoder
from ucrg.align.matching import Matcher
from ucrg.align.scan import Scan
from ucrg.core.alignment import Alignment
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.kernels import map_threads
from ucrg.core.pool import Pool
from ucrg.io.base import CHUNK, Chunk

Watcher = Callable[[Chunk, Mapping[str, Array]], None]
"""Is shown each chunk with every source's values, before they are decoded."""


@dataclass(frozen=True)
class Feed:
    """A source's file for one cloud, and the `offset` to add to its coordinates, if stated."""

    decoder: Decoder
    offset: Array | None = None


class Aligned:
    """Making one checks all that the headers can show; `pools` then reads the points."""

    def __init__(self, scan: Scan, feeds: Mapping[str, Feed]) -> None:
        self.scan, self.feeds = scan, feeds
        self.alignments: dict[str, Alignment] = {}
        """Filled in when `pools` has run to its end."""
        for feed in feeds.values():
            layout = feed.decoder.layout
            if not layout.axes and layout.file.count != scan.file.count:
                raise layout.file.fault(
                    f"it has {layout.file.count:,} rows, but {scan.file.path.name} has "
                    f"{scan.file.count:,} points. Without coordinates a source needs a row per "
                    "point, in the cloud's order: run the model on this cloud, or save x, y, z too."
                )

    def pools(
        self, size: int = CHUNK, located: bool = False, watcher: Watcher | None = None
    ) -> Iterator[tuple[Chunk, Pool]]:
        """Each chunk of the cloud with its pool, which has coordinates if `located`."""
        decoders = {name: feed.decoder for name, feed in self.feeds.items()}
        matchers = {
            name: Matcher(self.scan, f.decoder.layout, f.offset, f.decoder.spec.max_distance, size)
            for name, f in self.feeds.items()
        }
        located |= any(matcher.needs_coordinates for matcher in matchers.values())
        class_count = len(next(iter(decoders.values())).legend)
        covered = np.zeros(len(decoders), np.int64)
        for chunk in self.scan.file.chunks(size):
            xyz = self.scan.xyz(chunk) if located else None
            found = map_threads(methodcaller("values", chunk, xyz), matchers.values())
            values = dict(zip(matchers, found, strict=True))
            if watcher:
                watcher(chunk, values)
            work = zip(decoders.values(), values.values(), strict=True)
            grouped = map_threads(lambda job: (job[0].groups, job[0].decode(job[1])), work)
            pool = Pool(tuple(decoders), complete(grouped, class_count), xyz)
            covered += [np.count_nonzero(votes != NO_CLASS) for votes in pool.votes]
            yield chunk, pool
        for (name, decoder), count in zip(decoders.items(), covered, strict=True):
            self.alignments[name] = Alignment(
                file=str(decoder.layout.file.path),
                fields=tuple(decoder.layout.fields),
                matching=matchers[name].finish(),
                coverage=count / max(self.scan.file.count, 1),
            )
