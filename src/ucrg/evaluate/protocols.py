"""Episodes, the protocols that group them, and the paper's way of averaging (section 4.1)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.confusion import Confusion
from ucrg.core.errors import UcrgError
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.evaluate.statistics import mean
from ucrg.fusion.fuser import Fuser
from ucrg.fusion.gate import Gate
from ucrg.fusion.options import FusionOptions
from ucrg.fusion.partial import ByDistinction, PlainFuser, fit_by_distinction
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.setting import GateSetting
from ucrg.fusion.tuning import internal_scores, mean_regret
from ucrg.fusion.weighted import WeightedFuser, sweep

SAME = 0.01
"""mIoU points within which a method is not counted as worse than a source: ties move that much."""


def fit_gate(calibration: LabelledPoints, setting: GateSetting) -> PlainFuser | ByDistinction:
    return fit_by_distinction(
        calibration, lambda own: Gate(reliability=Reliability.measure(own), setting=setting)
    )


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
    def complete(self) -> list[int]:
        """The positions of the sources that know every class."""
        k = self.calibration.class_count
        return [s for s, groups in enumerate(self.calibration.groups) if len(groups) == k]

    @property
    def labelled(self) -> Array:
        """(K,) which classes the query's labels hold."""
        return np.any([cloud.confusion(cloud.labels).support for cloud in self.query], axis=0)

    @property
    def oracle(self) -> float | None:
        """The mIoU in percent of the best source that knows every class, by the query labels."""
        return max((100 * self.sources[s].labelled_miou for s in self.complete), default=None)

    def confusion(self, label: Callable[[Points], Array]) -> Confusion:
        return Confusion.pooled(cloud.confusion(label(cloud.points)) for cloud in self.query)

    def mious(self, fusers: Sequence[Fuser]) -> Array:
        """Query mIoU in percent for each of `fusers`."""
        if len(tables := [f for f in fusers if isinstance(f, WeightedFuser)]) < len(fusers):
            return np.array([100 * self.confusion(fuser.label).labelled_miou for fuser in fusers])
        by_cloud = [sweep(tables, cloud) for cloud in self.query]
        return np.array(
            [100 * Confusion.pooled(own).labelled_miou for own in zip(*by_cloud, strict=True)]
        )

    def gate_mious(self, settings: Sequence[GateSetting]) -> Array:
        if self.calibration.partial:
            return self.mious([fit_gate(self.calibration, setting) for setting in settings])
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
    oracles: Sequence[Sequence[float | None]]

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
        gaps = np.array([*chain(*self.oracles)], float) - np.concatenate(self.mious)
        return np.maximum(gaps[~np.isnan(gaps)], 0)

    @property
    def regret(self) -> float | None:
        return mean(self.shortfalls.tolist())

    @property
    def negative_transfer(self) -> int | None:
        return int((self.shortfalls > SAME).sum()) if len(self.shortfalls) else None

    @property
    def cells(self) -> tuple[float | int | None, ...]:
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
