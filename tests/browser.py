"""One headless Chromium for all tests. GRAPHBUILDER_SCREENSHOTS names a folder for pictures of what they see."""

import contextlib
import os
import shutil
import threading
from pathlib import Path

from graphbuilder_ops.jobs.exploring.server import PageServer
from tests.support import missing

DESKTOP, PHONE = {"width": 1360, "height": 860}, {"width": 390, "height": 800}
_FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


@contextlib.contextmanager
def chromium():
    """Playwright runs an event loop in this thread until it is stopped, so it must not outlive these tests."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or missing("browser tests need `chromium` on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[f"--{flag}" for flag in _FLAGS.split()])


@contextlib.contextmanager
def serving(graph):
    with PageServer(graph.root.uri) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def opened(browser, url, viewport=DESKTOP, **options):
    """The page must raise no error, break no policy, show no dialog, and ask no other server for anything."""
    with browser.new_context(viewport=viewport, **options) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        own = url.partition("?")[0]
        page.on("request", lambda request: request.url.startswith((own, "data:")) or faults.append(request.url))
        page.goto(url)
        yield page
        assert not faults


def is_as_narrow_as_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def photograph(page, name, whole=False):
    if folder := os.environ.get("GRAPHBUILDER_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=whole)
