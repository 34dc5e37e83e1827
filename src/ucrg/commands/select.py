"""`ucrg select`: one gate setting for several studies."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ucrg.core.labelled import LabelledPoints
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_file
from ucrg.evaluate.protocols import select_shared
from ucrg.fusion.options import FusionOptions
from ucrg.fusion.setting import GateSetting
from ucrg.io.paths import AnyPath
from ucrg.jobs.calibrating import read_labelled_clouds
from ucrg.jobs.episodes import study_names, trained_maker
from ucrg.study.passed_over import warn_of_passed_over_in
from ucrg.study.study import Study


def select(
    studies: Sequence[AnyPath],
    out: AnyPath,
    *,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **options: Any,
) -> GateSetting:
    """Select one gate setting for several studies from their calibration clouds, and save it."""
    opened, path = [Study.open(study) for study in studies], Path(out)
    chosen = (opened[0].options if opened else FusionOptions()).overridden(**options)
    calibrations = []
    with output_file(path, [f for study in opened for f in study.files()], overwrite) as folder:
        for study, name in zip(opened, study_names(opened), strict=True):
            if study.file.clouds.protocol == "fixed":
                if not study.sources:
                    raise study.fault("it has no source to weigh. Add a [sources.NAME] table.")
                warn_of_passed_over_in(study, ("training", "calibration"), progress)
                maker = trained_maker(study, name, folder, progress)
                clouds = study.clouds("calibration")
                study.refuse_shared_files()
                read = read_labelled_clouds(maker.with_predictions(clouds, "calibration"), progress)
                calibrations.append(LabelledPoints.join(read.labelled))
        setting = select_shared(calibrations, chosen.settings, chosen.seed)
        folder.write_text(path, setting.to_json())
    return setting
