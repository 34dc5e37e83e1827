"""Fast geometry and learners against naive twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import UTM

from ucrg.geometry.blocks import choose_blocks
from ucrg.geometry.cells import Cells
from ucrg.geometry.features import Surroundings, principal_axes, shape_count
from ucrg.geometry.kdtree import KDTree
from ucrg.geometry.pyramid import Pyramid
from ucrg.geometry.regions import Regions, near, within_boxes
from ucrg.geometry.voxels import VoxelSums, thin
from ucrg.learn.examples import Examples
from ucrg.learn.kernel_regression import train_kernel
from ucrg.learn.perceptron import softmax, train_binary
from ucrg.learn.trees import train_trees

seeds = st.integers(0, 10**6)


@given(
    seeds,
    st.integers(0, 300),
    st.sampled_from([1, 3, 8]),
    st.integers(1, 9),
    st.sampled_from([0.3, np.inf]),
)
def test_the_tree_finds_what_brute_force_does(seed, n, dimensions, k, reach):
    rng = np.random.default_rng(seed)
    points, queries = rng.random((n, dimensions)).round(1), rng.random((40, dimensions))
    all_pairs = np.linalg.norm(queries[:, None] - points, axis=2)
    padded = np.pad(
        np.where(all_pairs < reach, all_pairs, np.inf), [(0, 0), (0, k)], constant_values=np.inf
    )
    distances, rows = KDTree(points).nearest(queries, k, reach)
    assert distances == pytest.approx(np.sort(padded)[:, :k])
    assert np.take_along_axis(padded, rows, axis=1) == pytest.approx(distances)


def test_nothing_is_near_a_point_without_a_position():
    queries = np.array([[np.nan, 0, 0], [0, -np.inf, 0], [1, 0, 0]])
    assert KDTree(np.eye(3)).nearest(queries)[1].ravel().tolist() == [-1, -1, 0]


@given(seeds, st.integers(0, 9000))
def test_cells_number_keys_like_a_dict(seed, n):
    keys, numbers, cells = np.random.default_rng(seed).integers(-12, 12, (n, 3)), {}, Cells()
    found = np.concatenate([cells.add(part) for part in np.array_split(keys, 3)])
    assert found.tolist() == [numbers.setdefault(tuple(key), len(numbers)) for key in keys.tolist()]
    assert (cells.find(keys) == found).all() and (cells.find(keys + 100) == -1).all()


@given(seeds)
def test_voxel_means_are_right_and_ignore_order(seed):
    rng = np.random.default_rng(seed)
    xyz, values = rng.random((500, 3)) * 3 + UTM, rng.random((500, 2))
    sites, voxels = thin(xyz, 0.7, values), VoxelSums(0.7, 2)
    for rows in np.array_split(rng.permutation(500), 4):
        voxels.add(xyz[rows], values[rows])
    assert (voxels.means().xyz == sites.xyz).all() and (voxels.means().values == sites.values).all()
    inside = (np.floor(xyz / 0.7) == sites.keys[5]).all(axis=1)
    assert sites.xyz[5] == pytest.approx(xyz[inside].mean(axis=0), abs=1e-4, rel=0)
    assert sites.values[5] == pytest.approx(values[inside].mean(axis=0), abs=1e-4)


@given(seeds, st.integers(0, 2))
def test_pyramid_features_equal_weighted_sums_over_sites(seed, level):
    rng = np.random.default_rng(seed)
    sites = thin(
        rng.normal(size=(4000, 3)) * (1, 0.5, 0.2) @ rng.normal(size=(3, 3)),
        0.2,
        rng.random((4000, 1)),
    )
    point, size = sites.xyz[len(sites) // 2], 0.2 * 2**level
    centres = ((sites.keys >> level) + 0.5) * size
    weights = np.maximum(1 - np.abs(centres - point) / size, 0).prod(axis=1)
    offsets = (sites.xyz - point) / size
    around, shapes = (
        Surroundings(Pyramid(sites, 3).around(point[None])),
        np.empty((shape_count(3), 1), "f4"),
    )
    around.shapes(3, shapes)
    assert around.means(level)[0, 0] == pytest.approx(
        np.average(sites.values[:, 0], weights=weights), abs=1e-4
    )

    values, vectors = np.linalg.eigh(np.cov(offsets.T, aweights=weights, ddof=0) + 1e-4 * np.eye(3))
    found, mean = shapes[2 + 8 * level :, 0], np.average(offsets, axis=0, weights=weights)
    assert found[[0, 1, 4, 5]] == pytest.approx(
        [
            1 - values[1] / values[2],
            np.sqrt(values[0] / values[2]),
            np.sqrt(values.sum()),
            -mean[2],
        ],
        abs=0.01,
    )
    if np.diff(values).min() > 0.01:
        assert found[[2, 3, 7]] == pytest.approx(
            np.abs([*vectors[2, [2, 0]], mean @ vectors[:, 0]]), abs=0.03
        )


@given(seeds)
def test_a_region_with_its_margin_holds_every_neighbour(seed):
    xyz = np.random.default_rng(seed).random((400, 3)) * (9, 5, 1)
    regions = Regions(xyz, limit=60)
    home, close = regions.of(xyz), np.abs(xyz[:, None] - xyz).max(axis=2) < 0.5
    assert np.bincount(home).max() <= 60
    for region, rows in regions.members(xyz, margin=0.5):
        assert {*np.flatnonzero(close[home == region].any(axis=0))} <= {*rows}


@given(seeds, st.floats(0, 0.3))
def test_what_lies_over_and_near_boxes(seed, margin):
    rng = np.random.default_rng(seed)
    xyz, boxes = rng.random((200, 3)), np.sort(rng.random((4, 2, 3)), axis=1)
    gaps = [np.maximum(low - xyz, xyz - high)[:, :2].max(axis=1) for low, high in boxes]
    assert (within_boxes(xyz, boxes[0], margin) == (gaps[0] <= margin)).all()
    assert (within_boxes(xyz, boxes, margin) == (np.min(gaps, axis=0) <= margin)).all()
    apart = [np.maximum(low - boxes[0, 1], boxes[0, 0] - high)[:2].max() for low, high in boxes]
    assert near(boxes, boxes[0], margin) == [i for i, gap in enumerate(apart) if gap <= margin]


def test_blocks_are_bounded_and_keep_a_rare_class():
    xyz = np.random.default_rng(0).random((100_000, 3)) * (100, 100, 1)
    labels = (xyz[:, :2] < 3).all(axis=1).astype(np.uint8)
    rows = choose_blocks(xyz, xyz, labels, len(xyz), wanted=10_000)(xyz)
    assert 5000 < len(rows) <= 10_000 and labels[rows].sum() == labels.sum()


@pytest.mark.parametrize("leaves", [2, 16, 32])
def test_trees_predict_what_lightgbm_does(leaves, monkeypatch):
    import lightgbm

    boosters, train = [], lightgbm.train
    monkeypatch.setattr(lightgbm, "train", lambda *a: boosters.append(train(*a)) or boosters[0])
    x = np.random.default_rng(0).normal(size=(5, 3000)).round(1).astype(np.float32)
    examples = Examples(x, (x[0] * x[1] > 0) + (x[2] > 1) * 1, np.ones(3000))
    trees = train_trees(examples, 3, rounds=12, leaves=leaves, rate=0.3)
    assert pytest.approx(boosters[0].predict(x.T, raw_score=True), abs=1e-5) == trees.logits(x).T


def test_a_hidden_layer_learns_what_a_line_cannot():
    x = np.random.default_rng(0).normal(size=(2, 2000)).astype(np.float32)
    labels = (x[0] * x[1] > 0).astype(np.uint8)
    assert ((train_binary(x, labels, 16, seed=0).logits(x)[0] > 0) == labels).mean() > 0.95


def test_kernel_regression_is_logistic_regression_on_its_kernel():
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    x, others = rng.normal(size=(2, 3, 200)).astype("f4")
    labels, weights = (x**2 + rng.normal(size=x.shape)).argmax(axis=0), rng.random(200) + 0.5
    examples, flat, here = Examples(x, labels, weights), np.zeros((3, 200)), np.zeros((200, 3))
    ours = train_kernel(examples, here, 1, flat, np.full(3, 0.3), np.ones(3))
    mapped = Nystroem(gamma=0.3, n_components=200).fit(x.T)
    theirs = LogisticRegression(C=75, tol=1e-8, max_iter=999)  # In one place, bumps are 1.5 high.
    theirs.fit(mapped.transform(x.T), labels, weights)
    gaps = softmax(ours.logits(others, here)).T - theirs.predict_proba(mapped.transform(others.T))
    assert np.abs(gaps).mean() < 0.01


@given(seeds)
def test_principal_axes_are_the_eigenvectors(seed):
    rng = np.random.default_rng(seed)
    xyz = rng.normal(size=(500, 3)) * (1, 0.5, 0.2) @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    x, y, z = xyz.T
    sums = np.sum([x**0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z], axis=1, dtype="f4")
    main, normal = principal_axes(sums[:, None])[:, 0]
    vectors = np.linalg.eigh(np.cov(xyz.T))[1]
    assert np.abs([main @ vectors[:, 2], normal @ vectors[:, 0]]) == pytest.approx(1, abs=1e-3)
