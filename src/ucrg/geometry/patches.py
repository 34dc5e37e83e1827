"""Thinning brushed patches of labels, which would otherwise drown the single answers."""

import numpy as np

from ucrg.core.arrays import Array, has_position
from ucrg.geometry.cells import Cells, cell_keys
from ucrg.geometry.voxels import position_hashes


def thinned_patches(xyz: Array, classes: Array, cell: float, each: int = 3) -> Array:
    """The rising rows to keep of (n, 3) labelled points: `each` of a class in a cube of `cell` m.

    Which ones stay depends on their positions, not on their order.
    """
    rows = np.flatnonzero(has_position(xyz))
    group = Cells().add(cell_keys(xyz[rows], cell)).astype(np.int64) * 256 + classes[rows]
    order = np.lexsort((position_hashes(xyz[rows]), group))
    ordered = group[order]
    is_kept = np.ones(len(rows), bool)
    is_kept[each:] = ordered[each:] != ordered[:-each]
    return np.sort(rows[order[is_kept]])
