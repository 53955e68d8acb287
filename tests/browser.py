"""Headless Chromium, for tests of the pages that the product writes."""

import shutil
from contextlib import contextmanager

import pytest

LAPTOP, PHONE = 1280, 390
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    """The browser on PATH. Without one, the test is skipped."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("there is no chromium on PATH")
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-gpu"])


@contextmanager
def visit(browser, path, width=LAPTOP, theme="light"):
    """Open a file, offline. Fails if the page asks for anything but a file, opens a dialog or logs an error."""
    problems = []
    with browser.new_context(
        viewport={"width": width, "height": 850}, offline=True, color_scheme=theme
    ) as context:
        page = context.new_page()
        page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or problems.append(sent.url))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.goto(path.resolve().as_uri())
        yield page
    assert not problems, problems


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
