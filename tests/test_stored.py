"""Files saved by a release keep loading, and keep giving the same labels."""

import json

import numpy as np
import pytest
from support import ROOT, write_las

import ucrg

STORED = ROOT / "tests" / "stored" / "version-1"
CASE = json.loads((STORED / "case.json").read_bytes())
XYZ = np.array(CASE["xyz"])


def agreement(labels, name):
    return (labels == np.array(list(CASE["labels"][name]), int)).mean()


@pytest.mark.parametrize("name", ["auto", "tuned-refined", "classwise", "select", "knora"])
def test_a_released_model_gives_the_labels_that_it_gave(name):
    labels = ucrg.load(STORED / f"{name}.json").predict(CASE["scores"], XYZ)
    assert agreement(labels, name) > 0.995  # Processors may round differently.


def test_a_released_source_gives_the_labels_that_it_gave(tmp_path):
    ucrg.predict(STORED / "height.json", [write_las(tmp_path / "cloud.las", XYZ)], tmp_path / "out")
    assert agreement(np.load(tmp_path / "out/cloud.npy").argmax(axis=1), "height") > 0.995
