"""What a job leaves for the next step: classes.csv, and the lines on the terminal."""

import csv
import shlex

import numpy as np
import pytest
from support import CODES, LEGEND, command, edit, fused, plot, save_plot, write_study

import ucrg
from ucrg.study.paths import clouds_in

SHARED = "--method", "shared", "--no-report"


def classes_in(folder):
    return list(csv.DictReader((folder / "classes.csv").read_text("utf-8-sig").splitlines()))


def test_classes_csv_counts_the_points_that_were_written(study, out, tmp_path):
    for source in "ab":
        scores = np.load(path := tmp_path / f"{source}/q2.npy")
        np.save(path, scores * (np.arange(len(scores)) >= 70)[:, None])
    ucrg.run(study, out, "shared", report=False)
    rows = classes_in(out)
    assert [int(row["code"]) for row in rows] == [*CODES, *CODES, 255]
    assert (rows[-1]["class"], rows[-1]["points"]) == ("(no prediction)", "70")
    for row in rows:
        own = fused(out / row["cloud"]) == int(row["code"])
        assert int(row["points"]) == own.sum()
        assert float(row["share_percent"]) == pytest.approx(100 * own.mean(), abs=1e-4)
    ucrg.apply(out / "model.json", study, tmp_path / "later")
    assert classes_in(tmp_path / "later") == rows
    ucrg.run(study, out, "shared", report=False)  # Now every cloud is kept as it is.
    assert classes_in(out) == rows


def test_names_stay_text_in_a_spreadsheet(study, out, tmp_path):
    save_plot(tmp_path, "=1+1", plot(1))
    write_study(tmp_path, '"clouds/=1+1.laz"', legend=LEGEND.replace("wood", '"@wood, dead"'))
    ucrg.run(study, out, "shared", report=False)
    assert [*classes_in(out)[2].values()][:2] == ["'=1+1.laz", "'@wood, dead"]


@pytest.mark.parametrize("job", ["run", "apply"])
def test_an_edited_classes_csv_is_not_replaced(study, out, job):
    ucrg.run(study, out, "shared", report=False)
    (out / "classes.csv").write_text("mine")
    again = ("run", study, *SHARED) if job == "run" else ("apply", out / "model.json", study)
    assert "classes.csv (edited since)" in command(*again, "-o", out).stderr
    assert (out / "classes.csv").read_text() == "mine"
    assert command(*again, "-o", out, "--overwrite").exit_code == 0 and classes_in(out)


def test_the_table_and_text_clouds_are_not_taken_for_each_other(study, out, tmp_path):
    ucrg.run(study, out, "shared", report=False, format="csv")
    assert [path.name for path in clouds_in(out)] == ["q1.csv", "q2.csv"]
    save_plot(tmp_path, "classes", plot(1))
    edit(study, "q*", "classes")
    with pytest.raises(ucrg.UcrgError, match="Rename the cloud"):
        ucrg.run(study, out, "shared", format="csv")


@pytest.mark.parametrize("job", ["run", "apply", "fit"])
def test_the_result_and_next_step_come_first_and_weights_on_request(study, tmp_path, job):
    model, out = tmp_path / "model.json", tmp_path / "my map"
    ucrg.fit_study(study, model, "shared")
    arguments = {
        "run": (study, "-o", out, *SHARED),
        "apply": (model, study, "-o", out),
        "fit": (study, "-o", model, *SHARED[:2]),
    }[job]
    plain, detailed = (command(job, *arguments, *more).stdout for more in ([], ["--details"]))
    assert plain.startswith("Wrote ") and "Next" in plain.splitlines()[:8]
    for words in ("τ = 0.01", "τ sets how", "Weights", "How the sources were read"):
        assert words in detailed and words not in plain
    assert plain.count("A class's IoU is") == (job == "run")


def test_the_next_step_can_be_pasted(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edit(study, "[clouds]", "[clouds]\nscore_query = false")
    printed = command("run", study, "-o", "map", *SHARED).stdout
    [line] = [line for line in printed.splitlines() if "ucrg sample" in line]
    assert command(*shlex.split(line.partition("ucrg ")[2])).exit_code == 0
