"""Modules, operators, names and shapes, in everything that a user reads."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from synthetic import SyntheticRun
from tiny_model import ELEMENTWISE, PYTHON, SHAPE, WRONG, write_model

import hiptrace as api
from hiptrace.model.ops import Frame
from hiptrace.model.scopes import Phase, Scope
from hiptrace.report.wording.stacks import source_text, stack_lines

MLP, FLAT_INDEX = "model.layers.2.mlp", 14
WHERE = "train.py:88, through transformers/modeling_llama.py:155"
REFERENCE = """
import hiptrace

@hiptrace.reference("*elementwise*")
def doubled(count, out, given):
    return 2 * given[:count].reshape(2, 3, 4)
"""


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "good.hiptrace")


@pytest.fixture(scope="module")
def bad(good):
    return write_model(good.with_name("bad.hiptrace"), 1000)


def rows(text):
    """The lines, with each run of spaces made one."""
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_verdict_names_the_module_the_operator_and_the_element(hiptrace, good, bad, tmp_path):
    lines = rows(hiptrace("diff", good, bad, "--junit", "out.xml", status=1).stdout)
    assert lines[:3] == [
        f"DIVERGED at {MLP}: aten::mul, launch 4 of 7",
        f"where {WHERE}",
        "kernel at::native::vectorized_elementwise_kernel<4>(…), its 2nd launch",
    ]
    assert lines[3].startswith("output arg1 out float32[2, 3, 4]: 1 differs, at [1, 2, 0]: ")
    assert lines[5] == "output (declared by the operator); type from the tensor"
    assert ElementTree.parse(tmp_path / "out.xml").find(".//failure").get("message") == lines[0]


def test_a_diff_in_json_and_in_python(hiptrace, good, bad):
    first = hiptrace("diff", good, bad, "--json", status=1).json["first"]
    expected = {"name": ELEMENTWISE, "module": MLP, "operator": "aten::mul", "phase": "forward"}
    assert expected.items() <= first.items()
    assert (first["source"], first["module_source"]) == tuple(WHERE.split(", through "))
    (operand,) = [each for each in first["operands"] if each["differs_after"]]
    expected = {"name": "out", "shape": list(SHAPE), "use": "output", "use_source": "declared"}
    assert expected.items() <= operand.items()
    sample = operand["values"]["first"]
    assert (first["first_index"], sample["index"], sample["coordinates"]) == (
        FLAT_INDEX,
        FLAT_INDEX,
        [*WRONG],
    )
    with api.diff(good, bad) as diff:
        assert (diff.first.module, diff.first.operator, diff.first.phase) == (MLP, "aten::mul", "forward")
        assert "first at [1, 2, 0]" in diff.first.differences[0]


def test_a_backward_op_says_so_and_claims_no_line_of_the_layer(hiptrace, tmp_path):
    runs = [write_model(tmp_path / f"{n}.hiptrace", n, in_phase=Phase.BACKWARD) for n in (1, 2)]
    assert rows(hiptrace("diff", *runs, status=1).stdout)[:2] == [
        f"DIVERGED at {MLP}: aten::mul (backward), launch 4 of 7",
        "where train.py:88",
    ]


def test_tensors_that_are_laid_out_differently_go_by_their_own_index(hiptrace, tmp_path):
    for name, strides in (("a", (3, 1)), ("b", (1, 2))):
        with SyntheticRun(tmp_path / f"{name}.hiptrace") as run:
            out = run.upload(np.zeros(6, np.float32))
            with run.launch("fill", out.tensor((2, 3), strides=strides)):
                out.values[4] = ord(name)
    text = hiptrace("diff", "a", "b", status=1).stdout
    assert "float32[2, 3]" in text
    assert "first at [0, 2]: 0 in A, 98 in B" in text


def test_a_tensor_that_a_kernel_gets_twice_is_described_once(hiptrace, tmp_path):
    for name in "ab":
        with SyntheticRun(tmp_path / f"{name}.hiptrace") as run:
            out = run.upload(np.zeros(6, np.float32)).tensor((2, 3))
            with run.launch("gemm", (out, out)):
                out.values[4] = ord(name)
    assert hiptrace("diff", "a", "b", status=1).stdout.count("at [1, 1]") == 1
    assert "arg0+8 the same as arg0+0" in rows(hiptrace("show", "a", 1).stdout)


def test_a_check_names_them_too(hiptrace, tmp_path):
    run = write_model(tmp_path / "nan.hiptrace", np.nan)
    lines = rows(hiptrace("check", run, status=1).stdout)
    assert lines[0] == f"FAILED at {MLP}: aten::mul, launch 4"
    assert lines[1].startswith("nan arg1 out float32[2, 3, 4]: 1 NaN, first at [1, 2, 0]")
    assert f"where {WHERE}" in lines
    first = hiptrace("check", run, "--json", status=1).json["first"]
    expected = {"module": MLP, "operand_name": "out", "shape": [*SHAPE], "coordinates": [*WRONG]}
    assert (expected | {"operand": "arg1", "first_index": FLAT_INDEX}).items() <= first.items()


def test_a_summary_counts_by_module_operator_and_library_call(hiptrace, good):
    text = "\n".join(rows(hiptrace("show", good).stdout))
    assert "LAUNCHES MODULE\n3 model.layers.*.mlp.up\n3 model.layers.*.mlp\n" in text
    assert "LAUNCHES OPERATOR\n3 aten::mm\n3 aten::mul\n" in text
    assert "LAUNCHES LIBRARY CALL\n3 rocblas_sgemm\n" in text
    assert {"name": MLP, "launches": 1} in hiptrace("show", good, "--json").json["modules"]


def test_one_launch(hiptrace, good):
    lines = rows(hiptrace("show", good, 1).stdout)
    assert re.fullmatch(r"launch 1 \(op \d+\): model.layers.0.mlp.up: aten::mm", lines[0])
    assert lines[1:4] == [f"where {WHERE}", "in aten::linear > aten::mm > rocblas_sgemm", "name Cijk_Ailk"]
    assert any(line.startswith("arg1 mat2 float32[6, 4] (from tensor)") for line in lines)
    assert "use input (declared by the operator)" in lines
    assert "after min 2, max 25, mean 13.5; [2, 3, 4, 5, ...]" in lines, "the padding's NaN is left out"
    assert "strides [12, 1, 3]" in rows(hiptrace("show", good, 2).stdout)


def test_under_digests_a_launch_shows_its_sketches(hiptrace, tmp_path):
    run = write_model(tmp_path / "digests.hiptrace", np.inf, capture="digests")
    rms = np.sqrt(np.mean(np.arange(2, 26) ** 2))
    assert f"after largest magnitude 25, RMS {rms:.5g}; digest " in " ".join(
        rows(hiptrace("show", run, 1).stdout)
    )
    sketch = hiptrace("show", run, 4, "--json").json["operands"][0]["after"]["sketch"]
    assert (sketch["values"], sketch["inf"], sketch["nan"]) == (24, 1, 0)


@pytest.mark.parametrize(
    ("options", "launches"),
    [
        (["--module", "model.layers.2"], [3, 4]),
        (["--module", "*.up", "--module", "model.layers.0"], [1, 2, 3, 5]),
        (["--module", "model.layers.2*", "--kernel", "Cijk*"], [3, 5]),
    ],
)
def test_listing_by_module(hiptrace, good, options, launches):
    done = hiptrace("show", good, *options, "--json")
    assert ([op["launch"] for op in done.json["ops"]], done.stderr) == (launches, "")


def test_a_module_that_matches_nothing_is_told_what_there_is(hiptrace, good):
    done = hiptrace("show", good, "--module", "mlp", "--module", MLP)
    assert "no module matched mlp; the modules include model.layers.0.mlp, " in done.stderr
    assert f"{MLP}.up: aten::mm rocblas_sgemm Cijk_Ailk grid 1" in rows(done.stdout)[1]


def test_python_gives_arrays_in_their_shape(good, bad):
    with api.open(bad) as run:
        assert [launch.number for launch in run.launches.in_module("*.2")["*elementwise*"]] == [4]
        product, launch, own = (run.launches[index] for index in (2, 3, 6))
        assert (launch.module, launch.operator, launch.phase) == (MLP, "aten::mul", "forward")
        assert (product.library_call, launch.library_call) == ("rocblas_sgemm", None)
        count, out, given = launch.args
        assert (out.name, out.shape, out.use, out.after.shape) == ("out", SHAPE, "output", (32,))
        assert np.argwhere(out.shaped_after != 2 * given.shaped_before).tolist() == [[*WRONG]]
        assert (count.shape, count.use, count.shaped_after) == (None, None, 24)
        assert (own.module, own.args[0].shape, own.args[0].use) == (None, None, None)
        assert own.args[0].shaped_after.shape == (32,)
    with api.open(good, dtype=["*elementwise*:arg1=f16", "*elementwise*:arg2=f16x2"]) as run:
        assert [each.shaped_after.shape for each in run.launches[1].args[1:]] == [(64,), (*SHAPE, 2)]


def test_an_export_has_names_and_shapes_and_is_still_a_reference(hiptrace, good, bad, tmp_path):
    assert "out float32[32] (type: tensor), holding a tensor [2, 3, 4]" in hiptrace("export", good, 4).stderr
    with np.load(tmp_path / "launch4.npz") as file:
        assert (file["module"], file["operator"], file["arg1_name"]) == (MLP, "aten::mul", "out")
        assert (tuple(file["arg1_shape"]), tuple(file["arg1_strides"])) == (SHAPE, (12, 1, 3))
        assert file["arg1_after"].shape == (32,)
    hiptrace("check", good, "--reference", "4=launch4.npz", status=0)
    assert "first at [1, 2, 0]" in hiptrace("check", bad, "--reference", "4=launch4.npz", status=1).stdout


def test_a_reference_may_give_its_result_in_the_shape_of_a_transposed_output(hiptrace, good, bad, tmp_path):
    (tmp_path / "refs.py").write_text(REFERENCE)
    hiptrace("check", good, "--reference", "refs.py", status=0)
    assert "first at [1, 2, 0]: 1000" in hiptrace("check", bad, "--reference", "refs.py", status=1).stdout


def test_the_timeline(hiptrace, good, tmp_path):
    hiptrace("export", good, "--perfetto", "timeline.json")
    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    launches = [event for event in events if event.get("cat") == "launch"]
    assert [launches[2]["name"], launches[6]["name"]] == [f"{MLP}.up: aten::mm", "own_kernel(float*)"]
    expected = {"kernel": "Cijk_Ailk", "library_call": "rocblas_sgemm", "arg1": "mat2 float32[6, 4]"}
    assert expected.items() <= launches[2]["args"].items()


def test_control_codes_in_a_module_stay_text(hiptrace, tmp_path):
    runs = [write_model(tmp_path / f"{n}.hiptrace", n, layer_name="\x1b[2J\n") for n in (1, 2)]
    commands = [["diff", *runs], ["show", runs[0]], ["show", runs[0], 1], ["show", runs[0], "--module", "x"]]
    for command in commands:
        done = hiptrace(*command, status=int(command[0] == "diff"))
        assert "[2J" in done.stdout + done.stderr
        assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("innermost", "text"),
    [
        ("/work/net.py", "/work/net.py:7"),
        ("/tmp/torchinductor_me/ab/cabc.py", WHERE),
        ("/opt/pytorch/torch/nn/modules/linear.py", WHERE),
        ("/venv/site-packages/triton/runtime/jit.py", WHERE),
    ],
)
def test_where_passes_over_the_framework_and_what_it_generates(innermost, text):
    assert source_text([Frame(None, 0, "call", innermost, 7), *PYTHON], Scope((), MLP)) == text


def test_a_program_that_is_all_installed_gets_the_layer_s_line_once():
    assert source_text(PYTHON[:-1], Scope((), MLP)) == f"{PYTHON[1].file}:155"


@pytest.mark.parametrize(("function", "text"), [("launcher", WHERE), ("<module>", "<string>:5")])
def test_where_tells_a_compiled_kernel_s_launcher_from_a_script_given_as_text(function, text):
    assert source_text([Frame(None, 0, function, "<string>", 5), *PYTHON], Scope((), MLP)) == text


def test_a_call_whose_line_the_optimiser_dropped_is_placed_by_its_function():
    stack = [Frame("/app", 16, "main", "app.hip", None), Frame("/lib/libc.so.6", 32, "start", "start.c", 58)]
    assert source_text(stack, Scope()) == "app.hip, in main"
    assert stack_lines(stack) == ["main at app.hip", "start at start.c:58"]
