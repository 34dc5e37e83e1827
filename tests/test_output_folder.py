"""No job replaces a user's file, shares its folder, or leaves an older result unmentioned."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import CODES, command, edit, fused, plot, save_plot, write_las, write_study

import ucrg
from ucrg.evaluate.experiments import EXPERIMENT_TABLES

SHARED = "--method", "shared"


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and ".ucrg" not in p.parts)
    return {path: path.read_bytes() for path in files}


def arguments_of(job, study, out):
    """Each command that writes, with one of the files that it would write."""
    model, source = study.parent / "fitted.json", study.parent / "source.model"
    if job in ("apply", "plot"):
        ucrg.fit_study(study, model, "shared")
    if job == "predict":
        ucrg.train(study, [study.parent / "clouds/cal.laz"], source, steps=2)
    cloud = study.parent / "clouds/q1.laz"
    return {
        "run": (("run", study, *SHARED, "-o", out), "report.html"),
        "apply": (("apply", model, study, "-o", out), "q2.laz"),
        "fit": (("fit", study, *SHARED, "-o", out / "m.json"), "m.json"),
        "select": (("select", study, "-o", out / "s.json"), "s.json"),
        "compare": (("compare", study, *SHARED, "-o", out), "methods.csv"),
        "plot": (("plot", study, "--model", model, "-o", out), "q1-views.pdf"),
        "train": (("train", study, cloud, "--steps", 2, "-o", out / "t"), "t"),
        "predict": (("predict", source, cloud, "-o", out), "q1.provenance.json"),
    }[job]


@pytest.mark.parametrize(
    "job", ["run", "apply", "fit", "select", "compare", "plot", "train", "predict"]
)
def test_a_users_file_is_replaced_only_on_request(study, out, job):
    arguments, name = arguments_of(job, study, out)
    out.mkdir()
    (out / name).write_text("mine")
    result = command(*arguments)
    assert result.exit_code == 1 and f"{name} (not written by ucrg)" in result.stderr
    assert "--overwrite" in result.stderr
    assert [path.name for path in out.iterdir()] == [name] and (out / name).read_text() == "mine"

    assert command(*arguments, "--overwrite").exit_code == 0
    ours = (out / name).read_bytes()
    (out / name).write_bytes(ours[:-1] + b"?")
    assert f"{name} (edited since)" in command(*arguments).stderr
    assert (out / name).read_bytes().endswith(b"?")


def test_overwrite_never_covers_an_input(study, tmp_path):
    result = command("run", study, "-o", tmp_path / "clouds", "--overwrite")
    assert "would replace the input" in result.stderr


def test_a_file_saved_while_the_job_runs_survives(study, out):
    class Saving(ucrg.Progress):
        def begin(self, task, total=None):
            if task == "Labelling":
                (out / "q1.laz").write_text("mine")

    with pytest.raises(ucrg.CloudsFailedError, match="not written by ucrg"):
        ucrg.run(study, out, "shared", progress=Saving())
    assert (out / "q1.laz").read_text() == "mine" and (out / "q2.laz").exists()


def test_a_model_is_saved_only_over_another_model(tmp_path):
    model, path = ucrg.fit(plot(0).scores, plot(0).labels, "shared"), tmp_path / "m.json"
    path.write_text('{"mine": 1}')
    with pytest.raises(ucrg.UcrgError, match="overwrite=True"):
        model.save(path)
    model.save(path, overwrite=True)
    ucrg.fit(plot(0).scores, plot(0).labels, "equal").save(path)
    assert ucrg.load(path).method == "equal"


def test_a_copied_folder_is_still_ucrgs(study, out, tmp_path):
    ucrg.run(study, out, "shared")
    copy = shutil.copytree(out, tmp_path / "copy", copy_function=shutil.copy)
    assert all(cloud.kept for cloud in ucrg.run(study, copy, "shared").clouds)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_stop_at_the_moment_of_replacing_blocks_no_rerun(study, out, monkeypatch, moment):
    ucrg.run(study, out, "equal")
    replace = Path.replace

    def stopping(self, target):
        if target == out / "model.json":
            if moment == "after":
                replace(self, target)
            raise KeyboardInterrupt
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", stopping)
    assert command("run", study, "-o", out, *SHARED).exit_code == 130
    monkeypatch.undo()
    assert ucrg.run(study, out, "tuned").model.method == "tuned"


def test_a_second_job_in_the_folder_is_refused_and_harms_nothing(study, out, tmp_path):
    refusals = []

    class Intruding(ucrg.Progress):
        def begin(self, task, total=None):
            refusals.append(command("run", study, "-o", out, "--method", "equal").stderr)

    ucrg.run(study, out, "shared", progress=Intruding())
    ucrg.run(study, tmp_path / "alone", "shared")
    assert refusals and all("another ucrg job" in refusal for refusal in refusals)
    assert (out / "q1.laz").read_bytes() == (tmp_path / "alone/q1.laz").read_bytes()


def test_jobs_that_write_one_file_each_share_a_folder(study, out):
    class Beside(ucrg.Progress):
        def calibrated(self, readings, plots):
            ucrg.fit_study(study, out / "b.json", "equal")

    ucrg.fit_study(study, out / "a.json", "shared", progress=Beside())
    assert [ucrg.load(out / name).method for name in ("a.json", "b.json")] == ["shared", "equal"]


def test_older_files_are_named_and_kept(study, out, tmp_path):
    ucrg.run(study, out, "equal")
    (out / "notes.txt").write_text("mine")
    write_study(tmp_path, '"clouds/q1.laz"')
    result = command("run", study, "-o", out, *SHARED, "--no-report")
    assert "no part of this result: q2.laz, report.html." in result.stdout
    assert (out / "q2.laz").exists()
    assert ucrg.apply(out / "model.json", study, out).older_files == ("q2.laz", "report.html")


@pytest.mark.usefixtures("brief_training")
def test_a_comparison_knows_its_tables_beforehand_and_names_older_ones(study, out):
    every = ucrg.compare([study], out, ["shared"], experiments=["all"], report=False)
    extra = [name for names in EXPERIMENT_TABLES.values() for name in names]
    plain = ucrg.compare([study], out, ["shared"], report=False)
    assert {*every.tables} - {*plain.tables} == {*extra}
    assert {*plain.older_files} == {f"{name}.csv" for name in extra}


def test_a_failed_run_forgets_no_finished_cloud(study, out, tmp_path):
    ucrg.fit_study(study, model := tmp_path / "model.json", "shared")
    ucrg.apply(model, study, out)
    (tmp_path / "a").rename(tmp_path / "away")
    assert "is from an earlier run" in command("apply", model, study, "-o", out).stderr
    (tmp_path / "away").rename(tmp_path / "a")
    assert [cloud.kept for cloud in ucrg.apply(model, study, out).clouds] == [True, True]


def test_copc_is_dropped_from_the_name(study, out, tmp_path):
    (tmp_path / "clouds/q1.laz").rename(tmp_path / "clouds/q1.copc.laz")
    outputs = [Path(cloud.output).name for cloud in ucrg.run(study, out, "shared").clouds]
    assert outputs == ["q1.laz", "q2.laz"]


@pytest.fixture
def trained_study(study, tmp_path):
    write_las(tmp_path / "training/t.laz", plot(7).xyz, classification=CODES[plot(7).labels])
    sources = '[sources.h]\nmodel = "height"\nsteps = 4\n'
    return write_study(tmp_path, clouds='training = ["training"]', sources=sources)


def test_a_failed_run_leaves_the_model_and_its_sources_as_they_were(
    trained_study, out, tmp_path, monkeypatch
):
    ucrg.run(trained_study, out, "shared")
    before = contents(out)
    edit(trained_study, "steps = 4", "steps = 2")
    unknown = np.append(9, CODES[plot(0).labels[1:]])
    write_las(tmp_path / "clouds/cal.laz", plot(0).xyz, classification=unknown)
    assert "does not know 9" in command("run", trained_study, "-o", out, *SHARED).stderr
    assert contents(out) == before

    save_plot(tmp_path, "cal", plot(0))
    monkeypatch.delattr("ucrg.jobs.made_sources.train_source")  # Its work was not lost.
    ucrg.run(trained_study, out, "shared")
    assert json.loads((out / "model.sources/h.model").read_bytes())["recipe"]["steps"] == 2


def test_a_model_refuses_other_trained_sources(trained_study, out, tmp_path):
    ucrg.run(trained_study, out, "shared")
    ucrg.apply(out / "model.json", trained_study, tmp_path / "same")
    assert (fused(tmp_path / "same/q1.laz") == fused(out / "q1.laz")).all()
    ucrg.train(trained_study, [], out / "model.sources/h.model", steps=2, overwrite=True)
    result = command("apply", out / "model.json", trained_study, "-o", tmp_path / "other")
    assert "source 'h' is not the model" in result.stderr and not (tmp_path / "other").exists()
