"""How often `ucrg assess`'s intervals hold the truth: `python -m benchmarks.intervals`.

The pools' reference labels answer the checks. It prints the tables of docs/accuracy-check.md.
"""

import sys
from dataclasses import dataclass, replace

import laspy
import numpy as np

import ucrg
from benchmarks import data
from ucrg.core.confusion import Confusion
from ucrg.evaluate.estimation import Checks, estimate, paired_gain
from ucrg.evaluate.sampling import Sampler, cells_of
from ucrg.study.study import Study

SAMPLES, SIZES = 500, (300, 100)


@dataclass(frozen=True)
class Map:
    """`auto`'s map of a pool's query clouds, and `equal`'s as its rival."""

    truth: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray
    rival: np.ndarray
    k: int

    def confusion(self, labels):
        return Confusion.count(self.truth, labels, self.k)


def map_of(pool):
    """The outputs are made once, and kept."""
    study, clouds = Study.open(data.ALL_POOLS[pool]), {}
    for method in ("auto", "equal"):
        folder = data.WORK / "maps" / f"{pool}-{method}"
        if not (folder / "summary.json").exists():
            ucrg.run(study.path, folder, method, report=False)
        clouds[method] = [laspy.read(folder / path.name) for path in study.paths("query")]

    def column(method, name):
        return np.concatenate([np.asarray(cloud[name]) for cloud in clouds[method]])

    truth, labels, rival = (
        study.legend.encode(column(*own))[0]
        for own in [("auto", study.file.clouds.label_field), *((m, "ucrg_class") for m in clouds)]
    )
    return Map(truth, labels, column("auto", "ucrg_confidence"), rival, len(study.legend))


def over_confident(made):
    """With its odds raised to the fourth power, so that 76% becomes 99%; in a byte, as in LAS."""
    sure, unsure = made.confidence**4, (1 - made.confidence) ** 4
    return replace(made, confidence=np.rint(255 * sure / (sure + unsure)) / 255)


def with_rare_class(made):
    """With the smallest true class thinned to 1% of the points. Its false alarms all stay."""
    sizes = made.confusion(made.labels).support
    share = (sizes.sum() - sizes.min()) / 99 / sizes.min()
    kept = (made.truth != sizes.argmin()) | (
        np.random.default_rng(0).random(len(made.truth)) < share
    )
    return Map(made.truth[kept], made.labels[kept], made.confidence[kept], made.rival[kept], made.k)


def samples(made, count):
    """For each of `count` seeds and each size: the rows and checks of the file's first part."""
    cells, rows = cells_of(made.labels, made.confidence, made.k), np.arange(len(made.truth))
    for seed in range(count):
        sampler = Sampler(made.k, max(SIZES), seed)
        sampler.add(cells, rows)
        drawn = sampler.sample()
        for n in SIZES:
            at = drawn.points[:n]
            yield n, at, Checks(drawn.strata[:n], drawn.sizes, made.truth[at], made.k)


def true_figures(made, labels):
    """In the order of `figures`."""
    own = made.confusion(labels)
    hits, mapped = own.counts.diagonal(), own.counts[:, :-1].sum(axis=0)
    others = hits / mapped, hits / own.support, own.support / own.support.sum()
    return 100 * np.concatenate([[own.miou, own.accuracy], own.iou, *others])


def figures(found):
    """(F, 3) with NaN for a figure that was not given."""
    every = found.miou, found.accuracy, *found.iou, *found.precision, *found.recall, *found.share
    return [(own.estimate, own.low, own.high) if own else [np.nan] * 3 for own in every]


def held(found, truth):
    """The percentage of samples whose interval holds each figure's `truth`, of those with one."""
    _, low, high = np.moveaxis(found, -1, 0)
    return 100 * ((low <= truth + 1e-9) & (truth - 1e-9 <= high)).sum(0) / np.isfinite(low).sum(0)


def half_width(found):
    return np.mean([own[0][2] - own[0][1] for own in found]) / 2


def simple_random(made, n, count):
    """The half-width that the same intervals have, if the whole map is one stratum."""
    rng, size, found = np.random.default_rng(0), len(made.truth), []
    for at in (rng.choice(size, n, replace=False) for _ in range(count)):
        checks = Checks(np.zeros(n, int), np.array([size]), made.truth[at], made.k)
        found.append(figures(estimate(checks, made.labels[at])))
    return half_width(found)


def coverage(made, count):
    """Each row's figure for one map, by the name of its table and row."""
    found, truth, rows = {n: [] for n in SIZES}, true_figures(made, made.labels), {}
    for n, at, checks in samples(made, count):
        found[n].append(figures(estimate(checks, made.labels[at])))
    for n in SIZES:
        share = held(found[n], truth)
        rows |= {
            f"{n} checks: mIoU": share[0],
            f"{n} checks: accuracy": share[1],
            f"{n} checks: IoU, worst class": share[2 : 2 + made.k].min(),
            f"{n} checks: precision, recall or share, worst": share[2 + made.k :].min(),
            f"{n} checks: an IoU is not given": 100
            * np.isnan(found[n])[:, 2 : 2 + made.k].any((1, 2)).mean(),
            f"{n} checks: half-width of the mIoU": half_width(found[n]),
            f"{n} checks: bias of the mIoU": np.mean([own[0][0] for own in found[n]]) - truth[0],
        }
    return {"true mIoU": truth[0], **rows}


def other_uses(made, count):
    """The rival's map assessed with the checks of this one, and the gain over it."""
    n, truth = max(SIZES), true_figures(made, made.rival)
    gain, later, gains = true_figures(made, made.labels)[0] - truth[0], [], []
    for _, at, checks in (own for own in samples(made, count) if own[0] == n):
        later.append(figures(estimate(checks, made.rival[at])))
        own = paired_gain(checks, made.labels[at], made.rival[at])
        gains.append((own.estimate, own.low, own.high))
    return {
        f"{n} checks: gain over `equal`": held(gains, gain),
        f"{n} checks: mIoU of another map (`equal`)": held(later, truth)[0],
        f"{n} simple random checks: half-width": simple_random(made, n, count // 5),
    }


def table(title, columns):
    print(f"\n| {title} | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))
    for row in next(iter(columns.values())):
        print(f"| {row} | " + " | ".join(f"{own[row]:.1f}" for own in columns.values()) + " |")
    sys.stdout.flush()


def as_mapped(made):
    return coverage(made, SAMPLES) | other_uses(made, SAMPLES)


TABLES = {
    "as-mapped": as_mapped,
    "over-confident": lambda made: coverage(over_confident(made), SAMPLES),
    "rare-class": lambda made: coverage(with_rare_class(made), SAMPLES),
}

if __name__ == "__main__":
    for wanted in sys.argv[1:] or TABLES:
        table(wanted, {pool: TABLES[wanted](map_of(pool)) for pool in data.ALL_POOLS})
