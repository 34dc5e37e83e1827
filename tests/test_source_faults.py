"""Sources that lose a column, hold missing values, doubt their labels or number them otherwise."""

import re
import tomllib

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CODES, axes, edit, fused, plot, write_las, write_ply, write_study

import ucrg
from ucrg.align.completion import complete
from ucrg.align.decoder import Decoder
from ucrg.align.fields.layout import Layout
from ucrg.align.spec import SourceSpec
from ucrg.core.legend import Legend
from ucrg.core.reading import Reading

NAMES = ["ground", "understory", "wood", "foliage"]
PLOTS = {"cal": plot(0), "q1": plot(1), "q2": plot(2)}


def only_source(folder, suffix, keys=""):
    return write_study(folder, sources=f'[sources.s]\npath = "s/{{name}}{suffix}"\n{keys}')


def save_columns(path, xyz, columns):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".laz":
        write_las(path, xyz, **columns)
    elif path.suffix == ".ply":
        write_ply(path, columns)
    elif path.suffix == ".npz":
        np.savez(path, **columns)
    else:
        table = axes(xyz) | columns
        np.savetxt(path, np.array([*table.values()]).T, "%.4f", ",", header=",".join(table))


def scores(made, names=NAMES):
    return dict(zip(names, made.scores["a"].T, strict=True))


def labels(made):
    return CODES[made.scores["a"].argmax(axis=1)]


# Each: the file's suffix, the study's keys, its columns, and those that it loses.
LOSSES = {
    **{suffix: (suffix, "", scores, ["wood"]) for suffix in (".laz", ".ply", ".npz", ".csv")},
    "one is left": (".ply", "", scores, NAMES[1:]),
    "numbered": (".ply", "", lambda made: scores(made, ["p0", "p1", "p2", "p3"]), ["p3"]),
    "labels are left": (".ply", "", lambda m: scores(m) | {"preds": labels(m)}, ["wood"]),
    "the truth is left": (
        ".ply",
        'preset = "randla-net"',
        lambda made: {"pred": labels(made), "label": CODES[made.labels]},
        ["pred"],
    ),
    "the preset has another form": (
        ".ply",
        'preset = "pointstowood"',
        lambda made: {"pwood": made.scores["a"][:, 2], "prediction": 1.0 * (labels(made) == 4)},
        ["pwood"],
    ),
    "confidence": (
        ".laz",
        'preset = "3dsem"',
        lambda made: {"classification": labels(made), "confidence": made.scores["a"].max(axis=1)},
        ["confidence"],
    ),
    "the mark of skipped points": (
        ".laz",
        "",
        lambda made: {"PredictedClassification": labels(made), "entropy": 1.0 + made.labels},
        ["entropy"],
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_query_file_that_lost_a_column_is_refused(study, out, tmp_path, loss):
    suffix, keys, make, lost = LOSSES[loss]
    for name, made in PLOTS.items():
        kept = {key: own for key, own in make(made).items() if name != "q1" or key not in lost}
        save_columns(tmp_path / f"s/{name}{suffix}", made.xyz, kept)
    with pytest.raises(ucrg.CloudsFailedError, match=rf"q1\{suffix}: .*lacks .*'{lost[0]}'"):
        ucrg.run(only_source(tmp_path, suffix, keys), out, "shared", report=False)
    assert [path.name for path in out.glob("*.laz")] == ["q2.laz"]


@pytest.mark.parametrize("cut", ["cal", "q1"])
def test_calibration_files_must_have_the_same_columns(study, out, tmp_path, cut):
    for name, made in PLOTS.items():
        kept = {key: own for key, own in scores(made).items() if (name, key) != (cut, "wood")}
        save_columns(tmp_path / f"s/{name}.ply", made.xyz, kept)
    edit(only_source(tmp_path, ".ply"), '"clouds/cal.laz"', '"clouds/cal.laz", "clouds/q1.laz"')
    edit(study, "q*", "q2")
    with pytest.raises(ucrg.UcrgError, match=rf"{cut}\.ply: it lacks the column 'wood'"):
        ucrg.run(study, out, "shared")


def test_an_ignored_class_s_column_does_not_stand_in_for_a_lost_one(study, out, tmp_path):
    for name, made in PLOTS.items():
        table = np.column_stack([0 * made.labels, made.scores["a"]])
        np.save(
            tmp_path / f"a/{name}.npy", {"q1": table[:, :4], "q2": table[:, 1:]}.get(name, table)
        )
    with pytest.raises(ucrg.CloudsFailedError, match=r"q1\.npy: it lacks the column '4'"):
        ucrg.run(study, out, "shared", report=False)
    assert (out / "q2.laz").exists()


def test_columns_may_move_gain_company_or_change_format(study, out, tmp_path):
    save_columns(tmp_path / "s/cal.ply", None, scores(plot(0)))
    moved = dict(reversed(scores(plot(1), [f"scalar_{n}" for n in NAMES]).items()))
    save_columns(tmp_path / "s/q1.ply", None, moved | {"intensity": plot(1).xyz[:, 2]})
    only_source(tmp_path, ".ply", 'files = { "clouds/q2.laz" = "a/q2.npy" }')
    ucrg.run(study, out, "shared", report=False)
    assert all((fused(out / f"{name}.laz") == labels(PLOTS[name])).all() for name in ("q1", "q2"))


# Each: the study's keys, the fields, the one with missing values, and its no-data value.
WITH_NO_DATA = {
    "scores": ("", scores, "wood", -9999),
    "logits": ("", lambda m: {n: np.log(q) for n, q in scores(m).items()}, "wood", -9999),
    "a lone probability": (
        'classes = { p = "ground" }',
        lambda made: {"p": made.scores["a"][:, 0]},
        "p",
        -1,
    ),
    "a lone byte": (
        'classes = { p = "ground" }',
        lambda made: {"p": (made.scores["a"][:, 0] * 254).astype("u1")},
        "p",
        255,
    ),
    "labels": ("", lambda made: {"pred": labels(made)}, "pred", 99),
    "a confidence": (
        'label_field = "pred"\nconfidence_field = "sure"',
        lambda made: {"pred": labels(made), "sure": made.scores["a"].max(axis=1)},
        "sure",
        -1,
    ),
    "entropy": (
        "",
        lambda made: {"PredictedClassification": labels(made), "entropy": 1.0 + made.labels},
        "entropy",
        0,
    ),
}


@pytest.mark.parametrize("case", WITH_NO_DATA)
def test_a_no_data_value_is_no_prediction(study, out, tmp_path, case):
    keys, make, field, no_data = WITH_NO_DATA[case]
    only_source(tmp_path, ".laz", keys)
    for name, made in PLOTS.items():
        write_las(tmp_path / f"s/{name}.laz", made.xyz, **make(made))
    whole = ucrg.run(study, tmp_path / "whole", "shared", report=False)
    for name, made in PLOTS.items():
        columns, header = make(made), laspy.LasHeader(version="1.4", point_format=6)
        columns[field] = columns[field].copy()
        columns[field][::5] = no_data
        header.add_extra_dim(laspy.ExtraBytesParams(field, columns[field].dtype, no_data=[no_data]))
        write_las(tmp_path / f"s/{name}.laz", made.xyz, header=header, **columns)
    summary = ucrg.run(study, out, "shared", report=False)
    expected = fused(tmp_path / "whole/q1.laz").copy()
    expected[::5] = 255
    assert summary.readings["s"].kind == whole.readings["s"].kind
    assert (fused(out / "q1.laz") == expected).all()


def test_a_confidence_of_zero_keeps_the_stated_label(study, out, tmp_path):
    for name, made in PLOTS.items():
        sure = np.arange(len(made.xyz)) % 5 / 8
        save_columns(tmp_path / f"s/{name}.ply", None, {"pred": labels(made), "sure": sure})
    only_source(tmp_path, ".ply", 'label_field = "pred"\nconfidence_field = "sure"')
    ucrg.run(study, out, "shared", report=False)
    assert (fused(out / "q1.laz") == labels(plot(1))).all()


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sets(st.frozensets(st.integers(0, 4), min_size=1, max_size=3), min_size=2, max_size=4),
    st.floats(0, 1),
)
def test_a_stated_label_wins_among_the_source_s_classes_after_completion(groups, sure):
    codes = dict(enumerate(sorted(tuple(sorted(group)) for group in groups)))
    layout = Layout(None, None, {}, "pred", "sure", codes)
    legend = Legend(classes={name: [code] for code, name in enumerate("abcde")})
    decoder = Decoder(layout, Reading(kind="labels with confidence"), SourceSpec(), legend)
    random = np.random.default_rng(0)
    stated, fine = random.integers(0, len(codes), 200), random.dirichlet([0.3] * 5, 200) + 1e-4
    own = decoder.groups, decoder.decode(np.column_stack([stated, [sure] * 200]).astype("f4"))
    known = np.array(sorted(set().union(*groups)))
    for others in ([], [([(c,) for c in range(5)], fine.astype("f4"))]):
        votes = known[complete([own, *others], 5)[0][:, known].argmax(axis=1)]
        assert all(vote in codes[code] for vote, code in zip(votes, stated, strict=True))


@pytest.mark.parametrize(
    "codes", [[0, 1, 2, 3], [3, 0, 2, 1], [1, 2, 3, 4], [3, 4, 5, 6], [5, 4, 3, 2]]
)
def test_a_suggested_mapping_names_the_file_s_own_codes_and_works(study, out, tmp_path, codes):
    for name, made in PLOTS.items():
        votes = made.scores["a"].argmax(axis=1)
        if name == "cal":  # The source never says understory here, but does elsewhere.
            votes = np.where(votes == 1, 0, votes)
        save_columns(tmp_path / f"s/{name}.ply", None, {"pred": np.array(codes, "u1")[votes]})
    with pytest.raises(ucrg.UcrgError, match="wrongly mapped") as caught:
        ucrg.run(only_source(tmp_path, ".ply"), out, "shared")
    line = re.search(r"classes = \{.*\}", str(caught.value))[0]
    assert tomllib.loads(line)["classes"] == dict(zip(map(str, codes), NAMES, strict=True))
    ucrg.run(only_source(tmp_path, ".ply", line), out, "equal", report=False)
    assert (fused(out / "q1.laz") == labels(plot(1))).all()
