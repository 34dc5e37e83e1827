"""`ucrg plot`: figures of one cloud, for print."""

from pathlib import Path

from ucrg.core.errors import UcrgError, listing, require_choice, suggestion
from ucrg.core.preview import Preview
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import OutputFolder, output_folder
from ucrg.engine.job import Task
from ucrg.engine.ledger import Ledger
from ucrg.io.atomic import replacing
from ucrg.io.paths import AnyPath, identity
from ucrg.jobs.answered import with_answers
from ucrg.jobs.fitting import fit_and_save, load_for
from ucrg.jobs.fusing import Fusing
from ucrg.jobs.made_sources import SourceMaker, sources_folder
from ucrg.jobs.output import Output
from ucrg.report import figures
from ucrg.report.raster import Region
from ucrg.study.passed_over import warn_of_passed_over_in
from ucrg.study.study import Study

_DRAWN_POINTS = 200_000


def plot(
    study: AnyPath,
    cloud: AnyPath | None,
    out: AnyPath,
    *,
    model: AnyPath | None = None,
    view: str = "xz",
    region: Region | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> list[Path]:
    """Draw `<name>-sources` and `<name>-views` in the folder `out`, each as PNG and PDF.

    Args:
        cloud: One of the study's clouds, by path or name; by default its first query cloud.
        model: A fitted model. By default one is fitted, and not kept.
        view: "xy", "xz" or "yz", for the figure of the sources.
        region: What to enlarge in that view: left, bottom, right and top, in metres. By default,
            the place where the sources differ most.
    """
    opened, view = Study.open(study), view.lower()
    path = _cloud_of(opened, cloud)
    require_choice("view", view, figures.VIEWS)
    if region and not (region[0] < region[2] and region[1] < region[3]):
        raise UcrgError(f"the region {listing(region)} is empty. Give left, bottom, right and top.")
    outputs = {
        (kind, suffix): Path(out) / f"{path.stem}-{kind}.{suffix}"
        for kind in ("sources", "views")
        for suffix in ("png", "pdf")
    }
    with output_folder(Path(out), outputs.values(), opened.files(), overwrite) as folder:
        preview = _preview(opened, path, Path(model) if model else None, folder.scratch, progress)
        if not len(preview.xyz):
            raise UcrgError(f"{path}: it has no points to draw.")
        drawn = {
            "sources": figures.sources_figure(preview, view, region),
            "views": figures.views_figure(preview),
        }
        for (kind, suffix), output in outputs.items():
            with folder.writing(output) as draft, replacing(draft) as file:
                drawn[kind].savefig(file, format=suffix, dpi=200)
    return list(outputs.values())


def _preview(
    study: Study, cloud: Path, model: Path | None, scratch: Path, progress: Progress
) -> Preview:
    folder = OutputFolder(Ledger(scratch), scratch)
    if model is None:
        warn_of_passed_over_in(study, ("training", "calibration"), progress)
        made = sources_folder(model := scratch / "model.json")
        fit_and_save(SourceMaker(study, folder, made, made, progress), study.options, model)
    loaded = load_for(study, model)
    maker = SourceMaker(study, folder, sources_folder(model), scratch, progress)
    maker.require(loaded.trained_sources, model)
    [predicted] = with_answers(study, maker.with_predictions([study.cloud(cloud)], "query"))
    progress.begin("Drawing")
    job = Fusing(
        loaded, study.legend, Output(), study.file.clouds.score_query, {cloud: _DRAWN_POINTS}
    )
    return job.preview(Task(predicted, scratch))


def _cloud_of(study: Study, wanted: AnyPath | None) -> Path:
    if wanted is None:
        return study.paths("query")[0]
    clouds = [c for role in ("query", "calibration") for c in study.paths(role, required=False)]
    matches = [c for c in clouds if identity(c) == identity(Path(wanted))]
    matches = matches or [c for c in clouds if str(wanted) in (c.name, c.stem)]
    if len(matches) > 1:
        raise study.fault(f"'{wanted}' could be {listing(matches)}. Give its path.")
    if not matches:
        raise study.fault(
            f"it has no cloud '{wanted}'. {suggestion(str(wanted), [c.stem for c in clouds])}"
        )
    return matches[0]
