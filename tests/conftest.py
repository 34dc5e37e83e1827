import hashlib
import os

import pytest
from hypothesis import HealthCheck, settings

# Test processes run side by side, and OpenMP's idle threads spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


_GROWN = {}


@pytest.fixture(autouse=True)
def trees_grown_once(request, monkeypatch):
    """Many tests fit `auto` to the very same examples. One that is about repeating grows anew."""
    from ucrg.learn.trees import train_trees

    def remembered(examples, outputs, *, offsets, **settings):
        arrays = *vars(examples).values(), offsets
        key = outputs, str(settings), *(hashlib.sha1(own.tobytes()).digest() for own in arrays)
        if key not in _GROWN:
            _GROWN[key] = train_trees(examples, outputs, offsets=offsets, **settings)
        return _GROWN[key]

    if "repeats_exactly" not in request.node.name:
        monkeypatch.setattr("ucrg.learn.ensemble.train_trees", remembered)


@pytest.fixture
def study(tmp_path):
    """Three simulated plots with two .npy sources: cal calibrates, and q1 and q2 are the query."""
    from support import make_study

    return make_study(tmp_path)


@pytest.fixture
def brief_training(monkeypatch):
    """For tests of the tables that the learners fill, and not of how well they learn."""
    monkeypatch.setattr("ucrg.fusion.auto.fitting._ROUNDS", 8)
    monkeypatch.setattr("ucrg.learn.perceptron._PASSES", 1)
    monkeypatch.setattr("ucrg.learn.perceptron._STEPS_IN_A_PASS", 30)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def browser():
    from benchmarks.browser import CHROMIUM, chromium

    if not CHROMIUM:
        pytest.skip("no Chromium on the PATH")
    with chromium() as launched:
        yield launched
