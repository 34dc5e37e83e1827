"""Odd file names, scans that are not read, and machines where nothing can be cached."""

import json
import os
import shutil
import sys

import numpy as np
import pytest
from support import CODES, command, plot, save_plot, summary_of, write_las, write_study

import ucrg
from ucrg.core.kernels import kernel

SHARED = "--method", "shared"
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="others refuse such a name")


@only_linux
def test_a_name_that_is_not_utf8_goes_through_every_command(study, out, tmp_path):
    name = os.fsdecode(b"q_for\xeat")
    save_plot(tmp_path, name, plot(3))
    cloud = tmp_path / "clouds" / f"{name}.laz"
    for arguments in (
        ("check", study),
        ("run", study, "-o", out, *SHARED),
        ("evaluate", out / cloud.name),
        ("compare", study, "-o", tmp_path / "compared", "--leave-one-plot", *SHARED),
        ("train", study, cloud, "-o", tmp_path / "m", "--steps", 2),
        ("predict", tmp_path / "m", cloud, "-o", tmp_path / "predicted"),
        ("init", tmp_path, "--source", tmp_path / "a", "-o", tmp_path / "draft.toml"),
        ("check", tmp_path / "draft.toml"),
    ):
        result = command(*arguments)
        assert result.exit_code == 0, result.output
    assert summary_of(out)["clouds"][2]["cloud"] == str(cloud)
    assert all(result.kept for result in ucrg.run(study, out, "shared").clouds)
    assert json.loads((tmp_path / "m").read_bytes())["seen"][0]["name"] == cloud.name


@only_linux
def test_escape_codes_in_names_are_shown_as_text(study, out, tmp_path):
    for name in ("q\x1b[2J", "q\x9b2J\u202e"):
        save_plot(tmp_path, name, plot(3))
    (tmp_path / "a/q\x9b2J\u202e.npy").unlink()
    result = command("run", study, "-o", out, *SHARED)
    assert r"q\x1b[2J.laz" in result.stdout and r"q\x9b2J\u202e.laz" in result.stderr
    assert not {"\x1b", "\x9b", "\u202e"} & {*result.output}


@pytest.mark.parametrize("listed", ["scans", "scans/*"])
def test_scans_of_an_unread_format_are_named(study, out, tmp_path, listed):
    (scans := tmp_path / "scans").mkdir()
    shutil.copy(tmp_path / "clouds/q1.laz", scans)
    for name in ("second.E57", "q1.e57", "q1.lax", "photo.jpg"):
        (scans / name).write_bytes(b"ASTM-E57")
    write_study(tmp_path, f'"{listed}"')
    result = command("run", study, "-o", out, *SHARED)
    assert result.exit_code == 0 and "second.E57" in result.stderr
    assert summary_of(out)["passed_over"] == [str(scans / "second.E57")]
    assert "second.E57" in (out / "report.html").read_text("utf-8")
    assert "second.E57" in command("check", study).stderr


def test_a_text_cloud_beside_binary_ones_is_named_and_notes_are_not(study, out, tmp_path, caplog):
    write_las(tmp_path / "scans/t.laz", plot(0).xyz, classification=CODES[plot(0).labels])
    np.savetxt(tmp_path / "scans/other.xyz", plot(1).xyz)
    (tmp_path / "scans/readme.txt").write_text("Scanned in May 2026.\n")
    ucrg.train(study, [tmp_path / "scans"], out, steps=2)
    assert "other.xyz" in caplog.text and "readme" not in caplog.text


def test_a_kernel_runs_where_its_machine_code_cannot_be_kept():
    source = {}
    exec("def double(x): return 2 * x", source)  # Numba has no place to cache a function like this.
    assert kernel(source["double"])(21) == 42
