"""The report's tree of ops, mostly on recordings from a real GPU."""

import re

import numpy as np
import pytest
import rig
from browsing import expect, traces
from gpu_recordings import unpacked
from synthetic import SyntheticRun
from tiny_model import BLAS, PYTHON, write_model

from hiptrace.model.scopes import Phase, Scope
from hiptrace.model.tensors import Use


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("recordings"))


def line(page, label):
    return page.locator("#ops .row", has=page.locator(".name", has_text=re.compile(f"^{re.escape(label)}")))


def outline(page):
    """Each line's label, indented by its depth."""
    label = "' '.repeat(row.ariaLevel - 1) + row.querySelector('.name').childNodes[1].data"
    return page.locator("#ops .row").evaluate_all(f"rows => rows.map(row => {label})")


def test_a_model_is_a_tree_that_opens_on_the_module_at_fault(visit, hiptrace, recordings, tmp_path):
    runs = [recordings / f"triton_norm-{variant}-digests.hiptrace" for variant in ("good", "bad")]
    first = hiptrace("diff", *runs, "--json", "--html", "page.html", status=1).json["first"]
    page = visit(tmp_path / "page.html")
    layer, module = re.fullmatch(r"model\.(layers\.(?:\d+))\.(\w+)", first["module"]).groups()
    error = page.locator("#measures td").last.inner_text()
    assert f"is about {error} off" in page.locator("#verdict").inner_text()
    expect(page.locator("#ops [aria-selected=true]")).to_contain_text(module)
    for label in ("model", layer):
        expect(line(page, label)).to_have_attribute("aria-expanded", "true")
        expect(line(page, label).locator(".gauge")).to_have_text(error)
    expect(line(page, "layers.0").locator(".badge")).to_have_text("same")
    expect(line(page, "lm_head").locator(".badge")).to_have_text("victim")
    expect(line(page, "lm_head").locator(".gauge")).to_be_empty()

    page.focus("#ops")
    for key in ("ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    expect(line(page, layer)).to_have_attribute("aria-expanded", "false")
    line(page, "lm_head").click()
    page.locator("#sources a").click()
    expect(page.locator("#selected")).to_contain_text(f"launch {first['launch_b']}: {first['module']}")
    expect(line(page, layer)).to_have_attribute("aria-expanded", "true")


def test_an_overflow_spreads_to_the_logits(visit, hiptrace, recordings, tmp_path):
    hiptrace("check", recordings / "overflow-bad-values.hiptrace", "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("#ops [aria-selected=true] .gauge")).to_have_text("43%")  # 333 of 768.
    expect(line(page, "layers.1").locator(".badge")).to_have_text("passed")
    expect(line(page, "lm_head").locator(".badge")).to_have_text("has NaN")
    assert traces(page)["has NaN"]["x"] == [*range(135, 145), 144.5]


def test_a_program_without_modules_or_ranges_is_listed_in_order(visit, hiptrace, tmp_path):
    runs = [rig.ROOT / f"tests/fixtures/h100_warp_sum{end}.hiptrace" for end in ("", "_bad")]
    hiptrace("diff", *runs, "--html", "page.html", status=0)
    page = visit(tmp_path / "page.html")
    expect(page.locator("#view option")).to_have_text(["in order", "by kernel"])
    assert traces(page)["equal"]["x"] == [0.5, 9.5, None]
    page.locator("#verdict dd", has_text="the first to differ in context").locator("a").click()
    expect(page.locator("#selected")).to_contain_text("launch 2: block_sums")
    expect(page.locator("#detail tr.differs", has_text="arg2")).to_contain_text("= True")


def test_other_programs_go_by_range_and_library_call(visit, hiptrace, tmp_path):
    for name, fault in {"a": 1, "b": 2}.items():
        with SyntheticRun(tmp_path / f"{name}.hiptrace") as run:
            x = run.upload(np.ones(64, np.float32))
            for step in (1, 2):
                with run.launch("halo(float*)", x, marker=f"step {step}"):
                    x.values[:] += 1
                for kernel in ("pack", "multiply"):
                    with run.launch(f"{kernel}(float*)", x, marker=f"step {step}/solve", stack=BLAS + PYTHON):
                        x.values[:] *= 3 * (fault if (step, kernel) == (2, "multiply") else 1)
    hiptrace("diff", "a", "b", "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    inside = [" halo(float*)", " solve › rocblas_sgemm", "  pack(float*)", "  multiply(float*)"]  # noqa: RUF001
    assert outline(page) == ["hipMemcpy", "step 1", "step 2", *inside]
    page.fill("#search", "step 1")
    assert outline(page) == ["step 1", *inside]
    page.fill("#search", "")
    page.select_option("#view", "by kernel")
    expect(line(page, "multiply").first).to_contain_text("2 ops")
    expect(line(page, "pack").locator(".badge")).to_have_text("same")


@pytest.fixture
def model(visit, hiptrace, tmp_path):
    runs = [write_model(tmp_path / f"{n}.hiptrace", n) for n in (1, 2)]
    hiptrace("diff", *runs, "--html", "page.html", status=1)
    return visit(tmp_path / "page.html")


def test_damage_outside_the_modules_stands_below_its_cause(model):
    tops = model.locator("#ops .row[aria-level='1']")
    expect(tops.locator(".name")).to_contain_text(["(before any module)", "model", "(no module)"])
    expect(tops.locator(".badge")).to_have_text(["same", "origin", "victim"])


def test_a_source_line_is_found(model):
    for text, count in {"train.py:88": 6, "train.py:8": 0, "modeling_llama.py:155": 6}.items():
        model.fill("#search", text)
        expect(model.locator("#count")).to_have_text(f"{count} of 9 ops")


def test_the_whole_stack_is_folded(model):
    expect(model.locator("#stack li:visible")).to_have_text(["<module> at train.py:88", "and 4 other frames"])
    model.click("#stack summary")
    expect(model.locator("#stack li", has_text="_call_impl")).to_be_visible()


def test_a_step_has_its_operators_memsets_and_a_map(visit, hiptrace, tmp_path):
    """As cuDNN's attention, which clears a workspace and gives its output another shape."""
    for name, operators in {"a": ["attention"], "b": ["bmm", "matmul"]}.items():
        with SyntheticRun(tmp_path / f"{name}.hiptrace") as run:
            x = run.upload(np.linspace(1, 2, 256, dtype=np.float32))
            shape = {"shape": (8, 32), "strides": (1, 8)} if name == "a" else {"shape": (32, 8)}
            for operator in operators:
                out = run.allocate(256, kind="tensor")
                with run.within(Scope((f"aten::{operator}",), "model.attention", Phase.FORWARD)):
                    if name == "a":
                        run.memset(run.allocate(4, kind="tensor"))
                    with run.launch(operator, out.tensor(**shape, use=Use.OUTPUT), x.tensor(use=Use.INPUT)):
                        out.values[:] = x.values * (9 if name == "a" else 3)
                x = out
            out = run.allocate(256, kind="tensor")
            scope = Scope(("aten::add",), "model.out", Phase.FORWARD)
            with run.within(scope), run.launch("add", out.tensor(use=Use.OUTPUT), x.tensor(use=Use.INPUT)):
                out.values[:] = x.values + 1
            run.download(out)
    hiptrace("diff", "a", "b", "--html", "page.html", status=0)
    page = visit(tmp_path / "page.html")
    expect(page.locator("#filter option")).to_have_text(["all ops", "differences", "own error", "noise"])
    expect(page.locator("#operand-words")).to_contain_text("the map is in memory order")
