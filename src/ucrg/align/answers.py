"""The answers in a study's label files, each matched to its point in a cloud."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ucrg.align.cloud_names import cloud_names
from ucrg.align.inputs import CloudInput
from ucrg.align.label_search import KnownPoints, LabelSearch
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.labels import Labels
from ucrg.io.formats import TEXT
from ucrg.io.labels import LabelFile

__all__ = ["Answers", "KnownPoints", "cloud_names", "match_answers"]


@dataclass(frozen=True, eq=False)
class Answers:
    """The n points that are answered or skipped, in the order given, with the last answer to each.

    Attributes:
        cloud: (n,) int32, which of the clouds.
        row: (n,) int64, the point's row in that cloud.
        position: (n, 3) the point's own coordinates in its file.
        classes: (n,) uint8 class indices; `NO_CLASS` for a skip.
        file: (n,) which of the `files` gave the answer, and on which `line`.
        notes: Where a later answer changed an earlier one, in words.
    """

    cloud: Array
    row: Array
    position: Array
    classes: Array
    file: Array
    line: Array
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.row)

    @property
    def labelled(self) -> Array:
        """The indices of those that are not skips."""
        return np.flatnonzero(self.classes != NO_CLASS)

    def place(self, index: int) -> str:
        """Where an answer was given."""
        path = self.files[self.file[index]]
        return f"{path}, {'line' if path.suffix.lower() in TEXT else 'point'} {self.line[index]}"

    def of_cloud(self, index: int) -> Labels:
        """With rising rows, and without the skips."""
        own = np.flatnonzero((self.cloud == index) & (self.classes != NO_CLASS))
        own = own[np.argsort(self.row[own], kind="stable")]
        return Labels(self.row[own], self.classes[own])


def match_answers(
    files: Sequence[LabelFile],
    clouds: Sequence[CloudInput],
    known: KnownPoints | None = None,
    tiled: bool = False,
) -> Answers:
    """Find each label's point. One that several tiles share is answered in each.

    Args:
        known: Points for which no cloud need be opened.
        tiled: Whether the clouds are tiles of one survey, however much they overlap.
    """
    search = LabelSearch(files, clouds, tiled)
    cloud, found = search.run(known)
    label, point = found.label, found.row * len(clouds) + cloud
    by_point = np.lexsort((label, point))
    repeated = np.flatnonzero(np.diff(point[by_point]) == 0)
    earlier, later = label[by_point[repeated]], label[by_point[repeated + 1]]
    kept = np.delete(by_point, repeated)
    kept = kept[np.argsort(label[kept], kind="stable")]
    return Answers(
        cloud[kept].astype(np.int32),
        found.row[kept].astype(np.int64),
        found.position[kept],
        search.classes[label[kept]],
        search.file[label[kept]],
        search.line[label[kept]],
        tuple(file.path for file in files),
        _replacements(search, earlier, later),
    )


def _replacements(search: LabelSearch, earlier: Array, later: Array) -> tuple[str, ...]:
    """A note for each pair of files in which the `later` labels change the `earlier` ones."""
    changed = search.classes[earlier] != search.classes[later]
    later, first = np.unique(later[changed], return_index=True)
    earlier = earlier[changed][first]
    pairs = search.file[later].astype(np.int64) * len(search.files) + search.file[earlier]
    notes = []
    for at, count in zip(*np.unique(pairs, return_index=True, return_counts=True)[1:], strict=True):
        new, old = (search.place(own[at]) for own in (later, earlier))
        more = f", and likewise at {count - 1:,} more point(s)" if count > 1 else ""
        notes.append(f"{new} replaces the earlier answer of {old}{more}.")
    return tuple(notes)
