"""The methods and experiments of a comparison, whether its plots are files or arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

from ucrg.core.errors import UcrgError, require_choice
from ucrg.core.progress import Progress
from ucrg.evaluate.comparison import Comparison, MainTables, run_episode
from ucrg.evaluate.experiments import EXPERIMENTS, Experiments
from ucrg.evaluate.protocols import EvaluationProtocol
from ucrg.fusion.options import FusionOptions
from ucrg.fusion.setting import GateSetting
from ucrg.fusion.tuning import Grid


@dataclass(frozen=True)
class Trial:
    methods: Sequence[str]
    experiments: Sequence[str]
    needs_distances: bool

    @staticmethod
    def of(methods: Sequence[str], refine: bool, experiments: Sequence[str]) -> "Trial":
        """From a user's choices, refusing unknown ones."""
        methods, experiments = (
            [own] if isinstance(own, str) else own for own in (methods, experiments)
        )
        methods = [*dict.fromkeys(methods), *["shared+refiner"] * refine]
        if not methods:
            raise UcrgError("a comparison needs a method.")
        needs_distances = bool({"pairs", "answers", "all"} & {*experiments})
        for name, plus, _ in (method.partition("+refiner") for method in methods):
            needs_distances |= FusionOptions.checked(method=name, refine=bool(plus)).needs_distances
        wanted = list(EXPERIMENTS) if "all" in experiments else list(dict.fromkeys(experiments))
        for name in wanted:
            require_choice("experiment", name, EXPERIMENTS)
        return Trial(methods, wanted, needs_distances)

    def run(
        self,
        protocols: Sequence[EvaluationProtocol],
        shared: GateSetting,
        grid: Grid,
        progress: Progress,
    ) -> Comparison:
        episodes, results = [(p, episode) for p in protocols for episode in p.episodes], {}
        progress.begin("Comparing methods", len(episodes))
        for protocol, episode in episodes:
            results[episode] = run_episode(protocol, episode, self.methods, shared)
            progress.advance(1)
        tables = MainTables(protocols, results).all()
        for name in self.experiments:
            progress.begin(f"Experiment: {name}")
            tables |= EXPERIMENTS[name](Experiments(protocols, shared, grid))
        return Comparison(shared_setting=shared, episodes=list(results.values()), tables=tables)
