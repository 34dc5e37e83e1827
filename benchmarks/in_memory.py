"""The API on arrays."""

import os
from unittest import mock

import numpy as np
from scipy.spatial import cKDTree

import ucrg
from benchmarks import baselines, data
from benchmarks.measure import Cost, count, heading, process, row, timed
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.learn.examples import Examples
from ucrg.learn.trees import train_trees


def _calibration(scores, labels):
    return LabelledPoints.of_plot(
        Points(tuple(scores), tuple(scores.values())), labels.astype("u1")
    )


def gate(scale):
    heading("The gate on arrays")
    cases = [(count(n), *data.arrays(n)) for n in (100_000, int(8e6 * scale))]
    cases.append(("500,000 of 16 sources × 20 classes", *data.wide_arrays(500_000)[:2]))
    for name, scores, labels in cases:
        model = ucrg.fit(scores, labels, "shared")
        weights = model.weights.astype(np.float32)
        plain = timed(lambda: baselines.fuse(weights, scores.values()), 5)
        row(
            f"`predict`, {name}",
            timed(lambda: model.predict(scores), 9),
            "NumPy sum and argmax",
            plain,
        )

    cases[1] = count(int(4e6 * scale)), *data.arrays(int(4e6 * scale))
    for name, scores, labels in cases:
        calibration = _calibration(scores, labels)
        chosen = []
        plain = timed(lambda: chosen.append(baselines.plain_tuning(calibration)), 1)
        ours = timed(lambda: chosen.append(ucrg.fit(scores, labels, "tuned").fusion.fuser.setting))
        same = "the same" if chosen[0] == chosen[1] else "ANOTHER"
        row(f"`tuned` fit, {name}", ours, f"loop over the grid ({same} choice)", plain)


def methods(scale):
    heading("Every method: fit on 70,000 points, then predict")
    variants = {method: {"method": method} for method in ucrg.METHODS}
    variants["shared, refined"] = {"method": "shared", "refine": True}
    size = int(2e6 * scale)
    cases = {
        count(size): (*data.arrays(size), data.coordinates(size)),
        "100,000 of 16 × 20": data.wide_arrays(100_000),
    }
    for title, (scores, labels, xyz) in cases.items():
        first = {name: q[:70_000] for name, q in scores.items()}
        summed = (
            "NumPy sum and argmax",
            timed(lambda: baselines.fuse(np.ones(len(scores), "f4"), scores.values())),
        )
        searched = "SciPy, 16 neighbours", timed(lambda: baselines.neighbours(xyz), 1)
        for name, options in variants.items():
            if name == "knora":  # It has a benchmark of its own.
                continue
            known = {"xyz": xyz[:70_000], "weights": dict.fromkeys(scores, 1)}
            fitted = []
            fit = timed(
                lambda: fitted.append(ucrg.fit(first, labels[:70_000], **known, **options)),
                1 + (len(scores) < 9),
            )
            ours = timed(lambda: fitted[0].predict(scores, xyz), 2)
            rival = (
                searched if fitted[0].fusion.needs_height or name.endswith("refined") else summed
            )
            row(f"{name}, {title} (fit: {fit.seconds:.2f} s)", ours, *rival)


def knora(scale):
    heading("KNORA-E: fit on one plot and label another")
    python = os.environ.get("UCRG_DESLIB_PYTHON")
    pairs = {pool: list(data.plots_of(pool).values())[:2] for pool in data.POOLS}
    wide = _calibration(*data.wide_arrays(80_000)[:2])
    pairs["16 × 20"] = map(
        wide.take, np.split(np.random.default_rng(0).permutation(80_000), [70_000])
    )
    for pool, plots in pairs.items():
        known, asked = (plot.labelled() for plot in plots)
        asked = asked.points.take(slice(int(100_000 * scale)))
        scores = [dict(zip(own.sources, own.scores, strict=True)) for own in (known.points, asked)]
        decisions = []
        ours = timed(
            lambda: decisions.append(ucrg.fit(scores[0], known.labels, "knora").decide(scores[1]))
        )
        job = f"{pool}, {count(len(known.labels))} and {count(len(asked))}"
        if not python:
            row(job, ours, "set UCRG_DESLIB_PYTHON to compare")
            continue
        path = data.WORK / "knora.npz"
        np.savez(
            path,
            known=known.points.probabilities(),
            labels=known.labels,
            asked=asked.probabilities(),
        )
        process("-Wignore", baselines.__file__, "deslib", path, python=python)
        theirs, ranked = np.load(path), np.sort(decisions[0].scores)
        differ = (theirs["predicted"] != decisions[0].labels) & (ranked[:, -1] > ranked[:, -2])
        flat = [own.probabilities().reshape(len(own), -1) for own in (known.points, asked)]
        distances = cKDTree(flat[0]).query(flat[1][differ], k=8)[0]
        differ = (np.diff(distances).min(axis=1, initial=1) > 1e-7).sum()  # Else neighbours tie.
        row(
            job,
            ours,
            f"DESlib ({differ} labels differ, ties aside)",
            Cost(float(theirs["seconds"])),
        )


def trees(scale):
    import lightgbm

    heading("Tree inference, on one core")
    points = int(2e5 * scale)
    scores, labels = data.arrays(points)
    rows = np.hstack([*scores.values(), baselines.forest_features(data.coordinates(points))])
    columns, known = np.ascontiguousarray(rows.T), np.flatnonzero(labels >= 0)[::10]
    examples = Examples(columns[:, known], labels[known], np.ones(len(known)))
    boosters, train = [], lightgbm.train
    for rounds, leaves in ((50, 16), (120, 32)):
        with mock.patch("lightgbm.train", lambda *a: boosters.append(train(*a)) or boosters[-1]):
            grown = train_trees(examples, 4, rounds=rounds, leaves=leaves, rate=0.1)
        found = []
        ours = timed(lambda: found.append(grown.logits(columns).T))
        theirs = timed(
            lambda: found.append(boosters[-1].predict(rows, raw_score=True, num_threads=1)), 1
        )
        assert np.allclose(found[0], found[-1], atol=1e-4)
        row(f"{4 * rounds} trees of {leaves} leaves, {count(points)}", ours, "LightGBM", theirs)
