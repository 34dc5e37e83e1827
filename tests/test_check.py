"""`check` refuses what `run` refuses, and tells a fault that many files share once."""

import shutil

import numpy as np
import pytest
from support import CODES, axes, command, edit, plot, save_plot, write_las, write_ply

import ucrg

CAL, QUERY = plot(0), plot(1)


def add(study, text):
    study.write_text(study.read_text() + text + "\n")


def under_clouds(study, line):
    edit(study, "[clouds]\n", f"[clouds]\n{line}\n")


def no_plots(study):
    edit(study, 'calibration = ["clouds/cal.laz"]\n', "")


def no_sources(study):
    study.write_text(study.read_text().partition("[sources")[0])


def answer(study, rows):
    lines = [
        f"q1,{x},{y},{z},{CODES[c]}\n"
        for (x, y, z), c in zip(QUERY.xyz[rows], QUERY.labels[rows], strict=True)
    ]
    (study.parent / "labels.csv").write_text("".join(["cloud,x,y,z,class\n", *lines]))
    under_clouds(study, 'labels = ["labels.csv"]')


def replace_plot(study, xyz=CAL.xyz, codes=CODES[CAL.labels]):
    write_las(study.parent / "clouds/cal.laz", xyz, classification=codes)


def noise_at_wood(study):
    codes = np.where(QUERY.labels == 2, 7, 0)
    write_las(study.parent / "clouds/q1.laz", QUERY.xyz, classification=codes)


def labels_without_coordinates(study):
    lost = np.arange(len(CAL.xyz)) % 50 == 0
    xyz, codes = np.where(lost[:, None], np.nan, CAL.xyz), np.where(lost, CODES[CAL.labels], np.nan)
    write_ply(study.parent / "clouds/cal.ply", axes(xyz) | {"classification": codes})
    edit(study, "cal.laz", "cal.ply")


def namesake(study):
    shutil.copy(study.parent / "clouds/q1.laz", study.parent / "clouds/Q1.laz")
    edit(study, '"clouds/q*.laz"', '"clouds/q1.laz", "clouds/Q1.laz"')


def trained_on_a_copy(study):
    shutil.copy(study.parent / "clouds/cal.laz", study.parent / "copy.laz")
    add(study, '[sources.own]\nmodel = "geometry"\nsteps = 2\ntraining = "copy.laz"')


def logits_in_one_query_cloud(study):
    np.save(study.parent / "a/q1.npy", np.log(QUERY.scores["a"]))


WOOD, GROUND = (np.flatnonzero(QUERY.labels == c)[:5] for c in (2, 0))
REFUSED = {
    "no source and no labels": [no_plots, no_sources],
    "'tuned' needs labels": [no_plots, lambda s: add(s, '[fusion]\nmethod = "tuned"')],
    "the refiner needs a calibration cloud": [
        *(no_plots, lambda s: answer(s, WOOD), lambda s: add(s, "[fusion]\nrefine = true"))
    ],
    "one class. Label points": [no_plots, no_sources, lambda s: answer(s, WOOD)],
    "all of one class": [
        no_plots,
        no_sources,
        noise_at_wood,
        lambda s: answer(s, [*WOOD, *GROUND]),
    ],
    "one class. Label the plots'": [
        no_sources,
        lambda s: replace_plot(s, codes=0 * CAL.labels + 2),
    ],
    "marks as noise": [
        *(no_plots, noise_at_wood, lambda s: answer(s, WOOD)),
        lambda s: add(s, '[fusion]\nmethod = "shared"'),
    ],
    "no labelled point": [
        *(lambda s: replace_plot(s, codes=0 * CAL.labels), lambda s: under_clouds(s, "ignore = 0"))
    ],
    "point has coordinates": [no_sources, labels_without_coordinates],
    "no points": [no_sources, lambda s: replace_plot(s, CAL.xyz[:0], CODES[:0])],
    "'equal' needs one": [no_sources, lambda s: add(s, '[fusion]\nmethod = "equal"')],
    "needs a weight": [lambda s: add(s, '[fusion]\nmethod = "fixed"')],
    "parameter of the gate": [lambda s: add(s, '[fusion]\nmethod = "auto"\ntemperature = 1')],
    "'bark' is not a class": [lambda s: add(s, '[fusion]\npair = ["wood", "bark"]')],
    "for height_field": [lambda s: under_clouds(s, 'height_field = "hag"')],
    "needs true distances": [lambda s: under_clouds(s, 'unit = { "clouds/q*" = "km" }')],
    "written to one file": [no_sources, namesake],
    "trained model": [lambda s: add(s, '[sources.own]\nmodel = "lost.model"')],
    "no training cloud": [lambda s: add(s, '[sources.own]\nmodel = "height"')],
    "trained on this cloud": [trained_on_a_copy],
    "negative scores": [logits_in_one_query_cloud, lambda s: add(s, '[fusion]\nmethod = "equal"')],
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_run_refuses_is_a_fault(study, out, words):
    for change in REFUSED[words]:
        change(study)
    if words == "written to one file" and len([*study.parent.glob("clouds/*1.laz")]) == 1:
        pytest.skip("this file system ignores case")
    before = sorted(study.parent.rglob("*"))
    checked = command("check", study)
    assert checked.exit_code == 1 and words in checked.stderr and "No faults" not in checked.output
    assert sorted(study.parent.rglob("*")) == before
    with pytest.raises(ucrg.UcrgError, match=words):
        ucrg.run(study, out, report=False)


def test_a_study_with_nothing_to_go_by_is_sent_to_label(study):
    no_plots(study)
    no_sources(study)
    printed = command("check", study).stdout
    assert printed.startswith("The clouds can be read") and f"ucrg label {study}" in printed
    answer(study, [*WOOD, *GROUND])
    assert command("check", study).stdout.startswith("No faults found.")


@pytest.mark.parametrize("keys", ['method = "auto"', 'method = "shared"\nrefine = true'])
def test_a_sound_study_without_plots_has_no_fault(study, keys):
    no_plots(study)
    answer(study, [*WOOD, *GROUND])
    add(study, f'[sources.own]\nmodel = "geometry"\ntraining = "clouds/cal.laz"\n[fusion]\n{keys}')
    found = ucrg.check(study)
    assert found.faults == () and [row[0] for row in found.tables[1].rows] == ["a", "b", "own"]


def test_a_study_without_query_clouds_is_good_only_for_fitting(study):
    edit(study, 'query = ["clouds/q*.laz"]', "")
    checked = command("check", study)
    assert checked.exit_code == 0 and "No faults" not in checked.output
    assert "`ucrg run` needs clouds to label" in checked.stdout


@pytest.mark.parametrize("plot_is_sound", [True, False])
def test_one_fault_in_many_files_is_one_message(study, tmp_path, plot_is_sound):
    for number in range(3, 6):
        save_plot(tmp_path, f"q{number}", plot(2))
    for number in range(1, 6):
        np.save(tmp_path / f"b/q{number}.npy", np.ones((number, 4)))
        if number > 1:
            (tmp_path / f"a/q{number}.npy").unlink()
    np.save(tmp_path / "a/q1.npy", np.ones((9, 4)))
    if not plot_is_sound:
        replace_plot(study, codes=CODES[CAL.labels] + 7)
    faults = ucrg.check(study).faults
    assert len(faults) == 3 + (not plot_is_sound)
    [missing], [short] = ([f for f in faults if words in f] for words in ("no file", "has 1 rows"))
    assert "The same fault is in 3 more files" in missing and "q5.laz" in missing
    assert "with other figures, is in 4 more files" in short and "q5.npy" in short
