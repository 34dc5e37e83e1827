"""Can a question be answered from its picture alone? Draws sheets of them, and scores the answers.

    python -m benchmarks.legibility POOL            # writes the sheets
    python -m benchmarks.legibility POOL 1211...    # scores a key for each question

The questions are those that the page asks of someone who gives the reference's answers. The sheets
leave out the map.
"""

import argparse
import io
import shutil

from PIL import Image, ImageDraw

from benchmarks import data
from benchmarks.browser import asked, chromium, served
from ucrg.geometry.kdtree import KDTree
from ucrg.study.study import Study

_WIDTH, _HEIGHT, _ON_A_SHEET = 680, 440, 6
_SHEET_STYLE = f"""#overview, #wide .legend {{ display: none }}
main {{ position: fixed; inset: 0; width: {_WIDTH}px; height: {_HEIGHT}px;
  z-index: 1; background: #888;
  grid-template-areas: "close close wide" "upright level wide" }}"""


def draw(pool, folder, count, skipped):
    study = folder / "ucrg.toml"
    if not study.exists():
        shutil.copytree(data.ALL_POOLS[pool], folder, copy_function=shutil.copyfile)
        folder.chmod(0o755)
        (folder / "labels").mkdir()
        text = study.read_text().replace('"../', f'"{data.ALL_POOLS[pool].parent}/')
        study.write_text(text.replace("[clouds]\n", '[clouds]\nlabels = ["labels"]\n'))
    (folder / "labels/from-the-page.csv").unlink(missing_ok=True)
    plots = [data.plots_of(pool)[cloud.stem] for cloud in Study.open(study).paths("query")]
    trees, keys = [KDTree(plot.points.xyz) for plot in plots], ""
    sheets = [Image.new("RGB", (2 * _WIDTH, 3 * _HEIGHT)) for _ in range(0, count, _ON_A_SHEET)]
    with served(study) as (_, address), chromium() as browser:
        page = browser.new_page()
        page.goto(address)
        page.add_style_tag(content=_SHEET_STYLE)
        while len(keys) < skipped + count:
            cloud, position = asked(page)
            label = plots[cloud].labels[trees[cloud].nearest([position])[1].item()]
            if (number := len(keys) - skipped) >= 0 and label < plots[cloud].class_count:
                shot = Image.open(io.BytesIO(page.locator("main").screenshot()))
                caption = f"{number + 1}: {page.inner_text('#where').splitlines()[0]}"
                ImageDraw.Draw(shot).text((462, 372), caption, "black", font_size=17)
                sheet, place = divmod(number, _ON_A_SHEET)
                sheets[sheet].paste(shot, (place % 2 * _WIDTH, place // 2 * _HEIGHT))
            key = str(label + 1) if label < plots[cloud].class_count else "0"
            keys += key.strip("0")
            page.keyboard.press(key)
    for number, sheet in enumerate(sheets, 1):
        sheet.save(folder / f"sheet-{number}.png")
    (folder / "keys.txt").write_text(keys[skipped:])
    print(f"Sheets are in {folder}. Keys: {dict(enumerate(Study.open(study).legend.names, 1))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pool", choices=data.ALL_POOLS)
    parser.add_argument("answers", nargs="?")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--skip", type=int, default=0, help="questions that were seen before")
    arguments = parser.parse_args()
    folder = data.WORK / f"legibility-{arguments.pool}"
    if arguments.answers:
        keys = (folder / "keys.txt").read_text()
        agreed = sum(a == b for a, b in zip(arguments.answers, keys, strict=True))
        print(f"{arguments.answers}\n{keys} is the reference: {agreed} of {len(keys)} agree")
    else:
        draw(arguments.pool, folder, arguments.count, arguments.skip)
