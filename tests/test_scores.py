"""A score counts each true label once, and nothing else."""

import shutil

import laspy
import numpy as np
import pytest
from support import (
    CODES,
    Plot,
    calibration_of,
    command,
    fused,
    noisy_scores,
    plot,
    save_plot,
    write_study,
)

import ucrg
from ucrg.fusion.tuning import Grid, internal_scores

CAL, QUERY = plot(0), plot(1)
SHARED = "--method", "shared"


@pytest.mark.parametrize("suffix", ["laz", "ply", "csv"])
def test_ucrgs_own_prediction_is_never_the_reference(study, out, tmp_path, suffix):
    ucrg.run(study, out, "shared", classification=True, format=suffix)
    own = out / f"q1.{suffix}"
    assert "ucrg's own prediction" in command("evaluate", own).stderr
    assert "ucrg's own prediction" in command("evaluate", tmp_path / "clouds/q1.laz", own).stderr
    assert 50 < ucrg.score(own, tmp_path / "clouds/q1.laz").miou < 99

    (tmp_path / "again").mkdir()
    shutil.copy(own, tmp_path / "again")
    write_study(tmp_path, '"again"')
    [result] = ucrg.run(study, tmp_path / "second", "equal").clouds
    assert result.scores is None and "own prediction" in result.not_scored
    assert "own prediction" in command("compare", study, "-o", tmp_path / "third", *SHARED).stderr


def test_an_output_whose_classes_were_corrected_is_a_reference(study, out, tmp_path):
    expected = ucrg.run(study, out, "shared", classification=True).clouds[0].scores.fusion.miou
    cloud = laspy.read(out / "q1.laz")
    cloud.classification = CODES[QUERY.labels]
    cloud.write(tmp_path / "corrected.laz")
    assert ucrg.score(tmp_path / "corrected.laz").miou == pytest.approx(expected)


def save_buffered_tiles(folder):
    """Four tiles with 2 m buffers, and no flag to say so."""
    offsets = QUERY.xyz[:, :2] - QUERY.xyz[:, :2].mean(axis=0)
    for tile, signs in enumerate([(1, 1), (1, -1), (-1, 1), (-1, -1)]):
        save_plot(folder, f"tile{tile}", QUERY, (offsets * signs > -2).all(axis=1))


@pytest.mark.parametrize("tiled", ["true", "false"])
def test_points_in_buffers_are_scored_once(study, out, tmp_path, tiled):
    whole = ucrg.run(write_study(tmp_path, '"clouds/q1.laz"'), tmp_path / "whole", "shared")
    save_buffered_tiles(tmp_path)
    write_study(tmp_path, '"clouds/tile*.laz"', f"tiled = {tiled}")
    tiles = ucrg.run(study, out, "shared", chunk_size=700)
    assert (tiles.scores.fusion.confusion == whole.scores.fusion.confusion).all()
    assert sum(cloud.points - cloud.buffer for cloud in tiles.clouds) == len(QUERY.xyz)

    [episode] = ucrg.compare([study], tmp_path / "compared", ["shared"], report=False).episodes
    assert (episode.methods["shared"].confusion == whole.scores.fusion.confusion).all()


def test_overlapping_scans_of_other_points_are_scored_whole(study, out, tmp_path):
    other = plot(2)
    save_plot(tmp_path, "q2", Plot(np.add(other.xyz, (10, 0, 0)), other.labels, other.scores))
    summary = ucrg.run(write_study(tmp_path, clouds="tiled = true"), out, "shared")
    assert summary.scores.fusion.confusion.sum() == len(QUERY.xyz) + len(other.xyz)


@pytest.fixture
def without_wood(study, tmp_path):
    """Source a takes some points for wood, and b none."""
    scores = {"a": QUERY.scores["a"], "b": QUERY.scores["b"] * np.float32([1, 1, 0, 1])}
    save_plot(tmp_path, "q1", Plot(QUERY.xyz, QUERY.labels, scores), QUERY.labels != 2)
    return write_study(tmp_path, '"clouds/q1.laz"')


def test_a_class_without_reference_points_is_not_called_weak(without_wood, out):
    printed = command("run", without_wood, "-o", out, *SHARED).stdout
    assert (fused(out / "q1.laz") == 4).any()
    assert "no reference points for wood" in printed and "wood (0)" not in printed
    assert "no reference points for wood" in (out / "report.html").read_text("utf-8")
    assert "no reference points for 4" in command("evaluate", out / "q1.laz").stdout


def test_sources_are_averaged_over_the_fusions_classes(without_wood, out):
    scores = ucrg.run(without_wood, out, "shared").scores
    for score in (scores.fusion, *scores.sources.values()):
        assert score.miou == pytest.approx(sum(filter(None, score.iou.values())) / 4)


def test_every_row_of_a_comparison_averages_the_same_classes(without_wood, out):
    comparison = ucrg.compare([without_wood], out, ["shared", "equal"], experiments=["ablation"])
    [episode], others = comparison.episodes, ["ground", "understory", "foliage"]
    for score in (*episode.methods.values(), *episode.sources.values()):
        assert score.miou == pytest.approx(np.mean([score.iou[name] for name in others]))
    rows = {row[0]: row[1] for row in comparison.tables["methods"].rows}
    best = [max(score.iou[name] for score in episode.sources.values()) for name in others]
    assert rows["best source per class (query oracle)"] == pytest.approx(np.mean(best))
    assert comparison.tables["ablation"].rows[-1][1] == pytest.approx(rows["shared"])
    assert comparison.tables["classes"].rows[2][1:3] == ("wood", "no reference")


@pytest.mark.parametrize("scale", [1e-35, 1e35])
def test_tuning_does_not_depend_on_the_scale_of_a_row(scale):
    scaled = CAL.scores["a"].copy()
    scaled[::50] *= np.float32(scale)
    plain, odd = (
        internal_scores(calibration_of([a, CAL.scores["b"]], CAL.labels), Grid().settings(64), 7)
        for a in (CAL.scores["a"], scaled)
    )
    assert odd == pytest.approx(plain) and plain.min() > 0.5


@pytest.mark.parametrize(
    ("seen_plots", "others", "suspected"),
    [(2, "ab", True), (1, "ab", True), (2, "", True), (0, "ab", False)],
)
def test_a_source_that_was_trained_on_a_plot_is_named(seen_plots, others, suspected):
    plots = np.arange(len(CAL.labels)) % 2
    memorised = np.where(
        (plots < seen_plots)[:, None], np.eye(4)[CAL.labels], noisy_scores(CAL.labels, 3, 5)
    )
    scores = {name: CAL.scores[name] for name in others} | {"leaky": memorised}
    warnings = ucrg.fit(scores, CAL.labels, "shared", plots=plots).explain().warnings
    assert ["'leaky'" in w and "trained on" in w for w in warnings] == [True] * suspected


@pytest.mark.parametrize("job", ["run", "fit", "compare"])
def test_every_command_that_fits_passes_the_suspicion_on(study, out, tmp_path, job):
    for seed, name in enumerate(("cal", "q1", "q2")):
        np.save(tmp_path / f"a/{name}.npy", np.eye(4)[plot(seed).labels])
    assert "probably trained on it" in command(job, study, "-o", out, *SHARED).stdout
