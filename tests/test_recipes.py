"""The commands in docs/recipes.md, run as they are written, by the tools that they are for."""

import json
import re
import shlex
import shutil
import subprocess

import laspy
import numpy as np
import pytest
from support import ROOT, plot, save_plot, write_las, write_study
from test_other_readers import needs_pdal

import ucrg

PAGE = (ROOT / "docs/recipes.md").read_text("utf-8")
RECIPES = [
    shlex.split(code.replace("\\\n", "")) for code in re.findall(r"(?s)```bash\n(.*?)```", PAGE)
]
MAP, VERSIONS = "out/query_ground.laz", {"1.2": 3, "1.4": 6}


def done(arguments, folder):
    result = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """For each version of LAS, a folder with a map."""
    made = {version: tmp_path_factory.mktemp("recipes") for version in VERSIONS}
    for version, folder in made.items():
        save_plot(folder, "cal", plot(0))
        save_plot(folder, "query_ground", plot(1))
        write_las(folder / "clouds/query_ground.laz", plot(1).xyz, version, VERSIONS[version])
        ucrg.run(write_study(folder), folder / "out", "equal", report=False)
    return made


@pytest.fixture(scope="module", params=VERSIONS)
def cooked(request, folders):
    """The folder after every recipe, its map, and all that was printed."""
    folder = folders[request.param]
    return folder, laspy.read(folder / MAP), "".join(done(own, folder) for own in RECIPES)


def assert_same_points(found, expected):
    one, other = (np.lexsort(cloud.xyz.round(3).T) for cloud in (found, expected))
    np.testing.assert_allclose(found.xyz[one], expected.xyz[other], rtol=0, atol=1e-6)
    for field in ("ucrg_class", "ucrg_confidence"):
        np.testing.assert_allclose(
            np.array(found[field])[one], np.array(expected[field])[other], atol=1e-6
        )


@needs_pdal
class TestPdal:
    def test_only_the_wood(self, cooked):
        folder, cloud, _ = cooked
        wood = cloud[cloud.ucrg_class == 4]
        assert_same_points(laspy.read(folder / "wood.laz"), wood)
        sure = wood.xyz[np.array(wood.ucrg_confidence) > 0.5]
        assert 0 < len(sure) < len(wood)
        np.testing.assert_allclose(
            np.loadtxt(folder / "wood.txt", delimiter=","), sure, rtol=0, atol=1e-6
        )

    def test_the_terrain_lies_on_the_ground(self, cooked):
        folder, cloud, _ = cooked
        done(["pdal", "translate", "terrain.tif", "cells.txt", "--readers.gdal.header=Z"], folder)
        cells = np.genfromtxt(folder / "cells.txt", delimiter=",", skip_header=1)
        ground = cloud.xyz[plot(1).labels == 0]
        nearest = np.linalg.norm(cells[:, None, :2] - ground[:, :2], axis=2).argmin(axis=1)
        assert len(cells) > 600 and np.median(np.abs(cells[:, 2] - ground[nearest, 2])) < 0.1

    def test_copc_keeps_the_fields_and_the_millimetres(self, cooked):
        folder, cloud, _ = cooked
        assert_same_points(laspy.read(folder / "map.copc.laz"), cloud)
        with laspy.CopcReader.open(folder / "map.copc.laz") as reader:
            assert len(reader.query()) == len(cloud)

    def test_info_lists_the_classes(self, cooked):
        _, cloud, printed = cooked
        fields = {own["name"]: own for own in json.loads(printed)["stats"]["statistic"]}
        assert fields["ucrg_class"]["values"] == [2, 3, 4, 5]
        assert fields["ucrg_confidence"]["average"] == pytest.approx(
            np.array(cloud.ucrg_confidence).mean()
        )

    def test_each_of_the_three_options_is_needed(self, folders):
        def without(option):
            [recipe] = [own for own in RECIPES if "map.copc.laz" in own]
            kept = [word.replace("map.", "bare.") for word in recipe if option not in word]
            done(kept, folders["1.2"])
            return laspy.read(folders["1.2"] / "bare.copc.laz")

        for option in ("use_eb_vlr", "extra_dims"):
            assert "ucrg_class" not in without(option).point_format.dimension_names
        assert without("forward").header.scales.tolist() == [0.01] * 3


@pytest.mark.skipif(not shutil.which("Rscript"), reason="no Rscript on the path")
def test_lidr_reads_the_fields(folders):
    [code] = re.findall(r"(?s)```r\n(.*?)```", PAGE)
    if not done(["Rscript", "-e", "cat(system.file(package = 'lidR'))"], ROOT):
        pytest.skip("R has no lidR")
    script = "".join(
        f"setwd({json.dumps(folder.as_posix())})\n{code}" for folder in folders.values()
    )
    (folders["1.4"] / "recipe.R").write_text(script)
    done(["Rscript", "recipe.R"], folders["1.4"])
    for folder in folders.values():
        cloud = laspy.read(folder / MAP)
        assert_same_points(laspy.read(folder / "wood_from_r.laz"), cloud[cloud.ucrg_class == 4])
