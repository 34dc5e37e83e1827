"""Fitting a model on a study's plots and answers. No query cloud's label field is read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ucrg.align.inputs import CloudInput
from ucrg.core.alignment import AlignedCloud
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError
from ucrg.core.labelled import LabelledPoints
from ucrg.core.reading import Reading
from ucrg.fusion.fusion import check_options, fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.io.paths import AnyPath
from ucrg.jobs.answered import answers_of, for_learning
from ucrg.jobs.calibrating import LabelledClouds, read_labelled_clouds, with_answered_points
from ucrg.jobs.describing import (
    describe_survey,
    doubts_in_words,
    learning_from,
    rows_by_cloud,
    to_learn_from,
    with_auto,
)
from ucrg.jobs.made_sources import SourceMaker
from ucrg.jobs.unlabelled import read_unlabelled
from ucrg.model.model import Model, load
from ucrg.study.study import Study


class Fitted(NamedTuple):
    """A model, how its `plots` were read, and in words the answers that it strongly doubts."""

    model: Model
    plots: Sequence[AlignedCloud]
    doubted: Sequence[str] = ()


class Evidence(NamedTuple):
    """The `points` to fit on, how the sources are read, and how they lay on the `plots`."""

    points: LabelledPoints
    readings: Mapping[str, Reading]
    plots: Sequence[AlignedCloud]


class NoLabelsError(UcrgError):
    """The study cannot be fitted until some points have been labelled."""


def fit_and_save(maker: SourceMaker, options: FusionOptions, path: Path) -> Fitted:
    """Train the sources and fit. Only if both succeed are they saved, the model as `path`."""
    answers = answers_of(maker.study, maker.progress)
    require_evidence(maker.study, options)
    fitted = fit_before_answers(maker, options)
    if options.chosen.learns_answers_apart and len(answers.labelled):
        fitted = _with_answers(maker, fitted)
    with maker.folder.writing(path) as draft:
        fitted.model.save(draft)
        maker.publish()
    return fitted


def _with_answers(maker: SourceMaker, fitted: Fitted) -> Fitted:
    study, model, answers = maker.study, fitted.model, maker.study.answers
    chosen = to_learn_from(answers, study.answer_clouds(), model.fusion.voxel or 1)
    sample = describe_survey(maker, model, rows_by_cloud(answers, chosen), spread=False)
    maker.progress.begin("Learning from the answers")
    learning, used = learning_from(model, sample, answers, chosen)
    if not (study.sources or learning.auto.learners):
        raise _one_class(study)
    doubted = doubts_in_words(learning, used, answers, model.classes)
    return Fitted(with_auto(model, learning.auto), fitted.plots, doubted)


def fit_before_answers(maker: SourceMaker, options: FusionOptions) -> Fitted:
    """The whole fit, for a method that does not learn the answers apart."""
    legend, evidence = maker.study.legend, read_evidence(maker, options)
    maker.progress.calibrated(evidence.readings, evidence.plots)
    maker.progress.begin(f"Fitting {options.method_name}")
    model = Model(
        sources=evidence.readings,
        classes=legend.names,
        codes=tuple(legend.classes.values()),
        trained_sources=maker.checksums(),
        fusion=fit_fusion(evidence.points, legend.names, options),
    )
    return Fitted(model, evidence.plots)


def read_evidence(maker: SourceMaker, options: FusionOptions, to_fit: bool = True) -> Evidence:
    """All that comes before the fit itself. Refusals belong here, where `check` meets them too.

    Unless they are `to_fit` on, points without labels may come without their sources.
    """
    study = maker.study
    clouds = study.clouds("calibration", required=study.lists("calibration"))
    check_options(options, study.sources, study.legend.names)
    study.refuse_shared_files()
    maker.train()
    read = _read_clouds(maker, clouds, options, to_fit)
    points = LabelledPoints.join(read.labelled)
    if clouds and (points.labels == NO_CLASS).all():
        raise study.fault(
            "its calibration clouds have no labelled point. Check label_field and ignore."
        )
    if clouds and options.chosen.needs_distances and (points.located().labels == NO_CLASS).all():
        raise study.fault("no labelled calibration point has coordinates. Use the method tuned.")
    if clouds:
        require_two_classes(study, points.labels)
    return Evidence(points, read.readings, read.records)


def require_two_classes(study: Study, labels: Array) -> None:
    """Without a source, nothing else could tell of a second."""
    if not study.sources and len({*np.unique(labels)} - {NO_CLASS}) < 2:
        raise _one_class(study)


def _one_class(study: Study) -> UcrgError:
    problem = f"{study.path}: it has no source, and its labels are all of one class."
    if study.lists("calibration"):
        return UcrgError(f"{problem} Label the plots' other classes too, or check label_field.")
    return NoLabelsError(f"{problem} Label points of another, with `ucrg label` or `ucrg pick`.")


def _read_clouds(
    maker: SourceMaker, plots: Sequence[CloudInput], options: FusionOptions, to_fit: bool
) -> LabelledClouds:
    """The plots and, unless the method learns them apart, the answers."""
    study, read = maker.study, None
    if plots:
        read = read_labelled_clouds(
            maker.with_predictions(plots, "calibration"),
            maker.progress,
            needs_distances=options.needs_distances,
            max_points=options.chosen.max_points(len(study.sources), len(study.legend)),
        )
    takes_answers = options.needing_labels and not options.chosen.learns_answers_apart
    if takes_answers and len(study.answers.labelled):
        thinned = for_learning(study)
        predicted = maker.with_predictions([replace(c, answers=None) for c in thinned], "answers")
        clouds = [replace(p, answers=c.answers) for p, c in zip(predicted, thinned, strict=True)]
        read = with_answered_points(read, clouds, maker.progress, options.needs_distances)
    return read or read_unlabelled(maker, options.needs_distances, with_scores=to_fit)


def require_evidence(study: Study, options: FusionOptions) -> None:
    """Refuse a study that gives the method nothing to go by."""
    if study.lists("calibration"):
        return
    answered, needy = len(study.answers.labelled), options.needing_labels
    first_labels = "Label some points with `ucrg label`, or answer those that `ucrg pick` writes"
    if not study.file.clouds.labels:
        first_labels = (
            f'Add labels = ["labels"] under [clouds], and make that folder. {first_labels}'
        )
    if not study.sources and not answered:
        raise NoLabelsError(
            f"{study.path}: it has no source and no labels. {first_labels}. Or add a "
            '[sources.NAME] table with path = "...", or calibration = ["..."] under [clouds].'
        )
    if needy and not answered:
        raise NoLabelsError(
            f"{study.path}: it lists no calibration cloud, and {needy} needs labels. "
            f'{first_labels}. Or add calibration = ["..."] under [clouds], or use the method '
            "auto, equal or fixed."
        )
    if needy and options.chosen.learns_answers_apart:
        raise study.fault(
            f"with the method auto, {needy} needs a calibration cloud, and it lists none. Leave "
            "that option out, or use another method."
        )
    if options.chosen.learns_answers_apart:
        require_two_classes(study, study.answers.classes)


def load_for(study: Study, model: AnyPath) -> Model:
    """The saved `model`, if it suits `study`, with the study's names for its classes."""
    loaded = load(model)
    if mismatch := loaded.mismatch(study.sources, study.legend):
        raise UcrgError(f"{model}: it was fitted with {mismatch}. Fit it again on this study.")
    return loaded.updated(classes=study.legend.names)
