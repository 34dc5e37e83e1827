"""Further experiments, each run on request. Query scores here select nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ucrg.core.arrays import NO_CLASS
from ucrg.core.labelled import LabelledPoints
from ucrg.core.metrics import ConfidenceBins
from ucrg.core.table import Cell, Table
from ucrg.evaluate.answers import answers_table
from ucrg.evaluate.protocols import (
    Episode,
    EvaluationProtocol,
    MiouByEpisode,
    fit_gate,
    miou_columns,
    select_shared,
)
from ucrg.evaluate.statistics import deviation, mean, spearman
from ucrg.fusion.fusion import Fusion
from ucrg.fusion.partial import ByDistinction, PlainFuser, fit_by_distinction
from ucrg.fusion.refiner import confusion_rates, fit_refiner
from ucrg.fusion.setting import GateSetting
from ucrg.fusion.temperature import FLOOR, fit_temperatures, tempered
from ucrg.fusion.tuning import Grid, tune

BUDGETS, REPEATS = (1, 5, 10, 25, 50, 100), 10
AUDIT_SEEDS, REFINER_SEEDS = range(7, 100, 10), range(3)

Rows = list[tuple[Cell, ...]]


@dataclass(frozen=True)
class Experiments:
    protocols: Sequence[EvaluationProtocol]
    shared: GateSetting
    grid: Grid

    @property
    def _episodes(self) -> Iterator[tuple[EvaluationProtocol, Episode]]:
        return ((protocol, episode) for protocol in self.protocols for episode in protocol.episodes)

    def _tallies(self, settings: Sequence[GateSetting]) -> list[MiouByEpisode]:
        mious = {episode: episode.gate_mious(settings) for _, episode in self._episodes}
        return [self._tally({e: own[i] for e, own in mious.items()}) for i in range(len(settings))]

    def _tally(self, mious: dict[Episode, float]) -> MiouByEpisode:
        return MiouByEpisode.of(self.protocols, mious.__getitem__)

    def _gate(self, calibration: LabelledPoints) -> PlainFuser | ByDistinction:
        return fit_gate(calibration, self.shared)

    def sweep(self) -> dict[str, Table]:
        grid = self.grid.settings(self.shared.shrinkage)
        steps = [
            (symbol, value, self.shared.updated(**{name: value}))
            for symbol, (name, values) in zip("τβγ", self.grid, strict=True)
            for value in values
        ]
        tallies = self._tallies([*grid, *(s for *_, s in steps)])
        columns = miou_columns(self.protocols)
        return {
            "sensitivity": Table(
                title="One parameter at a time (Table 7)",
                columns=("parameter", "value", *columns),
                rows=[
                    (*step[:2], *t.cells)
                    for step, t in zip(steps, tallies[len(grid) :], strict=True)
                ],
                keys=2,
            ),
            "sweep": Table(
                title="Every setting (Figure 3)",
                columns=("τ", "β", "γ", *columns),
                rows=[(*s.triple, *tally.cells) for s, tally in zip(grid, tallies, strict=False)],
                keys=3,
            ),
        }

    def ablation(self) -> dict[str, Table]:
        soft = self.shared.updated(gap_threshold=0, global_share=0)
        variants = {
            "global reliability, soft": soft.updated(global_share=1),
            "class-wise, soft, no shrinkage": soft.updated(shrinkage=0),
            "class-wise, soft": soft,
            "shared gate, no shrinkage": self.shared.updated(shrinkage=0),
            "shared gate": self.shared,
        }
        tallies = self._tallies(list(variants.values()))
        rows = [(name, *tally.cells) for name, tally in zip(variants, tallies, strict=True)]
        columns = "variant", *miou_columns(self.protocols)
        return {"ablation": Table(title="Components (Table 8)", columns=columns, rows=rows)}

    def budgets(self) -> dict[str, Table]:
        rows: Rows = []
        for protocol in self.protocols:
            for percent in BUDGETS:
                mious, labels = {}, []
                for episode in protocol.episodes:
                    whole, seeds = episode.calibration, range(REPEATS if percent < 100 else 1)
                    drawn = [whole.keeping(whole.sample(percent / 100, s)) for s in seeds]
                    gates = [*map(self._gate, drawn)]
                    mious[episode] = episode.mious(gates).mean()
                    labels.append(np.count_nonzero(drawn[0].labels != NO_CLASS))
                tally = MiouByEpisode.of([protocol], mious.__getitem__)
                spread = deviation(tally.mious[0]), tally.negative_transfer
                rows.append((protocol.name, percent, int(np.mean(labels)), tally.average, *spread))
        table = Table(
            title="The shared gate with fewer labels (Table 9)",
            columns=("study", "labels %", "labels", "mIoU", "deviation", "negative transfer"),
            rows=rows,
            keys=2,
            note=f"{REPEATS} draws are averaged in each episode; the deviation is over episodes.",
        )
        return {"budgets": table}

    def audit(self) -> dict[str, Table]:
        grid = self.grid.settings(self.shared.shrinkage)
        selecting = [p.episodes[0].calibration for p in self.protocols if p.fixed]
        shared: Rows = []
        tuned: Rows = []
        for seed in AUDIT_SEEDS:
            if selecting:
                setting = select_shared(selecting, grid, seed)
                shared.append((seed, *setting.triple, *self._tallies([setting])[0].cells))
            for protocol, episode in self._episodes:
                gate = fit_by_distinction(
                    episode.calibration, partial(tune, settings=grid, seed=seed)
                )
                setting = gate.explain(protocol.sources).setting or self.shared
                miou = float(episode.mious([gate])[0])
                tuned.append((protocol.name, episode.name, seed, *setting.triple, miou))
        tables = {
            "audit": Table(
                title="The shared setting under ten splits (section 3.4)",
                columns=("seed", "τ", "β", "γ", *miou_columns(self.protocols)),
                rows=shared,
            ),
            "audit-tuned": Table(
                title="The tuned setting under ten splits",
                columns=("study", "calibration", "seed", "τ", "β", "γ", "mIoU"),
                rows=sorted(tuned, key=lambda row: (str(row[0]), str(row[1]))),
                keys=3,
            ),
        }
        return {name: table for name, table in tables.items() if table.rows}

    def pairs(self) -> dict[str, Table]:
        chosen: Rows = []
        ranked: Rows = []
        for protocol, episode in self._episodes:
            calibration, gate = episode.calibration, self._gate(episode.calibration)
            decision, base = gate.decide(calibration.points), float(episode.mious([gate])[0])
            rates, gains = confusion_rates(calibration.confusion(decision.labels)), {}
            names = {pair: " / ".join(protocol.classes[c] for c in pair) for pair in rates}
            where = protocol.name, episode.name
            for pair, rate in rates.items():
                seeds = ((protocol.options.seed, seed) for seed in REFINER_SEEDS)
                refiners = (fit_refiner(calibration, decision, pair, *both) for both in seeds)
                fusions = (Fusion(method="shared", fuser=gate, refiner=r) for r in refiners)
                gains[pair] = [
                    100 * episode.confusion(f.label).labelled_miou - base for f in fusions
                ]
                ranked.append(
                    (*where, names[pair], 100 * rate, mean(gains[pair]), deviation(gains[pair]))
                )
            means = {pair: float(np.mean(own)) for pair, own in gains.items()}
            pick, best = (max(by, key=by.__getitem__) for by in (rates, means))
            gain = base, base + means[pick], means[pick], deviation(gains[pick])
            rho = spearman(list(rates.values()), list(means.values()))
            chosen.append((*where, names[pick], *gain, names[best], rho))
        gain_columns = "shared", "refined", "gain", "deviation"
        return {
            "refiner": Table(
                title="The refiner on the most confused pair (Table 11)",
                columns=("study", "calibration", "pair", *gain_columns, "best on query", "ρ"),
                rows=chosen,
                keys=3,
                note="Mean and deviation over three seeds. ρ ranks pairs by confusion and by gain.",
            ),
            "pairs": Table(
                title="The refiner on every pair",
                columns=("study", "calibration", "pair", "confusion %", "gain", "deviation"),
                rows=ranked,
                keys=3,
            ),
        }

    def temperature(self) -> dict[str, Table]:
        by_source: Rows = []
        by_episode: Rows = []
        for protocol, episode in self._episodes:
            fitting, selection = episode.calibration.split(protocol.options.seed)
            temperatures, where = fit_temperatures(fitting), (protocol.name, episode.name)
            points = tempered(selection.points, temperatures)
            before = probability_errors(selection)
            after = probability_errors(replace(selection, points=points))
            for source, t, old, new in zip(
                protocol.sources, temperatures, before, after, strict=True
            ):
                by_source.append((*where, source, t, *np.column_stack([old, new]).ravel().tolist()))
            gate = self._gate(episode.calibration)
            scaled = Fusion(method="shared", temperatures=temperatures, fuser=gate)
            plain, warm = (100 * episode.confusion(f.label).labelled_miou for f in (gate, scaled))
            by_episode.append((*where, plain, warm, warm - plain))
        measures = [
            f"{name} {when}" for name in ("ECE", "Brier", "NLL") for when in ("before", "after")
        ]
        return {
            "temperature": Table(
                title="Temperature scaling of each source (section 4.2.5)",
                columns=("study", "calibration", "source", "T", *measures),
                rows=by_source,
                keys=3,
                decimals=3,
                note="T is fitted on one half of the calibration points and measured on the other.",
            ),
            "temperature-miou": Table(
                title="The shared gate with temperature scaling",
                columns=("study", "calibration", "before", "after", "change"),
                rows=by_episode,
                keys=2,
            ),
        }

    def answers(self) -> dict[str, Table]:
        return {"answers": answers_table(self.protocols)}


EXPERIMENTS: dict[str, Callable[[Experiments], dict[str, Table]]] = {
    "sweep": Experiments.sweep,
    "ablation": Experiments.ablation,
    "budgets": Experiments.budgets,
    "audit": Experiments.audit,
    "pairs": Experiments.pairs,
    "temperature": Experiments.temperature,
    "answers": Experiments.answers,
}
EXPERIMENT_TABLES = {
    "sweep": ("sensitivity", "sweep"),
    "ablation": ("ablation",),
    "budgets": ("budgets",),
    "audit": ("audit", "audit-tuned"),
    "pairs": ("refiner", "pairs"),
    "temperature": ("temperature", "temperature-miou"),
    "answers": ("answers",),
}


def probability_errors(labelled: LabelledPoints) -> list[tuple[float, float, float]]:
    """Each source's ECE, multiclass Brier score and NLL, on the points that it covers."""
    labelled, errors = labelled.labelled(), []
    for source, own in enumerate(labelled.points.probabilities().swapaxes(0, 1)):
        votes, labels = labelled.points.votes[source], labelled.labels_for(source)
        covered = (votes != NO_CLASS) & (labels != NO_CLASS)
        q, truth = own[covered].astype(float), labels[covered]
        count = max(len(q), 1)
        true = q[np.arange(len(q)), truth]
        ece = ConfidenceBins.count(truth, votes[covered], q.max(axis=1).astype(np.float32)).ece
        brier = ((q**2).sum(axis=1) - 2 * true + 1).sum() / count
        errors.append((ece, float(brier), float(-np.log(np.maximum(true, FLOOR)).sum() / count)))
    return errors
