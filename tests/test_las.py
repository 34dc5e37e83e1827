"""LAS files as other programs leave them: odd extra fields, padding, and headers that are wrong."""

import struct

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import plot, write_las
from test_formats import rewrite, table

import ucrg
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


def described_in(path, plain, extended=()):
    """A cloud with three extra fields, whose descriptors are shared out among these records."""
    fields = {"Amplitude": np.full(50, 11, "u2"), "Group": np.arange(50, dtype="u4")}
    raw = write_las(path, XYZ, **fields, Width=np.full(50, 0.5, "f4")).read_bytes()
    header, points = bytearray(raw[:375]), raw[429 + 3 * 192 :]

    def record(layout, positions):
        data = b"".join(raw[429 + 192 * i :][:192] for i in positions)
        return struct.pack(layout, b"LASF_Spec", 4, len(data)) + data

    vlrs = b"".join(record("<2x16sHH32x", positions) for positions in plain)
    evlrs = b"".join(record("<2x16sHQ32x", positions) for positions in extended)
    struct.pack_into("<II", header, 96, 375 + len(vlrs), len(plain))
    struct.pack_into("<QI", header, 235, 375 + len(vlrs) + len(points), len(extended))
    path.write_bytes(header + vlrs + points + evlrs)
    return path


DESCRIBED = {
    "two records": ([[0], [1, 2]], []),
    "three records": ([[0], [1], [2]], []),
    "an extended record": ([], [[0, 1, 2]]),
    "one of each": ([[0, 1]], [[2]]),
    "the same twice": ([[0, 1, 2]], [[0, 1, 2]]),
    "an outdated record and a full one": ([[0, 1], [0, 1, 2]], []),
}


@pytest.mark.parametrize("form", DESCRIBED)
def test_extra_fields_come_back_in_one_record_wherever_they_were_described(tmp_path, form):
    path = described_in(tmp_path / "a.las", *DESCRIBED[form])
    assert (column(path, "Group") == np.arange(50)).all()
    copy = laspy.read(rewrite(path, tmp_path / "b.las"))
    assert len(copy.vlrs) == 1 and not copy.evlrs
    assert (copy.Group == np.arange(50)).all() and (copy.Width == 0.5).all()
    assert (copy.ucrg_class == 7).all()


def test_a_description_of_more_than_the_points_hold_is_refused(tmp_path):
    with pytest.raises(ucrg.UcrgError, match=r"describes 14 extra bytes a point, but .* have 10"):
        open_points(described_in(tmp_path / "a.las", [[0, 1, 2, 2]]))


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(
    ("name", "known_as"),
    [
        (b"treeID", "treeID_2"),
        (b"intensity", "intensity_2"),
        (b"classification", "classification_2"),
        (b"X", "X_2"),
        (b"z", "z_2"),
        (b"bit_fields", "bit_fields_2"),
        (b"return_num", "return_num"),  # An old name of laspy's for a standard field.
        (b"", "extra"),
        (b"H\xf6he", "H\ufffdhe"),
        (b"height\0\xcd\xcd", "height"),
    ],
)
def test_an_extra_field_may_have_any_name(tmp_path, suffix, name, known_as):
    fields = {"treeID": np.full(50, 1, "f4"), "a_name_to_replace": np.full(50, 2, "f4")}
    path = write_las(tmp_path / f"a{suffix}", XYZ, intensity=np.full(50, 3, "u2"), **fields)
    path.write_bytes(path.read_bytes().replace(b"a_name_to_replace", name.ljust(17, b"\0")))
    for file in map(open_points, (path, rewrite(path, tmp_path / f"b{suffix}"))):
        assert (file.sample(["treeID", known_as, "intensity"]) == [1, 2, 3]).all()
        assert np.allclose(file.sample("xyz"), XYZ, rtol=0, atol=1e-6)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_latin_1_text_and_an_impossible_date_are_kept(tmp_path, suffix):
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.system_identifier = "Hohe"
    header.vlrs.append(laspy.VLR("Hohe", 1, "Hohe", b"data"))
    header.add_extra_dim(laspy.ExtraBytesParams("h", "f4", description="Hohe"))
    path = write_las(tmp_path / f"a{suffix}", XYZ, header=header, h=np.full(50, 2, "f4"))
    raw = bytearray(path.read_bytes().replace(b"Hohe", b"H\xf6he"))
    struct.pack_into("<HH", raw, 90, 0, 1)
    path.write_bytes(raw)
    copy = rewrite(path, tmp_path / f"b{suffix}")
    assert (column(copy, "h") == 2).all() and copy.read_bytes().count(b"H\xf6he") == 4


def stating(path, count):
    raw = bytearray(path.read_bytes())
    struct.pack_into("<I", raw, 247 if raw[25] == 4 else 107, count)
    path.write_bytes(raw)
    return path


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(("version", "point_format"), [("1.2", 1), ("1.4", 6)])
@pytest.mark.parametrize("count", [0, 25, 45, 60])
def test_a_header_that_miscounts_the_points_is_refused(
    tmp_path, suffix, version, point_format, count
):
    path = stating(write_las(tmp_path / f"a{suffix}", XYZ, version, point_format), count)
    with pytest.raises(ucrg.UcrgError, match="copy or export it again"):
        table(path)


@pytest.mark.parametrize("count", [0, 25])
def test_uncounted_points_are_refused_when_the_last_is_cut_short(tmp_path, count):
    path = stating(write_las(tmp_path / "a.las", XYZ), count)
    path.write_bytes(path.read_bytes()[:-7])
    with pytest.raises(ucrg.UcrgError, match=f"promises {count} points, but the file holds 49"):
        open_points(path)


def test_a_note_after_the_points_is_no_damage(tmp_path):
    path = write_las(tmp_path / "a.las", XYZ)
    path.write_bytes(path.read_bytes() + b"Exported with the evaluation version of a program.")
    assert len(table(path)) == 50


def test_a_count_in_the_older_header_field_alone_is_read_and_written_in_both(tmp_path):
    path = stating(write_las(tmp_path / "a.las", XYZ, "1.4", 1), 0)
    raw = path.read_bytes()
    path.write_bytes(raw[:107] + struct.pack("<I", 50) + raw[111:])
    assert len(laspy.read(rewrite(path, tmp_path / "b.las"))) == 50


@given(
    st.sampled_from([0, 1, 3, 5, 6, 8]),
    st.sampled_from([0, 1, 2, 50_000, 50_001]) | st.integers(0, 3000),
    st.sampled_from([0, 0.001, 100]),
    st.sampled_from(
        [laspy.LazBackend.Lazrs, laspy.LazBackend.LazrsParallel, laspy.LazBackend.Laszip]
    ),
)
def test_a_whole_laz_is_never_thought_miscounted(folder, point_format, count, spread, backend):
    cloud = laspy.create(point_format=point_format, file_version="1.4")
    cloud.x, cloud.y, cloud.z = np.random.default_rng(count).random((3, count)) * spread
    cloud.write(folder / "a.laz", laz_backend=backend)
    assert sum(map(len, open_points(folder / "a.laz").chunks())) == count
