"""A few labels scattered over a large plot all count."""

import numpy as np
import pytest
from support import CODES, Plot, command, noisy_scores, plot, save_plot, write_las, write_study

import ucrg
from ucrg.geometry.blocks import choose_blocks


def large_plot():
    made = plot(0)
    xyz = np.vstack([np.add(made.xyz, (14 * (i % 8), 14 * (i // 8), 0)) for i in range(64)])
    scores = {name: np.tile(q, (64, 1)) for name, q in made.scores.items()}
    return Plot(xyz, np.tile(made.labels, 64), scores)


def scattered(count, size, seed):
    return np.isin(np.arange(size), np.random.default_rng(seed).choice(size, count, replace=False))


def save_with_labels_at(folder, made, labelled):
    codes = np.where(labelled, CODES[made.labels], 0)
    write_las(folder / "clouds/cal.laz", made.xyz, classification=codes)
    return write_study(folder, clouds="ignore = [0]")


def test_every_label_survives_in_a_plot_that_is_ten_times_the_limit(study, tmp_path, monkeypatch):
    monkeypatch.setattr("ucrg.fusion.auto.sampling._MAX_POINTS", 32_000)
    monkeypatch.setattr("ucrg.jobs.labelled.SAMPLED", 3200)
    save_plot(tmp_path, "cal", made := large_plot())
    labelled = scattered(300, len(made.xyz), 0)
    from_files = ucrg.fit_study(save_with_labels_at(tmp_path, made, labelled), tmp_path / "m.json")
    from_arrays = ucrg.fit(made.scores, np.where(labelled, made.labels, 255), xyz=made.xyz)
    for model in (from_files, from_arrays):
        assert sum(model.explain().labelled_points.values()) == 300


def test_each_label_keeps_its_surroundings():
    xyz = np.random.default_rng(0).random((200_000, 3)) * (300, 300, 1)
    rows = choose_blocks(xyz[::10], xyz[:30], np.zeros(30, "u1"), len(xyz), wanted=20_000)(xyz)
    near = np.abs(xyz[:, None, :2] - xyz[:30, :2]).max(axis=2).min(axis=1) < 4
    assert 10_000 < len(rows) < 22_000 and np.isin(np.flatnonzero(near), rows).all()


@pytest.mark.parametrize("skill", [0.5, 1.5])
def test_a_rightly_mapped_source_is_not_refused_on_a_hundred_labels(
    study, tmp_path, monkeypatch, skill
):
    monkeypatch.setattr("ucrg.align.mapping_check._SAMPLED", 300)  # As for 500,000 points.
    made = plot(0)
    for seed in range(25):
        np.save(tmp_path / "a/cal.npy", noisy_scores(made.labels, [2, skill, skill, 2], seed))
        save_with_labels_at(tmp_path, made, scattered(100, len(made.xyz), seed))
        ucrg.fit_study(study, tmp_path / "m.json", "shared")
        assert sum(ucrg.load(tmp_path / "m.json").explain().labelled_points.values()) == 100


def test_a_hundred_labels_still_reveal_swapped_classes(study, tmp_path):
    made = plot(0)
    np.save(tmp_path / "a/cal.npy", made.scores["a"][:, [3, 1, 2, 0]])
    save_with_labels_at(tmp_path, made, scattered(100, len(made.xyz), 0))
    assert "wrongly mapped" in command("fit", study, "-o", tmp_path / "m.json").stderr
