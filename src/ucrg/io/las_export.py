"""A cloud of another format, written as LAS 1.4."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import laspy
import numpy as np

from ucrg.core.names import find, shortened
from ucrg.io.base import Added, Batches, PointFile
from ucrg.io.las_extra import FRACTION_STEPS

_SCALES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)


def write_las(
    out: BinaryIO,
    suffix: str,
    cloud: PointFile,
    axes: Sequence[str],
    added: Sequence[Added],
    batches: Batches,
) -> None:
    """A field goes to the standard one of its name if all its values fit, else to extra bytes."""
    replaced = {find(column.name, cloud.fields) for column in added}
    others = [name for name in cloud.fields if name not in axes and name not in replaced]
    coloured = all(find(colour, others) for colour in ("red", "green", "blue"))
    header = laspy.LasHeader(version="1.4", point_format=7 if coloured else 6)
    header.global_encoding.wkt = True
    standard = {d.name: d for d in header.point_format.dimensions}
    alike = {name: standard[found] for name in others if (found := find(name, standard))}
    header.scales, header.offsets, fitting = _survey(cloud, axes, alike)

    targets, extras = {name: alike[name].name for name in fitting}, []
    for position, name in enumerate(others):
        if name not in targets:
            label = f"original_{name}" if name in alike or name.isdecimal() else name
            targets[name] = shortened(label, position)
            extras.append(laspy.ExtraBytesParams(targets[name], cloud.exact_type(name)))
    for column in added:
        if column.name not in standard:
            scaled = {"scales": [1 / FRACTION_STEPS], "offsets": [0.0]} if column.fraction else {}
            extras.append(laspy.ExtraBytesParams(column.name, "u1", **scaled))
    header.add_extra_dims(extras)

    with laspy.open(out, "w", header=header, do_compress=suffix == ".laz", closefd=False) as writer:
        for chunk, values in batches:
            points = laspy.ScaleAwarePointRecord.zeros(len(chunk), header=header)
            points.x, points.y, points.z = chunk.matrix(axes).T
            for name, target in targets.items():
                points[target] = chunk.column(name).astype(np.asarray(points[target][:1]).dtype)
            for name, column_values in values.items():
                points[name] = column_values
            writer.write_points(points)


def _survey(
    cloud: PointFile, axes: Sequence[str], alike: dict[str, Any]
) -> tuple[Any, Any, list[str]]:
    """The coarsest scale that loses no digit, an offset, and the fields that fit."""
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    exact, fitting = list(_SCALES), list(alike)
    for chunk in cloud.chunks():
        xyz = chunk.matrix(axes)
        if not np.isfinite(xyz).all():
            raise cloud.fault("it has points without coordinates, which LAS cannot hold.")
        low, high = np.minimum(low, xyz.min(axis=0)), np.maximum(high, xyz.max(axis=0))
        while len(exact) > 1 and np.abs(xyz - (xyz / exact[0]).round() * exact[0]).max() > 2e-8:
            exact.pop(0)
        fitting = [name for name in fitting if _fits(chunk.column(name), alike[name])]
    offsets = np.nan_to_num(np.floor(low), posinf=0)
    span = np.max(high - offsets, initial=1.0)
    return np.full(3, max(exact[0], 10 ** np.ceil(np.log10(span / 2e9)))), offsets, fitting


def _fits(values: Any, dimension: Any) -> bool:
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return True
    whole = np.rint(values) == values
    return bool((whole & (values >= dimension.min) & (values <= dimension.max)).all())
