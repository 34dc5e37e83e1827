"""The jobs that users run, on an airborne survey and on a terrestrial scan."""

import csv
import os
import shutil
import tempfile
from functools import cache
from unittest import mock

import laspy
import numpy as np

import ucrg
from benchmarks import answers, baselines, data, dense
from benchmarks.data import ALL_POOLS, OUT, WORK, clear_output
from benchmarks.jobs import copy_of, job
from benchmarks.measure import count, heading, process, row, timed, ucrg_command
from ucrg.study.study import Study

KINDS = {"airborne": (data.survey, "lidarhd"), "terrestrial": (dense.survey, "stands")}


@cache
def _model(kind, fitted_from="a plot"):
    """`auto`, fitted on the pool that the surveys of this kind are made of."""
    pool, path = KINDS[kind][1], WORK / f"{kind}, {fitted_from}.json"
    if fitted_from == "a plot":
        ucrg.fit_study(ALL_POOLS[pool], path)
    else:
        answers.played(pool, seed=0, shown=(300,))
        shutil.copyfile(answers.survey(pool) / "out/model.json", path)
    ucrg.apply(path, KINDS[kind][0](100_000), OUT, overwrite=True)  # Compiles what is left to.
    return path


def apply(scale):
    heading("`apply`, LAZ to LAZ")
    points = int(5e6 * scale)
    for kind, (survey, _) in KINDS.items():
        folder = survey(points)
        rival = copy_of(folder, 3)
        if kind == "airborne":
            xyz = laspy.read(folder / "clouds/tile0.laz").xyz
            rival = "SciPy, 16 neighbours", timed(lambda: baselines.neighbours(xyz), 2)
        for fitted_from in ("a plot", "300 answers"):
            ours = job("apply", _model(kind, fitted_from), folder, repeats=2)
            row(f"`auto` from {fitted_from}, {count(points)} {kind}", ours, *rival)
    folder = data.survey(points := int(2e7 * scale))
    ours = job("apply", data.model("shared"), folder, repeats=3)
    row(f"The gate, {count(points)} airborne", ours, *copy_of(folder, 3))

    scores, labels, xyz = data.wide_arrays(points := int(5e5 * scale))
    known = slice(70_000)
    model = ucrg.fit({n: q[known] for n, q in scores.items()}, labels[known], xyz=xyz[known])
    row(
        f"`auto` on arrays, {count(points)} with 16 sources and 20 classes",
        timed(lambda: model.predict(scores, xyz)),
        "SciPy, 16 neighbours",
        timed(lambda: baselines.neighbours(xyz)),
    )


def growth(scale):
    heading("`apply` with `auto`, as one file grows")
    for kind, (survey, _) in KINDS.items():
        for points in (int(1e7 * scale), int(1e8 * scale)):
            folder = survey(points)
            row(f"{count(points)} {kind}", job("apply", _model(kind), folder), *copy_of(folder))


def first_run(scale):
    heading("The first `run` on a new machine, which compiles its kernels")
    for pool in ("lidarhd", "stands"):
        with (
            tempfile.TemporaryDirectory() as empty,
            mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty),
        ):
            first = job("run", ALL_POOLS[pool])
            row(pool, first, "the second", job("run", ALL_POOLS[pool]))


def loop(scale):
    heading("Each step, as a command with its start-up, and as a call in a running Python")
    for kind, (survey, _) in KINDS.items():
        for points in (int(5e5 * scale), int(5e6 * scale)):
            folder, size = survey(points), f"{count(points)} {kind}"
            copy = copy_of(folder, 2)
            for name, arguments, before, call in _steps(folder, _model(kind)):
                row(f"`ucrg {name}`, {size}", ucrg_command(name, *arguments, before=before), *copy)
                before()
                row(f"`ucrg.{name}`, {size}", timed(call, 1), *copy)


def _steps(folder, model):
    """Each command's name and arguments, what readies its folder, and the same as a call."""
    checks, study, source = WORK / "checks.csv", _for_answers(folder), WORK / "source.model"
    tile = folder / "clouds/tile0.laz"

    def without(path):
        return lambda: path.unlink(missing_ok=True)

    yield "run", (folder, "-o", OUT), clear_output, lambda: ucrg.run(folder, OUT)
    yield "apply", (model, folder, "-o", OUT), clear_output, lambda: ucrg.apply(model, folder, OUT)
    yield "sample", (OUT, "-o", checks), without(checks), lambda: ucrg.sample(OUT, 300, checks)
    _answer_by_height(checks, study)
    yield "assess", (OUT, checks), lambda: None, lambda: ucrg.assess(OUT, checks)
    yield "pick", (study,), lambda: _for_answers(folder), lambda: ucrg.pick(study)
    train = folder, tile, "-o", source
    yield "train", train, without(source), lambda: ucrg.train(folder, [tile], source)


def pick(scale):
    heading("`pick`")
    for points, tiles in ((int(2e7 * scale), 1), (int(2e7 * scale), 200)):
        folder, name = data.survey(points, tiles), f"{count(points)} in {tiles} file(s)"
        study = _for_answers(folder)
        first = ucrg_command("pick", study, "-n", 300)
        _answer_by_height(folder / "labels/round-1.csv", study)
        later = ucrg_command("pick", study, "-o", WORK / "next.csv", repeats=3)
        row(f"The first, {name}", first, "`apply`", job("apply", _model("airborne"), folder))
        read = f"import laspy, glob; [laspy.read(p) for p in glob.glob('{folder}/clouds/tile*')]"
        row(f"After 300 answers, {name}", later, "laspy read", process("-c", read, repeats=2))


def _for_answers(folder):
    """The survey's study with no plot, no answer yet and nothing cached."""
    study, text = folder / "answers.toml", (folder / "ucrg.toml").read_text()
    study.write_text(text.replace('calibration = ["clouds/plot.laz"]', 'labels = ["labels"]'))
    for old in ("labels", ".ucrg"):
        shutil.rmtree(folder / old, ignore_errors=True)
    (folder / "labels").mkdir()
    return study


def _answer_by_height(path, study):
    classes = Study.open(study).legend.names
    with path.open() as file:
        rows = list(csv.DictReader(file))
    for rank, number in enumerate(np.argsort([float(own["z"]) for own in rows])):
        rows[number]["class"] = classes[rank * len(classes) // len(rows)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
