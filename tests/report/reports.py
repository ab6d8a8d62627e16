"""Making a report, and looking at it."""

import contextlib
import json

from click.testing import CliRunner

from wildnav_data.cli.main import commands

MARKUP = "</script><img src=x onerror=alert(1)><b>'\"&amp;\u2028東京"
TABS = ["overview", "episodes", "labels", "videos", "dropped", "evaluation", "tail"]
DRAWN = "latest.visit === history.state && document.querySelector('main').ariaBusy === 'false'"


def report(*arguments, status=0):
    """In this process, which saves importing everything again."""
    result = CliRunner().invoke(commands, ["report", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def data_file(folder, name):
    return json.loads(f"[{(folder / f'data/{name}.js').read_text('utf-8').removeprefix('receive(')[:-3]}]")[1]


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def opened(window, folder, width_px=1280, color_scheme="light"):
    """Fails on any error in the console, and on any request beyond the folder."""
    page, asked = window.page, []
    page.goto("about:blank")
    page.set_viewport_size({"width": width_px, "height": 720})
    page.emulate_media(color_scheme=color_scheme)
    window.errors.clear()

    def on_request(request):
        asked.append(request.url)

    page.on("request", on_request)
    page.goto((folder / "index.html").as_uri())
    yield drawn(page)
    page.remove_listener("request", on_request)
    assert window.errors == []
    assert [url for url in asked if not url.startswith((folder.as_uri(), "data:"))] == []


def drawn(page):
    # Not wait_for_function, which needs eval, and the page forbids that.
    page.evaluate(f"async () => {{ while (!({DRAWN})) await new Promise((done) => setTimeout(done, 10)); }}")
    return page


def go(page, address):
    """Returns the view's text, once all its images have loaded."""
    page.evaluate("(address) => { location.hash = `#/${address}`; }", address)
    drawn(page).evaluate(
        "Promise.all([...document.images].map((image) => (image.loading = 'eager') && image.decode()))"
    )
    text = page.inner_text("main")
    for fault in ("undefined", "NaN", "[object", "Infinity", "This cannot be shown", "null"):
        assert fault not in text, text
    return text
