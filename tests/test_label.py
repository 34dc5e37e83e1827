"""`ucrg label` without a browser: what it stores, what it saves, and whom it serves."""

import errno
import os
import socket
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CODES, LEGEND, UTM, Plot, command, edit, plot, save_plot, with_labels, write_las

from ucrg.align.inputs import CloudInput
from ucrg.app import surroundings as surroundings_module
from ucrg.app.answer_file import AnswerFile, Place
from ucrg.app.label import open_session
from ucrg.app.server import make_app
from ucrg.app.surroundings import Ball, Surroundings
from ucrg.core.errors import UcrgError
from ucrg.core.progress import SILENT
from ucrg.geometry.kdtree import KDTree
from ucrg.jobs.questions import open_questions
from ucrg.study.study import Study

TOKEN = "the-token"


@pytest.fixture
def study(study):
    return with_labels(study)


@contextmanager
def client(study, points=None):
    """The session, and a function that calls it as the page does."""
    with open_session(Study.open(study), points, study.parent / "out") as session:
        browser = make_app(session, TOKEN).test_client()

        def call(name, **arguments):
            response = browser.post(f"/{name}", json=arguments, headers={"X-Token": TOKEN})
            if response.status_code != 200:
                raise UcrgError(response.text)
            return response.json["result"]

        yield session, call


def place(row, cloud=0):
    return Place(cloud, tuple(plot(cloud + 1).xyz[row].round(3).tolist()))


def cells(row, separator=",", decimal="."):
    return separator.join(repr(value).replace(".", decimal) for value in place(row).position)


def stored(folder, *clouds, tiled=False):
    paths = [write_las(folder / f"{n}.laz", xyz, **own) for n, (xyz, own) in enumerate(clouds)]
    return Surroundings(folder / "points", [CloudInput(p, (7,)) for p in paths], {}, 0, tiled)


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    """A plot in two tiles with noise, of which only one has intensity; and the other points."""
    xyz, noise = plot(1, 30_000).xyz, np.arange(30_000) % 50 == 0
    codes, west = np.where(noise[: len(xyz)], 7, 2).astype("u1"), xyz[:, 0] < UTM[0] + 7
    halves = [(xyz[own], {"classification": codes[own]}) for own in (west, ~west)]
    return stored(tmp_path_factory.mktemp("tiles"), *halves, tiled=True), xyz[codes != 7]


@settings(max_examples=30)
@given(st.tuples(*[st.floats(-3, 17)] * 3), st.floats(0.1, 20))
def test_a_ball_holds_what_a_full_search_finds(tiles, offset, radius):
    (surroundings, xyz), centre = tiles, UTM + offset
    away = np.sort(np.linalg.norm(xyz - centre, axis=1))
    found = surroundings.points(Ball(0, tuple(centre), radius, 10**6)).coordinates
    assert np.sort(np.linalg.norm(found - centre, axis=1)) == pytest.approx(away[away <= radius])


def test_a_wide_view_is_thinned_evenly(tiles):
    surroundings, xyz = tiles
    found = surroundings.points(Ball(0, tuple(UTM), 100, 3000)).coordinates
    assert len(found) == pytest.approx(3000, rel=0.02)
    assert found.mean(axis=0) == pytest.approx(xyz.mean(axis=0), abs=0.2)


def test_a_large_survey_keeps_only_what_fits_and_a_damaged_store_is_made_again(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(surroundings_module, "MOST_BYTES", 600_000)
    surroundings = stored(tmp_path, *[(plot(seed).xyz, {}) for seed in range(4)])
    surroundings.prepare(range(4), SILENT)
    for cloud in (0, 1, 2, 3, 0):
        assert surroundings.nearest(cloud, plot(cloud).xyz[77])[:2] == (cloud, 77)
        assert 0 < sum(f.stat().st_size for f in tmp_path.glob("points/*.points")) <= 600_000
    for file in tmp_path.glob("points/*.points"):
        file.write_bytes(b"cut short")
    again = Surroundings(tmp_path / "points", surroundings.clouds, {}, 0, False)
    assert again.nearest(0, plot(0).xyz[5])[:2] == (0, 5)


@pytest.mark.parametrize("unit", ["metre", "foot"])
def test_a_correction_reads_no_cloud_and_has_the_features_that_run_finds(study, unit, monkeypatch):
    for seed in (1, 2):  # Too many points for all to be in the sample.
        save_plot(study.parent, f"q{seed}", plot(seed, 25_000))
    edit(study, "[clouds]", f'[clouds]\nunit = {{ "q1.laz" = "{unit}" }}')
    edit(study, 'calibration = ["clouds/cal.laz"]', "")
    with client(study) as (session, call), monkeypatch.context() as patch:
        sample = session.learner.snapshot.learning.sample
        rows = np.setdiff1d(np.arange(400), sample.row[sample.cloud == 0])[:6]
        xyz = session.surroundings.in_metres(0, plot(1, 25_000).xyz[rows])
        patch.setattr("ucrg.io.base.PointFile.chunks", None)
        call("correct", cloud=0, points=(xyz + 1e-5).tolist(), answer=2)
        session.learner.wait()
        assert call("state")["counts"] == [0, 0, 6, 0] and not session.learner.fault
        learning = session.learner.snapshot.learning
    (study.parent / ".ucrg/ucrg.cache/sample.npz").unlink()
    with open_questions(study) as questions:
        assert questions.answers.row.tolist() == rows.tolist()
        expected = questions.sample.features[:, questions.learning.at]
    assert learning.sample.features[:, learning.at] == pytest.approx(expected, abs=0.01)


def test_only_the_page_with_its_token_is_served(study):
    with client(study) as (session, _):
        browser, own = make_app(session, TOKEN).test_client(), {"X-Token": TOKEN}

        def status(path="/state", **headers):
            return browser.post(path, json={}, headers=own | headers).status_code

        assert browser.get(f"/?token={TOKEN}").status_code == status() == 200
        assert status(Host="localhost:9000", Origin="http://localhost:9000") == 200
        assert browser.get("/").status_code == browser.get("/?token=é").status_code == 403
        assert status(Host="other.example") == status(Origin="http://other.example") == 403
        assert status(Origin="http://localhost:1") == status(**{"X-Token": "another"}) == 403
        assert status("/setup") == 404 and status("/answer") == 400
        for path in ("/ucrg.toml", "/static/label.css", "/../ucrg.toml", "/labels/"):
            assert browser.get(path, headers=own).status_code in (404, 405)


def test_a_given_file_changes_only_in_its_class_cells(study):
    path, (a, b, c) = study.parent / "list.csv", (cells(row, ";", ",") for row in range(3))
    text = (
        f'\ufeffCloud;X;Y;Z;Class;note\r\nq1;{a};%s;"two\r\nlines; é"\r\n# a comment\r\n'
        f"q1;{b};%s;=1+1\r\nq1;{c}%s"
    )
    path.write_bytes((text % ("", "4", "")).encode())
    file = AnswerFile(path, Study.open(study), study.parent, given=True)
    answers = [(place(0), 3), (place(1), None), (place(2), "skip")]
    assert file.record(answers) == [None, 2, None]
    assert path.read_bytes() == (text % ("foliage", "", ";skip")).encode()
    assert file.answers == dict(answers)


def test_two_servers_and_an_editor_lose_none_of_one_anothers_answers(study):
    path, opened = study.parent / "labels/from-the-page.csv", Study.open(study)
    files = [AnswerFile(path, opened, study.parent) for _ in range(2)]
    files[0].record([(place(100), 1)])
    path.write_text(path.read_text() + f"q1,{cells(101)},wood")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: files[row % 2].record([(place(row), row % 4)]), range(24)))
    answers = opened.read_answers()
    expected = {100: 1, 101: 2} | {row: row % 4 for row in range(24)}
    assert dict(zip(answers.row, answers.classes, strict=True)) == expected


def test_a_full_disk_is_reported_and_loses_nothing(study, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with client(study) as (_, call):
        first, second = vars(place(0)), vars(place(1))
        call("answer", answers=[[first, 1]])
        with monkeypatch.context() as patch, pytest.raises(UcrgError, match="No space left"):
            patch.setattr(os, "fsync", full)
            call("answer", answers=[[second, 2]])
        assert [path.name for path in (study.parent / "labels").iterdir()] == ["from-the-page.csv"]
        assert call("state")["counts"] == [0, 1, 0, 0]
        assert call("answer", answers=[[second, 2]]) == [
            [second | {"position": [*place(1).position]}, None]
        ]


def test_a_check_sample_is_answered_without_any_model(study):
    path = study.parent / "check.csv"
    path.write_text("x,y,z,class,check\n" + "".join(f"{cells(row)},,a\n" for row in (5, 6)))
    with client(study, path) as (session, call):
        for answer in (0, "skip"):
            call("answer", answers=[[call("next_question", holding=[])["place"], answer]])
        assert call("next_question", holding=[]) is None and session.learner is None
        with pytest.raises(UcrgError, match="without the map"):
            call("overview_map", cloud=0)
    assert path.read_text() == f"x,y,z,class,check\n{cells(5)},ground,a\n{cells(6)},skip,a\n"
    assert not any((study.parent / "labels").iterdir())


def test_a_picked_file_is_learnt_from_and_a_wrong_answer_is_doubted(study):
    labels, path = plot(1).labels, study.parent / "labels/round-1.csv"
    listed = range(0, len(labels), 60)
    wrong = next(row for row in listed if labels[row] == 0)
    rows = (f"q1,{cells(row)},{CODES[labels[row]] if row != wrong else ''}\n" for row in listed)
    path.write_text("cloud,x,y,z,class\n" + "".join(rows))
    with client(study, path) as (_, call):
        call("answer", answers=[[call("next_question", holding=[])["place"], 3]])
        for _ in range(1000):
            if (state := call("state"))["doubted"]:
                break
            time.sleep(0.1)
    assert tuple(state["doubted"][0]["place"]["position"]) == place(wrong).position
    assert state["left"] == 0 and state["hint"].startswith("The last 25 answers changed")


def test_what_stops_the_page_is_said_at_once(study):
    def fault(*options):
        result = command("label", study, "--no-open", *options)
        assert result.exit_code == 1
        return result.stderr

    (path := study.parent / "list.csv").write_text(f"x,y,z,label\n{cells(0)},2\n")
    assert "no column 'class'" in fault("--port", 0, "--points", path)
    assert "missing.csv" in fault("--port", 0, "--points", study.parent / "missing.csv")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another" in fault("--port", taken.getsockname()[1])
    edit(study, 'labels = ["labels"]', "")
    assert 'Add labels = ["labels"] under [clouds]' in fault("--port", 0)


def test_a_cloud_of_one_point_can_be_asked_about(study):
    made = plot(1)
    save_plot(study.parent, "q1", Plot(made.xyz, made.labels, made.scores), slice(1))
    (path := study.parent / "check.csv").write_text(f"cloud,x,y,z,class,check\nq1,{cells(0)},,a\n")
    with client(study, path) as (_, call):
        assert call("next_question", holding=[])["close"]["spacing"] > 0


def test_tiles_with_no_source_and_no_plot_get_a_map_from_answers_alone(tmp_path):
    made, west = plot(1), plot(1).xyz[:, 0] < UTM[0] + 7
    for name, own in (("west", west), ("east", ~west)):
        write_las(tmp_path / f"tiles/{name}.laz", made.xyz[own])
    (study := tmp_path / "ucrg.toml").write_text(
        f'{LEGEND}[clouds]\nquery = ["tiles"]\ntiled = true'
    )
    with client(with_labels(study)) as (session, call):
        assert call("next_question", holding=[])["answer"] is None
        for c in range(4):
            for xyz in made.xyz[made.labels == c][::60].tolist():
                call("correct", cloud=int(xyz[0] < UTM[0] + 7), points=[xyz], answer=c)
        session.learner.wait()
        patch = call("patch", cloud=0, xyz=(UTM + 7).tolist())
        classes = np.frombuffer(b64decode(call("map", ball=patch["ball"])["classes"]), "u1")
    xyz = np.frombuffer(b64decode(patch["xyz"]), "<f4").reshape(-1, 3) + patch["origin"]
    truth = made.labels[KDTree(made.xyz).nearest(xyz)[1][:, 0]]
    assert 0.3 < np.mean(xyz[:, 0] < UTM[0] + 7) < 0.7 and np.mean(classes == truth) > 0.75
