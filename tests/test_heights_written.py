"""`--height`."""

import laspy
import numpy as np
import pytest
from support import UTM, command, edit, plot, write_las

import ucrg
from ucrg.geometry.heights import fill_heights
from ucrg.io.formats import open_points

MADE = plot(1)


def column(path, name="HeightAboveGround"):
    return np.concatenate([chunk.column(name) for chunk in open_points(path).chunks()])


@pytest.mark.parametrize("suffix", ["laz", "ply", "pcd", "csv"])
def test_every_format_gets_the_height_over_the_terrain(study, out, suffix):
    done = command("run", study, "-o", out, "--height", "--format", suffix, "--method", "equal")
    assert done.exit_code == 0
    written, xyz = column(out / f"q1.{suffix}"), laspy.read(study.parent / "clouds/q1.laz").xyz
    assert np.allclose(written, fill_heights(xyz), atol=1e-4)
    assert np.abs(written[MADE.labels == 0]).mean() < 0.1 < 5 < written.max()


def test_heights_change_no_label_and_are_the_same_from_disk(study, tmp_path, monkeypatch):
    ucrg.run(study, tmp_path / "plain", report=False)
    model = tmp_path / "plain/model.json"
    ucrg.apply(model, study, tmp_path / "memory", height=True)
    monkeypatch.setattr("ucrg.engine.runner.REGION_POINTS", 1500)
    ucrg.apply(model, study, tmp_path / "disk", height=True)
    assert (tmp_path / "disk/q1.laz").read_bytes() == (tmp_path / "memory/q1.laz").read_bytes()
    plain, both = (column(tmp_path / name / "q1.laz", "ucrg_class") for name in ("plain", "disk"))
    assert (plain == both).all()


def test_it_is_in_the_clouds_own_unit_and_noise_has_none(study, out):
    xyz, noise = MADE.xyz - UTM, np.arange(len(MADE.xyz)) % 500 == 0
    write_las(study.parent / "clouds/q1.laz", xyz / 0.3048, classification=7 * noise)
    edit(study, "[clouds]\n", '[clouds]\nunit = { "q1.laz" = "foot" }\n')
    ucrg.run(study, out, "equal", height=True, report=False)
    written = column(out / "q1.laz")
    assert (np.isnan(written) == noise).all()
    assert np.median(np.abs(0.3048 * written[~noise] - fill_heights(xyz[~noise]))) < 0.01


def test_an_old_field_that_cannot_hold_heights_is_refused(study, out):
    old = np.zeros(len(MADE.xyz), np.uint8)
    write_las(study.parent / "clouds/q1.laz", MADE.xyz, HeightAboveGround=old)
    with pytest.raises(ucrg.UcrgError, match="'HeightAboveGround' whose type cannot hold"):
        ucrg.run(study, out, "equal", height=True, report=False)
