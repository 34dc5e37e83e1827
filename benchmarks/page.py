"""How soon the labelling page responds, in a real browser on the same cores as its server."""

import shutil
import time

import numpy as np

from benchmarks import data
from benchmarks.browser import asked, chromium, served
from benchmarks.measure import count

_ANSWERS, _PAUSE = 40, 1500  # And milliseconds between them: a quick person's pace.
_WATCH = """() => addEventListener("keydown", ({ timeStamp }) => {
  const before = document.body.dataset.question;
  window.waited = (async () => {
    while (document.body.dataset.question === before) await new Promise(requestAnimationFrame);
    await new Promise(setTimeout); // That frame has now been painted.
    return performance.now() - timeStamp;
  })();
}, true)"""
_STATE = "import('label/server.js').then(({ call }) => call('state'))"


def page(scale):
    points = int(20e6 * scale)
    folder = data.survey(points)
    study, text = folder / "labelled.toml", (folder / "ucrg.toml").read_text()
    study.write_text(text.replace("[clouds]\n", '[clouds]\nlabels = ["labels"]\n'))
    for own in ("labels", ".ucrg"):
        shutil.rmtree(folder / own, ignore_errors=True)
    (folder / "labels").mkdir()

    starts, waits, fits = [], [], {}
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 1440, "height": 900})
        for answers in (_ANSWERS, 0):
            began = time.perf_counter()
            with served(study) as (_, address):
                tab.goto(address)
                asked(tab)
                starts.append(time.perf_counter() - began)
                tab.evaluate(_WATCH)
                for number in range(answers):  # The time taken does not depend on the answer.
                    tab.wait_for_timeout(_PAUSE)
                    tab.keyboard.press(str(1 + number % 4))
                    waits.append(tab.evaluate("window.waited"))
                    if (state := tab.evaluate(_STATE))["version"]:
                        fits[state["version"]] = state["seconds"]
                if not answers:
                    began = time.perf_counter()
                    tab.keyboard.press("m")
                    asked(tab)
                    roaming = time.perf_counter() - began
    stored = sum(file.stat().st_size for file in folder.glob(".ucrg/*/points/*"))
    fits = [*fits.values()]

    print(f"\n### The labelling page, on {count(points)} points\n\n| | Median | Longest |")
    print("|---|--:|--:|")
    print(f"| From a key to the next question | {np.median(waits):.0f} ms | {max(waits):.0f} ms |")
    print(f"| A refit | {np.median(fits):.2f} s | {max(fits):.2f} s |")
    print(f"| From `M` to the map of 120,000 points | {roaming:.1f} s | |")
    print(f"| To the first question, on a second start | {starts[1]:.1f} s | |")
    print(f"| The same on the first, which stores {stored / 1e9:.1f} GB | {starts[0]:.0f} s | |")
    shutil.rmtree(folder / ".ucrg")
