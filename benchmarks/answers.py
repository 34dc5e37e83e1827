"""The tables of docs/answers.md: `python -m benchmarks.answers [accuracy] [forests]`.

The person is played by the reference labels. Each pool's clouds are one survey.
"""

import csv
import json
import re
import shutil
import sys
from functools import cache

import laspy
import numpy as np
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestClassifier

import ucrg
from benchmarks import data
from ucrg.core.confusion import Confusion
from ucrg.evaluate.answers import ROUNDS, SEEDS
from ucrg.jobs.questions import open_questions
from ucrg.study.study import Study

SHOWN = (100, 300)


def _clouds(pool):
    study = Study.open(data.ALL_POOLS[pool])
    return [path.resolve() for path in study.paths("calibration") + study.paths("query")]


def survey(pool, sources=True, plots=0):
    """A study of the pool with an empty folder of labels. The first `plots` clouds calibrate."""
    home, clouds = data.ALL_POOLS[pool], [*map(str, _clouds(pool))]
    folder = data.WORK / "answers" / f"{pool}-{sources}-{plots}"
    shutil.rmtree(folder / "labels", ignore_errors=True)
    (folder / "labels").mkdir(parents=True)
    text = re.sub(r"(?m)^(calibration|query|training) = .*\n", "", (home / "ucrg.toml").read_text())
    lists = {"calibration": clouds[:plots], "query": clouds[plots:], "labels": ["labels"]}
    keys = "".join(f"{key} = {json.dumps(paths)}\n" for key, paths in lists.items())
    text = text.replace("[clouds]\n", f"[clouds]\n{keys}").replace('path = "', f'path = "{home}/')
    (folder / "ucrg.toml").write_text(text if sources else text.partition("[sources.")[0])
    return folder


@cache
def _reference(pool, name):
    study, cloud = (
        Study.open(data.ALL_POOLS[pool]),
        next(c for c in _clouds(pool) if c.stem == name),
    )
    points = laspy.read(cloud)
    codes = np.asarray(points[study.file.clouds.label_field])
    return KDTree(points.xyz), study.legend.encode(codes)[0], study.legend.names


def answer(pool, path, wrong, rng):
    """Fill in a file of questions, with that share of the answers `wrong`."""
    with path.open() as file:
        header, *rows = csv.reader(file)
    for row in rows:
        tree, labels, names = _reference(pool, row[0])
        label = int(labels[tree.query([float(cell) for cell in row[1:4]])[1]])
        slip = rng.integers(1, len(names)) * (rng.random() < wrong)
        row[4] = "skip" if label == ucrg.NO_CLASS else names[(label + slip) % len(names)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def played(pool, seed, shown=SHOWN, wrong=0.0, **kind):
    """The mIoU of `run`, on the points not asked about, after each of the `shown` counts."""
    folder, rng, mious = survey(pool, **kind), np.random.default_rng(seed), []
    for count, total in zip((0, *ROUNDS), np.cumsum([0, *ROUNDS]), strict=True):
        if count:
            ucrg.pick(folder, count, path := folder / "labels" / f"{total}.csv", seed=seed)
            answer(pool, path, wrong, rng)
        if total in shown:
            mious.append(ucrg.run(folder, folder / "out", report=False).scores.fusion.miou)
        if total == max(shown):
            break
    return mious


def _rows(name, shown, by_pool):
    for count, mious in zip(shown, np.transpose(by_pool), strict=True):
        cells = (f"{miou:.1f}" for miou in (*mious, mious.mean()))
        print(f"| {name} | {count} | " + " | ".join(cells) + " |", flush=True)


def accuracy():
    for name, shown, seeds, kind in (
        ("ucrg", SHOWN, SEEDS, {}),
        ("a tenth of the answers wrong", (300,), SEEDS, {"wrong": 0.1}),
        ("no sources", (300,), SEEDS, {"sources": False}),
        ("on top of one plot", (0, 25, 100), [0], {"plots": 1}),
    ):
        mious = [[played(pool, seed, shown, **kind) for seed in seeds] for pool in data.ALL_POOLS]
        _rows(name, shown, np.mean(mious, axis=1))


def _forest(features, truth, by_margin, seed):
    order, mious = np.random.default_rng(seed).permutation(len(truth)), []
    asked = order[:0]
    for count in ROUNDS:
        asked = np.concatenate([asked, order[~np.isin(order, asked)][:count]])
        if not by_margin and len(asked) not in SHOWN:
            continue
        known = asked[truth[asked] != ucrg.NO_CLASS]
        forest = RandomForestClassifier(random_state=seed).fit(features[known], truth[known])
        scores, others = forest.predict_proba(features), truth.copy()
        if by_margin:
            order = np.argsort(np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1), kind="stable")
        if len(asked) in SHOWN:
            others[asked], predicted = ucrg.NO_CLASS, forest.classes_[scores.argmax(axis=1)]
            mious.append(100 * Confusion.count(others, predicted, 16).miou)
    return mious


def forests():
    """scikit-learn's random forest on ucrg's features, scored on ucrg's sample."""
    samples = []
    for pool in data.ALL_POOLS:
        with open_questions(survey(pool)) as questions:
            sample, references = questions.sample, [_reference(pool, n)[1] for n in questions.names]
        truth = np.array([references[c][r] for c, r in zip(sample.cloud, sample.row, strict=True)])
        samples.append((np.ascontiguousarray(sample.features.T), truth))
    for name, by_margin in (("random points", False), ("where its margin is least", True)):
        mious = [[_forest(*sample, by_margin, seed) for seed in SEEDS] for sample in samples]
        _rows(f"random forest, {name}", SHOWN, np.mean(mious, axis=1))


if __name__ == "__main__":
    print("| | Answers | " + " | ".join(data.ALL_POOLS) + " | mean |")
    tables = {table.__name__: table for table in (accuracy, forests)}
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
