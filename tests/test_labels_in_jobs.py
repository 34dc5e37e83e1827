"""A study's labels are learnt from, come back unchanged, and are never scored."""

import laspy
import numpy as np
import pytest
from support import CODES, command, edit, fused, plot, save_plot, summary_of, write_las

import ucrg
from ucrg.commands.plot import _preview
from ucrg.core.errors import UcrgError
from ucrg.core.progress import SILENT
from ucrg.geometry.kdtree import KDTree
from ucrg.geometry.patches import thinned_patches
from ucrg.io.label_text import label_file_text
from ucrg.io.labels import read_label_file
from ucrg.jobs.answered import for_learning
from ucrg.sources.simulation import CLASSES
from ucrg.study.study import Study

ROWS = np.arange(7, 5000, 25)
TRUE = plot(1).labels[ROWS]
WRONG = (TRUE + 1) % 4


def answer(study, rows=ROWS, classes=TRUE, name="a.csv"):
    if "labels =" not in study.read_text():
        edit(study, "[clouds]\n", '[clouds]\nlabels = ["labels"]\n')
        (study.parent / "labels").mkdir()
    text = label_file_text(["q1"] * len(rows), plot(1).xyz[rows], np.array(CLASSES)[classes])
    (study.parent / "labels" / name).write_text(text)


def without_plots(study):
    edit(study, 'calibration = ["clouds/cal.laz"]\n', "")


def without_sources(study):
    study.write_text(study.read_text().partition("[sources")[0])


@pytest.mark.parametrize("method", [m for m in ucrg.METHODS if m != "fixed"])
def test_labels_come_back_unchanged_and_are_not_scored(study, out, method):
    answer(study, classes=WRONG)
    without_plots(study)
    summary = ucrg.run(study, out, method, scores=True, classification=True, report=False)
    written = laspy.read(out / "q1.laz")
    np.testing.assert_array_equal(written.ucrg_class[ROWS], CODES[WRONG])
    np.testing.assert_array_equal(np.asarray(written.classification)[ROWS], CODES[WRONG])
    assert (written.ucrg_confidence[ROWS] == 1).all()
    scores = np.column_stack([written[f"ucrg_p_{name}"] for name in CLASSES])
    np.testing.assert_array_equal(scores[ROWS], np.eye(4)[WRONG])

    rest, scored = np.delete(np.arange(len(written)), ROWS), summary.clouds[0].scores
    for own in (scored.fusion, *scored.sources.values()):
        assert own.confusion.sum() == len(rest)
    right = written.ucrg_class[rest] == CODES[plot(1).labels[rest]]
    assert scored.fusion.accuracy == pytest.approx(100 * right.mean())
    assert [cloud.labels for cloud in summary.clouds] == [len(ROWS), 0]


@pytest.mark.parametrize("options", [{}, {"refine": True}])
def test_answers_are_learnt_and_the_label_field_is_not(study, out, options):
    rows = ROWS[::4]
    follows_b = plot(1).scores["b"][rows].argmax(axis=1)
    answer(study, rows, follows_b)
    without_plots(study)
    ucrg.run(study, out, "select", report=False, **options)
    np.testing.assert_array_equal(fused(out / "q2.laz"), CODES[plot(2).scores["b"].argmax(axis=1)])
    before = (out / "model.json").read_bytes()
    write_las(
        study.parent / "clouds/q1.laz",
        plot(1).xyz,
        classification=plot(1).labels + 90,
    )
    ucrg.run(study, out, "select", report=False, **options)
    assert (out / "model.json").read_bytes() == before


def test_answers_add_to_the_plots(study, out):
    alone = ucrg.run(study, out, "shared", report=False).model.labelled_points
    answer(study)
    both = ucrg.run(study, out, "shared", report=False).model.labelled_points
    [learnt] = for_learning(Study.open(study))
    added = [both[name] - alone[name] for name in CLASSES]
    assert added == np.bincount(learnt.answers.classes, minlength=4).tolist()
    assert sum(added) > len(ROWS) / 2


def test_a_patch_does_not_drown_single_answers(study):
    xyz, labels = plot(1).xyz, plot(1).labels
    patch = np.flatnonzero((labels == 0) & (xyz[:, 0] < np.median(xyz[:, 0])))
    singles = np.flatnonzero(labels != 0)[::150]
    answer(study, patch, labels[patch], "patch.csv")
    answer(study, singles, labels[singles])
    [learnt] = for_learning(Study.open(study))
    assert np.isin(singles, learnt.answers.rows).all()
    assert 0 < np.isin(patch, learnt.answers.rows).sum() < len(patch) / 5


def test_thinning_keeps_a_few_of_each_class_in_each_cell_in_any_order():
    rng = np.random.default_rng(0)
    xyz, classes = rng.random((600, 3)) * 3, rng.integers(0, 3, 600).astype(np.uint8)
    kept = thinned_patches(xyz, classes, 1.0, each=6)
    keys = np.column_stack([np.floor(xyz), classes])
    before, after = (np.unique(own, axis=0, return_counts=True)[1] for own in (keys, keys[kept]))
    np.testing.assert_array_equal(after, np.minimum(before, 6))
    order = rng.permutation(600)
    assert {*order[thinned_patches(xyz[order], classes[order], 1.0, each=6)]} == {*kept}


def test_chunks_and_workers_change_nothing(study, out):
    answer(study, classes=WRONG)
    whole = ucrg.run(study, out / "a", "shared", report=False)
    split = ucrg.run(study, out / "b", "shared", report=False, chunk_size=333, workers=2)
    np.testing.assert_array_equal(fused(out / "a/q1.laz"), fused(out / "b/q1.laz"))
    np.testing.assert_array_equal(whole.scores.fusion.confusion, split.scores.fusion.confusion)


def test_apply_redoes_only_the_cloud_whose_answers_changed(study, out):
    ucrg.fit_study(study, model := study.parent / "model.json", "equal")
    answer(study)
    ucrg.apply(model, study, out)
    answer(study, ROWS[:3], WRONG[:3], "b.csv")
    result = command("apply", model, study, "-o", out)
    assert "b.csv, line 2 replaces the earlier answer" in result.output
    assert "Your labels" in result.output
    summary, expected = summary_of(out), np.r_[WRONG[:3], TRUE[3:]]
    assert [cloud["kept"] for cloud in summary["clouds"]] == [False, True]
    assert [*summary["labels"]["class_points"].values()] == np.bincount(expected).tolist()

    used = read_label_file(out / "labels-used.csv", Study.open(study).legend)
    rows = used.columns["row"].astype(int)
    assert sorted(rows) == ROWS.tolist()
    np.testing.assert_array_equal(fused(out / "q1.laz")[rows], CODES[used.classes])
    np.testing.assert_array_equal(fused(out / "q1.laz")[ROWS], CODES[expected])

    edit(study, 'labels = ["labels"]\n', "")
    ucrg.apply(model, study, out)
    assert (out / "labels-used.csv").read_text() == "cloud,x,y,z,class,row\n"


@pytest.mark.parametrize("tiled", ["", "tiled = true\n"])
def test_a_point_in_two_tiles_is_answered_in_both_and_scored_in_neither(study, out, tiled):
    x = plot(1).xyz[:, 0] - np.median(plot(1).xyz[:, 0])
    tiles = {"q1": np.flatnonzero(x < 1), "q2": np.flatnonzero(x > -1)}
    for name, rows in tiles.items():
        save_plot(study.parent, name, plot(1), rows)
    edit(study, "[clouds]\n", f"[clouds]\n{tiled}")
    answered = np.flatnonzero(np.abs(x) < 1)[::10]
    answer(study, answered, classes := (plot(1).labels[answered] + 1) % 4)
    summary = ucrg.run(study, out, "equal", report=False)
    for name, rows in tiles.items():
        found = fused(out / f"{name}.laz")[np.searchsorted(rows, answered)]
        np.testing.assert_array_equal(found, CODES[classes])
    assert summary.scores.fusion.confusion.sum() == len(x) - len(answered)


def test_a_cloud_whose_reference_is_all_answers_is_not_scored(study, out):
    edit(study, "[clouds]\n", '[clouds]\nlabels = ["clouds/q1.laz"]\n')
    first, second = ucrg.run(study, out, "equal").clouds
    assert "your own labels" in first.not_scored
    assert second.scores


def test_with_nothing_to_go_by_it_says_how_to_begin(study, out):
    answer(study, ROWS[:0], TRUE[:0])
    without_plots(study)
    with pytest.raises(UcrgError, match=r"'tuned' needs labels.*ucrg label"):
        ucrg.run(study, out, "tuned")
    without_sources(study)
    with pytest.raises(UcrgError, match=r"no source and no labels.*ucrg label.*ucrg pick"):
        ucrg.run(study, out)
    assert not out.exists()


def test_plot_draws_the_labels_and_matches_them_once(study, out, monkeypatch):
    answer(study, classes=WRONG)
    study.write_text(study.read_text() + '[fusion]\nmethod = "shared"\n')
    matched, original = [], Study.read_answers
    monkeypatch.setattr(Study, "read_answers", lambda own: matched.append(1) or original(own))
    preview = _preview(Study.open(study), study.parent / "clouds/q1.laz", None, out, SILENT)
    rows = KDTree(preview.xyz).nearest(plot(1).xyz[ROWS])[1][:, 0]
    np.testing.assert_array_equal(preview.labels[rows], WRONG)
    assert matched == [1]


def test_a_label_file_is_never_replaced(study):
    answer(study, name="labels-used.csv")
    with pytest.raises(UcrgError, match="would replace the input"):
        ucrg.run(study, study.parent / "labels", "equal", overwrite=True)


def test_train_learns_from_labels_in_their_surroundings(study, out):
    answer(study)
    without_plots(study)
    without_sources(study)
    write_las(study.parent / "clouds/q1.laz", plot(1).xyz)
    ucrg.train(study, (), out / "own.model", steps=30)
    ucrg.predict(out / "own.model", [study.parent / "clouds/q2.laz"], out)
    right = np.load(out / "q2.npy").argmax(axis=1) == plot(2).labels
    assert right.mean() > np.bincount(plot(2).labels).max() / len(right) + 0.2


def test_check_counts_labels_and_collects_the_faults_of_every_file(study):
    answer(study)
    labels = study.parent / "labels"
    (labels / "b.csv").write_text("x,y,z,class\n1,2,3,wood\n")
    (labels / "c.csv").write_text("x,y,z,class\n1,2,3,wod\n")
    (labels / "d.xlsx").write_text("")
    found = ucrg.check(study)
    assert [row[1] for row in found.tables[-1].rows] == np.bincount(TRUE).tolist()
    assert len(found.faults) == 2
    assert "d.xlsx" in command("check", study).output
