"""Large clouds, tiles, workers, clusters, and jobs that are cut short."""

import errno
import os
import platform
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from support import (
    CODES,
    UTM,
    Plot,
    command,
    fused,
    only_posix,
    plot,
    save_plot,
    summary_of,
    write_las,
    write_study,
)

import ucrg
from ucrg.core.kernels import ahead
from ucrg.core.progress import SILENT
from ucrg.engine.runner import Runner
from ucrg.engine.survey import Survey
from ucrg.engine.tiles import write_edge
from ucrg.engine.workers import Placement, Workers
from ucrg.jobs.fusing import Fusing
from ucrg.jobs.output import Output
from ucrg.study.study import Study


def strip(copies, stretch=1):
    """Plots in a row, in shuffled order; `stretch` times as wide and long."""
    made = plot(1)
    order = np.random.default_rng(0).permutation(copies * len(made.xyz))
    xyz = np.vstack([made.xyz + np.array([14 * i, 0, 0]) for i in range(copies)])
    xyz[:, :2] += (stretch - 1) * (xyz - xyz[0])[:, :2]
    scores = {name: np.tile(q, (copies, 1))[order] for name, q in made.scores.items()}
    return Plot(xyz[order], np.tile(made.labels, copies)[order], scores)


@pytest.mark.parametrize("options", [{}, {"method": "shared", "refine": True}])
def test_regions_on_disk_give_the_bytes_that_memory_does(study, tmp_path, monkeypatch, options):
    save_plot(tmp_path, "q1", strip(16))
    ucrg.run(study, tmp_path / "memory", scores=True, report=False, **options)
    monkeypatch.setattr("ucrg.engine.runner.REGION_POINTS", 12_000)
    ucrg.run(study, tmp_path / "disk", scores=True, report=False, chunk_size=7000, **options)
    assert (tmp_path / "disk/q1.laz").read_bytes() == (tmp_path / "memory/q1.laz").read_bytes()
    assert {path.suffix for path in (tmp_path / "disk/.ucrg").iterdir()} == {".receipt"}


@pytest.mark.parametrize(("method", "stretch"), [("shared", 1), ("auto", 1), ("auto", 10)])
def test_memory_stays_flat(study, tmp_path, monkeypatch, method, stretch):
    """With the points, and with the area that they cover."""
    monkeypatch.setenv("UCRG_THREADS", "1")  # Else the peak depends on how threads interleave.
    monkeypatch.setattr("ucrg.engine.runner.REGION_POINTS", 40_000)
    monkeypatch.setattr("ucrg.engine.runner.SAMPLED", 5000)
    ucrg.run(study, tmp_path / "warm", method, report=False)
    peaks = []
    for copies in (25, 100):
        save_plot(tmp_path, "q1", strip(copies, stretch))
        tracemalloc.start()
        ucrg.apply(tmp_path / "warm/model.json", study, tmp_path / "out", chunk_size=20_000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_a_large_calibration_is_read_in_blocks(study, tmp_path, monkeypatch):
    save_plot(tmp_path, "cal", strip(12))
    monkeypatch.setattr("ucrg.fusion.auto.sampling._MAX_POINTS", 15_000)
    summary = ucrg.run(study, tmp_path / "out", report=False)
    assert 5000 < sum(summary.model.labelled_points.values()) < 20_000
    assert summary.scores.fusion.miou > summary.scores.sources[summary.scores.best_source].miou + 10


def cut_in_four(folder):
    made = plot(3, points=40_000, side=40.0)
    save_plot(folder, "whole", made)
    middle = made.xyz[:, :2].mean(axis=0)
    tile_of = (made.xyz[:, :2] > middle) @ [1, 2]
    for tile in range(4):
        save_plot(folder, f"tile{tile}", made, tile_of == tile)
    return tile_of, np.abs(made.xyz[:, :2] - middle).min(axis=1) < 1


@pytest.mark.parametrize("joined", [100_000, 2500], ids=["one piece", "several"])
def test_tiles_leave_no_seam(study, tmp_path, monkeypatch, joined):
    monkeypatch.setattr("ucrg.engine.tiles._JOINED_ROWS", joined)
    tile_of, near_a_cut = cut_in_four(tmp_path)
    ucrg.run(write_study(tmp_path, '"clouds/whole.laz"'), tmp_path / "whole", report=False)
    agreement = {}
    for tiled in ("true", "false"):
        write_study(tmp_path, '"clouds/tile*.laz"', f"tiled = {tiled}")
        ucrg.apply(tmp_path / "whole/model.json", study, tmp_path / tiled, chunk_size=2000)
        labels = np.empty(len(tile_of), np.uint8)
        for tile in range(4):
            labels[tile_of == tile] = fused(tmp_path / tiled / f"tile{tile}.laz")
        agreement[tiled] = (labels == fused(tmp_path / "whole/whole.laz"))[near_a_cut].mean()
    assert agreement["true"] == 1 > agreement["false"]


@pytest.mark.parametrize("stray", [(0, 0, 0), UTM + np.array([900, 900, 0])], ids=["far", "near"])
def test_a_stray_point_does_not_make_distant_tiles_neighbours(study, out, tmp_path, stray):
    made = plot(1)
    for tile in range(3):
        xyz = made.xyz + np.array([300, 300, 0]) * tile
        xyz[-1] = stray if tile == (2 if stray[0] == 0 else 0) else xyz[-1]
        save_plot(tmp_path, f"tile{tile}", made)
        write_las(tmp_path / f"clouds/tile{tile}.laz", xyz, scale=0.01)
    write_study(tmp_path, '"clouds/tile*.laz"', "tiled = true")
    ucrg.run(study, out, report=False)
    np.save(tmp_path / "a/tile1.npy", made.scores["b"])
    assert [c.kept for c in ucrg.run(study, out, report=False).clouds] == [True, False, True]


def test_a_survey_is_mapped_with_its_margins_and_no_file_is_written(study, out, tmp_path):
    cut_in_four(tmp_path)
    opened = Study.open(write_study(tmp_path, '"clouds/tile*.laz"', "tiled = true"))
    ucrg.run(study, out, report=False)
    previewed = dict.fromkeys(opened.paths("query"), 10**6)
    job = Fusing(ucrg.load(out / "model.json"), opened.legend, Output(), previewed=previewed)
    before, scratch = {*tmp_path.rglob("*")}, tmp_path / "scratch"
    with Survey(job, opened.clouds("query"), scratch, True, Placement(), SILENT) as survey:
        samples = dict(survey.map("Sampling", dict.fromkeys(previewed, Fusing.preview)))
    for cloud in previewed:
        assert (CODES[samples[cloud].labels] == fused(out / cloud.name)).all()
    assert all(path.is_relative_to(scratch) for path in {*tmp_path.rglob("*")} - before)


def test_a_second_run_redoes_only_what_changed(study, out, tmp_path):
    cut_in_four(tmp_path)
    far = plot(2)
    save_plot(tmp_path, "tile_far", Plot(far.xyz + 1000, far.labels, far.scores))
    write_study(tmp_path, '"clouds/tile*.laz"', "tiled = true")
    ucrg.fit_study(study, model := tmp_path / "model.json")

    def kept(**options):
        return [cloud.kept for cloud in ucrg.apply(model, study, out, **options).clouds]

    assert kept() == [False] * 5 and kept() == [True] * 5
    (out / "tile1.laz").write_bytes(b"spoilt")
    assert kept(overwrite=True) == [True, False, True, True, True]
    np.save(tmp_path / "a/tile0.npy", np.load(tmp_path / "b/tile0.npy"))
    assert kept() == [False] * 4 + [True]  # Its neighbours saw its scores.
    assert kept(scores=True) == [False] * 5
    ucrg.fit_study(study, model, seed=1)
    assert kept(scores=True) == [False] * 5


def test_a_tile_is_redone_if_a_neighbour_lent_no_margin(study, out, tmp_path, monkeypatch):
    cut_in_four(tmp_path)
    write_study(tmp_path, '"clouds/tile*.laz"', "tiled = true")
    ucrg.fit_study(study, model := tmp_path / "model.json")

    def unreadable(path, reader, *others):
        if reader.cloud.path.stem == "tile0":
            raise OSError(errno.EIO, "Input/output error")
        write_edge(path, reader, *others)

    monkeypatch.setattr("ucrg.engine.survey.write_edge", unreadable)
    with pytest.raises(ucrg.CloudsFailedError, match="1 of 4"):
        ucrg.apply(model, study, out)
    monkeypatch.undo()
    assert not any(cloud.kept for cloud in ucrg.apply(model, study, out).clouds)


@pytest.mark.parametrize("threads", ["1", "2"])
def test_reading_ahead_keeps_the_order_and_passes_errors_on(monkeypatch, threads):
    monkeypatch.setenv("UCRG_THREADS", threads)
    seen = []
    with pytest.raises(ZeroDivisionError), ahead(6 // n for n in (7, 3, 1, 0, 2)) as items:
        seen.extend(items)
    assert seen == [0, 2, 6]


@pytest.mark.parametrize(
    ("error", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left"), 1)]
)
def test_ctrl_c_or_a_full_disk_leaves_no_partial_output(study, out, monkeypatch, error, status):
    decisions = Runner.decisions

    def failing(self):
        for number, item in enumerate(decisions(self)):
            if number == 3 and self.task.cloud.path.stem == "q2":
                raise error
            yield item

    monkeypatch.setattr(Runner, "decisions", failing)
    arguments = "run", study, "-o", out, "--method", "tuned", "--chunk-size", 500
    assert command(*arguments).exit_code == status
    assert [path.name for path in out.rglob("*q[12]*")] == ["q1.laz"]
    monkeypatch.undo()
    assert command(*arguments).exit_code == 0
    assert [cloud["kept"] for cloud in summary_of(out)["clouds"]] == [True, False]


@pytest.fixture
def survey(study, tmp_path):
    """Sixteen adjacent tiles, a model, and a serial run to compare with."""
    for tile in range(16):
        made = plot(tile % 3)
        save_plot(
            tmp_path,
            f"tile{tile}",
            Plot(made.xyz + np.array([14 * tile, 0, 0]), made.labels, made.scores),
        )
    write_study(tmp_path, '"clouds/tile*.laz"', "tiled = true")
    ucrg.fit_study(study, tmp_path / "model.json")
    ucrg.apply(tmp_path / "model.json", study, tmp_path / "serial")
    return tmp_path / "model.json", study


def assert_equals_serial(out):
    serial = {path.name: path.read_bytes() for path in (out.parent / "serial").glob("*.laz")}
    assert {p.name: p.read_bytes() for p in out.iterdir() if p.suffix == ".laz"} == serial
    assert {path.name for path in out.rglob("*") if path.suffix != ".receipt"} == {
        *serial,
        ".ucrg",
        "classes.csv",
        "summary.json",
    }


@only_posix
def test_a_killed_job_keeps_its_finished_tiles(survey, out):
    job = subprocess.Popen(
        [sys.executable, "-m", "ucrg", "apply", *survey, "-o", out, "--chunk-size", "50"]
    )
    while job.poll() is None and len(list(out.glob("*.laz"))) < 4:
        time.sleep(0.005)
    job.kill()
    assert job.wait() == -signal.SIGKILL
    assert 2 <= sum(cloud.kept for cloud in ucrg.apply(*survey, out).clouds) < 16
    assert_equals_serial(out)


class Killer(ucrg.Progress):
    """Kills one worker when the first tile has been labelled."""

    def __init__(self, victims):
        self.victims, self.labelling, self.killed = victims, False, False

    def begin(self, task, total=None):
        self.labelling = task == "Labelling"

    def advance(self, done):
        if self.labelling and not self.killed:
            os.kill(self.victims()[0], signal.SIGKILL)
            self.killed = True


@only_posix
def test_local_workers_equal_a_serial_run_though_one_is_killed(survey, out):
    import multiprocessing

    killer = Killer(lambda: [child.pid for child in multiprocessing.active_children()])
    ucrg.apply(*survey, out, workers=2, progress=killer)
    assert killer.killed
    assert_equals_serial(out)


def threads_or_death(shared, item):
    return os._exit(1) if item == shared else int(os.environ["UCRG_THREADS"])


def test_workers_share_the_cores_and_a_deadly_tile_fails_alone(monkeypatch):
    monkeypatch.setenv("UCRG_THREADS", "4")
    with Workers(Placement(workers=2), 1) as workers:
        results = dict(workers.map(threads_or_death, range(4)))
    assert "died" in str(results.pop(1)) and results == {0: 2, 2: 2, 3: 2}


@only_posix
def test_a_cluster_equals_a_serial_run_though_a_worker_is_killed(
    survey, out, tmp_path, monkeypatch
):
    from distributed import Client, LocalCluster

    where = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path),
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        Client(cluster) as client,
    ):
        address = cluster.scheduler_address
        monkeypatch.chdir(tmp_path)  # Relative paths, which the workers do not share.
        assert (
            command("apply", "model.json", ".", "-o", "calm", "--scheduler", address).exit_code == 0
        )
        pids = list(client.run(os.getpid).values())
        killer = Killer(lambda: pids)
        ucrg.apply(*survey, out, scheduler=address, progress=killer)
    assert killer.killed
    assert_equals_serial(tmp_path / "calm")
    assert_equals_serial(out)


def test_one_bad_tile_does_not_stop_its_neighbours(survey, out, tmp_path):
    (tmp_path / "clouds/tile3.laz").write_bytes(b"LASF")
    result = command("apply", *survey, "-o", out, "--workers", 2)
    assert result.exit_code == 1 and "tile3.laz" in result.stderr.splitlines()[-1]
    assert len(list(out.glob("*.laz"))) == 15


@pytest.mark.parametrize("scale", [10, 0.1], ids=["far sparser", "far denser"])
def test_an_unfamiliar_cloud_is_named(study, out, tmp_path, scale):
    made = plot(2)
    save_plot(tmp_path, "q2", Plot(made.xyz * scale, made.labels, made.scores))
    ucrg.fit_study(study, tmp_path / "model.json")
    result = command("apply", tmp_path / "model.json", study, "-o", out)
    [line] = [line for line in result.stdout.splitlines() if "Unlike the calibration" in line]
    assert "q2.laz" in line and "q1.laz" not in line


COUNT_HEAPS = """
import ctypes, threading
from ucrg.core.heaps import limit_heaps

def allocate():
    held = bytearray(100_000)
    everyone.wait()

limit_heaps(2)
everyone = threading.Barrier(7)
for _ in range(6):
    threading.Thread(target=allocate).start()
everyone.wait()
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has these heaps")
@pytest.mark.parametrize(("stated", "heaps"), [({}, 2), ({"MALLOC_ARENA_MAX": "5"}, 5)])
def test_threads_share_a_heap_for_each_core_unless_told_otherwise(monkeypatch, stated, heaps):
    monkeypatch.delenv("MALLOC_ARENA_MAX", raising=False)
    line = [sys.executable, "-c", COUNT_HEAPS]
    done = subprocess.run(line, env=os.environ | stated, capture_output=True, text=True, check=True)
    assert done.stderr.count("Arena ") == heaps
