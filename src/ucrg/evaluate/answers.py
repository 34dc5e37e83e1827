"""How mIoU grows with the number of answers. The reference labels play the person."""

from collections.abc import Iterator, Sequence

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.confusion import Confusion
from ucrg.core.labelled import LabelledPoints
from ucrg.core.table import Cell, Table
from ucrg.evaluate.protocols import EvaluationProtocol
from ucrg.fusion.auto.fitting import fit_auto
from ucrg.fusion.auto.fuser import Auto
from ucrg.labelling.learning import Learning
from ucrg.labelling.picking import pick
from ucrg.labelling.sample import Sample

ROUNDS = (25, 25, 25, 25, 50, 50, 50, 50)
SEEDS = range(3)


def answers_table(protocols: Sequence[EvaluationProtocol]) -> Table:
    return Table(
        title="auto with answers, and no calibration plot",
        columns=("study", "answers", "picked", "at random"),
        rows=[row for protocol in protocols for row in _rows(protocol)],
        keys=2,
        note="mIoU on a sample of all the study's clouds, without the points asked about; means "
        f"of {len(SEEDS)} seeds. The answers are simulated from the reference labels.",
    )


def _rows(protocol: EvaluationProtocol) -> Iterator[tuple[Cell, ...]]:
    calibration, query = protocol.episodes[0].calibration, protocol.episodes[0].query
    clouds = [*map(calibration.take, calibration.rows_by_plot()), *query]
    unlabelled = [cloud.keeping(np.zeros(len(cloud.labels), bool)) for cloud in clouds]
    auto = fit_auto(LabelledPoints.join(unlabelled), protocol.options.seed)
    sample = Sample.in_memory(auto, [cloud.points for cloud in clouds])
    truth = np.concatenate([c.labels[sample.row[sample.cloud == n]] for n, c in enumerate(clouds)])
    picked, random = (
        np.mean([[*_curve(auto, sample, truth, at_random, seed)] for seed in SEEDS], axis=0)
        for at_random in (False, True)
    )
    for row in zip(np.cumsum([0, *ROUNDS]).tolist(), picked, random, strict=True):
        yield protocol.name, *row


def _curve(auto: Auto, sample: Sample, truth: Array, at_random: bool, seed: int) -> Iterator[float]:
    asked, order = np.empty(0, int), np.random.default_rng(seed).permutation(len(sample))
    for count in (*ROUNDS, 0):
        learning, others = Learning(auto, sample, asked, truth[asked]), truth.copy()
        others[asked], predicted = NO_CLASS, learning.scores.argmax(axis=0).astype(np.uint8)
        yield 100 * Confusion.count(others, predicted, auto.class_count).labelled_miou
        if count:
            more = order[len(asked) :][:count] if at_random else pick(learning, count, seed=seed)
            asked = np.concatenate([asked, more])
