"""Fixtures for the tests of the HTML report."""

import shutil

import pytest
import rig
from browsing import playwright_api
from tiny_solver import write_solver

# Playwright turns off telemetry and updates. These stop what would still try the network.
CHROMIUM = {"args": ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]}
FIREFOX = {
    "channel": "moz-firefox",  # A stock Firefox, driven over WebDriver BiDi.
    "firefox_user_prefs": {
        "network.dns.disabled": True,
        "network.trr.mode": 5,
        "dom.push.connection.enabled": False,
    },
}
BROWSERS = {
    "chromium": (["chromium", "chromium-browser"], CHROMIUM),
    "firefox": (["firefox-esr", "firefox"], FIREFOX),
}


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    commands, options = BROWSERS[request.param]
    path = next(filter(None, map(shutil.which, commands)), None)
    if path is None:
        pytest.skip(f"{request.param} is not on PATH")
    with playwright_api().sync_playwright() as playwright:
        yield playwright[request.param].launch(executable_path=path, **options)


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
        if media and browser.browser_type.name == "firefox":
            pytest.skip("Firefox cannot emulate media")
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
