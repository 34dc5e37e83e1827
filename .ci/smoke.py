"""Uses every dependency of an installed ucrg at least once. Run it in an empty folder."""

import base64
import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import laspy
import numpy as np
import pypcd4
import pyproj
from distributed import LocalCluster

import ucrg

COMMAND = Path(sys.executable).with_name("ucrg")
DEMO = Path("ucrg-demo")
CLASSES = {"ground": 2, "understory": 3, "wood": 4, "foliage": 5}


def demo():
    subprocess.run([COMMAND, "demo"], check=True, stdout=subprocess.DEVNULL)
    assert json.loads((DEMO / "out/summary.json").read_bytes())["scores"]["fusion"]["miou"] > 70
    assert "<svg" in (DEMO / "out/report.html").read_text("utf-8")


def labelling_page():
    line = [COMMAND, "label", DEMO, "--no-open", "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed = (re.search(r"(http://\S+/)\?token=(\S+)", text) for text in server.stdout)
            address, token = next(filter(None, printed)).groups()
            headers = {"X-Token": token, "Content-Type": "application/json"}

            def fetch(name, body=None):
                request = Request(address + name, body, headers)
                with build_opener(ProxyHandler({})).open(request, timeout=300) as reply:
                    return reply.read().decode()

            scripts = re.findall(r"data:text/javascript;base64,([\w+/=]+)", fetch(""))
            assert any(b"next_question" in base64.b64decode(script) for script in scripts)
            assert json.loads(fetch("next_question", b'{"holding": []}'))["result"]
        finally:
            server.terminate()


def formats():
    """A compressed PCD and a CSV, which pypcd4 and pyarrow read."""
    cloud = laspy.read(DEMO / "out/query_air.laz")
    table = np.column_stack([cloud.xyz - cloud.header.mins, cloud.classification, cloud.ucrg_class])
    names = "x", "y", "z", "classification", "ucrg_class"
    pcd = pypcd4.PointCloud.from_points(table, names, [np.float32] * 5)
    pcd.save("cloud.pcd", pypcd4.Encoding.BINARY_COMPRESSED)
    np.savetxt("cloud.csv", table, "%.3f", ",", header=",".join(names), comments="")
    expected = ucrg.score(cloud).miou
    assert ucrg.score("cloud.pcd").miou == ucrg.score("cloud.csv").miou == expected


def notebook():
    cloud = laspy.read(DEMO / "plots/query_air.laz")
    model = ucrg.load(DEMO / "out/model.json")
    scores = {name: np.load(DEMO / name / "query_air.npy") for name in model.sources}
    cloud.header.add_crs(pyproj.CRS.from_epsg(25833))
    copy = ucrg.labelled_copy(cloud, decision := model.decide(scores, cloud))
    assert np.array_equal(copy.ucrg_class, laspy.read(DEMO / "out/query_air.laz").ucrg_class)
    assert list(ucrg.to_frame(ucrg.score(decision, cloud)).index) == list(CLASSES)


def cluster():
    where = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": "dask"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **where) as local:
        ucrg.apply(DEMO / "out/model.json", DEMO, "applied", scheduler=local.scheduler_address)
    assert Path("applied/query_air.laz").read_bytes() == (DEMO / "out/query_air.laz").read_bytes()


if __name__ == "__main__":
    assert Path(ucrg.__file__).is_relative_to(sys.prefix), "this ucrg is not the installed one"
    for check in (demo, labelling_page, formats, notebook, cluster):
        check()
