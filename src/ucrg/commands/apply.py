"""`ucrg apply`: labelling with a saved model."""

from pathlib import Path

from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_folder
from ucrg.engine.workers import Placement
from ucrg.evaluate.summary import Summary
from ucrg.io.base import CHUNK
from ucrg.io.paths import CLASSES_FILE, AnyPath
from ucrg.jobs.answered import answers_of
from ucrg.jobs.fitting import load_for
from ucrg.jobs.fusing import Fusing
from ucrg.jobs.made_sources import SourceMaker, query_predictions, sources_folder, trained_paths
from ucrg.jobs.output import Output
from ucrg.jobs.query import label_query, labels_record, query_outputs
from ucrg.study.passed_over import warn_of_passed_over_in
from ucrg.study.study import Study


def apply(
    model: AnyPath,
    study: AnyPath,
    out: AnyPath,
    *,
    scores: bool = False,
    classification: bool = False,
    height: bool = False,
    format: str | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    chunk_size: int = CHUNK,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Summary:
    """Label the study's query clouds with a saved model.

    Nothing is learnt or scored, but the points of the study's `labels` keep their class.
    The arguments and errors are those of `run`.
    """
    placement = Placement(workers, scheduler)
    opened, root = Study.open(placement.path(study)), placement.path(out)
    passed_over = warn_of_passed_over_in(opened, ("query",), progress)
    output, loaded = (
        Output(scores, classification, format, chunk_size, height),
        load_for(opened, model),
    )
    outputs, made = query_outputs(opened, root, output), sources_folder(root / "model.json")
    models = sources_folder(Path(model))
    inputs = [*opened.files(), Path(model), *trained_paths(opened, models).values()]
    written = [root / "summary.json", *outputs.values(), *query_predictions(opened, made)]
    written += [root / CLASSES_FILE, *labels_record(opened, root)]

    with output_folder(root, written, inputs, overwrite) as folder:
        maker = SourceMaker(opened, folder, models, made, progress, placement)
        maker.require(loaded.trained_sources, Path(model))
        answers_of(opened, progress)
        settings = opened.file.model_dump(mode="json", exclude={"fusion"}) | {"model": str(model)}
        summary, _ = label_query(Fusing(loaded, opened.legend, output), maker, outputs, settings)
        older = folder.older_files([*written, *inputs])
        summary = summary.updated(passed_over=passed_over, older_files=older)
        folder.write_text(root / "summary.json", summary.to_json())
    return summary.unless_failed()
