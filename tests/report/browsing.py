"""Reads a page that the `visit` fixture has opened."""

import importlib


def playwright_api():
    """Imported late, since the fast tests are run without it."""
    return importlib.import_module("playwright.sync_api")


def expect(actual):
    return playwright_api().expect(actual)


def traces(page, plot="chart"):
    data = page.locator(f"#{plot}").evaluate("plot => plot.data.map(({name, x, y, z}) => ({name, x, y, z}))")
    return {trace["name"] or number: trace for number, trace in enumerate(data)}
