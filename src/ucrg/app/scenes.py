"""The points that the page draws, in the form that it reads."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ucrg.app.answer_file import Place
from ucrg.app.surroundings import Ball, Surroundings
from ucrg.core.arrays import Array, every_nth
from ucrg.core.points import Points
from ucrg.io.colour import CHANNELS
from ucrg.jobs.previews import system_of
from ucrg.report.scripts import encoded, viewer_cloud

Json = dict[str, Any]

_IN_VIEW, _CLOSE, _WIDE, _ROAMED = 1500, 25_000, 50_000, 120_000  # Points.
_WIDER = 10  # Times the radius of what the close view first shows.
_SHAPE = 40  # The nearest points, which give the direction of view.
_OFF = 0.05  # Metres from any point, beyond which a listed position is doubtful.


def question(surroundings: Surroundings, place: Place) -> Json:
    """A point with its surroundings at full density, and a thinned, wider view of them."""
    centre = surroundings.in_metres(place.cloud, place.position)
    ball = surroundings.ball_holding(place.cloud, centre, _CLOSE)
    points = surroundings.points(ball)
    away = np.linalg.norm(points.coordinates - centre, axis=1)
    seen = np.argsort(away)[: min(_IN_VIEW, len(away) // 4 + 1)]
    _, _, nearest = surroundings.nearest(place.cloud, centre)
    radius = max(float(away[seen[-1]]), 1e-3)
    wide = replace(ball, radius=_WIDER * radius, limit=_WIDE)
    assert nearest.height is not None
    return {
        "place": asdict(place),
        "height": round(float(nearest.height[0]), 2) + 0.0,
        "off": float(away.min()) if away.min() > _OFF else None,
        "radius": radius,
        "yaw": _best_yaw(points.coordinates[seen] - centre),
        "close": _scene(surroundings, ball, points, seen),
        "wide": _scene(surroundings, wide, surroundings.points(wide)),
    }


def patch(surroundings: Surroundings, cloud: int, xyz: Array) -> Json:
    """As much around a place as can be drawn at full density, for roaming."""
    cloud, _, nearest = surroundings.nearest(cloud, xyz)
    ball = surroundings.ball_holding(cloud, nearest.coordinates[0], _ROAMED)
    return _scene(surroundings, ball, surroundings.points(ball))


def overview(surroundings: Surroundings, cloud: int, xyz: Array, clouds: Array) -> Json:
    """Points of the survey's sample, with the index of the cloud of each."""
    system = system_of(surroundings.scan(cloud).units)
    return viewer_cloud(xyz, system) | {"clouds": encoded(clouds, "<u4")}


def _scene(
    surroundings: Surroundings, ball: Ball, points: Points, seen: Array | slice = slice(None)
) -> Json:
    """Colours and the size of points are chosen to suit those that are `seen` first."""
    system, origin = system_of(surroundings.scan(ball.cloud).units), np.array(ball.centre)
    assert points.height is not None
    away = np.linalg.norm(points.coordinates - origin, axis=1)
    around = away <= 1.5 * away[seen].max()
    levels = {"height": points.height, "intensity": points.fields.get("intensity")}
    return viewer_cloud(points.coordinates, system, origin, seen) | {
        "ball": asdict(ball),
        "levels": {
            name: _levels(values, values[around])
            for name, values in levels.items()
            if values is not None and (name == "height" or np.ptp(values))
        },
        "rgb": _rgb(points),
    }


def _levels(values: Array, usual: Array) -> Json:
    low, high = np.quantile(every_nth(usual, 5000), [0.02, 0.98]).tolist()
    shares = np.clip((values - low) / max(high - low, 1e-6), 0, 1)
    return {"low": low, "high": high, "values": encoded(255 * shares)}


def _rgb(points: Points) -> str | None:
    """Scaled so that the brightest are white, since files differ in their depth of colour."""
    if not all(name in points.fields for name in CHANNELS):
        return None
    rgb = np.column_stack([points.fields[name] for name in CHANNELS])
    top = np.quantile(every_nth(rgb, 5000), 0.99)
    return encoded(np.clip(255 * rgb / top, 0, 255)) if top > 0 and np.ptp(rgb) else None


def _best_yaw(offsets: Array) -> float:
    """Look across the twig or wall that a point is on, from the side with less in the way.

    The (n, 3) `offsets` of its neighbours come nearest first.
    """
    flat = offsets[:_SHAPE, :2] - offsets[:_SHAPE, :2].mean(axis=0)
    along = np.linalg.eigh(flat.T @ flat)[1][:, -1]
    ahead = np.count_nonzero(offsets[:, :2] @ (-along[1], along[0]) > 0)
    return float(np.arctan2(along[1], along[0]) + np.pi * (2 * ahead < len(offsets)))
