"""`run`, `fit`, `apply` and `evaluate` as a user meets them."""

import json
import shutil

import laspy
import numpy as np
import pytest
from support import (
    CODES,
    command,
    edit,
    fused,
    only_posix,
    plot,
    save_plot,
    summary_of,
    write_las,
    write_study,
)

import ucrg

CAL, QUERY = plot(0), plot(1)
TUNED = "--method", "tuned"


@pytest.mark.parametrize("method", ["auto", "tuned", "knora"])
def test_run_apply_and_the_array_api_agree(study, out, tmp_path, method):
    result = command("run", study, "-o", out, "--method", method)
    assert result.exit_code == 0 and "mIoU" in result.stdout and "accuracy" in result.stdout
    assert {p.name for p in out.iterdir()} == {
        ".ucrg",
        "q1.laz",
        "q2.laz",
        "classes.csv",
        "model.json",
        "summary.json",
        "report.html",
    }

    xyz = laspy.read(tmp_path / "clouds/q1.laz").xyz
    decision = ucrg.load(out / "model.json").decide(QUERY.scores, xyz)
    assert (fused(out / "q1.laz") == CODES[decision.labels]).all()
    assert np.asarray(laspy.read(out / "q1.laz").ucrg_confidence) == pytest.approx(
        decision.confidence, abs=0.002
    )

    for path in tmp_path.glob("*/cal.*"):
        path.unlink()
    assert command("apply", out / "model.json", study, "-o", tmp_path / "again").exit_code == 0
    assert (tmp_path / "again/q1.laz").read_bytes() == (out / "q1.laz").read_bytes()
    assert summary_of(tmp_path / "again")["scores"] is None


def test_auto_is_the_default_and_says_what_it_chose(study, tmp_path):
    result = command("fit", study, "-o", tmp_path / "model.json")
    assert "Method: auto" in result.stdout and "Models that learnt from the plots" in result.stdout


def test_an_option_that_is_not_given_is_left_to_the_study(study, out):
    edit(study, "[clouds]", "[fusion]\ntemperature_scaling = true\nglobal_share = 0.5\n[clouds]")
    command("run", study, "-o", out, "--method", "shared", "--beta", 0, "--no-report")
    used = summary_of(out)["settings"]["fusion"]
    assert used["temperature_scaling"] and used["global_share"] == 0


def test_the_summary_holds_settings_weights_rules_and_scores(study, out):
    ucrg.run(study, out, "shared", gap_threshold=0.05)
    summary = summary_of(out)
    assert (
        summary["model"]["setting"]["gap_threshold"]
        == summary["settings"]["fusion"]["gap_threshold"]
        == 0.05
    )
    assert (
        summary["model"]["rule"]["wood"] == "hard" and summary["model"]["weights"]["a"]["wood"] == 1
    )
    right = np.concatenate([fused(out / f"q{i}.laz") == CODES[plot(i).labels] for i in (1, 2)])
    assert summary["scores"]["fusion"]["accuracy"] == pytest.approx(100 * right.mean())


@pytest.mark.parametrize("options", [["--method", "tuned"], ["--method", "shared", "--refine"], []])
def test_chunk_size_and_query_labels_change_nothing(study, tmp_path, options):
    command("run", study, "-o", tmp_path / "one", "--scores", *options)
    shuffled = np.random.default_rng(0).permutation(CODES[QUERY.labels])
    write_las(tmp_path / "clouds/q1.laz", QUERY.xyz, classification=shuffled)
    command("run", study, "-o", tmp_path / "two", "--scores", "--chunk-size", 777, *options)
    one, two = (laspy.read(tmp_path / name / "q1.laz").points.array for name in ("one", "two"))
    for field in ("ucrg_class", "ucrg_confidence", "ucrg_p_wood"):
        assert (one[field] == two[field]).all()
    assert (tmp_path / "one/model.json").read_bytes() == (tmp_path / "two/model.json").read_bytes()


@pytest.mark.parametrize(
    ("codes", "keys", "reason"),
    [
        (np.full(len(QUERY.xyz), 2), "", "constant"),
        (np.arange(len(QUERY.xyz)) % 8, "", "unknown codes 0, 1, 6"),
        (np.arange(len(QUERY.xyz)) % 2, "ignore = [0, 1]", "no labelled point"),
        (CODES[QUERY.labels], "score_query = false", "score_query"),
    ],
)
def test_a_query_without_usable_labels_is_labelled_and_not_scored(
    study, out, tmp_path, codes, keys, reason
):
    write_las(tmp_path / "clouds/q1.laz", QUERY.xyz, classification=codes)
    result = command("run", write_study(tmp_path, '"clouds/q1.laz"', keys), "-o", out, *TUNED)
    assert result.exit_code == 0 and reason in result.stdout and "Evidence: none" in result.stdout
    assert len(fused(out / "q1.laz")) == len(QUERY.xyz)


def cut(path, keep=0.6):
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])


FILE_FAULTS = {
    "has no file": lambda root, name: (root / f"a/{name}.npy").unlink(),
    "has 9 rows": lambda root, name: np.save(root / f"a/{name}.npy", np.ones((9, 4))),
    "3 score columns": lambda root, name: np.save(
        root / f"a/{name}.npy", np.load(root / f"a/{name}.npy")[:, :3]
    ),
    "cut short": lambda root, name: cut(root / f"clouds/{name}.laz"),
    "header promises": lambda root, name: cut(root / f"b/{name}.npy"),
    "never loaded": lambda root, name: np.save(root / f"a/{name}.npy", np.array([{}])),
    "NumPy file": lambda root, name: (root / f"a/{name}.npy").write_bytes(b""),
}


@pytest.mark.parametrize("message", FILE_FAULTS)
def test_a_fault_in_calibration_stops_everything(study, out, tmp_path, message):
    FILE_FAULTS[message](tmp_path, "cal")
    result = command("run", study, "-o", out)
    assert result.exit_code == 1 and message in result.stderr and "cal." in result.stderr
    assert not out.exists()


@pytest.mark.parametrize("message", FILE_FAULTS)
def test_a_fault_in_a_query_fails_that_cloud_alone(study, out, tmp_path, message):
    FILE_FAULTS[message](tmp_path, "q1")
    result = command("run", study, "-o", out, *TUNED)
    assert (
        result.exit_code == 1
        and "q1.laz" in (last := result.stderr.splitlines()[-1])
        and message in last
    )
    assert {p.name for p in out.iterdir()} == {
        ".ucrg",
        "q2.laz",
        "classes.csv",
        "model.json",
        "summary.json",
        "report.html",
    }


def test_a_fault_found_halfway_leaves_no_output(study, out, tmp_path):
    scores = QUERY.scores["a"].copy()
    scores[-1] = -1
    np.save(tmp_path / "a/q1.npy", scores)
    with pytest.raises(ucrg.CloudsFailedError, match="negative scores") as caught:
        ucrg.run(study, out, "tuned", chunk_size=500)
    assert len(caught.value.outcome.clouds) == 1 and not list(out.glob("*q1*"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("calibration =", "calibraton =", "Did you mean 'calibration'"),
        ("[clouds]", "[cloud]", "Did you mean 'clouds'"),
        ('path = "a/', 'paht = "a/', "sources.a.paht: unknown key. Did you mean 'path'"),
        (
            "[sources.b]",
            "[fusion.grid]\ntemperatur = [1]\n[sources.b]",
            "Did you mean 'temperature'",
        ),
        ("[sources.b]", "[sources.b]\npreset = 'forainnet'", "Did you mean 'forainet'"),
        ("[sources.b]", "[sources.b]\nclasses = { 0 = 'grund' }", "Did you mean 'ground'"),
        ("[sources.b]", "[sources.b]\nseed = 3", "applies only with model"),
        ("wood = [4]", "wood = [4, 2]", "code 2 has two meanings"),
        ("wood = [4]", "wood = [300]", "from 0 to 254"),
        ("wood = [4]", 'wood = ["four"]', "classes.wood: found 'four'"),
        ("wood = [4]", "wood = [4", "not valid TOML"),
        (
            "wood = [4]",
            "wood = [9]",
            "holds the codes 2, 3, 4, 5, of which the study does not know 4",
        ),
        ("clouds/q*.laz", "clouds", "both calibration and query"),
        ("clouds/q*.laz", "nowhere/*.laz", "no cloud matches"),
        ("a/{name}.npy", "a/cal.npy", "for both"),
        ("[clouds]", "[clouds]\nlabel_field = 'clasification'", "Did you mean 'classification'"),
        ('path = "b/{name}.npy"', "label_field = 'Classification'", "which is the reference"),
    ],
)
def test_a_fault_in_the_study_is_explained(study, out, old, new, message):
    edit(study, old, new)
    result = command("run", study, "-o", out, *TUNED)
    assert result.exit_code == 1 and message in result.stderr and not out.exists()


def test_a_study_as_windows_saves_it(study, out):
    text = study.read_text().replace('"a/{name}.npy"', r"'a\{name}.npy'").replace("[4]", "4")
    study.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert len(ucrg.run(study.parent, out, "equal").clouds) == 2


@only_posix
def test_no_input_is_ever_replaced(study, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "clouds")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for arguments in (
        ("run", "link"),
        ("fit", "a/q1.npy"),
        ("fit", "ucrg.toml"),
        ("select", "ucrg.toml"),
    ):
        result = command(arguments[0], study, "-o", tmp_path / arguments[1])
        assert result.exit_code == 1 and "would replace the input" in result.stderr
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("old", "new"),
    [("[sources.b]", "[sources.c]"), ("wood =", "stem ="), ("wood = [4]", "wood = [6]")],
)
def test_a_model_for_other_sources_or_classes_is_refused(study, out, tmp_path, old, new):
    ucrg.fit_study(study, tmp_path / "model.json", "shared")
    edit(study, old, new)
    result = command("apply", tmp_path / "model.json", study, "-o", out)
    assert result.exit_code == 1 and "it was fitted with" in result.stderr and not out.exists()


def test_a_model_from_arrays_labels_files(study, out, tmp_path):
    model = ucrg.fit(dict(reversed(CAL.scores.items())), CAL.labels, "tuned")
    model.save(tmp_path / "model.json")
    ucrg.apply(tmp_path / "model.json", study, out)
    assert (fused(out / "q1.laz") == CODES[model.predict(QUERY.scores)]).all()


def test_repeated_names_go_to_subfolders(study, out, tmp_path):
    for number, site in enumerate(("north", "south"), 1):
        for folder, suffix in (("clouds", "laz"), ("a", "npy"), ("b", "npy")):
            (tmp_path / folder / site).mkdir()
            shutil.move(
                tmp_path / folder / f"q{number}.{suffix}",
                tmp_path / folder / site / f"test.{suffix}",
            )
    tables = (
        f'[sources.{s}]\npath = "{s}/{{folder}}/{{name}}.npy"\n'
        f'files = {{ "clouds/cal.laz" = "{s}/cal.npy" }}\n'
        for s in "ab"
    )
    ucrg.run(write_study(tmp_path, '"clouds/*/test.laz"', sources="".join(tables)), out, "shared")
    assert [len(fused(out / site / "test.laz")) for site in ("north", "south")] == [
        len(plot(i).xyz) for i in (1, 2)
    ]


@pytest.mark.parametrize("method", ["auto", "shared"])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_tiny_query_cloud_gets_its_labels(study, out, tmp_path, method, count):
    save_plot(tmp_path, "q1", QUERY, slice(count))
    ucrg.run(study, out, method)
    scores = {name: q[:count] for name, q in QUERY.scores.items()}
    expected = ucrg.load(out / "model.json").predict(scores, QUERY.xyz[:count])
    assert fused(out / "q1.laz").tolist() == CODES[expected].tolist()


def test_classification_is_written_on_request_but_not_where_there_is_no_prediction(
    study, out, tmp_path
):
    for source, scores in QUERY.scores.items():
        np.save(tmp_path / source / "q1.npy", scores * (np.arange(len(scores)) >= 10)[:, None])
    assert ucrg.run(study, out, "shared", classification=True).clouds[0].no_prediction == 10
    cloud = laspy.read(out / "q1.laz")
    assert (cloud.ucrg_class[:10] == 255).all() and (
        cloud.classification[:10] == CODES[QUERY.labels[:10]]
    ).all()
    assert (cloud.classification[10:] == cloud.ucrg_class[10:]).all()


def test_evaluate_agrees_with_run(study, out, tmp_path):
    expected = ucrg.run(study, out, "tuned").clouds[0].scores.fusion
    order = np.random.default_rng(0).permutation(len(QUERY.xyz))
    other = write_las(
        tmp_path / "other.las", QUERY.xyz[order], classification=fused(out / "q1.laz")[order]
    )
    for arguments in (
        [out / "q1.laz"],
        [out / "q1.laz", "--study", study],
        [other, tmp_path / "clouds/q1.laz"],
    ):
        assert json.loads(command("evaluate", *arguments, "--json").stdout)[
            "miou"
        ] == pytest.approx(expected.miou)
    assert f"{expected.iou['wood']:.2f}" in command("evaluate", out / "q1.laz").stdout
    assert ucrg.score(out / "q1.laz", ignore=(4,)).confusion.sum() == (QUERY.labels != 2).sum()
    assert "against itself" in command("evaluate", other, "--field", "classification").stderr


def test_the_demo_beats_its_sources_and_keeps_an_edited_study(tmp_path):
    result = command("demo", "-o", tmp_path / "demo")
    scores = summary_of(tmp_path / "demo/out")["scores"]
    assert result.exit_code == 0 and "simulated" in result.stdout
    assert (
        scores["fusion"]["miou"] > max(source["miou"] for source in scores["sources"].values()) + 3
    )
    edit(tmp_path / "demo/ucrg.toml", "ignore = []", "ignore = [0]")
    assert "edited demo" in command("demo", "-o", tmp_path / "demo").stderr
