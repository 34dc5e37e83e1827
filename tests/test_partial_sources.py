"""A source that merges or lacks classes is evidence only for the distinctions that it makes."""

import base64
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, partial_scores, partial_study, plot, summary_of

import ucrg
from ucrg.core.groups import are_valid, disjoint, regrouped
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.fusion.fusion import fit_fusion
from ucrg.fusion.options import FusionOptions

CAL, QUERY = plot(0), plot(1)
GROUND, UNDERSTORY, WOOD, FOLIAGE = range(4)
EVERY = (GROUND,), (UNDERSTORY,), (WOOD,), (FOLIAGE,)
GROUPS = {"a": EVERY, "b": EVERY, "filter": ((0,), (1, 2, 3)), "leafwood": ((2,), (3,))}


def labelled(own_scores, groups, labels):
    scores = [regrouped(q, own, own, 4) for q, own in zip(own_scores, groups, strict=True)]
    points = Points(tuple(map(str, range(len(scores)))), tuple(scores))
    return LabelledPoints.of_plot(points, labels, 4, groups)


def fused_scores(method, sources):
    def of(made):
        scores = made.scores | partial_scores(made)
        return labelled([scores[s] for s in sources], [GROUPS[s] for s in sources], made.labels)

    weights = {str(s): 1.0 + s for s in range(len(sources))}
    fusion = fit_fusion(of(CAL), list("guwf"), FusionOptions(method=method, weights=weights))
    return fusion.decide(of(QUERY).points).scores


def wood_share(scores):
    return scores[:, WOOD] / scores[:, [WOOD, FOLIAGE]].sum(axis=1)


@pytest.mark.parametrize("method", [method for method in ucrg.METHODS if method != "auto"])
def test_a_partial_source_moves_only_what_it_tells_apart(method):
    for others in (["leafwood"], ["a", "b", "leafwood"]):
        before, after = (fused_scores(method, own) for own in (others, [*others, "filter"]))
        assert wood_share(after) == pytest.approx(wood_share(before), abs=1e-5)
        assert np.abs(after - before)[:, GROUND].mean() > 0.01

    before, after = (fused_scores(method, own) for own in ("ab", [*"ab", "leafwood"]))
    assert after[:, :WOOD] == pytest.approx(before[:, :WOOD], abs=1e-4)
    assert np.abs(after - before)[:, WOOD].mean() > 0.01


FINEST_FIRST = [EVERY, ((2,), (3,)), ((0,), (1,), (2, 3)), ((0,), (1, 2, 3))]
MADE_BY = [{0}, {0, 1}, {0, 2}, {0, 2, 3}]


def naive_mean(rows, kinds):
    """One point's scores, from a row of its own classes for each source."""
    scores = np.full(4, 0.25)
    for kind in sorted({*kinds}):
        answers = []
        for row, own in zip(rows, kinds, strict=True):
            mass = dict(zip(FINEST_FIRST[own], row, strict=True))
            answer = [sum(p for g, p in mass.items() if g[0] in to) for to in FINEST_FIRST[kind]]
            if own in MADE_BY[kind] and sum(answer):
                answers.append(np.array(answer) / sum(answer))
        groups = [list(group) for group in FINEST_FIRST[kind]]
        total = sum(scores[group].sum() for group in groups)
        for group, share in zip(groups, np.mean(answers, axis=0), strict=True) if answers else ():
            scores[group] *= total * share / scores[group].sum()
    return scores if any(row.any() for row in rows) else np.zeros(4)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=3), st.integers(0, 99))
def test_fusing_by_distinction_equals_a_naive_twin(kinds, seed):
    rng, groups = np.random.default_rng(seed), [FINEST_FIRST[kind] for kind in kinds]
    own = [rng.uniform(0.1, 1, (12, len(g))) * (rng.random((12, 1)) > 0.3) for g in groups]
    data = labelled([q.astype("f4") for q in own], groups, np.full(12, 255, np.uint8))
    decision = fit_fusion(data, list("guwf"), FusionOptions(method="equal")).decide(data.points)
    expected = np.array([naive_mean(rows, kinds) for rows in zip(*own, strict=True)])
    assert decision.scores == pytest.approx(expected, abs=1e-4)
    assert ((decision.labels == 255) == ~expected.any(axis=1)).all()


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ([(0,), (1, 3), (2,), (3,)], ((0,), (1, 3), (2,))),
        ([(0, 1), (1, 2, 3)], ((0,), (1,), (2, 3))),
        ([(0,)], ((0,), (1, 2, 3))),
    ],
)
def test_overlapping_classes_are_merged_or_cut(stated, expected):
    assert disjoint(stated, 4) == expected


@given(st.sets(st.frozensets(st.integers(0, 4), min_size=1), min_size=1, max_size=4))
def test_any_stated_classes_give_a_distinction(stated):
    assert are_valid(disjoint(sorted(tuple(sorted(own)) for own in stated), 5), 5)


def test_a_score_for_two_groups_is_divided_between_them():
    stated = [(0, 1), (1, 2, 3)]
    found = regrouped(np.array([[0.4, 0.6]], "f4"), stated, disjoint(stated, 4), 4)
    assert found[0] == pytest.approx([0.2, 0.2 + 0.2, 0.4, 0])


def iou(truth, predicted):
    return 100 * (truth & predicted).sum() / (truth | predicted).sum()


def test_it_is_scored_ranked_and_drawn_on_its_own_classes(tmp_path, out):
    study = partial_study(tmp_path, "a", "filter", "leafwood")
    result = command("run", study, "-o", out, "--method", "tuned")
    scores, model = (summary_of(out)[key] for key in ("scores", "model"))
    assert list(scores["sources"]) == ["a"] and "best single source (a," in result.stdout

    votes = {name: q.argmax(axis=1) for name, q in partial_scores(QUERY).items()}
    ground, tree = QUERY.labels == GROUND, QUERY.labels >= WOOD
    assert scores["partial"]["filter"]["source"]["iou"] == pytest.approx(
        {
            "ground": iou(ground, votes["filter"] == 0),
            "not ground": iou(~ground, votes["filter"] == 1),
        }
    )
    assert scores["partial"]["leafwood"]["source"]["iou"]["wood"] == pytest.approx(
        iou(QUERY.labels[tree] == WOOD, votes["leafwood"][tree] == 0)
    )
    for table in (model["weights"], model["reliability"]):
        assert [name for name, own in table["filter"].items() if own is not None] == ["ground"]
    assert np.isnan(ucrg.load(out / "model.json").weights[1:]).tolist() == [
        [False, True, True, True],
        [True, True, False, False],
    ]

    page = (out / "report.html").read_text("utf-8")
    drawn = json.loads(re.search(r'\{[^{}]*"name": "filter"[^{}]*\}', page)[0])
    assert drawn["classes"] == ["ground", "not ground"]
    assert np.bincount(np.frombuffer(base64.b64decode(drawn["votes"]), "u1")).tolist() == (
        np.bincount(votes["filter"]).tolist()
    )


@pytest.mark.usefixtures("brief_training")
def test_with_no_complete_source_none_is_the_best(tmp_path, out):
    study = partial_study(tmp_path, "filter", "leafwood")
    result = command(
        "compare", study, "-o", out, "--methods", "auto,equal", "--experiments", "ablation"
    )
    assert result.exit_code == 0 and "best single source" not in result.stdout
    [episode] = json.loads((out / "comparison.json").read_bytes())["episodes"]
    understory = {name: own["iou"]["understory"] for name, own in episode["methods"].items()}
    assert understory["equal"] == 0 and understory["auto"] > 80
    assert episode["models"]["auto"]["warnings"] == []
    [warning] = episode["models"]["equal"]["warnings"]
    assert "Nothing tells understory from wood, understory from foliage, so" in warning
