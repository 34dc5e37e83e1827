"""A cloud of another format, written as LAS 1.4."""

import re
from collections.abc import Sequence
from typing import Any, BinaryIO

import laspy
import numpy as np

from ucrg.core.names import distinct, find, shortened
from ucrg.io.base import Added, Batches, CloudFile, Columns
from ucrg.io.colour import CHANNELS, recoloured
from ucrg.io.las.extra import FRACTION_STEPS

_SCALES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)


def write_las(
    out: BinaryIO,
    suffix: str,
    cloud: CloudFile,
    axes: Sequence[str],
    added: Sequence[Added],
    batches: Batches,
) -> None:
    """A field goes to the standard one of its name if all its values fit, else to extra bytes."""
    columns = cloud.columns()
    replaced = {*axes, *(find(column.name, columns) for column in added)}
    columns = recoloured(cloud, {n: c for n, c in columns.items() if n not in replaced}, bits=16)
    coloured = all(channel in columns for channel in CHANNELS)
    header = laspy.LasHeader(version="1.4", point_format=7 if coloured else 6)
    header.global_encoding.wkt = True
    standard = {d.name: d for d in header.point_format.dimensions}
    alike = {name: d for d in list(standard.values())[3:] if (name := find(d.name, columns))}
    header.scales, header.offsets, fitting = _choose_storage(cloud, axes, columns, alike)

    others = [name for name in columns if name not in fitting]
    usable = {n for n in others if re.match("[A-Za-z]", n) and not find(n, standard)}
    labels = [name if name in usable else f"original_{name}" for name in others]
    labels = distinct(
        [shortened(label, position) for position, label in enumerate(labels)],
        taken=[*header.point_format.dtype().names, *(column.name for column in added)],
    )
    targets = {name: alike[name].name for name in fitting} | dict(zip(others, labels, strict=True))
    extras = [laspy.ExtraBytesParams(targets[name], columns[name].dtype) for name in others]
    for column in added:
        if column.name not in standard:
            scaled = {"scales": [1 / FRACTION_STEPS], "offsets": [0.0]} if column.fraction else {}
            extras.append(
                laspy.ExtraBytesParams(column.name, "f4" if column.length else "u1", **scaled)
            )
    header.add_extra_dims(extras)
    for record in header.vlrs.get("ExtraBytesVlr"):
        for field in record.extra_bytes_structs:  # laspy would state the first point's value.
            field.options &= ~(field.MIN_BIT_MASK | field.MAX_BIT_MASK)

    with laspy.open(out, "w", header=header, do_compress=suffix == ".laz", closefd=False) as writer:
        for chunk, values in batches:
            points = laspy.ScaleAwarePointRecord.zeros(len(chunk), header=header)
            points.x, points.y, points.z = chunk.matrix(axes).T
            for name, target in targets.items():
                dtype = np.asarray(points[target][:1]).dtype
                points[target] = columns[name].read(chunk).astype(dtype)
            if "return_number" not in targets.values():  # Returns count from 1.
                points["return_number"] = np.ones(len(chunk), np.uint8)
            if "number_of_returns" not in targets.values():
                points["number_of_returns"] = np.maximum(np.asarray(points["return_number"]), 1)
            for name, column_values in values.items():
                points[name] = column_values
            writer.write_points(points)


def _choose_storage(
    cloud: CloudFile, axes: Sequence[str], columns: Columns, alike: dict[str, Any]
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
        fitting = [name for name in fitting if _fits(columns[name].read(chunk), alike[name])]
    offsets = np.nan_to_num(np.floor(low), posinf=0)
    span = np.max(high - offsets, initial=1.0)
    return np.full(3, max(exact[0], 10 ** np.ceil(np.log10(span / 2e9)))), offsets, fitting


def _fits(values: Any, dimension: Any) -> bool:
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return True
    whole = np.rint(values) == values
    return bool((whole & (values >= dimension.min) & (values <= dimension.max)).all())
