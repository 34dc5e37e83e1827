"""The labelling page in a real Chromium, against a real server. The tests use this too."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@contextmanager
def served(study, *options):
    """The process of `ucrg label`, and the address that it prints."""
    line = [sys.executable, "-m", "ucrg", "label", study, "--no-open", "--port", "0", *options]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed = (re.search(r"http://\S+", text) for text in server.stdout)
            yield server, next(filter(None, printed))[0]
        finally:
            server.terminate()


def asked(page):
    """Once the page is at rest: the cloud's index and the position in question, or None."""
    place = page.evaluate("""async () => {
      const { body } = document;
      const isBusy = () => body.ariaBusy || !("question" in body.dataset);
      while (isBusy()) await new Promise(requestAnimationFrame);
      return body.dataset.question;
    }""")
    return (json.loads(place)["cloud"], tuple(json.loads(place)["position"])) if place else None
