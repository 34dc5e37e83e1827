"""Label files as people make them, matched to their points."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CODES, UTM, axes, edit, plot, save_plot, write_las, write_ply, write_study

from ucrg.align.answers import KnownPoints
from ucrg.align.cloud_names import CloudLookup, cloud_names
from ucrg.align.locating import nearest_points
from ucrg.align.scan import Scan
from ucrg.core.errors import UcrgError
from ucrg.core.legend import Legend
from ucrg.io.label_text import label_file_text
from ucrg.io.labels import read_label_file
from ucrg.io.las.file import LasFile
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


def lines(template, rows=ROWS, xyz=None):
    """A line for each row, from its x, y, z, `name`, `code`, and number `i`."""
    xyz, classes = plot(1).xyz if xyz is None else xyz, plot(1).labels
    return "".join(
        template.format(*xyz[row], name=CLASSES[classes[row]], code=CODES[classes[row]], i=i) + "\n"
        for i, row in enumerate(rows)
    )


SHEETS = {
    "german": "Plot 3;;;\n\n"
    + "X;Y;Z;Class\n"
    + lines("{:.3f};{:.3f};{:.3f};{code}.0").replace(".", ","),
    "tabs": "\ufeffclass\tx\ty\tz\tnote\n" + lines("{name}\t{}\t{}\t{}\ttree {i}") + "\t\t\t\t\n",
    "shouted": ("cloud,x,y,z,class\n" + lines("q1.laz,{},{},{},{name}")).upper(),
    "quoted": '"x","y","z","class","note"\n' + lines('"{}","{}","{}"," {name} ","two\nlines, {i}"'),
    "with a folder": "cloud,x,y,z,class\n" + lines("C:\\scans\\q1.las,{},{},{},{code}"),
    "rounded": "x,y,z,class\n" + lines("{:.2f},{:.2f},{:.2f},{name}"),
    "bare codes": lines("{} {} {} {code}"),
    "bare names": lines("{},{},{},{name}"),
    "bare with clouds": lines("q1,{},{},{},{name}"),
    "named picks": lines("{name} {i},{:.12f},{:.12f},{:.12f}"),
    "picks with a class added": lines("Point #{i},{},{},{},{name}"),
    "joined files": sheet(ROWS[:5]) + sheet(ROWS[5:]),
    "unanswered rows": sheet() + "q9,1,2,3,\nq1,1,2,3\n",
    "cloudcompare": "//X Y Z Intensity Classification\n20\n" + lines("{} {} {} 7.000 {code}.000"),
}


@pytest.mark.parametrize("form", SHEETS)
def test_sheets_as_people_save_them(labels, form):
    (labels / "a.csv").write_text(SHEETS[form], "utf-8", newline="\r\n")
    assert_answers(answers_in(labels))


@pytest.mark.parametrize("count", [1, 2, 20])
@pytest.mark.parametrize("lead", ["", "{i},", "{i}7{i},", "Point #{i},"])
def test_cloudcompares_picked_lists(labels, lead, count):
    shifted = (plot(1).xyz - UTM).astype(np.float32) + UTM
    text = lines(lead + "{:.12f},{:.12f},{:.12f}", ROWS[:count], shifted)
    (labels / f"{CLASSES[2]}.txt").write_text(text)
    assert_answers(answers_in(labels), ROWS[:count], 2)


@pytest.mark.parametrize("name", ["{}.laz", "{}_2.las", "{}.segmented.laz", "{} (1).laz"])
def test_a_segments_name_wins_over_the_codes_that_it_kept(labels, name):
    path = labels / name.format(CLASSES[2].title())
    write_las(path, plot(1).xyz[ROWS], classification=CODES[plot(1).labels[ROWS]])
    assert_answers(answers_in(labels), classes=2)


def test_a_class_among_other_words_counts_unless_the_codes_disagree(labels):
    path = write_las(labels / f"q1_{CLASSES[2]}.laz", plot(1).xyz[ROWS])
    assert_answers(answers_in(labels), classes=2)
    write_las(path, plot(1).xyz[ROWS], classification=CODES[plot(1).labels[ROWS]])
    with pytest.raises(UcrgError, match="its name says"):
        answers_in(labels)


def test_a_float32_copy_is_matched_by_row_and_a_float32_segment_is_refused(labels):
    codes = np.full(len(plot(1).xyz), np.nan, np.float32)
    codes[ROWS] = CODES[plot(1).labels[ROWS]]
    columns = axes(plot(1).xyz, np.float32) | {"scalar_Classification": codes}
    edit(labels.parent / "ucrg.toml", "q*.laz", "q1.laz")
    write_ply(labels / "a.ply", columns)
    assert_answers(answers_in(labels))
    write_ply(labels / "a.ply", {name: own[ROWS] for name, own in columns.items()})
    with pytest.raises(UcrgError, match="could mean several points"):
        answers_in(labels)


def test_rounding_that_could_mean_several_points_is_refused(labels):
    xyz = UTM + np.array([[0.01, 0.01, 0.01], [-0.02, 0.01, 0.01], [3.11, 3.11, 3.11]])
    write_las(labels.parent / "clouds/q1.laz", xyz)
    (labels / "a.csv").write_text(label_file_text(["q1"], xyz[2:].round(1), ["wood"]))
    assert answers_in(labels).row.tolist() == [2]
    (labels / "a.csv").write_text(label_file_text(["q1"] * 2, xyz[1:].round(1), ["wood"] * 2))
    with pytest.raises(UcrgError, match=r"line 2: .* could mean several points"):
        answers_in(labels)


def test_large_text_reads_as_small_text_does(labels, monkeypatch):
    monkeypatch.setattr("ucrg.io.labels._LARGEST_SHEET", 0)
    for form in ("bare codes", "cloudcompare", "german", "with a folder", "named picks"):
        (labels / "a.txt").write_text(SHEETS[form])
        assert_answers(answers_in(labels))


def test_labels_are_in_the_clouds_own_unit_and_axes(labels):
    own = ((plot(1).xyz - UTM) * 1000).round()[:, [0, 2, 1]] * [1, 1, -1]
    write_las(labels.parent / "clouds/q1.laz", own, scale=1)
    edit(labels.parent / "ucrg.toml", '"clouds/q*.laz"]', '"clouds/q1.laz"]\nunit = "mm"\nup = "y"')
    (labels / "a.csv").write_text(lines("{},{},{},{name}", xyz=own + 4))
    assert_answers(found := answers_in(labels))
    np.testing.assert_array_equal(found.position, own[ROWS])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("q1,{x},{y},{high},wood", "line 24: there is no point near"),
        ("q2,{x},{y},{high},wood", "line 24: there is no point near .* in q2"),
        ("q1,{x},{y},{z},wod", "line 24: 'wod' is not a class. Did you mean 'wood'"),
        ("q1,{x},{y},{z},1", "line 24: '1' is not a class"),
        ("q1,{x},{y},{z},4.5", "line 24: '4.5' is not a class"),
        ("q11,{x},{y},{z},wood", "line 24: the study has no query cloud 'q11'"),
        ("q1,{x},,{z},wood", "line 24: its y is ''"),
        ("q1,{x},{y},{z},wood,more", "line 24: it has 6 values"),
        ('q1,{x},{y},{z},"wood\nq1,1,2,3,wood', "line 24: a quote is opened"),
    ],
)
def test_a_fault_names_the_file_and_the_line(labels, row, message):
    x, y, z = plot(1).xyz[0]
    (labels / "a.csv").write_text(sheet() + "\n,,,,\n" + row.format(x=x, y=y, z=z, high=z + 80))
    with pytest.raises(UcrgError, match=f"a.csv, {message}"):
        answers_in(labels)


def test_files_that_are_not_answers_are_refused(labels):
    xyz, codes = plot(1).xyz, CODES[plot(1).labels]
    check = label_file_text(["q1"], xyz[:1], ["wood"], check=["a"])
    makers = {
        "check sample": lambda: (labels / "a.csv").write_text(check),
        "no class": lambda: (labels / "picking_list.txt").write_text(lines("Point #{i},{},{},{}")),
        "no x, y and z": lambda: (labels / "notes.txt").write_text("Ask Monday\n"),
        "every point of q1.laz": lambda: write_las(labels / "wood.laz", xyz),
        "point 1: '9' is not": lambda: write_las(
            labels / "a.laz", xyz, classification=codes * 0 + 9
        ),
        "own prediction": lambda: write_las(
            labels / "a.laz", xyz, classification=codes, ucrg_class=codes
        ),
    }
    for message, make in makers.items():
        make()
        with pytest.raises(UcrgError, match=message):
            answers_in(labels)
        next(labels.iterdir()).unlink()
    labels.rmdir()
    with pytest.raises(UcrgError, match=r"clouds\.labels is missing"):
        answers_in(labels)


def test_clouds_that_lie_on_one_another_need_a_name(labels):
    save_plot(labels.parent, "q2", plot(1))
    (labels / "a.csv").write_text(sheet())
    assert_answers(answers_in(labels))
    (labels / "a.csv").write_text(sheet(cloud=""))
    with pytest.raises(UcrgError, match=r"a\.csv, line 2: it is ambiguous"):
        answers_in(labels)


def test_later_answers_replace_earlier_ones(labels):
    point = plot(1).xyz[:1]
    for name, answer in {"from-the-page": "skip", "round10": "wood", "round2": "ground"}.items():
        (labels / f"{name}.csv").write_text(label_file_text(["q1"], point, [answer]))
    found = answers_in(labels)
    assert [path.stem for path in found.files] == ["round2", "round10", "from-the-page"]
    assert (len(found), len(found.of_cloud(0)), len(found.notes)) == (1, 0, 2)
    (labels / "from-the-page.csv").unlink()
    assert answers_in(labels).classes.tolist() == [CLASSES.index("wood")]


def test_only_clouds_that_can_hold_a_label_are_read(labels, monkeypatch):
    write_las(labels.parent / "clouds/q2.laz", plot(2).xyz + 100)
    (labels.parent / "clouds/q3.laz").write_text("broken")
    (labels / "a.csv").write_text(sheet(cloud=""))
    read, original = set(), LasFile._read
    monkeypatch.setattr(LasFile, "_read", lambda f, n: read.add(f.path.name) or original(f, n))
    assert_answers(answers_in(labels))
    assert read == {"q1.laz"}

    read.clear()
    known = KnownPoints(ROWS * 0, ROWS, plot(1).xyz[ROWS], ROWS > 0)
    assert_answers(answers_in(labels, known=known))
    assert not read
    assert_answers(answers_in(labels, known=replace(known, unique=ROWS < 0)))
    assert read == {"q1.laz"}


def test_awkward_names_stay_text_and_find_their_clouds(tmp_path):
    paths = [
        Path(p) for p in ("=a,1.laz", "#2.laz", "x/p.laz", "y/p.laz", "t.las", "t.ply", "007.laz")
    ]
    names, legend = cloud_names(paths), Legend(classes={"+a": (1,), "b c": (2,)})
    text = label_file_text(names, np.ones((7, 3)), ["+a"] * 7, note=["@n"] * 7)
    assert not [cell for row in csv.reader(text.splitlines()) for cell in row if cell[0] in "=+@"]
    (tmp_path / "a.csv").write_text(text.replace("007", "7"))
    found = read_label_file(tmp_path / "a.csv", legend)
    assert [CloudLookup(paths).called(name) for name in found.cloud] == [[i] for i in range(7)]
    assert (found.classes.tolist(), found.columns["note"].tolist()) == ([0] * 7, ["@n"] * 7)


@settings(max_examples=25)
@given(seed=st.integers(0, 1000), reach=st.sampled_from([0.003, 0.1, 0.6]))
def test_the_search_agrees_with_comparing_all_pairs(tmp_path_factory, seed, reach):
    rng = np.random.default_rng(seed)
    xyz = rng.uniform(-3, 3, (400, 3)) + UTM
    xyz[rng.integers(0, 400, 10)] = xyz[:10]
    wanted = xyz[:60] + rng.normal(0, reach / 2, (60, 3))
    scan = Scan.open(write_ply(tmp_path_factory.mktemp("search") / "a.ply", axes(xyz)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ucrg.align.locating._HELD", 1)
        patch.setattr(scan.file, "chunks", lambda: scan.file._read(37))
        found = nearest_points(scan, wanted, np.full(60, reach))
    apart = np.linalg.norm(wanted[:, None] - xyz, axis=2)
    pairs = np.argwhere((apart == apart.min(axis=1, keepdims=True)) & (apart <= reach))
    np.testing.assert_array_equal(np.column_stack([found.label, found.row]), pairs)
