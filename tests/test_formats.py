"""Every format reads, and comes back whole."""

import csv
import io

import laspy
import numpy as np
import pypcd4
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    CODES,
    SHARED,
    axes,
    command,
    edit,
    fused,
    needs_data,
    plot,
    write_las,
    write_ply,
    write_study,
)

import ucrg
from ucrg.align.scan import Scan
from ucrg.io.base import Added
from ucrg.io.colour import CHANNELS
from ucrg.io.formats import open_points, write_cloud
from ucrg.io.las.envelope import Envelope

MANIFEST = SHARED / "formats" / "manifest.csv"
FILES = list(csv.DictReader(MANIFEST.read_text().splitlines())) if MANIFEST.exists() else []
ADDED = [Added("ucrg_class"), Added("ucrg_confidence", fraction=True)]
QUERY = plot(1)


def rewrite(path, target, code=7):
    cloud = open_points(path)

    def values(n):
        return {"ucrg_class": np.full(n, code, "u1"), "ucrg_confidence": np.full(n, 0.4, "f4")}

    batches = ((chunk, values(len(chunk))) for chunk in cloud.chunks(700))
    write_cloud(target, cloud, cloud.axes or list(cloud.fields)[:3], ADDED, batches)
    return target


def table(path):
    file = open_points(path)
    return np.vstack([chunk.matrix(list(file.fields)) for chunk in file.chunks(5000)])


def records(path):
    """Each VLR and EVLR as bytes, but for those that describe compression, COPC or extra bytes."""
    raw = path.read_bytes()
    envelope = Envelope.read(io.BytesIO(raw))
    found = [(v.key, bytes(v)) for v in envelope.vlrs] + [
        (e.key, raw[e.start : e.stop]) for e in envelope.evlrs
    ]
    return [
        data
        for key, data in found
        if key[0] not in (b"copc", b"laszip encoded") and key != (b"LASF_Spec", 4)
    ]


def assert_las_is_whole(original, copy):
    before, after = laspy.read(original), laspy.read(copy)
    size = before.point_format.size
    raw = [cloud.points.array.view("u1").reshape(len(cloud), -1) for cloud in (before, after)]
    assert (raw[1][:, :size] == raw[0]).all() and raw[1].shape[1] == size + 2
    heads = original.read_bytes()[:227], copy.read_bytes()[:227]
    assert (
        heads[0][:96] == heads[1][:96] and heads[0][107:] == heads[1][107:]
    )  # Counts, scales, bounds.
    assert records(original) == records(copy) and not any(v.user_id == "copc" for v in after.vlrs)
    for name in {*before.point_format.extra_dimension_names} - {"ExtraBytes"}:
        assert (np.asarray(before[name]) == np.asarray(after[name])).all()


@needs_data
@pytest.mark.parametrize("row", FILES, ids=lambda row: row["file"])
def test_a_public_file_reads_and_comes_back_whole(row, tmp_path):
    path = SHARED / "formats" / row["file"]
    before = table(path)
    assert len(before) == open_points(path).count == int(row["points"])
    copy = rewrite(path, tmp_path / f"copy{path.suffix}")
    after = table(copy)
    np.testing.assert_array_equal(after[:, :-2], before)
    assert np.allclose(after[:, -2:], [7, 0.4])
    if path.suffix in (".las", ".laz"):
        assert_las_is_whole(path, copy)
        assert_las_is_whole(
            path, rewrite(path, tmp_path / ("other.laz" if path.suffix == ".las" else "other.las"))
        )
    if "" not in open_points(path).tables:  # Without a header, old results cannot be told apart.
        again = table(rewrite(copy, tmp_path / f"again{path.suffix}", code=9))
        np.testing.assert_array_equal(again[:, :-2], before)
        assert (again[:, -2] == 9).all()


@needs_data
@pytest.mark.parametrize("suffix", [".laz", ".ply", ".pcd", ".csv", ".txt"])
@pytest.mark.parametrize(
    "name",
    [
        "laspy/extra.laz",
        "pyntcloud/diamond.ply",
        "pdal/autzen-bmx-cc.txt",
        "pdal/utm17_space.pcd",
        "pdal/autzen.pts",
    ],
)
def test_conversion_loses_no_column(name, suffix, tmp_path):
    before = table(SHARED / "formats" / name)
    after = table(rewrite(SHARED / "formats" / name, tmp_path / f"converted{suffix}"))
    for field, column in zip(open_points(SHARED / "formats" / name).fields, before.T, strict=True):
        column = column * (256 if suffix == ".laz" != name[-4:] and field in CHANNELS else 1)
        assert (
            np.isclose(after, column[:, None], rtol=0, atol=1e-6, equal_nan=True).all(axis=0).any()
        )


@needs_data
def test_copc_comes_back_as_plain_laz(tmp_path):
    copy = rewrite(SHARED / "formats/laspy/simple.copc.laz", tmp_path / "plain.laz")
    assert b"copc" not in copy.read_bytes() and laspy.read(copy).header.parse_crs() is not None


@needs_data
def test_a_mesh_keeps_its_faces(tmp_path):
    for name, tail in (("pdal/mesh.ply", 16), ("pyntcloud/diamond.ply", 8 * 13)):
        path = SHARED / "formats" / name
        assert (
            rewrite(path, tmp_path / "mesh.ply").read_bytes()[-tail:] == path.read_bytes()[-tail:]
        )


@needs_data
def test_waveforms_stay_where_the_header_points(tmp_path):
    path = SHARED / "formats/laspy/simple1_3.las"
    tails = [
        p.read_bytes()[laspy.read(p).header.start_of_waveform_data_packet_record :]
        for p in (path, rewrite(path, tmp_path / "w.las"))
    ]
    assert tails[0] and tails[0] == tails[1]


@needs_data
@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("laspy/autzen.las", "foot"),
        ("laspy/test1_4.las", "us-survey-foot"),
        ("pdal/mvk-thin.las", "us-survey-foot"),
        ("pdal/epsg_4326.las", "degree"),
        ("laspy/simple1_4.las", "degree"),
        ("pdal/warsaw_small.las", "metre"),
    ],
)
def test_units_come_from_the_crs(name, unit):
    assert str(Scan.open(SHARED / "formats" / name).units) == unit


@needs_data
def test_a_file_without_coordinates_is_no_cloud():
    with pytest.raises(ucrg.UcrgError, match="can only be a source"):
        Scan.open(SHARED / "formats/pdal/sized_dims.ply")


def with_crs(epsg, extended=False):
    import pyproj

    header = laspy.LasHeader(version="1.4", point_format=6)
    header.add_crs(pyproj.CRS(epsg))
    if extended:
        header.evlrs = laspy.vlrs.vlrlist.VLRList([header.vlrs.pop(0)])
    return header


def test_a_cloud_in_feet_gets_the_same_labels_and_keeps_its_records(study, tmp_path):
    ucrg.run(study, tmp_path / "metres")
    header = with_crs(2263, extended=True)
    header.vlrs.append(laspy.VLR("vendor", 7, "private", b"\x01\x02\x00\xff"))
    cloud = write_las(
        tmp_path / "clouds/q1.laz", QUERY.xyz * 3937 / 1200, scale=1e-5, header=header
    )
    ucrg.run(study, tmp_path / "feet")
    assert (fused(tmp_path / "feet/q1.laz") == fused(tmp_path / "metres/q1.laz")).mean() > 0.999
    assert laspy.read(tmp_path / "feet/q1.laz").header.parse_crs().to_epsg() == 2263
    assert_las_is_whole(cloud, tmp_path / "feet/q1.laz")


@pytest.mark.parametrize("stated", [True, False])
def test_degrees_are_refused_only_where_distance_matters(study, out, tmp_path, stated):
    degrees = (QUERY.xyz - QUERY.xyz[0]) * (1e-5, 1e-5, 1) + (10, 60, 0)
    write_las(
        tmp_path / "clouds/q1.laz", degrees, scale=1e-7, header=with_crs(4326) if stated else None
    )
    assert "in degrees" in command("run", study, "-o", out).stderr and not (out / "q1.laz").exists()
    assert command("run", study, "-o", out, "--method", "tuned").exit_code == 0


@pytest.mark.parametrize("code", [2, 31, 32, 64, 254])
@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.4", 6)])
def test_a_code_is_written_exactly_or_refused_at_once(
    study, out, tmp_path, code, version, point_format
):
    write_las(tmp_path / "clouds/q1.laz", QUERY.xyz, version, point_format)
    edit(study, "ground = [2]", f"ground = [{code}, 2]")
    result = command(
        "run", study, "-o", out, "--method", "shared", "--classification", "--no-report"
    )
    if point_format == 3 and code > 31:
        assert "holds codes up to 31" in result.stderr and not (out / "q1.laz").exists()
    else:
        cloud = laspy.read(out / "q1.laz")
        assert (
            code in cloud.ucrg_class
            and (np.asarray(cloud.classification) == cloud.ucrg_class).all()
        )
        assert str(cloud.header.version) == version


def test_extra_fields_scaled_bytes_and_fine_scales_survive_a_copy(tmp_path):
    header = laspy.LasHeader(version="1.2", point_format=3)
    header.add_extra_dim(laspy.ExtraBytesParams("Amplitude", "u2", scales=[0.01], offsets=[0]))
    fields = {"Amplitude": np.linspace(0, 600, 50), "treeID": np.arange(50, dtype="u4") << 24}
    path = write_las(
        tmp_path / "old.laz", QUERY.xyz[:50] + 0.0003, scale=0.0001, header=header, **fields
    )
    assert_las_is_whole(path, rewrite(path, tmp_path / "new.laz"))


def test_long_class_names_stay_distinct_and_a_fused_file_can_be_fused_again(study, tmp_path):
    edit(study, "wood =", "w" * 39 + "1 =")
    edit(study, "foliage =", "w" * 39 + "2 =")
    ucrg.run(study, tmp_path / "one", "shared", scores=True)
    ucrg.run(study, tmp_path / "plain", "equal", scores=True)
    edit(study, "clouds/q*.laz", "one/q*.laz")
    ucrg.run(study, tmp_path / "two", "equal", scores=True)
    assert len(list(laspy.read(tmp_path / "two/q1.laz").point_format.extra_dimension_names)) == 6
    assert (tmp_path / "two/q1.laz").read_bytes() == (tmp_path / "plain/q1.laz").read_bytes()


@pytest.mark.parametrize("size", [1, 4, 8, 24])
def test_extra_bytes_without_a_description_are_kept(tmp_path, size):
    fields = {f"b{i}": np.arange(50, dtype="u1") + i for i in range(size)}
    path = write_las(tmp_path / "bare.las", QUERY.xyz[:50], **fields)
    path.write_bytes(path.read_bytes().replace(b"LASF_Spec", b"something"))
    assert_las_is_whole(path, rewrite(path, tmp_path / "new.las"))
    assert (fused(tmp_path / "new.las") == 7).all()


@pytest.mark.parametrize("change", [-300, +300])
def test_a_las_with_more_or_fewer_points_than_its_header_says_is_refused(tmp_path, change):
    raw = write_las(tmp_path / "cut.las", QUERY.xyz[:50]).read_bytes()
    (tmp_path / "cut.las").write_bytes((raw + raw[-300:])[: len(raw) + change])
    with pytest.raises(
        ucrg.UcrgError, match=f"promises 50 points, but the file holds {50 + change // 30}"
    ):
        open_points(tmp_path / "cut.las")


@pytest.mark.parametrize("suffix", ["ply", "pcd", "csv", "txt", "las"])
def test_the_whole_job_in_another_format(study, tmp_path, suffix):
    first = ucrg.run(study, tmp_path / "clouds2", "tuned", format=suffix, report=False)
    edit(study, "clouds/q*.laz", f"clouds2/q*.{suffix}")
    second = ucrg.run(study, tmp_path / "out", "tuned", classification=True, report=False)
    assert second.scores.fusion.miou == first.scores.fusion.miou
    file = open_points(tmp_path / f"out/q1.{suffix}")
    assert (file.head.column("classification") == file.head.column("ucrg_class")).all()


def test_points_without_coordinates_still_get_a_class(study, out, tmp_path):
    xyz = QUERY.xyz.copy()
    xyz[::7] = np.nan
    write_ply(tmp_path / "clouds/q1.ply", axes(xyz))
    ucrg.run(write_study(tmp_path, '"clouds/q1.ply"'), out)
    best = max((q.argmax(axis=1) == QUERY.labels)[::7].mean() for q in QUERY.scores.values())
    assert (table(out / "q1.ply")[::7, 3] == CODES[QUERY.labels[::7]]).mean() > best + 0.05


CLEAN = "x,y,z,label\n1.5,2.25,-3,2\n4,5.5,6e1,3\n7,8,9.125,4\n"
SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "runs of spaces": "  " + CLEAN.replace(",", " \t  ").replace("\n", " \n  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "windows": "\ufeff" + CLEAN.upper().replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title and empty rows": "Plot 7, scanned 2024\n\n"
    + CLEAN.replace("2\n", "2\n,,,\n\n")
    + "\n\n",
    "no last line end": CLEAN.strip(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "cloudcompare": "//" + CLEAN.replace("label\n", "label\n3\n").replace(",", " "),
    "units in the header": CLEAN.replace("x,y,z", "X (m),Y (m),Z (m)"),
    "no header": "\ufeff" + CLEAN.split("\n", 1)[1],
    "a column of words": CLEAN.replace("\n", ',"Picea, abies"\n'),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it(tmp_path, form):
    (path := tmp_path / "saved.csv").write_bytes(SAVED_AS[form].encode())
    expected = [[1.5, 2.25, -3, 2], [4, 5.5, 60, 3], [7, 8, 9.125, 4]]
    assert table(path).tolist() == expected and Scan.open(path).file.count == 3
    copy = rewrite(path, tmp_path / "copy.csv")
    assert table(copy).tolist() == [[*row, 7, 0.4] for row in expected]
    if form != "no header":
        assert table(rewrite(copy, tmp_path / "again.csv", 9)).tolist() == [
            [*row, 9, 0.4] for row in expected
        ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("5.5", "five").encode(), "data row 2 .* has 'five' in column 'y'"),
        (CLEAN.replace("2.25", "?").encode(), "data row 1 .* has '\\?' in column 'y'"),
        (CLEAN.replace(",6e1", "").encode(), "data row 2 .* has 3 values, expected 4"),
        (b"1,2,3\n" + b"1,2,3,4,5,6,7\n" * 3, "data row 1 .* has 3 values, expected 7"),
        (b"x,y,z\n1,5,2,5,3,5\n", "commas mark both decimals and columns"),
        (CLEAN.replace("1.5", "about 1.5").encode(), "data row 1 .* in column 'x'"),
        (CLEAN.replace("\n4,", "\n#VALUE!,").encode(), "data row 2 .* in column 'x'"),
        (b"x;y;z\n1.234,5;2;3\n", "thousands separator"),
        (b"4\n1 2 3\n4 5 6\n", "promises 4 points"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (b"", "no rows of numbers"),
    ],
)
def test_bad_text_is_explained(tmp_path, content, message):
    (tmp_path / "bad.txt").write_bytes(content)
    with pytest.raises(ucrg.UcrgError, match=message):
        assert open_points(tmp_path / "bad.txt").count == len(table(tmp_path / "bad.txt"))


@pytest.mark.parametrize("header", ["", "x,y,z,a,b,c,d\n"])
@pytest.mark.parametrize("gap", ["", "NA", "#N/A"])
@pytest.mark.parametrize("position", [0, 1])
def test_a_row_with_missing_values_is_a_point(tmp_path, header, gap, position):
    rows, expected = ["4,5,6,7,8,9,0\n"], [[4, 5, 6, 7, 8, 9, 0]]
    rows.insert(position, "1,2,3" + f",{gap}" * 4 + "\n")
    expected.insert(position, [1, 2, 3, *[np.nan] * 4])
    (tmp_path / "a.csv").write_text(header + "".join(rows))
    np.testing.assert_array_equal(table(tmp_path / "a.csv"), expected)
    np.testing.assert_array_equal(
        table(rewrite(tmp_path / "a.csv", tmp_path / "b.csv"))[:, :7], expected
    )


@pytest.mark.parametrize(("row", "values"), [("2,", [2, np.nan]), ("NA,NA", [np.nan, np.nan])])
def test_a_sources_first_row_may_lack_values(tmp_path, row, values):
    (tmp_path / "a.csv").write_text(f"label,confidence\n{row}\n3,0.5\n4,0.5\n")
    np.testing.assert_array_equal(table(tmp_path / "a.csv"), [values, [3, 0.5], [4, 0.5]])


def test_text_rows_survive_the_edges_of_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("ucrg.io.text.lines._BLOCK", 1000)
    np.savetxt(tmp_path / "long.xyz", QUERY.xyz, "%.3f")
    assert (
        table(rewrite(tmp_path / "long.xyz", tmp_path / "c.xyz"))[:, :3]
        == np.loadtxt(tmp_path / "long.xyz")
    ).all()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", "u1"])
def test_numpy_files_of_any_layout(tmp_path, dtype, order):
    values = np.asarray(np.random.default_rng(0).random((6000, 3)) * 200, dtype, order)
    np.save(tmp_path / "a.npy", values)
    np.savez_compressed(tmp_path / "a.npz", probs=values, crs="text", shift=np.zeros(3))
    for name in ("a.npy", "a.npz"):
        file = open_points(tmp_path / name)
        assert (table(file.path) == values).all()
        assert (file.head.matrix(list(file.fields), np.float32) == values.astype("f4")).all()


@pytest.mark.parametrize("suffix", [".las", ".laz", ".ply", ".pcd"])
@pytest.mark.parametrize("padding", [b"\0" * 32 * 33, b"\xff" * 97, b" " * 64 + b"\r\n"])
def test_padding_after_the_points_is_no_damage(tmp_path, suffix, padding):
    np.savetxt(tmp_path / "a.txt", QUERY.xyz[:50], "%.3f")
    path = rewrite(tmp_path / "a.txt", tmp_path / f"a{suffix}")
    expected = table(path)
    path.write_bytes(path.read_bytes() + padding)
    np.testing.assert_array_equal(table(path), expected)
    np.testing.assert_array_equal(table(rewrite(path, tmp_path / f"b{suffix}")), expected)


def write_pcd(path, columns, encoding="binary"):
    numbered = [f"f{i}" for i in range(len(columns))]
    types = [values.dtype for values in columns.values()]
    cloud = pypcd4.PointCloud.from_points(list(columns.values()), numbered, types)
    cloud.save(path, pypcd4.Encoding(encoding))
    names = " ".join(columns).encode()
    path.write_bytes(path.read_bytes().replace(" ".join(numbered).encode(), names, 1))
    return path


@pytest.mark.parametrize("count", [0, 49])
def test_a_pcd_with_more_points_than_its_header_says_is_refused(tmp_path, count):
    path = write_pcd(tmp_path / "a.pcd", axes(QUERY.xyz[:50]))
    path.write_bytes(path.read_bytes().replace(b"POINTS 50", b"POINTS %d" % count))
    with pytest.raises(ucrg.UcrgError, match=f"promises {count} points, but the file holds 50"):
        open_points(path)


@pytest.mark.parametrize("form", ["ply", "ascii", "binary", "binary_compressed"])
def test_odd_and_repeated_names_lose_no_field_of_a_ply_or_pcd(tmp_path, form):
    values = np.arange(500, dtype="f4") // 100
    columns = {"x": values, "y": values, "z": values, "h(m)": values + 1, "Hohe": values + 2}
    columns |= {"treeID": values + 3, "treeIE": values + 4}
    if form == "ply":
        path = write_ply(tmp_path / "a.ply", columns)
    else:
        path = write_pcd(tmp_path / "a.pcd", columns, form)
    path.write_bytes(path.read_bytes().replace(b"treeIE", b"treeID").replace(b"Hohe", b"H\xf6he"))
    copy = rewrite(path, tmp_path / f"b{path.suffix}")
    assert list(open_points(copy).fields)[3:7] == ["h(m)", "H\ufffdhe", "treeID", "treeID_2"]
    assert (table(copy)[:, :7] == np.column_stack(list(columns.values()))).all()


ENCODINGS = st.sampled_from(["ascii", "binary_little_endian", "binary_big_endian"])


@pytest.fixture(scope="module")
def ply(tmp_path_factory):
    return tmp_path_factory.mktemp("ply") / "a.ply"


@given(
    ENCODINGS,
    st.lists(
        st.sampled_from(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"]),
        min_size=1,
        max_size=6,
    ),
    st.integers(1, 40),
)
def test_any_ply_round_trips(ply, encoding, types, count):
    columns = {f"c{i}": (np.arange(count) + i).astype(t) for i, t in enumerate(types)}
    assert (
        table(write_ply(ply, columns, encoding)) == np.column_stack(list(columns.values()))
    ).all()


@given(
    ENCODINGS,
    st.integers(0, 120),
    st.integers(0, 12),
    st.binary(max_size=8) | st.sampled_from([b"\n", b" list ", b"-1"]),
)
def test_a_damaged_ply_header_is_read_or_refused(ply, encoding, at, removed, inserted):
    raw = write_ply(ply, axes(QUERY.xyz[:20]), encoding).read_bytes()
    ply.write_bytes(raw[:at] + inserted + raw[at + removed :])
    try:
        assert (
            sum(
                len(chunk.matrix(list(file.fields)))
                for file in [open_points(ply)]
                for chunk in file.chunks()
            )
            == open_points(ply).count
        )
    except ucrg.UcrgError as error:
        assert str(ply) in str(error)


@given(ENCODINGS, st.integers(1, 10**30).filter(lambda count: count != 20))
def test_a_ply_count_that_the_file_cannot_hold_is_refused(ply, encoding, count):
    raw = write_ply(ply, axes(QUERY.xyz[:20]), encoding).read_bytes()
    ply.write_bytes(raw.replace(b"vertex 20", b"vertex %d" % count))
    with pytest.raises(ucrg.UcrgError, match=r"promises|not a PLY"):
        table(ply) if count < 1000 else open_points(ply)  # A wild count, from the header alone.
