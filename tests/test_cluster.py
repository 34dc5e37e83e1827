"""A Dask cluster that is not as it should be. Everything runs on the loopback address."""

import pytest
from distributed import Client, LocalCluster

import ucrg


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setattr("ucrg.engine.cluster._POLL", 0.2)
    monkeypatch.setattr("ucrg.engine.cluster._TIMEOUT", 3)
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=0, threads_per_worker=1, local_directory=str(tmp_path), **where
    ) as own:
        yield own


class OnWarning(ucrg.Progress):
    def __init__(self, act):
        self.act, self.warnings = act, []

    def warn(self, message):
        self.warnings.append(message)
        self.act()


def test_a_job_says_that_it_waits_for_workers_and_goes_on_when_one_joins(study, out, cluster):
    progress = OnWarning(lambda: cluster.scale(1))
    summary = ucrg.run(study, out, "shared", scheduler=cluster.scheduler_address, progress=progress)
    assert len(summary.clouds) == 2
    assert ["has no workers" in warning for warning in progress.warnings] == [True]


def test_a_lost_scheduler_is_named(study, out, cluster):
    progress = OnWarning(cluster.close)
    with pytest.raises(ucrg.UcrgError, match=r"scheduler at .* was lost"):
        ucrg.run(study, out, "shared", scheduler=cluster.scheduler_address, progress=progress)


def test_a_worker_with_another_version_is_refused(study, out, cluster):
    cluster.scale(1)
    with Client(cluster) as client:
        client.wait_for_workers(1)
        client.run(lambda: setattr(__import__("ucrg"), "__version__", "0.0.9"))
    with pytest.raises(ucrg.UcrgError, match=r"has ucrg 0\.0\.9"):
        ucrg.run(study, out, "shared", scheduler=cluster.scheduler_address)
    assert not (out / "q1.laz").exists()
