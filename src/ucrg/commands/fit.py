"""`ucrg fit`: fitting a model, and saving it."""

from pathlib import Path
from typing import Any

from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_file
from ucrg.io.paths import AnyPath
from ucrg.jobs.fitting import fit_and_save
from ucrg.jobs.made_sources import SourceMaker, sources_folder, trained_paths
from ucrg.labelling.learning import second_look
from ucrg.model.model import Model
from ucrg.study.passed_over import warn_of_passed_over_in
from ucrg.study.study import Study


def fit_study(
    study: AnyPath,
    out: AnyPath,
    method: str | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **options: Any,
) -> Model:
    """Fit on the study's calibration clouds, and save the model as the file `out`."""
    opened, path = Study.open(study), Path(out)
    warn_of_passed_over_in(opened, ("training", "calibration"), progress)
    chosen, made = opened.options.overridden(method=method, **options), sources_folder(path)
    trained = trained_paths(opened, made).values()
    with output_file(path, opened.files(), overwrite, beside=trained) as folder:
        fitted = fit_and_save(SourceMaker(opened, folder, made, made, progress), chosen, path)
    if fitted.doubted:
        progress.warn(second_look(fitted.doubted))
    return fitted.model
