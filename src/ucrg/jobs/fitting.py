"""Fitting a model on a study's calibration plots, if it has any. No query label is read."""

from collections.abc import Sequence
from pathlib import Path

from ucrg.core.alignment import AlignedCloud
from ucrg.core.arrays import NO_CLASS
from ucrg.core.errors import UcrgError
from ucrg.core.labelled import LabelledPoints
from ucrg.fusion.fusion import check_options, fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.io.paths import AnyPath
from ucrg.jobs.calibrating import read_labelled_clouds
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
    require_evidence(study, options)
    check_options(options, study.sources, legend.names)
    study.refuse_shared_files()
    maker.train()
    if clouds:
        read = read_labelled_clouds(
            maker.with_predictions(clouds, "calibration"),
            progress,
            needs_distances=options.needs_distances,
            max_points=options.chosen.max_points(len(study.sources), len(legend)),
        )
    else:
        read = read_unlabelled(maker, options.needs_distances)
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


def require_evidence(study: Study, options: FusionOptions) -> None:
    if study.lists("calibration"):
        return
    if not study.sources:
        raise study.fault(
            'it has no source and no labels. Add a [sources.NAME] table with path = "...", or '
            'calibration = ["..."] under [clouds].'
        )
    if needy := options.needing_labels:
        raise study.fault(
            f'it lists no calibration cloud, and {needy} needs labels. Add calibration = ["..."] '
            "under [clouds], or use the method auto, equal or fixed."
        )


def load_for(study: Study, model: AnyPath) -> Model:
    """The saved `model`, if it suits `study`, with the study's names for its classes."""
    loaded = load(model)
    if mismatch := loaded.mismatch(study.sources, study.legend):
        raise UcrgError(f"{model}: it was fitted with {mismatch}. Fit it again on this study.")
    return loaded.updated(classes=study.legend.names)
