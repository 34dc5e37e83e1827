"""A study's loop of asking and learning. Only its first round reads the clouds."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ucrg._version import __version__
from ucrg.align.answers import Answers, KnownPoints, cloud_names
from ucrg.core.arrays import Array
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_folder
from ucrg.engine.ledger import HIDDEN, digest, stamp
from ucrg.fusion.options import FusionOptions
from ucrg.io.paths import AnyPath
from ucrg.jobs.describing import (
    auto_of,
    describe_survey,
    learning_from,
    rows_by_cloud,
    to_learn_from,
    with_auto,
)
from ucrg.jobs.fitting import fit_before_answers
from ucrg.jobs.made_sources import SourceMaker
from ucrg.jobs.sample_cache import SampleCache
from ucrg.labelling.picking import pick
from ucrg.labelling.sample import Sample
from ucrg.labelling.stopping import stop_hint
from ucrg.study.study import Study


@contextmanager
def open_questions(study: AnyPath, progress: Progress = SILENT) -> Iterator["Questions"]:
    with cache_folder(opened := Study.open(study)) as folder:
        yield Questions(opened, folder, progress)


@contextmanager
def cache_folder(study: Study) -> Iterator[Path]:
    """It is beside the study, or if that cannot be written to, not kept."""
    if os.access(study.path.parent, os.W_OK):
        yield study.path.parent / HIDDEN / f"{study.path.stem}.cache"
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)


class Questions:
    """Whatever the study's method, the questions are those that help `auto` most.

    Attributes:
        folder: Where things are kept between rounds. They hold while the `key` does.
        key: A digest of the study and of all its files but the label files.
        start: The model that the sources and any plots give, without the answers.
    """

    def __init__(self, study: Study, folder: Path, progress: Progress) -> None:
        self.study, self.folder, self._progress = study, folder, progress
        self.clouds = study.answer_clouds()
        self.names = cloud_names([cloud.path for cloud in self.clouds])
        labels = set(study.label_files())
        files = stamp(path for path in study.files() if path not in labels and path != study.path)
        self.key = digest(__version__, study.file.model_dump(exclude={"clouds": {"labels"}}), files)
        self._cache = SampleCache(folder / "sample.npz", self.key)
        if cached := self._cache.load():
            self.start, self.sample, self._known = cached
        else:
            with self.maker() as maker:
                own = study.file.fusion.model_dump(include={"seed"})
                self.start = fit_before_answers(maker, FusionOptions(method="auto", **own)).model
                maker.publish()
                self.sample = describe_survey(maker, self.start, {}, spread=True)
            self._known = _known_points(self.sample, None)
            self._cache.save(self.start, self.sample, self._known)
        self.refit()

    @contextmanager
    def maker(self) -> Iterator[SourceMaker]:
        """For a step that reads the clouds with their sources."""
        with output_folder(self.folder, [], [], overwrite=True) as held:
            sources = self.folder / "sources"
            yield SourceMaker(self.study, held, sources, sources, self._progress)

    def refit(self) -> None:
        """Read the label files again, and learn from them."""
        answers = self.study.read_answers(self._known)
        chosen = to_learn_from(answers, self.clouds, auto_of(self.start).voxel or 1)
        missing = chosen[self.sample.find(answers.cloud[chosen], answers.row[chosen]) < 0]
        if len(missing):
            with self.maker() as maker:
                rows = rows_by_cloud(answers, missing)
                self.sample = describe_survey(maker, self.start, rows, False, self.sample)
        if len(missing) or (self.sample.find(answers.cloud, answers.row) < 0).any():
            known = _known_points(self.sample, answers)
            if len(missing) or len(known.row) != len(self._known.row):
                self._cache.save(self.start, self.sample, known)
            self._known = known
        self.learning, self._used = learning_from(self.start, self.sample, answers, chosen)
        self.answers, self.model = answers, with_auto(self.start, self.learning.auto)

    def add_described(
        self, cloud: Array, row: Array, position: Array, xyz: Array, features: Array
    ) -> None:
        """Take in points from outside the sample, so that answers there need no cloud read."""
        points = Sample(cloud, row, position, xyz, features, np.zeros(len(row), bool))
        new = np.flatnonzero(self.sample.find(cloud, row) < 0)
        self.sample = Sample.join([self.sample, points.take(new)])
        self._known = _known_points(self.sample, self.answers)

    def save(self) -> None:
        """Keep what `add_described` took in for later rounds."""
        self._cache.save(self.start, self.sample, self._known)

    @property
    def scores(self) -> Array:
        """(K, n) at the points of the sample, as it was at the last `refit`."""
        return self.learning.scores

    def pick(self, count: int, exclude: Sequence[int] | Array = (), seed: int = 0) -> Array:
        """The positions in the sample of the points to ask about next."""
        exclude = np.array(exclude, int)
        return pick(self.learning, count, exclude[exclude < len(self.learning.sample)], seed)

    def change(self, last: int = 25) -> float | None:
        """The share of the map that the `last` answers changed."""
        return self.learning.change(last)

    def stop_hint(self, last: int, change: float | None) -> str:
        """Whether to go on, given the `change` that the `last` answers made; empty without one."""
        if change is None:
            return ""
        learning, names = self.learning, self.study.legend.names
        return stop_hint(last, change, names, learning.answer_counts, learning.shares)

    def doubted(self) -> Array:
        """The indices of the answers that the others make very unlikely."""
        return self._used[self.learning.doubted()[0]]


def _known_points(sample: Sample, answers: Answers | None) -> KnownPoints:
    """An answer that was found in one cloud alone need not be looked for in the others again."""
    known = KnownPoints(sample.cloud, sample.row, sample.position, np.zeros(len(sample), bool))
    if answers is None or not len(answers):
        return known
    _, label, uses = np.unique(
        answers.file.astype(np.int64) << 40 | answers.line, return_inverse=True, return_counts=True
    )
    at = sample.find(answers.cloud, answers.row)
    others = np.delete(np.arange(len(sample)), at[at >= 0])
    own = answers.cloud, answers.row, answers.position, uses[label] == 1
    pairs = zip(vars(known).values(), own, strict=True)
    return KnownPoints(*(np.concatenate([old[others], new]) for old, new in pairs))
