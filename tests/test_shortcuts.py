"""What makes `auto` and matching fast, each against the plain way."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CODES, Plot, calibration_of, fused, plot, save_plot

import ucrg
from ucrg.core.arrays import NO_CLASS
from ucrg.core.decision import Decision
from ucrg.core.points import Points
from ucrg.fusion.auto.cascade import Cascade
from ucrg.fusion.baselines import WeightTable
from ucrg.geometry.close_pairs import CloseSearch
from ucrg.geometry.thinning import Representatives, thinned
from ucrg.learn.kernel_regression import KernelRegression
from ucrg.learn.perceptron import affine

SEEDS = st.integers(0, 2**32 - 1)


def some_points(rng, count):
    scores = tuple(rng.random((count, 3)) * (rng.random((count, 1)) > 0.2) for _ in range(2))
    xyz = rng.uniform(-1, 1, (count, 3))
    return Points(("a", "b"), scores, xyz, xyz[:, 2].astype("f4"), {"row": np.arange(count)})


@given(SEEDS, st.integers(1, 400))
def test_a_group_is_the_points_of_one_cube_band_and_votes(seed, count):
    points, bands = some_points(np.random.default_rng(seed), count), np.float32([-0.3, 0.2])
    groups = Representatives(1.0, bands)
    numbers = np.concatenate([groups.add(piece) for piece in points.batches(37)])
    kinds = np.c_[np.floor(points.xyz), points.votes.T, np.digitize(points.height, bands)]
    plain = np.unique(kinds, axis=0, return_inverse=True)[1]
    assert len({*zip(numbers, plain, strict=True)}) == len(groups) == plain.max() + 1
    assert (groups.points.counts == np.bincount(numbers)).all()
    rows = groups.points.fields["row"]
    assert (numbers[rows] == np.arange(len(groups))).all()
    found, is_representative = groups.find(points)
    assert (found == numbers).all()
    assert np.flatnonzero(is_representative).tolist() == sorted(rows)


@given(SEEDS, st.integers(1, 400), st.integers(5, 100))
def test_thinning_shuffled_pieces_first_changes_nothing(seed, count, size):
    rng = np.random.default_rng(seed)
    points = some_points(rng, count)
    pieces = points.take(rng.permutation(count)).batches(size)
    once = thinned(points, 1.0)[0]
    twice = thinned(Points.join([thinned(piece, 1.0)[0] for piece in pieces]), 1.0)[0]
    one, other = (sorted(zip(p.fields["row"], p.counts, strict=True)) for p in (once, twice))
    assert one == other


def test_points_without_a_position_stay_apart():
    points = some_points(np.random.default_rng(0), 50)
    assert len(thinned(replace(points, xyz=points.xyz * np.nan), 1.0)[0]) == 50


@given(SEEDS, st.floats(0, 1))
def test_only_a_sure_decision_is_shared_and_none_is_made_twice(seed, least):
    points, asked = some_points(np.random.default_rng(seed), 300), []
    own = Decision.of_scores(points.scores[0])

    def decide(some):
        asked.extend(some.fields["row"])
        return own.take(some.fields["row"])

    groups = Representatives(1.0)
    numbers = groups.add(points)
    cascade, rows = Cascade(decide, groups, least), groups.points.fields["row"][numbers]
    scores = np.vstack([cascade(piece).scores for piece in points.batches(70)])
    expected = np.where(own.confidence[rows] >= least, rows, np.arange(300))
    assert (scores == own.scores[expected]).all()
    assert sorted(asked) == sorted({*rows, *expected})


def test_a_dense_scan_is_labelled_alike_thinned_on_disk_and_in_memory(study, tmp_path, monkeypatch):
    made, rng = plot(1, points=3000, side=2.0), np.random.default_rng(0)
    rows = rng.integers(len(made.xyz), size=40_000)
    xyz = made.xyz[rows] + rng.normal(0, 0.002, (len(rows), 3))
    dense = Plot(xyz, made.labels[rows], {name: q[rows] for name, q in made.scores.items()})
    save_plot(tmp_path, "q1", dense)
    monkeypatch.setattr("ucrg.fusion.auto.fitting.spacing_of", lambda _: 0.1)
    ucrg.run(study, tmp_path / "memory", report=False)
    model = tmp_path / "memory/model.json"
    grain = ucrg.load(model).fusion.grain
    assert len(thinned(Points(xyz=xyz), grain)[0]) < len(xyz) / 5
    monkeypatch.setattr("ucrg.engine.runner.REGION_POINTS", 3000)
    ucrg.apply(model, study, tmp_path / "disk", chunk_size=9000)
    assert (tmp_path / "disk/q1.laz").read_bytes() == (tmp_path / "memory/q1.laz").read_bytes()
    assert (fused(tmp_path / "disk/q1.laz") == CODES[dense.labels]).mean() > 0.7


@given(SEEDS, st.integers(1, 300), st.floats(0.01, 1))
def test_a_close_search_finds_the_nearest_point_within_its_radius(seed, count, radius):
    rng = np.random.default_rng(seed)
    points, queries = rng.uniform(-1, 1, (count, 3)), rng.uniform(-1.2, 1.2, (200, 3))
    queries[0] = np.nan
    distances, rows = CloseSearch(points, radius).nearest(queries)
    apart = np.linalg.norm(queries[:, None] - points, axis=2)
    is_close = apart.min(axis=1) < radius
    assert (rows == np.where(is_close, apart.argmin(axis=1), -1)).all()
    assert np.allclose(distances[is_close], apart.min(axis=1)[is_close])


def test_a_crowded_cell_is_left_to_the_tree():
    points = np.random.default_rng(0).random((500, 3))
    assert (CloseSearch(points, 1.0).nearest(points)[1] == -1).all()


@given(SEEDS, st.integers(1, 9), st.integers(1, 30), st.integers(0, 60))
def test_an_affine_map_is_numpys_and_the_same_in_any_batch(seed, outputs, inputs, count):
    rng = np.random.default_rng(seed)
    layer, x = rng.normal(size=(outputs, inputs + 1)), rng.normal(size=(inputs, count))
    found = affine(layer, x)
    assert np.allclose(found, layer[:, :-1] @ x + layer[:, -1:], atol=1e-4)
    assert (affine(layer, x[:, 5:]) == found[:, 5:]).all()


@given(SEEDS)
def test_a_kernel_models_logits_are_its_sum_of_bumps(seed):
    rng = np.random.default_rng(seed)
    centres, heights, places = rng.normal(size=(7, 3)), rng.normal(size=(2, 8)), rng.random((7, 3))
    x, xyz = rng.normal(size=(3, 700)).astype("f4"), rng.random((700, 3))
    parts = {"centres": centres, "heights": heights, "places": places, "radius": 0.5}
    model = KernelRegression(mean=np.zeros(3), scale=np.ones(3), **parts)
    nearness = np.maximum(1 - np.linalg.norm(places[:, None] - xyz, axis=2) / 0.5, 0)
    bumps = np.exp(-np.square(centres[:, :, None] - x).sum(axis=1)) * (1 + nearness**2 / 2)
    assert np.allclose(model.logits(x, xyz), heights[:, :-1] @ bumps + heights[:, -1:], atol=2e-4)


@given(SEEDS)
def test_the_mean_of_the_sources_is_that_of_the_method_equal(seed):
    points = some_points(np.random.default_rng(seed), 200)
    equal = WeightTable.equal(calibration_of(points.scores, np.arange(200, dtype="u1") % 3))
    decision = equal.decide(points)
    assert np.allclose(equal.fused_scores(points), decision.scores, atol=1e-6)
    assert (decision.labels != NO_CLASS).any()


@pytest.mark.parametrize("threads", [1, 2])
def test_compiling_is_shared_only_with_a_second_core(monkeypatch, threads):
    import numba

    from ucrg.cli.compiling import compiling_ahead

    def kernel():
        return 1

    started, start = [], subprocess.Popen
    monkeypatch.setenv("UCRG_THREADS", str(threads))
    monkeypatch.setattr(
        "subprocess.Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    kernel.__module__ = "ucrg.geometry.made_up"
    with compiling_ahead():
        assert numba.njit(kernel)() == numba.njit(kernel)() == 1
    assert len(started) == threads - 1
    assert all(process.poll() is not None for process in started)


def test_the_rehearsal_runs():
    line = [sys.executable, "-m", "ucrg.cli.compiling"]
    assert subprocess.run(line, check=False).returncode == 0
