"""Clouds that are missing, and clouds on another drive than the study."""

import ntpath
import tomllib

import pytest
from support import command, edit

import ucrg


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("clouds/q*.laz", "cluods", "'clouds' for 'cluods'"),
        ("clouds/q*.laz", "cluods/*.laz", "'clouds' for 'cluods'"),
        ('"clouds/q*.laz"', '"clouds/q1.laz", "cluods/"', "'clouds' for 'cluods'"),
        ("clouds/q*.laz", "clouds/q11.laz", "'q1.laz' for 'q11.laz'"),
        ("clouds/cal.laz", "clouds/call.laz", "'cal.laz' for 'call.laz'"),
    ],
)
def test_a_mistyped_path_stops_before_fitting_with_the_nearest_name(study, out, old, new, advice):
    edit(study, old, new)
    for result in (command("run", study, "-o", out), command("check", study)):
        assert result.exit_code == 1 and advice in result.stderr and "suffix" not in result.stderr
    assert not (out / "model.json").exists()


def test_a_missing_query_file_among_others_fails_alone(study, out):
    edit(study, '"clouds/q*.laz"', '"clouds/q11.laz", "clouds/q2.laz"')
    with pytest.raises(ucrg.CloudsFailedError, match=r"q11\.laz: it is missing.*'q1\.laz'"):
        ucrg.run(study, out, "shared", report=False)
    assert (out / "q2.laz").exists()


def test_clouds_on_another_windows_drive_than_the_study(study, out, tmp_path, monkeypatch):
    monkeypatch.setattr("os.path.relpath", lambda *_: ntpath.relpath("D:/clouds", "C:/study"))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    drafted = ucrg.init(tmp_path, elsewhere / "ucrg.toml").path
    clouds = tomllib.loads(drafted.read_text("utf-8"))["clouds"]
    assert clouds["calibration"] == [(tmp_path / "clouds/cal.laz").as_posix()]
    assert len(ucrg.run(drafted, out, "shared", report=False).clouds) == 2
