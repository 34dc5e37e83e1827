"""Small made-up studies, and the real pools where they are present."""

import json
import os
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import laspy
import numpy as np
import pytest
from typer.testing import CliRunner

from ucrg.cli import app
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.progress import SILENT
from ucrg.jobs.calibrating import read_labelled_clouds
from ucrg.sources.simulation import CLASSES, simulate
from ucrg.study.study import Study

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("UCRG_DATA", ROOT.parent / "shared"))
POOLS = ("leafwood", "lidarhd", "pines")
needs_data = pytest.mark.skipif(not SHARED.is_dir(), reason=f"no data in {SHARED}; set UCRG_DATA")
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="no PyTorch; use `make test-torch`")
only_posix = pytest.mark.skipif(os.name != "posix", reason="it uses signals or links")

CODES = np.array([2, 3, 4, 5], np.uint8)
UTM = np.array([600_000.0, 6_600_000.0, 100.0])
LEGEND = "[classes]\n" + "".join(f"{n} = [{c}]\n" for n, c in zip(CLASSES, CODES, strict=True))


def command(*arguments):
    """Run `ucrg`. An exception that would show a traceback fails the test."""
    return CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)


def write_las(path, xyz, version="1.4", point_format=6, scale=0.001, header=None, **fields):
    header = header or laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = np.full(3, scale), np.floor(xyz[0]) if len(xyz) else np.zeros(3)
    for name, values in fields.items():
        if name not in header.point_format.dimension_names:
            header.add_extra_dim(laspy.ExtraBytesParams(name, values.dtype))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = xyz.T
    for name, values in fields.items():
        cloud[name] = values
    path.parent.mkdir(parents=True, exist_ok=True)
    cloud.write(path)
    return path


def write_ply(path, columns, encoding="binary_little_endian"):
    """With NumPy's type names, as KPConv writes them."""
    lines = ["ply", f"format {encoding} 1.0", f"element vertex {len(next(iter(columns.values())))}"]
    lines += [f"property {values.dtype.name} {name}" for name, values in columns.items()]
    records = np.rec.fromarrays(columns.values(), names=list(columns))
    if encoding == "ascii":
        body = "".join(" ".join(map(repr, row)) + "\n" for row in records.tolist()).encode()
    else:
        body = records.astype(
            records.dtype.newbyteorder(">" if "big" in encoding else "<")
        ).tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("\n".join([*lines, "end_header\n"]).encode() + body)
    return path


def axes(xyz, dtype=np.float64):
    return dict(zip("xyz", xyz.T.astype(dtype), strict=True))


def noisy_scores(labels, skill, seed, k=4):
    """Probabilities that favour the true class by `skill`, which may differ by class."""
    skill = np.broadcast_to(skill, k)[labels, None]
    logits = np.random.default_rng(seed).normal(size=(len(labels), k)) + skill * np.eye(k)[labels]
    return (np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass
class Plot:
    xyz: np.ndarray
    labels: np.ndarray
    scores: dict


@cache
def plot(seed, points=5000, side=14.0):
    """A simulated plot at UTM coordinates, with two sources that are good at different classes."""
    made = simulate(seed, "ground", side, points)
    skills = {"a": [3, 1, 2.5, 1.5], "b": [1.5, 2.5, 1, 2.5]}
    scores = {n: noisy_scores(made.labels, s, [seed, i]) for i, (n, s) in enumerate(skills.items())}
    return Plot(made.xyz.round(3) + UTM, made.labels, scores)


def save_plot(folder, name, made, rows=slice(None)):
    write_las(
        folder / "clouds" / f"{name}.laz", made.xyz[rows], classification=CODES[made.labels[rows]]
    )
    for source, scores in made.scores.items():
        (folder / source).mkdir(exist_ok=True)
        np.save(folder / source / f"{name}.npy", scores[rows])


def write_study(folder, query='"clouds/q*.laz"', clouds="", sources=None, legend=LEGEND):
    sources = sources or "".join(f'[sources.{s}]\npath = "{s}/{{name}}.npy"\n' for s in "ab")
    lists = f'[clouds]\ncalibration = ["clouds/cal.laz"]\nquery = [{query}]\n{clouds}\n'
    (folder / "ucrg.toml").write_text(legend + lists + sources, "utf-8")
    return folder / "ucrg.toml"


def make_study(folder):
    for seed, name in enumerate(("cal", "q1", "q2")):
        save_plot(folder, name, plot(seed))
    return write_study(folder)


def partial_scores(made):
    """A ground filter's (ground, other), and a leaf and wood model's (wood, foliage)."""
    seed = len(made.labels)
    return {
        "filter": noisy_scores((made.labels != 0) * 1, 3, [seed, 0], k=2),
        "leafwood": noisy_scores((made.labels != 2) * 1, 2.5, [seed, 1], k=2),
    }


def partial_study(folder, *sources):
    """With cal and q1, and any of the sources a, b, filter and leafwood."""
    for seed, name in enumerate(("cal", "q1")):
        made = plot(seed)
        save_plot(folder, name, Plot(made.xyz, made.labels, made.scores | partial_scores(made)))
    classes = {
        "filter": 'classes = { 0 = "ground", 1 = ["understory", "wood", "foliage"] }',
        "leafwood": 'classes = { 0 = "wood", 1 = "foliage" }',
    }
    tables = (f'[sources.{s}]\npath = "{s}/{{name}}.npy"\n{classes.get(s, "")}\n' for s in sources)
    return write_study(folder, sources="".join(tables))


def edit(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def fused(path):
    return np.asarray(laspy.read(path).ucrg_class)


def summary_of(folder):
    return json.loads((folder / "summary.json").read_bytes())


def calibration_of(scores, labels, xyz=None):
    points = Points(tuple(f"s{i}" for i in range(len(scores))), tuple(scores), xyz)
    return LabelledPoints.of_plot(points, np.asarray(labels, np.uint8))


@cache
def real_pool(name):
    """The pool's study, and each of its plots by name."""
    study = Study.open(SHARED / "pools" / name)
    clouds = sorted(study.paths("calibration") + study.paths("query"))
    plots = read_labelled_clouds([*map(study.cloud, clouds)], SILENT, needs_distances=True).labelled
    return study, {cloud.stem: own for cloud, own in zip(clouds, plots, strict=True)}


def with_labels(study):
    """Give a study an empty folder for answers."""
    (study.parent / "labels").mkdir()
    edit(study, "[clouds]", '[clouds]\nlabels = ["labels"]')
    return study
