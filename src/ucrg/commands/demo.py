"""`ucrg demo`: the whole job on a simulated stand."""

import re
from itertools import product
from pathlib import Path
from typing import Any, Literal

import laspy
import numpy as np

from ucrg.commands.predict import predict
from ucrg.commands.run import run
from ucrg.commands.train import train
from ucrg.core.errors import UcrgError
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_folder
from ucrg.evaluate.summary import Summary
from ucrg.io.atomic import replacing
from ucrg.io.paths import AnyPath
from ucrg.sources.simulation import CLASSES, SimulatedPlot, simulate

STUDY = """\
# The study of `ucrg demo`. Its plots are simulated. Copy it as a start for your own.

[classes]  # name = the label codes that mean it, in the order of the sources' score columns
ground = [2]
understory = [3]
wood = [4]
foliage = [5]

[clouds]
calibration = ["plots/calibration_*.laz"]  # labelled plots that no source was trained on
query = ["plots/query_*.laz"]              # scans to label; labels in them are only for scoring
labels = ["labels"]                        # answers from `ucrg label`, or any other labelled points
label_field = "classification"
ignore = []

[sources.airborne]  # height and shape, trained on a plot scanned from the air
path = "airborne/{name}.npy"

[sources.terrestrial]  # shape alone, trained on a plot scanned from the ground
path = "terrestrial/{name}.npy"

[sources.intensity]  # shape and intensity, trained on the airborne plot, favouring wood
path = "intensity/{name}.npy"
"""
_CODES = np.arange(len(CLASSES), dtype=np.uint8) + 2
_VIEWS: tuple[Literal["air", "ground"], ...] = ("air", "ground")
_SOURCES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "airborne": ("air", "height", {}),
    "terrestrial": ("ground", "geometry", {}),
    "intensity": ("air", "geometry", {"fields": ["intensity"], "class_weights": {"wood": 3}}),
}


def demo(
    folder: AnyPath = "ucrg-demo", *, overwrite: bool = False, progress: Progress = SILENT
) -> Summary:
    """Simulate six plots, train three sources on two of them, and fuse those on the others."""
    root = Path(folder)
    study = root / "ucrg.toml"
    earlier = re.sub(r"(?m)^labels = .*\n", "", STUDY)  # As before it had a folder for labels.
    is_demo = study.is_file() and study.read_bytes() in (STUDY.encode(), earlier.encode())
    if root.exists() and not is_demo and (root.is_file() or any(root.iterdir())):
        raise UcrgError(
            f"{root}: it holds other work, or an edited demo. Choose a new folder with -o."
        )
    roles = product(("training", "calibration", "query"), _VIEWS)
    plots = {root / "plots" / f"{role}_{view}.laz": view for role, view in roles}
    with output_folder(root, [study, *plots], [], overwrite) as held:
        held.write_text(study, STUDY)
        (root / "labels").mkdir(exist_ok=True)
        progress.begin("Simulating forest plots")
        for seed, (path, view) in enumerate(plots.items()):
            with held.writing(path) as draft:
                write_plot(draft, simulate(seed, view), (50 * seed, 0, 0))
        unseen = [root / "plots" / f"{role}_*.laz" for role in ("calibration", "query")]
        job: dict[str, Any] = {"overwrite": overwrite, "progress": progress}
        for name, (seen_from, kind, settings) in _SOURCES.items():
            model = root / "sources" / f"{name}.json"
            plot = root / "plots" / f"training_{seen_from}.laz"
            train(study, [plot], model, kind, steps=15, **job, **settings)
            predict(model, unseen, root / name, **job)
        return run(study, root / "out", **job)


def write_plot(path: Path, plot: SimulatedPlot, corner: tuple[float, float, float]) -> None:
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.full(3, 0.001), np.add(corner, (500_000, 6_600_000, 100))
    header.system_identifier = "simulated"
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = (plot.xyz + header.offsets).T
    cloud.classification, cloud.intensity = _CODES[plot.labels], plot.intensity
    with replacing(path) as out:
        cloud.write(out, do_compress=True)
