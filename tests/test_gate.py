"""The gate against cases worked out by hand, and its kernel against a naive twin."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import calibration_of, noisy_scores

import ucrg
from ucrg.core.confusion import Confusion
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.fusion.gate import Gate
from ucrg.fusion.reliability import Reliability
from ucrg.fusion.setting import GateSetting
from ucrg.fusion.tuning import Grid, mean_regret, tune
from ucrg.fusion.weighted import sweep

HOT = np.eye(3, dtype=np.float32)


def gate(by_class, **setting):
    reliability = Reliability(by_class=by_class, support=np.ones_like(by_class, int))
    return Gate(reliability=reliability, setting=GateSetting(**{"shrinkage": 0} | setting))


def points_of(*scores):
    return Points(tuple(map(str, range(len(scores)))), tuple(map(np.array, scores)))


def test_reliability_shrinkage_and_mixing_by_hand():
    # Class 0: 3 hits, 1 miss, 1 false alarm. Class 1: 1, 1, 1. Class 2 has no label.
    reliability = Reliability.measure(calibration_of([HOT[[0, 0, 0, 1, 1, 0]]], [0, 0, 0, 0, 1, 1]))
    r = (3 / 5 + 1 / 3) / 2
    shrunk = [4 / 6 * 3 / 5 + 2 / 6 * r, 2 / 4 * 1 / 3 + 2 / 4 * r, r]
    assert reliability.overall == pytest.approx([r])
    assert reliability.mixed(0, shrinkage=2)[0] == pytest.approx(shrunk)
    assert reliability.mixed(0.25, shrinkage=2)[0] == pytest.approx(
        0.25 * r + 0.75 * np.array(shrunk)
    )


def test_an_absent_class_goes_to_the_best_source_overall():
    model = ucrg.fit({"poor": HOT[[0, 0, 0, 0]], "good": HOT[[0, 0, 1, 1]]}, [0, 0, 1, 1], "shared")
    assert model.weights[:, 2].tolist() == [0, 1]


def test_one_source_is_the_identity():
    labels = np.arange(300) % 4
    scores = {"only": noisy_scores(labels, 1, 0)}
    model = ucrg.fit(scores, labels, "tuned")
    assert (model.weights == 1).all() and not model.fusion.fuser.hard.any()
    assert (model.predict(scores) == scores["only"].argmax(axis=1)).all()


def test_gamma_zero_keeps_soft_weights_whatever_the_gap():
    soft = gate([[0.9, 0.5], [0.3, 0.5]], temperature=0.3, gap_threshold=0)
    assert not soft.hard.any()
    assert soft.weights[0] == pytest.approx([1 / (1 + np.exp(-2)), 0.5])


@pytest.mark.parametrize(("second", "hard"), [(0.6, True), (0.6001, False)])
def test_a_gap_equal_to_gamma_selects(second, hard):
    fitted = gate([[0.7, 0.5], [second, 0.5]], temperature=0.1, gap_threshold=0.1)
    assert fitted.hard.tolist() == [hard, False]
    assert (fitted.weights[0, 0] == 1) == hard


def test_a_tiny_temperature_does_not_overflow():
    assert gate([[0.9, 0], [0.1, 1]], temperature=1e-9, gap_threshold=0).weights.tolist() == [
        [1, 0],
        [0, 1],
    ]


def test_ties_and_all_zero_scores_go_by_reliability():
    fitted = gate([[0.6, 0.1], [0.2, 0.9]])  # Source 0 owns class 0, and source 1 class 1.
    decision = fitted.decide(points_of([[1, 0], [0, 1]], [[0, 1], [1, 0]]))
    assert decision.labels.tolist() == [1, 0]  # 0.9 > 0.6, and 0.2 > 0.1.
    assert decision.confidence == pytest.approx([0.5, 2 / 3])


def test_abstention_hands_over_to_the_next_source():
    fitted = gate([[0.9, 0.9], [0.5, 0.5], [0.1, 0.1]])
    decision = fitted.decide(
        points_of([[0, 0], [np.nan, 1]], [[0.2, 0.8], [0, 0]], [[1, 0], [0, 0]])
    )
    assert decision.labels.tolist() == [1, 255]
    assert decision.confidence == pytest.approx([0.8, 0])


def test_reliability_counts_covered_points_and_scores_count_all():
    calibration = calibration_of([[[1, 0], [0, 1], [0, 0], [0, 0]]], [0, 1, 0, 1])
    assert Reliability.measure(calibration).by_class.tolist() == [[1, 1]]
    assert calibration.source_confusions()[0].miou == 0.5


def naive_labels(fitted, scores):
    u, s, labels = fitted.mixed_reliability, fitted.setting, []
    for rows in np.stack(scores, axis=1).astype(float):
        present = np.flatnonzero(rows.sum(axis=1) > 0)
        if not len(present):
            labels.append(255)
            continue
        q, g = rows[present] / rows[present].sum(axis=1, keepdims=True), []
        for c, own in enumerate(u[present].T):
            w = np.exp((own - own.max()) / s.temperature)
            if len(own) > 1 and 0 < s.gap_threshold <= np.diff(np.sort(own))[-1]:
                w = np.arange(len(own)) == own.argmax()
            g.append((w / w.sum()) @ q[:, c])
        tied = np.flatnonzero(np.array(g) >= max(g) * (1 - 1e-14))
        labels.append(tied[(u[present] * q).sum(axis=0)[tied].round(12).argmax()])
    return np.array(labels, np.uint8)


@given(
    seed=st.integers(0, 10**6),
    m=st.sampled_from([1, 2, 4]),
    k=st.integers(2, 7),
    n=st.integers(0, 600),
    hard_labels=st.booleans(),
    silent=st.sampled_from([0, 0.3]),
    setting=st.sampled_from(Grid().settings(0)),
)
def test_the_kernel_equals_a_naive_gate(seed, m, k, n, hard_labels, silent, setting):
    rng = np.random.default_rng(seed)
    scores = np.eye(k)[rng.integers(k, size=(m, n))] if hard_labels else rng.random((m, n, k)) * 9
    scores = list((scores * (rng.random((m, n, 1)) >= silent)).astype(np.float32))
    fitted = gate(rng.random((m, k)), **dict(setting))
    expected = naive_labels(fitted, scores)
    assert (fitted.label(points_of(*scores)) == expected).all()
    decision = fitted.decide(points_of(*scores))
    assert (decision.labels == expected).all()
    assert decision.scores.sum(axis=1) == pytest.approx(1.0 * (expected != 255), abs=1e-5)
    labelled = calibration_of(scores, rng.integers(k, size=n))
    assert (sweep([fitted], labelled)[0].counts == labelled.confusion(expected).counts).all()


def test_more_sources_than_bits_in_a_word():
    rng = np.random.default_rng(0)
    scores = list((rng.random((70, 200, 3)) * (rng.random((70, 200, 1)) > 0.5)).astype(np.float32))
    fitted = gate(rng.random((70, 3)), temperature=0.1)
    assert (fitted.label(points_of(*scores)) == naive_labels(fitted, scores)).all()


@pytest.mark.parametrize("seed", range(3))
def test_tuning_chooses_as_the_plain_loop_does(seed):
    labels = np.random.default_rng(seed).integers(4, size=70_000)
    skills = ([2, 1, 1, 1], [1, 2, 1, 1.2], 1.3, 0.5)
    calibration = calibration_of(
        [noisy_scores(labels, s, [seed, i]) for i, s in enumerate(skills)], labels
    )
    fitting, selection = calibration.split(7)
    grid, reliability = Grid().settings(64), Reliability.measure(fitting)
    gates = [Gate(reliability=reliability, setting=setting) for setting in grid]
    mious = [selection.confusion(g.label(calibration.points)).miou for g in gates]
    tuned = tune(calibration, grid)
    assert tuned.setting == grid[np.argmax(mious)]
    assert tuned.reliability.support.sum(axis=1).tolist() == [70_000] * 4


def test_the_split_halves_each_class_of_each_plot():
    labels = np.array([0] * 5 + [1] + [255] * 2 + [0] * 4 + [1] * 3, np.uint8)
    plots = np.repeat([0, 1], [8, 7]).astype(np.int32)
    fitting, selection = replace(
        LabelledPoints.of_plot(points_of(np.ones((15, 2))), labels), plots=plots
    ).split(7)

    def sizes(half):
        return [int(((half.labels == c) & (plots == p)).sum()) for p in (0, 1) for c in (0, 1)]

    assert (sizes(fitting), sizes(selection)) == ([3, 1, 2, 2], [2, 0, 2, 1])
    assert not ((fitting.labels != 255) & (selection.labels != 255)).any()


def test_regret_is_relative_to_each_data_set():
    assert mean_regret(np.array([[0.8, 0.4], [0.1, 0.2]])) == pytest.approx([0.25, 0.25])


def test_an_absent_class_is_left_out_of_the_mean():
    labels = np.array([0, 1, 2], np.uint8)
    confusion = Confusion.count(labels, labels, 4)
    assert confusion.miou == 1 and np.isnan(confusion.iou[3])


def test_counts_are_exact_past_float32():
    labels = np.zeros(17_000_001, np.uint8)
    assert Confusion.count(labels, labels, 2).counts[0, 0] == 17_000_001
