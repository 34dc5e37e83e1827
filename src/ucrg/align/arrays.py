"""Arrays from a Python caller, checked and made into `Points`."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ucrg.core.arrays import NO_CLASS, Array, finite_or_zero
from ucrg.core.axes import UP_AXES
from ucrg.core.errors import UcrgError, listing, require_choice
from ucrg.core.groups import every_class, regrouped
from ucrg.core.legend import MAX_CLASSES, translate
from ucrg.core.points import Points
from ucrg.core.reading import Reading, cannot_be_logits, from_logits, has_negatives
from ucrg.geometry.heights import usable_heights
from ucrg.geometry.scale import looks_like_degrees, sampled_rows, without_strays, wrong_scale
from ucrg.geometry.spacing import spacing_of
from ucrg.geometry.upright import side_that_is_up
from ucrg.learn.attributes import ALL_FIELDS

_FOR_CODES = ', or say what each means: ucrg.Source(values, classes={2: "ground", ...})'


def numbers(name: str, values: ArrayLike, *shape: int) -> Array:
    """`values` as an array of numbers, of `shape` if one is given."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise UcrgError(f"{name} is not an array of numbers ({error}).") from None
    if array.dtype.kind not in "biuf" or (shape and array.shape != shape):
        expected = f"numbers of shape {shape}" if shape else "numbers"
        raise UcrgError(f"{name} holds {array.dtype} of shape {array.shape}, expected {expected}.")
    return array


def class_indices(name: str, values: Array, class_count: int, remedy: str = "") -> Array:
    """(N,) uint8, with `NO_CLASS` for -1 and 255. A further `remedy` ends the refusal."""
    if (
        values.dtype.kind in "iu"
        and len(values)
        and -1 <= values.min() <= values.max() < class_count
    ):
        return values.astype(np.uint8)
    known = {c: c for c in range(class_count)} | dict.fromkeys((-1, NO_CLASS), NO_CLASS)
    indices, unknown = translate(values, known)
    if unknown:
        raise UcrgError(
            f"{name} holds {listing(sorted(unknown))}, expected class indices from 0 to "
            f"{class_count - 1}, or -1 for none. Turn label codes into indices first{remedy}."
        )
    return indices


def arrays_of(scores: Any) -> dict[str, Array]:
    if not isinstance(scores, Mapping) or not all(isinstance(n, str) for n in scores):
        raise UcrgError('scores must map each source\'s name to its array: {"a": scores_a, ...}.')
    return {name: numbers(f"source '{name}'", values) for name, values in scores.items()}


def infer_array_readings(scores: Mapping[str, Array]) -> dict[str, Reading]:
    return {
        name: Reading(
            kind="labels" if q.ndim == 1 else "logits" if has_negatives(q) else "probabilities"
        )
        for name, q in scores.items()
    }


def points_of(
    scores: Mapping[str, ArrayLike],
    readings: Mapping[str, Reading],
    class_count: int,
    xyz: ArrayLike | None = None,
    height: ArrayLike | None = None,
    fields: Mapping[str, ArrayLike] | None = None,
    wanted: Sequence[str] | None = (),
) -> Points:
    """The `scores` in the order of `readings`. Probabilities in float32 are not copied.

    Of the `wanted` fields, those that are not among the `fields` are zero. None wants all.
    """
    arrays = arrays_of(scores)
    if arrays.keys() != readings.keys():
        expected = f"the sources {listing(readings)}" if readings else "no source"
        raise UcrgError(f"expected {expected}, found {listing(arrays)}.")
    if not 2 <= class_count <= MAX_CLASSES:
        raise UcrgError(
            f"found {class_count} classes, expected 2 to {MAX_CLASSES}. Scores have a row per "
            "point and a column per class."
        )
    if not arrays and xyz is None:
        raise UcrgError("without sources, points are labelled by where they are. Pass xyz.")
    count = (*(next(iter(arrays.values())) if arrays else np.asarray(xyz)).shape, 0)[0]
    tables = []
    for source, reading in readings.items():
        name, q = f"source '{source}'", arrays[source]
        if q.ndim == 1 and reading.kind.startswith("labels"):
            indices = class_indices(name, numbers(name, q, count), class_count, _FOR_CODES)
            q = np.eye(NO_CLASS + 1, class_count, dtype=np.float32).take(indices, axis=0)
        groups, columns = reading.groups, every_class(class_count)
        if groups and q.shape == (count, len(groups)):
            columns = groups
        if q.ndim == 2 and len(q) == count and q.shape[1] != len(columns):
            raise UcrgError(
                f"{name} holds {q.dtype} of shape {q.shape}, expected numbers of shape "
                f"{count, len(columns)}. If it has other classes, say what its columns mean: "
                'ucrg.Source(values, classes=["wood", "foliage"]).'
            )
        q = numbers(name, q, count, len(columns))
        if reading.kind == "logits" and cannot_be_logits(q[:100_000]):
            raise UcrgError(
                f"{name} has no negative score, but it was fitted on logits. Pass the same kind "
                "of score as at fitting."
            )
        q = from_logits(q) if reading.kind == "logits" else q
        tables.append(regrouped(q, columns, groups, class_count) if groups else q)
    return Points(
        tuple(readings),
        tuple(tables),
        None if xyz is None else np.ascontiguousarray(numbers("xyz", xyz, count, 3), np.float64),
        None if height is None else usable_heights(numbers("height", height, count)),
        _fields({} if fields is None else fields, wanted, count),
    )


def _fields(
    given: Mapping[str, ArrayLike], wanted: Sequence[str] | None, count: int
) -> dict[str, Array]:
    if not isinstance(given, Mapping):
        raise UcrgError('fields must map each name to its array: {"intensity": values, ...}.')
    wanted = list(given) if wanted is None else wanted
    for name in given:
        require_choice("field", name, ALL_FIELDS)
    found = {n: numbers(n, given[n], count).astype(np.float32) for n in wanted if n in given}
    absent = dict.fromkeys(wanted, np.zeros(count, np.float32))
    return absent | {name: finite_or_zero(values) for name, values in found.items()}


def require_metric(points: Points, plots: Sequence[Array] = (), voxel: float | None = None) -> None:
    """For a method that measures distances: refuse `xyz` that is not in metres with z up.

    Args:
        points: If they have heights, the up axis is not questioned.
        plots: Each plot's rows. By default it is one cloud.
        voxel: The voxel size of the model that is to label it.
    """
    if points.xyz is None:
        return
    for xyz in (points.xyz[rows] for rows in plots) if len(plots) > 1 else [points.xyz]:
        sample = without_strays(xyz[sampled_rows(len(xyz))])
        if looks_like_degrees(sample):
            raise UcrgError(
                "xyz looks like longitude and latitude, expected metres. Project it first."
            )
        if side := side_that_is_up(sample):
            if points.height is not None:
                continue
            order, signs = UP_AXES[side]
            raise UcrgError(
                f"xyz lies on its side: its {side} axis looks like up, expected z. Pass "
                f"xyz[:, {list(order)}] * {list(signs)}, or pass height if it is upright after all."
            )
        if found := wrong_scale(sample, cache(partial(spacing_of, [xyz[:100_000]])), voxel):
            raise UcrgError(
                f"xyz seems to be in another unit than metres: {found}. Convert it to metres, "
                "for example with xyz / 1000 for millimetres."
            )
