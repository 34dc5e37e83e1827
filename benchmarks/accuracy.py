"""The accuracy tables of docs/auto.md and docs/results.md: `python -m benchmarks.accuracy`."""

import sys
from functools import cache
from unittest import mock

import numpy as np

import ucrg
from benchmarks.data import ALL_POOLS, POOLS, WORK, plots_of
from benchmarks.episodes import (
    AS_THEY_ARE,
    HARDER,
    NO_LABELS,
    NO_SOURCES,
    Variant,
    best_baseline,
    episodes,
    fit,
    fitted,
    mious,
    results,
    scored,
    without_attributes,
)
from ucrg.core.confusion import Confusion
from ucrg.fusion.auto import fitting
from ucrg.learn.examples import Copy
from ucrg.learn.texture import TEXTURE_COUNT, Texture

CREDITS = (1, 2, 4, 6, 8, 10, 12)


def _table(first, *columns):
    print(f"\n| {first} | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))


def _row(name, *cells):
    texts = (cell if isinstance(cell, str) else f"{cell:.1f}" for cell in cells)
    print(f"| {name} | " + " | ".join(texts) + " |", flush=True)


def _row_by_pool(name, measure, pools=ALL_POOLS):
    """`measure` gives a figure for each of a pool's episodes. Pools count equally in the mean."""
    means = [np.mean(measure(pool)) for pool in pools]
    _row(name, *means, np.mean(means))


def baselines():
    _table("Method", *ALL_POOLS, "mean")
    _row_by_pool("`auto`", lambda pool: mious(pool, "auto"))
    for method in ("tuned", "equal", "height"):
        _row_by_pool(f"`{method}`", lambda pool, method=method: mious(pool, method))
    _row_by_pool("`auto`, no labels", lambda pool: mious(pool, "auto", NO_LABELS))
    _row_by_pool("`auto`, no sources", lambda pool: mious(pool, "auto", NO_SOURCES))
    leads = {
        f"{pool}/{name}": lead
        for pool in ALL_POOLS
        for name, lead in zip(
            plots_of(pool), mious(pool, "auto") - best_baseline(pool), strict=True
        )
    }
    below, worst = sum(lead < -1 for lead in leads.values()), min(leads, key=leads.get)
    print(f"\nOver 1 below the best baseline: {below} of {len(leads)} episodes.")
    print(f"The worst is {worst}, at {leads[worst]:+.1f}.")


def methods():
    _table("Method", *ALL_POOLS, "mean")
    for method in ("classwise", "shared", "select-per-class", "select", "knora"):
        _row_by_pool(f"`{method}`", lambda pool, method=method: mious(pool, method))
    _row_by_pool("Best source", lambda pool: [episode.oracle for episode in episodes(pool)])


def confidence():
    _table("", *ALL_POOLS, "mean")
    _row_by_pool("ECE", lambda pool: [r.ece for r in results(pool, "auto", AS_THEY_ARE)])
    _row_by_pool(
        "Errors in the least confident tenth, %",
        lambda pool: [r.errors_found for r in results(pool, "auto", AS_THEY_ARE)],
    )


def _reweighted(auto, sources=1.0, on_everything=1.0, on_geometry=1.0):
    """With the weight of each of its three parts multiplied by a factor."""
    learner = auto.from_plots
    weights = np.array([member.weight for member in learner.members])
    weights = np.append(weights, 1 - weights.sum()) * (on_everything, on_geometry, sources)
    pairs = zip(learner.members, weights / weights.sum(), strict=False)
    members = [member.updated(weight=weight) for member, weight in pairs]
    return auto.updated(from_plots=learner.updated(members=members))


def _variations(auto):
    return {
        "The smoothed sources alone": auto.updated(from_plots=None),
        "Without smoothing": auto.updated(smoothing=np.eye(len(auto.smoothing))[0]),
        "Without the smoothed sources": _reweighted(auto, sources=0),
        "Without the trees on everything": _reweighted(auto, on_everything=0),
        "Without the trees on geometry": _reweighted(auto, on_geometry=0),
    } | {credit: _reweighted(auto, credit / fitting.SOURCE_CREDIT) for credit in CREDITS}


@cache
def _varied(pool):
    """Each variation's mIoU in each episode, with no new fit."""
    found = {}
    for episode in episodes(pool):
        auto = fitted(episode.calibration, "auto").fuser
        features = [auto.features(p.points, auto.context([p.points])) for p in episode.query]
        for name, varied in _variations(auto).items():
            confusion = Confusion.pooled(
                plot.confusion(varied.scores(own).argmax(axis=0).astype(np.uint8))
                for plot, own in zip(episode.query, features, strict=True)
            )
            found.setdefault(name, []).append(100 * confusion.miou)
    return found


def credit():
    """`SOURCE_CREDIT`, chosen for each pool on the other four."""
    table = np.array([[np.mean(_varied(pool)[c]) for pool in ALL_POOLS] for c in CREDITS])
    _table("Credit", *ALL_POOLS, "mean")
    for value, row in zip(CREDITS, table, strict=True):
        _row(value, *row, f"{row.mean():.2f}")
    chosen = (table.sum(axis=1, keepdims=True) - table).argmax(axis=0)
    left_out = table[chosen, range(len(ALL_POOLS))]
    _row("Chosen on the other pools", *(str(CREDITS[row]) for row in chosen), "")
    _row("mIoU with that", *left_out, f"{left_out.mean():.2f}")


def ablation():
    def refitted(pool):
        return [scored(fit(e.calibration, "auto").decide, e.query).miou for e in episodes(pool)]

    _table("", *ALL_POOLS, "mean")
    _row_by_pool("`auto`", lambda pool: mious(pool, "auto"))
    for name in (name for name in _varied("pines") if name not in CREDITS):
        _row_by_pool(name, lambda pool, name=name: _varied(pool)[name])
    blank = {"at": lambda _, xyz: np.zeros((TEXTURE_COUNT, len(xyz)), np.float32)}
    with mock.patch.multiple(Texture, __init__=lambda *_: None, **blank):
        _row_by_pool("Without texture", refitted)
    with mock.patch.object(fitting, "COPIES", [Copy(sum(c.examples for c in fitting.COPIES))]):
        _row_by_pool("Without the altered copies", refitted)
    bare = mious("lidarhd", "auto", Variant(without_attributes)).mean()
    _row("Without attributes", *(bare if pool == "lidarhd" else "" for pool in ALL_POOLS), "")


def harder():
    _table("Episodes", *POOLS, "mean", "best baseline", "worst episode")
    for name, variant in HARDER.items():
        # Without its rarest class, leafwood would have only one.
        pools = [pool for pool in POOLS if pool != "leafwood" or "rarest" not in name]
        auto = {pool: mious(pool, "auto", variant) for pool in pools}
        best = {pool: best_baseline(pool, variant) for pool in pools}
        worst = min((auto[pool] - best[pool]).min() for pool in pools)
        means = (np.mean([own.mean() for own in by_pool.values()]) for by_pool in (auto, best))
        _row(name, *(auto[p].mean() if p in auto else "" for p in POOLS), *means, f"{worst:+.1f}")


def _trained_alone(pool, kind):
    folder, study = WORK / "sources" / pool, POOLS[pool]
    if not (folder / f"{kind}.model").exists():
        ucrg.train(study, [study / "training"], folder / f"{kind}.model", kind)
    ucrg.predict(folder / f"{kind}.model", [study / "clouds"], folder / kind)
    confusions = {
        name: plot.confusion(np.load(folder / kind / f"{name}.npy").argmax(axis=1).astype(np.uint8))
        for name, plot in plots_of(pool).items()
    }
    return [
        100 * Confusion.pooled(own for name, own in confusions.items() if name != left_out).miou
        for left_out in confusions
    ]


def trained():
    _table("Source", *POOLS, "mean")
    _row_by_pool("best frozen source", lambda pool: [e.oracle for e in episodes(pool)], POOLS)
    for kind in ("height", "geometry", "pointnet", "kpconv"):
        _row_by_pool(f"`--model {kind}`", lambda pool, kind=kind: _trained_alone(pool, kind), POOLS)


if __name__ == "__main__":
    tables = baselines, methods, confidence, credit, ablation, harder, trained
    for wanted in sys.argv[1:] or [table.__name__ for table in tables]:
        next(table for table in tables if table.__name__ == wanted)()
