"""A simulated forest plot, scanned from the air or from the ground."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ucrg.core.arrays import Array

CLASSES = ("ground", "understory", "wood", "foliage")
GROUND, UNDERSTORY, WOOD, FOLIAGE = range(len(CLASSES))
_BRIGHTNESS = np.array([110, 90, 135, 85])


@dataclass(frozen=True, eq=False)
class SimulatedPlot:
    """(N, 3) `xyz` in metres from the plot's corner, (N,) class `labels` and `intensity`."""

    xyz: Array
    labels: Array
    intensity: Array


def simulate(
    seed: int, view: Literal["air", "ground"], side: float = 14.0, points: int = 40_000
) -> SimulatedPlot:
    """A square plot of about `points` returns. Each `seed` is another stand on another slope."""
    rng = np.random.default_rng(seed)
    slope, phase = rng.uniform(-0.25, 0.25, 2), rng.uniform(0, 6, 2)

    def on_terrain(xy: Array) -> Array:
        return np.column_stack([xy, xy @ slope + 0.25 * np.sin(xy / 2.5 + phase).sum(axis=1)])

    parts = [(on_terrain(rng.uniform(0, side, (int(170 * side**2), 2))), GROUND)]
    for foot in on_terrain(rng.uniform(0, side, (int(side**2 / 6), 2))):
        size = rng.uniform(0.15, 0.5) * np.array([1, 1, rng.uniform(0.5, 1.4)])
        middle = foot + np.abs([0, 0, 1.2] * size)
        parts.append((middle + size * rng.normal(size=(int(900 * size[0]), 3)), UNDERSTORY))
    for foot in on_terrain(rng.uniform(1, side - 1, (int(side**2 / 20) + 1, 2))):
        parts += _tree(foot, rng)

    xyz = np.concatenate([part for part, _ in parts])
    labels = np.concatenate([np.full(len(part), label, np.uint8) for part, label in parts])
    inside = ((xyz[:, :2] >= 0) & (xyz[:, :2] < side)).all(axis=1)
    inside &= xyz[:, 2] >= on_terrain(xyz[:, :2])[:, 2] - 1e-9
    xyz, labels = xyz[inside], labels[inside]
    if view == "air":
        seen = _visibility(np.floor(xyz[:, :2] / 0.3), -xyz[:, 2])
    else:
        stations = on_terrain(side * np.array([[0.25, 0.3], [0.75, 0.3], [0.5, 0.8]]))
        stations[:, 2] += 1.6
        seen = np.sum([_seen_from(xyz - station) for station in stations], axis=0)
    rows = np.flatnonzero(rng.random(len(xyz)) < seen * points / np.sum(seen))
    intensity = rng.normal(_BRIGHTNESS[labels[rows]], 28).clip(0, 255).astype(np.uint16)
    return SimulatedPlot(xyz[rows] + rng.normal(0, 0.02, (len(rows), 3)), labels[rows], intensity)


def _tree(foot: Array, rng: np.random.Generator) -> list[tuple[Array, int]]:
    height, conifer = rng.uniform(6, 17), rng.random() < 0.5
    axis, crown_base = np.append(rng.normal(0, 0.03, 2), 1) * height, rng.uniform(0.15, 0.55)
    parts = [(_limb(foot, axis, 0.013 * height, int(130 * height), rng), WOOD)]
    for along in rng.uniform(crown_base, 0.97, int(2.6 * height)):
        up, angle = (along - crown_base) / (1 - crown_base), rng.uniform(0, 2 * np.pi)
        length = 0.17 * height * (1.05 - up if conifer else np.sin(0.5 + 2.4 * up))
        branch = length * np.array([np.cos(angle), np.sin(angle), -0.15 if conifer else 0.5])
        parts.append((_limb(foot + along * axis, branch, 0.03, int(45 * length), rng), WOOD))
        tufts = foot + along * axis + rng.uniform(0.45, 1.05, (4, 1)) * branch
        leaves = tufts.repeat(int(30 * length) + 5, axis=0)
        parts.append((leaves + rng.normal(0, 0.15 if conifer else 0.26, leaves.shape), FOLIAGE))
    return parts


def _limb(start: Array, axis: Array, radius: float, count: int, rng: np.random.Generator) -> Array:
    """Points on a tapering cylinder."""
    along, around = rng.random((count, 1)), np.cross(axis, rng.normal(size=(count, 3)))
    around /= np.linalg.norm(around, axis=1, keepdims=True)
    return start + along * axis + radius * (1 - 0.8 * along) * around


def _seen_from(offsets: Array) -> Array:
    distance = np.linalg.norm(offsets, axis=1)
    angles = np.column_stack([np.arctan2(*offsets.T[:2]), np.arcsin(offsets[:, 2] / distance)])
    return _visibility(np.floor(angles / 0.04), distance) / (1 + (distance / 12) ** 2)


def _visibility(beams: Array, depth: Array) -> Array:
    """(N,) the share of each (N, 2) beam that is left after the points in front."""
    beam = beams @ (100_000, 1)
    order = np.lexsort((depth, beam))
    in_front = np.empty(len(depth))
    in_front[order] = np.arange(len(depth)) - np.searchsorted(beam[order], beam[order])
    return np.exp(-in_front / 45)
