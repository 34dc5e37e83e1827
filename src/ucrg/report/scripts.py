"""What a page needs to run the viewer: its ES modules, inlined, and arrays as it reads them."""

import base64
from collections.abc import Mapping
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import numpy as np

from ucrg.core.arrays import Array, every_nth
from ucrg.core.preview import System
from ucrg.geometry.kdtree import KDTree

_FOLDER = files("ucrg.report") / "modules"
MODULES = {name: _FOLDER / name for name in ("viewer", "report")}


def import_map(folders: Mapping[str, Traversable]) -> dict[str, Any]:
    """Each module as a data address, so that a page is one file. Its name is `folder/file.js`."""
    start = "data:text/javascript;base64,"
    return {
        "imports": {
            f"{name}/{module.name}": start + base64.b64encode(module.read_bytes()).decode()
            for name, folder in folders.items()
            for module in folder.iterdir()
            if module.name.endswith(".js")
        }
    }


def encoded(array: Array, dtype: str = "u1") -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def viewer_cloud(
    xyz: Array, system: System, origin: Array | None = None, seen: Array | slice = slice(None)
) -> dict[str, Any]:
    """(n, 3) points in metres, from `origin` or their middle: float32 cannot hold UTM.

    Their spacing is measured among those that are `seen` first.
    """
    low, high = np.quantile(every_nth(xyz, 20_000), [0.001, 0.999], axis=0)
    origin = (low + high) / 2 if origin is None else origin
    return {
        "xyz": encoded(xyz - origin, "<f4"),
        "origin": origin.tolist(),
        "middle": ((low + high) / 2 - origin).tolist(),
        "size": (high - low).tolist(),
        "spacing": _spacing(xyz[seen] - origin),
        "system": vars(system),
    }


def _spacing(xyz: Array) -> float:
    """The usual distance to the third nearest point. Balls of about that size close a surface."""
    if len(xyz) < 4:
        return 0.01
    distances = KDTree(xyz).nearest(every_nth(xyz, 500), k=4)[0][:, 3]
    return float(np.median(distances[distances > 0])) if distances.any() else 0.01
