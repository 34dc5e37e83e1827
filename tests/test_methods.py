"""One contract for every method, and what is particular to each."""

import json

import numpy as np
import pytest
from scipy.optimize import minimize
from support import calibration_of, noisy_scores, plot

import ucrg
from ucrg.core.confusion import Confusion
from ucrg.evaluate.experiments import probability_errors
from ucrg.fusion.baselines import FusedLoss
from ucrg.fusion.refiner import confusion_rates
from ucrg.fusion.temperature import fit_temperatures, tempered
from ucrg.geometry.kdtree import KDTree

CAL, QUERY = plot(0), plot(1)
VARIANTS = [{"method": method} for method in ucrg.METHODS] + [
    {"method": "shared", "refine": True},
    {"method": "auto", "refine": True},
    {"method": "tuned", "temperature_scaling": True},
]


def fit(scores=CAL.scores, labels=CAL.labels, **options):
    return ucrg.fit(scores, labels, xyz=CAL.xyz, weights={"a": 0.7, "b": 0.3}, **options)


@pytest.fixture(
    scope="module", params=VARIANTS, ids=lambda o: "+".join([o["method"], *list(o)[1:]])
)
def fitted(request):
    return request.param, fit(**request.param)


class TestContract:
    def test_it_beats_the_best_source_or_selects_it(self, fitted):
        decision = fitted[1].decide(QUERY.scores, QUERY.xyz)
        best = max((q.argmax(axis=1) == QUERY.labels).mean() for q in QUERY.scores.values())
        gain = (decision.labels == QUERY.labels).mean() - best
        assert gain == 0 if fitted[0]["method"] == "select" else gain > 0.05
        assert (decision.labels == fitted[1].predict(QUERY.scores, QUERY.xyz)).all()
        assert ((decision.confidence > 0) & (decision.confidence <= 1)).all()
        assert np.allclose(decision.scores.sum(axis=1), 1, atol=1e-4)

    def test_it_survives_saving_and_repeats_exactly(self, fitted, tmp_path):
        options, model = fitted
        model.save(tmp_path / "one.json")
        fit(**options).save(tmp_path / "two.json")
        assert (tmp_path / "one.json").read_bytes() == (tmp_path / "two.json").read_bytes()
        assert ucrg.load(tmp_path / "one.json").model_dump_json() == model.model_dump_json()
        before, after = (
            m.decide(QUERY.scores, QUERY.xyz) for m in (model, ucrg.load(tmp_path / "one.json"))
        )
        assert (before.labels == after.labels).all() and (before.scores == after.scores).all()

    def test_the_order_of_points_and_sources_does_not_matter(self, fitted):
        order = np.random.default_rng(0).permutation(len(QUERY.xyz))
        shuffled = {name: QUERY.scores[name][order] for name in "ba"}
        expected = fitted[1].predict(QUERY.scores, QUERY.xyz)[order]
        assert (fitted[1].predict(shuffled, QUERY.xyz[order]) == expected).all()

    def test_abstention_is_never_class_zero(self, fitted):
        scores = {name: q.copy() for name, q in QUERY.scores.items()}
        scores["a"][::2], scores["b"][:100] = np.nan, 0
        labels, silent = fitted[1].predict(scores, QUERY.xyz), np.arange(0, 100, 2)
        assert np.flatnonzero(labels == 255).tolist() == silent.tolist()
        remaining = QUERY.scores["b"].argmax(axis=1)
        right = [(own == QUERY.labels)[100::2].mean() for own in (labels, remaining)]
        assert right[0] >= right[1] - 0.01

    def test_it_takes_no_points(self, fitted):
        assert fitted[1].predict(
            {n: q[:0] for n, q in QUERY.scores.items()}, QUERY.xyz[:0]
        ).shape == (0,)

    def test_it_fits_a_handful_of_labels(self, fitted):
        labels = np.full(len(CAL.labels), -1)
        labels[:3] = CAL.labels[:3]
        predicted = fit(labels=labels, **fitted[0]).predict(QUERY.scores, QUERY.xyz)
        assert {*predicted} == {0, 1, 2, 3} and (predicted == QUERY.labels).mean() > 0.7

    def test_it_explains_itself(self, fitted):
        assert fitted[1].explain().reasons[0] and "<table" in fitted[1]._repr_html_()


def test_fixed_weights_renormalise_and_fall_back_to_equal():
    model = ucrg.fit(
        dict.fromkeys("abc", np.eye(2)), [0, 1], "fixed", weights={"a": 3, "b": 0, "c": 0}
    )
    tables = model.fusion.fuser.weights_among(np.array([[1, 1, 1], [0, 1, 1]], bool))
    assert tables[:, :, 0].tolist() == [[1, 0, 0], [0, 0.5, 0.5]]


def test_selection_overall_and_per_class():
    assert fit(method="select").weights.sum(axis=1).tolist() in ([4, 0], [0, 4])
    per_class = fit(method="select-per-class")
    assert (per_class.weights.argmax(axis=0) == per_class.reliability.argmax(axis=0)).all()
    assert len({*per_class.weights.argmax(axis=0)}) == 2


def test_classwise_reaches_the_loss_of_a_general_optimiser():
    scores = {
        **CAL.scores,
        "c": noisy_scores(CAL.labels, 1, 9),
        "d": noisy_scores(CAL.labels, 0, 8),
    }
    q = np.stack(list(scores.values()), axis=1).astype(float)

    def loss(flat):
        g = (q * flat.reshape(4, 4)).sum(axis=1)
        return -np.log(g[np.arange(len(g)), CAL.labels] / g.sum(axis=1)).mean()

    simplex = {"type": "eq", "fun": lambda flat: flat.reshape(4, 4).sum(axis=0) - 1}
    best = minimize(loss, np.full(16, 0.25), bounds=[(0, 1)] * 16, constraints=simplex, tol=1e-12)
    weights = ucrg.fit(scores, CAL.labels, "classwise").weights
    assert loss(weights.ravel()) <= best.fun + 1e-6
    assert weights.sum(axis=0) == pytest.approx(1)


def test_the_classwise_gradient_holds_under_abstention():
    rng = np.random.default_rng(0)
    loss = FusedLoss(
        calibration_of(
            rng.random((4, 300, 2)) * (rng.random((4, 300, 1)) > 0.4), rng.integers(2, size=300)
        )
    )
    weights, step = rng.random((4, 2)), 1e-6 * rng.normal(size=(4, 2))
    change = (loss(weights + step)[0] - loss(weights - step)[0]) / 2
    assert change == pytest.approx((loss(weights)[1] * step).sum(), rel=1e-4)


@pytest.mark.parametrize("tree_axes", [0, 99], ids=["exhaustive", "tree"])
def test_knora_equals_a_naive_twin_off_ties(monkeypatch, tree_axes):
    monkeypatch.setattr("ucrg.fusion.knora._MOST_TREE_AXES", tree_axes)

    def sources(made):
        extra = {n: noisy_scores(made.labels, 1.5, [ord(n), len(made.xyz)]) for n in "cd"}
        return made.scores | extra

    known, asked = (np.stack(list(sources(p).values()), axis=1).astype(float) for p in (CAL, QUERY))
    correct = known.argmax(axis=2) == CAL.labels[:, None]
    labels, compared = ucrg.fit(sources(CAL), CAL.labels, "knora").predict(sources(QUERY)), 0
    for label, point in list(zip(labels, asked, strict=True))[::10]:
        nearest = np.argsort(((known - point) ** 2).sum(axis=(1, 2)))[:7]
        runs = np.cumprod(correct[nearest], axis=0).sum(axis=0)
        votes = np.bincount(point.argmax(axis=1)[runs == runs.max()])
        if (votes == votes.max()).sum() == 1:
            compared += 1
            assert label == votes.argmax()
    assert compared > 400


def test_knora_searches_once_for_each_distinct_point(monkeypatch):
    searched, nearest = [], KDTree.nearest
    monkeypatch.setattr(
        KDTree, "nearest", lambda self, q, k: searched.append(len(q)) or nearest(self, q, k)
    )
    known, asked = ({n: q.argmax(axis=1) for n, q in p.scores.items()} for p in (CAL, QUERY))
    model = ucrg.fit(known, CAL.labels, "knora")
    labels = model.predict(asked)
    assert searched == [4 * 3]  # The ways in which two sources can differ.
    alone = [
        model.predict({n: own[[i]] for n, own in asked.items()})[0] for i in range(0, 5000, 50)
    ]
    assert labels[:5000:50].tolist() == alone


def test_temperature_scaling_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    true = rng.dirichlet(np.ones(3), 40_000)
    labels = (rng.random((len(true), 1)) > true.cumsum(axis=1)[:, :2]).sum(axis=1)
    calibration = calibration_of([true**3, np.eye(3)[true.argmax(axis=1)]], labels)
    temperatures = fit_temperatures(calibration)
    assert temperatures == pytest.approx((3, 1), rel=0.05)
    after = calibration_of(tempered(calibration.points, temperatures).scores, labels)
    assert (np.array(probability_errors(after)[0]) < probability_errors(calibration)[0]).all()


def test_probability_errors_by_hand():
    [(ece, brier, nll)] = probability_errors(calibration_of([[[0.75, 0.25]] * 2], [0, 1]))
    assert (ece, brier, nll) == pytest.approx((0.25, (0.125 + 1.125) / 2, -np.log(0.75 * 0.25) / 2))


def test_confusion_rates_by_hand():
    rates = confusion_rates(Confusion(np.array([[8, 2, 0, 0], [1, 3, 1, 0], [0, 4, 1, 0]])))
    assert rates == pytest.approx({(0, 1): 3 / 15, (0, 2): 0, (1, 2): 5 / 10})


def blind_to_understory(made):
    """Sources that cannot tell understory from foliage, which height can."""
    scores = noisy_scores(np.where(made.labels == 1, 3, made.labels), 4, 0)
    scores[:, [1, 3]] = scores[:, [1, 3]].sum(axis=1, keepdims=True) * [0.45, 0.55]
    return {"a": scores, "b": scores**2}


def test_the_refiner_finds_the_confused_pair_and_touches_only_it():
    plain, refined = (
        fit(blind_to_understory(CAL), method="shared", refine=on) for on in (False, True)
    )
    before, after = (m.predict(blind_to_understory(QUERY), QUERY.xyz) for m in (plain, refined))
    assert refined.fusion.refiner.pair == (1, 3)
    assert {*before[before != after], *after[before != after]} <= {1, 3}
    assert (
        (after[QUERY.labels == 1] == 1).mean() > 0.8 > 0.1 > (before[QUERY.labels == 1] == 1).mean()
    )


def test_the_refiner_changes_nothing_when_nothing_is_wrong():
    perfect = dict.fromkeys("ab", np.eye(4)[CAL.labels])
    assert fit(perfect, method="shared", refine=True).fusion.refiner.threshold is None


def test_a_pair_can_be_named_or_drawn():
    named = fit(method="shared", pair=["wood", "Ground"], classes=["ground", "low", "wood", "leaf"])
    assert named.fusion.refiner.pair == (0, 2)
    drawn = {
        fit(method="equal", pair="random", refiner_seed=s).fusion.refiner.pair for s in range(4)
    }
    assert len(drawn) > 1


def test_gate_parameters_can_be_given_directly():
    assert dict(fit(temperature=0.2, shrinkage=8).fusion.fuser.setting) == {
        "temperature": 0.2,
        "global_share": 0,
        "gap_threshold": 0.02,
        "shrinkage": 8,
    }
    assert fit(method="tuned", global_share=0.3).fusion.fuser.setting.global_share == 0.3


def test_logits_labels_and_unscaled_scores_from_arrays():
    expected = fit(method="tuned").predict(QUERY.scores)

    def dressed(scores):
        return {"a": np.log(scores["a"]) + 1, "b": scores["b"].astype(float) * 64}

    model = fit(dressed(CAL.scores), method="tuned")
    assert (model.predict(dressed(QUERY.scores)) == expected).all()
    with pytest.raises(ucrg.UcrgError, match="fitted on logits"):
        model.predict(QUERY.scores)
    bare = ucrg.fit({"a": [0, 1, 2, -1]}, [0, 1, 2, 2], "shared")
    assert bare.predict({"a": [2, -1]}).tolist() == [2, 255]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(method="tunde"), "Did you mean 'tuned'"),
        (lambda: fit(refin=True), "Did you mean 'refine'"),
        (lambda: fit(method="equal", temperature=0.1), "parameter of the gate"),
        (lambda: fit(temperature=0), "greater than 0"),
        (lambda: fit(labels=CAL.labels + 2), "class indices from 0 to 3"),
        (lambda: fit(labels=CAL.labels[1:]), "labels holds"),
        (lambda: fit(labels=np.full(len(CAL.labels), -1)), "no labelled point"),
        (lambda: fit({"a": CAL.scores["a"], "b": CAL.scores["b"][:, :3]}), "source 'b'"),
        (lambda: fit([CAL.scores["a"]]), "must map"),
        (lambda: ucrg.fit(CAL.scores, CAL.labels, "fixed"), "needs a weight"),
        (lambda: ucrg.fit(CAL.scores, CAL.labels, refine=True), "Pass xyz"),
        (lambda: fit().predict(QUERY.scores), "as xyz"),
        (lambda: fit().predict(QUERY.scores, QUERY.xyz * (1e-5, 1e-5, 1)), "longitude"),
        (
            lambda: fit(method="shared").predict({"a": QUERY.scores["a"]}),
            "expected the sources a, b",
        ),
        (
            lambda: fit(method="shared").predict({n: -q for n, q in QUERY.scores.items()}),
            "negative",
        ),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(ucrg.UcrgError, match=message):
        call()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m.update(format_version=99), "Upgrade ucrg"),
        (lambda m: m.update(features_version=99), "features version 99.*Upgrade ucrg"),
        (lambda m: m.update(format_version=1, sources=3), "damaged"),
        (lambda m: m.pop("format"), "not a ucrg-model file"),
        (lambda m: m["sources"].pop("b"), "damaged"),
        (lambda m: m["fusion"]["fuser"]["from_plots"]["members"][0].update(first=99), "damaged"),
        (
            lambda m: m["fusion"]["fuser"]["familiar"][0]["whitener"]["centre"].update(shape=[3]),
            "damaged",
        ),
    ],
)
def test_a_damaged_model_is_refused_before_any_kernel_sees_it(tmp_path, damage, message):
    fit().save(tmp_path / "model.json")
    content = json.loads((tmp_path / "model.json").read_bytes())
    damage(content)
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(ucrg.UcrgError, match=message):
        ucrg.load(tmp_path / "model.json")
