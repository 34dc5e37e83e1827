"""The jobs behind `ucrg run`, `fit` and `apply`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ucrg.core.alignment import AlignedCloud
from ucrg.core.errors import UcrgError
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_file, output_folder
from ucrg.engine.survey import Survey, Task
from ucrg.engine.workers import Placement
from ucrg.evaluate.summary import Evaluation, Summary
from ucrg.fusion.methods import check_options
from ucrg.fusion.options import FusionOptions
from ucrg.io.base import CHUNK
from ucrg.io.paths import AnyPath, output_names
from ucrg.jobs.calibrating import fit_plots
from ucrg.jobs.fusing import Labelling
from ucrg.jobs.made_sources import SourceMaker, query_predictions, sources_folder, trained_paths
from ucrg.jobs.output import Output
from ucrg.model.model import Model, load
from ucrg.report.page import MAX_CLOUDS, preview_size, run_page
from ucrg.study.passed_over import warn_of_passed_over_in
from ucrg.study.study import Study


def run(
    study: AnyPath,
    out: AnyPath,
    method: str | None = None,
    *,
    scores: bool = False,
    classification: bool = False,
    format: str | None = None,
    report: bool = True,
    workers: int = 1,
    scheduler: str | None = None,
    chunk_size: int = CHUNK,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **options: Any,
) -> Summary:
    """Fit on the study's calibration clouds, label its query clouds, and score those with labels.

    Writes the clouds, model.json, summary.json and report.html to the folder `out`.

    Args:
        method: One of `ucrg.METHODS`; by default the study's, or else `auto`.
        scores: Add each class's fused score to the output clouds.
        classification: Also write the class to the standard `classification` field.
        format: A suffix for the output clouds; by default each keeps its own.
        workers: Processes that label clouds side by side.
        scheduler: The address of a Dask scheduler, instead of `workers`.
        overwrite: Replace files in `out` that ucrg did not write, or that were edited since.
        **options: Any key of a study's `[fusion]` table, such as `refine=True`.

    Raises:
        CloudsFailedError: After all else is written, if a query cloud could not be labelled.
        UcrgError: Before any output, for a fault in the study or in a calibration file.
    """
    where = Placement(workers, scheduler)
    opened, root = Study.open(where.path(study)), where.path(out)
    passed_over = warn_of_passed_over_in(opened, ("training", "calibration", "query"), progress)
    output, model_path = Output(scores, classification, format, chunk_size), root / "model.json"
    outputs, chosen = (
        _outputs(opened, root, output),
        opened.options.overridden(method=method, **options),
    )
    made, page = sources_folder(model_path), root / "report.html"
    written = [model_path, root / "summary.json", *[page] * report, *outputs.values()]
    written += [*trained_paths(opened, made).values(), *query_predictions(opened, made)]

    with output_folder(root, written, opened.inputs(), overwrite) as folder:
        maker = SourceMaker(opened, folder, made, made, progress, where)
        model, plots = _fit(maker, chosen, model_path)
        shown = list(outputs)[:MAX_CLOUDS] if report else []
        previewed = dict.fromkeys(shown, preview_size(len(shown), len(model.sources)))
        predicted = maker.with_predictions("query", required=False)
        job = Labelling(predicted, model, output, True, previewed)
        settings = opened.file.model_dump(mode="json") | {
            "fusion": chosen.overridden(method=chosen.chosen_method).model_dump(mode="json")
        }
        summary = _label(job, outputs, maker, settings).updated(
            calibration=plots,
            passed_over=passed_over,
            older_files=folder.older_files([*written, *opened.inputs()]),
        )
        folder.write_text(root / "summary.json", summary.to_json())
        if report:
            progress.begin("Writing the report")
            done = [result for result in summary.clouds if Path(result.cloud) in previewed]
            previews = [
                r.preview or job.preview(Task(Path(r.cloud), Path(r.output), folder)) for r in done
            ]
            folder.write_text(page, run_page(summary, previews))
    return summary.unless_failed()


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
    with output_file(path, opened.inputs(), overwrite, beside=trained) as folder:
        return _fit(SourceMaker(opened, folder, made, made, progress), chosen, path)[0]


def apply(
    model: AnyPath,
    study: AnyPath,
    out: AnyPath,
    *,
    scores: bool = False,
    classification: bool = False,
    format: str | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    chunk_size: int = CHUNK,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Summary:
    """Label the study's query clouds with a saved model. No label and no calibration file is read.

    The arguments and errors are those of `run`.
    """
    where = Placement(workers, scheduler)
    opened, root = Study.open(where.path(study)), where.path(out)
    passed_over = warn_of_passed_over_in(opened, ("query",), progress)
    output, loaded = Output(scores, classification, format, chunk_size), load_for(opened, model)
    outputs, made = _outputs(opened, root, output), sources_folder(root / "model.json")
    models = sources_folder(Path(model))
    inputs = [*opened.inputs(), Path(model), *trained_paths(opened, models).values()]
    written = [root / "summary.json", *outputs.values(), *query_predictions(opened, made)]

    with output_folder(root, written, inputs, overwrite) as folder:
        maker = SourceMaker(opened, folder, models, made, progress, where)
        maker.require(loaded.trained_sources, Path(model))
        job = Labelling(maker.with_predictions("query", required=False), loaded, output, False)
        settings = opened.file.model_dump(mode="json", exclude={"fusion"}) | {"model": str(model)}
        summary = _label(job, outputs, maker, settings).updated(
            passed_over=passed_over, older_files=folder.older_files([*written, *inputs])
        )
        folder.write_text(root / "summary.json", summary.to_json())
    return summary.unless_failed()


def load_for(study: Study, model: AnyPath) -> Model:
    """The saved `model`, if it suits `study`, with the study's names for its classes."""
    loaded = load(model)
    if mismatch := loaded.mismatch(study.sources, study.legend):
        raise UcrgError(f"{model}: it was fitted with {mismatch}. Fit it again on this study.")
    return loaded.updated(classes=study.legend.names)


def _outputs(study: Study, root: Path, output: Output) -> dict[Path, Path]:
    """Each query cloud's output."""
    clouds = study.clouds("query")
    study.refuse_shared_files([*clouds, *study.clouds("calibration", required=False)])
    return dict(zip(clouds, (root / n for n in output_names(clouds, output.suffix)), strict=True))


def _fit(
    maker: SourceMaker, options: FusionOptions, path: Path
) -> tuple[Model, Sequence[AlignedCloud]]:
    """Train the sources and fit. Only if both succeed are they saved, the model as `path`."""
    check_options(options, maker.study.sources, maker.study.legend.names)
    maker.train()
    predicted = maker.with_predictions("calibration", required=True)
    model, plots = fit_plots(predicted, options, maker.progress)
    model = model.updated(trained_sources=maker.checksums())
    with maker.folder.writing(path) as draft:
        model.save(draft)
        maker.publish()
    return model, plots


def _label(
    job: Labelling, outputs: dict[Path, Path], maker: SourceMaker, settings: dict[str, Any]
) -> Summary:
    batch = Survey(job, outputs, maker.folder, job.study.file.clouds.tiled, maker.progress)
    outcome = batch.run(maker.where, "Labelling")
    scored = [cloud.scores for cloud in outcome.clouds if cloud.scores]
    written = {key: value for key, value in vars(job.output).items() if key != "chunk_size"}
    return Summary(
        clouds=outcome.clouds,
        failures=outcome.failures,
        settings={"study": str(job.study.path), **settings, "output": written},
        readings=job.model.sources,
        model=job.model.explain(),
        scores=Evaluation.pooled(scored) if scored else None,
    )
