"""`auto` with whatever the user has: no labels, no sources, a few labels, or a scanner's fields."""

import json
from functools import cache

import numpy as np
import pytest
from support import (
    CODES,
    ROOT,
    UTM,
    Plot,
    command,
    edit,
    fused,
    partial_scores,
    partial_study,
    plot,
    save_plot,
    summary_of,
    write_las,
    write_study,
)

import ucrg

CAL, QUERY = plot(0), plot(1)
WOOD = 2


def accuracy(labels):
    return (labels == QUERY.labels).mean()


def without_calibration(study):
    edit(study, 'calibration = ["clouds/cal.laz"]', "score_query = false")
    return study


class TestNoLabels:
    @pytest.mark.parametrize("method", ["auto", "equal", "fixed"])
    def test_a_first_map_says_that_nothing_measures_it(self, study, out, method):
        edit(without_calibration(study), 'path = "', 'weight = 1\npath = "')
        result = command("run", study, "-o", out, "--method", method, "--no-report", "--details")
        assert result.exit_code == 0 and "How the sources were read" in result.stdout
        assert "Nothing measures" in result.stdout and "without any label" in result.stdout
        best = max(accuracy(q.argmax(axis=1)) for q in QUERY.scores.values())
        assert accuracy(fused(out / "q1.laz") - 2) > best + 0.05

    def test_query_labels_play_no_part(self, study, tmp_path):
        first = ucrg.fit_study(without_calibration(study), tmp_path / "first.json")
        save_plot(tmp_path, "q1", Plot(QUERY.xyz, QUERY.labels[::-1], QUERY.scores))
        assert ucrg.fit_study(study, tmp_path / "second.json").to_json() == first.to_json()

    @pytest.mark.parametrize("fault", ["damaged", "short", "logits"])
    def test_a_bad_cloud_fails_alone(self, study, out, tmp_path, fault):
        save_plot(tmp_path, "q0", CAL)
        if fault == "damaged":
            (tmp_path / "clouds/q0.laz").write_bytes(b"no cloud")
        else:
            own = CAL.scores["a"]
            np.save(tmp_path / "a/q0.npy", own[:100] if fault == "short" else np.log(own))
        with pytest.raises(ucrg.CloudsFailedError, match="1 of 3"):
            ucrg.run(without_calibration(study), out, report=False)
        assert sorted(path.name for path in out.glob("*.laz")) == ["q1.laz", "q2.laz"]

    def test_other_methods_ask_for_labels(self, study, out):
        result = command("run", without_calibration(study), "-o", out, "--method", "tuned")
        assert "'tuned' needs labels" in result.stderr and not out.exists()

    def test_arrays_without_coordinates_get_the_mean(self):
        model = ucrg.fit(CAL.scores, None)
        assert (model.predict(QUERY.scores) == sum(QUERY.scores.values()).argmax(axis=1)).all()
        assert model.reliability is None


class TestNoSources:
    def test_a_study_learns_from_geometry_alone(self, study, out, tmp_path):
        write_study(tmp_path, sources=" ")
        summary = ucrg.run(study, out, report=False)
        assert summary.scores.fusion.miou > 60 and summary.scores.best_source is None
        ucrg.apply(out / "model.json", study, tmp_path / "again")
        assert (fused(tmp_path / "again/q1.laz") == fused(out / "q1.laz")).all()
        for job in ("select", "compare"):
            assert "has no source" in command(job, study, "-o", tmp_path / job).stderr

    def test_a_class_without_labels_is_named_and_never_given(self):
        labels = np.where(CAL.labels == WOOD, 255, CAL.labels)
        model = ucrg.fit({}, labels, xyz=CAL.xyz, classes=["ground", "low", "wood", "leaf"])
        assert {*model.predict({}, QUERY.xyz)} == {0, 1, 3}
        assert "No label is wood" in " ".join(model.explain().reasons)


@pytest.mark.parametrize(
    ("scores", "labels", "options", "message"),
    [
        ({}, None, {"xyz": CAL.xyz}, "no scores and no labels"),
        ({}, CAL.labels, {}, "Pass xyz"),
        ({}, 0 * CAL.labels, {"xyz": CAL.xyz}, "all of one class"),
        ({}, CAL.labels, {"xyz": CAL.xyz, "method": "equal"}, "'equal' needs one"),
        ({}, CAL.labels, {"xyz": CAL.xyz, "temperature_scaling": True}, "scaling needs one"),
        (CAL.scores, None, {"xyz": CAL.xyz, "refine": True}, "refiner needs some"),
        (CAL.scores, None, {"xyz": CAL.xyz * np.nan}, "no point has coordinates"),
        ({"a": np.empty((0, 4))}, None, {}, "no points"),
        (CAL.scores, CAL.labels, {"fields": CAL.labels}, "fields must map"),
        (CAL.scores, CAL.labels, {"fields": {"intensty": CAL.labels}}, "mean 'intensity'"),
    ],
)
def test_too_little_to_fit_on_is_explained(scores, labels, options, message):
    with pytest.raises(ucrg.UcrgError, match=message):
        ucrg.fit(scores, labels, **options)


def recorded(made, attribute, unit=1):
    """Fields that tell wood from the rest."""
    wood = made.labels == WOOD
    noise = np.random.default_rng(len(wood)).normal(0, 20, len(wood))
    bright = unit * (np.where(wood, 300, 100) + noise).astype(np.uint16)
    return {
        "intensity": {"intensity": bright},
        "returns": {"return_number": np.ones(len(wood)), "number_of_returns": 2 - wood},
        "colour": {"red": bright, "green": bright[::-1], "blue": np.roll(bright, 999)},
    }[attribute]


@cache
def by_geometry_alone():
    return accuracy(ucrg.fit({}, CAL.labels, xyz=CAL.xyz).predict({}, QUERY.xyz))


class TestAttributes:
    @pytest.mark.parametrize(
        ("attribute", "unit"), [("intensity", 100), ("returns", 1), ("colour", 1 / 256)]
    )
    def test_they_help_in_any_unit_and_may_be_missing(self, attribute, unit):
        model = ucrg.fit({}, CAL.labels, xyz=CAL.xyz, fields=recorded(CAL, attribute))
        same, rescaled, missing = (
            accuracy(model.predict({}, QUERY.xyz, fields=fields))
            for fields in (recorded(QUERY, attribute), recorded(QUERY, attribute, unit), None)
        )
        assert same > by_geometry_alone() + 0.05 and rescaled == pytest.approx(same, abs=0.01)
        assert missing > by_geometry_alone() - 0.04
        assert not model.fusion.fuser.shares_decisions

    @pytest.mark.parametrize("attribute", ["intensity", "returns", "colour"])
    def test_points_with_and_without_them_do_not_mislead_each_other(self, attribute):
        model = ucrg.fit({}, CAL.labels, xyz=CAL.xyz, fields=recorded(CAL, attribute))
        whole, has = recorded(QUERY, attribute), np.arange(len(QUERY.labels)) % 2 == 0
        merged = {name: values * has for name, values in whole.items()}
        every, none, some = (model.predict({}, QUERY.xyz, fields=f) for f in (whole, None, merged))
        assert (some == every)[has].mean() > 0.97 and (some == none)[~has].all()

    def test_a_cloud_that_lacks_them_is_named(self, study, out, tmp_path):
        for name, made in (("cal", CAL), ("q1", QUERY)):
            fields = recorded(made, "intensity") | {"classification": CODES[made.labels]}
            write_las(tmp_path / f"clouds/{name}.laz", made.xyz, **fields)
        result = command("run", study, "-o", out, "--no-report")
        assert [cloud["lacks_fields"] for cloud in summary_of(out)["clouds"]] == [[], ["intensity"]]
        assert "labelled without intensity" in result.stdout

    def test_labels_kept_in_intensity_are_no_input(self, tmp_path):
        """Each class has enough codes here to pass for a measurement."""
        codes = 10 * CAL.labels + np.arange(len(CAL.labels)) % 10
        write_las(tmp_path / "cal.laz", CAL.xyz, intensity=codes, classification=CAL.labels)
        legend = "".join(f"c{c} = {list(range(10 * c, 10 * c + 10))}\n" for c in range(4))
        read = {}
        for field in ("intensity", "classification"):
            own = legend if field == "intensity" else "".join(f"c{c} = {c}\n" for c in range(4))
            (study := tmp_path / f"{field}.toml").write_text(
                f'[classes]\n{own}[clouds]\ncalibration = "cal.laz"\nlabel_field = "{field}"'
            )
            read[field] = ucrg.fit_study(study, tmp_path / f"{field}.json").fusion.fields
        assert read == {"intensity": (), "classification": ("intensity",)}


def test_ninety_labels_are_enough_to_name_an_unfamiliar_cloud(study, out, tmp_path):
    codes = np.zeros(len(CAL.labels), np.uint8)
    rows = np.random.default_rng(0).choice(len(codes), 90, replace=False)
    codes[rows] = CODES[CAL.labels[rows]]
    write_las(tmp_path / "clouds/cal.laz", CAL.xyz, classification=codes)
    flattened = (QUERY.xyz - UTM) * (6, 6, 0.3) + UTM
    save_plot(tmp_path, "q2", Plot(flattened, QUERY.labels, QUERY.scores))
    write_study(tmp_path, clouds="ignore = [0]")
    result = command("run", study, "-o", out, "--no-report")
    assert "Unlike the calibration, by share of points: q2.laz (" in result.stdout


@pytest.mark.parametrize(("share", "whole_plots"), [(1, 2), (0.3, 0)])
def test_only_whole_plots_are_held_out(share, whole_plots):
    patch = QUERY.xyz[:, 0] <= np.quantile(QUERY.xyz[:, 0], share)
    held_out = (
        ucrg.fit(
            {name: np.vstack([CAL.scores[name], QUERY.scores[name]]) for name in "ab"},
            np.concatenate([CAL.labels, np.where(patch, QUERY.labels, 255)]),
            plots=np.repeat([0, 1], [len(CAL.labels), len(QUERY.labels)]),
        )
        .explain()
        .held_out
    )
    assert (len(held_out.by_plot) if held_out else 0) == whole_plots


def assert_cutting_changes_nothing(model, folder, sources, monkeypatch, workers):
    """A long cloud, whole in memory; in chunks and regions; and as tiles on `workers`."""
    xyz = np.vstack([np.add(QUERY.xyz, (14 * copy, 0, 0)) for copy in range(12)])
    scores = {n: np.tile(q, (12, 1)) for n, q in (QUERY.scores | partial_scores(QUERY)).items()}
    intensity = np.tile(recorded(QUERY, "intensity")["intensity"], 12)
    tile_of = np.digitize(xyz[:, 0], np.quantile(xyz[:, 0], [0.1, 0.55]))
    for name, rows in [("whole", tile_of >= 0), *((f"t{t}", tile_of == t) for t in range(3))]:
        write_las(folder / f"clouds/{name}.laz", xyz[rows], intensity=intensity[rows])
        for source, q in scores.items():
            np.save(folder / source / f"{name}.npy", q[rows])

    def apply(query, out, clouds="", **options):
        study = write_study(folder, f'"clouds/{query}.laz"', clouds, sources)
        ucrg.apply(model, study, folder / out, scores=True, **options)

    apply("whole", "memory")
    apply("t?", "tiles", "tiled = true", chunk_size=3000, workers=workers)
    monkeypatch.setattr("ucrg.engine.runner.REGION_POINTS", 20_000)
    apply("whole", "regions", chunk_size=7000)
    assert (folder / "regions/whole.laz").read_bytes() == (folder / "memory/whole.laz").read_bytes()
    whole = fused(folder / "memory/whole.laz")
    for tile in range(3):
        assert (fused(folder / f"tiles/t{tile}.laz") == whole[tile_of == tile]).all()


def test_cutting_changes_nothing_with_partial_sources_and_fields(tmp_path, monkeypatch):
    study = partial_study(tmp_path, "filter", "leafwood")
    fields = recorded(CAL, "intensity") | {"classification": CODES[CAL.labels]}
    write_las(tmp_path / "clouds/cal.laz", CAL.xyz, **fields)
    assert ucrg.fit_study(study, tmp_path / "model.json").fusion.fields == ("intensity",)
    sources = "[sources" + study.read_text("utf-8").split("[sources", 1)[1]
    assert_cutting_changes_nothing(tmp_path / "model.json", tmp_path, sources, monkeypatch, 2)


VERSION_1 = ROOT / "tests/stored/version-1/auto.json"


def test_cutting_changes_nothing_for_a_migrated_model(tmp_path, monkeypatch):
    partial_study(tmp_path, "a", "b")
    assert ucrg.load(VERSION_1).fusion.fuser.from_plots.needs_agreement
    assert_cutting_changes_nothing(VERSION_1, tmp_path, None, monkeypatch, 1)


def test_a_migrated_model_is_saved_in_the_new_format(tmp_path):
    (old := ucrg.load(VERSION_1)).save(tmp_path / "new.json")
    assert json.loads((tmp_path / "new.json").read_bytes())["format_version"] == 2
    models = old, ucrg.load(tmp_path / "new.json")
    before, after = (model.decide(QUERY.scores, QUERY.xyz) for model in models)
    assert (before.scores == after.scores).all() and accuracy(after.labels) > 0.9
    assert old.explain().held_out is None  # Its estimate came from blocks of one plot.
