"""The sample of a map, and the estimates and intervals that follow from it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ucrg.core.arrays import NO_CLASS
from ucrg.core.confusion import Confusion
from ucrg.evaluate.estimation import Checks, Interval, estimate, more_checks, paired_gain
from ucrg.evaluate.sampling import Sampler, cells_of


def made_up_map(size=20_000, shares=(0.6, 0.3, 0.1), seed=0):
    """Truth, labels and confidence. It is wrong as often as its confidence says."""
    rng, k = np.random.default_rng(seed), len(shares)
    labels, confidence = rng.choice(k, size, p=shares), 1 - rng.beta(1, 4, size) / 2
    truth = np.where(rng.random(size) < confidence, labels, (labels + rng.integers(1, k, size)) % k)
    return truth.astype("u1"), labels.astype("u1"), confidence


def drawn(labels, confidence, n, seed=0, chunks=1, k=3):
    sampler = Sampler(k, n, seed)
    for rows in np.array_split(np.arange(len(labels)), chunks):
        sampler.add(cells_of(labels[rows], confidence[rows], k), rows)
    return sampler.sample()


def test_the_worked_example_of_stehman_2014():
    """The data are those in the manual of R's mapaccuracy. A check is 4, 3, 2 or 1% of the map."""
    mapped, truth = (
        np.array(["ABCD".index(letter) for letter in word if letter != " "], np.uint8)
        for word in (
            "AAAAAAABBB ABBBBBBBBB BBCCCCCCBB DDDDDDDDDD",
            "AAAAACBABC ABBBBBAABB CCCCCDDBBA DDDDDDDCCB",
        )
    )
    sizes = np.array([40_000, 30_000, 20_000, 10_000])
    found = estimate(Checks(np.arange(4).repeat(10), sizes, truth, 4), mapped)
    assert found.accuracy.estimate == pytest.approx(6 * 4 + 8 * 3 + 4 * 2 + 7 * 1)
    assert [own.estimate for own in found.share] == pytest.approx([35, 34, 20, 11])
    hits, called, true = 4 + 7 * 3 + 2, 3 * 4 + 9 * 3 + 4 * 2, 34  # Of class B.
    assert found.precision[1].estimate == pytest.approx(100 * hits / called)
    assert found.recall[1].estimate == pytest.approx(100 * hits / true)
    assert found.iou[1].estimate == pytest.approx(100 * hits / (called + true - hits))
    right = np.array([0.6, 0.8, 0.4, 0.7])
    error = 100 * np.sqrt(((sizes / sizes.sum()) ** 2 * right * (1 - right) / 9).sum())
    assert found.accuracy.width == pytest.approx(2 * 1.96 * error, rel=0.05)


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(1, 6))
def test_estimates_are_those_of_a_weighted_confusion_matrix(seed, k, strata_count):
    rng = np.random.default_rng(seed)
    strata, sizes = rng.integers(strata_count, size=40), rng.integers(40, 9000, strata_count)
    truth, mapped, rival = rng.choice([*range(k), NO_CLASS], (3, 40)).astype("u1")
    truth[0], checks = 0, Checks(strata, sizes, truth, k)
    counts = np.zeros((2, k, k + 1))
    for i in np.flatnonzero(truth != NO_CLASS):
        for own, labels in zip(counts, (mapped, rival), strict=True):
            own[truth[i], min(labels[i], k)] += sizes[strata[i]] / (strata == strata[i]).sum()
    naive, other = map(Confusion, counts)
    found, gain = estimate(checks, mapped), paired_gain(checks, mapped, rival)
    assert found.miou.estimate == pytest.approx(100 * naive.miou)
    assert found.accuracy.estimate == pytest.approx(100 * naive.accuracy)
    assert gain.estimate == pytest.approx(100 * (naive.miou - other.miou_over(naive.present)))
    for own in filter(None, [found.miou, *found.iou, *found.recall, *found.share]):
        assert 0 <= own.low <= own.estimate <= own.high <= 100


def test_a_partial_rival_is_compared_on_its_own_classes():
    truth, mapped = np.array([0, 0, 1, 1, 2, 2], "u1"), np.array([1, 1, 1, 0, 2, 2], "u1")
    checks, leaf_wood = Checks(np.zeros(6, int), np.array([600]), truth, 3), ((1,), (2,))
    gain = paired_gain(checks, mapped, np.array([2, 2, 1, 1, 2, 1], "u1"), leaf_wood)
    assert gain.estimate == pytest.approx(100 * ((1 / 2 + 1) - (2 / 3 + 1 / 2)) / 2)
    only_ground = Checks(np.zeros(2, int), np.array([600]), truth[:2], 3)
    assert paired_gain(only_ground, mapped[:2], mapped[:2], leaf_wood) is None


def test_nothing_is_certain_but_a_census():
    labels = np.array([0, 1] * 20, "u1")
    sample, census = (Checks(labels.astype(int), np.full(2, n), labels, 2) for n in (9000, 20))
    assert estimate(sample, labels).miou.low < 90
    gain = paired_gain(sample, labels, labels)
    assert gain.low < -1 < gain.estimate == 0 < 1 < gain.high
    assert estimate(census, labels).miou == Interval(estimate=100, low=100, high=100)


def test_a_stratum_without_a_check_widens_the_interval():
    labels = np.array([0, 1] * 200, "u1")
    whole, part = (
        estimate(Checks(labels.astype(int), np.array([45_000, 45_000, n]), labels, 2), labels)
        for n in (0, 10_000)
    )
    assert part.accuracy.estimate == 100 and part.accuracy.low < 91 < 98 < whole.accuracy.low


def test_four_times_the_checks_halve_the_width():
    found = Interval(estimate=80, low=75, high=85)
    assert [more_checks(300, 5000, found, width) for width in (20, 5, 0.1)] == [0, 900, 4700]


@pytest.mark.parametrize("n", [1, 50, 300, 5000])
def test_the_sample_is_the_same_however_the_map_is_cut(n):
    _, labels, confidence = made_up_map(3000)
    labels[:40] = NO_CLASS
    whole, cut = (drawn(labels, confidence, n, chunks=chunks) for chunks in (1, 17))
    assert whole.points.tolist() == cut.points.tolist()
    assert len({*whole.points}) == min(n, 3000) and whole.sizes.sum() == 3000
    assert whole.sizes[-1] == 40 and len(whole.sizes) == 10


def test_any_first_part_is_a_random_sample_of_each_stratum():
    _, labels, confidence = made_up_map(600)
    samples = [drawn(labels, confidence, 60, seed, chunks=3) for seed in range(600)]
    for first in (9, 30):
        weights = np.zeros(600)
        for own in samples:
            checks = Checks(own.strata[:first], own.sizes, labels[own.points[:first]], 3)
            assert len({*checks.strata}) == len(own.sizes)
            weights[own.points[:first]] += checks.weights
        # Each point stands for itself on average, wherever it is in the stream.
        assert weights.reshape(6, -1).mean(axis=1) == pytest.approx(np.ones(6), abs=0.1)
        assert np.corrcoef(weights, confidence)[0, 1] == pytest.approx(0, abs=0.12)


def test_a_rows_place_does_not_tell_its_class():
    _, labels, confidence = made_up_map(3000)
    classes = np.array([labels[drawn(labels, confidence, 60, seed).points] for seed in range(200)])
    later = classes[:, 9:] == 0  # After a first turn for each of the nine strata.
    assert later.mean(axis=0) == pytest.approx(np.full(51, later.mean()), abs=0.13)
    assert (classes[:, :9] == 0).mean(axis=0) == pytest.approx(np.full(9, 1 / 3), abs=0.13)


@pytest.mark.parametrize("claimed", [lambda c: c, lambda c: 1 - (1 - c) / 1000])
def test_intervals_hold_the_truth_and_are_no_wider_than_needed(claimed):
    truth, labels, confidence = made_up_map()
    true, found = 100 * Confusion.count(truth, labels, 3).miou, []
    for seed in range(120):
        own = drawn(labels, claimed(confidence), 200, seed)
        checks = Checks(own.strata, own.sizes, truth[own.points], 3)
        found.append(estimate(checks, labels[own.points]).miou)
    estimates = [own.estimate for own in found]
    assert np.mean([own.low <= true <= own.high for own in found]) >= 0.9
    assert np.mean(estimates) == pytest.approx(true, abs=1)
    assert np.mean([own.width for own in found]) < 1.2 * 2 * 1.96 * np.std(estimates)
