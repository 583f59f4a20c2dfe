"""The HTML report, driven in headless browsers."""

import re

import numpy as np
import pytest
import rig
from browsing import expect, traces
from synthetic import SyntheticRun
from tiny_model import write_attention, write_layers, write_model
from tiny_solver import FLUX, NASTY, UPDATE, write_solver

from hiptrace.model.ops import Frame
from hiptrace.report.wording.differences import error_text


def test_it_opens_on_the_origin(visit, report):
    page = visit(report)
    expect(page.locator("h1")).to_contain_text("DIVERGED at launch 23")
    expect(page.locator("#certainty")).to_have_text("confirmed")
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
    expect(page.locator("#count")).to_have_text("2 of 9 ops")
    assert page.evaluate("window.hacked") is None


def test_the_chart_shows_the_jump(visit, report):
    page = visit(report)
    chart = traces(page)
    assert chart["equal"]["x"][:2] == [0.5, 22.5]
    assert (chart["origin"]["x"], chart["inherited from a fault"]["x"][0]) == ([23], 24)
    whole = re.search(r"is ([\d.]+)% off", page.locator("#verdict").inner_text())[1]
    assert f"{100 * chart['origin']['y'][0]:.2g}" == whole
    expect(page.locator("#ops [aria-selected=true] .error")).to_have_text(f"{whole}%")
    victims = page.locator("#chart .trace").nth(list(chart).index("inherited from a fault"))
    point = victims.locator(".point").first.bounding_box()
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


def test_rounding_only_opens_where_it_began(visit, hiptrace, tmp_path):
    runs = [write_layers(tmp_path / f"{rebuilt}.hiptrace", rebuilt=rebuilt) for rebuilt in (False, True)]
    hiptrace("diff", *runs, "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("h1 .verdict")).to_have_text("ROUNDING ONLY")
    expect(page.locator("#selected")).to_contain_text("launch 1:")
    expect(page.locator("#detail")).to_contain_text("Its own rounding explains its error")


def test_a_step_unfolds_into_its_ops(visit, hiptrace, tmp_path):
    runs = [write_attention(tmp_path / f"{fused}.hiptrace", fused=fused, fault=2) for fused in (True, False)]
    hiptrace("diff", *runs, "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("#detail")).to_contain_text("B runs 4 other operators")
    assert not {"missing", "extra"} & traces(page).keys()
    step, members = page.locator("#ops [aria-selected=true]"), page.locator("#ops .row", has_text="in step")
    expect(step).to_contain_text("a step of 4 launches")
    expect(members).to_have_count(0)
    step.locator(".twist").click()
    expect(members).to_contain_text(
        ["attention_kernel → aten::bmm", "aten::mul", "aten::softmax", "aten::matmul"]
    )
    members.nth(1).click()
    expect(page.locator("#selected")).to_have_text("launch 2: model.attention: aten::mul")
    page.locator("#detail a", has_text="a step of 4 launches").click()
    expect(page.locator("#selected")).to_contain_text("launch 4")


def test_ops_that_the_diff_passed_over_are_not_judged(visit, hiptrace, tmp_path):
    tuner = [Frame("/lib/xla_plugin.so", 64, "xla::Autotuner::Run()", None, None)]
    with SyntheticRun(tmp_path / "run.hiptrace") as run:
        x, trial = (run.upload(np.ones(64, np.float32)) for _ in range(2))
        for target, stack in ((x, None), (trial, tuner), (x, None)):
            with run.launch("add(float*)", target, stack=stack):
                target.values[:] += 1
    hiptrace("diff", "run", "run", "--html", "page.html", status=0)
    badges = visit(tmp_path / "page.html").locator("#ops .badge")
    expect(badges).to_have_text([*["same"] * 3, "not judged", "not judged", "same"])


def test_runs_with_nothing_in_them(visit, hiptrace, tmp_path):
    SyntheticRun(tmp_path / "run.hiptrace").close()
    for words in (["diff", "run", "run"], ["check", "run"]):
        hiptrace(*words, "--html", "page.html", status=3)
        expect(visit(tmp_path / "page.html").locator("h1")).to_contain_text("INCONCLUSIVE")


def test_a_page_replaces_no_other_kind_of_file(hiptrace, tmp_path):
    write_solver(tmp_path / "run.hiptrace")
    assert "not a report" in hiptrace("diff", "run", "run", "--html", "run.hiptrace", status=2).stderr
    hiptrace("show", "run", status=0)


def test_the_chart_tells_inherited_error_from_an_op_s_own(visit, hiptrace, tmp_path):
    a = write_layers(tmp_path / "a.hiptrace")
    b = write_layers(tmp_path / "b.hiptrace", rebuilt=True, fault=1.07)
    allowance = hiptrace("diff", a, b, "--explain", "9", "--json", status=1).json["explained"]["allowance"]
    hiptrace("diff", a, b, "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    chart = traces(page)
    assert chart["own rounding"]["x"] == [1]
    assert chart["inherited rounding"]["x"] == [*range(2, 9)]
    assert chart["inherited from a fault"]["x"] == [10, 11, 12, 12.5]
    stem = chart["added to its inputs' error"]["y"][:2]
    assert stem == pytest.approx([allowance["inherited"], 0.07 / 1.07], rel=0.01)
    expect(page.locator("#certainty")).to_have_text("likely")
    cells = page.locator("#measures tbody tr").first.locator("td")
    expect(cells).to_have_text([*(error_text(allowance[key]) for key in ("inherited", "whole")), "6.5%"])


def test_an_error_that_does_not_count_is_not_an_op_s_own(visit, hiptrace, report, tmp_path):
    runs = [report.with_name(f"{name}.hiptrace") for name in "ab"]
    hiptrace("diff", *runs, "--ignore", "flux", "--html", "page.html")
    page = visit(tmp_path / "page.html")
    assert traces(page)["set aside"]["x"][0] == 23
    page.select_option("#view", "by kernel")
    expect(page.locator("#ops .group", has_text="flux").locator(".error, .gauge")).to_have_text(["", ""])


def test_each_victim_links_to_its_own_origin(visit, hiptrace, tmp_path):
    for name, factor in {"a": 1, "b": 2}.items():
        with SyntheticRun(tmp_path / f"{name}.hiptrace") as run:
            arrays = {side: run.upload(np.ones(64, np.float32)) for side in ("left", "right")}
            for job, gain in (("spoil", 3 * factor), ("use", 5)):
                for side, x in arrays.items():
                    with run.launch(f"{job}_{side}(float*)", x):
                        x.values[:] *= gain
    hiptrace("diff", "a", "b", "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    for side in ("right", "left"):
        page.locator("#ops .row", has_text=f"use_{side}").click()
        page.locator("#sources a").click()
        expect(page.locator("#selected")).to_contain_text(f"spoil_{side}")


def test_a_launch_number_says_whose_it_is(visit, hiptrace, tmp_path):
    """B lacks launch 2, so its launch 3 is A's 4."""
    for name in "ab":
        with SyntheticRun(tmp_path / f"{name}.hiptrace") as run:
            x, y, z = (run.upload(np.ones(64, np.float32)) for _ in range(3))
            jobs = [("first", z, z), ("lost", x, x), ("reader", y, x), ("last", z, z)]
            for kernel, out, given in (job for job in jobs if (name, job[0]) != ("b", "lost")):
                with run.launch(f"{kernel}(float*, float const*)", out, given):
                    out.values[:] = given.values + 1
            run.download(y)
    verdict = hiptrace("diff", "a", "b", "--html", "page.html", status=1).stdout
    assert "first mattered to launch 3 (reader) of A" in verdict
    page = visit(tmp_path / "page.html")
    expect(page.locator("#selected")).to_contain_text("launch 2 of A: lost")
    page.locator("#verdict dd", has_text="first mattered").locator("a").click()
    expect(page.locator("#selected")).to_contain_text("launch 2: reader")
    expect(page.locator("#detail")).to_contain_text("Its partner is launch 3 of A")
    page.locator("h1 a").click()
    expect(page.locator("#selected")).to_contain_text("launch 2 of A: lost")


@pytest.mark.parametrize("command", [["check", "b"], ["diff", "a", "b"]], ids=["check", "diff"])
def test_a_race_shows_both_of_its_ops(visit, hiptrace, tmp_path, command):
    for name in "ab":
        with SyntheticRun(tmp_path / f"{name}.hiptrace") as run:
            x, y = (run.upload(np.ones(64, np.float32)) for _ in range(2))
            with run.launch("produce(float*)", x, stream=1):
                x.values[:] = 2
            if name == "a":
                run.sync()
            with run.launch("consume(float*, float const*)", y, x, stream=2):
                y.values[:] = x.values
            run.sync()
    hiptrace(*command, "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    assert traces(page)["race"]["x"] == [1, 2]
    expect(page.locator("#selected")).to_contain_text("produce")
    page.locator("#detail p", has_text="Then:").locator("a").click()
    expect(page.locator("#selected")).to_contain_text("consume")
    expect(page.locator("#detail")).to_contain_text("make stream 2 wait for stream 1")
