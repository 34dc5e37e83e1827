"""Episodes, the protocols that group them, and the paper's way of averaging (section 4.1)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.confusion import Confusion
from ucrg.core.errors import UcrgError
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.fusion.gate import Gate
from ucrg.fusion.options import FusionOptions
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.setting import GateSetting
from ucrg.fusion.tuning import internal_scores, mean_regret
from ucrg.fusion.weighted import WeightedFuser, sweep

SAME = 0.01
"""mIoU points within which a method is not counted as worse than a source: ties move that much."""


@dataclass(frozen=True, eq=False)
class Episode:
    """One calibration and its query clouds, whose labels only ever meet finished predictions."""

    name: str
    calibration: LabelledPoints
    query: Sequence[LabelledPoints]

    @cached_property
    def reliability(self) -> Reliability:
        return Reliability.measure(self.calibration)

    @cached_property
    def sources(self) -> list[Confusion]:
        """Each source alone, on the query."""
        by_cloud = [cloud.source_confusions() for cloud in self.query]
        return [Confusion.pooled(own) for own in zip(*by_cloud, strict=True)]

    @property
    def oracle(self) -> float:
        """The mIoU in percent of the best single source, chosen by the query labels."""
        return 100 * max(confusion.labelled_miou for confusion in self.sources)

    def confusion(self, label: Callable[[Points], Array]) -> Confusion:
        return Confusion.pooled(cloud.confusion(label(cloud.points)) for cloud in self.query)

    def mious(self, fusers: Sequence[WeightedFuser]) -> Array:
        """Query mIoU in percent for each of `fusers`."""
        by_cloud = [sweep(fusers, cloud) for cloud in self.query]
        return np.array(
            [100 * Confusion.pooled(own).labelled_miou for own in zip(*by_cloud, strict=True)]
        )

    def gate_mious(self, settings: Sequence[GateSetting]) -> Array:
        return self.mious([Gate(reliability=self.reliability, setting=s) for s in settings])


@dataclass(frozen=True, eq=False)
class EvaluationProtocol:
    """A study's episodes. Only a `fixed` split may help to select the shared setting."""

    name: str
    classes: tuple[str, ...]
    options: FusionOptions
    episodes: Sequence[Episode]
    fixed: bool

    @property
    def sources(self) -> tuple[str, ...]:
        return self.episodes[0].calibration.points.sources


def leave_one_plot(plots: Mapping[str, LabelledPoints]) -> list[Episode]:
    """Each plot calibrates once, with all the others as its query."""
    return [
        Episode(name, plot, [other for key, other in plots.items() if key != name])
        for name, plot in plots.items()
    ]


@dataclass(frozen=True)
class MiouByEpisode:
    """One method's mIoU in percent, by protocol and episode, beside the best single source's."""

    mious: Sequence[Sequence[float]]
    oracles: Sequence[Sequence[float]]

    @staticmethod
    def of(
        protocols: Sequence[EvaluationProtocol], miou: Callable[[Episode], float]
    ) -> "MiouByEpisode":
        return MiouByEpisode(
            [[float(miou(episode)) for episode in protocol.episodes] for protocol in protocols],
            [[episode.oracle for episode in protocol.episodes] for protocol in protocols],
        )

    @property
    def by_protocol(self) -> list[float]:
        return [float(np.mean(own)) for own in self.mious]

    @property
    def average(self) -> float:
        """Protocols count equally, however many episodes each has (Table 3)."""
        return float(np.mean(self.by_protocol))

    @property
    def shortfalls(self) -> Array:
        """By episode, how far below the best single source; never negative."""
        return np.maximum(np.concatenate(self.oracles) - np.concatenate(self.mious), 0)

    @property
    def regret(self) -> float:
        return float(self.shortfalls.mean())

    @property
    def negative_transfer(self) -> int:
        return int((self.shortfalls > SAME).sum())

    @property
    def cells(self) -> tuple[float | int, ...]:
        return *self.by_protocol, self.average, self.negative_transfer


def miou_columns(protocols: Sequence[EvaluationProtocol]) -> tuple[str, ...]:
    """The headings of `MiouByEpisode.cells`."""
    return *(protocol.name for protocol in protocols), "average", "negative transfer"


def select_shared(
    calibrations: Sequence[LabelledPoints], settings: Sequence[GateSetting], seed: int
) -> GateSetting:
    """The first setting with the least mean relative regret (Eq. 30 to 33)."""
    if not calibrations:
        raise UcrgError(
            "no study has a fixed split. A leave-one-plot study cannot select the shared setting, "
            "since each of its plots is also a query. Add a study with a fixed split."
        )
    regrets = mean_regret(np.array([internal_scores(c, settings, seed) for c in calibrations]))
    return settings[int(regrets.argmin())]
