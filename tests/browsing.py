"""Pages in a real Chromium."""

from contextlib import contextmanager
from pathlib import Path

_PICTURE = """async (canvas) => {
  await new Promise(requestAnimationFrame);
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const drawn = new Uint32Array(data.buffer).filter((pixel) => pixel !== 0xffffffff).length;
  return { drawn, image: canvas.toDataURL() };
}"""


@contextmanager
def opened(browser, where, width=1200, height=900, **options):
    """A file or an address. On leaving, it must have asked no one else, and raised no error."""
    address = where.as_uri() if isinstance(where, Path) else where
    page, events = browser.new_page(viewport={"width": width, "height": height}, **options), []
    own = "data:", "blob:", address if isinstance(where, Path) else "http://127.0.0.1:"
    page.on("request", lambda request: request.url.startswith(own) or events.append(request.url))
    page.on("console", lambda message: _is_fault(message) and events.append(message.text))
    page.on("pageerror", lambda error: events.append(error))
    page.on("dialog", lambda dialog: events.append("a script in a name ran") or dialog.dismiss())
    page.goto(address)
    yield page
    page.close()
    assert not events


def _is_fault(message):
    """Some tests make the server fail."""
    return message.type == "error" and not message.text.startswith("Failed to load resource")


def picture(page, number=0):
    return page.locator("canvas").nth(number).evaluate(_PICTURE)
