"""Steering the viewer, and picking what it has drawn, by mouse, touch and keyboard."""

import re

import numpy as np
import pytest
from browsing import opened, picture
from support import CODES, UTM, Plot, edit, noisy_scores, save_plot, write_study

import ucrg
from ucrg.io.units import DEGREES, Units
from ucrg.jobs.previews import system_of
from ucrg.report.palette import colours
from ucrg.sources.simulation import CLASSES

PIXEL = "(canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
SIDE, STEP = 9, 3.0


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """In feet: four grids, one above another and a class each, so that the top hides the rest."""
    folder = tmp_path_factory.mktemp("grids")
    cells = np.mgrid[:SIDE, :SIDE, : len(CODES)].reshape(3, -1).T
    scores = {source: noisy_scores(cells[:, 2], 30, 0) for source in "ab"}
    for name in ("cal", "q"):
        save_plot(folder, name, Plot(UTM + STEP * cells, cells[:, 2], scores))
    edit(study := write_study(folder), "[clouds]", '[clouds]\nunit = "foot"')
    ucrg.run(study, folder / "out", "equal")
    return folder / "out/report.html"


def picked(page):
    """The cell of the grids that the readout names, which must be exactly one of them."""
    text = page.inner_text("#position")
    cell = (np.array(re.findall(r"\d+\.\d+", text), float) - UTM) / STEP
    assert "(foot)" in text and np.abs(cell - cell.round()).max() < 1e-3
    return cell.round().astype(int).tolist()


def drawn_class(canvas, x, y):
    """Lighting scales a colour and haze adds grey, which both keep its hue."""
    shades = [canvas.evaluate(PIXEL, [x, y])[:3], *(bytes.fromhex(c[1:]) for c in colours(CLASSES))]
    return np.corrcoef([[*shade] for shade in shades])[0, 1:].argmax()


def from_above(page):
    """The canvas, and where a cell is on it."""
    page.click("[data-view=Top]")
    (canvas := page.locator("canvas").first).scroll_into_view_if_needed()
    size = np.array(canvas.evaluate("(canvas) => [canvas.width, canvas.height]"))
    step = size[1] / 1.06 / (SIDE - 1)
    return canvas, lambda *cell: (size / 2 + (np.array(cell) - SIDE // 2) * (step, -step)).tolist()


@pytest.mark.parametrize("by", ["hover", "tap"])
def test_the_picked_point_is_the_drawn_one(browser, report, by):
    def pick(x, y):
        getattr(canvas, by)(position={"x": x, "y": y})
        return picked(page)

    with opened(browser, report, has_touch=by == "tap") as page:
        canvas, place = from_above(page)
        unmarked = picture(page, 1)
        assert [pick(*place(x, y)) for x, y in [(1, 7), (6, 2)]] == [[1, 7, 3], [6, 2, 3]]
        assert picture(page, 1) != unmarked
        page.locator("#classes input").last.uncheck()
        assert pick(*place(6, 2)) == [6, 2, 2]

        page.locator("#classes input").last.check()
        page.click("[data-view='3D']")
        page.click("[aria-label='Zoom in']")
        places = np.random.default_rng(0).integers((130, 170), (400, 330), (40, 2)).tolist()
        places = [own for own in places if canvas.evaluate(PIXEL, own)[:3] != [255] * 3][:12]
        drawn = [drawn_class(canvas, *own) for own in places]
        assert [pick(*own)[2] for own in places] == drawn and len({*drawn}) > 1


def test_the_keyboard_moves_zooms_and_picks(browser, report):
    with opened(browser, report) as page:
        canvas, _ = from_above(page)
        canvas.press("Enter")
        assert picked(page) == [4, 4, 3]
        for key in ["Shift+ArrowLeft"] * 4 + ["Shift+ArrowUp"] * 8 + ["Enter"]:
            canvas.press(key)
        assert picked(page) == [3, 6, 3]
        for key in ("+", "ArrowUp"):
            before = picture(page, 1)
            canvas.press(key)
            assert picture(page, 1) != before


def test_two_fingers_move_and_zoom(browser, report):
    with opened(browser, report, has_touch=True) as page:
        canvas, place = from_above(page)
        box, device = canvas.bounding_box(), page.context.new_cdp_session(page)
        for kind, cells in (
            ("touchStart", [(3, 4), (5, 4)]),
            ("touchMove", [(2, 4), (6, 4)]),  # Twice as large.
            ("touchMove", [(2, 6), (6, 6)]),  # One of the new, wider cells up.
            ("touchEnd", []),
        ):
            fingers = [place(*cell) for cell in cells]
            points = [{"x": box["x"] + x, "y": box["y"] + y} for x, y in fingers]
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        canvas.tap(position=dict(zip("xy", place(8, 4), strict=True)))
        assert picked(page) == [6, 3, 3]


def test_the_wheel_scrolls_the_page_and_zooms_only_with_ctrl(browser, report):
    with opened(browser, report) as page:
        page.locator("canvas").first.hover(position={"x": 5, "y": 5})
        before, top = picture(page), page.evaluate("scrollY")
        page.keyboard.down("Control")
        page.mouse.wheel(0, 100)
        page.keyboard.up("Control")
        page.wait_for_timeout(100)
        assert picture(page) != before and page.evaluate("scrollY") == top
        page.mouse.wheel(0, 100)
        page.wait_for_function(f"() => scrollY > {top}")


@pytest.mark.parametrize(
    ("units", "unit", "decimals"),
    [
        (DEGREES, "degree; height in metre", (9, 9, 3)),
        (Units(0.3048, 1.0), "foot; height in metre", (3, 3, 3)),
        (Units(0.001, 0.001, up="y"), "millimetre", (0, 0, 0)),
    ],
)
def test_a_position_goes_back_to_the_files_own_system(units, unit, decimals):
    own, system = np.array([10.5, 59.25, 120.0]), system_of(units)
    assert np.array(system.from_metres) @ units.in_metres(own) == pytest.approx(own, rel=1e-12)
    assert (system.unit, system.decimals) == (unit, decimals)
