"""A terrestrial scan of any size: the stands pool, laid side by side and made denser.

Each stand is scanned again from its middle. A point is drawn with a chance that falls as 1/r², and
moved by 5 mm of noise. Its sources say what they said of the original, except that one has been run
on a thinned cloud and is matched by position.
"""

import shutil
from functools import cache

import laspy
import numpy as np

from benchmarks.data import TOOL_POOLS, WORK

POOL = TOOL_POOLS["stands"]
SOURCES, THINNED = ("csf", "strata", "passage", "smarttree", "pic"), "smarttree"
_EACH = 2_500_000  # Points in a stand of 10 m: 25,000 a square metre.
_STEP, _NOISE, _NEAREST = 11.0, 0.005, 1.5  # Metres.


@cache
def _stand(name):
    cloud = laspy.read(POOL / f"clouds/{name}.laz")
    xyz = cloud.xyz - [*np.median(cloud.xyz[:, :2], axis=0), 0]
    return cloud, xyz, {source: np.load(POOL / source / f"{name}.npy") for source in SOURCES}


def _scanned(xyz, count, rng):
    """The rows that are hit, and where, in the order of the scanner's turn."""
    scanner = [0, 0, np.quantile(xyz[:, 2], 0.05) + 1.5]
    chance = 1 / np.maximum(np.square(xyz - scanner).sum(axis=1), _NEAREST**2)
    rows = rng.choice(len(xyz), count, p=chance / chance.sum())
    x, y, z = (hits := xyz[rows] + rng.normal(0, _NOISE, (count, 3))).T
    order = np.lexsort((np.arctan2(z - scanner[2], np.hypot(x, y)), np.arctan2(y, x).round(3)))
    return rows[order], hits[order]


def survey(points):
    """A study whose query is one LAZ file of `points` points. It is made once, and kept."""
    folder = WORK / f"{points}-dense"
    if (folder / "ucrg.toml").exists():
        return folder
    for name in ("clouds", *SOURCES):
        (folder / name).mkdir(parents=True, exist_ok=True)
    header, count = _stand("conifer")[0].header, -(-points // _EACH)
    rng, said = np.random.default_rng(0), {source: [] for source in SOURCES}
    with laspy.open(folder / "clouds/tile0.laz", "w", header=header) as writer:
        for number in range(count):
            cloud, xyz, outputs = _stand(("conifer", "broadleaf")[number % 2])
            corner = header.mins * [1, 1, 0] + np.r_[divmod(number, int(count**0.5)), 0] * _STEP
            rows, hits = _scanned(xyz, min(_EACH, points - number * _EACH), rng)
            records = laspy.ScaleAwarePointRecord.zeros(len(rows), header=header)
            records.x, records.y, records.z = (hits + corner).T
            records.classification = np.asarray(cloud.classification)[rows]
            writer.write_points(records)
            for source, output in outputs.items():
                own = np.column_stack([xyz + corner, output]) if source == THINNED else output[rows]
                said[source].append(own)
    for source, parts in said.items():
        np.save(folder / source / "tile0.npy", np.concatenate(parts))
        shutil.copyfile(POOL / source / "broadleaf.npy", folder / source / "plot.npy")
    plot, _, outputs = _stand("broadleaf")
    np.save(folder / THINNED / "plot.npy", np.column_stack([plot.xyz, outputs[THINNED]]))
    shutil.copyfile(POOL / "clouds/broadleaf.laz", folder / "clouds/plot.laz")
    head, rest = (POOL / "ucrg.toml").read_text().split("calibration =")
    lists = 'calibration = ["clouds/plot.laz"]\nquery = ["clouds/tile*.laz"]\n'
    (folder / "ucrg.toml").write_text(head + lists + rest[rest.index("label_field") :])
    return folder
