"""Putting a fitted method into names and plain words."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.errors import listing
from ucrg.core.groups import Groups, group_names, membership
from ucrg.fusion.explanation import Account, BySourceAndClass, Explanation, OwnClass, Refinement
from ucrg.fusion.leakage import leakage_warning
from ucrg.fusion.methods import METHOD_TABLE

if TYPE_CHECKING:
    from ucrg.fusion.fusion import Fusion


def explain(
    fusion: "Fusion", sources: Sequence[str], classes: Sequence[str], partial: Mapping[str, Groups]
) -> Explanation:
    def named(table: Array) -> BySourceAndClass:
        rows = zip(sources, own_columns(table, sources, partial).tolist(), strict=True)
        return {
            source: {c: None if np.isnan(v) else v for c, v in zip(classes, row, strict=True)}
            for source, row in rows
        }

    account, parts = fusion.fuser.explain(sources), dict[str, Any]()
    summary = METHOD_TABLE[fusion.method].summary.format(setting=account.setting)
    reasons = [*filter(None, [summary]), *account.reasons]
    if refiner := fusion.refiner:
        a, b = (classes[c] for c in refiner.pair)
        parts["refiner"] = Refinement(pair=(a, b), threshold=refiner.threshold)
        reasons.append(
            f"The refiner swaps {a} and {b} where it is at least {refiner.threshold:.0%} sure."
            if refiner.threshold
            else f"The refiner found no gain on {a} and {b}, so it changes nothing."
        )
    if partial:
        reasons.append(f"Used only for the classes that they tell apart: {listing(partial)}.")
    missing = []
    if reliability := account.measured:
        support = np.nan_to_num(own_columns(reliability.support, sources, partial), nan=-1)
        counts = zip(classes, support.max(axis=0).tolist(), strict=True)
        labelled = {name: int(count) for name, count in counts if count >= 0}
        parts |= {"labelled_points": labelled, "reliability": named(100 * reliability.by_class)}
        parts["global_reliability"] = dict(zip(sources, 100 * reliability.overall, strict=True))
        missing = [name for name, count in labelled.items() if not count]
    if account.learnt:
        missing = [name for c, name in enumerate(classes) if c not in account.learnt]
    if missing:
        reasons.append(f"No label is {listing(missing)}, so nothing was learnt of that.")
    if account.hard is not None:
        rules = np.where(account.hard, "hard", "soft").tolist()
        parts["rule"] = dict(zip(classes, rules, strict=True))
    if fusion.temperatures:
        parts["source_temperatures"] = dict(zip(sources, fusion.temperatures, strict=True))

    warnings = [leakage_warning(sources[s]) for s in fusion.suspected]
    if len(partial) == len(sources):
        learnt = [account.learnt, refiner.pair if refiner and refiner.threshold else ()]
        warnings += _confusable(list(partial.values()), learnt, classes)
    return Explanation(
        method=fusion.method,
        sources=sources,
        classes=classes,
        weights=None if account.weights is None else named(account.weights),
        partial={
            source: _own_classes(account, sources.index(source), groups, classes)
            for source, groups in partial.items()
        },
        setting=account.setting,
        held_out=account.held_out,
        reasons=reasons,
        warnings=warnings,
        **parts,
    )


def own_columns(table: Array, sources: Sequence[str], partial: Mapping[str, Groups]) -> Array:
    """The (M, K) `table`, with NaN for each class that a source does not have by itself."""
    table = table.astype(float)
    for source, groups in partial.items():
        alone = [group[0] for group in groups if len(group) == 1]
        table[sources.index(source), np.delete(np.arange(table.shape[1]), alone)] = np.nan
    return table


def _own_classes(
    account: Account, source: int, groups: Groups, classes: Sequence[str]
) -> dict[str, OwnClass]:
    measured, weights = account.measured, account.weights
    return {
        name: OwnClass(
            reliability=measured and 100 * measured.by_class[source, group[0]],
            weight=None if weights is None else weights[source, group[0]],
        )
        for name, group in zip(group_names(groups, classes), groups, strict=True)
    }


def _confusable(
    of_sources: Sequence[Groups], learnt: Sequence[Sequence[int]], classes: Sequence[str]
) -> Iterator[str]:
    """A warning of the classes that no source tells apart, nor a model that `learnt` both."""
    k = len(classes)
    apart = np.zeros((k, k), bool)
    for groups in (*of_sources, *(tuple((c,) for c in own) for own in learnt if own)):
        member = membership(groups, k)
        apart |= member.T @ (1 - np.eye(len(groups))) @ member > 0
    pairs = [(a, b) for a, b in combinations(range(k), 2) if not apart[a, b]]
    if pairs:
        yield (
            f"Nothing tells {listing((f'{classes[a]} from {classes[b]}' for a, b in pairs), 6)}, "
            "so the map cannot either. Add a source that does, or give auto labels of both."
        )
