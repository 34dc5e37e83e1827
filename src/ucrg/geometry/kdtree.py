"""Exact nearest neighbours, from SciPy."""

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.kernels import thread_count


class KDTree:
    """Over (N, D) finite `points`."""

    def __init__(self, points: Array) -> None:
        from scipy.spatial import cKDTree

        self._tree = cKDTree(points, balanced_tree=False)
        self.points: Array = self._tree.data

    def __len__(self) -> int:
        return len(self.points)

    def nearest(self, queries: Array, k: int = 1, reach: float = np.inf) -> tuple[Array, Array]:
        """(Q, k) distances and rows, nearest first; inf and -1 where `reach` holds fewer."""
        if not np.isfinite(queries).all():  # Nothing is near a point without a position.
            queries = np.nan_to_num(queries, nan=1e200, posinf=1e200, neginf=1e200)
        workers = thread_count() if len(queries) > 5000 else 1
        distances, rows = self._tree.query(queries, range(1, k + 1), 0, 2, reach, workers)
        return distances, np.where(rows < len(self), rows, -1)
