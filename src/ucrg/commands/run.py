"""`ucrg run`: the whole job, from a study to labelled clouds and a report."""

from typing import Any

from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_folder
from ucrg.engine.workers import Placement
from ucrg.evaluate.summary import Summary
from ucrg.io.base import CHUNK
from ucrg.io.paths import CLASSES_FILE, AnyPath
from ucrg.jobs.fitting import fit_and_save
from ucrg.jobs.fusing import Fusing
from ucrg.jobs.made_sources import SourceMaker, query_predictions, sources_folder, trained_paths
from ucrg.jobs.output import Output
from ucrg.jobs.query import label_query, labels_record, query_outputs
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
    height: bool = False,
    format: str | None = None,
    report: bool = True,
    workers: int = 1,
    scheduler: str | None = None,
    chunk_size: int = CHUNK,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **options: Any,
) -> Summary:
    """Fit on the study's plots and labels, label its query clouds, and score them if possible.

    Writes the clouds, classes.csv, model.json, summary.json and report.html to the folder `out`;
    and with labels, labels-used.csv.

    Args:
        method: One of `ucrg.METHODS`; by default the study's, or else `auto`.
        scores: Add each class's fused score to the output clouds.
        classification: Also write the class to the standard `classification` field.
        height: Add `HeightAboveGround`, in the cloud's own vertical unit.
        format: A suffix for the output clouds; by default each keeps its own.
        workers: Processes that label clouds side by side.
        scheduler: The address of a Dask scheduler, instead of `workers`.
        overwrite: Replace files in `out` that ucrg did not write, or that were edited since.
        **options: Any key of a study's `[fusion]` table, such as `refine=True`.

    Raises:
        CloudsFailedError: After all else is written, if a query cloud could not be labelled.
        UcrgError: Before any output, for a fault in the study, a label file or a calibration file.
    """
    placement = Placement(workers, scheduler)
    opened, root = Study.open(placement.path(study)), placement.path(out)
    passed_over = warn_of_passed_over_in(opened, ("training", "calibration", "query"), progress)
    output, model_path = (
        Output(scores, classification, format, chunk_size, height),
        root / "model.json",
    )
    outputs, chosen = (
        query_outputs(opened, root, output),
        opened.options.overridden(method=method, **options),
    )
    made, page = sources_folder(model_path), root / "report.html"
    written = [model_path, root / "summary.json", *[page] * report, *outputs.values()]
    written += [*trained_paths(opened, made).values(), *query_predictions(opened, made)]
    written += [root / CLASSES_FILE, *labels_record(opened, root)]

    with output_folder(root, written, opened.files(), overwrite) as folder:
        maker = SourceMaker(opened, folder, made, made, progress, placement)
        model, plots, doubted = fit_and_save(maker, chosen, model_path)
        shown = list(outputs)[:MAX_CLOUDS] if report else []
        previewed = dict.fromkeys(shown, preview_size(len(shown), len(model.sources)))
        job = Fusing(model, opened.legend, output, opened.file.clouds.score_query, previewed)
        settings = opened.file.model_dump(mode="json") | {
            "fusion": chosen.overridden(method=chosen.method_name).model_dump(mode="json")
        }
        summary, previews = label_query(job, maker, outputs, settings)
        if not plots:  # The query clouds are the first on which the sources were matched.
            progress.calibrated(model.sources, summary.clouds)
        older = folder.older_files([*written, *opened.files()])
        summary = summary.updated(calibration=plots, passed_over=passed_over, older_files=older)
        if summary.labels:
            summary = summary.updated(labels=summary.labels.updated(doubted=doubted))
        folder.write_text(root / "summary.json", summary.to_json())
        if report:
            progress.begin("Writing the report")
            folder.write_text(page, run_page(summary, previews))
    return summary.unless_failed()
