"""What changes, and what does not, when a cloud goes to another format."""

import laspy
import numpy as np
import pypcd4
import pytest
from support import axes, plot, write_las, write_ply
from test_formats import rewrite, write_pcd

from ucrg.io.colour import CHANNELS
from ucrg.io.formats import open_points

XYZ = plot(1).xyz[:50]
RGB = np.random.default_rng(0).integers(0, 256, (50, 3))
PACKED = (RGB @ [1 << 16, 1 << 8, 1]).astype("u4")


def channels(values, dtype, names=CHANNELS):
    return dict(zip(names, values.T.astype(dtype), strict=True))


@pytest.mark.parametrize(
    "colour",
    [
        channels(RGB, "u1"),
        channels(RGB, "f4", "RGB"),
        channels(RGB, "u1", ["diffuse_red", "diffuse_green", "diffuse_blue"]),
        channels(RGB / 255, "f4"),
        channels(RGB * 257, "u2"),
    ],
    ids=["bytes", "floats to 255", "diffuse", "floats to 1", "16 bits"],
)
@pytest.mark.parametrize("through", [".ply", ".csv", ".pcd"])
def test_colour_has_16_bits_in_las(tmp_path, colour, through):
    path = rewrite(write_ply(tmp_path / "a.ply", axes(XYZ) | colour), tmp_path / f"b{through}")
    cloud = laspy.read(rewrite(path, tmp_path / "c.las"))
    assert (np.column_stack([cloud[name] for name in CHANNELS]) >> 8 == RGB).all()


@pytest.mark.parametrize("stored", [RGB, RGB * 256, RGB * 257, RGB * 256 + 9])
def test_colour_has_8_bits_in_ply_and_finer_detail_is_kept_beside_it(tmp_path, stored):
    path = write_las(tmp_path / "a.las", XYZ, point_format=7, **channels(stored, "u2"))
    ply = open_points(rewrite(path, tmp_path / "b.ply"))
    assert ply.fields["red"] == np.uint8 and (ply.sample(CHANNELS) == RGB).all()
    originals = [name for name in ply.fields if name.startswith("original_")]
    if (stored % 256 == 9).all():
        assert (ply.sample(originals) == stored).all()
    else:
        assert not originals


def test_colour_depth_is_judged_from_the_whole_cloud(tmp_path, monkeypatch):
    monkeypatch.setattr("ucrg.io.base.PointFile.chunks", lambda file, size=0: file._read(10))
    dark = np.vstack([RGB[:-1], [[65280] * 3]])
    path = write_las(tmp_path / "a.las", XYZ, point_format=7, **channels(dark, "u2"))
    assert (open_points(rewrite(path, tmp_path / "b.ply")).sample(CHANNELS) == dark >> 8).all()


def test_fields_that_are_only_named_like_colours_are_left_as_they_are(tmp_path):
    path = write_ply(tmp_path / "a.ply", axes(XYZ) | channels(RGB - 100, "i2", "rgb"))
    cloud = laspy.read(rewrite(path, tmp_path / "b.las"))
    assert cloud.point_format.id == 6 and (cloud["r"] == RGB[:, 0] - 100).all()


def test_colour_is_packed_for_the_point_cloud_library(tmp_path):
    path = write_las(tmp_path / "a.las", XYZ, point_format=7, **channels(RGB * 256, "u2"))
    cloud = pypcd4.PointCloud.from_path(rewrite(path, tmp_path / "b.pcd"))
    assert (cloud.decode_rgb(cloud.pc_data["rgb"].copy()) == RGB).all()
    path = write_ply(
        tmp_path / "a.ply", axes(XYZ) | channels(RGB, "u1") | {"alpha": np.full(50, 200, "u1")}
    )
    cloud = pypcd4.PointCloud.from_path(rewrite(path, tmp_path / "b.pcd"))
    assert (cloud.pc_data["rgba"] == PACKED | 200 << 24).all()


@pytest.mark.parametrize(("suffix", "factor"), [(".las", 256), (".ply", 1), (".csv", 1)])
@pytest.mark.parametrize(
    ("name", "values", "encoding"),
    [
        ("rgb", PACKED.view("f4"), "binary"),
        ("rgb", (PACKED | 255 << 24).view("f4"), "binary"),  # Half of these floats are NaN.
        ("rgb", PACKED | 255 << 24, "ascii"),
        ("rgba", PACKED | 255 << 24, "binary_compressed"),
    ],
)
def test_packed_colour_is_unpacked(tmp_path, suffix, factor, name, values, encoding):
    path = write_pcd(tmp_path / "a.pcd", axes(XYZ) | {name: values}, encoding)
    converted = open_points(rewrite(path, tmp_path / f"b{suffix}"))
    assert (converted.sample(CHANNELS) == RGB * factor).all() and name not in converted.fields
    assert ("alpha" in converted.fields) == (name == "rgba")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (1, 1)),
        ({"ReturnNumber": 2}, (2, 2)),
        ({"number_of_returns": 3}, (1, 3)),
        ({"return_number": 2, "number_of_returns": 3}, (2, 3)),
    ],
)
def test_a_new_las_has_returns_from_1_and_a_true_header(tmp_path, given, expected):
    fields = {name: np.full(50, value, "u1") for name, value in given.items()}
    path = write_ply(tmp_path / "a.ply", axes(XYZ) | fields | {"h": np.arange(50.0)})
    cloud = laspy.read(rewrite(path, tmp_path / "b.laz"))
    assert {*zip(cloud.return_number, cloud.number_of_returns, strict=True)} == {expected}
    assert cloud.header.number_of_points_by_return[expected[0] - 1] == 50
    bounds = [cloud.header.mins, cloud.header.maxs]
    assert np.allclose(bounds, [XYZ.min(axis=0), XYZ.max(axis=0)], rtol=0, atol=1e-6)
    assert all(field.max is None for field in cloud.vlrs[0].extra_bytes_structs)


@pytest.mark.parametrize("suffix", [".las", ".ply", ".pcd", ".csv"])
def test_fields_with_nearly_one_name_stay_apart(tmp_path, suffix):
    names = ["intensity", "Intensity", "X", "a-b", "a.b", "bit_fields", "樹", "木"]
    fields = {name: np.full(50, 100 + i, "u1") for i, name in enumerate(names)}
    source = write_ply(tmp_path / "a.ply", axes(XYZ) | fields)
    if suffix == ".ply":
        source = rewrite(source, tmp_path / "a.pcd")
    converted = open_points(rewrite(source, tmp_path / f"b{suffix}"))
    assert {*range(100, 108)} <= {*converted.sample(list(converted.fields))[0]}
    assert np.allclose(converted.sample("xyz"), XYZ, rtol=0, atol=1e-6)
