"""Height above ground, on made-up scans whose true heights are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import UTM

from ucrg.geometry.terrain import Terrain
from ucrg.geometry.terrain.columns import LowPoints, _draw

SCANS = {  # The side in metres, points per square metre, and the share of them on the ground.
    "small terrestrial plot": (6, 2000, 0.2),
    "dense airborne": (50, 20, 0.4),
    "sparse airborne": (100, 1, 0.3),
}


def stand(rng, side, density, on_ground):
    """(N, 3) x, y and the true height."""
    count = int(density * side**2)
    height = np.where(rng.random(count) < on_ground, 0, rng.uniform(0.5, 25, count))
    return np.column_stack([rng.random((count, 2)) * side, height])


def hillside(degrees, towards):
    gradient = np.tan(np.radians(degrees)) * np.array([np.cos(towards), np.sin(towards)])
    return lambda xy: xy @ gradient + np.sin(xy[:, 1] / 12)


def errors(points, ground, rng, noise=()):
    """Of the heights of `points`, laid on `ground` at some origin with `noise` beside them."""
    xyz = np.vstack([points, *noise])
    xyz[:, 2] += ground(xyz[:, :2]) + rng.normal(0, 0.01, len(xyz))
    xyz += UTM + rng.uniform(0, 32, 3)
    return np.abs(Terrain.under(xyz).height(xyz)[: len(points)] - points[:, 2])


def scattered(rng, side, count, depths):
    return np.column_stack([rng.random((count, 2)) * side, -rng.uniform(*depths, count)])


NOISE = {
    "none": lambda rng, side, count: [],
    "five lone points": lambda rng, side, count: [scattered(rng, side, 5, (5, 30))],
    "1% shallow": lambda rng, side, count: [scattered(rng, side, count // 100, (0.3, 2))],
    "1% deep": lambda rng, side, count: [scattered(rng, side, count // 100, (5, 30))],
    "clusters": lambda rng, side, count: [
        scattered(rng, side, 1, (3, 30)) + rng.normal(0, 0.1, (size, 3)) for size in (5, 30, 200)
    ],
    "a mirror image": lambda rng, side, count: [
        scattered(rng, 3, 400, (4, 4.05)) + np.array([side / 3, side / 3, 0])
    ],
    "far strays": lambda rng, side, count: [-UTM, (-12, 3, -60), (side + 40, 0, -200)],
}


@pytest.mark.parametrize("degrees", [0, 50])
@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("scan", SCANS)
def test_low_noise_does_not_pull_the_ground_down(scan, noise, degrees):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        points, ground = stand(rng, *SCANS[scan]), hillside(degrees, rng.uniform(0, 7))
        low = NOISE[noise](rng, SCANS[scan][0], len(points))
        assert np.quantile(errors(points, ground, rng, low), 0.9) < 0.3


@pytest.mark.parametrize(("noise", "degrees"), [("1% shallow", 0), ("1% deep", 50)])
def test_noise_in_every_square_metre_of_a_wide_plot_is_passed_over(noise, degrees):
    rng = np.random.default_rng(0)
    points = stand(rng, 30, 600, 0.2)
    low = NOISE[noise](rng, 30, len(points))
    assert np.quantile(errors(points, hillside(degrees, 1), rng, low), 0.9) < 0.3


@pytest.mark.parametrize("seed", range(3))
def test_rare_lone_returns_under_a_canopy_are_ground(seed):
    rng = np.random.default_rng(seed)
    points = stand(rng, 120, 1, 0.05)
    points[points[:, 2] > 0, 2] += 5
    assert np.quantile(errors(points, hillside(20, seed), rng), 0.9) < 0.3


@pytest.mark.parametrize("noise", ["none", "five lone points", "1% deep", "clusters", "far strays"])
@pytest.mark.parametrize("crown_depth", [2, 8])
def test_a_tree_with_no_ground_is_measured_from_its_foot(noise, crown_depth):
    rng = np.random.default_rng(0)
    stem = rng.uniform((3.9, 3.9, 0), (4.2, 4.2, 14), (4000, 3))
    crown = rng.uniform((0, 0, 12), (8, 8, 12 + crown_depth), (20_000, 3))
    crown[:, 2] += crown_depth * ((crown[:, :2] - 4) ** 2).sum(axis=1) / 16
    tree = np.vstack([stem, crown])
    for _ in range(5):  # Each time, the grid cuts the tree elsewhere.
        assert errors(tree, lambda xy: 0, rng, NOISE[noise](rng, 8, len(tree))).max() < 0.5


def test_the_foot_of_a_very_densely_scanned_stem_is_found():
    rng = np.random.default_rng(0)
    stem = rng.uniform((3.9, 3.9, 0), (4.2, 4.2, 8), (400_000, 3))
    assert errors(stem, lambda xy: 0, rng, NOISE["five lone points"](rng, 8, 0)).max() < 0.5


@pytest.mark.parametrize("sign", [-1, 1], ids=["ridge", "valley"])
@pytest.mark.parametrize("scan", SCANS)
def test_flanks_of_50_degrees(scan, sign):
    rng = np.random.default_rng(0)

    def ground(xy):
        return sign * 1.19 * np.hypot((xy - SCANS[scan][0] / 2) @ (0.6, 0.8), 3)

    assert np.quantile(errors(stand(rng, *SCANS[scan]), ground, rng), 0.9) < 0.3


@pytest.mark.parametrize("density", [1, 8])
@pytest.mark.parametrize(
    ("centre", "turn", "degrees", "height"),
    [(75, 0, 0, 5), (75, 0.8, 0, 10), (75, 0.3, 10, 12), ((30, 75), 0, 0, 6), (30, 0, 0, 8)],
    ids=["low", "turned", "on a slope", "at an edge", "in a corner"],
)
def test_a_flat_roof_of_60_m_is_not_ground(centre, turn, degrees, height, density):
    rng = np.random.default_rng(0)
    points, ground = stand(rng, 150, density, 0.5), hillside(degrees, 1)
    axes = [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
    roof = (np.abs((points[:, :2] - centre) @ axes) < 30).all(axis=1)
    under = ground(points[roof, :2])
    points[roof, 2] = height + under.mean() - under
    assert errors(points, ground, rng)[roof].max() < height / 2


def test_noise_under_crowns_and_roofs_is_passed_over_too():
    rng = np.random.default_rng(0)
    points = stand(rng, 60, 20, 0.4)
    hidden = (np.abs(points[:, :2] - (30, 52)) < 10).all(axis=1)
    points[hidden, 2] = rng.uniform(6, 15, hidden.sum())
    noise = NOISE["1% deep"](rng, 60, len(points))
    assert np.quantile(errors(points, hillside(5, 0), rng, noise), 0.99) < 0.5


def test_a_bridge_is_not_ground_though_it_joins_the_banks():
    rng = np.random.default_rng(0)
    points = stand(rng, 120, 5, 1)

    def ground(xy):
        return np.clip(0.5 * np.abs(xy[:, 0] - 60) - 20, -8, 0)

    deck = np.abs(points[:, 1] - 60) < 3
    points[deck, 2] = -ground(points[deck, :2])
    assert errors(points, ground, rng)[points[:, 2] == 8].max() < 1


def test_points_ten_metres_apart_are_not_strays():
    rng = np.random.default_rng(0)
    assert np.quantile(errors(stand(rng, 600, 0.01, 1), hillside(10, 0), rng), 0.9) < 0.3


def test_the_top_of_a_cliff_is_ground():
    rng = np.random.default_rng(0)
    points = stand(rng, 120, 5, 0.5)
    error = errors(points, lambda xy: 6.0 * (xy @ (0.9, 0.4) > 80), rng)
    assert np.quantile(error, 0.9) < 0.3


@pytest.mark.parametrize("scan", SCANS)
def test_order_chunks_duplicates_and_low_points_change_nothing(scan, monkeypatch):
    rng = np.random.default_rng(0)
    points = stand(rng, *SCANS[scan])
    low = [NOISE[kind](rng, SCANS[scan][0], len(points)) for kind in ("1% shallow", "clusters")]
    xyz = np.vstack([points, *low[0], *low[1]]).round(2) + UTM
    expected = Terrain.under(xyz).height(xyz)
    monkeypatch.setattr("ucrg.geometry.terrain.columns._BATCH", 1000)
    chunked, joined = Terrain(), Terrain()
    for rows in np.array_split(rng.permutation(3 * len(xyz)) % len(xyz), 7):
        chunked.add(xyz[rows])
        joined.add(Terrain.under(xyz[rows]).low_points())
    assert (chunked.height(xyz) == expected).all() and (joined.height(xyz) == expected).all()


def test_points_beyond_the_reach_change_nothing():
    rng = np.random.default_rng(0)
    xyz = stand(rng, 320, 2, 0.5)
    xyz[(np.abs(xyz[:, :2] - (130, 160)) < 30).all(axis=1), 2] = 8
    xyz[:, 2] += hillside(3, 1)(xyz[:, :2])
    tile, near = xyz[:, 0] < 110, xyz[:, 0] < 110 + Terrain.REACH
    heights = [Terrain.under(seen).height(xyz[tile]) for seen in (xyz, xyz[near])]
    assert heights[1] == pytest.approx(heights[0], abs=0.005)


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_a_few_level_points_are_ground(count):
    xyz = np.random.default_rng(0).random((count, 3)) * (20, 20, 0) + UTM
    assert Terrain.under(xyz).height(xyz) == pytest.approx(np.zeros(count), abs=1e-4)


def test_few_points_of_an_airborne_scan_are_low_points():
    xyz = stand(np.random.default_rng(0), 60, 30, 0.4)
    assert len(Terrain.under(xyz).low_points()) < 0.15 * len(xyz)


def samples_of(xyz):
    """The smallest sample that each point is in."""
    draws, one = np.empty(len(xyz), np.int8), np.zeros(len(xyz), np.int32)
    _draw(xyz, one, np.ones(1, bool), np.full((1, 3), np.inf), draws)
    return draws


@given(st.integers(0, 10**6), st.sampled_from([0.2, 3, 30]), st.booleans())
def test_columns_keep_what_sorting_all_points_would(seed, depth, is_small):
    xyz = (np.random.default_rng(seed).random((3000, 3)) * (1.2, 1.9, depth)).round(2)
    layer, most, of_a_sample = (10, 128, 64) if is_small else (2, 3, 8)
    expected = []
    for square in np.unique(np.floor(xyz[:, :2]), axis=0):
        zxy = np.unique(xyz[(np.floor(xyz[:, :2]) == square).all(axis=1)][:, [2, 0, 1]], axis=0)
        column, z = zxy[:, [1, 2, 0]].copy(), zxy[:, 0]
        end = min(
            [most, len(z), *(np.flatnonzero(z[layer - 1 :] - z[: 1 - layer] < 0.0505) + layer)]
        )
        rows = np.arange(end)
        for sample in range(1, 11):
            drawn = np.flatnonzero(samples_of(column) >= sample)
            rows = np.append(rows, drawn[drawn > rows[-1]][:of_a_sample])
        expected.append(column[rows])
    low = LowPoints()
    for chunk in np.array_split(xyz, 3):
        low.add(chunk)
        low.columns()
    if not is_small:  # Many other columns make the cloud large, and these are thinned again.
        low.add(np.mgrid[2:30, :28, :1].reshape(3, -1).T)
    kept = low.columns().xyz
    assert np.array_equal(kept[kept[:, 0] < 2], np.vstack(expected))
