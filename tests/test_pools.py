"""The real pools: the known answers, and `auto`'s promises."""

import json
from functools import cache

import numpy as np
import pytest
from support import POOLS, SHARED, command, needs_data, real_pool, summary_of

from benchmarks.data import ALL_POOLS
from benchmarks.episodes import mious
from ucrg.evaluate.protocols import leave_one_plot
from ucrg.fusion.fusion import fit_fusion
from ucrg.fusion.options import FusionOptions

pytestmark = needs_data


@cache
def expected():
    return json.loads((SHARED / "pools" / "expected.json").read_bytes())


@pytest.mark.parametrize("pool", POOLS)
def test_every_known_answer(pool):
    study, plots = real_pool(pool)
    for episode in leave_one_plot(plots):
        known = expected()[pool][episode.name]
        alone = [100 * confusion.miou for confusion in episode.sources]
        assert dict(zip(study.sources, alone, strict=True)) == pytest.approx(
            known["sources"], abs=0.01
        )
        assert episode.oracle == pytest.approx(known["best_source_oracle"], abs=0.01)
        for method in ("equal", "select", "shared"):
            fusion = fit_fusion(
                episode.calibration, study.legend.names, FusionOptions(method=method)
            )
            assert 100 * episode.confusion(fusion.label).miou == pytest.approx(
                known[method], abs=0.01
            )
        weights = np.array([known["shared_weights"][source] for source in study.sources])
        assert fusion.fuser.weights == pytest.approx(weights, abs=0.005)


@pytest.mark.parametrize("pool", POOLS)
def test_the_command_prints_the_known_answer(pool, out):
    result = command("run", SHARED / "pools" / pool / "ucrg.toml", "-o", out, "--method", "shared")
    known = expected()[pool][real_pool(pool)[0].paths("calibration")[0].stem]
    assert summary_of(out)["scores"]["fusion"]["miou"] == pytest.approx(known["shared"], abs=0.01)
    assert result.exit_code == 0 and f"{known['sources']['height']:.2f}" in result.stdout


def test_auto_holds_on_all_five_pools():
    found = {pool: mious(pool, "auto") for pool in ALL_POOLS}
    assert np.mean([own.mean() for own in found.values()]) >= 81
    for pool, own in found.items():
        assert (own > np.maximum(mious(pool, "tuned"), mious(pool, "equal")) - 1).all()
