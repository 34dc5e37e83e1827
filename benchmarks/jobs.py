"""Whole commands, start-up included."""

import laspy
import numpy as np

import ucrg
from benchmarks import baselines, data
from benchmarks.data import OUT, POOLS, WORK, clear_output, model, survey
from benchmarks.measure import Cost, count, heading, process, row, timed, ucrg_command


def job(*arguments, repeats=1):
    return ucrg_command(*arguments, "-o", OUT, before=clear_output, repeats=repeats)


def copy_of(folder, repeats=1):
    tiles = sorted(folder.glob("clouds/tile*.laz"))
    return "chunked laspy copy", process(
        baselines.__file__, "copy", *tiles, WORK / "copy.laz", repeats=repeats
    )


def commands(scale):
    heading("Every command, on the lidarhd pool (277,000 points)")
    pool, python = POOLS["lidarhd"], ("empty Python", process("-c", "", repeats=5))
    row("`--help`", ucrg_command("--help", repeats=5), *python)
    plain = (
        "laspy copy of its clouds",
        process(baselines.__file__, "copy", *pool.glob("clouds/*"), WORK / "copy.laz", repeats=2),
    )
    ucrg.run(pool, WORK / "run")
    ucrg.train(pool, [pool / "training"], WORK / "height.model")
    jobs = {
        "run --method shared": ("run", pool, "--method", "shared"),
        "run": ("run", pool),
        "apply": ("apply", model("auto"), pool),
        "predict": ("predict", WORK / "height.model", pool / "clouds"),
        "plot": ("plot", pool, "--model", model("auto")),
        "demo": ("demo",),
    }
    for name, arguments in jobs.items():
        row(f"`{name}`", job(*arguments, repeats=2), *plain)
    for name, arguments in {
        "fit": (pool,),
        "select": (pool,),
        "init": (pool,),
        "train": (pool, pool / "training"),
    }.items():
        row(
            f"`{name}`",
            ucrg_command(name, *arguments, "-o", OUT / "file", before=clear_output),
            *plain,
        )
    row("`check`", ucrg_command("check", pool), *plain)
    row(
        "`evaluate`",
        ucrg_command("evaluate", min((WORK / "run").glob("*.laz")), "--study", pool),
        *plain,
    )
    for name, folder in POOLS.items():
        row(f"`fit` on {name}", ucrg_command("fit", folder, "-o", OUT / "file"))
        row(f"`compare --leave-one-plot` on {name}", job("compare", folder, "--leave-one-plot"))


def calibration(scale):
    heading("Fitting `auto` on a large calibration")
    for points in (int(5e6 * scale), int(5e7 * scale)):
        folder = survey(points, shuffled=True)
        text = (
            (folder / "ucrg.toml")
            .read_text()
            .replace("calibration = ", "# ")
            .replace("query =", "calibration =")
        )
        (folder / "large.toml").write_text(text)
        row(
            f"{count(points)}, shuffled",
            ucrg_command("fit", folder / "large.toml", "-o", OUT / "file"),
            *copy_of(folder),
        )


def landscape(scale):
    heading("One file and many tiles")
    for tiles in (1, 20, 200):
        for points in {1: (1e8,), 20: (1e7,), 200: (1e8,)}[tiles]:
            folder = survey(int(points * scale), tiles)
            plain, where = (
                copy_of(folder),
                f"{count(int(points * scale))} in {tiles} file{'s' * (tiles > 1)}",
            )
            for method in ("shared", "auto"):
                row(f"{method}, {where}", job("apply", model(method), folder), *plain)
            if tiles == 20:
                row(
                    f"auto, {where}, `--workers 2`",
                    job("apply", model("auto"), folder, "--workers", 2),
                    *plain,
                )
    few, many = survey(20_000, 20), survey(220_000, 220)
    for folder in (few, many):  # Without margins, a small tile's cost is all overhead.
        text = (folder / "ucrg.toml").read_text()
        (folder / "apart.toml").write_text(text.replace("tiled = true", ""))
    for method, study, kind in (
        ("shared", "ucrg.toml", ""),
        ("auto", "apart.toml", ", no margins"),
        ("auto", "ucrg.toml", ", with margins"),
    ):
        short, long = (job("apply", model(method), f / study, repeats=2) for f in (few, many))
        each = Cost((long.seconds - short.seconds) / 200)
        row(f"{method}, each further tile of 1,000 points{kind}", each)


def report(scale):
    heading("The report")
    for points in (int(1e6 * scale), int(1e8 * scale)):
        arguments, repeats = ("run", survey(points), "--method", "shared"), 3 if points < 1e7 else 1
        without = job(*arguments, "--no-report", repeats=repeats)
        ours = job(*arguments, repeats=repeats)
        size = (OUT / "report.html").stat().st_size / 1e6
        row(
            f"`run`, {count(points)} (a page of {size:.1f} MB)",
            ours,
            f"`--no-report` ({without.megabytes:,.0f} MB)",
            without,
        )


def sources(scale):
    from sklearn.ensemble import RandomForestClassifier

    heading("The `height` source")
    for name, pool in POOLS.items():
        path = WORK / f"{name}.model"
        row(f"`train` on {name}", ucrg_command("train", pool, pool / "training", "-o", path))
        plot = next(iter(data.plots_of(name).values()))
        rows = np.flatnonzero(plot.labels != 255)[:: len(plot.labels) // 50_000 + 1]
        forest = RandomForestClassifier(100, min_samples_leaf=5, n_jobs=-1, random_state=0)
        forest.fit(baselines.forest_features(plot.points.xyz)[rows], plot.labels[rows])
        jobs = {name: sorted(pool.glob("clouds/*"))}
        if name == "lidarhd":
            jobs[count(int(3e6 * scale))] = [survey(int(3e6 * scale)) / "clouds/tile0.laz"]
        for title, clouds in jobs.items():
            plain = timed(
                lambda: [
                    forest.predict_proba(baselines.forest_features(laspy.read(c).xyz))
                    for c in clouds
                ],
                1,
            )
            ours = timed(lambda: (clear_output(), ucrg.predict(path, clouds, OUT)), 2)
            row(f"`ucrg.predict`, {title}", ours, "SciPy, pgeof, random forest", plain)
