"""The paper's checkable figures, and `ucrg compare`."""

import csv
import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, edit, make_study, plot, save_plot

import ucrg
from ucrg.align.aligned import Aligned
from ucrg.core.confusion import Confusion
from ucrg.evaluate.protocols import MiouByEpisode
from ucrg.evaluate.statistics import sign_flip_p, spearman, t_interval


def test_the_paired_interval_and_p_value_equal_the_papers():
    differences = [-0.4549, 0.8780, -0.9688, 0, 0, 0]
    assert np.mean(differences) == pytest.approx(-0.0909, abs=1e-4)
    assert t_interval(differences) == pytest.approx((-0.7322, 0.5503), abs=1e-4)
    assert sign_flip_p(differences) == 0.75


def test_protocol_averages_and_regrets_equal_the_papers():
    lin3d = [55.4751 - 0.9688, 55.4751, 55.4751, 55.4751]
    tally = MiouByEpisode([[78.8306], [77.9780], lin3d], [[79.2855], [77.1], [55.4751] * 4])
    assert tally.cells == pytest.approx((78.8306, 77.9780, 55.2329, 70.6805, 2), abs=1e-4)
    regrets = [
        MiouByEpisode([own], [best]).regret
        for own, best in zip(tally.mious, tally.oracles, strict=True)
    ]
    assert regrets == pytest.approx([0.4549, 0, 0.2422], abs=1e-4)


def test_miou_is_the_mean_of_class_ious():
    hits = np.array([769615, 893240, 563033, 927336])
    assert 100 * Confusion(np.column_stack([np.diag(hits), 10**6 - hits])).miou == pytest.approx(
        78.8306, abs=1e-4
    )


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=9))
def test_the_sign_flip_test_equals_enumeration(values):
    sums = np.array(list(product((1, -1), repeat=len(values)))) @ values
    assert sign_flip_p(values) == pytest.approx((np.abs(sums) >= abs(sum(values))).mean())


def test_a_rank_correlation_needs_an_order_on_both_sides():
    assert spearman([1, 2, 3], [0.1, 0.3, 0.2]) == pytest.approx(0.5)
    assert spearman([1, 2, 3], [4, 4, 4]) is None and spearman([1], [2]) is None


@pytest.fixture
def studies(tmp_path):
    fixed, rotating = make_study(tmp_path / "fixed"), make_study(tmp_path / "rotating")
    edit(rotating, "[clouds]", '[clouds]\nprotocol = "leave-one-plot"')
    return fixed, rotating


@pytest.mark.usefixtures("brief_training")
def test_mixed_protocols_with_every_experiment(studies, out, tmp_path, monkeypatch):
    reads, pools = [], Aligned.batches
    monkeypatch.setattr(
        Aligned, "batches", lambda self, *a: reads.append(self.scan.file.path) or pools(self, *a)
    )
    monkeypatch.setattr("ucrg.evaluate.experiments.REFINER_SEEDS", range(2))
    result = command("compare", *studies, "-o", out, "--experiments", "all", "--refine")
    assert result.exit_code == 0 and "not independent" in result.stdout
    assert len(reads) == len({*reads}) == 6

    tables = {
        n: t["rows"]
        for n, t in json.loads((out / "comparison.json").read_bytes())["tables"].items()
    }
    assert {path.stem for path in out.glob("*.csv")} == tables.keys()
    methods = {row[0]: row[1:] for row in tables["methods"]}
    assert list(methods)[:10] == [*ucrg.METHODS, "shared+refiner"] and len(tables["episodes"]) == 4
    for method in ("auto", "tuned", "knora"):
        assert methods[method][0] == pytest.approx(
            ucrg.run(studies[0], tmp_path / method, method, report=False).scores.fusion.miou
        )
    shared = methods["shared"]
    assert shared[2] == pytest.approx((shared[0] + shared[1]) / 2)
    assert (
        tables["ablation"][-1][1:]
        == tables["sweep"][1][3:]
        == tables["sensitivity"][0][2:]
        == shared
    )
    assert [row[3] for row in tables["budgets"] if row[1] == 100] == pytest.approx(shared[:2])
    assert (len(tables["sweep"]), len(tables["audit"]), len(tables["pairs"])) == (100, 10, 4 * 6)
    assert next(csv.reader((out / "methods.csv").read_text("utf-8-sig").splitlines()))[1:3] == [
        "fixed",
        "rotating",
    ]


def test_only_fixed_calibration_selects_the_shared_setting(studies, out, tmp_path):
    alone = ucrg.select(studies[:1], tmp_path / "setting.json")
    assert alone == ucrg.fit_study(studies[0], tmp_path / "m.json", "tuned").fusion.fuser.setting
    save_plot(tmp_path / "fixed", "q1", plot(5))
    assert ucrg.compare(studies, out, ["shared"], select_shared=True).shared_setting == alone
    assert "cannot select" in command("select", studies[1], "-o", tmp_path / "no.json").stderr
    command("fit", studies[1], "-o", tmp_path / "m.json", "--setting", tmp_path / "setting.json")
    assert ucrg.load(tmp_path / "m.json").fusion.fuser.setting == alone


def test_a_subset_of_sources_and_methods(study, out):
    command(
        "compare",
        study,
        "-o",
        out,
        "--sources",
        "b",
        "--methods",
        "equal,select",
        "--leave-one-plot",
        "--no-report",
    )
    episodes = json.loads((out / "comparison.json").read_bytes())["episodes"]
    assert [e["methods"]["equal"]["miou"] for e in episodes] == [
        e["sources"]["b"]["miou"] for e in episodes
    ]
    assert len(episodes) == 3 and not (out / "report.html").exists()
