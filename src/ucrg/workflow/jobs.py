"""The jobs behind `ucrg run`, `fit` and `apply`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ucrg.core.errors import UcrgError
from ucrg.evaluate.summary import Plot, Scores, Summary
from ucrg.fusion.methods import check_options
from ucrg.fusion.options import Options
from ucrg.io.atomic import write_text
from ucrg.io.base import CHUNK
from ucrg.report.page import MOST_CLOUDS, preview_size, run_page
from ucrg.workflow.batch import Batch
from ucrg.workflow.labelling import Labelling
from ucrg.workflow.made_sources import SourceMaker, sources_folder
from ucrg.workflow.model import Model, load
from ucrg.workflow.output import Output
from ucrg.workflow.paths import AnyPath, output_names, refuse_overwriting
from ucrg.workflow.plots import fit_plots
from ucrg.workflow.progress import SILENT, Progress
from ucrg.workflow.study import Study
from ucrg.workflow.workers import Where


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
        **options: Any key of a study's `[fusion]` table, such as `refine=True`.

    Raises:
        CloudsFailedError: After all else is written, if a query cloud could not be labelled.
        UcrgError: Before any output, for a fault in the study or in a calibration file.
    """
    where = Where(workers, scheduler)
    opened, folder = Study.open(where.path(study)), where.path(out)
    output, model_path = Output(scores, classification, format, chunk_size), folder / "model.json"
    outputs = _outputs(opened, folder, output, [model_path, folder / "report.html"])
    chosen = opened.options.but(method=method, **options)
    made = sources_folder(model_path)
    maker = SourceMaker(opened, made, made, progress, where)
    model, plots = _fit(maker, chosen)
    model.save(model_path)

    shown = list(outputs)[:MOST_CLOUDS] if report else []
    previewed = dict.fromkeys(shown, preview_size(len(shown), len(model.sources)))
    job = Labelling(maker.with_predictions("query", required=False), model, output, True, previewed)
    settings = opened.file.model_dump(mode="json") | {
        "fusion": chosen.but(method=chosen.chosen_method).model_dump(mode="json")
    }
    batch = Batch(job, outputs, folder / "summary.json", opened.file.clouds.tiled, progress)
    summary = _label(job, batch, where, settings, plots)
    if report:
        progress.begin("Writing the report")
        done = [result for result in summary.clouds if Path(result.cloud) in previewed]
        previews = [r.preview or job.preview(batch.alone(Path(r.cloud))) for r in done]
        write_text(folder / "report.html", run_page(summary, previews))
    return summary.unless_failed()


def fit_study(
    study: AnyPath,
    out: AnyPath,
    method: str | None = None,
    *,
    progress: Progress = SILENT,
    **options: Any,
) -> Model:
    """Fit on the study's calibration clouds, and save the model as the file `out`."""
    opened, path = Study.open(study), Path(out)
    refuse_overwriting([path], opened.inputs())
    maker = SourceMaker(opened, sources_folder(path), sources_folder(path), progress)
    model, _ = _fit(maker, opened.options.but(method=method, **options))
    model.save(path)
    return model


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
    progress: Progress = SILENT,
) -> Summary:
    """Label the study's query clouds with a saved model. No label and no calibration file is read.

    The arguments and errors are those of `run`.
    """
    where = Where(workers, scheduler)
    opened, folder = Study.open(where.path(study)), where.path(out)
    output, loaded = Output(scores, classification, format, chunk_size), load_for(opened, model)
    outputs = _outputs(opened, folder, output, [], Path(model))
    made = sources_folder(Path(model)), sources_folder(folder / "model.json")
    maker = SourceMaker(opened, *made, progress, where)
    job = Labelling(maker.with_predictions("query", required=False), loaded, output, scoring=False)
    settings = opened.file.model_dump(mode="json", exclude={"fusion"}) | {"model": str(model)}
    batch = Batch(job, outputs, folder / "summary.json", opened.file.clouds.tiled, progress)
    return _label(job, batch, where, settings, ()).unless_failed()


def load_for(study: Study, model: AnyPath) -> Model:
    """The saved `model`, if it suits `study`, with the study's names for its classes."""
    loaded = load(model)
    if mismatch := loaded.mismatch(study.sources, study.legend):
        raise UcrgError(f"{model}: it was fitted with {mismatch}. Fit it again on this study.")
    return loaded.updated(classes=study.legend.names)


def _outputs(
    study: Study, folder: Path, output: Output, others: Sequence[Path], *inputs: Path
) -> dict[Path, Path]:
    """Each query cloud's output, once it is sure that nothing written would replace an input."""
    clouds = study.clouds("query")
    study.refuse_shared_files([*clouds, *study.clouds("calibration", required=False)])
    outputs = [folder / name for name in output_names(clouds, output.suffix)]
    refuse_overwriting([*outputs, *others, folder / "summary.json"], [*study.inputs(), *inputs])
    return dict(zip(clouds, outputs, strict=True))


def _fit(maker: SourceMaker, options: Options) -> tuple[Model, Sequence[Plot]]:
    check_options(options, maker.study.sources, maker.study.legend.names)
    maker.train()
    return fit_plots(maker.with_predictions("calibration", required=True), options, maker.progress)


def _label(
    job: Labelling, batch: Batch, where: Where, settings: dict[str, Any], plots: Sequence[Plot]
) -> Summary:
    outcome = batch.run(where, "Labelling")
    scored = [cloud.scores for cloud in outcome.clouds if cloud.scores]
    written = {key: value for key, value in vars(job.output).items() if key != "chunk_size"}
    summary = Summary(
        clouds=outcome.clouds,
        failures=outcome.failures,
        settings={"study": str(job.study.path), **settings, "output": written},
        readings=job.model.sources,
        model=job.model.explain(),
        calibration=plots,
        scores=Scores.pooled(scored) if scored else None,
    )
    batch.ledger.close(summary)
    return summary
