"""LAS files as other programs leave them: odd extra fields, padding, and headers that are wrong."""

import struct

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import plot, write_las
from test_formats import rewrite

from ucrg.io.formats import open_points

XYZ = plot(1).xyz[:50]
TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]


def column(path, name):
    return np.concatenate([chunk.column(name) for chunk in open_points(path).chunks(20)])


def with_no_data(path, name, stored, no_data, scale=None):
    """A cloud whose extra field holds `stored`, of shape (points, elements)."""
    width = stored.shape[1]
    scaling = {"scales": [scale] * width, "offsets": [5] * width} if scale else {}
    kind = f"{width if width > 1 else ''}{stored.dtype.str[1:]}"
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.add_extra_dim(laspy.ExtraBytesParams(name, kind, **scaling))
    raw = bytearray(write_las(path, XYZ, header=header).read_bytes())
    descriptor = 375 + 54
    raw[descriptor + 3] |= 1
    code = {"u": "Q", "i": "q", "f": "d"}[stored.dtype.kind]
    struct.pack_into(f"<{width}{code}", raw, descriptor + 40, *no_data)
    points = np.frombuffer(raw, "u1", offset=descriptor + 192).reshape(len(XYZ), -1)
    points[:, 30:] = stored.view("u1")
    path.write_bytes(raw)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("las")


@given(st.sampled_from(TYPES), st.integers(1, 3), st.sampled_from([None, 0.25]), st.integers(0, 4))
def test_no_data_reads_as_nan_and_is_copied_as_it_was(folder, kind, width, scale, first):
    stored = np.random.default_rng(0).integers(0, 7, (len(XYZ), width)).astype(kind)
    no_data = range(first, first + width)
    path = with_no_data(folder / "a.las", "p", stored, no_data, scale)
    expected = np.where(stored == no_data, np.nan, stored * scale + 5 if scale else stored)
    copy = rewrite(path, folder / "copy.laz")
    for file in map(open_points, (path, copy)):
        names = file.tables.get("p", ["p"])
        np.testing.assert_array_equal(file.sample(names), expected)
        np.testing.assert_array_equal(file.head.at(np.array([3, 9]), names), expected[[3, 9]])
    assert laspy.read(copy).points.array["p"].tobytes() == stored.tobytes()


@pytest.mark.parametrize(
    ("kind", "no_data", "stored", "missing"),
    [
        ("f4", -9999.9, -9999.9, True),
        ("i2", -9999, -9999, True),
        ("u1", 2**64 - 1, 255, True),
        ("i1", -9999, -15, False),  # The low byte of -9999.
        ("f4", np.finfo("f8").max, 3, False),
    ],
)
def test_no_data_is_compared_in_the_type_of_its_field(tmp_path, kind, no_data, stored, missing):
    path = with_no_data(tmp_path / "a.las", "p", np.full((len(XYZ), 1), stored, kind), [no_data])
    assert (np.isnan(column(path, "p")) == missing).all()


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".csv", ".txt"])
def test_no_data_in_whole_numbers_is_converted_to_nan(tmp_path, suffix):
    stored = (np.arange(len(XYZ), dtype="i4") + 2**30)[:, None]
    path = with_no_data(tmp_path / "a.las", "tree", stored, [2**30])
    converted = rewrite(path, tmp_path / f"b{suffix}")
    np.testing.assert_array_equal(column(converted, "tree"), [np.nan, *stored[1:, 0]])


@pytest.mark.parametrize(
    ("name", "kind", "value"), [("ucrg_class", "u1", 7), ("ucrg_confidence", "f4", 0.4)]
)
def test_a_result_never_reads_as_the_no_data_of_the_field_it_replaces(tmp_path, name, kind, value):
    path = with_no_data(tmp_path / "a.las", name, np.zeros((len(XYZ), 1), kind), [value])
    assert column(rewrite(path, tmp_path / "b.las"), name) == pytest.approx(value)
