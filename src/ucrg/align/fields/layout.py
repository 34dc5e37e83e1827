"""Which of a source file's fields hold its prediction, and what each of them means."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ucrg.align.fields.myria3d import skipped_marks
from ucrg.align.fields.presets import expand
from ucrg.align.spec import Meaning, SourceSpec, meaning_of
from ucrg.core.arrays import Array
from ucrg.core.errors import listing, suggestion
from ucrg.core.legend import Legend
from ucrg.core.names import LONGEST_NAME, find, plain
from ucrg.io.base import Chunk, PointFile

# Never `label`, `gt` or `classification`: in a tool's output those often hold the truth.
PREDICTIONS = (
    *("preds", "pred", "prediction", "predicted", "predict_labels", "semantic_pred"),
    *("PredSemantic", "PredictedClassification"),
)


@dataclass(frozen=True)
class Layout:
    """A source file's prediction: either score `columns`, or a `label_field`.

    Attributes:
        axes: Its coordinate fields, if it has any.
        codes: What the study says each label code means; empty if it does not say.
        rest: The meaning of the probability that `columns` leave over, or of unlisted codes.
        spare: A column that no class claims, and which must stay zero.
        vote_fields: Fields that are all zero or missing where the source made no prediction.
        is_subset: Whether the file has only one class's points. Each then has the code 1, and
            the cloud's other points have 0.
    """

    file: PointFile
    axes: tuple[str, ...] | None
    columns: Mapping[str, Meaning] = field(default_factory=dict)
    label_field: str | None = None
    confidence_field: str | None = None
    codes: Mapping[int, Meaning] = field(default_factory=dict)
    rest: Meaning | None = None
    spare: str | None = None
    vote_fields: tuple[str, ...] = ()
    is_subset: bool = False

    @property
    def fields(self) -> list[str]:
        return [*self.columns, *filter(None, [self.label_field, self.confidence_field])]

    def values(self, chunk: Chunk) -> Array:
        """(N, len(fields)) float32 as the tool wrote them; NaN where it made no prediction."""
        if self.is_subset:
            return np.ones((len(chunk), 1), np.float32)
        with np.errstate(over="ignore"):
            values = chunk.matrix(self.fields, np.float32)
        if self.spare and np.nan_to_num(chunk.column(self.spare)).any():
            raise self.file.fault(
                f"it has one score column more than the study has classes, and column "
                f"'{self.spare}' is not all zero. Say what each column means with classes."
            )
        if self.vote_fields:
            has_vote = (np.abs(chunk.matrix(self.vote_fields)) > 0).any(axis=1, keepdims=True)
            values = np.where(has_vote, values, np.nan)
        return values

    def sample(self) -> Array:
        head = self.file.head
        return np.empty((0, len(self.fields)), np.float32) if head is None else self.values(head)


def field_named(file: PointFile, wanted: str, role: str) -> str:
    """The field that a study's `role` key calls `wanted`, by name or by position."""
    if found := find_field(file, wanted):
        return found
    raise file.fault(
        f"it has no field '{wanted}' for {role}. {suggestion(wanted, file.fields)}"
        + (" It has no header, so give the column's position, from 0." * ("" in file.tables))
    )


def find_field(file: PointFile, wanted: str) -> str | None:
    names = list(file.fields)
    if found := find(wanted, names):
        return found
    if wanted.isdecimal():
        return names[int(wanted)] if int(wanted) < len(names) else None
    # CloudCompare and others cut names to what LAS allows.
    cut = [
        n for n in names if len(n.encode()) == LONGEST_NAME and plain(wanted).startswith(plain(n))
    ]
    return cut[0] if len(cut) == 1 else None


def find_layout(file: PointFile, spec: SourceSpec, legend: Legend) -> Layout:
    spec = expand(spec, file, legend)
    meanings = {key: meaning_of(names, legend) for key, names in spec.classes.items()}
    numbered = {int(key): m for key, m in meanings.items() if re.fullmatch(r"-?\d+", key)}
    rest = None if spec.rest is None else meaning_of(spec.rest, legend)
    if spec.holds_only:
        return _subset(file, meaning_of(spec.holds_only, legend), rest, legend)
    axes = file.axes or _unnamed_axes(file, spec, numbered, len(legend))
    others = [name for name in file.fields if name not in (axes or ())]
    vote_fields = tuple(field_named(file, n, "abstain_where_zero") for n in spec.abstain_where_zero)

    def labels(name: str) -> Layout:
        if spec.names_columns:
            raise file.fault(
                f"its labels are read from '{name}', so the keys of classes must be label codes, "
                f"not {listing(meanings)}."
            )
        confidence = spec.confidence_field
        confidence = confidence and field_named(file, confidence, "confidence_field")
        marks = vote_fields or skipped_marks(file, name, spec, legend)
        return Layout(file, axes, {}, name, confidence, numbered, rest, vote_fields=marks)

    def scores(columns: Mapping[str, Meaning], spare: str | None = None) -> Layout:
        left = tuple(c for c in range(len(legend)) if all(c not in m for m in columns.values()))
        remainder = left if rest is None and len(columns) == 1 else rest
        marks = vote_fields or (skipped_marks(file, None, spec, legend) if remainder else ())
        return Layout(file, axes, columns, rest=remainder, spare=spare, vote_fields=marks)

    if spec.label_field:
        lone = "" in file.tables and len(others) == 1 and not spec.label_field.isdecimal()
        return labels(others[0] if lone else field_named(file, spec.label_field, "label_field"))

    named = {f: (c,) for c, name in enumerate(legend.names) if (f := find_field(file, name))}
    if spec.names_columns:
        stated = {field_named(file, key, "classes"): m for key, m in meanings.items()}
        return scores(named | stated)
    if len(named) == len(legend) and not numbered:
        return scores(named)

    table = _table(file, spec, others, len(legend))
    if len(table) > 1 and _is_ranking(file, table, len(legend)):
        return labels(table[0])
    if len(table) > 1:
        return scores(*_by_position(file, table, numbered, spec, len(legend)))
    if predicted := next(filter(None, (find(name, others) for name in PREDICTIONS)), None):
        return labels(predicted)
    if named and not numbered:
        _check_nothing_is_missed(file, named, others, rest, legend)
        return scores(named)
    if len(others) == 1:
        if _whole(file.sample(others)):
            return labels(others[0])
        if len(numbered) == 1:
            return scores(dict(zip(others, numbered.values(), strict=True)))
        raise file.fault(
            f"it has one column, of fractions. If that is one class's probability, name the "
            f'class: classes = {{ 0 = "{legend.names[0]}" }}.'
        )
    if len(numbered) == len(others):
        return scores(*_by_position(file, others, numbered, spec, len(legend)))
    raise file.fault(
        f"found the fields {listing(others)}, expected a score column for each of "
        f"{listing(legend.names)}. Name its labels with label_field, or its columns with classes."
    )


def _subset(file: PointFile, held: Meaning, rest: Meaning | None, legend: Legend) -> Layout:
    axes = file.axes or file.tables.get("", ())[:3]
    if len(axes) < 3:
        raise file.fault(
            f"it has the fields {listing(file.fields)}, but with holds_only a source needs x, y "
            "and z. Drop that key, or save the points' coordinates."
        )
    others = tuple(c for c in range(len(legend)) if c not in held) if rest is None else rest
    return Layout(file, axes, label_field=axes[0], codes={0: others, 1: held}, is_subset=True)


def _unnamed_axes(
    file: PointFile, spec: SourceSpec, numbered: Mapping[int, Meaning], class_count: int
) -> tuple[str, ...] | None:
    """The first three columns of a file without names, if they are coordinates and not scores."""
    table = file.tables.get("", ())
    if len(table) < 4:
        return None
    if spec.label_field:
        return None if spec.label_field in table[:3] else table[:3]

    def first_are_fractions() -> bool:
        first = file.sample(table[:3])
        return not ((first < 0) | (first > 1.001)).any()

    ends_in_labels = len(table) == 4 and _whole(file.sample(table[3:]))
    if ends_in_labels and not _whole(file.sample(table[:3])) and not first_are_fractions():
        return table[:3]
    if numbered:
        return table[:3] if len(numbered) == len(table) - 3 else None
    fits = len(table) - 3 in (class_count, class_count + 1)
    return table[:3] if fits and not first_are_fractions() else None


def _table(file: PointFile, spec: SourceSpec, others: list[str], class_count: int) -> list[str]:
    """Score columns that have positions for names: an array's, or a run like p0, p1, p2."""
    if spec.array:
        if not (name := find(spec.array, file.tables)):
            raise file.fault(f"it has no 2-D array '{spec.array}'. {suggestion('', file.tables)}")
        return list(file.tables[name])
    runs: dict[str, list[str]] = {}
    for name in others:
        if match := re.fullmatch(r"(.*?)\[?\d+\]?", name):
            runs.setdefault(match[1], []).append(name)
    likely = [
        run for stem, run in runs.items() if re.search(r"(?i)prob|logit|score|^p_?$|^$", stem)
    ]
    likely = likely or [run for run in runs.values() if len(run) == len(others)]
    if len(likely) > 1:
        likely = [run for run in likely if len(run) == (len(spec.classes) or class_count)]
    return likely[0] if len(likely) == 1 else []


def _by_position(
    file: PointFile, table: list[str], numbered: Mapping[int, Meaning], spec: SourceSpec, k: int
) -> tuple[dict[str, Meaning], str | None]:
    """The meaning of each column of `table`, and the empty one, if any, of an ignored class."""
    if numbered and not numbered.keys() <= set(range(len(table))):
        by_file_position = {list(file.fields).index(name): name for name in table}
        if numbered.keys() != by_file_position.keys():
            raise file.fault(
                f"its score columns are numbered 0 to {len(table) - 1}, but classes lists "
                f"{listing(numbered)}."
            )
        return {by_file_position[c]: meaning for c, meaning in numbered.items()}, None
    if numbered:
        columns = {name: numbered[c] for c, name in enumerate(table) if c in numbered}
        unlisted = [name for name in table if name not in columns]
        if len(unlisted) > 1 and spec.rest is None:
            raise file.fault(
                f"it has {len(table)} score columns, but classes lists only {listing(numbered)}. "
                'List each, with "none" for one that is no class of the study.'
            )
        return columns, unlisted[0] if unlisted and spec.rest is None else None
    spare = None
    if len(table) == k + 1:
        empty = np.count_nonzero(np.nan_to_num(file.sample(table)), axis=0) == 0
        spare = table[0] if empty[0] else table[-1] if empty[-1] else None
    if len(table) - bool(spare) != k:
        raise file.fault(
            f"it has {len(table)} score columns, expected {k}: one for each class, in the "
            'study\'s order. Say what each column means: classes = { 0 = "...", 1 = "..." }.'
        )
    return {name: (c,) for c, name in enumerate(n for n in table if n != spare)}, spare


def _is_ranking(file: PointFile, table: list[str], class_count: int) -> bool:
    """Whether each row lists the likeliest classes in order, as Pointcept's top three do."""
    if file.fields[table[0]].kind != "i" or len(table) != 3 or file.head is None:
        return False
    ranks = np.sort(file.sample(table), axis=1)
    return bool((np.diff(ranks) > 0).all() and ranks.min() >= 0 and ranks.max() < class_count)


def _check_nothing_is_missed(
    file: PointFile,
    named: Mapping[str, Meaning],
    others: Sequence[str],
    rest: Meaning | None,
    legend: Legend,
) -> None:
    """Columns for only some classes may be all that the source has, or the rest be misnamed."""
    if rest is not None or len(named) == len(others) or (len(named) == 1 and len(legend) == 2):
        return
    totals = np.nan_to_num(file.sample(list(named))).sum(axis=1)
    if len(named) == 1 or np.ptp(totals[totals != 0] if totals.any() else 0) > 0.02 * totals.max():
        missing = [name for c, name in enumerate(legend.names) if (c,) not in named.values()]
        raise file.fault(
            f"it has score columns for {listing(named)}, but none for {listing(missing)} among "
            f"{listing(name for name in others if name not in named)}. Name those with classes, "
            f"or give the probability that is left to them with rest = {missing}."
        )


def _whole(values: Array) -> bool:
    return bool((np.isnan(values) | (values == np.rint(values))).all())
