"""Sources that are too good on the calibration plots to have met them for the first time."""

import numpy as np

from ucrg.core.confusion import Confusion
from ucrg.core.labelled import LabelledPoints

_ENOUGH = 200  # Labelled points.
_FLAWLESS, _NEARLY_FLAWLESS = 0.002, 0.03  # Errors, as 1 - mIoU.
_TIMES_BETTER, _REAL_ERROR = 5, 0.05


def suspected_sources(calibration: LabelledPoints) -> list[int]:
    """Those without a flaw on all plots together, or nearly so on one where the others err."""
    k, votes = calibration.class_count, calibration.points.votes
    pairs = [(calibration.labels_for(source), own) for source, own in enumerate(votes)]
    plots = [slice(None)] if calibration.plot_count == 1 else calibration.rows_by_plot()
    by_plot = [[Confusion.count(a[rows], b[rows], k) for a, b in pairs] for rows in plots]
    suspected = np.array([_error(Confusion.pooled(own)) for own in zip(*by_plot, strict=True)])
    suspected = suspected <= _FLAWLESS
    for confusions in by_plot:
        errors = np.array([_error(confusion) for confusion in confusions])
        for source in np.flatnonzero(errors <= _NEARLY_FLAWLESS):
            alike = np.array([own == calibration.groups[source] for own in calibration.groups])
            others = errors[alike & (np.arange(len(errors)) != source)]
            if len(others := others[np.isfinite(others)]):
                rival = np.median(others)
                suspected[source] |= rival >= max(_TIMES_BETTER * errors[source], _REAL_ERROR)
    return np.flatnonzero(suspected).tolist()


def leakage_warning(source: str) -> str:
    return (
        f"Source '{source}' is almost perfect on a calibration plot, so it was probably trained on "
        "it. If so, it is trusted too far and the estimate of accuracy is too high: calibrate on "
        "plots that it has not seen."
    )


def _error(confusion: Confusion) -> float:
    """On the points that the source covers; NaN if those are too few, or all of one class."""
    covered = confusion.covered()
    if covered.support.sum() < _ENOUGH or np.count_nonzero(covered.support) < 2:
        return np.nan
    return 1 - covered.labelled_miou
