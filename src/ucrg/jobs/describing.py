"""Reading the features of a sample of the query clouds' points, and of the answered ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ucrg.align.answers import Answers
from ucrg.align.inputs import CloudInput
from ucrg.align.reader import CloudReader
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError
from ucrg.core.points import Points
from ucrg.core.rule import LocalRule
from ucrg.engine.job import Job, Task
from ucrg.engine.runner import Runner
from ucrg.engine.survey import Survey
from ucrg.fusion.auto.fuser import Auto
from ucrg.jobs.calibrating import FOR_DEGREES
from ucrg.jobs.made_sources import SourceMaker
from ucrg.labelling.learning import FEW_ANSWERS, Learning, thinned
from ucrg.labelling.sample import SAMPLED, Sample, drawn_rows, features_of
from ucrg.model.model import Model

_CLOUDS = 32  # That are sampled, however many there are.
_MOST_DOUBTS = 100


def auto_of(model: Model) -> Auto:
    assert isinstance(model.fusion.fuser, Auto)
    return model.fusion.fuser


def with_auto(model: Model, auto: Auto) -> Model:
    return model.updated(fusion=model.fusion.updated(fuser=auto))


@dataclass(frozen=True)
class Describing(Job):
    """With a `model` of the method `auto`."""

    model: Model

    @property
    def rule(self) -> LocalRule:
        return self.model.fusion

    @property
    def fingerprint(self) -> str:
        return ""  # Nothing is kept from one such job to the next.

    def open(self, cloud: CloudInput) -> CloudReader:
        fusion = self.model.fusion
        reader = CloudReader(cloud, self.model.sources, height=True, optional=fusion.fields)
        reader.scan.require_metric("learning from answers", FOR_DEGREES, fusion.voxel)
        return reader

    def sample(self, task: Task, number: int, drawn: Array, answered: Array) -> Sample:
        auto, tempered = auto_of(self.model), self.model.fusion.tempered

        def describe(context: Iterable[Points], points: Points) -> Array:
            return features_of(auto, auto.context(map(tempered, context)), tempered(points))

        width = max(len(self.model.sources), 1) * len(self.model.classes)
        runner = Runner(self.open(task.cloud), self.rule, width, task)
        rows, position, points, features = runner.described(np.union1d(drawn, answered), describe)
        is_drawn = np.isin(rows, drawn)
        if points.sources:  # Where no source says anything, the map has no class to correct.
            is_drawn &= (points.votes != NO_CLASS).any(axis=0)
        return Sample(
            np.full(len(rows), number), rows, position, points.coordinates, features, is_drawn
        )


def describe_survey(
    maker: SourceMaker,
    model: Model,
    answered: Mapping[int, Array],
    spread: bool,
    known: Sample | None = None,
) -> Sample:
    """The `known` points, with the `answered` rows of some query clouds and a sample of those.

    Args:
        spread: Whether to sample clouds all over the survey too.
    """
    study = maker.study
    clouds = maker.with_predictions(study.answer_clouds(), "query", required=False)
    place = (
        maker.folder.scratch / "sample",
        study.file.clouds.tiled,
        maker.placement,
        maker.progress,
    )
    with Survey(Describing(model), clouds, *place) as survey:
        counts = {n: count for n, c in enumerate(clouds) if (count := survey.points.get(c.path))}
        steps = np.linspace(0, len(counts) - 1, min(len(counts), _CLOUDS)).round().astype(int)
        chosen = np.array(list(counts), int)[steps].tolist()
        share, work = SAMPLED / max(sum(counts[n] for n in chosen), 1), {}
        for number in sorted({*chosen * spread, *answered} & counts.keys()):
            is_new = known is None or not known.drawn[known.cloud == number].any()
            drawn = drawn_rows(counts[number], share) if is_new else np.empty(0, int)
            own = answered.get(number, np.empty(0, int))
            work[clouds[number].path] = partial(
                Describing.sample, number=number, drawn=drawn, answered=own
            )
        found = dict(survey.map("Describing points", work))
    if parts := [*filter(None, [known]), *(found[cloud] for cloud in work if cloud in found)]:
        return Sample.join(parts)
    raise UcrgError(next(iter(survey.failures.values()), "the query clouds have no points."))


def to_learn_from(answers: Answers, clouds: Sequence[CloudInput], voxel: float) -> Array:
    """The indices, in order, of the `answers` that are left when brushed patches are thinned."""
    kept = np.zeros(len(answers), bool)
    for number in np.unique(answers.cloud):
        own = np.flatnonzero((answers.cloud == number) & (answers.classes != NO_CLASS))
        if len(own) > FEW_ANSWERS:
            xyz = clouds[number].scan().units.in_metres(answers.position[own])
            own = own[thinned(xyz, answers.classes[own], voxel)]
        kept[own] = True
    return np.flatnonzero(kept)


def rows_by_cloud(answers: Answers, chosen: Array) -> dict[int, Array]:
    cloud, row = answers.cloud[chosen], answers.row[chosen]
    return {int(number): row[cloud == number] for number in np.unique(cloud)}


def learning_from(
    model: Model, sample: Sample, answers: Answers, chosen: Array
) -> tuple[Learning, Array]:
    """With the `chosen` answers, and any others that are of points in the `sample`; and which
    answers those are. One at a point that is noise is in no sample."""
    at = sample.find(answers.cloud, answers.row)
    used = np.flatnonzero(at >= 0)
    classes = np.where(np.isin(used, chosen), answers.classes[used], np.uint8(NO_CLASS))
    return Learning(auto_of(model), sample, at[used], classes), used


def doubts_in_words(
    learning: Learning, used: Array, answers: Answers, classes: Sequence[str]
) -> list[str]:
    """Where each answer stands that the others make very unlikely; the least likely first."""
    found, suggested, confidence = (own[:_MOST_DOUBTS] for own in learning.doubted())
    return [
        f"{answers.place(index)}: {classes[answers.classes[index]]}, where the other answers "
        f"suggest {classes[other]} ({sure:.0%})"
        for index, other, sure in zip(used[found], suggested, confidence, strict=True)
    ]
