"""Reading, writing and matching."""

import laspy
import numpy as np
import pypcd4

from benchmarks import baselines, data, dense
from benchmarks.measure import count, heading, row, timed, ucrg_command
from ucrg.align.opening import infer_readings
from ucrg.align.reader import CloudReader
from ucrg.align.scan import Scan
from ucrg.geometry.close_pairs import CloseSearch
from ucrg.io.base import Added
from ucrg.io.formats import open_points, write_cloud
from ucrg.study.study import Study


def _read(path):
    """Open, count, and decode every column."""
    file = open_points(path)
    names = list(file.fields) if path.suffix not in (".las", ".laz") else ["X"]
    values = sum(len(chunk.column(name)) for chunk in file.chunks() for name in names)
    assert values == file.count * len(names)


def _rewrite(path, target):
    scan = Scan.open(path)
    batches = ((c, {"ucrg_class": np.ones(len(c), "u1")}) for c in scan.file.chunks())
    write_cloud(target, scan.file, scan.axes, [Added("ucrg_class")], batches)


def _raw_ply(path):
    layout = [(name, "<f8") for name in "xyz"] + [(f"p{c}", "<f4") for c in range(4)]
    with path.open("rb") as file:
        offset = file.read(1000).index(b"end_header\n") + 11
    return np.fromfile(path, layout, offset=offset)


def write_ply(path, xyz, scores):
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(xyz)}"]
    header += [f"property double {name}" for name in "xyz"] + [
        f"property float p{c}" for c in range(4)
    ]
    records = np.rec.fromarrays([*xyz.T, *scores.T.astype("f4")])
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + records.tobytes())


def formats(scale):
    heading("Formats: read every column; then copy with a column added")
    for points in (20_000, int(3e6 * scale)):
        xyz, scores, stem = (
            data.coordinates(points),
            data.arrays(points)[0]["height"],
            data.WORK / "cloud",
        )
        write_ply(ply := stem.with_suffix(".ply"), xyz, scores)
        np.savetxt(text := stem.with_suffix(".txt"), np.hstack([xyz, scores]), "%.3f")
        _rewrite(ply, pcd := stem.with_suffix(".pcd"))
        laz = data.survey(points) / "clouds/tile0.laz"
        laspy.read(laz).write(las := stem.with_suffix(".las"))
        readers = {
            ply: ("`numpy.fromfile`", _raw_ply, lambda records, to: records.tofile(to)),
            text: (
                "`numpy.loadtxt`",
                np.loadtxt,
                lambda values, to: np.savetxt(to, values, "%.3f"),
            ),
            pcd: (
                "pypcd4",
                pypcd4.PointCloud.from_path,
                lambda cloud, to: cloud.save(to, pypcd4.Encoding.BINARY),
            ),
            las: ("laspy", laspy.read, lambda cloud, to: cloud.write(to)),
            laz: ("laspy", laspy.read, lambda cloud, to: cloud.write(to)),
        }
        for path, (name, read, write) in readers.items():
            kind, target = (
                f"{path.suffix[1:].upper()}, {count(points)}",
                data.WORK / f"copy{path.suffix}",
            )
            row(f"read {kind}", timed(lambda: _read(path), 5), name, timed(lambda: read(path)))
            plain = timed(lambda: write(read(path), target), 1 if path == text else 3)
            row(f"copy {kind}", timed(lambda: _rewrite(path, target)), f"{name}, and write", plain)


def matching(scale):
    heading("Matching a cloud to a source of 1 M scattered points")
    for points, shuffled in (
        (int(1e7 * scale), False),
        (int(1e7 * scale), True),
        (int(2e7 * scale), False),
    ):
        folder = data.survey(points, shuffled=shuffled)
        xyz = laspy.read(folder / "clouds/tile0.laz").xyz
        rows = np.flatnonzero(np.random.default_rng(0).random(points) < 1e6 * scale / points)
        write_ply(folder / "thin.ply", xyz[rows], np.load(folder / "height/tile0.npy")[rows])
        write_ply(folder / "whole.ply", xyz, np.zeros((points, 4)))
        head = (folder / "ucrg.toml").read_text().split("[clouds]")[0]
        (folder / "thin.toml").write_text(
            f'{head}[clouds]\nquery = "whole.ply"\n[sources.s]\npath = "thin.ply"'
        )

        def match():
            study = Study.open(folder / "thin.toml")
            cloud = study.cloud(folder / "whole.ply")
            for _ in CloudReader(cloud, infer_readings([cloud])).batches():
                pass

        plain = (
            "SciPy KD-tree, arrays in memory",
            timed(lambda: baselines.neighbours(xyz[rows], xyz, k=1), 1),
        )
        name = f"{count(points)}{', shuffled' * shuffled}, from PLY files"
        row(name, timed(match, 2), *plain)
        row("`ucrg check` of the same", ucrg_command("check", folder / "thin.toml"), *plain)
        (folder / "whole.ply").unlink()

    folder = dense.survey(points := int(5e6 * scale))
    xyz = laspy.read(folder / "clouds/tile0.laz").xyz
    thin = np.load(folder / dense.THINNED / "tile0.npy")[:, :3].copy()
    row(
        f"The grid search alone, {count(points)} terrestrial to {count(len(thin))}",
        timed(lambda: CloseSearch(thin, 0.025).nearest(xyz)),
        "SciPy KD-tree",
        timed(lambda: baselines.neighbours(thin, xyz, k=1), 2),
    )
