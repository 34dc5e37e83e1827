"""`ucrg pick`, and what `auto` learns from the answers."""

import csv
import shutil

import laspy
import numpy as np
import pytest
from support import CODES, LEGEND, command, edit, fused, plot, save_plot, summary_of, write_las

import ucrg
from ucrg.align.inputs import CloudInput
from ucrg.jobs.questions import open_questions
from ucrg.labelling.stopping import stop_hint
from ucrg.sources.simulation import CLASSES

SOURCES = "".join(f'[sources.{s}]\npath = "{s}/{{name}}.npy"\n' for s in "ab")
PLOTS = {"q1": plot(1), "q2": plot(2)}


def make_survey(folder, sources=SOURCES, clouds=""):
    for name, made in PLOTS.items():
        save_plot(folder, name, made)
    (folder / "labels").mkdir()
    lists = f'[clouds]\nquery = ["clouds/q*.laz"]\nlabels = ["labels"]\n{clouds}\n'
    (folder / "ucrg.toml").write_text(LEGEND + lists + sources)
    return folder


@pytest.fixture
def survey(tmp_path):
    return make_survey(tmp_path)


def asked(path):
    """The cloud and row of each point of a label file."""
    with open(path) as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    gaps = [np.abs(PLOTS[r["cloud"]].xyz - [float(r[a]) for a in "xyz"]).max(axis=1) for r in rows]
    assert all(own.min() < 1e-6 for own in gaps)
    return [(r["cloud"], int(own.argmin())) for r, own in zip(rows, gaps, strict=True)]


def write_answers(path, points, classes=None):
    classes = classes or [CLASSES[PLOTS[cloud].labels[row]] for cloud, row in points]
    lines = [
        ",".join([cloud, *(f"{v:.3f}" for v in PLOTS[cloud].xyz[row]), name])
        for (cloud, row), name in zip(points, classes, strict=True)
    ]
    path.write_text("\n".join(["cloud,x,y,z,class", *lines]))


def play(folder, rounds, count=25):
    points = []
    for _ in range(rounds):
        picked = ucrg.pick(folder, count)
        points += (new := asked(picked.file))
        write_answers(folder / picked.file, new)
    return points, picked


def miou(folder):
    return ucrg.run(folder, folder / "out", report=False).scores.fusion.miou


def test_picked_answers_beat_the_first_map_and_come_back_unchanged(survey):
    before = miou(survey)
    points, last = play(survey, 4)
    assert len({*points}) == 100 and {cloud for cloud, _ in points} == {*PLOTS}
    assert miou(survey) > before + 2 and 0 < last.change < 0.15 and last.last == 25
    labels = {name: fused(survey / "out" / f"{name}.laz") for name in PLOTS}
    assert all(labels[cloud][row] == CODES[PLOTS[cloud].labels[row]] for cloud, row in points)
    assert np.sum(summary_of(survey / "out")["scores"]["fusion"]["confusion"]) == (
        sum(len(made.xyz) for made in PLOTS.values()) - 100
    )


def test_with_no_source_the_answers_and_the_shape_make_the_map(tmp_path):
    make_survey(tmp_path, sources="")
    points, _ = play(tmp_path, 4)
    assert {PLOTS[cloud].labels[row] for cloud, row in points} == {0, 1, 2, 3}
    assert miou(tmp_path) > 60


def test_answers_of_one_class_and_no_source_are_refused(tmp_path):
    make_survey(tmp_path, sources="")
    write_answers(tmp_path / "labels/a.csv", [("q1", 3), ("q1", 4)], ["wood", "wood"])
    with pytest.raises(ucrg.UcrgError, match="all of one class"):
        miou(tmp_path)
    assert ucrg.pick(tmp_path, 5).points == 5


def test_answers_on_top_of_a_plot_do_no_harm(tmp_path):
    save_plot(tmp_path, "cal", plot(0))
    before = miou(make_survey(tmp_path, clouds='calibration = ["clouds/cal.laz"]'))
    play(tmp_path, 1)
    assert miou(tmp_path) >= before


def test_the_clouds_own_labels_play_no_part(survey, tmp_path_factory):
    other = shutil.copytree(survey, tmp_path_factory.mktemp("other"), dirs_exist_ok=True)
    for name, made in PLOTS.items():
        write_las(
            other / "clouds" / f"{name}.laz", made.xyz, classification=CODES[made.labels[::-1]]
        )
    assert play(survey, 2)[0] == play(other, 2)[0]


def test_a_later_round_opens_no_cloud_until_one_changes(survey, monkeypatch):
    play(survey, 1)
    opened, scan = [], CloudInput.scan
    monkeypatch.setattr(CloudInput, "scan", lambda cloud: opened.append(cloud) or scan(cloud))
    play(survey, 2)
    assert not opened
    np.save(survey / "a/q1.npy", PLOTS["q1"].scores["b"])
    ucrg.pick(survey)
    assert opened


def test_a_damaged_cache_is_made_again(survey):
    first = asked(ucrg.pick(survey, 10, survey / "one.csv").file)
    next((survey / ".ucrg").rglob("sample.npz")).write_bytes(b"PK\x03\x04 cut short")
    assert asked(ucrg.pick(survey, 10, survey / "two.csv").file) == first


def test_a_skipped_point_is_never_asked_again(survey, monkeypatch):
    monkeypatch.setattr("ucrg.jobs.describing.SAMPLED", 200)
    first = asked(ucrg.pick(survey, 150).file)
    write_answers(survey / "labels/round-1.csv", first, ["skip"] * 150)
    rest = asked(ucrg.pick(survey, 150).file)
    assert 0 < len(rest) < 60 and not {*first} & {*rest}


def test_answers_and_other_files_are_never_replaced(survey):
    path = survey / "labels/round-1.csv"
    ucrg.pick(survey, 5, path)
    ucrg.pick(survey, 6, path)  # Nobody has touched it.
    write_answers(path, asked(path))
    (notes := survey / "notes.csv").write_text("tree,height\n1,20\n")
    for taken in (path, notes):
        before, result = taken.read_bytes(), command("pick", survey, "-o", taken)
        assert result.exit_code == 1 and "holds answers or other work" in result.stderr
        assert taken.read_bytes() == before


def test_the_command_says_how_things_stand(survey):
    assert "no answers yet" in command("pick", survey, "-o", survey / "elsewhere.csv").stdout
    play(survey, 2)
    text = command("pick", survey, "-n", 7).stdout
    assert "The last 25 answers changed" in text and "7 points" in text and "round-3.csv" in text


@pytest.mark.parametrize(
    ("last", "change", "answers", "understory", "advice"),
    [
        (25, 0.01, [10, 10, 40, 40], 0.1, "It has settled: you can stop."),
        (25, 0.03, [10, 10, 40, 40], 0.1, "More should still help."),
        (5, 0.01, [10, 10, 40, 40], 0.1, "More should still help."),
        (25, 0.01, [10, 10, 40, 39], 0.1, "It is too early to stop"),
        (25, 0.01, [10, 4, 90, 90], 0.1, "Go on, since there are few answers for understory."),
        (25, 0.01, [10, 0, 90, 90], 0.0, "next to no understory. If that is right, you can stop."),
    ],
)
def test_stopping_needs_a_still_map_and_enough_answers(last, change, answers, understory, advice):
    shares = np.array([0.3, understory, 0.2, 0.5 - understory])
    assert advice in stop_hint(last, change, CLASSES, np.array(answers), shares)


def test_a_class_that_no_source_knows_is_found(tmp_path):
    make_survey(tmp_path)
    for name, made in PLOTS.items():
        for source, scores in made.scores.items():
            np.save(tmp_path / source / f"{name}.npy", scores * [1, 0, 1, 1])
    play(tmp_path, 4)
    assert ucrg.run(tmp_path, tmp_path / "out", report=False).scores.fusion.iou["understory"] > 50


def test_a_plainly_wrong_answer_is_listed_for_a_second_look(survey):
    play(survey, 3)
    top = int(np.argmax(PLOTS["q1"].xyz[:, 2] * (PLOTS["q1"].labels == 3)))
    write_answers(survey / "labels/slip.csv", [("q1", top)], ["ground"])
    result = command("run", survey, "-o", survey / "out")
    assert "slip.csv, line 2: ground" in " ".join(
        summary_of(survey / "out")["labels"]["doubted"][:3]
    )
    assert "second look" in result.stdout and fused(survey / "out/q1.laz")[top] == CODES[0]


def test_a_brushed_patch_does_not_drown_single_answers(survey):
    play(survey, 4)
    before = miou(survey)
    made = PLOTS["q1"]
    patch = np.flatnonzero((made.xyz[:, 0] < np.median(made.xyz[:, 0])) & (made.labels == 0))
    write_answers(survey / "labels/brush.csv", [("q1", row) for row in patch])
    assert len(patch) > 500 and miou(survey) > before - 1


def test_features_are_the_same_in_memory_in_regions_and_in_tiles(tmp_path, monkeypatch):
    def features(folder):
        with open_questions(folder) as questions:
            sample = questions.sample
        return sample.features[:, np.lexsort([sample.features[0], *sample.xyz.round(3).T])]

    made, whole, tiles = PLOTS["q1"], tmp_path / "whole", tmp_path / "tiles"
    west = made.xyz[:, 0] < np.median(made.xyz[:, 0])
    lists = f'[clouds]\nquery = ["clouds"]\ntiled = true\n{SOURCES}'
    for folder, parts in ((whole, [slice(None)]), (tiles, [west, ~west])):
        for number, rows in enumerate(parts):
            save_plot(folder, f"q{number}", made, rows)
        (folder / "ucrg.toml").write_text(LEGEND + lists)
    monkeypatch.setattr("ucrg.fusion.auto.fitting.spacing_of", lambda clouds: 0.15)
    expected = features(whole)
    assert np.abs(features(tiles) - expected).max() < 0.02
    shutil.rmtree(whole / ".ucrg")
    monkeypatch.setattr("ucrg.engine.runner.REGION_POINTS", 1500)
    assert (features(whole) == expected).all()


def test_a_saved_model_with_answers_labels_alike_in_any_chunks(survey):
    play(survey, 2)
    ucrg.run(survey, survey / "out", report=False)
    ucrg.apply(survey / "out/model.json", survey, survey / "applied", chunk_size=777)
    one, other = (laspy.read(survey / name / "q2.laz") for name in ("out", "applied"))
    assert (one.ucrg_class == other.ucrg_class).all()
    assert (one.ucrg_confidence == other.ucrg_confidence).all()


def test_positions_are_in_the_clouds_own_unit(survey):
    for name, made in PLOTS.items():
        write_las(survey / "clouds" / f"{name}.laz", (made.xyz - made.xyz[0]) / 0.3048)
    edit(survey / "ucrg.toml", "[clouds]", '[clouds]\nunit = "foot"')
    with (survey / ucrg.pick(survey, 5).file).open() as file:
        for row in csv.DictReader(file):
            xyz = laspy.read(survey / "clouds" / f"{row['cloud']}.laz").xyz
            assert np.abs(xyz - [float(row[a]) for a in "xyz"]).max(axis=1).min() < 1e-6


@pytest.mark.parametrize("start", [None, "plot"])
def test_the_loop_on_arrays(start):
    made, cal = PLOTS["q1"], plot(0)
    start = start and ucrg.fit(cal.scores, cal.labels, xyz=cal.xyz, classes=CLASSES)
    loop, rows = ucrg.AnswerLoop(made.scores, made.xyz, CLASSES, start=start), []
    before = loop.decide().labels == made.labels
    for _ in range(4):
        rows += [*(new := loop.pick(25))]
        loop.answer(new, made.labels[new])
    after = loop.decide().labels == made.labels
    assert len({*rows}) == 100 and after[rows].all() and 0 < loop.change < 0.1
    assert np.delete(after, rows).mean() > np.delete(before, rows).mean() + (
        -0.002 if start else 0.01
    )
    with pytest.raises(ucrg.UcrgError, match="expected rows"):
        loop.answer([len(made.xyz)], [0])


def test_the_experiment_draws_picked_beside_random(study, out, monkeypatch):
    monkeypatch.setattr("ucrg.evaluate.answers.SEEDS", [0])
    table = ucrg.compare([study], out, ["equal"], experiments=["answers"]).tables["answers"]
    first, *_, last = table.rows
    assert (first[1], last[1]) == (0, 300) and first[2] == first[3] < last[3] < last[2]
    assert "auto with answers" in (out / "report.html").read_text("utf-8")
