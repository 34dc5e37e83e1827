"""The accuracy tables of docs/auto.md and docs/results.md: `python -m benchmarks.accuracy`."""

import sys

import numpy as np

import ucrg
from benchmarks import data
from benchmarks.episodes import VARIANTS, episodes, fitted, gains
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.evaluate.protocols import leave_one_plot
from ucrg.fusion.auto import correction


def _table(first, *columns):
    print(f"\n| {first} | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))


def _row(name, *cells):
    print(
        f"| {name} | " + " | ".join(c if isinstance(c, str) else f"{c:.1f}" for c in cells) + " |",
        flush=True,
    )


def harder():
    _table("Episodes", *data.POOLS, "mean", "better of `tuned`, `select`", "worst episode")
    for name, variant in VARIANTS.items():
        pools = [
            p for p in data.POOLS if p != "leafwood" or "rarest" not in name
        ]  # It has two classes.
        results = {pool: gains(data.plots_of(pool), variant) for pool in pools}
        auto, floor = (
            {p: np.mean([getattr(r, key) for r in own]) for p, own in results.items()}
            for key in ("auto", "floor")
        )
        worst = min(r.auto - r.floor for own in results.values() for r in own)
        means = (np.mean(list(by_pool.values())) for by_pool in (auto, floor))
        _row(name, *(auto.get(pool, "") for pool in data.POOLS), *means, f"{worst:+.1f}")


def confidence():
    _table("Points", "ECE", "Errors in the least confident tenth")
    for pool in data.POOLS:
        results = gains(data.plots_of(pool), VARIANTS["as they are"])
        _row(
            pool,
            np.mean([r.ece for r in results]),
            f"{np.mean([r.errors_found for r in results]):.0f}%",
        )


def ablation():
    def always_trusting(auto, episode):
        trust, correction.trust = correction.trust, lambda uncertainty, _: np.ones(len(uncertainty))
        try:
            return episode.confusion(auto.label)
        finally:
            correction.trust = trust

    unsmoothed = np.eye(5)[0]
    stages = {
        "the tuned gate": lambda a, e: e.confusion(a.gates[0].label),
        "averaged with a soft gate": lambda a, e: e.confusion(
            a.updated(share=0, smoothing=unsmoothed).label
        ),
        "smoothed": lambda a, e: e.confusion(a.updated(share=0).label),
        "corrected, always trusted": always_trusting,
        "corrected as far as trusted (`auto`)": lambda a, e: e.confusion(a.label),
    }
    mious = {name: [] for name in stages}
    for pool in data.POOLS:
        fits = [
            (fitted(e, "auto").fuser, e)
            for e in episodes(data.plots_of(pool), VARIANTS["as they are"])
        ]
        for name, stage in stages.items():
            mious[name].append(np.array([100 * stage(*fit).miou for fit in fits]))
    _table("Stage", *data.POOLS, "mean", "worst episode against `tuned`")
    for name, own in mious.items():
        worst = (np.concatenate(own) - np.concatenate(mious["the tuned gate"])).min()
        _row(name, *map(np.mean, own), np.mean([*map(np.mean, own)]), f"{worst:+.1f}")


def _with_source(pool, kinds):
    """The pool's plots with newly trained sources in place of the frozen ones."""
    folder, study = data.WORK / "sources" / pool, data.POOLS[pool]
    for kind in kinds:
        if not (folder / f"{kind}.model").exists():
            ucrg.train(study, [study / "training"], folder / f"{kind}.model", kind)
        ucrg.predict(folder / f"{kind}.model", [study / "clouds"], folder / kind)
    plots = {}
    for name, plot in data.plots_of(pool).items():
        scores = tuple(np.load(folder / kind / f"{name}.npy") for kind in kinds)
        plots[name] = LabelledPoints.of_plot(
            Points(kinds, scores, plot.points.xyz, plot.points.height), plot.labels
        )
    return plots


def trained():
    kinds, rows = ("height", "geometry", "pointnet", "kpconv"), {}
    for pool in data.POOLS:
        frozen, plots = leave_one_plot(data.plots_of(pool)), _with_source(pool, kinds)
        alone = 100 * np.mean([[c.miou for c in e.sources] for e in leave_one_plot(plots)], axis=0)
        fused = gains(plots, VARIANTS["as they are"])
        figures = {
            "best frozen source (query oracle)": np.mean([e.oracle for e in frozen]),
            "frozen `pointnet`": np.mean([100 * e.sources[3].miou for e in frozen]),
            **{f"`--model {kind}`": miou for kind, miou in zip(kinds, alone, strict=True)},
            "the four, better of `tuned` and `select`": np.mean([r.floor for r in fused]),
            "the four, by `auto`": np.mean([r.auto for r in fused]),
            "`auto`'s worst episode against that": min(r.auto - r.floor for r in fused),
        }
        for name, figure in figures.items():
            rows.setdefault(name, []).append(figure)
    _table("Source", *data.POOLS, "mean")
    for name, own in rows.items():
        _row(name, *own, np.mean(own))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (harder, confidence, ablation, trained)}
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
