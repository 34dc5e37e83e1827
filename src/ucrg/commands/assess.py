"""`ucrg assess`: a map's accuracy, from answered checks."""

from contextlib import ExitStack
from pathlib import Path

from ucrg.core.errors import UcrgError
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_file, output_folder
from ucrg.evaluate.assessment import Assessment, assessment_of
from ucrg.io.paths import AnyPath
from ucrg.jobs.finished_map import FinishedMap
from ucrg.jobs.reading_checks import read_checks
from ucrg.jobs.rivals import read_rivals
from ucrg.report.assessment import assessed_verdict
from ucrg.report.page import with_verdict


def assess(
    folder: AnyPath,
    checks: AnyPath,
    *more: AnyPath,
    json: AnyPath | None = None,
    width: float = 5.0,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Assessment:
    """Estimate the accuracy of the map in `folder`, and write it at the top of its report.html.

    Args:
        checks: A file of `sample`, drawn from this map or an earlier one of the same clouds,
            with some rows answered. Any `more` must have been drawn from the same map as it.
        json: A file for the result.
        width: The wanted width of the mIoU's interval, from its low end to its high end.
        overwrite: Replace a `json` file that ucrg did not write, or that was edited since.
    """
    if not 0.01 <= width <= 100:
        raise UcrgError(f"the width is {width:g}, expected 0.01 to 100 points of mIoU, such as 5.")
    made, paths = FinishedMap.open(folder), [*map(Path, (checks, *more))]
    with ExitStack() as stack:
        if json:
            inputs = [*paths, *made.files(), made.root / "model.json", made.root / "report.html"]
            held = stack.enter_context(output_file(Path(json), inputs, overwrite))
        read = read_checks(made, paths, progress)
        rivals = read_rivals(made, read.points, progress)
        result = assessment_of(
            read.checks, read.predicted, rivals, read.counts, made.legend.names, width
        )
        if json:
            held.write_text(Path(json), result.to_json())
    made.warn_of_failures(progress)
    try:
        _update_report(made, result)
    except (UcrgError, OSError) as error:
        progress.warn(f"the report was left as it is. {error}")
    return result


def _update_report(made: FinishedMap, result: Assessment) -> None:
    page = made.root / "report.html"
    if not page.is_file():
        return
    with output_folder(made.root, [], [], overwrite=False) as held:
        if page.name in made.summary.older_files or FinishedMap.open(made.root).stamp != made.stamp:
            raise UcrgError(f"{page}: it is of another map.")
        if not held.ledger.is_own(page):
            raise UcrgError(f"{page}: it was edited since ucrg wrote it, or has lost its receipt.")
        verdict = assessed_verdict(result, made.summary)
        if not (text := with_verdict(page.read_bytes().decode(), verdict)):
            raise UcrgError(f"{page}: it is of another job or release. Run the study again.")
        held.write_text(page, text)
