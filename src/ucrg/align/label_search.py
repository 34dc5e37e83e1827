"""Which cloud, and which of its points, each label means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ucrg.align.cloud_names import CloudLookup, cloud_names
from ucrg.align.inputs import CloudInput
from ucrg.align.locating import Found, nearest_points, points_at_rows
from ucrg.align.scan import Scan
from ucrg.core.arrays import Array, finite
from ucrg.core.errors import UcrgError, listing, suggestion
from ucrg.geometry.kdtree import KDTree
from ucrg.geometry.spacing import spacing_of
from ucrg.io.labels import LabelFile

_EXACT = 1e-6  # Metres.
_SLACK = 0.002  # Metres that a point moves when it is saved with another scale or offset.
_LEAST_REACH, _MOST_REACH = 0.02, 0.25  # Metres, for half the point spacing.
_MARGINS = 0.001, 0.1  # Of a cloud's size: around its bounds, in the first and the second pass.
_COARSE = 0.05  # Metres of rounding, beyond which the nearest of several points is a guess.


@dataclass(frozen=True, eq=False)
class KnownPoints:
    """Points by `cloud`, `row` and `position`. One is `unique` if no other cloud can hold it."""

    cloud: Array
    row: Array
    position: Array
    unique: Array


class LabelSearch:
    """The answered and skipped points of all the `files`, numbered in order.

    A label is first looked for within the rounding of its file. Only those that are left cost a
    second pass, which reaches half the point spacing further.
    """

    def __init__(
        self, files: Sequence[LabelFile], clouds: Sequence[CloudInput], tiled: bool
    ) -> None:
        self.files, self._clouds, self._tiled = files, clouds, tiled
        rows = [np.flatnonzero(file.answered) for file in files]

        def joined(name: str, empty: Array) -> Array:
            parts = (getattr(file, name)[own] for file, own in zip(files, rows, strict=True))
            return np.concatenate([empty, *parts])

        self.position = joined("position", np.empty((0, 3)))
        self.classes = joined("classes", np.empty(0, np.uint8))
        self.line = joined("lines", np.empty(0, np.int64))
        self.file = np.repeat(np.arange(len(files), dtype=np.int32), [len(own) for own in rows])
        self._rounding = np.array([file.rounding for file in files]).reshape(-1, 3)
        self._name, self._may_mean = self._read_names(rows)
        self._open = np.ones(len(self.line), bool)
        self._found: list[tuple[Array, Found]] = []
        self._faults: dict[int, UcrgError] = {}
        self._counts: dict[int, int] = {}
        self._boxes: dict[int, Array] = {}

    def place(self, label: int) -> str:
        return self.files[self.file[label]].place(self.line[label])

    def run(self, known: KnownPoints | None) -> tuple[Array, Found]:
        """The cloud of each pair of a label and a point, and the pairs."""
        if known is not None and len(known.row) and len(self.line):
            self._on_known_points(known)
        for wide in (False, True):
            if self._open.any():
                self._search(wide)
        if self._open.any():
            raise self._not_found(np.flatnonzero(self._open))
        self._refuse_whole_clouds()
        clouds = np.concatenate([np.empty(0, int), *(cloud for cloud, _ in self._found)])
        return clouds, Found.join([found for _, found in self._found])

    def _refuse_whole_clouds(self) -> None:
        """A copy of a cloud that happens to be named for a class must not give it to all."""
        for number, file in enumerate(self.files):
            for cloud, found in self._found if file.by_name else ():
                counts = np.bincount(cloud[self.file[found.label] == number])
                for index in np.flatnonzero(counts).tolist():
                    if counts[index] >= self._counts.get(index, np.inf):
                        raise UcrgError(
                            f"{file.path}: its name would give one class to every point of "
                            f"{self._clouds[index].path.name}. Save only the points of that "
                            "class in it; or, if its codes are to count, rename it."
                        )

    def _read_names(self, rows: Sequence[Array]) -> tuple[Array, Array]:
        """(n,) the number of each label's cloud name, 0 for none; and the clouds each may mean."""
        paths = [cloud.path for cloud in self._clouds]
        lookup, numbers = CloudLookup(paths), {"": 0}
        may_mean, name = [np.ones(len(paths), bool)], np.zeros(len(self.line), np.int32)
        for index, (file, own) in enumerate(zip(self.files, rows, strict=True)):
            names = file.cloud[own] if file.point_count is None else ()
            for written in (n for n in dict.fromkeys(names) if n not in numbers):
                if not (called := lookup.called(written)):
                    raise UcrgError(
                        f"{file.place(file.lines[own][names == written][0])}: the study has no "
                        f"query cloud {written[:80]!r}. {suggestion(written, cloud_names(paths))}"
                    )
                numbers[written] = len(may_mean)
                may_mean.append(np.isin(np.arange(len(paths)), called))
            if len(names):
                name[self.file == index] = [numbers[written] for written in names]
        return name, np.array(may_mean)

    def _on_known_points(self, known: KnownPoints) -> None:
        rounding = self._rounding[self.file] + 1e-8
        _, near = KDTree(known.position).nearest(self.position, 4, 2 * rounding.max())
        certain = self._may_mean.sum(axis=1)[self._name] == 1
        for rank in near.T:
            fits = (np.abs(known.position[rank] - self.position) <= rounding).all(axis=1)
            fits &= self._may_mean[self._name, known.cloud[rank]] & (certain | known.unique[rank])
            label = np.flatnonzero(fits & (rank >= 0) & self._open)
            at, zeros = rank[label], np.zeros(len(label))
            self._keep(
                known.cloud[at], Found(label, known.row[at], known.position[at], zeros, zeros)
            )

    def _keep(self, cloud: Array, found: Found) -> None:
        self._found.append((cloud, found))
        self._open[found.label] = False

    def _search(self, wide: bool) -> None:
        clouds, parts, roundings = [], [], []
        for index, cloud in enumerate(self._clouds):
            try:  # A cloud that cannot be read matters here only if a label is left over.
                found = [*self._search_cloud(index, cloud.scan(), wide)]
            except UcrgError as error:
                self._faults[index] = error
                continue
            for own, rounding in found:
                clouds.append(np.full(len(own.label), index))
                parts.append(own)
                roundings.append(rounding[self.file[own.label]])
        if sum(map(len, clouds)):
            self._settle(np.concatenate(clouds), Found.join(parts), np.concatenate(roundings))

    def _search_cloud(self, index: int, scan: Scan, wide: bool) -> Iterator[tuple[Found, Array]]:
        """What the cloud has for the open labels, with each file's rounding in metres."""
        labels = np.flatnonzero(self._open)
        if (box := scan.file.bounds) is not None and (not wide or _is_true(box, scan)):
            margin = self._rounding.max(axis=0) + np.ptp(box, axis=0).max() * _MARGINS[wide]
            for axis, low, high in zip(range(3), box[0] - margin, box[1] + margin, strict=True):
                own = self.position[labels, axis]
                labels = labels[(own >= low) & (own <= high)]
        labels = labels[self._may_hold(index, self._name[labels])]
        if not len(labels) or not scan.file.count:
            return
        self._counts[index] = scan.file.count
        rounding = np.linalg.norm(scan.units.in_metres(self._rounding), axis=1)
        reach = rounding + _SLACK
        if wide:
            reach += np.clip(spacing_of([scan.first_points()]) / 2, _LEAST_REACH, _MOST_REACH)
        for number in () if wide else np.unique(self.file[labels]):
            own = self.file[labels] == number
            if found := self._as_copy(scan, self.files[number], labels[own], reach[number]):
                labels = labels[~own]
                yield found, np.zeros(len(rounding))
        coarse = reach[self.file[labels]] > _COARSE
        for own in filter(len, (labels[coarse], labels[~coarse])):
            found = nearest_points(scan, self.position[own], reach[self.file[own]])
            yield Found(**vars(found) | {"label": own[found.label]}), rounding

    def _may_hold(self, index: int, names: Array) -> Array:
        """Whether each of the cloud `names` may mean this cloud, or a tile beside it."""
        allowed = self._may_mean[:, index].copy()
        for name in np.unique(names[~allowed[names]]):
            other = int(self._may_mean[name].argmax())
            allowed[name] = self._are_tiles(index, other, from_headers=True)
        return allowed[names]

    def _as_copy(self, scan: Scan, file: LabelFile, labels: Array, reach: float) -> Found | None:
        """The pairs by row, if the file is a copy of the cloud with its points in order."""
        if file.point_count != scan.file.count:
            return None
        rows = self.line[labels] - 1
        position = points_at_rows(scan, rows)
        distance = np.linalg.norm(scan.units.in_metres(position - self.position[labels]), axis=1)
        if not (distance <= reach).all():
            return None
        return Found(labels, rows, position, distance, np.full(len(rows), np.inf))

    def _settle(self, cloud: Array, found: Found, rounding: Array) -> None:
        """Keep each label's nearest point in a cloud that it may mean, and that point's twins."""
        meant = self._may_mean[self._name[found.label], cloud]
        order = np.lexsort((found.distance, ~meant, found.label))
        cloud, found, rounding, meant = (
            cloud[order],
            found.take(order),
            rounding[order],
            meant[order],
        )
        is_first = np.diff(found.label, prepend=-1) != 0
        best = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]

        guessed = (
            (rounding > _COARSE) & (found.distance > _SLACK) & (found.next_distance <= rounding)
        )
        for at in np.flatnonzero(guessed & is_first & meant)[:1]:
            raise UcrgError(
                f"{self.place(found.label[at])}: its coordinates are rounded by up to "
                f"{rounding[at]:.2f} m, and could mean several points. Save them with three "
                "decimals; in CloudCompare, accept the global shift when opening the cloud."
            )

        kept = cloud == cloud[best]
        pairs = cloud * len(self._clouds) + cloud[best]
        for pair in np.unique(pairs[~kept]):
            one, other = divmod(int(pair), len(self._clouds))
            own = np.flatnonzero(pairs == pair)
            if self._are_tiles(one, other):
                apart = found.position[own] - found.position[best[own]]
                apart = self._clouds[one].scan().units.in_metres(apart)
                kept[own] = np.linalg.norm(apart, axis=1) <= _SLACK
                continue
            least = found.distance[best[own]]  # Only an exact match rivals an exact match.
            limit = np.where(least > _EXACT, np.maximum(rounding[own], 2 * least), _EXACT)
            for at in own[meant[own] & (found.distance[own] <= limit)][:1]:
                names = cloud_names([cloud.path for cloud in self._clouds])
                raise UcrgError(
                    f"{self.place(found.label[at])}: it is ambiguous: both '{names[other]}' and "
                    f"'{names[one]}' have a point there. Say which in a column 'cloud', or set "
                    "tiled = true under [clouds] if they are tiles of one survey."
                )
        kept &= meant[best]
        self._keep(cloud[kept], found.take(kept))

    def _are_tiles(self, one: int, other: int, from_headers: bool = False) -> bool:
        """Unless the survey is tiled, clouds that lie on one another are unrelated plots."""
        if self._tiled:
            return True
        a, b = (self._box(index, from_headers) for index in (one, other))
        if a is None or b is None:
            return False
        middles = (a.mean(axis=0), b), (b.mean(axis=0), a)
        return not any(((box[0] <= xy) & (xy <= box[1])).all() for xy, box in middles)

    def _box(self, index: int, from_header: bool) -> Array | None:
        """(2, 2) the least and greatest x and y in metres."""
        if index not in self._boxes:
            try:
                scan = self._clouds[index].scan()
            except UcrgError:
                return None
            if (box := scan.bounds) is None:
                if from_header:
                    return None
                pieces = (finite(scan.xyz(chunk)) for chunk in scan.file.chunks())
                box = np.concatenate([[p.min(axis=0), p.max(axis=0)] for p in pieces if len(p)])
            self._boxes[index] = np.array([box.min(axis=0), box.max(axis=0)])[:, :2]
        return self._boxes[index]

    def _not_found(self, labels: Array) -> UcrgError:
        label, may_mean = labels[0], self._may_mean[self._name[labels[0]]]
        if faults := [error for index, error in self._faults.items() if may_mean[index]]:
            return UcrgError(f"{self.place(label)}: its point could not be looked for. {faults[0]}")
        names = np.array(cloud_names([cloud.path for cloud in self._clouds]))[may_mean]
        others = np.count_nonzero(self.file[labels] == self.file[label]) - 1
        more = f" The same goes for {others:,} more of its labels." if others else ""
        return UcrgError(
            f"{self.place(label)}: there is no point near "
            f"({listing(f'{value:.12g}' for value in self.position[label])}) in "
            f"{listing(names, 4)}.{more} Give the coordinates in the cloud's own system, with no "
            "shift, or remove the label."
        )


def _is_true(box: Array, scan: Scan) -> bool:
    """Whether a header's bounds hold the cloud's first points."""
    first, margin = finite(scan.file.sample(scan.axes)), 1e-3 * np.ptp(box, axis=0).max()
    return bool(((first >= box[0] - margin) & (first <= box[1] + margin)).all())
