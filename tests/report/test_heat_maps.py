"""An operand's values in the HTML report."""

import re
import tarfile

import ml_dtypes
import numpy as np
import pytest
from browsing import expect, traces
from gpu_recordings import ARCHIVE
from synthetic import SyntheticRun
from tiny_model import write_model
from tiny_solver import write_solver

from hiptrace.model.scopes import Phase, Scope
from hiptrace.model.tensors import Use

CHANNELS_LAST = (60, 1, 15, 3)  # For the shape (2, 3, 4, 5).
PERCENTAGE = re.compile(r"[\d.]+%")
PAST_DOUBLE_CLICK = 400  # Milliseconds. Plotly takes two presses within 300 for one.


def write_output(path, values, *, strides=None, name="out", **launch):
    """One kernel stores `values`. With `strides`, they are an operator's tensor."""
    with SyntheticRun(path) as run:
        if strides is None:
            out = run.upload(np.zeros(values.size, values.dtype))
            types = {"float32": "float", "float64": "double", "int32": "int", "int64": "long"}
            with run.launch(f"store({types.get(values.dtype.name, 'void')}*)", out, **launch):
                out.values[:] = values.ravel()
        else:
            out = run.upload(np.zeros(1 + np.dot(np.subtract(values.shape, 1), strides), values.dtype))
            tensor = out.tensor(values.shape, strides=strides, use=Use.OUTPUT, name=name)
            with run.within(Scope(("aten::mul",), "model", Phase.FORWARD)), run.launch("store", tensor):
                steps = [stride * values.itemsize for stride in strides]
                np.ndarray(values.shape, values.dtype, out.bytes, 0, steps)[:] = values
        run.download(out)


def spoiled(shape, where, dtype=np.float32):
    good = np.random.default_rng(0).uniform(1, 2, shape).astype(dtype)
    bad = good.copy()
    bad[where] *= 3
    return good, bad


@pytest.fixture
def compare(visit, hiptrace, tmp_path):
    """compare(a, b) opens the page of two runs that stored these arrays. It has the terminal's `verdict`."""

    def open_diff(a, b, *words, in_b=None, **options):
        write_output(tmp_path / "a.hiptrace", a, **options)
        write_output(tmp_path / "b.hiptrace", b, **options | (in_b or {}))
        verdict = hiptrace("diff", "a", "b", *words, "--html", "page.html", status=1).stdout
        page = visit(tmp_path / "page.html")
        page.verdict = verdict
        return page

    return open_diff


def painted(page, layer="beyond"):
    """The row and column of each cell that has a colour."""
    cells = traces(page, "heatmap")[layer]["z"]
    return {(y, x) for y, line in enumerate(cells) for x, cell in enumerate(line) if cell is not None}


def columns(page):
    return {x for _, x in painted(page)}


def table(page):
    return page.locator("#mismatches tbody tr").evaluate_all(
        "lines => lines.map(line => [...line.cells].map(cell => cell.textContent))"
    )


def set_width(page, width):
    page.press("#width", "Control+A")
    page.keyboard.type(str(width))


def spot(page, row, column):
    """Where on the screen the map has that row and column."""
    page.locator("#heatmap").scroll_into_view_if_needed()
    box = page.locator("#heatmap .nsewdrag").bounding_box()
    ranges = page.locator("#heatmap").evaluate("({layout}) => [layout.xaxis.range, layout.yaxis.range]")
    (left, right), (bottom, top) = ranges
    x, y = (column - left) / (right - left), (row - top) / (bottom - top)
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def test_a_stride_is_a_column_and_any_width_can_be_set(visit, report):
    page = visit(report)
    expect(page.locator("#width")).to_have_value("128")
    expect(page.locator("#width-basis")).to_contain_text("repeat")
    assert painted(page) == {(row, 43) for row in range(32)}
    assert [line[0] for line in table(page)[:2]] == ["[43]", "[171]"]
    set_width(page, 256)
    assert columns(page) == {43, 171}
    set_width(page, 127)
    assert columns(page) == set(range(43, 75))


@pytest.mark.parametrize("wrong", [[37], [3, 50, 96, 97, 98]], ids=["one", "several"])
def test_wrong_columns_are_columns_whatever_the_blocks(compare, wrong):
    page = compare(*spoiled((100, 100), np.s_[:, wrong]), grid=(7, 7, 1), block=(16, 16, 1))
    assert painted(page) == {(row, column) for row in range(100) for column in wrong}
    expect(page.locator("#width-basis")).not_to_contain_text("guess")


@pytest.mark.parametrize(
    ("launch", "width", "basis"),
    [
        ({"grid": (7, 4, 1), "block": (16, 16, 1)}, 100, "guessed from the launch's grid"),
        ({}, 128, "a guess"),
    ],
    ids=["grid", "none"],
)
def test_a_guessed_width_says_so(compare, launch, width, basis):
    """Three elements that happen to be evenly spaced are no pattern."""
    page = compare(*spoiled((60, 100), np.s_[20, 37:42:2]), **launch)
    expect(page.locator("#width-basis")).to_have_text(basis)
    assert painted(page) == {divmod(index, width) for index in (2037, 2039, 2041)}


@pytest.mark.parametrize("in_b", [CHANNELS_LAST, (60, 20, 5, 1)], ids=["alike", "contiguous in B"])
def test_a_tensor_is_drawn_by_its_own_indices(compare, in_b):
    a, b = spoiled((2, 3, 4, 5), np.s_[1, 2, :, 3])
    page = compare(a, b, strides=CHANNELS_LAST, in_b={"strides": in_b})
    assert painted(page) == {(20 + height, 3) for height in range(4)}
    assert table(page)[1][:3] == ["[1, 2, 1, 3]", str(a[1, 2, 1, 3]), str(b[1, 2, 1, 3])]
    assert "first at [1, 2, 0, 3]" in page.verdict
    expect(page.locator("#heatmap .ytick text").nth(4)).to_have_text("[1, 1, 0, :]")
    page.select_option("#across", label="axis 1")
    assert painted(page) == {(23 + 5 * height, 2) for height in range(4)}
    set_width(page, 15)
    assert painted(page) == {(4 + height, 11) for height in range(4)}


def test_a_transposed_tensor_leaves_out_its_padding(visit, hiptrace, tmp_path):
    runs = [write_model(tmp_path / f"{n}.hiptrace", n) for n in (1, 2)]
    hiptrace("diff", *runs, "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    assert (painted(page), len(painted(page, "extent"))) == ({(5, 0)}, 24)
    assert table(page) == [["[1, 2, 0]", "1", "2", "+1"]]


def test_a_larger_batch_is_compared_where_both_have_rows(compare):
    a, b = spoiled((6, 8), (1, 5))
    page = compare(a, b[:4], strides=(8, 1))
    assert painted(page) == {(1, 5)}
    expect(page.locator("#operand-words")).to_contain_text("[6, 8] in A and [4, 8] in B")


def test_float64_is_whole_at_1280_pixels(compare):
    a, b = (-1.2345678901234567e-105 * each for each in spoiled((2, 3, 4, 5), np.s_[:, :, 2], np.float64))
    page = compare(a, b, strides=(60, 20, 5, 1))
    page.set_viewport_size({"width": 1280, "height": 800})
    assert [float(text) for text in table(page)[0][1:3]] == [a[0, 0, 2, 0], b[0, 0, 2, 0]]
    assert table(page)[0][3] == f"{b[0, 0, 2, 0] - a[0, 0, 2, 0]:+.2e}"
    assert page.locator("#mismatches").evaluate(
        "table => table.offsetWidth <= table.parentNode.clientWidth"
        " && table.getBoundingClientRect().right <= innerWidth"
    )
    page.evaluate("() => Plotly.Plots.resize('heatmap').then(() => null)")
    page.mouse.move(*spot(page, 22, 4))
    expect(page.locator("#heatmap .hovertext")).to_contain_text(f"A: {a[1, 2, 2, 4]}B: {b[1, 2, 2, 4]}")


def test_an_integer_that_is_off_by_one_has_no_percentage(compare):
    a = np.arange(2**62, 2**62 + 64)
    page = compare(a, a + (np.arange(64) == 5))
    assert table(page) == [["[5]", str(2**62 + 5), str(2**62 + 6), "+1"]]
    assert page.locator("#operand-words p").first.inner_text() in page.verdict
    expect(page.locator("#detail")).not_to_contain_text("%")
    expect(page.locator("#histogram, #heatmap .colorbar")).to_have_count(0)


@pytest.mark.parametrize(
    ("dtype", "a", "b", "line"),
    [
        (np.uint64, 2**64 - 1, 1, ["18446744073709551615", "1", "-18446744073709551614"]),
        (np.int8, -128, 127, ["-128", "127", "+255"]),
        (np.float32, 0.1, -np.inf, ["0.1", "-Inf", ""]),
        (ml_dtypes.float8_e4m3fn, 0.015625, 448, ["0.015625", "448", "+448"]),
    ],
    ids=["uint64", "int8", "float32", "float8"],
)
def test_values_of_any_type_are_exact(compare, dtype, a, b, line):
    page = compare(np.array([1, a], dtype), np.array([1, b], dtype), strides=(1,))
    assert table(page) == [["[1]", *line]]


def test_an_element_has_one_error_everywhere(compare, hiptrace):
    """Its values are below the array's typical one, so the error is not their gap over the larger: 75%."""
    a = np.linspace(7.99, 8, 64, dtype=np.float32)
    a[0], b = 4, np.append(1, a[1:]).astype(np.float32)
    page = compare(a, b)
    words = "4 in A, 1 in B (off by 38% of a typical value)"
    expect(page.locator("#operand-words")).to_contain_text(words)
    assert words in page.verdict
    explained = hiptrace("diff", "a", "b", "--explain", "1", status=1).stdout
    shown = page.locator("#detail :is(p, td)").all_inner_texts()
    assert set(PERCENTAGE.findall(" ".join(shown))) == set(PERCENTAGE.findall(explained)) == {"38%", "4.7%"}


def test_every_wrong_element_of_a_large_array_can_be_reached(compare):
    a, b = spoiled((1000, 1000), np.s_[::7, 400:403], ml_dtypes.bfloat16)
    page = compare(a, b, strides=(1000, 1))
    expect(page.locator("#listed")).to_have_text("1 to 8 of 429")
    expect(page.locator("#map-caption")).to_contain_text("10 × 4")  # noqa: RUF001
    page.mouse.move(*spot(page, 860, 380))
    page.mouse.down()
    page.mouse.move(*spot(page, 950, 430), steps=4)
    page.mouse.up()
    expect(page.locator("#map-caption")).not_to_contain_text("Each cell")
    page.wait_for_timeout(PAST_DOUBLE_CLICK)
    page.mouse.move(*spot(page, 903, 402))
    expect(page.locator("#heatmap .hovertext")).to_contain_text("[903, 402]")
    page.mouse.down()
    page.mouse.up()
    ringed = page.locator("#mismatches .ringed td")
    expect(ringed.first).to_have_text("[903, 402]")
    values = ringed.all_inner_texts()[1:3]
    assert [np.float32(text) for text in values] == [a[903, 402], b[903, 402]]
    page.wait_for_timeout(PAST_DOUBLE_CLICK)
    page.mouse.dblclick(*spot(page, 880, 390))
    expect(page.locator("#map-caption")).to_contain_text("Each cell")
    page.locator(".pager button", has_text="Next").click()
    expect(page.locator("#listed")).to_have_text("393 to 400 of 429")


def test_noise_everywhere_hides_no_fault_and_fills_no_page(compare, tmp_path):
    a, b = spoiled((1500, 1000), np.s_[:, 777])
    page = compare(a, np.nextafter(b, 0), strides=(1, 1500))
    assert (tmp_path / "page.html").stat().st_size < 3 << 20
    assert painted(page) == {(row, 777 // 8) for row in range(63)}
    assert len(painted(page) | painted(page, "within")) == 63 * 125
    expect(page.locator("#listed")).to_contain_text("of 1,500")
    expect(page.locator("#map-caption")).to_contain_text("of the 1,500,000")
    set_width(page, 1234)
    expect(page.locator("#map-caption")).to_contain_text("a blank cell may hide some")


def test_an_operand_of_over_64_mib_is_shown_around_its_fault(compare):
    a = np.zeros((2100, 4099))
    b = a.copy()
    a[2090:, 5], b[2090:, 5] = 1, 2
    page = compare(a, b, strides=(4099, 1))
    expect(page.locator("#map-caption")).to_contain_text("to 8,607,899 of 8,607,900")
    expect(page.locator("#width-basis")).to_have_text("from the tensor's strides")
    ring = traces(page, "heatmap")["ring"]
    assert (ring["y"], ring["x"]) == ([2090], [5])
    assert table(page)[0] == ["[2090, 5]", "1", "2", "+1"]


def test_each_part_of_a_record_is_listed(compare):
    a = np.ones(40, [("id", np.int32), ("position", np.float32, 3)])
    b = a.copy()
    b["id"][7], b["position"][7, 2] = 5, 1.5
    page = compare(a, b, "--dtype", "store*:arg0={id:int32,position:float32x3}")
    assert table(page) == [["[7].id", "1", "5", "+4"], ["[7].position.z", "1", "1.5", "+0.5"]]


def test_a_tensors_name_stays_text(compare):
    name = "<img src=x onerror=window.hacked=1>"
    page = compare(*spoiled((4, 4), (1, 2)), strides=(4, 1), name=name)
    expect(page.locator("#operand-words")).to_contain_text(name)
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]


def test_check_marks_the_nans(visit, hiptrace, tmp_path):
    write_solver(tmp_path / "run.hiptrace", fault=np.nan)
    hiptrace("check", "run", "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    assert painted(page, "NaN or Inf") == {(row, 43) for row in range(32)}
    assert table(page)[0][::2] == ["[43]", "NaN"]


def test_an_overflow_on_a_real_gpu(visit, hiptrace, tmp_path):
    with tarfile.open(ARCHIVE) as packed:
        (tmp_path / "run.hiptrace").write_bytes(packed.extractfile("overflow-bad-values.hiptrace").read())
    assert "333 Inf" in hiptrace("check", "run", "--html", "page.html", status=1).stdout
    hiptrace("export", "run", "133", "-o", "launch.npz", status=0)
    with np.load(tmp_path / "launch.npz") as arrays:
        (out,) = (
            arrays[name] for name in arrays.files if "after" in name and np.isinf(arrays[name]).sum() == 333
        )
    page = visit(tmp_path / "page.html")
    assert painted(page, "NaN or Inf") == set(map(tuple, np.argwhere(np.isinf(out.reshape(16, 48))).tolist()))
    expect(page.locator("#listed")).to_have_text("1 to 8 of 333")


def write_image(path, *, bad, names=("g", "u", "w", "h"), sides=(70, 45), capture="values"):
    """Twice, noise and then a gradient that magnifies it. If `bad`, the gradient's last rows lack their y."""
    random = np.random.default_rng(0)
    with SyntheticRun(path, capture=capture) as run:
        image = random.uniform(1, 2, 70 * 45).astype(np.float32)
        u, g = run.upload(image), run.upload(np.zeros(2 * image.size, np.float32))
        for _ in range(2):
            with run.launch("blur(float*)", u, code_hash="ab"[bad]):
                u.values[:] *= random.normal(0.9, 1e-7 * bad, image.size)
            name = "gradient(HIP_vector_type<float, 2u>*, float const*, int, int)"
            with run.launch(name, g, u, *sides, names=names):
                g.values[::2], g.values[1::2] = (
                    u.values - np.roll(u.values, 1),
                    u.values - np.roll(u.values, 70),
                )
                g.values[2 * 3010 + 1 :: 2] *= not bad
        run.download(g)


@pytest.fixture
def images(visit, hiptrace, tmp_path):
    def open_diff(**options):
        for name in "ab":
            write_image(tmp_path / f"{name}.hiptrace", bad=name == "b", **options)
        hiptrace("diff", "a", "b", "--html", "page.html", status=1)
        return visit(tmp_path / "page.html")

    return open_diff


def test_under_noise_the_map_and_the_table_have_what_the_verdict_counts(images):
    page = images()
    expect(page.locator("#verdict")).to_contain_text("140 differ beyond noise, first at [3010].y")
    expect(page.locator("#detail tr.differs", has_text="arg0")).to_contain_text("140 beyond noise")
    expect(page.locator("#listing")).to_have_value("Beyond noise")
    expect(page.locator("#listed")).to_have_text("1 to 8 of 140")
    expect(page.locator("#mismatches .ringed td").first).to_have_text("[3010].y")
    assert painted(page) == {(row, column) for row in (43, 44) for column in range(70)}
    assert len(painted(page, "within")) > 1000
    page.select_option("#listing", "Differing")
    expect(page.locator("#listed")).to_contain_text(re.compile(r"values, in [\d,]+ elements"))


def test_noise_in_a_records_first_parts_does_not_hide_a_wrong_one(compare):
    a = np.ones(40, [("terms", np.float32, 24)])
    b = a.copy()
    b["terms"][7] = np.nextafter(np.float32(1), np.float32(2))
    b["terms"][7, 20] = 3
    page = compare(a, b, "--dtype", "store*:arg0={terms:float32x24}")
    assert table(page) == [["[7].terms.20", "1", "3", "+2"]]


@pytest.mark.parametrize("options", [{}, {"names": ("g", "u", "rows", "cols"), "sides": (45, 70)}])
def test_a_width_comes_from_the_arguments(images, options):
    page = images(**options)
    expect(page.locator("#width")).to_have_value("70")
    expect(page.locator("#width-basis")).to_have_text("guessed from the launch's arguments")


def test_a_typed_width_stays_for_the_kernels_other_launches(images):
    page = images()
    set_width(page, 35)
    for launch, width in {4: "35", 1: "64", 2: "35"}.items():
        page.evaluate(f"location.hash = 'p0-b-launch{launch}'")
        expect(page.locator("#selected")).to_contain_text(f"launch {launch}:")
        expect(page.locator("#width")).to_have_value(width)


def test_an_op_without_a_map_says_why(images):
    page = images(capture="digests")
    expect(page.locator("#detail")).to_contain_text("no heat map: A was recorded without the values of arg0")
