"""The lidarhd pool, laid side by side until it is as large as a benchmark needs."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import laspy
import numpy as np

import ucrg
from ucrg.core.progress import SILENT
from ucrg.jobs.calibrating import read_labelled_clouds
from ucrg.study.study import Study

SHARED = Path(os.environ.get("UCRG_DATA", Path(__file__).parents[2] / "shared")).absolute()
POOLS = {name: SHARED / "pools" / name for name in ("leafwood", "lidarhd", "pines")}
TOOL_POOLS = {name: SHARED / "tool-pools" / name for name in ("trees", "stands")}
ALL_POOLS = POOLS | TOOL_POOLS
WORK = Path(os.environ.get("UCRG_BENCH_DIR", Path(tempfile.gettempdir()) / "ucrg-benchmarks"))
OUT = WORK / "out"
SOURCES = ("height", "geometry", "balanced", "pointnet")
_SIDE = 10_000  # The four tiles make a square of 100 m, in their LAS units.


@cache
def plots_of(pool):
    study = Study.open(ALL_POOLS[pool])
    clouds = sorted(study.paths("calibration") + study.paths("query"))
    plots = read_labelled_clouds([*map(study.cloud, clouds)], SILENT, needs_distances=True).labelled
    return {cloud.stem: plot for cloud, plot in zip(clouds, plots, strict=True)}


def arrays(points):
    """Real float32 scores, and labels, repeated to `points` rows."""
    plots = plots_of("lidarhd").values()
    scores = [
        np.concatenate([plot.points.scores[s] for plot in plots]) for s in range(len(SOURCES))
    ]
    labels = np.concatenate([plot.labels for plot in plots]).astype(np.int8)
    tiled = {name: np.resize(q, (points, 4)) for name, q in zip(SOURCES, scores, strict=True)}
    return tiled, np.resize(labels, points)


def wide_arrays(points, sources=16, classes=20):
    """Made-up scores for a large pool, on real coordinates with classes in bands of height."""
    xyz = coordinates(points)
    labels = np.digitize(xyz[:, 2], np.quantile(xyz[:, 2], np.arange(1, classes) / classes))
    rng, scores = np.random.default_rng(0), {}
    for source in range(sources):
        logits = rng.standard_normal((points, classes), np.float32)
        logits[np.arange(points), labels] += rng.uniform(1, 3, classes).astype("f4")[labels]
        scores[f"s{source}"] = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return scores, labels, xyz


@cache
def _square():
    paths = sorted((POOLS["lidarhd"] / "clouds").glob("*.laz"))
    clouds = [laspy.read(path) for path in paths]
    for cloud in clouds:
        cloud.change_scaling(offsets=clouds[0].header.offsets)
    scores = {
        s: np.concatenate([np.load(POOLS["lidarhd"] / s / f"{p.stem}.npy") for p in paths])
        for s in SOURCES
    }
    return clouds[0].header, np.concatenate([cloud.points.array for cloud in clouds]), scores


def _records(rows, total):
    """The mosaic's points at `rows`, and their rows in the square."""
    header, square, _ = _square()
    copy, own = np.divmod(rows, len(square))
    records, across = square.take(own), int(np.ceil(np.sqrt(total / len(square))))
    records["X"] += _SIDE * (copy % across)
    records["Y"] += _SIDE * (copy // across)
    return laspy.ScaleAwarePointRecord(
        records, header.point_format, header.scales, header.offsets
    ), own


def coordinates(points):
    records, _ = _records(np.arange(points), points)
    return np.column_stack([records.x, records.y, records.z])


def survey(points, tiles=1, shuffled=False):
    """A study whose query is `points` points in `tiles` LAZ files. It is made once, and kept."""
    folder = WORK / f"{points}-in-{tiles}{'-shuffled' * shuffled}"
    if (folder / "ucrg.toml").exists():
        return folder
    for name in ("clouds", *SOURCES):
        (folder / name).mkdir(parents=True, exist_ok=True)
    header, _, scores = _square()
    order = np.random.default_rng(0).permutation(points) if shuffled else np.arange(points)
    for tile, rows in enumerate(_tiles(order, tiles)):
        owns = []
        with laspy.open(folder / f"clouds/tile{tile}.laz", "w", header=header) as writer:
            for part in np.array_split(rows, len(rows) // 2_000_000 + 1):
                records, own = _records(part, points)
                writer.write_points(records)
                owns.append(own.astype(np.int32))
        for source, q in scores.items():
            np.save(folder / source / f"tile{tile}.npy", q.take(np.concatenate(owns), axis=0))

    for name in ("clouds", *SOURCES):
        original = min((POOLS["lidarhd"] / name).iterdir())
        shutil.copyfile(original, folder / name / f"plot{original.suffix}")
    head, rest = (POOLS["lidarhd"] / "ucrg.toml").read_text().split("calibration =")
    lists = 'calibration = ["clouds/plot.laz"]\nquery = ["clouds/tile*.laz"]\n'
    lists += f"tiled = {str(tiles > 1).lower()}\n"
    (folder / "ucrg.toml").write_text(head + lists + rest[rest.index("label_field") :])
    return folder


def _tiles(rows, tiles):
    """`rows` cut into a grid of about equal tiles, as a survey is."""
    if tiles == 1:
        return [rows]
    parts = np.array_split(rows, len(rows) // 2_000_000 + 1)
    x, y = np.hstack([[(r := _records(part, len(rows))[0]).X, r.Y] for part in parts])
    across = next(n for n in range(int(tiles**0.5), 0, -1) if tiles % n == 0)
    strips = np.array_split(np.argsort(x, kind="stable"), across)
    return [
        np.sort(tile)
        for strip in strips
        for tile in np.array_split(strip[np.argsort(y[strip], kind="stable")], tiles // across)
    ]


@cache
def model(method):
    """Fitted on the pool's calibration tile."""
    ucrg.fit_study(POOLS["lidarhd"], WORK / f"{method}.json", method)
    return WORK / f"{method}.json"


def clear_output():
    shutil.rmtree(OUT, ignore_errors=True)
