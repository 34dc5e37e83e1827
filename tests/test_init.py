"""`init` on the folders that people have: what it takes for what, and that its drafts run."""

import shutil
import subprocess
import tomllib

import laspy
import numpy as np
import pytest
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
)

import ucrg
from ucrg.geometry.heights import fill_heights

FOREST = {"ground": [2], "understory": [3], "wood": [4], "foliage": [5]}
PLOTS = {"a": plot(0), "b": plot(1)}


def scans(folder, codes=lambda made: 0 * made.labels, field="classification"):
    for name, made in PLOTS.items():
        write_las(folder / f"{name}.laz", made.xyz, **{field: codes(made).astype("u1")})


def arrays(folder, values):
    folder.mkdir()
    for name, made in PLOTS.items():
        np.save(folder / f"{name}.npy", values(made))


def truth(made):
    return CODES[made.labels]


def height_bands(made):
    return np.where(made.labels == 0, 2, 3 + np.digitize(fill_heights(made.xyz), [0.5, 1.5]))


def drafted(folder, **named):
    result = ucrg.init(folder, **named)
    return tomllib.loads(result.path.read_text("utf-8")), " ".join(result.notes)


def first_map(folder):
    ucrg.run(folder, folder / "out", "equal", report=False)
    return fused(folder / "out/b.laz")


@pytest.mark.parametrize("place", [".", "scans", "flight [2026]", "data/site 1"])
def test_a_bare_folder_gets_the_forest_legend_and_a_folder_for_labels(tmp_path, place):
    scans(tmp_path / place)
    (tmp_path / "readme.txt").write_text("Scanned in May.\n")
    (tmp_path / "centres.csv").write_text("x,y,z\n1,2,3\n4,5,6\n")
    result = command("init", tmp_path)
    assert result.stdout.startswith("Drafted") and "ucrg label" in result.stdout
    assert tomllib.loads((tmp_path / "ucrg.toml").read_text())["classes"] == FOREST
    found = ucrg.check(tmp_path)
    assert found.lacks_only_labels and [row[0] for row in found.tables[0].rows] == [
        "a.laz",
        "b.laz",
    ]


def test_the_draft_of_a_bare_folder_runs_once_points_are_answered(tmp_path):
    scans(tmp_path)
    labels, made = ucrg.init(tmp_path).labels, PLOTS["a"]
    rows = zip(made.xyz[::40].tolist(), truth(made)[::40], strict=True)
    lines = (f"a,{x},{y},{z},{code}\n" for (x, y, z), code in rows)
    (labels / "mine.csv").write_text("".join(["cloud,x,y,z,class\n", *lines]))
    ucrg.run(tmp_path, tmp_path / "out", report=False)
    assert (fused(tmp_path / "out/b.laz") == truth(PLOTS["b"])).mean() > 0.6


def test_scans_as_ply_or_text_with_intensity_are_no_predictions_and_no_plots(tmp_path):
    write_ply(tmp_path / "raw/a.ply", axes(plot(0).xyz))
    assert [path.name for path in ucrg.init(tmp_path).query] == ["a.ply"]
    (text := tmp_path / "text").mkdir()
    for name, made in PLOTS.items():
        np.savetxt(text / f"{name}.xyz", np.c_[made.xyz, np.arange(len(made.xyz)) % 200], "%.3f")
    assert ucrg.init(text).calibration == ()


def test_a_folder_without_scans_is_refused_and_left_as_it_was(tmp_path):
    (tmp_path / "plot.e57").write_bytes(b"ASTM-E57")
    result = command("init", tmp_path)
    assert (
        result.exit_code == 1 and "found no cloud" in result.stderr and "plot.e57" in result.stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == ["plot.e57"]


def test_a_labels_folder_of_arrays_is_left_alone(tmp_path):
    scans(tmp_path)
    arrays(tmp_path / "labels", truth)
    assert ucrg.init(tmp_path).labels.name == "answers" and ucrg.check(tmp_path).lacks_only_labels


class TestVendorsClasses:
    @pytest.mark.parametrize("codes", [height_bands, lambda made: 1 + (made.labels == 0)])
    def test_are_not_used_and_that_is_said(self, tmp_path, codes):
        scans(tmp_path / "tiles", codes)
        arrays(tmp_path / "model", lambda made: made.scores["a"])
        study, notes = drafted(tmp_path)
        assert study["classes"] == FOREST and "calibration" not in study["clouds"]
        assert "neither learnt from nor scored against" in notes
        assert ucrg.run(tmp_path, tmp_path / "out", "equal", report=False).scores is None

    def test_true_labels_beside_a_model_are_used_and_that_is_said(self, tmp_path):
        scans(tmp_path / "tiles", truth)
        arrays(tmp_path / "model", lambda made: made.scores["a"])
        study, notes = drafted(tmp_path)
        assert study["clouds"]["calibration"] == ["tiles/a.laz"] and study["clouds"]["score_query"]
        assert "taken for the truth" in notes and "will be scored against" in notes

    def test_any_classification_in_a_bare_folder_may_be_one(self, tmp_path):
        scans(tmp_path, truth)
        study, notes = drafted(tmp_path)
        assert "calibration" not in study["clouds"] and "--calibration" in notes
        assert study["clouds"]["score_query"] is False

    def test_are_not_scored_against_beside_true_plots(self, tmp_path):
        write_las(tmp_path / "plots/p.laz", plot(2).xyz, classification=truth(plot(2)))
        scans(tmp_path / "tiles", height_bands)
        study, notes = drafted(tmp_path)
        assert study["clouds"]["calibration"] == ["plots"] and "taken for the truth" in notes
        assert study["clouds"]["score_query"] is False and "will not be scored" in notes

    def test_calibrate_on_request_under_their_own_names(self, tmp_path):
        scans(tmp_path, height_bands)
        study, notes = drafted(tmp_path, calibration=[tmp_path / "a.laz"])
        assert study["classes"]["medium_vegetation"] == [4] and "looks like a vendor's" in notes


class TestClassNames:
    NAMES = ("Boden", "low veg", "stem", "crown")

    def kpconv(self, folder):
        for name, made in PLOTS.items():
            visits = 1 - 0.95 ** (1 + np.arange(len(made.xyz)) % 50)
            columns = zip(self.NAMES, made.scores["a"].T * visits, strict=True)
            named = {own.replace(" ", "_"): values for own, values in columns}
            write_ply(
                folder / f"probs/{name}.ply", axes(made.xyz) | {"unlabelled": 0 * visits} | named
            )

    def test_come_from_a_sources_columns(self, tmp_path):
        scans(tmp_path)
        self.kpconv(tmp_path / "kpconv")
        classes = drafted(tmp_path)[0]["classes"]
        assert classes == {"Boden": [20], "low_veg": [3], "stem": [4], "crown": [5]}
        expected = np.array([20, 3, 4, 5])[PLOTS["b"].scores["a"].argmax(axis=1)]
        assert (first_map(tmp_path) == expected).all()

    def test_go_to_the_plots_codes_by_agreement_not_by_order(self, tmp_path):
        scans(tmp_path / "clouds", lambda made: np.array([64, 1, 9, 8])[made.labels], "label")
        self.kpconv(tmp_path / "kpconv")
        classes = drafted(tmp_path)[0]["classes"]
        assert [*classes.items()] == [
            ("Boden", [64]),
            ("low_veg", [1]),
            ("stem", [9]),
            ("crown", [8]),
        ]
        assert ucrg.check(tmp_path).faults == ()

    def test_a_leaf_and_wood_model_beside_a_ground_filter_is_part_of_the_forest(self, tmp_path):
        scans(tmp_path)
        arrays(tmp_path / "filter", lambda made: (made.labels == 0) * 1)
        for name, made in PLOTS.items():
            wood = 0.1 + 0.8 * (made.labels == 2)
            write_ply(
                tmp_path / f"lw/{name}.ply", axes(made.xyz) | {"wood": wood, "leaf": 1 - wood}
            )
        study = drafted(tmp_path)[0]
        assert study["classes"] == FOREST
        assert study["sources"]["lw"]["classes"] == {"wood": "wood", "leaf": "foliage"}
        assert ucrg.check(tmp_path).faults == ()


def as_pdal(folder, name, made, ground):
    write_las(folder / f"filtered/{name}.laz", made.xyz, classification=(1 + ground).astype("u1"))


def as_pdal_extract(folder, name, made, ground):
    codes = np.full(ground.sum(), 2)
    write_las(folder / f"pdal/{name}.laz", made.xyz[ground], classification=codes)


def as_cloudcompare(folder, name, made, ground):
    write_las(folder / f"raw/{name}_ground_points.laz", made.xyz[ground])
    write_las(folder / f"raw/{name}_offground_points.laz", made.xyz[~ground])


def as_csf_program(folder, name, made, ground):
    (folder / "csf" / name).mkdir(parents=True)
    for file, rows in (("ground.txt", ground), ("non-ground.txt", ~ground)):
        np.savetxt(folder / "csf" / name / file, made.xyz[rows], "%.8f", "\t")


def as_mask(folder, name, made, ground):
    (folder / "mask").mkdir(exist_ok=True)
    np.save(folder / f"mask/{name}.npy", (~ground).astype("u1"))


class TestGroundFilters:
    @pytest.mark.parametrize(
        "write", [as_pdal, as_pdal_extract, as_cloudcompare, as_csf_program, as_mask]
    )
    def test_are_partial_sources_without_an_edit(self, tmp_path, write):
        scans(tmp_path / "raw")
        for name, made in PLOTS.items():
            write(tmp_path, name, made, made.labels == 0)
        result = ucrg.init(tmp_path)
        assert [path.parent.name for path in result.query] == ["raw", "raw"]
        assert len(result.sources) == 1 and not result.to_edit
        assert ((first_map(tmp_path) == 2) == (PLOTS["b"].labels == 0)).all()
        assert ucrg.load(tmp_path / "out/model.json").partial

    @pytest.mark.skipif(not shutil.which("pdal"), reason="no pdal on the path")
    @pytest.mark.parametrize("method", ["csf", "smrf"])
    def test_as_pdal_itself_writes_them(self, tmp_path, method):
        scans(tmp_path)
        (tmp_path / "filtered").mkdir()
        for name in PLOTS:
            files = tmp_path / f"{name}.laz", tmp_path / f"filtered/{name}.laz"
            subprocess.run(["pdal", "translate", *files, method], check=True, cwd=tmp_path)
        assert "a ground filter's output" in drafted(tmp_path)[1]
        ground = laspy.read(tmp_path / "filtered/b.laz").classification == 2
        assert ((first_map(tmp_path) == 2) == ground).all()

    def test_the_ground_points_of_another_cloud_are_refused(self, tmp_path):
        scans(tmp_path / "raw")
        for name, made in PLOTS.items():
            as_pdal_extract(tmp_path, name, made, made.labels == 0)
        ucrg.init(tmp_path)
        others = [made.xyz[made.labels == 0] for made in PLOTS.values()]
        write_las(tmp_path / "pdal/b.laz", np.vstack([others[0], others[1][:50]]))
        [fault] = ucrg.check(tmp_path).faults
        assert "does not match its cloud" in fault


class TestMeaningsThatCannotBeKnown:
    def test_are_marked_and_refused_until_they_are_named(self, tmp_path):
        scans(tmp_path / "clouds")
        arrays(tmp_path / "leafwood", lambda made: (made.labels != 3) * 1)
        arrays(tmp_path / "network", lambda made: made.scores["a"][:, 2])
        result = ucrg.init(tmp_path)
        lines = result.path.read_text().splitlines()
        assert [lines[number - 1] for number in result.to_edit] == [
            'classes = { 0 = "?", 1 = "?" }  # EDIT',
            'classes = { 0 = "?" }  # EDIT',
        ]
        refusal = command("run", tmp_path, "-o", tmp_path / "out").stderr
        assert "[sources.leafwood], [sources.network]" in refusal and 'each "?"' in refusal
        edit(result.path, '0 = "?", 1 = "?"', '0 = "foliage", 1 = "wood"')
        edit(result.path, '0 = "?"', '0 = "wood"')
        assert ucrg.check(tmp_path).faults == ()

    def test_an_order_of_columns_is_assumed_only_if_the_ground_bears_it_out(self, tmp_path):
        scans(tmp_path / "clouds")
        arrays(tmp_path / "usual", lambda made: np.eye(4)[made.labels] * 0.8 + 0.05)
        arrays(tmp_path / "reversed", lambda made: np.eye(4)[3 - made.labels] * 0.8 + 0.05)
        study, notes = drafted(tmp_path)
        assert [*study["sources"]["usual"]["classes"].values()] == [*FOREST] and "assumed" in notes
        assert [*study["sources"]["reversed"]["classes"].values()] == ["?", "?", "?", "ground"]

    def test_a_copy_of_the_truth_is_no_source_until_the_user_says_so(self, tmp_path):
        scans(tmp_path / "clouds", truth)
        scans(tmp_path / "backup", truth)
        assert ucrg.init(tmp_path).to_edit

    @needs_data
    def test_the_stands_pool_needs_three_lines(self, tmp_path):
        pool = SHARED / "tool-pools/stands"
        right = tomllib.loads((pool / "ucrg.toml").read_text())
        result = ucrg.init(pool, tmp_path / "ucrg.toml")
        study = tomllib.loads(result.path.read_text())
        assert study["classes"] == right["classes"] and len(result.to_edit) == 3
        for name, source in study["sources"].items():
            known = {code: own for code, own in source["classes"].items() if own != "?"}
            assert known.items() <= right["sources"][name]["classes"].items()
