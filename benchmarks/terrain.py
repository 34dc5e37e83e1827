"""The terrain table of docs/results.md: `python -m benchmarks.terrain`, with `pdal` on the path.

Each method gives a height for every point. The true height is over a triangulation of the points
that are labelled ground.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import laspy
import numpy as np
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree

from benchmarks import data
from ucrg.geometry.terrain import Terrain

GROUND = 2
NOT_NOISE = "Classification != 7"
DENOISING = [{"type": "filters.elm"}, {"type": "filters.outlier"}]
SETTINGS = {  # PDAL's defaults, and settings for steep ground and for wide roofs.
    "csf": [
        {},
        {"resolution": 0.5, "rigidness": 1, "iterations": 2000},
        {"resolution": 2, "smooth": False},
    ],
    "smrf": [{}, {"slope": 1.2}, {"window": 40, "slope": 0.1}],
}


def over(ground, xyz):
    """Heights over the triangulated `ground`, or outside it over its nearest point."""
    ground = ground[:: len(ground) // 20_000 + 1]
    known, xy = ground[:, :2] - xyz[0, :2], xyz[:, :2] - xyz[0, :2]
    z = LinearNDInterpolator(known, ground[:, 2])(xy)
    outside = np.isnan(z)
    z[outside] = ground[KDTree(known).query(xy[outside])[1], 2]
    return xyz[:, 2] - z


def labelled(*paths):
    """The points within the bounds of the labelled ground, and their true heights."""
    clouds = [laspy.read(path) for path in paths]
    xyz = np.vstack([cloud.xyz for cloud in clouds])
    ground = xyz[np.concatenate([cloud.classification for cloud in clouds]) == GROUND]
    xyz = xyz[((xyz >= ground.min(axis=0)) & (xyz <= ground.max(axis=0)))[:, :2].all(axis=1)]
    return xyz, over(ground, xyz)


def low_noise(depths, count=None, each=1):
    """`count` places, or one for every 100 points, with `each` points under the ground there."""

    def change(xyz, height, rng):
        rows = rng.choice(np.flatnonzero(height < 0.1), count or len(xyz) // 100)
        low = xyz[rows] - np.outer(rng.uniform(*depths, len(rows)), (0, 0, 1))
        low = np.repeat(low, each, axis=0)
        return np.vstack([xyz, low + rng.normal(0, 0.1, low.shape)]), height

    return change


def slope(xyz, height, rng):
    turn = rng.uniform(0, 2 * np.pi)
    uphill = (xyz - xyz[0]) @ (np.cos(turn), np.sin(turn), 0)
    return xyz + np.outer(uphill, (0, 0, np.tan(np.radians(50)))), height


def roof(xyz, height, rng):
    under = (np.abs(xyz - (xyz.min(axis=0) + xyz.max(axis=0)) / 2)[:, :2] < 30).all(axis=1)
    xyz, height, ground = xyz.copy(), height.copy(), (xyz[:, 2] - height)[under]
    xyz[under, 2] = rng.normal(np.median(ground) + 8, 0.02, under.sum())
    height[under] = xyz[under, 2] - ground
    return xyz, height


CHANGES = {
    "clean": lambda xyz, height, rng: (xyz, height),
    "5 points, 5 to 30 m down": low_noise((5, 30), 5),
    "1%, 0.3 to 2 m down": low_noise((0.3, 2)),
    "1%, 5 to 30 m down": low_noise((5, 30)),
    "3 clusters of 100, 5 to 30 m down": low_noise((5, 30), 3, 100),
    "50° slope": slope,
    "60 m roof": roof,
}


def pdal_ground(xyz, stages):
    """The points that PDAL's `stages` call ground."""
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "given.las"), Path(folder, "found.las")
        cloud = laspy.create(point_format=0)
        cloud.header.offsets, cloud.header.scales = xyz.min(axis=0), [0.001] * 3
        cloud.xyz = xyz
        cloud.return_number[:] = cloud.number_of_returns[:] = 1
        cloud.write(given)
        pipeline = json.dumps([str(given), *stages, str(found)])
        command = ["pdal", "pipeline", "--stdin"]
        subprocess.run(
            command, input=pipeline, text=True, cwd=folder, capture_output=True, check=True
        )
        cloud = laspy.read(found)
        return cloud.xyz[cloud.classification == GROUND]


def errors(xyz, height):
    """The mean absolute error in centimetres of ucrg, and of each PDAL filter at its best."""
    real = xyz[: len(height)]
    found = [100 * np.abs(Terrain.under(xyz).height(real) - height).mean()]
    for name, settings in SETTINGS.items():
        grounds = (
            pdal_ground(xyz, [*first, {"type": f"filters.{name}", "where": NOT_NOISE, **setting}])
            for first in ([[], DENOISING] if len(xyz) > len(real) else [[]])
            for setting in settings
        )
        means = [
            np.abs(over(ground, real) - height).mean() for ground in grounds if len(ground) > 2
        ]
        found.append(100 * min(means, default=np.inf))
    return found


def main():
    town = labelled(*sorted(data.POOLS["lidarhd"].glob("clouds/*.laz")))
    scans = {
        "Airborne": town,
        "Sparse airborne": tuple(a[np.random.default_rng(0).random(len(a)) < 0.04] for a in town),
        "Terrestrial": labelled(data.SHARED / "tool-pools/stands/clouds/broadleaf.laz"),
    }
    print("| Scan | Change | ucrg | CSF | SMRF |\n|---|---|--:|--:|--:|")
    for scan, cloud in scans.items():
        for name, change in CHANGES.items():
            if change is not roof or scan != "Terrestrial":
                found = errors(*change(*cloud, np.random.default_rng(0)))
                cells = " | ".join(f"{error:.1f}" for error in found)
                print(f"| {scan if name == 'clean' else ''} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
