"""Arrays and clouds in memory give what files give. Wrong ones are refused in Python terms."""

import io
import json
import re
import sys

import laspy
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS
from sklearn import metrics
from support import CODES, LEGEND, UTM, partial_scores, partial_study, plot, write_las

import ucrg
from ucrg import Source
from ucrg.sources.simulation import CLASSES

CAL, QUERY = plot(0), plot(1)
CODED = dict(zip(CLASSES, CODES, strict=True))
MEANINGS = {"filter": {0: "ground", 1: list(CLASSES[1:])}, "leafwood": ["wood", "foliage"]}
FOOT = 1200 / 3937


def cloud_of(made, folder, name="cloud", xyz=None, header=None):
    """With noise, a code to ignore, and two sources in its own fields, one with gaps."""
    rng, count = np.random.default_rng(0), len(made.labels)
    codes, predicted = CODES[made.labels], CODES[made.scores["a"].argmax(axis=1)]
    codes[:20], codes[40:50], predicted[50:60] = 7, 1, 1
    wood = partial_scores(made)["leafwood"][:, 0]
    wood[::50] = -1
    header = header or laspy.LasHeader(version="1.4", point_format=7)
    header.add_extra_dim(laspy.ExtraBytesParams("pwood", "f4", no_data=[-1]))
    header.add_extra_dim(laspy.ExtraBytesParams("pred", "u1"))
    fields = {
        "classification": codes,
        "withheld": np.arange(count) // 20 == 1,
        "pred": predicted,
        "pwood": wood,
        "intensity": (made.labels * 300.0 + rng.integers(1, 900, count)).astype("u2"),
    }
    xyz = made.xyz if xyz is None else xyz
    return laspy.read(write_las(folder / f"{name}.laz", xyz, header=header, **fields))


@pytest.fixture(scope="module")
def clouds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clouds")
    return cloud_of(CAL, folder, "cal"), cloud_of(QUERY, folder, "query")


def own_sources():
    return {
        "tool": Source(label_field="pred"),
        "leafwood": Source(classes={"pwood": "wood"}, rest="foliage"),
    }


@pytest.fixture(scope="module")
def model(clouds):
    return ucrg.fit(
        own_sources(), "classification", "shared", xyz=clouds[0], classes=CODED, ignore=1
    )


def test_a_cloud_in_memory_comes_out_as_run_writes_it(tmp_path, out, brief_training):
    def in_feet(made, name):
        header = laspy.LasHeader(version="1.4", point_format=7)
        header.add_crs(CRS.from_epsg(2227))
        if name == "query":  # As an extended record.
            header.evlrs = laspy.vlrs.vlrlist.VLRList([header.vlrs.pop()])
        return cloud_of(made, tmp_path, name, made.xyz / FOOT, header)

    calibration, query = in_feet(CAL, "cal"), in_feet(QUERY, "query")
    (tmp_path / "ucrg.toml").write_text(
        f'{LEGEND}[clouds]\ncalibration = "cal.laz"\nquery = "query.laz"\nignore = 1\n'
        '[sources.tool]\nlabel_field = "pred"\n'
        '[sources.leafwood]\nclasses = { pwood = "wood" }\nrest = "foliage"\n'
    )
    options = {"scores": True, "classification": True}
    summary = ucrg.run(tmp_path, out, report=False, **options)

    fitted = ucrg.fit(own_sources(), "classification", xyz=calibration, classes=CODED, ignore=[1])
    assert fitted.fusion.model_dump() == ucrg.load(out / "model.json").fusion.model_dump()
    assert "intensity" in fitted.fusion.fields
    fitted.save(tmp_path / "fitted.json")
    before = query.points.array.copy()
    decision = ucrg.load(tmp_path / "fitted.json").decide(query)
    ucrg.labelled_copy(query, decision, **options).write(tmp_path / "copy.laz")
    copy, written = laspy.read(tmp_path / "copy.laz"), laspy.read(out / "query.laz")
    assert copy.points.array.tobytes() == written.points.array.tobytes()
    assert copy.point_format == written.point_format
    assert copy.header.parse_crs() == query.header.parse_crs() == CRS.from_epsg(2227)
    assert np.array_equal(query.points.array, before)
    assert "ucrg_class" not in query.point_format.dimension_names

    assert ucrg.score(decision, query, ignore=1).iou == summary.scores.fusion.iou
    frame = ucrg.to_frame(summary).iloc[0]
    assert frame["miou"] == summary.scores.fusion.miou
    assert frame["points"] == len(query)


def test_a_copy_can_be_labelled_again_and_a_copc_written(model, clouds):
    query = clouds[1][::2]
    query.header.vlrs.append(laspy.copc.CopcInfoVlr())
    once = ucrg.labelled_copy(query, decision := model.decide(query))
    twice = ucrg.labelled_copy(once, decision)
    twice.write(stream := io.BytesIO())
    read = laspy.read(stream.getvalue())
    assert read.points.array.tobytes() == once.points.array.tobytes()
    assert np.array_equal(read.ucrg_class, decision.codes)
    assert np.array_equal(read.xyz, query.xyz)


def test_a_stated_unit_and_axis_are_used(clouds, tmp_path):
    fitted = ucrg.fit({"tool": Source(label_field="pred")}, xyz=clouds[0], classes=CODED, ignore=1)
    upright = cloud_of(QUERY, tmp_path, xyz=QUERY.xyz - UTM)
    turned = cloud_of(QUERY, tmp_path, xyz=(QUERY.xyz - UTM)[:, [0, 2, 1]] * [1000, 1000, -1000])
    with pytest.raises(ucrg.UcrgError, match=re.escape('axis, as in ucrg.Cloud(las, up="y")')):
        fitted.predict(turned)
    with pytest.raises(ucrg.UcrgError, match=re.escape('in ucrg.Cloud(las, unit="millimetre")')):
        fitted.predict(ucrg.Cloud(turned, up="y"))
    stated = fitted.predict(ucrg.Cloud(turned, unit="mm", up="y"))
    assert (stated == fitted.predict(upright)).mean() > 0.999


def test_a_saved_model_keeps_all_that_was_said_of_a_source(tmp_path):
    cloud = laspy.read(write_las(tmp_path / "cloud.las", CAL.xyz))
    ground = laspy.read(write_las(tmp_path / "ground.las", CAL.xyz[CAL.labels == 0]))
    sources = {"ground": Source(ground, holds_only="ground"), **CAL.scores}
    fitted = ucrg.fit(sources, CAL.labels, "equal", xyz=cloud, classes=CLASSES)
    fitted.save(path := tmp_path / "model.json")
    saved, loaded = json.loads(path.read_text())["declared"]["ground"], ucrg.load(path)
    assert saved.keys() == fitted.declared["ground"].model_dump().keys()
    given = {"ground": ground, **CAL.scores}
    assert np.array_equal(loaded.predict(given, cloud), fitted.predict(given, cloud))


def test_partial_sources_as_arrays_are_those_of_a_study(tmp_path):
    study = partial_study(tmp_path, "a", "filter", "leafwood")
    expected = ucrg.fit_study(study, tmp_path / "study.json", "tuned")
    scores = {name: Source(q, MEANINGS[name]) for name, q in partial_scores(CAL).items()}
    fitted = ucrg.fit({"a": CAL.scores["a"], **scores}, CAL.labels, "tuned", classes=CLASSES)
    assert fitted.partial == expected.partial
    np.testing.assert_array_equal(fitted.weights, expected.weights)

    query = {"a": QUERY.scores["a"], **partial_scores(QUERY)}
    assert np.array_equal(fitted.decide(query).scores, expected.decide(query).scores)
    fitted.save(tmp_path / "arrays.json")
    ucrg.apply(tmp_path / "arrays.json", study, tmp_path / "out")
    applied = laspy.read(tmp_path / "out/q1.laz").ucrg_class
    assert np.array_equal(applied, CODES[expected.predict(query)])


@pytest.mark.parametrize(
    ("form", "keys"),
    [
        (lambda q: q[:, ::-1], {"classes": ["foliage", "wood"]}),
        (lambda q: np.log(q), {"classes": ["wood", "foliage"]}),
        (lambda q: q[:, 0], {"classes": ["wood"], "rest": "foliage"}),
        (lambda q: pd.DataFrame({"foliage": q[:, 1], "wood": q[:, 0]}), {}),
        (lambda q: q[:, 0] > 0.5, {"classes": {True: "wood", False: "foliage"}}),
    ],
)
def test_a_model_remembers_how_a_source_is_read(form, keys):
    calibration, query = (partial_scores(made)["leafwood"] for made in (CAL, QUERY))
    source = Source(form(calibration), **keys)
    fitted = ucrg.fit({"s": source}, CAL.labels, "equal", classes=CLASSES)
    assert np.array_equal(fitted.predict({"s": form(query)}), 2 + query.argmax(axis=1))


def test_labels_as_indices_codes_or_names_and_plots_in_any_form_fit_alike(clouds):
    both = CAL, QUERY
    joined = {s: np.concatenate([made.scores[s] for made in both]) for s in "ab"}
    labels, plots = np.concatenate([CAL.labels, QUERY.labels]), [len(m.labels) for m in both]
    expected = ucrg.fit(joined, labels, "tuned", plots=np.repeat([0, 1], plots)).weights
    listed = {s: [made.scores[s] for made in both] for s in "ab"}
    listed["b"] = [pd.DataFrame(q, columns=CLASSES)[list(CLASSES[::-1])] for q in listed["b"]]
    for form, classes in ((CODES, CODED), (np.array(CLASSES), CLASSES)):
        given = {"x": form[CAL.labels], "y": pd.Series(form[QUERY.labels])}
        xyz = {"x": CAL.xyz, "y": QUERY.xyz}
        fitted = ucrg.fit(listed, given, "tuned", xyz=xyz, classes=classes)
        assert np.array_equal(fitted.weights, expected)


def test_a_source_with_its_own_points_is_matched_by_position(model, clouds):
    shuffled = clouds[1][np.random.default_rng(0).permutation(len(clouds[1]))]
    assert np.array_equal(model.predict({"tool": shuffled}, clouds[1]), model.predict(clouds[1]))


def test_the_loop_takes_a_cloud_partial_sources_and_names(clouds, brief_training):
    cloud, ground = clouds[0], Source(partial_scores(CAL)["filter"], MEANINGS["filter"])
    loop = ucrg.AnswerLoop({"filter": ground, "leafwood": own_sources()["leafwood"]}, cloud, CODED)
    rows = loop.pick(30)
    assert rows.min() >= 40  # No noise.
    loop.answer(rows, CODES[CAL.labels[rows]])
    loop.answer([70, 71], ["wood", "skip"])
    loop.answer([72, 73], "understory")
    decision = loop.decide()
    assert decision.names[[70, 72, 73]].tolist() == ["wood", "understory", "understory"]
    assert np.array_equal(decision.codes[rows], CODES[CAL.labels[rows]])
    assert loop.model.partial == {"filter": ((0,), (1, 2, 3)), "leafwood": ((2,), (3,))}
    assert ucrg.score(decision, cloud, ignore=1).accuracy > 80


@given(st.lists(st.tuples(*[st.sampled_from([-1, 0, 3, 4, 300])] * 2), min_size=1, max_size=30))
def test_scores_on_arrays_agree_with_scikit_learn(pairs):
    predicted, truth = np.array([*pairs, (3, 3)]).T
    found, kept = ucrg.score(predicted, truth), truth != -1
    classes = sorted({*predicted[kept], *truth[kept]} - {-1})
    iou = metrics.jaccard_score(truth[kept], predicted[kept], labels=classes, average=None)
    assert [found.iou[str(c)] for c in classes] == pytest.approx(100 * iou)
    assert found.miou == pytest.approx(100 * iou.mean())
    assert found.accuracy == pytest.approx(100 * (predicted == truth)[kept].mean())
    assert found.points == kept.sum()


def test_every_form_of_a_prediction_scores_as_its_file(model, clouds, tmp_path, caplog):
    truth = clouds[1]
    copy = ucrg.labelled_copy(truth, decision := model.decide(truth))
    copy.write(tmp_path / "copy.laz")
    expected = ucrg.score(tmp_path / "copy.laz", classes=CODED, ignore=(1, 3))
    assert list(expected.iou) == ["ground", "wood", "foliage"]
    forms = decision, decision.codes, decision.names, decision.scores, copy, copy[::-1]
    for form in forms:
        found = ucrg.score(form, truth, classes=CODED, ignore=(1, 3))
        assert found.model_dump() == expected.model_dump()
    assert ucrg.score(copy).model_dump() == ucrg.score(tmp_path / "copy.laz").model_dump()
    assert not caplog.text
    ucrg.score(decision.labels, truth.classification)
    assert "number the classes differently" in caplog.text


@pytest.mark.parametrize("query", [None, "q1"])
def test_comparing_arrays_is_comparing_their_study(tmp_path, out, query):
    study, methods = partial_study(tmp_path, "a", "filter"), ["select", "shared"]
    expected = ucrg.compare(study, out, methods, leave_one_plot=not query, report=False)
    ground = np.concatenate([partial_scores(made)["filter"] for made in (CAL, QUERY)])
    found = ucrg.compare(
        {
            "a": np.concatenate([CAL.scores["a"], QUERY.scores["a"]]),
            "filter": Source(ground, MEANINGS["filter"]),
        },
        np.concatenate([CAL.labels, QUERY.labels]),
        methods,
        plots=np.repeat(["cal", "q1"], [len(CAL.labels), len(QUERY.labels)]),
        query=query,
        classes=CLASSES,
    )
    assert found.tables["methods"].rows == expected.tables["methods"].rows
    frame = ucrg.to_frame(found, "episodes")
    assert frame.loc[("plots", "cal"), "shared"] == expected.episodes[0].methods["shared"].miou
    assert list(ucrg.to_frame(found).index[:2]) == methods


def test_frames_hold_the_results(model, clouds):
    scores = {"s": np.eye(3)[[0, 2, 2, 1]] * [[1], [1], [1], [0]]}
    decision = ucrg.fit(scores, None, "equal", classes={"a": 4, "b": 5, "c": [9, 6]}).decide(scores)
    assert decision.names.tolist() == ["a", "c", "c", ""]
    points = ucrg.to_frame(decision)
    assert points["class"].isna().tolist() == [False, False, False, True]
    assert points["code"].tolist() == [4, 9, 9, 255]
    assert points["p_c"].tolist() == [0, 1, 1, 0]

    score = ucrg.score(decision, [4, 4, 6, 9])
    assert ucrg.to_frame(score).loc["c"].tolist() == pytest.approx([100 / 3, 50, 50, 2])
    assert ucrg.to_frame(score).loc["b"].isna().tolist() == [True, True, True, False]
    assert ucrg.to_frame(score, "confusion").loc["c"].tolist() == [0, 0, 1, 1]
    np.testing.assert_array_equal(ucrg.to_frame(model), model.weights)
    np.testing.assert_allclose(ucrg.to_frame(model, "reliability"), 100 * model.reliability)


def test_without_pandas_the_install_command_is_given(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ucrg.UcrgError, match=re.escape('pip install ".[pandas]"')):
        ucrg.to_frame(model)


def fitting(source, labels=CAL.labels, **keys):
    return ucrg.fit({"s": source}, labels, "shared", **{"classes": CLASSES} | keys)


WOOD = partial_scores(CAL)["leafwood"]
REFUSED = {
    'ucrg.Source(values, classes=["wood"': lambda *_: fitting(WOOD),
    'means: classes={0: "...", 1: "..."}': lambda *_: fitting(Source(WOOD)),
    'Source:\n\nclasses={0: "wood", 1: "foliage"}\n\nIf the mapping is right, set '
    "check_mapping=False": lambda *_: fitting(Source(WOOD, ["foliage", "wood"])),
    "Did you mean 'wood'?": lambda *_: fitting(Source(WOOD, ["wod", "foliage"])),
    "Did you mean 'rest'?": lambda *_: Source(WOOD, reest="foliage"),
    "need the classes": lambda *_: fitting(Source(WOOD, ["wood", "foliage"]), classes=None),
    "has 9 rows": lambda *_: fitting(Source(WOOD[:9], ["wood", "foliage"]), xyz=CAL.xyz),
    "Fit again with this Source": lambda *_: fitting(CAL.scores["a"]).predict(
        {"s": Source(WOOD, ["wood", "foliage"])}
    ),
    "give each class its codes": lambda *_: fitting(CAL.scores["a"], CODES[CAL.labels]),
    "give classes as a list": lambda *_: fitting(CAL.scores["a"], classes=CODED),
    "Pass a laspy.LasData as xyz": lambda model, cloud: model.decide({}, cloud.xyz),
    "Read it with laspy.read": lambda model, _: model.decide({}, "cloud.laz"),
    "has no points": lambda model, cloud: model.decide(cloud[:0]),
    "no field 'hag' for height": lambda model, cloud: model.decide(cloud, height="hag"),
    "which is the reference": lambda _, cloud: fitting(
        Source(label_field="classification"), "classification", xyz=cloud, classes=CODED
    ),
    "an array for each of them": lambda _, cloud: fitting(WOOD, xyz=[cloud, cloud]),
    "Pass the cloud that was decided": lambda model, cloud: ucrg.labelled_copy(
        cloud[:9], model.decide(cloud)
    ),
    "these classes have none": lambda _, cloud: ucrg.labelled_copy(
        cloud, fitting(CAL.labels).decide({"s": CAL.labels}), classification=True
    ),
    "holds ucrg's own prediction": lambda model, cloud: ucrg.score(
        ucrg.labelled_copy(cloud, model.decide(cloud), classification=True)
    ),
    "scored against itself": lambda _, cloud: ucrg.score(cloud, field="classification"),
    "has 2 points, but the truth has 3": lambda *_: ucrg.score([0, 1], [0, 1, 1]),
    "whole numbers": lambda *_: ucrg.score([0.3, 0.9], [0, 1]),
    "no labelled point": lambda *_: ucrg.score([0, 1], [-1, 255]),
    "one side is a path": lambda *_: ucrg.score([0, 1], "cloud.laz"),
    "there is only one": lambda *_: ucrg.compare(CAL.scores, CAL.labels, ["equal"]),
    "no plot 'c'": lambda *_: ucrg.compare(
        CAL.scores, CAL.labels, ["equal"], plots=CAL.xyz[:, 0] > UTM[0] + 7, query="c"
    ),
    "Did you mean 'weights'?": lambda model, _: ucrg.to_frame(model, "weight"),
}


@pytest.mark.parametrize("message", REFUSED, ids=lambda message: message[:30])
def test_wrong_input_is_refused_with_its_remedy(message, model, clouds):
    with pytest.raises(ucrg.UcrgError, match=re.escape(message)):
        REFUSED[message](model, clouds[0])
