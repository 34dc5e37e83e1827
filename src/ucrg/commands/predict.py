"""`ucrg predict`: running a trained source."""

from collections.abc import Sequence
from pathlib import Path

from ucrg.align.inputs import CloudInput
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_folder
from ucrg.engine.outputs import write_outputs
from ucrg.engine.survey import Survey
from ucrg.engine.workers import Placement
from ucrg.evaluate.summary import Outcome
from ucrg.io.paths import AnyPath, output_paths
from ucrg.jobs.predicting import Predicting, with_provenance
from ucrg.sources.trained import Trained
from ucrg.study.passed_over import warn_of_passed_over
from ucrg.study.paths import clouds_named
from ucrg.study.schema import CloudsTable


def predict(
    model: AnyPath,
    clouds: Sequence[AnyPath],
    out: AnyPath,
    *,
    tiled: bool = False,
    height_field: str | None = None,
    unit: str | None = None,
    up: str | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Outcome:
    """Run a trained source on `clouds`, writing `out/<name>.npy` for each."""
    keys = CloudsTable.checked(tiled=tiled, height_field=height_field, unit=unit, up=up)
    placement = Placement(workers, scheduler)
    passed_over = warn_of_passed_over(Path(), clouds, progress)
    paths, root = [placement.path(cloud) for cloud in clouds_named(clouds)], placement.path(out)
    trained, outputs = Trained.load(Path(model)), output_paths(paths, root, ".npy")
    record, inputs = root / "predictions.json", [Path(model), *paths]
    written = [record, *with_provenance(outputs.values())]
    with output_folder(root, written, inputs, overwrite) as folder:
        read = [
            CloudInput(p, trained.card.noise_codes, keys.units, keys.height_field) for p in paths
        ]
        with Survey(
            Predicting(trained), read, folder.scratch, tiled, placement, progress
        ) as survey:
            stage = f"Predicting with {Path(model).stem}"
            outcome = write_outputs(survey, stage, Predicting.write, outputs, folder)
        older = folder.older_files([*written, *inputs])
        outcome = outcome.updated(passed_over=passed_over, older_files=older)
        folder.write_text(record, outcome.to_json())
    return outcome.unless_failed()
