"""The HTML report, driven in headless browsers."""

import numpy as np
import pytest
import rig
from browsing import expect, traces
from synthetic import SyntheticRun
from tiny_model import write_attention, write_layers, write_model
from tiny_solver import FLUX, NASTY, UPDATE, write_solver


def test_it_opens_on_the_origin(visit, report):
    page = visit(report)
    expect(page.locator("h1")).to_contain_text("DIVERGED at launch 23")
    expect(page.locator("#context .differs", has_text="HIP_VISIBLE_DEVICES")).to_contain_text("not set")
    expect(page.locator("#selected")).to_have_text(f"launch 23: {FLUX}")
    expect(page.locator("#detail")).to_contain_text("int32 = 12")


def test_ops_go_by_module_and_operator(visit, hiptrace, tmp_path):
    runs = [write_model(tmp_path / f"{n}.hiptrace", n, layer_name=f"{NASTY[:60]}layers") for n in (1, 2)]
    hiptrace("diff", *runs, "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("#selected")).to_have_text(f"launch 4: {NASTY[:60]}layers.2.mlp: aten::mul")
    for text in (
        "vectorized_elementwise_kernel",
        "out float32[2, 3, 4]",
        "output (declared by the operator)",
    ):
        expect(page.locator("#detail")).to_contain_text(text)
    page.fill("#search", "layers.20")
    expect(page.locator("#count")).to_have_text("2 of 9 listed")
    assert page.evaluate("window.hacked") is None


def test_the_chart_shows_the_jump(visit, report):
    page = visit(report)
    chart = traces(page)
    assert chart["equal"]["x"][:2] == [0.5, 22.5]
    assert (chart["origin"]["x"], chart["victim"]["x"][0]) == ([23], 24)
    assert chart["origin"]["y"][0] == pytest.approx(1 / 3, rel=0.01)
    assert chart["tolerance 1.3e-6"]["y"] == [1.3e-6] * 2
    point = (
        page.locator("#chart .trace").nth(list(chart).index("victim")).locator(".point").first.bounding_box()
    )
    page.mouse.click(point["x"] + point["width"] / 2, point["y"] + point["height"] / 2, delay=100)
    expect(page.locator("#selected")).to_contain_text("launch 24")


def test_keyboard_search_and_writers(visit, report):
    page = visit(report)
    selected = page.locator("#selected")
    page.keyboard.press("n")
    expect(selected).to_have_text(f"launch 24: {UPDATE}")
    page.locator(".writers a", has_text="launch 23").first.press("Enter")
    expect(selected).to_contain_text("launch 23")
    page.keyboard.press("/")
    page.keyboard.type("probe")
    page.keyboard.press("Enter")
    expect(page.locator("#ops .row")).to_have_count(1)
    expect(page.locator("#detail")).to_contain_text("Only run B has this op")
    page.fill("#search", "update")
    for key in ("Enter", "End", "ArrowUp"):
        page.keyboard.press(key)
    expect(selected).to_have_text(f"launch 38: {UPDATE}")


def test_light_and_dark(visit, report):
    page = visit(report, color_scheme="dark")
    paper = page.locator("#chart svg").first
    expect(paper).to_have_css("background-color", "rgb(24, 28, 37)")
    page.locator("#theme").press("Enter")
    expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")


def test_names_stay_text(visit, hiptrace, tmp_path):
    for name, fault in {"a": None, "b": 2}.items():
        write_solver(tmp_path / f"{name}.hiptrace", fault=fault, flux="<script>x</script>", problems=[NASTY])
        rig.edit(tmp_path / f"{name}.hiptrace", "UPDATE ops SET marker = ?", NASTY)
        rig.edit(tmp_path / f"{name}.hiptrace", "UPDATE kernels SET name = ? WHERE name = ?", NASTY, UPDATE)
    hiptrace("diff", "a", "b", "--html", "page.html", status=1)
    assert "<img" not in (tmp_path / "page.html").read_text()
    page = visit(tmp_path / "page.html")
    expect(page.locator("h1")).to_contain_text("<script>x</script>")
    page.keyboard.press("n")
    expect(page.locator("#detail p.code")).to_have_text(NASTY)
    assert page.evaluate(
        "[window.hacked, document.querySelectorAll('img, a:not([href^=\"#\"])').length]"
    ) == [None, 0]


def test_check_shows_where_the_nan_is(visit, hiptrace, tmp_path):
    write_solver(tmp_path / "run.hiptrace", fault=np.nan)
    hiptrace("check", "run", "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("h1")).to_contain_text("FAILED at launch 23")
    assert traces(page)["failed"]["x"] == [23]


def test_a_window_does_not_claim_that_its_inputs_were_never_written(visit, hiptrace, tmp_path):
    write_solver(tmp_path / "run.hiptrace", fault=np.nan, first_launch=23)
    hiptrace("check", "run", "--html", "page.html", status=1)
    expect(visit(tmp_path / "page.html").locator(".writers")).to_contain_text("an op that was not captured")


def test_ranks_open_on_the_one_at_fault(visit, hiptrace, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        for rank in range(2):
            fault = 2 if (name, rank) == ("b", 1) else None
            write_solver(
                tmp_path / name / f"rank{rank}.hiptrace",
                fault=fault,
                rank=rank,
                capture="digests",
                fill="zero",
            )
    hiptrace("diff", "a", "b", "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("#detail")).to_contain_text("hiptrace show b 23 --process 1")
    page.select_option("#process", index=0)
    expect(page.locator("#detail")).to_contain_text("--process 0")
    assert "origin" not in traces(page)


def test_rounding_only_opens_where_it_began(visit, hiptrace, tmp_path):
    runs = [write_layers(tmp_path / f"{rebuilt}.hiptrace", rebuilt=rebuilt) for rebuilt in (False, True)]
    hiptrace("diff", *runs, "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("h1 .verdict")).to_have_text("ROUNDING ONLY")
    expect(page.locator("#selected")).to_contain_text("launch 1:")
    expect(page.locator("#detail")).to_contain_text("its own rounding explains its error")


def test_the_ops_of_a_step_are_not_missing(visit, hiptrace, tmp_path):
    runs = [write_attention(tmp_path / f"{fused}.hiptrace", fused=fused, fault=2) for fused in (True, False)]
    hiptrace("diff", *runs, "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("#detail")).to_contain_text("B runs 4 other operators")
    expect(page.locator("#ops")).to_contain_text("step")
    assert not {"missing", "extra"} & traces(page).keys()


def test_runs_with_nothing_in_them(visit, hiptrace, tmp_path):
    SyntheticRun(tmp_path / "run.hiptrace").close()
    for words in (["diff", "run", "run"], ["check", "run"]):
        hiptrace(*words, "--html", "page.html", status=3)
        expect(visit(tmp_path / "page.html").locator("h1")).to_contain_text("INCONCLUSIVE")


def test_a_page_replaces_no_other_kind_of_file(hiptrace, tmp_path):
    write_solver(tmp_path / "run.hiptrace")
    assert "not a report" in hiptrace("diff", "run", "run", "--html", "run.hiptrace", status=2).stderr
    hiptrace("show", "run", status=0)


def test_a_million_launches_are_summarised(visit, hiptrace, tmp_path):
    for name, fault in {"a": 1, "b": 2}.items():
        with SyntheticRun(tmp_path / f"{name}.hiptrace") as run:
            x = run.upload(np.ones(64, np.float32))
            with run.launch("first(float*)", x):
                x.values[:] += fault
            with run.launch("double(float*)", x):
                x.values[:] *= 2
        repeated = run.ops
        repeat_op(run.path, repeated, 999_998)
    hiptrace("diff", "a", "b", "--html", "page.html", status=1)
    assert (tmp_path / "page.html").stat().st_size < 10 << 20
    page = visit(tmp_path / "page.html")
    expect(page.locator("#summarised")).to_contain_text("Summarised from 1,000,001 ops")
    victims = traces(page)["victim"]
    assert max(victims["x"]) > 990_000
    assert victims["y"][-1] == pytest.approx(1 / 3, rel=0.01)


def repeat_op(path, number, times):
    steps = f"WITH RECURSIVE steps(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM steps WHERE i < {times})"
    ops = "number + i, site, launch + i, occurrence + i, status, gaps, start, duration, args, detail, marker"
    ops += ", invocation"
    operands = "op + i, position, path, role, allocation, offset, size, parent, held_at, before, after"
    operands += ", outside, view"
    for table, key, columns in (("ops", "number", ops), ("operands", "op", operands)):
        source = f"(SELECT * FROM {table} WHERE {key} = {number} LIMIT 1), steps"
        rig.edit(path, f"{steps} INSERT INTO {table} SELECT process, {columns} FROM {source}")
