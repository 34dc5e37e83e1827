"""Sampling a cloud's rows as they stream by, and refusing sources that are in another order."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ucrg.align.completion import Grouped
from ucrg.align.order.plots import measure_smoothness, misordered_plots
from ucrg.align.order.sample import RowSample, sampled_rows
from ucrg.align.scan import Scan
from ucrg.align.spec import Meaning
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError, listing
from ucrg.core.names import toml_key
from ucrg.core.reading import Reading
from ucrg.io.base import Chunk


class RowSampler:
    """Collects a `RowSample` from chunks of any size.

    A vote is the source's own, before other sources complete it: the first class of its group.
    """

    def __init__(self, scan: Scan) -> None:
        self._scan, self._rows, self._seen = scan, sampled_rows(scan.file.count), 0
        self._pieces: list[RowSample] = []

    def add(self, chunk: Chunk, sources: Mapping[str, Grouped], labels: Array | None) -> None:
        first, last = np.searchsorted(self._rows, [self._seen, self._seen + len(chunk)])
        rows = self._rows[first:last] - self._seen
        self._seen += len(chunk)
        if not len(rows):
            return
        votes, right = {}, {}
        for name, (groups, scores) in sources.items():
            votes[name] = _votes(groups, scores.take(rows, axis=0))
            if labels is not None:
                right[name] = _vote_for_each_class(groups)[labels[rows]]
        self._pieces.append(RowSample(self._scan.xyz_at(chunk, rows), votes, right))

    def sample(self) -> RowSample | None:
        """None for a cloud without points."""
        if not (pieces := self._pieces):
            return None
        return RowSample(
            np.concatenate([piece.xyz for piece in pieces]),
            {n: np.concatenate([piece.votes[n] for piece in pieces]) for n in pieces[0].votes},
            {n: np.concatenate([piece.labels[n] for piece in pieces]) for n in pieces[0].labels},
        )


def _votes(groups: Sequence[Meaning], scores: Array) -> Array:
    votes = np.array([group[0] for group in groups], np.uint8)[scores.argmax(axis=1)]
    return np.where(np.einsum("nk->n", scores) > 0, votes, np.uint8(NO_CLASS))


def _vote_for_each_class(groups: Sequence[Meaning]) -> Array:
    table = np.full(NO_CLASS + 1, NO_CLASS, np.uint8)
    for group in groups:
        table[list(group)] = group[0]
    return table


class PlotOrder:
    """Judges the calibration plots together, since a source that fits one must fit the others."""

    def __init__(self) -> None:
        self._samples: dict[Path, RowSample] = {}
        self._by_row: dict[Path, dict[str, Path]] = {}

    def add(self, cloud: Path, by_row: Mapping[str, Path], sample: RowSample | None) -> None:
        """Some or all of a plot's sources. `by_row` holds the files of those to be checked."""
        if sample:
            known = self._samples.get(cloud, sample)
            votes, labels = {**known.votes, **sample.votes}, {**known.labels, **sample.labels}
            self._samples[cloud] = RowSample(sample.xyz, votes, labels)
            self._by_row.setdefault(cloud, {}).update(by_row)

    def faults(self) -> Iterator[UcrgError]:
        wrong = set()
        for name in {name for by_row in self._by_row.values() for name in by_row}:
            clouds, samples = list(plots := self._plots_of(name)), list(plots.values())
            wrong |= {(clouds[position], name) for position in misordered_plots(samples, name)}
        for cloud, by_row in self._by_row.items():
            if files := {name: file for name, file in by_row.items() if (cloud, name) in wrong}:
                yield order_fault(cloud, files)

    def with_smoothness(self, readings: Mapping[str, Reading]) -> dict[str, Reading]:
        return {
            name: own.updated(smoothness=measure_smoothness([*self._plots_of(name).values()], name))
            for name, own in readings.items()
        }

    def _plots_of(self, source: str) -> dict[Path, RowSample]:
        return {cloud: own for cloud, own in self._samples.items() if source in own.votes}


def order_fault(cloud: Path, files: Mapping[str, Path]) -> UcrgError:
    """For a `cloud` whose points are not the rows of these sources' `files`."""
    sources = listing(f"'{name}' ({file})" for name, file in files.items())
    tables = listing(f"[sources.{toml_key(name)}]" for name in files)
    return UcrgError(
        f"{cloud}: the rows of source{'s' * (len(files) > 1)} {sources} are not in the order of "
        "this cloud's points: neighbouring points get the same class hardly more often than "
        "distant ones. Was the cloud sorted or shuffled after the model ran, or is the file "
        "another cloud's? Run the model on the cloud as it is now, or save x, y, z with the "
        f"scores. If the order is right, set check_order = false in {tables}."
    )
