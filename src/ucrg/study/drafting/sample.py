"""An even sample of a cloud, with heights: what shows whether a code is ground, or a shrub."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ucrg.align.fields.layout import Layout
from ucrg.align.matching.matchers import Matcher
from ucrg.align.noise import Noise
from ucrg.align.scan import Scan
from ucrg.core.arrays import NO_CLASS, Array, has_position
from ucrg.core.errors import UcrgError
from ucrg.core.legend import NOISE_CODES
from ucrg.geometry.heights import fill_heights
from ucrg.geometry.terrain import Terrain
from ucrg.io.base import CHUNK

_POINTS = 100_000
# Metres above the terrain. Ground filters commonly take what is within half a metre for ground.
_ON_TERRAIN, _GROUND_TOP, _TREES_BASE, _UNDERSTORY_TOP = 0.15, 0.6, 1.0, 3.0


@dataclass(frozen=True)
class Layer:
    """Where the points of one code lie. Four in five are from `low` to `high`, in metres.

    Attributes:
        share: Of the cloud's points.
        is_ground: Whether it has most of the points on the terrain, and few above.
    """

    share: float
    low: float = np.nan
    high: float = np.nan
    is_ground: bool = False

    @property
    def has_heights(self) -> bool:
        return not np.isnan(self.low)

    @property
    def is_understory(self) -> bool:
        return not self.is_ground and _ON_TERRAIN < self.high < _UNDERSTORY_TOP

    @property
    def is_above_understory(self) -> bool:
        return self.low > _TREES_BASE and self.high >= _UNDERSTORY_TOP

    def __str__(self) -> str:
        share = f"{self.share:.0%} of the points"
        if not self.has_heights:
            return share
        if self.high < _ON_TERRAIN:
            return f"{share}, mostly on the ground"
        return f"{share}, mostly {max(0, self.low):.1f} to {self.high:.1f} m above the ground"


@dataclass(frozen=True)
class CloudSample:
    """Every array has a row for each sampled point."""

    scan: Scan

    @cached_property
    def heights(self) -> Array | None:
        """NaN for noise. None if the cloud is not in metres with z up."""
        try:
            self.scan.require_metric("a height")
        except UcrgError:
            return None
        terrain, noise = Terrain(), Noise(self.scan.file, NOISE_CODES)

        def positions() -> Iterable[Array]:
            for chunk in self.scan.file.chunks():
                terrain.add(xyz := noise.hide(chunk, self.scan.xyz(chunk)))
                yield xyz

        xyz = self._thinned(positions())
        return np.where(has_position(xyz), fill_heights(xyz, None, lambda: terrain), np.nan)

    def column(self, field: str) -> Array:
        return self._thinned(chunk.column(field) for chunk in self.scan.file.chunks())

    def choices(self, layout: Layout) -> Array:
        """A source's code, or its highest column; for a lone probability, whether it is over half.

        NaN where it makes no prediction.
        """
        scan, matcher = self.scan, Matcher(self.scan, layout, None, None, CHUNK)
        values = self._thinned(matcher.values(own, scan.xyz(own)) for own in scan.file.chunks())
        matcher.finish()
        if not layout.columns:
            return values[:, 0]
        chosen = values.argmax(axis=1) if values.shape[1] > 1 else values[:, 0] > 0.5
        is_silent = np.isnan(values).any(axis=1) | (values.shape[1] > 1) & ~values.any(axis=1)
        return np.where(is_silent, np.nan, chosen)

    def layers(self, codes: Array) -> dict[int, Layer]:
        heights = np.full(len(codes), np.nan) if self.heights is None else self.heights
        on_terrain, layers = np.abs(heights) < _ON_TERRAIN, {}
        for code in np.unique(codes[np.isfinite(codes)])[: NO_CLASS + 1].tolist():
            own = codes == code
            layers[int(code)] = Layer(own.mean())
            if len(known := heights[own & ~np.isnan(heights)]):
                low, high = np.quantile(known, [0.1, 0.9])
                is_ground = high < _GROUND_TOP and 2 * (own & on_terrain).sum() > on_terrain.sum()
                layers[int(code)] = Layer(own.mean(), low, high, bool(is_ground))
        return layers

    def _thinned(self, chunks: Iterable[Array]) -> Array:
        step, seen, kept = self.scan.file.count // _POINTS + 1, 0, []
        for values in chunks:
            kept.append(np.array(values[-seen % step :: step]))
            seen += len(values)
        return np.concatenate(kept)
