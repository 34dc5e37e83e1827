"""Asking about points and learning from the answers, on arrays."""

import numpy as np
from numpy.typing import ArrayLike

from ucrg.align.arrays import (
    numbers,
)
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.decision import Decision
from ucrg.core.errors import UcrgError, listing
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.fusion.auto.fuser import Auto
from ucrg.fusion.fusion import fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.geometry.heights import with_height
from ucrg.labelling.learning import Learning, thinned
from ucrg.labelling.picking import pick
from ucrg.labelling.sample import SAMPLED, Sample, drawn_rows
from ucrg.model.classes import Classes, StatedClasses
from ucrg.model.given import Fields, Given, PerPoint, Scores, Where
from ucrg.model.model import Model
from ucrg.model.plots import Plots


class AnswerLoop:
    """For one cloud: `pick` some rows, `answer` them, and again; then `decide`.

    Args:
        scores, xyz, height, fields: As for `ucrg.fit`. There need be no source.
        classes: The class names, or a dict from each to its label codes. They can be left out if
            there is a `start`.
        start: An `auto` model to begin from, such as one that was fitted on a labelled plot.
    """

    def __init__(
        self,
        scores: Scores,
        xyz: Where = None,
        classes: StatedClasses = (),
        *,
        height: PerPoint = None,
        fields: Fields = None,
        start: Model | None = None,
    ) -> None:
        given, self._classes = Given.one(scores, xyz, height, fields), Classes.of(classes)
        if given.xyz is None:
            raise UcrgError("points are picked by where they are. Pass xyz.")
        if not (start or len(self._classes)):
            raise UcrgError('the classes are missing. Pass them, as in ["ground", "wood"].')
        if start is None:
            start, points = _unlabelled_start(given, self._classes)
        else:
            points = start.read(given, check_order=False)
        if not len(self._classes):
            self._classes = Classes(start.classes)
        elif self._classes.names != start.classes:
            raise UcrgError(
                f"start has the classes {listing(start.classes)}, not "
                f"{listing(self._classes.names)}. Leave classes out."
            )
        start = start.updated(codes=self._classes.codes or start.codes)
        self._points = points = with_height(points)
        auto = start.fusion.fuser
        if not (isinstance(auto, Auto) and auto.scales) or auto.needs_agreement:
            raise UcrgError("start must be fitted by this release's method auto, with xyz.")
        self._start, self._cloud = start, start.fusion.tempered(points)
        self._auto, self._context = auto.updated(from_answers=None), auto.context([self._cloud])
        self._sample = self._described(drawn_rows(len(points), SAMPLED / max(len(points), 1)), True)
        self._answers: dict[int, int] = {}
        self._last = 0
        self._learn()

    def pick(self, n: int = 25, seed: int = 0) -> Array:
        """The rows of the `n` points whose answers would help most."""
        return self._sample.row[pick(self._learning, n, seed=seed)]

    def answer(self, rows: ArrayLike, classes: ArrayLike) -> None:
        """Learn the classes of any `rows`. A later answer wins.

        Args:
            classes: Names; or indices, or label codes if the loop was given those. "skip" and -1
                are "cannot tell". One class is for all the rows.
        """
        rows = numbers("rows", rows).ravel()
        if not np.isin(rows, np.arange(len(self._points))).all():
            raise UcrgError(f"expected rows from 0 to {len(self._points) - 1}.")
        classes = np.full(len(rows), classes) if np.isscalar(classes) else classes
        indices = self._classes.indices("classes", classes, len(rows))
        for row, index in zip(rows.astype(int).tolist(), indices.tolist(), strict=True):
            self._answers.pop(row, None)
            self._answers[row] = index
        self._last = int(np.count_nonzero(indices != NO_CLASS))
        self._learn()

    @property
    def change(self) -> float | None:
        """The share of the map that the last call of `answer` changed; None after the first."""
        return self._learning.change(self._last)

    def doubted(self) -> Array:
        """The rows whose answers the others make very unlikely."""
        return self._sample.row[self._learning.at[self._learning.doubted()[0]]]

    @property
    def model(self) -> Model:
        """As fitted so far, to save or to use on other clouds."""
        return self._start.updated(fusion=self._start.fusion.updated(fuser=self._learning.auto))

    def decide(self) -> Decision:
        """For the whole cloud. The answered points have the classes that they were given."""
        if not (self._auto.base or self._learning.auto.learners):
            raise UcrgError("there is no source, so answers of two classes are needed first.")
        decision, (rows, classes) = self.model.fusion.decide(self._points), self._given()
        rows, classes = rows[classes != NO_CLASS], classes[classes != NO_CLASS]
        decision.labels[rows], decision.confidence[rows] = classes, 1
        decision.scores[rows] = np.eye(len(self._start.classes))[classes]
        return decision.named(self._start.classes, self._start.codes)

    def _given(self) -> tuple[Array, Array]:
        return np.array([*self._answers], int), np.array([*self._answers.values()], np.uint8)

    def _described(self, rows: Array, drawn: bool) -> Sample:
        return Sample.at(self._auto, self._context, self._cloud, rows, 0, drawn)

    def _learn(self) -> None:
        rows, classes = self._given()
        kept = thinned(self._points.coordinates[rows], classes, self._auto.voxel or 1)
        new = np.setdiff1d(rows[kept], self._sample.row)
        self._sample = Sample.join([self._sample, self._described(new, False)])
        at = self._sample.find(0 * rows, rows)
        classes = np.where(np.isin(np.arange(len(rows)), kept), classes, np.uint8(NO_CLASS))
        self._learning = Learning(self._auto, self._sample, at[at >= 0], classes[at >= 0])


def _unlabelled_start(given: Given, classes: Classes) -> tuple[Model, Points]:
    plots = Plots([given], classes)
    points = given.points(classes, plots.readings, None)
    given.require_metric(points)
    points, none = with_height(points), np.full(len(points), NO_CLASS, np.uint8)
    groups = [reading.groups for reading in plots.readings.values()]
    unlabelled = LabelledPoints.of_plot(points, none, len(classes), groups)
    fusion = fit_fusion(unlabelled, classes.names, FusionOptions())
    model = Model(
        sources=plots.readings, classes=classes.names, declared=plots.declared, fusion=fusion
    )
    return model, points
