"""The labelling page in Chromium, against the command itself."""

import re
from pathlib import Path

import numpy as np
import pytest
from browsing import opened, picture
from playwright.sync_api import expect
from support import (
    Plot,
    edit,
    fused,
    noisy_scores,
    plot,
    save_plot,
    with_labels,
    write_las,
    write_study,
)

import ucrg
from benchmarks.browser import asked, served
from ucrg.core.confusion import Confusion
from ucrg.sources.simulation import CLASSES
from ucrg.study.study import Study

PLOT = plot(1)
NASTY = "</script><img src=x onerror=alert(1)>"
SMALL = {"width": 820, "height": 560}


def survey(folder):
    """No plot, and sources that take all wood for foliage, so that only answers can help."""
    seen = np.where(PLOT.labels == 2, 3, PLOT.labels)
    scores = {source: noisy_scores(seen, 1.5, seed) for seed, source in enumerate("ab")}
    save_plot(folder, "q1", Plot(PLOT.xyz, PLOT.labels, scores))
    edit(study := with_labels(write_study(folder)), 'calibration = ["clouds/cal.laz"]', "")
    return study


def truth(position):
    return int(PLOT.labels[np.abs(PLOT.xyz - position).sum(axis=1).argmin()])


def answer(page, count):
    for _ in range(count):
        page.keyboard.press(str(truth(asked(page)[1]) + 1))
    asked(page)


def saved(study):
    return Study.open(study).read_answers()


def miou(folder):
    return 100 * Confusion.count(PLOT.labels, fused(folder / "q1.laz") - 2, 4).labelled_miou


def test_a_hundred_keys_through_a_reload_and_a_kill_do_as_well_as_pick(browser, tmp_path):
    study, twin = survey(tmp_path / "page"), survey(tmp_path / "command")
    with served(study) as (server, address), opened(browser, address, **SMALL) as page:
        answer(page, 30)
        page.reload()
        answer(page, 30)
        unanswered = asked(page)
        server.kill()
        server.wait()
        page.keyboard.press("1")
        assert asked(page) == unanswered and "Not saved" in page.inner_text("#fault")
    assert len(saved(study)) == 60
    with served(study) as (_, address), opened(browser, address, **SMALL) as page:
        answer(page, 40)
        page.get_by_text("The last 25 answers changed").wait_for()
        page.get_by_text("100 answered").wait_for()
        page.click("#write")
        page.get_by_text("Wrote the labelled clouds").wait_for(timeout=200_000)
    answers = saved(study)
    assert len(answers) == 100 and (answers.classes == PLOT.labels[answers.row]).all()

    ucrg.run(twin, tmp_path / "before", report=False)
    for _ in range(4):
        path = Path(ucrg.pick(twin, 25).file)
        header, *rows = path.read_text().splitlines()
        filled = [row + CLASSES[truth(np.array(row.split(",")[1:4], float))] for row in rows]
        path.write_text("\n".join([header, *filled]))
    ucrg.run(twin, tmp_path / "after", report=False)
    before, after = miou(tmp_path / "before"), miou(tmp_path / "after")
    assert miou(study.parent / "out") > after - 5 > before + 4  # The two ask other points.


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    study = survey(tmp_path_factory.mktemp("page"))
    edit(study, "wood =", f"'{NASTY}' =")
    values = np.random.default_rng(0).integers(0, 60_000, (4, len(PLOT.xyz)), np.uint16)
    fields = dict(zip(("intensity", "red", "green", "blue"), values, strict=True))
    write_las(study.parent / "clouds/q1.laz", PLOT.xyz, point_format=7, **fields)
    with served(study) as (_, address):
        yield study, address


@pytest.fixture
def page(browser, running):
    study, address = running
    (study.parent / "labels/from-the-page.csv").unlink(missing_ok=True)
    with opened(browser, address, **SMALL) as page:
        asked(page)
        yield page


def test_undo_skip_a_second_tab_and_a_revisit(browser, running, page):
    def press(key, tab=page):
        tab.keyboard.press(key)
        return asked(tab)

    (study, address), first = running, asked(page)
    second, third = press("3"), press("0")
    assert saved(study).classes.tolist() == [2, 255] and NASTY in page.inner_text("#classes")
    assert (press("z"), len(saved(study))) == (second, 1)
    assert press("4") == third
    with opened(browser, address, **SMALL) as other:
        assert asked(other) not in (first, second)
        press("1", other)
    page.reload()
    asked(page)
    page.click("#recent summary")
    page.locator("#recent button").last.click()
    assert asked(page) == first and NASTY in page.inner_text("#prompt")
    press("2")
    assert saved(study).classes.tolist() == [1, 3, 0]
    assert (press("z"), press("z")) == (first, second) and saved(study).classes.tolist() == [2, 0]


def test_the_point_is_marked_in_every_view_and_each_colouring_differs(page):
    middle = """(canvas) => [...canvas.getContext("2d")
      .getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data]"""
    for view in ("close", "upright", "level"):
        assert page.locator(f"#{view} canvas").evaluate(middle) == [255, 0, 128, 255]
    images = {picture(page)["image"]}
    for legend in ("^intensity", "^$", "foliage", "unsure"):
        page.keyboard.press("c")
        expect(page.locator("#close .legend")).to_have_text(re.compile(legend), timeout=60_000)
        images.add(picture(page)["image"])
    assert len(images) == 5


def test_a_click_and_a_stroke_correct_the_map(running, page):
    study, canvas = running[0], page.locator("#close canvas")
    for key in "1m":
        page.keyboard.press(key)
        asked(page)
    page.get_by_text("1 answered. The map is up to date.").wait_for()
    assert "once two classes" in page.inner_text("#hint")
    page.keyboard.press("3")
    before = picture(page, 4)
    canvas.press("Enter")
    page.get_by_text("Saved 1 ×").wait_for()
    readout = page.inner_text("#where").splitlines()[1].split(" (")[0].split(", ")
    assert saved(study).position[1:].tolist() == [pytest.approx([*map(float, readout)], abs=1e-3)]

    page.keyboard.press("b")
    canvas.hover()
    page.mouse.down()
    canvas.hover(position={"x": 160, "y": 380})
    page.mouse.up()
    page.get_by_text("Saved 12 ×").wait_for()
    assert len(saved(study)) >= 12 and (saved(study).classes[1:] == 2).all()
    page.get_by_text(f"{len(saved(study))} answered. The map is up to date.").wait_for()
    page.wait_for_function(
        "(image) => document.querySelector('#overview canvas').toDataURL() !== image",
        arg=before["image"],
    )
    page.keyboard.press("z")
    asked(page)
    assert len(saved(study)) == 2


def test_a_check_sample_shows_no_map(browser, tmp_path):
    study, path = survey(tmp_path), tmp_path / "check.csv"
    path.write_text("x,y,z,class,check\n{:.3f},{:.3f},{:.3f},,a\n".format(*PLOT.xyz[9]))
    with served(study, "--points", path) as (_, address), opened(browser, address, **SMALL) as page:
        assert asked(page) and not page.is_visible("#overview") and not page.is_visible("#roam")
        assert "map" not in page.inner_text("#colouring").lower()
        page.keyboard.press("2")
        assert asked(page) is None and "ucrg assess" in page.inner_text("#finished")
    assert path.read_text().endswith(",understory,a\n")
