"""Matching points, completing classes, and catching wrong mappings."""

import re

import numpy as np
import pytest
from support import (
    CODES,
    UTM,
    axes,
    command,
    edit,
    fused,
    needs_data,
    noisy_scores,
    plot,
    real_pool,
    write_las,
    write_ply,
    write_study,
)

import ucrg
from ucrg.align.completion import complete
from ucrg.align.opening import infer_readings
from ucrg.align.reader import CloudReader
from ucrg.geometry.voxels import thin
from ucrg.study.study import Study

CAL, QUERY = plot(0), plot(1)
RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["in memory", "on disk"])
def _held(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr("ucrg.align.matching.matchers.MOST_IN_MEMORY", 0)
        monkeypatch.setattr("ucrg.align.matching.on_disk.REGION_POINTS", 700)


held_either_way = pytest.mark.usefixtures("_held")


def matched(folder, cloud, source, keys="", dtype="f8", size=500_000):
    """The source row that each cloud point takes, or -1; and how they were matched."""
    path = write_las(folder / "clouds/cal.laz", cloud)
    rows = np.arange(len(source))
    write_ply(
        folder / "s.ply",
        axes(source, dtype)
        | {"p0": rows + 1.0, "p1": 0.0 * rows, "p2": 0.0 * rows, "p3": 0.0 * rows},
    )
    study = Study.open(write_study(folder, "", sources=f'[sources.s]\npath = "s.ply"\n{keys}'))
    aligned = CloudReader(cloud := study.cloud(path), infer_readings([cloud])).aligned
    taken = np.concatenate([points.scores[0][:, 0] for _, points in aligned.batches(size)])
    return np.nan_to_num(taken).astype(int) - 1, aligned.alignments["s"].matching


def test_float32_at_utm_size_is_matched_by_row(tmp_path):
    xyz = np.random.default_rng(0).random((1000, 3)) * 2 + UTM
    rows, matching = matched(tmp_path, xyz, xyz, dtype="f4")
    assert matching.by == "verified row" and (rows == np.arange(1000)).all()


@pytest.mark.parametrize("size", [500_000, 613])
@held_either_way
def test_equal_counts_prove_nothing(tmp_path, size, monkeypatch):
    monkeypatch.setattr("ucrg.io.base.HEAD", 1000)
    order = np.arange(len(CAL.xyz))
    order[3000:] = order[:2999:-1]  # In order for as long as a first look lasts.
    rows, matching = matched(tmp_path, CAL.xyz, CAL.xyz[order], size=size)
    assert matching.by == "nearest point" and (order[rows] == np.arange(len(order))).all()


@held_either_way
def test_close_neighbours_that_swapped_rows_are_not_taken_for_rounding(tmp_path):
    xyz = np.repeat(CAL.xyz[:500], 2, axis=0) + np.tile([[0, 0, 0], [0, 0.02, 0]], (500, 1))
    rows, _ = matched(tmp_path, xyz, xyz[np.arange(1000) ^ 1])
    assert (rows == np.arange(1000) ^ 1).all()


@held_either_way
def test_voxel_centres_cover_their_points_and_no_others(tmp_path):
    xyz = np.random.default_rng(0).random((1000, 3)) * 7 + UTM
    corner = (xyz - UTM < 4).all(axis=1)
    centres = np.unique(np.floor(xyz[~corner]), axis=0) + 0.5
    rows, _ = matched(tmp_path, xyz, centres)
    assert (centres[rows[~corner]] == np.floor(xyz[~corner]) + 0.5).mean() > 0.998
    assert (rows[(xyz - UTM < 2.5).all(axis=1)] == -1).all()


def clouds(origin):
    if origin == "simulated":
        return CAL.xyz, QUERY.xyz
    return [own.points.xyz for own in real_pool(origin)[1].values()][:2]


ORIGINS = ["simulated", *(pytest.param(name, marks=needs_data) for name in ("lidarhd", "leafwood"))]
THINNINGS = {
    "shuffled": lambda xyz: np.random.default_rng(0).permutation(xyz),
    "a tenth": lambda xyz: xyz[np.random.default_rng(0).random(len(xyz)) < 0.1],
    "cropped": lambda xyz: xyz[xyz[:, 0] < np.quantile(xyz[:, 0], 0.6)],
    "barycentres": lambda xyz: thin(xyz, np.ptp(xyz, axis=0).max() / 60).xyz,
    "voxel centres": lambda xyz: (
        (thin(xyz, size := np.ptp(xyz, axis=0).max() / 60).keys + 0.5) * size
    ),
}


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("thinning", THINNINGS)
def test_a_centred_export_is_matched_like_one_left_in_place(tmp_path, origin, thinning):
    xyz = clouds(origin)[0]
    source = THINNINGS[thinning](xyz)
    expected, in_place = matched(tmp_path, xyz, source)
    assert in_place.shift is None and (expected >= 0).mean() > (
        0.6 if thinning == "cropped" else 0.98
    )
    rows, matching = matched(tmp_path, xyz, source - source.mean(axis=0), dtype="f4")
    exact = "centres" not in thinning
    assert matching.shift == pytest.approx(
        source.mean(axis=0), abs=0.002 if exact else matching.reach / 8, rel=0
    )
    assert (rows == expected).mean() > (0.995 if exact else 0.8)


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("placed", ["where it is", "on top", "on top, thinned", "on top, as many"])
def test_a_source_from_another_plot_is_refused(tmp_path, origin, placed):
    xyz, other = clouds(origin)
    if placed != "where it is":
        other = other - other.min(axis=0) + xyz.min(axis=0)
    count = min(len(xyz), len(other)) if "many" in placed else None
    with pytest.raises(ucrg.UcrgError, match="another plot"):
        matched(tmp_path, xyz[:count], other[: count : 5 if "thinned" in placed else 1])


@held_either_way
def test_a_cloud_thinner_than_its_source(tmp_path):
    rows, _ = matched(tmp_path, CAL.xyz[::9], CAL.xyz)
    assert (rows == np.arange(0, len(CAL.xyz), 9)).all()


@pytest.mark.parametrize(
    "keys", ["offset = [600000, 6600000, 100]", 'offset = "{name}_offsets.npy"']
)
@held_either_way
def test_a_stated_offset_is_used_and_verified(tmp_path, keys):
    np.save(tmp_path / "cal_offsets.npy", UTM)
    assert matched(tmp_path, CAL.xyz, CAL.xyz[::2] - UTM, keys)[1].shift == tuple(UTM)
    with pytest.raises(ucrg.UcrgError, match="does not match"):
        matched(tmp_path, CAL.xyz, CAL.xyz - UTM + (0, 50, 0), keys)


@held_either_way
def test_no_point_is_matched_beyond_a_stated_reach(tmp_path):
    rows, _ = matched(tmp_path, CAL.xyz, CAL.xyz[::2], "max_distance = 0.002")
    assert (rows[::2] >= 0).all() and (rows[1::2] == -1).all()


FINE = [(0,), (1,), (2,)]


@pytest.mark.parametrize("size", [500_000, 613])
def test_a_large_source_is_matched_in_regions_as_it_is_whole(tmp_path, monkeypatch, size):
    """It is thinned and shuffled, with duplicates, gaps and a point that has no position."""
    rng = np.random.default_rng(0)
    source = np.vstack([rng.choice(CAL.xyz, 3000) + rng.normal(0, 1e-4, 3), [[np.nan] * 3]])
    whole, _ = matched(tmp_path, CAL.xyz, source, "max_distance = 0.4")
    monkeypatch.setattr("ucrg.align.matching.matchers.MOST_IN_MEMORY", 0)
    monkeypatch.setattr("ucrg.align.matching.on_disk.REGION_POINTS", 200)
    monkeypatch.setattr("ucrg.align.matching.matchers.find_shift", None)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    in_regions, _ = matched(tmp_path, CAL.xyz, source, "max_distance = 0.4", size=size)
    assert (in_regions == whole).all() and 0 < (whole < 0).mean() < 0.5
    assert not any(scratch.iterdir())


@held_either_way
def test_a_centred_source_of_any_size_is_moved_back(tmp_path):
    source = CAL.xyz[::2]
    rows, matching = matched(tmp_path, CAL.xyz, source - source.mean(axis=0))
    assert matching.shift == pytest.approx(source.mean(axis=0), abs=0.002, rel=0)
    assert (rows[::2] == np.arange(len(source))).all()


@held_either_way
def test_a_source_of_any_size_is_refused_for_another_plot(tmp_path):
    with pytest.raises(ucrg.UcrgError, match="does not match its cloud"):
        matched(tmp_path, CAL.xyz, QUERY.xyz[::2], "offset = [0, 0, 1]")


def test_a_coarse_class_is_divided_as_the_finer_sources_divide_it():
    fine = np.array([[0.2, 0.6, 0.2], [1, 0, 0], [0, 0, 0]], "f4")
    _, coarse = complete([(FINE, fine), ([(0,), (1, 2)], np.array([[1, 4]] * 3, "f4"))], 3)
    assert coarse == pytest.approx(np.array([[0.2, 0.6, 0.2], [0.2, 0.4, 0.4], [0.2, 0.4, 0.4]]))


def test_a_source_that_lacks_a_class_takes_the_others_word_for_it():
    one, other = np.array(
        [[[0.8, 0.1, 0.1]] * 2 + [[0, 0, 0]], [[0.4, 0.3, 0.3]] * 2 + [[0, 0, 0]]], "f4"
    )
    partial = np.array([[3, 1], [0, 0], [3, 1]], "f4")
    *_, filled = complete([(FINE, one), (FINE, other), (FINE[1:], partial)], 3)
    assert filled == pytest.approx(np.array([[0.6, 0.3, 0.1], [0, 0, 0], [0, 0.75, 0.25]]))


def test_a_coarse_source_and_a_partial_one_complete_each_other():
    sources = [([(0,), (1, 2)], np.array([[0.2, 0.8]], "f4")), (FINE[1:], np.array([[3, 1]], "f4"))]
    assert np.array(complete(sources, 3)) == pytest.approx(np.array([[[0.2, 0.6, 0.2]]] * 2))


def replace_source(folder, make, keys):
    for seed, name in enumerate(("cal", "q1", "q2")):
        np.save(folder / "a" / f"{name}.npy", make(plot(seed)))
    edit(folder / "ucrg.toml", "[sources.a]\n", f"[sources.a]\n{keys}\n")


STUDY_CODES = 'classes = { 2 = "ground", 3 = "understory", 4 = "wood", 5 = "foliage" }'


@pytest.mark.parametrize(
    ("make", "keys"),
    [
        (lambda made: CODES[made.labels] - 1, STUDY_CODES),  # Fault 11.
        (lambda made: CODES[made.labels] + 1, ""),
        (lambda made: made.scores["a"][:, [3, 0, 1, 2]], ""),
        (lambda made: made.scores["a"][:, [0, 1, 3, 2]], ""),
    ],
)
def test_a_wrong_mapping_stops_with_the_line_to_paste(study, out, tmp_path, make, keys):
    replace_source(tmp_path, make, keys)
    result = command("run", study, "-o", out, "--method", "shared")
    assert result.exit_code == 1 and "wrongly mapped" in result.stderr and not out.exists()
    edit(
        study,
        f"[sources.a]\n{keys}",
        "[sources.a]\n" + re.search(r"classes = \{.*\}", result.stderr)[0],
    )
    assert ucrg.run(study, out, "shared").scores.sources["a"].miou > 50


@pytest.mark.parametrize(
    ("make", "keys"),
    [
        (lambda made: noisy_scores(made.labels, 0, 1), ""),
        (lambda made: np.ones(len(made.labels), int), ""),
        (lambda made: made.scores["a"][:, [3, 0, 1, 2]], "check_mapping = false"),
    ],
)
def test_a_source_that_is_merely_bad_gets_no_weight(study, out, tmp_path, make, keys):
    replace_source(tmp_path, make, keys)
    assert max(ucrg.run(study, out, "shared").model.weights["a"].values()) < 0.01


def test_logits_are_decided_at_fitting_and_a_contradiction_is_refused(study, out, tmp_path):
    expected = ucrg.run(study, tmp_path / "clean", "shared")
    replace_source(tmp_path, lambda made: np.log(made.scores["a"]) * 1.0 + 3, "")
    np.save(tmp_path / "a/q2.npy", plot(2).scores["a"])
    with pytest.raises(
        ucrg.CloudsFailedError, match=r"q2\.npy: it holds no negative score"
    ) as caught:
        ucrg.run(study, out, "shared")
    assert caught.value.outcome.readings["a"].kind == "logits"
    assert (
        caught.value.outcome.clouds[0].scores.fusion.miou == expected.clouds[0].scores.fusion.miou
    )


@pytest.mark.parametrize(
    ("write", "keys"),
    [
        (lambda p: p, ""),
        (lambda p: np.rint(255 * p).astype("u1"), ""),
        (lambda p: 100 * p, "full_scale = 100"),
        (lambda p: np.log(p / (1 - p)), ""),
    ],
)
def test_one_probability_in_the_cloud_itself(tmp_path, out, write, keys):
    for name, made in (("cal", CAL), ("q", QUERY)):
        p = made.scores["a"][:, 0].clip(0.01, 0.99)
        write_las(
            tmp_path / f"clouds/{name}.laz",
            made.xyz,
            classification=1 + (made.labels > 0),
            P_Ground=write(p),
        )
    sources = f'[sources.own]\nclasses = {{ "p ground" = "ground" }}\n{keys}'
    ucrg.run(
        write_study(tmp_path, sources=sources, legend="[classes]\nground = 1\nother = 2\n"),
        out,
        "shared",
    )
    assert ((fused(out / "q.laz") == 1) == (p > 0.5))[np.abs(p - 0.5) > 0.003].all()


def test_a_misnamed_column_is_not_taken_for_a_missing_class(study, out, tmp_path):
    columns = dict(zip(("ground", "low_veg", "wood", "foliage"), CAL.scores["a"].T, strict=True))
    write_ply(tmp_path / "a/cal.ply", columns)
    edit(study, "a/{name}.npy", "a/{name}.ply")
    assert "none for understory among low_veg" in command("run", study, "-o", out).stderr
