"""Getting about in the HTML report: history, search, filters, ranks and long runs."""

import numpy as np
import pytest
import rig
from browsing import expect, traces
from synthetic import SyntheticRun
from tiny_solver import FLUX, UPDATE, write_solver


def search(page, text):
    page.fill("#search", text)
    page.keyboard.press("Enter")


def go_back(page):
    page.evaluate("history.back()")


def test_back_returns_to_the_previous_launch(visit, report):
    page = visit(report)
    selected = page.locator("#selected")
    for launch in (26, 30):
        page.locator("#ops .row", has=page.get_by_text(str(launch), exact=True)).click()
        expect(selected).to_contain_text(f"launch {launch}:")
    page.locator(".writers a", has_text="launch 29").first.click()
    expect(selected).to_contain_text("launch 29:")
    for launch in (30, 26, 23):
        go_back(page)
        expect(selected).to_contain_text(f"launch {launch}:")
        expect(page.locator("#ops [aria-selected=true]")).to_contain_text(str(launch))


def test_a_scroll_during_a_click_does_not_lose_it(visit, report):
    page = visit(report)
    page.locator("#ops .row", has=page.get_by_text("26", exact=True)).hover()
    page.mouse.down()
    page.locator("#ops").dispatch_event("scroll")
    page.mouse.up()
    expect(page.locator("#selected")).to_contain_text("launch 26:")


def test_a_key_that_is_held_down_makes_one_entry_in_the_history(visit, report):
    page = visit(report)
    for _ in range(6):
        page.keyboard.down("n")
    page.keyboard.up("n")
    expect(page.locator("#selected")).to_contain_text("launch 29:")
    go_back(page)
    expect(page.locator("#selected")).to_contain_text("launch 23:")


def test_a_filter_that_hides_the_selection_keeps_its_place(visit, report):
    page = visit(report)
    for key, launch in {"n": 31, "p": 29, "ArrowDown": 31, "ArrowUp": 29}.items():
        search(page, "30")
        page.fill("#search", "flux")
        page.select_option("#filter", "victim")
        page.focus("#ops")
        page.keyboard.press(key)
        expect(page.locator("#selected")).to_have_text(f"launch {launch}: {FLUX}")
        expect(page.locator("#filter")).to_have_value("victim")


def test_an_address_of_no_op_says_so(visit, report):
    page = visit(report)
    page.evaluate("location.hash = 'p0-b9999'")
    expect(page.locator("#selected")).to_have_text("No such op")
    page.evaluate("location.hash = 'p0-b-launch8'")
    expect(page.locator("#selected")).to_have_text(f"launch 8: {UPDATE}")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """B lacks rank 3, and its rank 2 has the fault. In ranks 0 and 1 the kernels have other code."""
    folder = tmp_path_factory.mktemp("ranks")
    for name, count in {"a": 4, "b": 3}.items():
        (folder / name).mkdir()
        for rank in range(count):
            path, fault = folder / name / f"rank{rank}.hiptrace", 2 if (name, rank) == ("b", 2) else None
            write_solver(path, fault=fault, rank=rank, capture="digests", fill="zero")
            if name == "b" and rank < 2:
                rig.edit(path, "UPDATE sites SET shared = 64 WHERE kernel IS NOT NULL")
    rig.run_hiptrace("diff", "a", "b", "--html", "page.html", cwd=folder, status=1)
    return folder / "page.html"


def test_the_chosen_rank_survives_a_reload(visit, ranks):
    page = visit(ranks)
    detail = page.locator("#detail")
    expect(detail).to_contain_text("hiptrace show b 23 --process 2")
    page.keyboard.press("n")
    page.select_option("#process", index=0)
    expect(detail).to_contain_text("--process 0")
    page.reload()
    page.wait_for_selector("html[data-ready]")
    expect(detail).to_contain_text("--process 0")
    expect(page.locator("#process")).to_have_value("rank 0: same")
    assert "origin" not in traces(page)
    go_back(page)
    expect(detail).to_contain_text("hiptrace show b 24 --process 2")


def test_every_rank_is_listed_and_named(visit, ranks):
    page = visit(ranks)
    labels = ["rank 0: same", "rank 1: same", "rank 2: origin", "rank 3: only in A"]
    expect(page.locator("#process option")).to_have_text(labels)
    notes = page.locator("#verdict dd", has_text="the first to differ in context")
    expect(notes).to_contain_text(["on rank 0", "on rank 1"])
    notes.last.locator("a").click()
    expect(page.locator("#detail")).to_contain_text("hiptrace show b 1 --process 1")
    page.select_option("#process", index=3)
    search(page, "5")
    expect(page.locator("#selected")).to_have_text(f"launch 5 of A: {FLUX}")
    expect(page.locator("#detail")).to_contain_text("hiptrace show a 5 --process 3")
    assert traces(page).keys() == {"not judged"}


def write_long_report(folder, launches):
    for name, fault in {"a": 1, "b": 2}.items():
        with SyntheticRun(folder / f"{name}.hiptrace") as run:
            x = run.upload(np.ones(64, np.float32))
            with run.launch("first(float*)", x):
                x.values[:] += fault
            with run.launch("double(float*)", x):
                x.values[:] *= 2
        repeat_op(run.path, run.ops, launches - 2)
    rig.run_hiptrace("diff", "a", "b", "--html", "page.html", cwd=folder, status=1)
    return folder / "page.html"


def repeat_op(path, number, times):
    steps = f"WITH RECURSIVE steps(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM steps WHERE i < {times})"
    ops = "number + i, site, launch + i, occurrence + i, status, gaps, start, duration, args, detail, marker"
    ops += ", invocation"
    operands = "op + i, position, path, role, allocation, offset, size, parent, held_at, before, after"
    operands += ", outside, view"
    for table, key, columns in (("ops", "number", ops), ("operands", "op", operands)):
        source = f"(SELECT * FROM {table} WHERE {key} = {number} LIMIT 1), steps"
        rig.edit(path, f"{steps} INSERT INTO {table} SELECT process, {columns} FROM {source}")


@pytest.fixture(scope="module")
def long_report(tmp_path_factory):
    return write_long_report(tmp_path_factory.mktemp("long"), 100_000)


@pytest.fixture(scope="module")
def huge_report(tmp_path_factory):
    return write_long_report(tmp_path_factory.mktemp("huge"), 1_000_000)


def test_a_launch_is_found_by_its_number_as_a_verdict_gives_it(visit, long_report):
    page = visit(long_report)
    for text, launch in {"61,234": "61,234", "launch 215": "215", "op 72": "70"}.items():
        search(page, text)
        expect(page.locator("#selected")).to_have_text(f"launch {launch}: double(float*)")
        expect(page.locator("#sources a")).to_have_text("launch 1: first(float*)")


def test_a_million_launches_are_summarised(visit, huge_report):
    assert huge_report.stat().st_size < 10 << 20
    page = visit(huge_report)
    expect(page.locator("#summarised")).to_contain_text("Summarised from 1,000,001 ops")
    victims = traces(page)["inherited from a fault"]
    assert max(victims["x"]) > 990_000
    assert victims["y"][-1] == pytest.approx(1 / 3, rel=0.01)
    search(page, "launch 612,345")
    expect(page.locator("#selected")).to_have_text("launch 612,345 was left out")
    expect(page.locator("#detail")).to_contain_text("hiptrace show b 612345")
    page.evaluate("location.hash = 'p0-b700001'")
    expect(page.locator("#selected")).to_have_text("op 700,001 was left out")


def test_the_panel_comes_into_view(visit, report):
    page = visit(report)
    page.set_viewport_size({"width": 1440, "height": 700})
    in_view = "() => { const {top} = detail.getBoundingClientRect(); return top >= 0 && top < 400; }"

    def click_the_chart():
        box = page.locator("#chart .point").last.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(page.locator("#chart .hovertext")).to_be_visible()
        page.mouse.down()
        page.mouse.up()

    link = page.locator("#verdict h1 a")
    for action in (link.click, link.click, click_the_chart):
        page.evaluate("scrollTo(0, 0)")
        assert not page.evaluate(in_view)
        action()
        expect(page.locator("#selected")).to_be_in_viewport()
        expect(page.locator("#verdict h1")).not_to_be_in_viewport()
        assert page.evaluate(in_view)
    page.goto("about:blank")
    page.goto(f"{report.as_uri()}#p0-b-launch30")
    page.wait_for_selector("html[data-ready]")
    assert page.evaluate(in_view)
