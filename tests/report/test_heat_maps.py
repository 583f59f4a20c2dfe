"""An operand's values in the HTML report."""

import numpy as np
from browsing import expect, traces
from tiny_model import write_model
from tiny_solver import write_solver


def test_the_wrong_elements_are_listed_and_counted(visit, report):
    page = visit(report)
    expect(page.locator("#mismatches tbody td:first-child").nth(1)).to_have_text("171")
    assert sum(traces(page, "histogram")[0]["y"]) == 32


def test_the_right_row_width_turns_a_stride_into_a_column(visit, report):
    page = visit(report)
    for width, columns in {64: {43}, 256: {43, 171}}.items():
        page.press("#width", "Control+A")
        page.keyboard.type(str(width))
        cells = traces(page, "heatmap")[2]["z"]
        assert {x for row in cells for x, cell in enumerate(row) if cell is not None} == columns


def test_elements_go_by_their_coordinates(visit, hiptrace, tmp_path):
    runs = [write_model(tmp_path / f"{n}.hiptrace", n) for n in (1, 2)]
    hiptrace("diff", *runs, "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("#mismatches tbody td:first-child")).to_have_text("[1, 2, 0]")


def test_check_lists_the_nans(visit, hiptrace, tmp_path):
    write_solver(tmp_path / "run.hiptrace", fault=np.nan)
    hiptrace("check", "run", "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("#mismatches tbody tr").first).to_contain_text("NaN")
