"""`ucrg sample` and `ucrg assess`, on files."""

import csv
import json
import shutil

import laspy
import numpy as np
import pytest
from support import (
    CLASSES,
    CODES,
    command,
    edit,
    make_study,
    plot,
    save_plot,
    write_las,
    write_study,
)

import ucrg
from ucrg.align.reader import CloudReader
from ucrg.io.base import PointFile
from ucrg.io.check_codes import CheckCode

TRUTH = {
    (f"q{seed}", *xyz): CLASSES[label]
    for seed in (1, 2)
    for xyz, label in zip(plot(seed).xyz.round(3).tolist(), plot(seed).labels, strict=True)
}


def read(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def write(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def point(row, cloud=None):
    return cloud or row["cloud"], *(round(float(row[axis]), 3) for axis in "xyz")


def answered(path, cloud=None):
    return [row | {"class": TRUTH[point(row, cloud)]} for row in read(path)]


def census(out, cloud=None):
    """With every point checked, each estimate is the truth."""
    path = ucrg.sample(out, 100_000, out.parent / "all.csv")
    return ucrg.assess(out, write(out.parent / "answered.csv", answered(path, cloud)))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        make_study(folder)
        ucrg.run("ucrg.toml", "out", "tuned")
    write(folder / "checks.csv", answered(ucrg.sample(folder / "out", 300, folder / "empty.csv")))
    return folder


@pytest.fixture
def job(original, tmp_path):
    """A copy of a study with its map in out, and 300 checks in empty.csv and checks.csv."""
    return shutil.copytree(original, tmp_path / "job")


def refusal(job, rows):
    result = command("assess", job / "out", write(job / "edited.csv", rows))
    assert result.exit_code == 1
    return result.stderr


def test_the_file_shows_nothing_of_the_map(job):
    rows = read(job / "empty.csv")
    assert list(rows[0]) == ["cloud", "x", "y", "z", "class", "check"]
    assert len({point(row) for row in rows}) == 300 and not any(row["class"] for row in rows)
    codes = np.array([list(row["check"]) for row in rows])
    assert min(len({*column}) for column in codes.T[1:]) > 24
    result = command("sample", job / "out", "-n", 300, "-o", job / "again.csv")
    assert result.exit_code == 0 and f"ucrg label {job / 'ucrg.toml'} --points" in result.stdout
    assert read(job / "again.csv") == rows
    assert read(ucrg.sample(job / "out", 300, job / "again.csv", seed=1)) != rows


def test_the_command_gives_every_figure_and_heads_the_report(job):
    before = (job / "out/report.html").read_text("utf-8")
    for _ in range(2):
        result = command("assess", job / "out", job / "checks.csv", "--json", job / "found.json")
        assert result.exit_code == 0 and not result.stderr
    found = json.loads((job / "found.json").read_bytes())
    true = json.loads((job / "out/summary.json").read_bytes())["scores"]["fusion"]
    assert found["miou"]["low"] < true["miou"] < found["miou"]["high"] < found["miou"]["low"] + 15
    for name in ("iou", "precision", "recall", "share"):
        assert [list(found[name][c]) for c in CLASSES] == [["estimate", "low", "high"]] * 4
    assert list(found["gain"]) == ["a", "b"] and found["gain"]["b"]["low"] > 0
    page, headline = (job / "out/report.html").read_text("utf-8"), "The map scores {:.1f} mIoU"
    assert page.count(headline.format(found["miou"]["estimate"])) == page.count("<h1>") == 1
    assert headline.format(found["miou"]["estimate"]) in result.stdout
    assert f"About {found['more_checks']:,} more checks" in result.stdout
    assert page.partition("</header>")[2] == before.partition("</header>")[2]
    ucrg.run(job, job / "out", "equal")
    assert "The map scores" not in (job / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize("why", ["edited", "older"])
def test_a_report_that_is_not_this_maps_own_is_left(job, why):
    if why == "edited":
        edit(job / "out/report.html", "<h1>", "<h1>Ours. ")
    else:
        ucrg.run(job, job / "out", "equal", report=False)
    before = (job / "out/report.html").read_bytes()
    result = command("assess", job / "out", job / "checks.csv")
    assert result.exit_code == 0 and "the report was left as it is" in result.stderr
    assert (job / "out/report.html").read_bytes() == before


def test_a_census_gives_what_run_scores_with_partial_and_silent_sources(study, out, tmp_path):
    for seed, name in enumerate(("cal", "q1", "q2")):
        (tmp_path / "c").mkdir(exist_ok=True)
        scores = {s: own.copy() for s, own in plot(seed).scores.items()}
        scores["c"] = np.column_stack([scores["a"][:, 0], 1 - scores["a"][:, 0]])
        for source, own in scores.items():
            own[:100] = 0
            np.save(tmp_path / source / f"{name}.npy", own)
    rest = json.dumps(CLASSES[1:])
    with study.open("a") as file:
        file.write(f'[sources.c]\npath = "c/{{name}}.npy"\nclasses = {{0 = "ground", 1 = {rest}}}')
    equal = ucrg.run(study, tmp_path / "equal", "equal", report=False).scores.fusion
    scores = ucrg.run(study, out, "tuned", report=False).scores
    found, partial = census(out), scores.partial["c"]
    assert scores.fusion.confusion[:, -1].sum() == 200
    assert (found.miou.low, found.miou.high) == pytest.approx((scores.fusion.miou,) * 2)
    assert {name: own.estimate for name, own in found.iou.items()} == pytest.approx(
        scores.fusion.iou
    )
    assert found.gain["a"].estimate == pytest.approx(scores.fusion.miou - scores.sources["a"].miou)
    assert found.gain["c"].estimate == pytest.approx(partial.fusion.miou - partial.source.miou)
    assert found.gain["c"].classes == ("ground", "not ground") and found.more_checks == 0
    assert found.gain_over_equal.estimate == pytest.approx(scores.fusion.miou - equal.miou)


def test_noise_buffers_and_training_labels_are_not_drawn(study, out, tmp_path):
    made = plot(1)
    east = made.xyz[:, 0] - np.median(made.xyz[:, 0])
    save_plot(tmp_path, "q1", made, east < 2)
    save_plot(tmp_path, "q2", made, east > -2)
    cloud = laspy.read(tmp_path / "clouds/q1.laz")
    noise = np.flatnonzero(east[east < 2] < -3)[:50]
    cloud.classification[noise] = 7
    cloud.write(tmp_path / "clouds/q1.laz")
    rows = np.flatnonzero(east > -1)[::40]
    labels = [dict(zip("xyz", made.xyz[r], strict=True)) | {"class": "wood"} for r in rows]
    write(tmp_path / "labels.csv", labels)
    write_study(tmp_path, clouds='tiled = true\nlabels = ["labels.csv"]')
    scores = ucrg.run(study, out, "equal", report=False).scores
    found = census(out, "q1")
    drawn = [point(row, "q1") for row in read(tmp_path / "all.csv")]
    assert len(drawn) == len(made.xyz) - 50 - len(rows) == scores.fusion.confusion.sum()
    assert not {*drawn} & {point(row, "q1") for row in labels}
    assert found.miou.estimate == pytest.approx(scores.fusion.miou)


@pytest.mark.parametrize("suffix", ["ply", "csv", "bare"])
def test_maps_in_other_formats(study, out, tmp_path, suffix):
    if suffix == "bare":
        table = np.column_stack([plot(1).xyz, CODES[plot(1).labels]])
        np.savetxt(tmp_path / "clouds/q1.txt", table, "%.3f %.3f %.3f %d")
        write_study(tmp_path, '"clouds/q1.txt"')
    options = {"format": None if suffix == "bare" else suffix, "scores": True, "report": False}
    expected = ucrg.run(study, out, "equal", classification=True, **options).scores.fusion.miou
    assert census(out).miou.estimate == pytest.approx(expected)


def test_small_chunks_change_nothing(job, monkeypatch):
    expected, chunks = ucrg.assess(job / "out", job / "checks.csv"), PointFile.chunks
    monkeypatch.setattr(PointFile, "chunks", lambda file, size=0: chunks(file, 90))
    assert read(ucrg.sample(job / "out", 300, job / "again.csv")) == read(job / "empty.csv")
    monkeypatch.setattr(CloudReader.batches, "__defaults__", (90, None, None))
    assert ucrg.assess(job / "out", job / "checks.csv") == expected


def test_namesakes_are_told_apart_and_a_failed_cloud_is_named(study, out, tmp_path):
    for seed, folder in ((1, "north"), (2, "south")):
        (tmp_path / folder).mkdir()
        save_plot(tmp_path / folder, "007", plot(seed))
    sources = "".join(f'[sources.{s}]\npath = "{{folder}}/../{s}/{{name}}.npy"\n' for s in "ab")
    write_study(tmp_path, '"*/clouds/007.laz", "clouds/q1.laz"', sources=sources)
    (tmp_path / "a/q1.npy").unlink()
    assert command("run", study, "-o", out, "--method", "equal", "--no-report").exit_code == 1
    result = command("sample", out, "-n", 100, "-o", tmp_path / "new.csv")
    assert "clouds that failed: q1.laz" in result.stderr
    same = {"north/clouds/007": "q1", "south/clouds/007": "q2"}
    rows = [r | {"class": TRUTH[point(r, same[r["cloud"]])]} for r in read(tmp_path / "new.csv")]
    found = ucrg.assess(out, write(tmp_path / "new.csv", rows))
    assert found.checks.answered == 100 and found.gain_over_equal.estimate == 0


def test_a_spreadsheets_copy_gives_the_same(job):
    rows = read(job / "checks.csv")
    rows[150:] = [row | {"class": ""} for row in rows[150:]]
    expected = ucrg.assess(job / "out", write(job / "half.csv", rows))
    assert (expected.checks.answered, expected.checks.unanswered) == (150, 150)
    saved = [
        {"note": "seen; twice"}
        | {key.upper(): value.upper() for key, value in row.items()}
        | {axis.upper(): f"{float(row[axis]):.2f}".replace(".", ",") for axis in "xyz"}
        for row in sorted(rows[:150], key=point)
    ]
    found = ucrg.assess(job / "out", write(job / "saved.csv", saved, "utf-8-sig", delimiter=";"))
    assert found.checks.passed_over == 0
    assert found.updated(checks=expected.checks) == expected


def test_skips_and_gaps_are_reported(job):
    rows = read(job / "checks.csv")
    rows[:60] = [row | {"class": "skip"} for row in rows[:60]]
    del rows[100:107]
    printed = command("assess", job / "out", write(job / "edited.csv", rows)).stdout
    assert "233 checks" in printed and "Skipped: 60 more" in printed
    assert "7 checks had no answer" in printed and "wrong at every skipped point" in printed


def test_rows_that_are_not_from_the_sample_are_refused_by_line(job):
    rows = read(job / "checks.csv")
    other, code = "q2" if rows[5]["cloud"] == "q1" else "q1", rows[5]["check"]
    for change in (
        {"check": ""},
        {"check": code[:9] + "ab"[code[9] == "a"] + code[10:]},
        {"check": rows[6]["check"]},
        {"z": float(rows[5]["z"]) + 0.05},
        {"cloud": other},
    ):
        edited = [*rows[:5], rows[5] | change, *rows[6:]]
        assert "edited.csv, line 7: it is not from the sample" in refusal(job, edited)
    twice = [*rows, rows[0] | {"class": "skip"}]
    assert "line 302: it is the same point as" in refusal(job, twice)
    assert "ucrg sample" in refusal(job, [{k: r[k] for k in list(r)[:5]} for r in rows])
    assert "no check is answered" in refusal(job, read(job / "empty.csv"))
    assert "are too few" in refusal(job, rows[:3])
    assert "every answer is a skip" in refusal(job, [row | {"class": "skip"} for row in rows])


def test_samples_of_one_map_are_pooled_and_no_others(job):
    more = write(job / "more.csv", answered(ucrg.sample(job / "out", 900, job / "more.csv")))
    one, both = (ucrg.assess(job / "out", job / "checks.csv", *own) for own in ([], [more]))
    points = {point(row) for row in read(more) + read(job / "checks.csv")}
    assert both.checks.answered == len(points) > 1100 and both.checks.passed_over == 0
    assert both.miou.width == pytest.approx(one.miou.width / 2, rel=0.3)
    ucrg.run(job, job / "other", "equal", report=False)
    foreign = answered(ucrg.sample(job / "other", 20, job / "foreign.csv"))
    assert "line 302: it is not from" in refusal(job, read(job / "checks.csv") + foreign)


def test_checks_outlive_their_map_and_keep_their_weights(job):
    shares = ucrg.assess(job / "out", job / "checks.csv").share
    model = shutil.move(ucrg.fit_study(job, job / "m.json", "select") and job / "m.json", job / "n")
    shutil.rmtree(job / "out")
    ucrg.apply(model, job, job / "later", format="ply")
    found = ucrg.assess(job / "later", job / "checks.csv")
    assert [s.estimate for s in found.share.values()] == [s.estimate for s in shares.values()]
    assert found.miou.low < ucrg.score(job / "later").miou < found.miou.high
    assert ucrg.to_frame(found).loc["iou", "wood"].to_dict() == dict(found.iou["wood"])
    write_study(job, '"clouds/q1.laz"')
    ucrg.run(job, job / "out", "equal", report=False)
    assert "drawn from other clouds" in refusal(job, read(job / "checks.csv"))


def test_checks_stay_apart_from_fitting(job):
    write_study(job, clouds='labels = ["checks.csv"]')
    assert "it is a check sample" in command("run", job, "-o", job / "out").stderr
    rows = [{key: row[key] for key in list(row)[:5]} for row in read(job / "checks.csv")]
    write_study(job, clouds='labels = ["copied.csv"]')
    write(job / "copied.csv", rows[-20:])
    ucrg.run(job, job / "out", "equal", report=False)
    counts = ucrg.assess(job / "out", job / "checks.csv").checks
    assert (counts.answered, counts.training_labels, counts.skipped) == (280, 20, 0)
    write(job / "copied.csv", rows)
    ucrg.run(job, job / "out", "equal", report=False)
    assert "300 of its checks are training labels" in refusal(job, read(job / "checks.csv"))


def test_without_the_sources_the_rest_is_given(job):
    expected = ucrg.assess(job / "out", job / "checks.csv")
    (job / "a/q2.npy").unlink()
    found = ucrg.assess(job / "out", job / "checks.csv")
    assert found.gain == {"b": expected.gain["b"]} and found.gain_over_equal is None
    mailed = shutil.move(job / "out", job.parent / "mailed")
    result = command("assess", mailed, job / "checks.csv")
    assert f"scores {expected.miou.estimate:.1f} mIoU" in result.stdout
    assert "No gain is given over a, b" in result.stdout


def test_no_answer_is_ever_overwritten(job):
    (job / "typo.csv").write_text((job / "checks.csv").read_text().replace("wood", "wod"))
    write(job / "notes.csv", [row | {"note": "odd"} for row in read(job / "empty.csv")])
    for name in ("checks.csv", "typo.csv", "notes.csv"):
        before = (job / name).read_bytes()
        assert "never replaced" in command("sample", job / "out", "-o", job / name).stderr
        assert (job / name).read_bytes() == before
    result = command("assess", job / "out", *[job / "checks.csv", "--json"], job / "checks.csv")
    assert "would replace the input" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sample", "ouy", "-o", "new.csv"], "Did you mean 'out'"),
        (["sample", "clouds", "-o", "new.csv"], "Name the folder that `ucrg run`"),
        (["sample", "out", "-o", "new.csv", "-n", 0], "expected 1 to"),
        (["sample", "out", "-o", "new.csv", "--seed", -1], "expected 0 or more"),
        (["sample", "out", "-o", "new.laz"], "ends in .csv"),
        (["assess", "out", "none.csv"], "none.csv"),
        (["assess", "out", "checks.csv", "--width", 0], "expected 0.01 to 100"),
    ],
)
def test_bad_arguments(job, monkeypatch, arguments, message):
    monkeypatch.chdir(job)
    result = command(*arguments)
    assert result.exit_code == 1 and message in result.stderr and not (job / "new.csv").exists()


def test_a_changed_cloud_is_refused(job):
    write_las(job / "out/q2.laz", plot(2).xyz[:99])
    assert "but had" in command("sample", job / "out", "-o", job / "new.csv").stderr


def test_a_code_holds_a_survey_of_any_size():
    code = CheckCode(1, 2, 3, 999_999, 100_000, 10**10, 700, 10**11, 10**12)
    assert CheckCode.parse(f" {str(code).upper()} ") == code
    assert not any(map(CheckCode.parse, ["", "c", "12", "é", str(code)[:-8], str(code) * 2]))
