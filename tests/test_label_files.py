import numpy as np
import pytest
from support import CODES, plot, save_plot, write_las, write_study

from ucrg.io.labels import label_file_text
from ucrg.sources.simulation import CLASSES
from ucrg.study.study import Study

ROWS = np.arange(7, 5000, 250)


@pytest.fixture
def labels(tmp_path):
    """The labels folder of a study whose two query plots lie on one another."""
    for seed, name in ((1, "q1"), (2, "q2")):
        save_plot(tmp_path, name, plot(seed))
    write_study(tmp_path, clouds='labels = ["labels"]')
    (tmp_path / "labels").mkdir()
    return tmp_path / "labels"


def answers_in(labels, **keys):
    return Study.open(labels.parent).read_answers(**keys)


def sheet(rows=ROWS, made=None, cloud="q1"):
    made = made or plot(1)
    return label_file_text(
        [cloud] * len(rows), made.xyz[rows], np.array(CLASSES)[made.labels[rows]]
    )


def assert_answers(found, rows=ROWS, classes=None):
    own = found.of_cloud(0)
    assert len(found) == len(rows)
    np.testing.assert_array_equal(own.rows, rows)
    np.testing.assert_array_equal(own.classes, plot(1).labels[rows] if classes is None else classes)


def test_a_written_file_finds_its_points_again(labels):
    assert len(answers_in(labels)) == 0
    (labels / "a.csv").write_text(sheet())
    assert_answers(found := answers_in(labels))
    np.testing.assert_array_equal(found.line, np.arange(len(ROWS)) + 2)


def test_a_partly_labelled_copy(labels):
    codes = np.ones(len(plot(1).xyz), np.uint8)
    codes[ROWS] = CODES[plot(1).labels[ROWS]]
    write_las(labels / "copy.laz", plot(1).xyz, classification=codes)
    assert_answers(answers_in(labels))
