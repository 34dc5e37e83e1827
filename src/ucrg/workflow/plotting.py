"""`ucrg plot`: figures of one cloud, for print."""

import tempfile
from pathlib import Path

from ucrg.core.errors import UcrgError, listing, require_choice, suggestion
from ucrg.io.atomic import replacing
from ucrg.report import figures
from ucrg.report.raster import Region
from ucrg.workflow.batch import Task
from ucrg.workflow.jobs import fit_study, load_for
from ucrg.workflow.labelling import Labelling
from ucrg.workflow.made_sources import SourceMaker, sources_folder
from ucrg.workflow.output import Output
from ucrg.workflow.paths import AnyPath, identity, refuse_overwriting
from ucrg.workflow.progress import SILENT, Progress
from ucrg.workflow.study import Study

_DRAWN_POINTS = 200_000


def plot(
    study: AnyPath,
    cloud: AnyPath | None,
    out: AnyPath,
    *,
    model: AnyPath | None = None,
    view: str = "xz",
    region: Region | None = None,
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
    refuse_overwriting(outputs.values(), opened.inputs())

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if model is None:
            fit_study(study, model := scratch / "model.json", progress=progress)
        only = opened.file.clouds.updated(query=[str(path.absolute())], calibration=[], split=None)
        alone = Study(opened.path, opened.file.updated(clouds=only))
        maker = SourceMaker(alone, sources_folder(Path(model)), scratch, progress)
        path, made = alone.clouds("query")[0], maker.with_predictions("query", required=True)
        job = Labelling(made, load_for(opened, model), Output(), True, {path: _DRAWN_POINTS})
        progress.begin("Drawing")
        preview = job.preview(Task(path, path, scratch))
    if not len(preview.xyz):
        raise UcrgError(f"{path}: it has no points to draw.")

    drawn = {
        "sources": figures.sources_figure(preview, view, region),
        "views": figures.views_figure(preview),
    }
    for (kind, suffix), output in outputs.items():
        with replacing(output) as file:
            figures.save(drawn[kind], file, suffix)
    return list(outputs.values())


def _cloud_of(study: Study, wanted: AnyPath | None) -> Path:
    if wanted is None:
        return study.clouds("query")[0]
    clouds = [c for role in ("query", "calibration") for c in study.clouds(role, required=False)]
    matches = [c for c in clouds if identity(c) == identity(Path(wanted))]
    matches = matches or [c for c in clouds if str(wanted) in (c.name, c.stem)]
    if len(matches) > 1:
        raise study.fault(f"'{wanted}' could be {listing(matches)}. Give its path.")
    if not matches:
        raise study.fault(
            f"it has no cloud '{wanted}'. {suggestion(str(wanted), [c.stem for c in clouds])}"
        )
    return matches[0]
