"""report.html in a real browser, and the figures for print."""

import csv
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from browsing import opened, picture
from support import command, edit, make_study, plot, save_plot

import ucrg
from ucrg.core.preview import PreviewSampler
from ucrg.report.palette import CORRECT, colours, error_colours
from ucrg.report.raster import Layer, splat

NASTY = "=</script><img src=x onerror=alert(1)>[/b]$_"


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nasty")
    study = make_study(folder)
    save_plot(folder, "q&lt;b" if os.name == "nt" else "q<b onload=alert(1)>", plot(3))
    edit(study, "wood =", f"'{NASTY}' =")
    edit(study, "[sources.b]", f"[sources.'{NASTY}b']")
    assert NASTY in command("run", study, "-o", folder / "run", "--refine").stdout
    ucrg.compare(
        [study], folder / "compare", ["shared", "select"], experiments=["sweep", "budgets"]
    )
    return folder


def texts(svg):
    return [element.text for element in svg.iterfind(".//{*}text")]


@pytest.mark.parametrize("job", ["run", "compare"])
def test_points_are_drawn_and_names_stay_text(browser, nasty, job):
    with opened(browser, nasty / job / "report.html", width=380) as page:
        assert picture(page, 0)["drawn"] > 2000 and picture(page, 1)["drawn"] > 2000
        assert NASTY in page.inner_text("#classes") and page.locator("img").count() == 0
        assert "best single source" in page.inner_text("h1")
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_every_control_changes_the_picture(browser, nasty):
    with opened(browser, nasty / "run/report.html") as page:
        select, images = page.locator(".panel select").first, []
        for index in range(select.locator("option").count()):
            select.select_option(index=index)
            images.append(picture(page)["image"])
        assert len({*images}) == len(images) == 7

        for control in (
            "[data-view=Top]",
            "[data-view=Side]",
            "#slice",
            "#classes input",
            "[data-zoom]",
        ):
            before = picture(page, 0), picture(page, 1)
            page.locator(control).first.click()
            assert picture(page, 0) != before[0] and picture(page, 1) != before[1]
        with page.expect_download() as download:
            page.locator(".save-svg").first.click()
        saved = ElementTree.parse(download.value.path())
        assert "Reliability: IoU on the labels" in " ".join(texts(saved))


def test_a_saved_or_printed_view_keeps_its_title_and_legend(browser, nasty):
    from matplotlib.image import imread

    with opened(browser, nasty / "run/report.html") as page:
        with page.expect_download() as download:
            page.locator(".save-png").first.click()
        saved = np.rint(255 * imread(download.value.path(), "png")[..., :3])
        height = 2 * page.locator("canvas").first.evaluate("(canvas) => canvas.clientHeight")
        title, legend = saved[:64], saved[64 + height :]
        assert (title < 100).all(axis=2).sum() > 200
        for colour in colours(["ground", "understory", "foliage"]):
            assert (legend == [*bytes.fromhex(colour[1:])]).all(axis=2).sum() > 500

        page.emulate_media(media="print")
        printed = page.locator(".panel").first.inner_text()
        assert "Fused class" in printed and "foliage" in printed and ".laz" in printed


def test_after_back_the_controls_agree_with_the_picture(browser, nasty):
    def state():
        values = "(all) => all.map((own) => [own.value, own.checked])"
        return picture(page), page.locator("#viewer :is(select, input)").evaluate_all(values)

    with opened(browser, nasty / "run/report.html") as page:
        fresh = state()
        page.select_option("#cloud", index=1)
        page.check("#slice")
        changed = state()
        page.goto("data:,")
        page.go_back()
        assert state() in (fresh, changed) and fresh != changed


@pytest.mark.parametrize("job", ["run", "compare"])
def test_on_a_phone_no_table_or_chart_is_cut(browser, nasty, job):
    with opened(browser, nasty / job / "report.html", width=340) as page:
        page.locator("details").evaluate_all("(all) => all.map((own) => (own.open = true))")
        hidden = "(all) => all.map((own) => own.scrollWidth - own.clientWidth)"
        assert max(page.locator(".scroll").evaluate_all(hidden)) <= 1


def test_a_comparison_marks_its_leader_and_says_how_to_get_more(browser, nasty, study, out):
    ucrg.compare([study], out, ["select", "equal"])
    with opened(browser, out / "report.html") as page:
        assert page.locator(".leader td").first.inner_text() == "equal leads"
        assert {"episode", "negative transfer", "equal"} < {*page.locator("dt").all_inner_texts()}
        assert "--experiments sweep,budgets for heat maps" in page.inner_text("main")
    assert "--experiments" not in (nasty / "compare/report.html").read_text("utf-8")


def test_the_viewer_says_when_it_holds_only_some_clouds(nasty, study, out):
    for number in range(3, 6):
        save_plot(study.parent, f"q{number}", plot(number, 500))
    ucrg.run(study, out, "equal")
    assert "holds 4 of the 5 clouds" in (out / "report.html").read_text("utf-8")
    assert "viewer holds" not in (nasty / "run/report.html").read_text("utf-8")


def test_errors_stand_out_in_every_class():
    from matplotlib.colors import to_rgba_array

    shades = to_rgba_array([CORRECT, *error_colours(["ground", "low", *map(str, range(22))])])
    correct, *errors = shades[:, :3] ** 2.2 @ (0.2126, 0.7152, 0.0722) + 0.05
    assert correct / max(errors) > 2.9


@pytest.mark.filterwarnings("error::UserWarning")
def test_charts_show_whole_names_as_text_and_repeat_exactly(study, out):
    import matplotlib

    long = "a_network_trained_on_the_northern_plots_with_seed_"
    for old, new in {"a": f"{long}1", "b": f"{long}2"}.items():
        edit(study, f"[sources.{old}]", f"[sources.{new}]")
    edit(study, "wood =", r"'$\wood$ <i>' =")
    edit(study, "foliage =", '"葉\\u0007" =')

    def charts():
        ucrg.run(study, out, "shared")
        return re.findall(r"(?s)<svg role.*?</svg>", (out / "report.html").read_text("utf-8"))

    first = charts()
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        assert charts() == first and len(first) == 7
    shown = "".join(texts(ElementTree.fromstring(first[0])))
    assert all(name in shown for name in (f"{long}1", f"{long}2", r"$\wood$ <i>", "葉\\x07"))


def test_matplotlib_is_imported_only_for_a_page(study, out):
    code = (
        f"import sys, ucrg; ucrg.run({str(study)!r}, {str(out)!r}, 'equal', report=False); "
        "sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_formulas_stay_text_in_csv(nasty):
    tables = [
        path.read_text("utf-8-sig").splitlines() for path in (nasty / "compare").glob("*.csv")
    ]
    cells = [cell for table in tables for row in csv.reader(table) for cell in row]
    assert f"'{NASTY}" in cells and not any(cell.startswith("=") for cell in cells)


def test_the_evidence_is_named_without_query_labels(study, out):
    edit(study, "[clouds]", "[clouds]\nscore_query = false")
    ucrg.run(study, out)
    assert "Nothing measures how good this map is" in (out / "report.html").read_text("utf-8")


def test_the_sample_is_bounded_and_keeps_a_rare_class():
    classes = np.zeros(1_000_000, np.uint8)
    classes[::20_000] = 2
    sampler, held = PreviewSampler(len(classes), 4, limit=5000), np.empty(0, int)
    for rows in np.array_split(np.arange(len(classes)), 9):
        staying, joining = sampler.offer(classes[rows])
        held = np.append(held[staying], rows[joining])
    assert 3500 < len(held) <= 5000 and (classes[held] == 2).sum() == 50
    assert np.median(held) == pytest.approx(500_000, rel=0.1)


def test_every_class_has_its_own_colour():
    assert len({*colours(["ground", "low", "wood", "leaf", *map(str, range(20))])}) == 24


def test_plot_writes_png_and_pdf(nasty, out):
    from matplotlib.image import imread

    result = command(
        "plot", nasty, "q1", "-o", out, "--model", nasty / "run/model.json", "--view", "yz"
    )
    assert result.exit_code == 0
    for kind in ("sources", "views"):
        assert (out / f"q1-{kind}.pdf").read_bytes().startswith(b"%PDF")
        foliage = (
            np.abs(imread(out / f"q1-{kind}.png")[..., :3] * 255 - (0x11, 0x77, 0x33)).max(axis=2)
            < 2
        )
        assert foliage.mean() > 0.003
    assert "Did you mean 'q1'" in command("plot", nasty, "q11", "-o", out).stderr


@pytest.mark.parametrize(("stressed", "seen"), [(None, 1), (np.array([True, False, False]), 0)])
def test_a_drawn_point_hides_those_behind_it_unless_they_are_stressed(stressed, seen):
    points = np.array([[11.0, 21, 0], [11, 21, 5], [30, 21, 9]])  # The last is out of view.
    image = splat(points, Layer("", np.eye(3, 4), stressed), (10, 20, 14, 22))
    rows, columns = np.nonzero((image != 255).any(axis=2))
    assert image.shape == (300, 600, 3)
    assert [rows.mean(), columns.mean()] == pytest.approx([150, 150], abs=1)
    assert image[150, 150].tolist() == (255 * np.eye(3)[seen]).tolist()
