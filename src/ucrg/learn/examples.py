"""Drawing training examples from labelled points."""

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array


def draw(labels: Array, limit: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """About `limit` labelled rows, rare classes favoured, and how many points each stands for."""
    sizes = np.bincount(labels, minlength=NO_CLASS + 1).astype(float)
    sizes[NO_CLASS] = 0
    quota = np.sqrt(sizes) * limit / max(np.sqrt(sizes).sum(), 1)
    chance = (
        np.minimum(quota / np.maximum(sizes, 1), 1) if sizes.sum() > limit else 1.0 * (sizes > 0)
    )
    rows = np.flatnonzero(rng.random(len(labels)) < chance[labels])
    return rows, 1 / chance[labels[rows]]
