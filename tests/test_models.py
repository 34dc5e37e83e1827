"""Training sources, and keeping their training clouds out of the evidence."""

import sys

import numpy as np
import pytest
from support import (
    CODES,
    axes,
    command,
    edit,
    fused,
    needs_torch,
    plot,
    write_las,
    write_ply,
    write_study,
)

import ucrg
from ucrg.sources.trained import CheckpointFile, Trained

QUERY = plot(1)
POINTNET, KPCONV = (pytest.param(kind, marks=needs_torch) for kind in ("pointnet", "kpconv"))


@pytest.fixture
def training(study, tmp_path):
    made = plot(7, points=15_000)
    return write_las(tmp_path / "training/t.laz", made.xyz, classification=CODES[made.labels])


def trained_prediction(study, training, name, kind, **settings):
    model = study.parent / f"{name}.model"
    ucrg.train(study, [training], model, kind, **settings)
    ucrg.predict(model, [study.parent / "clouds/q1.laz"], study.parent / name)
    return np.load(study.parent / name / "q1.npy").astype(float)


@pytest.mark.parametrize("kind", ["height", "geometry", POINTNET, KPCONV])
def test_every_kind_really_learns(study, training, kind):
    scores = trained_prediction(study, training, kind, kind, steps=40, height=kind == "height")
    majority = np.bincount(QUERY.labels).max() / len(QUERY.labels)
    assert (scores.argmax(axis=1) == QUERY.labels).mean() > majority + 0.15
    assert scores.sum(axis=1) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("kind", ["height", POINTNET])
def test_seeds_and_class_weights_make_other_sources(study, training, kind):
    plain, again, reseeded, weighted = (
        trained_prediction(study, training, f"m{number}", kind, steps=12, **settings)
        for number, settings in enumerate([{}, {}, {"seed": 1}, {"class_weights": {"wood": 8}}])
    )
    assert (plain == again).all() and (plain != reseeded).any()
    assert weighted[:, 2].mean() > 1.2 * plain[:, 2].mean()


def test_input_fields_are_used_and_required(study, tmp_path):
    for name, made in (("t", plot(7)), ("clouds/q1", QUERY)):
        write_las(
            tmp_path / f"{name}.laz",
            made.xyz,
            classification=CODES[made.labels],
            intensity=made.labels * 50,
        )
    scores = trained_prediction(
        study, tmp_path / "t.laz", "m", "geometry", steps=15, fields=["Intensity"]
    )
    assert (scores.argmax(axis=1) == QUERY.labels).mean() > 0.9
    bare = write_ply(tmp_path / "bare.ply", axes(QUERY.xyz))
    assert (
        "no field 'Intensity'"
        in command("predict", tmp_path / "m.model", bare, "-o", tmp_path / "o").stderr
    )
    assert (
        "holds its labels"
        in command(
            "train", study, tmp_path / "t.laz", "-o", tmp_path / "x", "--field", "classification"
        ).stderr
    )


@needs_torch
def test_an_interrupted_network_resumes_to_the_same_weights(study, training, tmp_path, monkeypatch):
    ucrg.train(study, [training], tmp_path / "straight", "pointnet", steps=6)
    monkeypatch.setattr("ucrg.sources.networks.training.CHECKPOINT_SECONDS", 0)
    saves, save = [], CheckpointFile.save

    def save_then_stop(self, state):
        save(self, state)
        saves.append(1)
        if len(saves) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(CheckpointFile, "save", save_then_stop)
    arguments = (
        "train",
        study,
        training,
        "--model",
        "pointnet",
        "--steps",
        6,
        "-o",
        tmp_path / "resumed",
    )
    assert command(*arguments).exit_code == 130 and not (tmp_path / "resumed").exists()
    assert command(*arguments).exit_code == 0 and len(saves) == 6
    straight, resumed = (Trained.load(tmp_path / name).weights for name in ("straight", "resumed"))
    assert all((straight[name] == resumed[name]).all() for name in straight)
    assert not list(tmp_path.glob("*.checkpoint"))


@pytest.mark.parametrize("kind", ["height", POINTNET])
def test_prediction_in_regions_equals_prediction_at_once(
    study, training, tmp_path, monkeypatch, kind
):
    write_las(
        tmp_path / "clouds/q1.laz", np.vstack([np.add(QUERY.xyz, (14 * i, 0, 0)) for i in range(6)])
    )
    whole = trained_prediction(study, training, "m", kind, steps=8)
    monkeypatch.setattr("ucrg.engine.runner.REGION_POINTS", 8000)
    ucrg.predict(tmp_path / "m.model", [tmp_path / "clouds/q1.laz"], tmp_path / "parts")
    assert np.load(tmp_path / "parts/q1.npy") == pytest.approx(whole, abs=0.002)


def test_one_run_goes_from_labelled_plots_to_fused_scans(study, training, out, tmp_path):
    ucrg.train(study, [training], tmp_path / "ready.model", "geometry", steps=10)
    sources = '[sources."Height 1"]\nmodel = "height"\nsteps = 10\n'
    sources += '[sources.ready]\nmodel = "ready.model"\n'
    write_study(tmp_path, clouds='training = ["training"]', sources=sources)
    assert ucrg.run(study, out, "tuned").scores.fusion.accuracy > 70
    [model] = (out / "model.sources").glob("*.model")
    trained_at = model.stat().st_mtime_ns
    assert all(cloud.kept for cloud in ucrg.run(study, out, "tuned").clouds)
    assert model.stat().st_mtime_ns == trained_at

    training.unlink()
    ucrg.apply(out / "model.json", study, tmp_path / "again")
    assert (fused(tmp_path / "again/q1.laz") == fused(out / "q1.laz")).all()


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(0, 2000)])
def test_a_training_cloud_is_known_again_and_gives_no_evidence(study, out, tmp_path, rows):
    write_ply(
        tmp_path / "renamed.ply",
        axes(QUERY.xyz[rows]) | {"classification": CODES[QUERY.labels[rows]]},
    )
    command("train", study, tmp_path / "renamed.ply", "-o", tmp_path / "m", "--steps", 5)
    command("predict", tmp_path / "m", tmp_path / "clouds", "-o", tmp_path / "a", "--overwrite")
    first, second = ucrg.run(study, out, "shared").clouds
    assert "was trained on it" in first.not_scored and second.scores
    assert "was trained on this cloud" in command("compare", study, "-o", out).stderr
    edit(
        study,
        'calibration = ["clouds/cal.laz"]\nquery = ["clouds/q*.laz"]',
        'calibration = ["clouds/q1.laz"]',
    )
    assert "was trained on this cloud" in command("fit", study, "-o", tmp_path / "f.json").stderr


def test_a_prediction_follows_its_class_names_into_a_reordered_study(
    study, training, out, tmp_path
):
    ucrg.train(study, [training], tmp_path / "m", steps=10)
    ucrg.predict(tmp_path / "m", [tmp_path / "clouds"], tmp_path / "a", overwrite=True)
    sources = '[sources.a]\npath = "a/{name}.npy"'
    expected = ucrg.run(write_study(tmp_path, sources=sources), out, "shared").scores.fusion.iou
    legend = "[classes]\nfoliage = 5\nwood = 4\nunderstory = 3\nground = 2\n"
    found = ucrg.run(
        write_study(tmp_path, sources=sources, legend=legend), out, "shared"
    ).scores.fusion.iou
    assert found == pytest.approx(expected, abs=0.1)


def test_a_missing_extra_says_how_to_install_it(study, training, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    result = command("train", study, training, "-o", tmp_path / "m", "--model", "kpconv")
    assert 'pip install ".[torch]"' in result.stderr


@pytest.mark.parametrize(
    "content", [b"", b"{}", b"\x80\x04K\x01.", bytes([9, 0, 0, 0, 0, 0, 0, 0]) + b"{"]
)
def test_a_file_that_is_no_model_is_refused(study, out, tmp_path, content):
    (tmp_path / "m").write_bytes(content)
    result = command("predict", tmp_path / "m", tmp_path / "clouds", "-o", out)
    assert result.exit_code == 1 and "ucrg train" in result.stderr and not out.exists()
