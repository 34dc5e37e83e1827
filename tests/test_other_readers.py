"""Outputs are read back, value for value, by programs that share no code with ucrg's writers."""

import csv
import json
import shutil
import subprocess

import laspy
import numpy as np
import pytest
from support import axes, plot, write_las, write_ply
from test_formats import rewrite, write_pcd
from test_las import DESCRIBED, described_in

from ucrg.io.base import Added
from ucrg.io.formats import CLOUD_SUFFIXES, open_points, write_cloud

needs_pdal = pytest.mark.skipif(not shutil.which("pdal"), reason="no pdal on the path")

LASZIP = laspy.LazBackend.Laszip
XYZ = plot(1).xyz[:50]
RGB = np.random.default_rng(0).integers(0, 256, (50, 3))
INTENSITY = np.linspace(0, 65535, 50).astype("u2")
TREES = np.arange(50, dtype="u4")


def pdal(path):
    """Each dimension by its name in lower case. PDAL must have nothing to complain of."""
    reader = {"filename": str(path)}
    if path.suffix in (".tsv", ".xyz", ".asc"):  # PDAL does not know these suffixes.
        reader["type"] = "readers.text"
    if path.suffix in (".las", ".laz"):  # Or else it ignores extra fields before LAS 1.4.
        reader["use_eb_vlr"] = True
    pipeline = json.dumps([reader, {"type": "writers.text", "filename": "STDOUT", "precision": 6}])
    result = subprocess.run(
        ["pdal", "pipeline", "--stdin"], input=pipeline, capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, result.stderr) == (0, "")
    names, *rows = csv.reader(result.stdout.splitlines())
    return dict(zip(map(str.lower, names), np.array(rows, float).T, strict=True))


def assert_holds(found, results=True, **expected):
    expected |= axes(XYZ) | ({"ucrg_class": 7, "ucrg_confidence": 0.4} if results else {})
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-5, err_msg=name)


def scan(path, version="1.4", point_format=7):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.global_encoding.wkt = point_format >= 6
    fields = {"intensity": INTENSITY, "treeID": TREES}
    if "red" in header.point_format.dimension_names:
        fields |= dict(zip(("red", "green", "blue"), RGB.T * 256, strict=True))
    return write_las(path, XYZ, header=header, **fields)


@needs_pdal
@pytest.mark.parametrize("suffix", CLOUD_SUFFIXES)
def test_pdal_reads_every_format_made_from_las(tmp_path, suffix):
    found = pdal(rewrite(scan(tmp_path / "a.las"), tmp_path / f"b{suffix}"))
    green = RGB[:, 1] * (1 if suffix in (".ply", ".pts") else 256)
    assert_holds(found, suffix != ".pts", intensity=INTENSITY, green=green)
    assert suffix == ".pts" or (found["treeid"] == TREES).all()


@needs_pdal
@pytest.mark.parametrize("suffix", [".las", ".laz", ".pcd", ".txt", ".pts"])
def test_pdal_reads_what_is_made_from_a_ply_with_odd_names(tmp_path, suffix):
    odd = {"Höhe (m)": TREES + 1, "p[0]": TREES + 2, "2nd": TREES + 3}
    found = pdal(rewrite(write_ply(tmp_path / "a.ply", axes(XYZ) | odd), tmp_path / f"b{suffix}"))
    assert_holds(found, suffix != ".pts")
    assert suffix == ".pts" or {1, 2, 3} <= {values[0] for values in found.values()}


@needs_pdal
@pytest.mark.parametrize(
    "form",
    [
        "ascii.ply",
        "binary_big_endian.ply",
        "ascii.pcd",
        "binary.pcd",
        "comma.csv",
        "quoted.csv",
        "space.txt",
        "space.pts",
    ],
)
def test_pdal_reads_a_copy_as_it_read_the_original(tmp_path, form):
    path, columns = tmp_path / form, axes(XYZ) | {"intensity": TREES.astype("f4")}
    if path.suffix in (".ply", ".pcd"):
        (write_ply if path.suffix == ".ply" else write_pcd)(path, columns, path.stem)
    else:
        gap = "," if path.suffix == ".csv" else " "
        names = [f'"{name}"' if path.stem == "quoted" else name for name in columns]
        header = "50" if path.suffix == ".pts" else gap.join(names)
        np.savetxt(path, np.column_stack([XYZ, TREES]), "%.3f", gap, header=header, comments="")
    before, after = pdal(path), pdal(rewrite(path, tmp_path / f"copy{path.suffix}"))
    assert all((after[name] == values).all() for name, values in before.items())
    assert path.suffix == ".pts" or (after["ucrg_class"] == 7).all()


@needs_pdal
def test_pdal_reads_the_scores_of_a_class_with_any_name(tmp_path):
    cloud = open_points(write_ply(tmp_path / "a.ply", axes(XYZ)))
    added = [Added("ucrg_p_Föhre-alt", fraction=True)]
    batches = [(cloud.head, {added[0].name: np.full(50, 0.25, "f4")})]
    write_cloud(tmp_path / "b.ply", cloud, "xyz", added, batches)
    assert_holds(pdal(tmp_path / "b.ply"), False, ucrg_p_fohre_alt=0.25)


@needs_pdal
@pytest.mark.parametrize(("version", "point_format"), [("1.2", 0), ("1.2", 3), ("1.4", 8)])
def test_pdal_reads_laz_of_each_generation(tmp_path, version, point_format):
    copy = rewrite(scan(tmp_path / "a.laz", version, point_format), tmp_path / "b.laz")
    assert_holds(pdal(copy), intensity=INTENSITY, treeid=TREES)


@needs_pdal
@pytest.mark.parametrize("form", ["two records", "an extended record"])
def test_pdal_reads_extra_fields_wherever_they_were_described(tmp_path, form):
    raw = bytearray(described_in(tmp_path / "a.las", *DESCRIBED[form]).read_bytes())
    raw[6] |= 16  # The flag for WKT, which PDAL expects of point format 6.
    (tmp_path / "a.las").write_bytes(raw)
    found = pdal(rewrite(tmp_path / "a.las", tmp_path / "b.laz"))
    assert_holds(found, amplitude=11, group=TREES, width=0.5)


@needs_pdal
def test_pdal_reads_the_laz_that_its_own_copc_becomes(tmp_path):
    copc = tmp_path / "a.copc.laz"
    command = ["pdal", "translate", scan(tmp_path / "a.las"), copc, "--writers.copc.extra_dims=all"]
    subprocess.run([*command, "--writers.copc.forward=scale,offset"], check=True, timeout=60)
    found = pdal(rewrite(copc, tmp_path / "a.laz"))
    order = np.argsort(found["treeid"])
    assert_holds({name: values[order] for name, values in found.items()}, intensity=INTENSITY)


@pytest.mark.parametrize("point_format", range(11))
def test_laszip_reads_every_byte_of_every_point_format(tmp_path, point_format):
    """PDAL has no point formats with waveforms."""
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.add_extra_dim(laspy.ExtraBytesParams("treeID", "u4"))
    count = 50_100 if point_format in (4, 9) else 2000  # LAZ starts afresh every 50,000 points.
    noise = np.random.default_rng(0).integers(0, 256, count * header.point_format.size, "u1")
    records = noise.view(header.point_format.dtype())
    cloud = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    if cloud.point_format.has_waveform_packet:  # Most packets follow on from the one before.
        cloud.wavepacket_size = np.full(count, 120)
        cloud.wavepacket_offset = np.cumsum(np.resize([120, 120, 0, 500, 2**33], count))
    cloud.write(tmp_path / "a.las")
    found = laspy.read(rewrite(tmp_path / "a.las", tmp_path / "b.laz"), laz_backend=LASZIP)
    for name in records.dtype.names:
        assert found.points.array[name].tobytes() == records[name].tobytes(), name
    assert (found.ucrg_class == 7).all() and np.allclose(found.ucrg_confidence, 0.4)


def test_laszip_reads_a_new_laz(tmp_path):
    path = write_ply(tmp_path / "a.ply", axes(XYZ) | {"treeID": TREES})
    assert_holds(laspy.read(rewrite(path, tmp_path / "b.laz"), laz_backend=LASZIP), treeID=TREES)
