"""Catching a wrong class mapping on the calibration plots, where it would pass for a bad model."""

import json
from collections.abc import Mapping

import numpy as np

from ucrg.align.decoder import Decoder
from ucrg.align.spec import Meaning, names_of
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError
from ucrg.core.labels import Labels
from ucrg.core.names import toml_key

_SAMPLED, _STANDARD_ERRORS = 30_000, 4
_GOOD, _POOR = 0.35, 0.5  # Cohen's κ under the better mapping; the share of it under the study's.


class MappingCheck:
    """Counts the true classes under each of a source's own codes or columns."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._truth_under: dict[int, Array] = {}
        self._codes: set[int] = set()

    def add(self, decoder: Decoder, values: Array, labels: Labels) -> None:
        if not decoder.layout.columns:
            if decoder.meanings != self._decoder.meanings:
                return
            codes = np.unique(values[:, 0])[:NO_CLASS].tolist()
            self._codes |= {int(code) for code in codes if code.is_integer()}
        labels, k = labels.sample(_SAMPLED), len(decoder.legend)
        channels = decoder.channels(values[labels.rows])
        counted = (channels == np.rint(channels)) & np.isfinite(channels)
        channels, truth = channels[counted], labels.classes[counted]
        # Files of one source may hold its columns in different orders, so go by their meanings.
        own, first = list(decoder.meanings.values()), list(self._decoder.meanings.values())
        moved = {c: first.index(m) for c, m in enumerate(own) if m in first and own != first}
        for channel in map(int, np.unique(channels)[:NO_CLASS]):
            counts = np.bincount(truth[channels == channel], minlength=k)
            key = moved.get(channel, channel)
            self._truth_under[key] = self._truth_under.get(key, 0) + counts

    def fault(self, source: str) -> UcrgError | None:
        """It is one if a permutation or another numbering turns a poor source into a good one."""
        decoder = self._decoder
        stated, layout = dict(decoder.meanings), decoder.layout
        if layout.columns and layout.rest:
            stated[len(stated)] = layout.rest
        elif layout.rest is not None:
            stated = dict.fromkeys(self._codes, layout.rest) | stated
        counts = dict(sorted(self._truth_under.items()))
        if not counts:
            return None
        groups = decoder.groups
        numberings = [stated] if layout.columns else self._numberings(stated)
        rivals = [r for own in numberings for r in (own, _best_permutation(counts, own, groups))]
        better = max(rivals, key=lambda rival: _kappas(counts, rival, groups).trace().round(9))
        before, after = (_kappas(counts, own, groups).diagonal() for own in (stated, better))
        moved = ~np.isclose(before, after)
        if not moved.any() or after[moved].mean() < _GOOD:
            return None
        is_poor = before[moved].mean() <= _POOR * after[moved].mean()
        if not is_poor or _may_be_chance(counts, stated, better):
            return None
        return layout.file.fault(
            f"the classes of source '{source}' look wrongly mapped. On the calibration plots the "
            f"classes concerned agree with the labels at κ = {before[moved].mean():.2f}, but at "
            f"{after[moved].mean():.2f} with this in [sources.{toml_key(source)}]:\n\n"
            f"{_as_toml(better, decoder)}\n\nIf the mapping is right, set check_mapping = false."
        )

    def _numberings(self, stated: Mapping[int, Meaning]) -> list[dict[int, Meaning]]:
        """The classes as stated, counted from 0 or 1, and one off: the likeliest first.

        Each lists all its codes, since other files may hold them, and any others that were found.
        """
        numberings = [dict(stated)]
        numberings += [dict(enumerate(self._decoder.groups, first)) for first in (0, 1)]
        numberings += [{code + by: m for code, m in stated.items() if m} for by in (-1, 1)]
        numberings.sort(key=lambda own: len(self._codes - own.keys()))
        return [dict.fromkeys(self._codes, ()) | own for own in numberings]


def _may_be_chance(
    counts: Mapping[int, Array], stated: Mapping[int, Meaning], better: Mapping[int, Meaning]
) -> bool:
    """McNemar's test, on the labels that one mapping gets right and the other wrong."""
    gained = lost = 0
    for code, row in counts.items():
        old, new = ({*mapping.get(code, ())} for mapping in (stated, better))
        gained, lost = gained + row[[*new - old]].sum(), lost + row[[*old - new]].sum()
    return bool(gained - lost < _STANDARD_ERRORS * np.sqrt(gained + lost))


def _kappas(
    counts: Mapping[int, Array], mapping: Mapping[int, Meaning], groups: list[Meaning]
) -> Array:
    """(G, G) agreement beyond chance of each predicted group with each true one.

    Classes that the source lacks are left out.
    """
    truth = np.sum(list(counts.values()), axis=0)
    members = np.array([np.isin(np.arange(len(truth)), group) for group in groups])
    under = [[row for code, row in counts.items() if mapping.get(code) == g] for g in groups]
    known = members.any(axis=0)
    predicted = known * np.array([sum(rows, 0 * truth) for rows in under])
    claimed, actual = predicted.sum(axis=1, keepdims=True), members @ truth
    chance = claimed * (actual / max(truth[known].sum(), 1))
    room = claimed + actual - 2 * chance
    return 2 * (predicted @ members.T - chance) / np.where(room > 1e-9, room, np.inf)


def _best_permutation(
    counts: Mapping[int, Array], stated: Mapping[int, Meaning], groups: list[Meaning]
) -> dict[int, Meaning]:
    gains = _kappas(counts, stated, groups)
    if (gains.diagonal() >= gains.max(axis=1)).all():
        return dict(stated)
    from scipy.optimize import linear_sum_assignment

    _, order = linear_sum_assignment(gains + 1e-6 * np.eye(len(groups)), maximize=True)
    return {code: groups[order[groups.index(m)]] if m else m for code, m in stated.items()}


def _as_toml(mapping: Mapping[int, Meaning], decoder: Decoder) -> str:
    def value(meaning: Meaning) -> str:
        names = names_of(meaning, decoder.legend)
        return json.dumps(names[0] if len(names) == 1 else names, ensure_ascii=False)

    columns = list(decoder.layout.columns)
    keys = dict(enumerate(columns)) or {code: str(code) for code in mapping}
    listed = [c for c in sorted(keys) if columns or mapping[c] or c not in (-1, NO_CLASS)]
    pairs = ", ".join(f"{toml_key(keys[c])} = {value(mapping[c])}" for c in listed)
    text = f"classes = {{ {pairs} }}"
    if columns and len(mapping) > len(columns):
        text += f"\nrest = {value(mapping[len(columns)])}"
    return text
