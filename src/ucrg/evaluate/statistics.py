"""Paired comparisons and rank correlation (sections 4.2.3 and 4.3.4)."""

from collections.abc import Sequence

import numpy as np

from ucrg.core.arrays import Array

_MOST_FLIPS = 40


def t_interval(differences: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval of the mean; None for a single difference."""
    from scipy.special import stdtrit

    if (n := len(differences)) < 2:
        return None
    half = stdtrit(n - 1, 0.975) * np.std(differences, ddof=1) / np.sqrt(n)
    return float(np.mean(differences) - half), float(np.mean(differences) + half)


def sign_flip_p(differences: Sequence[float]) -> float | None:
    """The exact two-sided p: the share of all sign patterns whose sum is at least as far from 0.

    The sums of each half are listed and matched up. Beyond 40 differences the answer is None.
    """
    nonzero = [d for d in differences if d != 0]
    if len(nonzero) > _MOST_FLIPS:
        return None
    observed = abs(sum(nonzero)) - 1e-9 * sum(map(abs, nonzero))
    if observed <= 0:
        return 1.0
    one, other = _signed_sums(nonzero[::2]), np.sort(_signed_sums(nonzero[1::2]))
    as_high = (len(other) - np.searchsorted(other, observed - one)).sum()
    return float(2 * as_high / 2 ** len(nonzero))


def _signed_sums(values: Sequence[float]) -> Array:
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums + value, sums - value])
    return sums


def spearman(one: Sequence[float] | Array, other: Sequence[float] | Array) -> float | None:
    """ρ, with tied values sharing their rank; None if either side has no order."""
    from scipy.stats import spearmanr

    return float(spearmanr(one, other).statistic) if np.ptp(one) and np.ptp(other) else None


def mean(values: Sequence[float | None]) -> float | None:
    """Of the values that exist."""
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def deviation(values: Sequence[float] | Array) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 else None
