"""A source's own classes, as groups of the study's.

A ground filter has two: ground, and everything else. A leaf and wood model has wood and foliage,
and no group for the ground. Such a source is partial. Its scores stand in the column of each
group's first class.
"""

from collections.abc import Sequence

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array

Groups = tuple[tuple[int, ...], ...]
"""Class indices, in rising order."""


def every_class(class_count: int) -> Groups:
    """The groups of a source that is not partial."""
    return tuple((c,) for c in range(class_count))


def are_valid(groups: Groups, class_count: int) -> bool:
    listed = [c for group in groups for c in group]
    distinct = len(listed) == len({*listed} & {*range(class_count)})
    return len(groups) > 1 and all(groups) and distinct


def disjoint(groups: Sequence[tuple[int, ...]], class_count: int) -> Groups:
    """The distinctions that a source makes, if its classes mean these `groups`, which may overlap.

    Those that overlap are merged, or cut up if that would leave only one.
    """
    merged: list[set[int]] = []
    for group in map(set, groups):
        touched = [other for other in merged if other & group]
        merged = [*(other for other in merged if other not in touched), group.union(*touched)]
    if len(merged) > 1:
        return tuple(sorted(tuple(sorted(group)) for group in merged))
    pieces: dict[bytes, tuple[int, ...]] = {}
    for c, column in enumerate(membership(groups, class_count).T):
        if column.any() or len(groups) == 1:
            pieces[column.tobytes()] = (*pieces.get(column.tobytes(), ()), c)
    return tuple(pieces.values()) if len(pieces) > 1 else every_class(class_count)


def membership(groups: Sequence[tuple[int, ...]], class_count: int) -> Array:
    """(G, K) float32: 1 where a class is in a group."""
    return np.array([[c in group for c in range(class_count)] for group in groups], np.float32)


def group_numbers(groups: Groups) -> Array:
    """A table from each uint8 label to the number of its group, or `NO_CLASS`."""
    table = np.full(NO_CLASS + 1, NO_CLASS, np.uint8)
    for number, group in enumerate(groups):
        table[list(group)] = number
    return table


def first_classes(groups: Groups) -> Array:
    """A table from each uint8 label to the first class of its group, or `NO_CLASS`."""
    firsts = np.array([*(group[0] for group in groups), NO_CLASS], np.uint8)
    return firsts.take(group_numbers(groups), mode="clip")


def regrouped(
    scores: Array, of: Sequence[tuple[int, ...]], groups: Groups, class_count: int
) -> Array:
    """(N, len(of)) `scores` as (N, K), with each of the `groups` in its first class's column."""
    if tuple(of) == groups == every_class(class_count):
        return scores
    firsts, out = first_classes(groups), np.zeros((len(scores), class_count), np.float32)
    for group, column in zip(of, scores.T, strict=True):
        for first, count in zip(*np.unique(firsts[list(group)], return_counts=True), strict=True):
            if first != NO_CLASS:
                out[:, first] += column * np.float32(count / len(group))
    return out


def group_names(groups: Groups, classes: Sequence[str]) -> list[str]:
    """Such as "ground", "not ground" or "wood or foliage"."""

    def name(group: tuple[int, ...]) -> str:
        if len(group) == len(classes) - 1 > 2:
            return next(f"not {name}" for c, name in enumerate(classes) if c not in group)
        return " or ".join(classes[c] for c in group)

    return list(map(name, groups))
