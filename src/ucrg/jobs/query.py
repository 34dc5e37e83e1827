"""Labelling all of a study's query clouds, as `run` and `apply` both do."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ucrg.core.errors import UcrgError
from ucrg.core.preview import Preview
from ucrg.engine.ledger import Ledger
from ucrg.engine.outputs import write_outputs
from ucrg.engine.survey import Survey
from ucrg.evaluate.evaluation import Evaluation
from ucrg.evaluate.summary import Summary
from ucrg.io.labels import USED_FILE
from ucrg.io.paths import CLASSES_FILE, output_paths
from ucrg.jobs.answered import labels_used, used_text, with_answers
from ucrg.jobs.fusing import Fusing
from ucrg.jobs.made_sources import SourceMaker
from ucrg.jobs.output import Output
from ucrg.report.csv import table_csv
from ucrg.report.tables import classes_table
from ucrg.study.study import Study


def query_outputs(study: Study, root: Path, output: Output) -> dict[Path, Path]:
    """Each query cloud's output."""
    clouds = study.paths("query")
    study.refuse_shared_files()
    outputs = output_paths(clouds, root, output.suffix)
    for cloud, path in outputs.items():
        if path.parent == root and path.name.casefold() in (CLASSES_FILE, USED_FILE):
            raise UcrgError(
                f"{cloud}: its output would be {path.name}, which is the name of a table that "
                "ucrg writes. Rename the cloud."
            )
    return outputs


def labels_record(study: Study, root: Path) -> list[Path]:
    """The file that lists the labels in the map; also if only an earlier job had any."""
    path = root / USED_FILE
    is_due = study.file.clouds.labels or (path.exists() and path in Ledger(root).files())
    return [path] if is_due else []


def label_query(
    job: Fusing, maker: SourceMaker, outputs: Mapping[Path, Path], settings: Mapping[str, Any]
) -> tuple[Summary, list[Preview]]:
    """Write the `outputs`. The summary records the job's `settings`."""
    study, folder = maker.study, maker.folder
    clouds = maker.with_predictions(study.clouds("query"), "query", required=False)
    clouds, tiled = with_answers(study, clouds), study.file.clouds.tiled
    with Survey(job, clouds, folder.scratch, tiled, maker.placement, maker.progress) as survey:
        outcome = write_outputs(survey, "Labelling", Fusing.write, outputs, folder)
        drawn = {Path(r.cloud): r.preview for r in outcome.clouds if Path(r.cloud) in job.previewed}
        if kept := {cloud: Fusing.preview for cloud, own in drawn.items() if own is None}:
            drawn |= survey.map("Sampling for the report", kept)
    for path in labels_record(study, folder.root):
        folder.write_text(path, used_text(study))
    classes = classes_table(outcome, study.legend, folder.root)
    folder.write_text(folder.root / CLASSES_FILE, table_csv(classes))
    scored = [cloud.scores for cloud in outcome.clouds if cloud.scores]
    written = {key: value for key, value in vars(job.output).items() if key != "chunk_size"}
    summary = Summary(
        **dict(outcome),
        settings={"study": str(study.path), **settings, "output": written},
        readings=job.model.sources,
        model=job.model.explain(),
        labels=labels_used(study),
        scores=Evaluation.pooled(scored) if scored else None,
    )
    return summary, [*filter(None, drawn.values())]
