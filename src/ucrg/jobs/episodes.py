"""Reading studies as episodes: a calibration and the query clouds on which it is scored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ucrg.core.alignment import AlignedCloud
from ucrg.core.arrays import NO_CLASS, finite
from ucrg.core.errors import UcrgError
from ucrg.core.labelled import LabelledPoints
from ucrg.core.progress import Progress
from ucrg.engine.buffers import find_overlaps, in_buffer, owned_hashes
from ucrg.engine.folder import OutputFolder
from ucrg.evaluate.protocols import Episode, EvaluationProtocol, leave_one_plot
from ucrg.fusion.options import FusionOptions
from ucrg.io.paths import output_names
from ucrg.jobs.calibrating import read_labelled_clouds
from ucrg.jobs.made_sources import SourceMaker
from ucrg.study.study import Study


def study_names(studies: Sequence[Study]) -> list[str]:
    """A ucrg.toml goes by its folder's name, and any other by its own."""
    paths = [study.path.absolute() for study in studies]
    named = [
        p.parent.with_name(f"{p.parent.name}.toml") if p.name == "ucrg.toml" else p for p in paths
    ]
    return [name.with_suffix("").as_posix() for name in output_names(named)]


def trained_maker(study: Study, name: str, folder: OutputFolder, progress: Progress) -> SourceMaker:
    home = folder.root / f"{name}.sources"
    maker = SourceMaker(study, folder, home, home, progress)
    maker.train()
    maker.publish()
    return maker


def read_protocol(
    maker: SourceMaker, name: str, options: FusionOptions, rotating: bool, needs_distances: bool
) -> tuple[EvaluationProtocol, list[AlignedCloud]]:
    """Read and align each of a study's clouds, once."""
    study, readings = maker.study, None
    records: list[AlignedCloud] = []
    rotating |= study.file.clouds.protocol == "leave-one-plot"
    roles = {role: study.paths(role, required=not rotating) for role in ("calibration", "query")}
    study.refuse_shared_files()
    plots: dict[Path, LabelledPoints] = {}
    for role in filter(roles.get, roles):
        read = read_labelled_clouds(
            maker.with_predictions(study.clouds(role), role),
            maker.progress,
            needs_coordinates=True,
            needs_distances=needs_distances,
            readings=readings,
        )
        plots |= zip(roles[role], read.labelled, strict=True)
        readings, records = read.readings, [*records, *read.records]
    if len(plots) < 2:
        raise study.fault(
            "leave-one-plot needs two labelled clouds or more. List them in [clouds]."
        )
    for cloud in roles["query"]:
        if (plots[cloud].labels == NO_CLASS).all():
            raise UcrgError(
                f"{cloud}: it has no labelled point to score. Take it out of the study."
            )

    plots = without_buffers(plots, study.file.clouds.tiled)
    names = [n.with_suffix("").as_posix() for n in output_names(list(plots))]
    if rotating:
        episodes = leave_one_plot(dict(zip(names, plots.values(), strict=True)))
    else:
        calibration, query = ([plots[cloud] for cloud in clouds] for clouds in roles.values())
        label = names[0] if len(calibration) == 1 else f"{len(calibration)} plots"
        episodes = [Episode(label, LabelledPoints.join(calibration), query)]
    return EvaluationProtocol(name, study.legend.names, options, episodes, not rotating), records


def without_buffers(plots: dict[Path, LabelledPoints], tiled: bool) -> dict[Path, LabelledPoints]:
    """A point that several clouds hold keeps its label in one of them."""
    positions = {cloud: plot.points.coordinates for cloud, plot in plots.items()}
    located = {cloud: own for cloud, xyz in positions.items() if len(own := finite(xyz))}
    boxes = {c: np.array([xyz.min(axis=0), xyz.max(axis=0)])[:, :2] for c, xyz in located.items()}
    overlaps = find_overlaps(boxes, tiled)
    claimed = {
        cloud: owned_hashes(positions[cloud][plots[cloud].labels != NO_CLASS], own)
        for cloud, own in overlaps.items()
    }
    return plots | {
        cloud: plots[cloud].keeping(~in_buffer(positions[cloud], own, claimed))
        for cloud, own in overlaps.items()
    }
