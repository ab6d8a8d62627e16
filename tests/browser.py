"""A real browser for tests and benchmarks. Import the `browser` fixture into a test module to use it."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest

TIMEOUT_MS = 120_000
LOOPBACK = ("127.0.0.1", "localhost")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, " + ", ".join(f"EXCLUDE {host}" for host in LOOPBACK),
]


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextmanager
def chromium():
    """It can reach files and this machine's loopback address, and nothing else."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=find_chromium(), args=[*OFFLINE, "--disable-gpu"])
        try:
            yield launched
        finally:
            launched.close()


@pytest.fixture(scope="module")
def browser():
    # Not for the session: Playwright keeps an event loop running, which would break later tests' asyncio.run.
    if find_chromium() is None:
        pytest.skip("there is no chromium on PATH")
    with chromium() as launched:
        yield launched


@dataclass
class Watched:
    page: object
    errors: list = field(default_factory=list)
    """Uncaught exceptions and the console's errors, among them files that failed to load."""
    outside: list = field(default_factory=list)
    """Addresses beyond this machine that the page asked for. None is reached."""


@contextmanager
def watched_page(browser, **context_options):
    with browser.new_context(**context_options) as context:
        context.set_default_timeout(TIMEOUT_MS)
        watched = Watched(context.new_page())

        def on_request(request):
            if urlsplit(request.url).hostname not in (None, *LOOPBACK):
                watched.outside.append(request.url)

        context.on("request", on_request)
        watched.page.on("pageerror", lambda error: watched.errors.append(str(error)))
        watched.page.on("console", lambda line: line.type == "error" and watched.errors.append(line.text))
        yield watched
