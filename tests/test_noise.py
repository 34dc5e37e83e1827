"""Points marked as noise, and gaps in a height field."""

import laspy
import numpy as np
import pytest
from support import CODES, command, fused, plot, write_las, write_study

import ucrg
from ucrg.geometry.terrain import Terrain

CAL, QUERY = plot(0), plot(1)
MARKS = {"low noise": (7, 0), "high noise": (18, 0), "withheld": (2, 1)}


def save_with_noise(folder, name, made, code=7, withheld=0, role="clouds"):
    """A tenth more points, in a sheet 3 m under the ground, where no filter could doubt them."""
    rows = np.flatnonzero(made.labels == 0)[: len(made.xyz) // 10]
    write_las(
        folder / role / f"{name}.laz",
        np.vstack([made.xyz, made.xyz[rows] - (0, 0, 3)]),
        classification=np.append(CODES[made.labels], np.full(len(rows), code)),
        withheld=np.append(0 * made.labels, np.full(len(rows), withheld, "u1")),
    )
    for source, scores in made.scores.items():
        np.save(folder / source / f"{name}.npy", np.vstack([scores, scores[-len(rows) :]]))
    return len(rows)


@pytest.mark.parametrize("mark", MARKS)
def test_noise_changes_no_label_and_no_score_and_keeps_its_class(study, out, tmp_path, mark):
    clean = ucrg.run(study, tmp_path / "clean", report=False)
    save_with_noise(tmp_path, "cal", CAL, *MARKS[mark])
    count = save_with_noise(tmp_path, "q1", QUERY, *MARKS[mark])
    noisy = ucrg.run(study, out, classification=True)

    assert (fused(out / "q1.laz")[:-count] == fused(tmp_path / "clean/q1.laz")).all()
    assert (noisy.scores.fusion.confusion == clean.scores.fusion.confusion).all()
    assert noisy.model.labelled_points == clean.model.labelled_points
    assert noisy.clouds[0].noise == count
    assert (laspy.read(out / "q1.laz").classification[-count:] == MARKS[mark][0]).all()


def test_noise_is_left_out_of_regions_on_disk_too(study, out, tmp_path, monkeypatch):
    save_with_noise(tmp_path, "q1", QUERY)
    ucrg.run(study, tmp_path / "memory", report=False)
    monkeypatch.setattr("ucrg.engine.runner.REGION_POINTS", 1500)
    ucrg.run(study, out, report=False, chunk_size=900)
    assert (out / "q1.laz").read_bytes() == (tmp_path / "memory/q1.laz").read_bytes()


def test_a_source_is_trained_and_run_without_noise(study, tmp_path):
    write_las(tmp_path / "clean/t.laz", CAL.xyz, classification=CODES[CAL.labels])
    save_with_noise(tmp_path, "t", CAL, role="noisy")
    write_las(tmp_path / "clean/q.laz", QUERY.xyz, classification=CODES[QUERY.labels])
    count = save_with_noise(tmp_path, "q", QUERY, role="noisy")
    for folder in (tmp_path / "clean", tmp_path / "noisy"):
        ucrg.train(study, [folder / "t.laz"], folder / "model", steps=5)
        ucrg.predict(folder / "model", [folder / "q.laz"], folder)
    clean, noisy = (np.load(tmp_path / name / "q.npy") for name in ("clean", "noisy"))
    assert (noisy[:-count] == clean).all() and not noisy[-count:].any()


def test_a_code_that_the_legend_uses_is_not_noise(study, out, tmp_path):
    codes = np.array([2, 3, 7, 18])
    for name, made in (("cal", CAL), ("q1", QUERY)):
        write_las(tmp_path / f"clouds/{name}.laz", made.xyz, classification=codes[made.labels])
    legend = "[classes]\nground = 2\nunderstory = 3\nwood = 7\nfoliage = 18\n"
    summary = ucrg.run(write_study(tmp_path, '"clouds/q1.laz"', legend=legend), out, "shared")
    assert summary.clouds[0].noise == 0 and summary.scores.fusion.confusion.sum() == len(QUERY.xyz)
    assert ucrg.score(out / "q1.laz").confusion.sum() == len(QUERY.xyz)


def test_evaluate_leaves_noise_out(study, out, tmp_path):
    save_with_noise(tmp_path, "q1", QUERY)
    expected = ucrg.run(study, out, "shared").clouds[0].scores.fusion
    assert ucrg.score(out / "q1.laz").miou == pytest.approx(expected.miou)


def test_a_cloud_of_nothing_but_noise_comes_back(study, out, tmp_path):
    write_las(tmp_path / "clouds/q1.laz", QUERY.xyz, classification=np.full(len(QUERY.xyz), 7))
    result = ucrg.run(study, out).clouds[0]
    assert result.noise == len(fused(out / "q1.laz")) and result.scores is None


@pytest.mark.parametrize("gap", [np.nan, -9999, 3.4e38, "no field"])
@pytest.mark.parametrize("region_points", [10**6, 1500], ids=["in memory", "on disk"])
def test_a_missing_height_is_computed(study, out, tmp_path, monkeypatch, gap, region_points):
    monkeypatch.setattr("ucrg.engine.runner.REGION_POINTS", region_points)
    ucrg.run(study, tmp_path / "computed", report=False)
    fields = {} if gap == "no field" else {"hag": np.full(len(QUERY.xyz), gap, "f4")}
    write_las(tmp_path / "clouds/q1.laz", QUERY.xyz, **fields)
    write_study(tmp_path, '"clouds/q1.laz"', 'height_field = "hag"')
    result = command("apply", tmp_path / "computed/model.json", study, "-o", out)
    assert (fused(out / "q1.laz") == fused(tmp_path / "computed/q1.laz")).all()
    assert ("heights were computed" in result.stdout) == (gap == "no field")


def test_a_height_field_that_no_plot_has_is_refused(study, out, tmp_path):
    write_study(tmp_path, clouds='height_field = "hag"')
    assert "no field 'hag' for height_field" in command("run", study, "-o", out).stderr


def test_stated_heights_are_used_and_only_their_gaps_computed():
    model = ucrg.fit(CAL.scores, CAL.labels, xyz=CAL.xyz)
    gaps = np.arange(len(QUERY.xyz)) % 2 == 0
    computed = model.decide(QUERY.scores, QUERY.xyz).scores
    mixed = model.decide(QUERY.scores, QUERY.xyz, np.where(gaps, np.nan, 30)).scores
    filled = np.where(gaps, Terrain.under(QUERY.xyz).height(QUERY.xyz), 30)
    assert (mixed == model.decide(QUERY.scores, QUERY.xyz, filled).scores).all()
    moved = (mixed != computed).any(axis=1)
    assert moved[~gaps].mean() > 0.75
    assert ((mixed.argmax(axis=1) != computed.argmax(axis=1))[gaps]).mean() < 0.01

    refitted = ucrg.fit(CAL.scores, CAL.labels, xyz=CAL.xyz, height=np.full(len(CAL.xyz), np.nan))
    unknown = np.full(len(QUERY.xyz), -9999)
    assert (refitted.decide(QUERY.scores, QUERY.xyz, unknown).scores == computed).all()


def test_a_model_does_not_rely_on_a_stated_height_of_exactly_zero():
    def stated(made):
        return np.where(
            made.labels == 0, 0, np.abs(Terrain.under(made.xyz).height(made.xyz)) + 0.01
        )

    model = ucrg.fit(CAL.scores, CAL.labels, xyz=CAL.xyz, height=stated(CAL))
    with_field, without = (
        (model.predict(QUERY.scores, QUERY.xyz, height) == QUERY.labels).mean()
        for height in (stated(QUERY), None)
    )
    assert without > with_field - 0.01


def test_heights_without_coordinates_are_refused_by_a_model_that_needs_them():
    model = ucrg.fit(CAL.scores, CAL.labels, xyz=CAL.xyz)
    with pytest.raises(ucrg.UcrgError, match="as xyz"):
        model.predict(QUERY.scores, height=np.zeros(len(QUERY.xyz)))
