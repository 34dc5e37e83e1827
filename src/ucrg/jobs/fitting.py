"""Fitting a model on a study's plots and answers. No query cloud's label field is read."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ucrg.align.inputs import CloudInput
from ucrg.core.alignment import AlignedCloud
from ucrg.core.arrays import NO_CLASS
from ucrg.core.errors import UcrgError
from ucrg.core.labelled import LabelledPoints
from ucrg.fusion.fusion import check_options, fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.io.paths import AnyPath
from ucrg.jobs.answered import answers_of, for_learning
from ucrg.jobs.calibrating import LabelledClouds, read_labelled_clouds, with_answered_points
from ucrg.jobs.made_sources import SourceMaker
from ucrg.jobs.unlabelled import read_unlabelled
from ucrg.model.model import Model, load
from ucrg.study.study import Study


def fit_and_save(
    maker: SourceMaker, options: FusionOptions, path: Path
) -> tuple[Model, Sequence[AlignedCloud]]:
    """Train the sources and fit. Only if both succeed are they saved, the model as `path`."""
    model, records = fit_model(maker, options)
    with maker.folder.writing(path) as draft:
        model.save(draft)
        maker.publish()
    return model, records


def fit_model(maker: SourceMaker, options: FusionOptions) -> tuple[Model, Sequence[AlignedCloud]]:
    study, legend, progress = maker.study, maker.study.legend, maker.progress
    clouds = study.clouds("calibration", required=study.lists("calibration"))
    answers_of(study, progress)
    require_evidence(study, options)
    check_options(options, study.sources, legend.names)
    study.refuse_shared_files()
    maker.train()
    read = _read_evidence(maker, clouds, options)
    calibration, readings, records = LabelledPoints.join(read.labelled), read.readings, read.records
    del read  # Its arrays have been copied.
    if clouds and (calibration.labels == NO_CLASS).all():
        raise study.fault(
            "its calibration clouds have no labelled point. Check label_field and ignore."
        )
    progress.calibrated(readings, records)
    progress.begin(f"Fitting {options.method_name}")
    model = Model(
        sources=readings,
        classes=legend.names,
        codes=tuple(legend.classes.values()),
        trained_sources=maker.checksums(),
        fusion=fit_fusion(calibration, legend.names, options),
    )
    return model, records


def _read_evidence(
    maker: SourceMaker, plots: Sequence[CloudInput], options: FusionOptions
) -> LabelledClouds:
    """The plots and, unless the method is `auto`, which learns them afterwards, the answers."""
    study, read = maker.study, None
    if plots:
        read = read_labelled_clouds(
            maker.with_predictions(plots, "calibration"),
            maker.progress,
            needs_distances=options.needs_distances,
            max_points=options.chosen.max_points(len(study.sources), len(study.legend)),
        )
    if options.method_name != "auto" and options.needing_labels and len(study.answers.labelled):
        thinned = for_learning(study)
        predicted = maker.with_predictions([replace(c, answers=None) for c in thinned], "answers")
        clouds = [replace(p, answers=c.answers) for p, c in zip(predicted, thinned, strict=True)]
        read = with_answered_points(read, clouds, maker.progress, options.needs_distances)
    return read or read_unlabelled(maker, options.needs_distances)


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
        raise study.fault(
            f"it has no source and no labels. {first_labels}. Or add a [sources.NAME] table with "
            'path = "...", or calibration = ["..."] under [clouds].'
        )
    if needy and not answered:
        raise study.fault(
            f"it lists no calibration cloud, and {needy} needs labels. {first_labels}. Or add "
            'calibration = ["..."] under [clouds], or use the method auto, equal or fixed.'
        )
    if needy and options.method_name == "auto":
        raise study.fault(
            f"with the method auto, {needy} needs a calibration cloud, and it lists none. Leave "
            "that option out, or use another method."
        )


def load_for(study: Study, model: AnyPath) -> Model:
    """The saved `model`, if it suits `study`, with the study's names for its classes."""
    loaded = load(model)
    if mismatch := loaded.mismatch(study.sources, study.legend):
        raise UcrgError(f"{model}: it was fitted with {mismatch}. Fit it again on this study.")
    return loaded.updated(classes=study.legend.names)
