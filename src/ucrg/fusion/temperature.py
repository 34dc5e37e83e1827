"""Temperature scaling of each source's probabilities (section 4.2.5)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points

FLOOR = 1e-7
"""A probability of zero counts as this in a likelihood."""
_RANGE = 0.05, 20.0


def tempered(points: Points, temperatures: Sequence[float]) -> Points:
    """Each source's probabilities raised to 1 / T. Its own prediction stays the same."""
    q = points.probabilities()
    return replace(
        points, scores=tuple(q[:, s] ** np.float32(1 / t) for s, t in enumerate(temperatures))
    )


def fit_temperatures(calibration: LabelledPoints) -> tuple[float, ...]:
    """For each source, the T that minimises its NLL on the labelled points that it covers."""
    labelled = calibration.labelled()
    q, temperatures = labelled.points.probabilities(), []
    for source, votes in enumerate(labelled.points.votes):
        labels = labelled.labels_for(source)
        rows = (votes != NO_CLASS) & (labels != NO_CLASS)
        temperatures.append(_fit(q[rows, source], labels[rows]))
    return tuple(temperatures)


def _fit(q: Array, labels: Array) -> float:
    from scipy.optimize import minimize_scalar

    if not ((q > 0) & (q < 1)).any():  # No temperature changes bare labels.
        return 1.0
    by_class, true = np.ascontiguousarray(q.T), (np.arange(len(labels)), labels)

    def nll(log_temperature: float) -> float:
        raised = by_class ** np.float32(np.exp(-log_temperature))
        likelihood = raised.T[true] / np.maximum(raised.sum(axis=0), 1e-37)
        return -float(np.log(np.maximum(likelihood, FLOOR)).mean(dtype=np.float64))

    found = minimize_scalar(nll, bounds=np.log(_RANGE), method="bounded", options={"xatol": 1e-3})
    return float(np.exp(found.x))
