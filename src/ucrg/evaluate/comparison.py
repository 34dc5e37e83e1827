"""Every method on every episode, and the paper's main tables from that."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ucrg._version import __version__
from ucrg.core.alignment import AlignedCloud
from ucrg.core.confusion import Confusion
from ucrg.core.metrics import NO_REFERENCE, Metrics
from ucrg.core.record import Record
from ucrg.core.table import Cell, Table
from ucrg.evaluate.evaluation import PartialScore
from ucrg.evaluate.protocols import Episode, EvaluationProtocol, MiouByEpisode, miou_columns
from ucrg.evaluate.statistics import mean, sign_flip_p, spearman, t_interval
from ucrg.fusion.explanation import Explanation
from ucrg.fusion.fusion import Fusion, fit_fusion
from ucrg.fusion.options import FusionOptions
from ucrg.fusion.setting import GateSetting

MAIN_TABLES = ("sources", "methods", "episodes", "classes", "paired", "settings", "diagnostics")
ORACLE, CLASS_ORACLE = "best source (query oracle)", "best source per class (query oracle)"


class EpisodeResult(Record):
    study: str
    episode: str
    sources: dict[str, Metrics]
    """Those that know every class."""
    partial: dict[str, PartialScore] = {}
    """The others, beside the first method."""
    methods: dict[str, Metrics]
    models: dict[str, Explanation]

    def partial_beside(self, method: str) -> dict[str, PartialScore]:
        fused = self.methods[method]
        return {
            name: PartialScore.of(
                Confusion(own.source.confusion),
                Confusion(fused.confusion),
                own.groups,
                [*fused.iou],
            )
            for name, own in self.partial.items()
        }


class Comparison(Record):
    """The contents of comparison.json."""

    ucrg_version: str = __version__
    shared_setting: GateSetting
    episodes: tuple[EpisodeResult, ...]
    tables: dict[str, Table]
    plots: tuple[AlignedCloud, ...] = ()
    """Every cloud, and how each source was read for it."""
    older_files: tuple[str, ...] = ()
    """Files of earlier jobs that are still in the output folder."""

    def __repr__(self) -> str:
        return f"<ucrg comparison with the tables {', '.join(self.tables)}>"


def fit_method(
    protocol: EvaluationProtocol, episode: Episode, method: str, shared: GateSetting
) -> Fusion:
    """`method`, which may end in "+refiner", with the study's own options where they apply."""
    name, study = method.removesuffix("+refiner"), protocol.options
    options = FusionOptions().overridden(
        method=name,
        refine=name != method,
        pair=study.pair if name != method else None,
        weights=study.weights or dict.fromkeys(protocol.sources, 1.0),
        **study.model_dump(include={"grid", "seed", "temperature_scaling", "refiner_seed"}),
        **(shared.model_dump() if name == "shared" else {"shrinkage": shared.shrinkage}),
    )
    return fit_fusion(episode.calibration, protocol.classes, options)


def run_episode(
    protocol: EvaluationProtocol, episode: Episode, methods: Sequence[str], shared: GateSetting
) -> EpisodeResult:
    """Every mIoU is over the same classes: those that the query's labels hold."""
    classes, scores, models = protocol.classes, {}, {}
    labelled, partial = episode.labelled, episode.calibration.partial
    for method in methods:
        fusion = fit_method(protocol, episode, method, shared)
        scores[method] = Metrics.of(episode.confusion(fusion.label), classes, labelled)
        models[method] = fusion.explain(protocol.sources, classes, partial)
    alone = dict(zip(protocol.sources, episode.sources, strict=True))
    first = Confusion(scores[methods[0]].confusion)
    return EpisodeResult(
        study=protocol.name,
        episode=episode.name,
        sources={
            n: Metrics.of(own, classes, labelled) for n, own in alone.items() if n not in partial
        },
        partial={
            n: PartialScore.of(alone[n].merged(g), first, g, classes) for n, g in partial.items()
        },
        methods=scores,
        models=models,
    )


def unreferenced_classes(episodes: Sequence[EpisodeResult]) -> str:
    """In words, the classes that some episode's query labels lack; empty if there are none."""
    found = Counter(
        f"{name} in {episode.study}"
        for episode in episodes
        for name in next(iter(episode.methods.values())).unreferenced
    )
    return ", ".join(f"{where} ({count} episode(s))" for where, count in found.items())


@dataclass(frozen=True)
class MainTables:
    protocols: Sequence[EvaluationProtocol]
    results: Mapping[Episode, EpisodeResult]

    def all(self) -> dict[str, Table]:
        tables = {name: getattr(self, f"_{name}")() for name in MAIN_TABLES}
        return {name: table for name, table in tables.items() if table.rows}

    @property
    def _names(self) -> list[str]:
        return list(next(iter(self.results.values())).methods)

    def _of(self, protocol: EvaluationProtocol) -> list[EpisodeResult]:
        return [self.results[episode] for episode in protocol.episodes]

    def _tally(
        self, method: str, protocols: Sequence[EvaluationProtocol] | None = None
    ) -> MiouByEpisode:
        return MiouByEpisode.of(
            protocols or self.protocols, lambda e: self.results[e].methods[method].miou
        )

    def _sources(self) -> Table:
        def row(protocol: EvaluationProtocol, source: str) -> tuple[Cell, ...]:
            results = self._of(protocol)
            own = [r.sources.get(source) or r.partial[source].source for r in results]
            classes = "all" if source in results[0].sources else "; ".join(own[0].iou)
            return protocol.name, source, mean([score.miou for score in own]), classes

        rows = [row(protocol, source) for protocol in self.protocols for source in protocol.sources]
        columns = "study", "source", "mIoU", "over the classes"
        return Table(title="Each source alone (Table 2)", columns=columns, rows=rows, keys=2)

    def _methods(self) -> Table:
        def best_per_class(episode: Episode) -> float:
            best = np.fmax.reduce([episode.sources[s].iou for s in episode.complete])
            return 100 * float(np.mean(best[episode.labelled]))

        rows: list[tuple[Cell, ...]] = [(name, *self._tally(name).cells) for name in self._names]
        ranked = [protocol for protocol in self.protocols if protocol.episodes[0].complete]
        for name, miou in ((ORACLE, lambda e: e.oracle), (CLASS_ORACLE, best_per_class)):
            if ranked:
                tally = MiouByEpisode.of(ranked, miou)
                found = dict(zip(ranked, tally.by_protocol, strict=True))
                average = tally.average if len(ranked) == len(self.protocols) else None
                rows.append((name, *map(found.get, self.protocols), average, None))
        note = (
            f"Negative transfer: the episodes, of {sum(len(p.episodes) for p in ranked)}, in which "
            "a method falls below the best source that knows every class. Oracles choose by the "
            "query labels: they are yardsticks, not methods."
            if ranked
            else "No source knows every class, so there is no best source to fall below."
        )
        if unreferenced := unreferenced_classes(list(self.results.values())):
            note += f" No row's mean includes a class without reference points: {unreferenced}."
        unweighted = [p.name for p in self.protocols if not p.options.weights]
        if unweighted and "fixed" in self._names:
            note += f" No weights are stated for {', '.join(unweighted)}, so there fixed is equal."
        columns = "method", *miou_columns(self.protocols)
        return Table(
            title="mIoU by method (Tables 3, 12, 13)", columns=columns, rows=rows, note=note
        )

    def _episodes(self) -> Table:
        rows = [
            (r.study, r.episode, episode.oracle, *(score.miou for score in r.methods.values()))
            for episode, r in self.results.items()
        ]
        columns = "study", "calibration", "oracle", *self._names
        return Table(title="mIoU by episode", columns=columns, rows=rows, keys=2)

    def _classes(self) -> Table:
        def iou(protocol: EvaluationProtocol, name: str, method: str) -> Cell:
            scores = [result.methods[method] for result in self._of(protocol)]
            found = mean([score.iou[name] for score in scores if name not in score.unreferenced])
            return NO_REFERENCE if found is None else found

        rows = [
            (p.name, c, *(iou(p, c, method) for method in self._names))
            for p in self.protocols
            for c in p.classes
        ]
        columns = "study", "class", *self._names
        return Table(title="Class IoU (Table 4)", columns=columns, rows=rows, keys=2)

    def _paired(self) -> Table:
        def rows() -> Iterator[tuple[Cell, ...]]:
            for method in self._names if "select" in self._names else ():
                if method != "select":
                    pairs = (result.methods for result in self.results.values())
                    gains = [round(own[method].miou - own["select"].miou, 4) for own in pairs]
                    yield (
                        method,
                        mean(gains),
                        *(t_interval(gains) or (None, None)),
                        sign_flip_p(gains),
                    )

        return Table(
            title="Gain over select, paired by episode (section 4.2.3)",
            columns=("method", "mean gain", "95% from", "95% to", "sign-flip p"),
            rows=list(rows()),
            decimals=3,
            note="Leave-one-plot episodes overlap in their query clouds, so they are not "
            "independent trials: read the interval and p as descriptions.",
        )

    def _settings(self) -> Table:
        def rows() -> Iterator[tuple[Cell, ...]]:
            for r in self.results.values() if {"tuned", "shared"} <= {*self._names} else ():
                setting = r.models["tuned"].setting or GateSetting()
                tuned, shared = r.methods["tuned"].miou, r.methods["shared"].miou
                yield r.study, r.episode, *setting.triple, tuned, shared, shared - tuned

        columns = "study", "calibration", "τ", "β", "γ", "tuned", "shared", "difference"
        return Table(
            title="Tuned against shared (Table 6)", columns=columns, rows=list(rows()), keys=2
        )

    def _diagnostics(self) -> Table:
        def rows(protocol: EvaluationProtocol) -> Iterator[tuple[Cell, ...]]:
            ranked = [
                (
                    e.reliability.overall[e.complete],
                    np.array([e.sources[s].labelled_miou for s in e.complete]),
                )
                for e in protocol.episodes
            ]
            rho = mean([spearman(*pair) for pair in ranked])
            right = mean([100.0 * (query[own.argmax()] == query.max()) for own, query in ranked])
            for method in self._names:
                tally = self._tally(method, [protocol])
                rules = [(r.models[method].rule or {}).values() for r in self._of(protocol)]
                hard = mean([100.0 * (rule == "hard") for own in rules for rule in own])
                yield protocol.name, method, tally.regret, tally.negative_transfer, rho, right, hard

        return Table(
            title="From calibration to query (Table 10)",
            columns=("study", "method", "regret", "negative", "ρ", "best picked %", "hard %"),
            rows=[row for p in self.protocols if p.episodes[0].complete for row in rows(p)],
            keys=2,
            note="ρ is Spearman's, between the sources' ranks on calibration and on query. Best "
            "picked is how often the first on calibration is the first on query.",
        )
