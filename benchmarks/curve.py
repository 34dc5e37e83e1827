"""Draws docs/answers.png: `python -m benchmarks.curve`. The reference labels play the person."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator

import ucrg
from benchmarks import data
from ucrg.evaluate.answers import SEEDS
from ucrg.report.palette import FUSION

PICTURE = Path(__file__).parents[1] / "docs" / "answers.png"


def measure():
    """The numbers of answers, and the pools' mean mIoU with points picked and taken at random."""
    studies, out = [*data.ALL_POOLS.values()], data.WORK / "curve"
    comparison = ucrg.compare(studies, out, ["equal"], experiments=["answers"], report=False)
    rows = np.array([row[1:] for row in comparison.tables["answers"].rows], float)
    return rows.reshape(len(studies), -1, 3).mean(axis=0).T


def draw(answers, picked, at_random):
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    for mious, name, colour in ((picked, "ucrg picks", FUSION), (at_random, "at random", "#666")):
        axes.plot(answers, mious, "o-", color=colour, markersize=4, clip_on=False)
        end = answers[-1], mious[-1]
        axes.annotate(name, end, (8, 0), textcoords="offset points", color=colour, va="center")
    axes.annotate("the sources alone", (0, picked[0]), (10, -11), textcoords="offset points")
    axes.set(xlabel="Points answered", ylabel="mIoU (100 is perfect)", xlim=(0, answers[-1]))
    title = f"Simulated answers: the mean of {len(data.ALL_POOLS)} surveys and {len(SEEDS)} seeds"
    axes.set_title(title, loc="left", fontsize=10)
    axes.margins(y=0.12)
    axes.yaxis.set_major_locator(MultipleLocator(5))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e3e6ec")
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    measured = measure()
    print("| Answers | Picked | At random |\n|--:|--:|--:|")
    for row in measured.T:
        print("| {:.0f} | {:.1f} | {:.1f} |".format(*row))
    draw(*measured)
