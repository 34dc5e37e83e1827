"""What a run says of its own map, on each kind of evidence; and `evaluate` on folders."""

import json
import shutil

import numpy as np
import pytest
from support import CODES, command, edit, plot, save_plot, write_las, write_study

import ucrg
from ucrg.report.verdict import run_verdict


def words(summary):
    verdict = run_verdict(summary)
    return " ".join([verdict.headline, verdict.evidence, *verdict.findings, verdict.next_step])


def label_only(folder, name, seed, rows):
    codes = np.zeros(len(plot(seed).labels), np.uint8)
    codes[rows] = CODES[plot(seed).labels[rows]]
    write_las(folder / f"clouds/{name}.laz", plot(seed).xyz, classification=codes)


@pytest.mark.parametrize(
    ("evidence", "made"),
    [
        ("", "without any label"),
        ('labels = ["labels.csv"]', "from 40 points that you labelled"),
        ('calibration = ["clouds/cal.laz"]', "from 1 calibration plot"),
    ],
)
def test_no_figure_is_stated_without_query_labels(study, out, tmp_path, evidence, made):
    rows = zip(plot(1).xyz[:40].tolist(), CODES[plot(1).labels], strict=False)
    lines = (f"q1,{x},{y},{z},{code}\n" for (x, y, z), code in rows)
    (tmp_path / "labels.csv").write_text("".join(["cloud,x,y,z,class\n", *lines]))
    edit(study, 'calibration = ["clouds/cal.laz"]', f"{evidence}\nscore_query = false")
    text = words(ucrg.run(study, out, report=False))
    assert made in text and "mIoU" not in text and "weak" not in text
    assert "`ucrg sample`" in text and "`ucrg pick`" in text


def test_a_held_out_figure_is_the_plots_own(study, out):
    write_study(study.parent, '"clouds/q2.laz"', "score_query = false")
    edit(study, '"clouds/cal.laz"', '"clouds/cal.laz", "clouds/q1.laz"')
    summary = ucrg.run(study, out, report=False)
    low, high = sorted(summary.model.held_out.by_plot)
    assert f"from {low:.1f} to {high:.1f}. That is their score, not the survey's" in words(summary)
    assert run_verdict(summary).headline == "Nothing measures how good this map is."


def test_query_labels_speak_only_for_what_they_cover(study, out, tmp_path):
    edit(study, "[clouds]", "[clouds]\nignore = [0]")
    whole = words(ucrg.run(study, out, "tuned", report=False))
    assert whole.startswith("The fusion scores") and "ucrg sample" not in whole
    label_only(tmp_path, "q2", 2, [])
    one_cloud = words(ucrg.run(study, out, "tuned", report=False))
    label_only(tmp_path, "q1", 1, slice(None, None, 10))
    patches = words(ucrg.run(study, out, "tuned", report=False))
    assert one_cloud.startswith("On 1 of the 2 clouds")
    assert "cover 10% of the points" in patches and "no figure for the survey" in patches
    assert all("No class is weak" not in t and "ucrg sample" in t for t in (one_cloud, patches))


def test_evaluate_pools_folders(study, out, tmp_path):
    expected = ucrg.run(study, out, "tuned", report=False).scores.fusion
    points, plain = expected.confusion.sum(), tmp_path / "plain"
    shutil.copytree(out, plain, ignore=shutil.ignore_patterns("*.json", ".ucrg"))
    shutil.copy(out / "q1.laz", out / "older.laz")
    for arguments in ([out], [plain], [out, tmp_path / "clouds", "--study", study]):
        found = json.loads(command("evaluate", *arguments, "--json").stdout)
        assert (found["miou"], found["points"]) == (pytest.approx(expected.miou), points)
    result = command("evaluate", out, tmp_path / "clouds")
    assert f"Scored {points:,} points in 2 clouds" in result.stdout
    assert "cal.laz (it has no prediction)" in result.stderr
    assert ucrg.score(out / "q2.laz", tmp_path / "clouds").points == len(plot(2).xyz)
    label_only(tmp_path, "q2", 2, [])
    assert ucrg.score(out, tmp_path / "clouds").points == len(plot(1).xyz)
    assert "holds no cloud" in command("evaluate", out / ".ucrg").stderr
    assert "Name each pair alike" in command("evaluate", out / "older.laz", plain).stderr
    shutil.copy(plain / "q1.laz", plain / "q1.las")
    assert "have one name" in command("evaluate", plain, tmp_path / "clouds").stderr


def test_evaluate_counts_a_buffer_once(study, out, tmp_path):
    east = plot(1).xyz[:, 0] - np.median(plot(1).xyz[:, 0])
    save_plot(tmp_path, "q1", plot(1), east < 2)
    save_plot(tmp_path, "q2", plot(1), east > -2)
    expected, found = ucrg.run(study, out, "tuned", report=False).scores.fusion, ucrg.score(out)
    assert found.points == len(east) and found.miou == pytest.approx(expected.miou)
