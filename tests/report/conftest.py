"""Fixtures for the tests of the HTML report."""

import shutil

import pytest
import rig
from browsing import playwright_api
from tiny_solver import write_solver

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    with playwright_api().sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page offline, and fails on any error in it or any request from it."""
    context = browser.new_context(offline=True, viewport={"width": 1400, "height": 1000})
    page, trouble = context.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error.stack))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url)
    )

    def open_page(path, **media):
        page.emulate_media(**media)
        page.goto(path.as_uri())
        page.wait_for_selector("html[data-ready]")
        return page

    yield open_page
    context.close()
    assert trouble == []


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_solver(folder / "a.hiptrace")
    write_solver(folder / "b.hiptrace", fault=1.5, extra=True)
    rig.run_hiptrace("diff", "a", "b", "--html", "page.html", cwd=folder, status=1)
    return folder / "page.html"
