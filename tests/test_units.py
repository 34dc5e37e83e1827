"""Point spacing, units and the up axis: wrong ones are mended or refused, and right ones pass."""

import struct
from functools import cache

import laspy
import numpy as np
import pytest
from support import (
    SHARED,
    UTM,
    axes,
    command,
    fused,
    needs_data,
    plot,
    write_las,
    write_ply,
    write_study,
)

import ucrg
from ucrg.align.scan import Scan
from ucrg.core.axes import UP_AXES, turned
from ucrg.geometry.spacing import spacing_of
from ucrg.io.units import DEGREES, UNREADABLE, Units, geokeys, units_of_geokeys, units_of_records
from ucrg.sources.simulation import simulate
from ucrg.study.schema import CloudsTable

US_FOOT, SIDES = 1200 / 3937, ("y", "-y", "x", "-x")
FOOT = 'UNIT["US survey foot",0.304800609601219]'
GRID = (
    'PROJCS["Grid",GEOGCS["NAD83",DATUM["NAD83",SPHEROID["GRS 1980",6378137,298.257222101]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],'
    f'PARAMETER["central_meridian",-93],{FOOT}]'
)
HEIGHTS = 'VERT_CS["NAVD88",VERT_DATUM["NAVD88",2005],UNIT["metre",1]]'
QUERY = plot(1).xyz - UTM


@cache
def stand(view="ground", side=14.0, points=20_000):
    return simulate(3, view, side, points).xyz


def uniform(size, count):
    return np.random.default_rng(0).random((count, 3)) * size


def jittered(xyz, spread):
    return xyz + np.random.default_rng(1).normal(0, spread, xyz.shape)


def tree():
    crown = jittered(np.tile([0.0, 0, 15], (8000, 1)), 1.6)
    return np.vstack([uniform([0.3, 0.3, 15], 2000), crown])


def hills(side, relief, canopy, count=30_000):
    xyz = uniform([side, side, canopy], count)
    xyz[::3, 2] = 0
    xyz[:, 2] += relief / 4 * np.sin(xyz[:, :2] / side * 5).sum(axis=1)
    return xyz


def sloped(xyz, degrees):
    return xyz + np.outer(xyz[:, 1] * np.tan(np.radians(degrees)), [0, 0, 1])


def laid(xyz, up):
    """As a file whose axis `up` points up would hold them."""
    return xyz @ turned(np.eye(3), up).T


@pytest.fixture
def refusal(tmp_path):
    """Why a file with these points is refused where distances matter; empty if it is not."""

    def reason(xyz, voxel=None, **keys):
        path = write_ply(tmp_path / "cloud.ply", axes(xyz))
        try:
            Scan.open(path, CloudsTable.checked(**keys).units).require_metric("it", voxel=voxel)
        except ucrg.UcrgError as error:
            return str(error)
        return ""

    return reason


def repeated_patch(xyz):
    return np.flatnonzero(np.linalg.norm(xyz - xyz[0], axis=1) < 1).repeat(600)


UNEVEN = {
    "all twice": lambda xyz: (np.arange(len(xyz)), 0),
    "all 30 times": lambda xyz: (np.arange(len(xyz)).repeat(29), 0),
    "half 8 times": lambda xyz: (np.arange(len(xyz) // 2).repeat(7), 0),
    "6 times, a millimetre apart": lambda xyz: (np.arange(len(xyz)).repeat(5), 0.001),
    "a dense patch": lambda xyz: (repeated_patch(xyz), 0.05),
}


@pytest.mark.parametrize("fault", UNEVEN)
def test_duplicates_and_dense_patches_do_not_set_autos_scales(fault):
    made = plot(0)
    extra, spread = UNEVEN[fault](made.xyz)
    rows = np.append(np.arange(len(made.xyz)), extra)
    xyz = np.vstack([made.xyz, jittered(made.xyz[extra], spread)])
    clean = ucrg.fit(made.scores, made.labels, xyz=made.xyz).fusion.fuser.scales
    scores = {name: q[rows] for name, q in made.scores.items()}
    found = ucrg.fit(scores, made.labels[rows], xyz=xyz).fusion.fuser.scales
    assert found.voxel == pytest.approx(clean.voxel, rel=0.2)


def test_a_dense_patch_does_not_outvote_the_rest_of_a_plot():
    made = plot(0)
    extra = repeated_patch(made.xyz)
    xyz = np.vstack([made.xyz, jittered(made.xyz[extra], 0.05)])
    wrong = np.eye(4)[(made.labels[extra] + 1) % 4]
    scores = {name: np.vstack([q, wrong]) for name, q in made.scores.items()}
    found = ucrg.fit(scores, np.append(made.labels, made.labels[extra]), xyz=xyz)
    clean = ucrg.fit(made.scores, made.labels, xyz=made.xyz)
    assert found.reliability == pytest.approx(clean.reliability, abs=0.05)


def test_spacing_of_an_even_cloud_is_the_median_distance_to_the_fourth_neighbour():
    xyz = uniform([30, 30, 0.1], 2000)
    naive = np.median(np.sort(np.linalg.norm(xyz[:, None] - xyz, axis=2))[:, 4])
    assert spacing_of([xyz]) == pytest.approx(naive, rel=0.05)


def test_one_dense_plot_or_scattered_noise_does_not_set_the_spacing():
    sparse, dense = stand(points=3000), stand(points=60_000)
    assert spacing_of([sparse, dense, sparse]) == spacing_of([sparse])
    noisy = np.vstack([dense, uniform(300, 600)])
    assert spacing_of([noisy]) == pytest.approx(spacing_of([dense]), rel=0.1)


@pytest.mark.parametrize("xyz", [np.empty((0, 3)), np.ones((50, 3)), np.full((9, 3), np.nan)])
def test_spacing_is_a_metre_where_there_is_none(xyz):
    assert spacing_of([xyz]) == 1


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        *(({3072: 2263, 4096: code}, Units(US_FOOT, US_FOOT)) for code in (5011, 5014, 5105, 5106)),
        ({3072: 2263, 4096: 5105, 4099: 9001}, Units(US_FOOT, 1)),
        ({3072: 2263, 4096: 5703}, Units(US_FOOT, 1)),
        ({1024: 1, 2048: 4269, 3075: 1, 3076: 9002}, Units(0.3048, 0.3048)),
        ({1024: 1, 2048: 4269}, None),
        ({2048: 4269, 3075: 1}, None),
        ({3072: 32767, 3076: 9005}, Units(0.3047972654, 0.3047972654)),
        ({3072: 32767, 3076: 32767, 3077: 0.5}, Units(0.5, 0.5)),
        ({3072: 32767, 3076: 32767}, UNREADABLE),
        ({1024: 1, 3072: 32767}, None),
        ({1024: 1, 3072: 0}, None),
        ({1024: 1, 3072: 12}, UNREADABLE),
        ({2048: 4326}, DEGREES),
    ],
)
def test_units_are_read_from_geotiff_keys(keys, expected):
    found = units_of_geokeys(keys)
    assert str(found) == str(expected)
    assert expected is None or found.scale == pytest.approx(expected.scale)


def test_a_geotiff_key_may_point_into_the_record_of_doubles():
    directory = struct.pack("<12H", 1, 1, 0, 2, 3076, 0, 1, 32767, 3077, 34736, 1, 1)
    assert geokeys(directory, struct.pack("<2d", 9, 0.5)) == {3076: 32767, 3077: 0.5}


@pytest.mark.parametrize(
    ("wkt", "scale"),
    [
        (f'COMPD_CS["Both",{GRID}],{HEIGHTS}]', (US_FOOT, US_FOOT, 1)),
        (GRID[:-1], (US_FOOT,) * 3),
        ('LOCAL_CS["Site",UNIT["millimetre",0.001]]', (0.001,) * 3),
    ],
)
def test_an_unambiguous_unit_is_read_from_imperfect_wkt(wkt, scale):
    assert units_of_records(wkt, {}, prefers_wkt=True).scale == pytest.approx(scale)


@pytest.mark.parametrize("wkt", [GRID[:150], GRID[:-12], f'COMPD_CS["Both",{GRID},VERT', "Grid 7"])
def test_wkt_that_hides_its_unit_is_unreadable_unless_keys_tell(wkt):
    assert units_of_records(wkt, {}, prefers_wkt=True) == UNREADABLE
    assert units_of_records(wkt, {3076: 9001}, prefers_wkt=True) == Units()


@pytest.mark.parametrize("wkt", ["", "''", "unknown", 'LOCAL_CS["Site"]', 'LOCAL_CS["Site"'])
def test_placeholders_and_local_systems_mean_metres(wkt):
    assert units_of_records(wkt, {}, prefers_wkt=True) in (None, Units())


def with_wkt(wkt):
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.global_encoding.wkt = True
    header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt.encode()))
    return header


@pytest.mark.parametrize(
    ("xyz", "wkt", "complaint", "key"),
    [
        (QUERY / US_FOOT, GRID[:150], "cannot be parsed", 'unit = { "q1.*" = "US survey feet" }'),
        (QUERY * 1000, "", '"q1.laz" = "millimetre"', 'unit = { "q1.laz" = "mm" }'),
        (QUERY * 100, "", '"q1.laz" = "centimetre"', 'unit = { "clouds/q1*" = "centimeters" }'),
        (QUERY * 1000, "EPSG:32632", "millimetre", 'unit = { "q1.laz" = "millimetres" }'),
        (laid(QUERY, "y"), "", "its y axis looks like up", 'up = { "q1.laz" = "y" }'),
    ],
    ids=["broken CRS", "millimetres", "centimetres", "wrong CRS", "on its side"],
)
def test_the_remedy_in_a_refusal_gives_the_right_labels(study, tmp_path, xyz, wkt, complaint, key):
    cloud = write_las(tmp_path / "clouds/q1.laz", QUERY, scale=1e-4)
    ucrg.run(study, tmp_path / "clean")
    write_las(cloud, xyz, scale=1e-4, header=with_wkt(wkt))
    refused = command("run", study, "-o", tmp_path / "refused")
    assert refused.exit_code == 1 and complaint in " ".join(refused.stderr.split())
    assert command("run", study, "-o", tmp_path / "gate", "--method", "tuned").exit_code == 0
    ucrg.run(write_study(tmp_path, clouds=key), tmp_path / "out")
    assert (fused(tmp_path / "out/q1.laz") == fused(tmp_path / "clean/q1.laz")).mean() > 0.995
    assert (laspy.read(tmp_path / "out/q1.laz").xyz == laspy.read(cloud).xyz).all()


def test_a_shuffled_source_follows_its_clouds_unit_and_axis(study, tmp_path):
    made, order = plot(1), np.random.default_rng(0).permutation(len(QUERY))
    ucrg.run(study, tmp_path / "clean", method="tuned")
    xyz = laid(QUERY, "-x") * 1000
    write_las(tmp_path / "clouds/q1.laz", xyz)
    np.savetxt(tmp_path / "a.txt", np.hstack([xyz, made.scores["a"]])[order])
    sources = '[sources.a]\npath = "a/{name}.npy"\nfiles = { "clouds/q1.laz" = "a.txt" }\n'
    sources += '[sources.b]\npath = "b/{name}.npy"\n'
    keys = 'unit = { "q1.laz" = "mm" }\nup = { "q1.laz" = "-x" }'
    ucrg.run(write_study(tmp_path, clouds=keys, sources=sources), tmp_path / "out", method="tuned")
    assert (fused(tmp_path / "out/q1.laz") == fused(tmp_path / "clean/q1.laz")).all()


@pytest.mark.parametrize(("key", "word"), [("unit", "inch"), ("up", "w"), ("unit", {"*": "yd"})])
def test_unknown_units_and_axes_are_refused(key, word):
    with pytest.raises(ucrg.UcrgError, match=f"{key}: there is no"):
        CloudsTable.checked(**{key: word})


@pytest.mark.parametrize("up", UP_AXES)
def test_turning_is_a_rotation_that_puts_the_axis_on_z(up):
    rotation = turned(np.eye(3), up)
    assert np.linalg.det(rotation) == pytest.approx(1)
    assert rotation["xyz".index(up[-1]), 2] == (-1 if "-" in up else 1)


@pytest.mark.parametrize("up", SIDES)
@pytest.mark.parametrize("make", [stand, tree, lambda: hills(1000, 150, 30)])
def test_a_cloud_on_its_side_is_named_with_its_axis(refusal, make, up):
    xyz = laid(make(), up)
    assert f"its {up} axis looks like up" in refusal(xyz)
    assert refusal(xyz, up=up) == ""


def test_stating_z_or_metres_overrides_the_checks(refusal):
    assert refusal(laid(stand(), "y"), up="z") == ""
    assert refusal(stand() * 1000, unit="metre") == ""
    assert refusal(stand(), unit={"cloud.ply": "mm"}) == ""


@pytest.mark.parametrize("unit", ["mm", "cm", "km"])
def test_a_unit_that_distorts_a_cloud_in_metres_is_refused(refusal, unit):
    assert '"cloud.ply" = "metre"' in refusal(stand(), unit=unit)


def test_kilometres_are_refused(refusal):
    assert "kilometre" in refusal(stand() / 1000).split("as in")[1]
    assert "state its unit" in refusal(hills(1000, 20, 30, 90_000) / 1000, voxel=1.0)


def test_a_model_that_was_fitted_on_millimetres_refuses_metres(refusal):
    assert "state its unit" in refusal(stand(), voxel=2 * spacing_of([stand() * 1000]))


def street():
    facade = uniform([60, 0.02, 20], 20_000)
    return np.vstack([facade, facade[::4] + np.array([0, 12, 0]), uniform([60, 12, 0.02], 6000)])


ORDINARY = {
    "ten times larger": lambda: stand() * 10,
    "ten times smaller": lambda: stand() / 10,
    "one in a hundred": lambda: stand()[::100],
    "a slope of 55 degrees": lambda: sloped(stand("air", 30), 55),
    "a bare slope": lambda: sloped(uniform([40, 40, 0.1], 9000), 55),
    "a transect": lambda: stand("air", 30)[stand("air", 30)[:, 0] < 1],
    "a sliver": lambda: stand()[stand()[:, 1] < 0.3],
    "a street": street,
    "a cube": lambda: uniform(20, 9000),
    "a tree": tree,
    "mountains": lambda: hills(5000, 2500, 40),
    "noise in the sky": lambda: np.vstack([stand("air", 30), uniform([30, 30, 2000], 600)]),
    "a cloud in the sky": lambda: np.vstack(
        [hills(300, 9, 30), uniform(300, 3000) / [1, 1, 9] + [0, 0, 900]]
    ),
    "a stray point": lambda: np.vstack([stand(), [1e6, 1e6, 1e5]]),
    "a few points": lambda: uniform(0.01, 12),
    "one position": lambda: np.ones((2000, 3)),
    "a line": lambda: uniform([50, 0, 0], 2000),
    "no positions": lambda: np.full((500, 3), np.nan),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_clouds_pass(refusal, name):
    assert refusal(ORDINARY[name]()) == ""


@pytest.mark.parametrize("axis", range(3))
def test_the_order_of_a_large_files_rows_does_not_matter(refusal, axis):
    xyz = np.vstack([jittered(stand("air", 30), 0.05)] * 40)
    xyz = xyz[np.argsort(xyz[:, axis])]
    assert refusal(xyz) == ""
    assert "its y axis" in refusal(laid(xyz, "y"))
    assert "state its unit" in refusal(xyz * 1000)


def test_arrays_are_checked_as_files_are():
    made = plot(1)
    model = ucrg.fit(made.scores, made.labels, xyz=QUERY)
    for xyz, complaint in ((QUERY * 1000, "another unit"), (laid(QUERY, "x"), "on its side")):
        with pytest.raises(ucrg.UcrgError, match=complaint):
            model.predict(made.scores, xyz)
        with pytest.raises(ucrg.UcrgError, match=complaint):
            ucrg.fit(made.scores, made.labels, xyz=xyz)


@needs_data
def test_real_clouds_pass_whole_thinned_halved_and_sorted(refusal):
    for path in sorted(SHARED.glob("*pools/*/clouds/*.laz")):
        xyz = laspy.read(path).xyz
        half = xyz[xyz[:, 0] < np.median(xyz[:, 0])]
        for variant in (xyz, xyz[::100], half, xyz[np.argsort(-xyz[:, 2])]):
            assert refusal(variant) == "", path.name
        assert "its y axis" in refusal(laid(xyz, "y")), path.name
        assert "state its unit" in refusal(xyz * 100), path.name


@needs_data
def test_public_files_pass_unless_they_are_in_degrees():
    for path in sorted(SHARED.glob("formats/*/*")):
        if "sized_dims" not in path.name and not (scan := Scan.open(path)).units.degrees:
            scan.require_metric("it")
            assert not scan.units.unreadable
