"""Scores for every class, for a model that was fitted on such: on arrays, or by release 0.1.

A partial source borrows the detail that it lacks from the other sources.
"""

from collections.abc import Sequence

import numpy as np

from ucrg.align.spec import Meaning
from ucrg.core.arrays import Array
from ucrg.core.groups import membership

Grouped = tuple[Sequence[Meaning], Array]
"""A source's groups of classes, and its (N, groups) scores."""


def complete(sources: Sequence[Grouped], class_count: int) -> tuple[Array, ...]:
    """Each source's (N, K) scores over the study's own classes."""
    every = [(c,) for c in range(class_count)]
    if all(list(groups) == every for groups, _ in sources):
        return tuple(scores for _, scores in sources)
    shares = [(groups, _shares(scores)) for groups, scores in sources]
    spread = [share @ _spreading(groups, class_count) for groups, share in shares]
    divided = [_divide(source, shares, spread) for source in range(len(shares))]

    known = [sorted({c for group in groups for c in group}) for groups, _ in sources]
    whole = [q for q, own in zip(divided, known, strict=True) if len(own) == class_count]
    others = _shares(np.sum(whole, axis=0)) if whole else None
    out = []
    for (groups, scores), q, own in zip(sources, divided, known, strict=True):
        if len(own) < class_count and others is not None:
            filled = others.copy()
            filled[:, own] = q[:, own] * _totals(others[:, own])
            q = np.where((_totals(q) > 0) & (_totals(others) > 0), filled, q)
        out.append(scores if list(groups) == every else q)
    return tuple(out)


def _divide(source: int, shares: Sequence[Grouped], spread: Sequence[Array]) -> Array:
    """Split each coarse class as the sources that resolve it most finely do; else spread."""
    groups, share = shares[source]
    out = np.zeros_like(spread[source])
    for group, mass in zip(groups, share.T, strict=True):
        split = np.full((len(mass), len(group)), 1 / len(group), np.float32)
        pieces = [len({tuple(sorted({*g} & {*group})) for g in own} - {()}) for own, _ in shares]
        whole = [all(any(c in g for g in own) for c in group) for own, _ in shares]
        ranks = list(zip(whole, pieces, strict=True))
        for rank in sorted({rank for rank in ranks if rank[1] > 1}):  # The finest writes last.
            finer = sum(q[:, group] for q, own in zip(spread, ranks, strict=True) if own == rank)
            split = np.where(_totals(np.asarray(finer)) > 0, _shares(np.asarray(finer)), split)
        out[:, group] += mass[:, None] * split
    return out


def _spreading(groups: Sequence[Meaning], class_count: int) -> Array:
    members = membership(groups, class_count)
    return members / members.sum(axis=1, keepdims=True)


def _totals(scores: Array) -> Array:
    return np.einsum("nk->n", scores)[:, None]


def _shares(scores: Array) -> Array:
    """Rows scaled to sum to 1, or zero where they are all zero or hold NaN."""
    totals = _totals(scores)
    return np.divide(scores, totals, out=np.zeros(scores.shape, np.float32), where=totals > 0)
