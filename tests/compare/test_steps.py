"""Other kernels for the same job are compared by what they leave: alone, and with a planted fault."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
from diffing import assert_same, diff_files, named
from framework import Framework, array_of
from kernels import N, apply, double, nudged, samples

from hiptrace.model.scopes import Phase, Scope
from hiptrace.model.tensors import Use

ROWS, WIDTH = 16, 64
FAULT = 1.07
each_capture = pytest.mark.parametrize("capture", ["values", "digests"])


def scale_in(variant):
    """A is False. B is True, or "fault"."""
    return np.float32(FAULT if variant == "fault" else 1)


def operands_of_a_product(torch, rows=ROWS):
    return torch.random(1, (rows, WIDTH)), torch.random(2, (WIDTH, WIDTH), WIDTH**-0.5)


def split_k(run, variant):
    torch = Framework(run)
    x, w = operands_of_a_product(torch)
    with torch.call("aten::mm", "proj"):
        y = torch.empty((ROWS, WIDTH))
        if variant:
            halves = torch.workspace((2, ROWS, WIDTH))
            torch.kernel("gemm_split", lambda x, w: [x[:, k::2] @ w[k::2] for k in (0, 1)], halves, a=x, b=w)
            torch.kernel("split_reduce", lambda parts: parts.sum(0) * scale_in(variant), y, parts=halves)
        else:
            torch.kernel("gemm", np.matmul, y, a=x, b=w)
    torch.finish(y)


@each_capture
def test_a_split_product_is_compared_by_its_output_and_not_its_workspace(compare, capture):
    harmless = compare(split_k, record={"capture": capture})
    assert_same(harmless)
    assert harmless["first_bit_difference"]["launches"] == {"a": [1], "b": [1, 2]}
    faulty = compare(split_k, b="fault", record={"capture": capture})
    assert named(faulty) == [([1], [1, 2], "confirmed", "equal_inputs")]
    assert (faulty["first"]["operator"], faulty["first"]["module"]) == ("aten::mm", "proj")
    assert 0.04 < faulty["first"]["error"] < 0.1


def tuned(run, variant):
    """Each run tries other kernels on the output itself. Some of them give wrong results."""
    torch = Framework(run)
    x, w = operands_of_a_product(torch)
    with torch.call("aten::convolution", "conv"):
        y = torch.empty((ROWS, WIDTH))
        for trial in (2, 3, 4) if variant else (1, 2):
            torch.kernel(f"pack{trial}", np.negative, torch.workspace((ROWS, WIDTH)), a=x)
            torch.kernel(f"conv{trial}", lambda x, w, trial=trial: trial * x @ w, y, a=x, b=w)
        winner = "conv3" if variant else "conv1"
        torch.kernel(winner, lambda x, w: x @ w * (scale_in(variant) + 2e-7 * bool(variant)), y, a=x, b=w)
    torch.finish(y)


@each_capture
def test_only_the_winner_of_some_trials_counts(compare, capture):
    assert_same(compare(tuned, record={"capture": capture}))
    faulty = compare(tuned, b="fault", record={"capture": capture})
    assert named(faulty) == [([1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 6, 7], "confirmed", "equal_inputs")]
    assert faulty["first"]["launch_b"] == 7


def test_two_modules_may_each_get_the_kernel_that_the_other_had(compare):
    def program(run, is_b):
        torch, kernels = Framework(run), ["conv2", "conv1"] if is_b else ["conv1", "conv2"]
        x, w = operands_of_a_product(torch)
        outputs = []
        for layer, kernel in enumerate(kernels):
            with torch.call("aten::convolution", f"branch{layer}"):
                y = torch.empty((ROWS, WIDTH))
                outputs.append(torch.kernel(kernel, lambda x, w, n=layer: x @ w + n, y, a=x, b=w))
        torch.finish(torch.operator("sub", "join", np.subtract, (ROWS, WIDTH), a=outputs[0], b=outputs[1]))

    outcome = compare(program)
    assert_same(outcome)
    assert (outcome["coverage"]["notes"][0].partition(" (")[0], outcome["coverage"]["extra_a"]) == (
        "launch 1",
        0,
    )
    assert "another kernel" in outcome.text


def test_a_custom_operator_is_compared_by_itself_though_a_compiler_took_its_module(compare):
    def program(run, variant):
        torch, shape = Framework(run), (ROWS, WIDTH)
        x, w = operands_of_a_product(torch)
        y = torch.operator("mm", "proj", np.matmul, shape, a=x, b=w)
        y = torch.operator("mine", "Net" if variant else "add", lambda y: y * scale_in(variant), shape, x=y)
        torch.finish(torch.operator("norm", "norm", lambda y: y / y.std(), shape, input=y))

    assert_same(compare(program))
    assert compare(program, b="fault")["first"]["operator"] == "aten::mine"


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def attention(run, variant, last_module="attn"):
    """A has one fused operator. B has three, which round to bfloat16 in between."""
    torch, shape = Framework(run, ml_dtypes.bfloat16), (32, WIDTH)
    q, k, v = (torch.random(seed, shape) for seed in range(3))
    q = torch.operator("mul", "rotary", lambda q: q / 8, shape, input=q)
    if variant:
        scores = torch.operator("bmm", "attn", lambda q, k: q @ k.T, (32, 32), input=q, mat2=k)
        weights = torch.operator(
            "softmax", "attn", lambda s: softmax(s) * scale_in(variant), (32, 32), input=scores
        )
        out = torch.operator("bmm", last_module, np.matmul, shape, input=weights, mat2=v)
    else:
        out = torch.operator("sdpa", "attn", lambda q, k, v: softmax(q @ k.T) @ v, shape, q=q, k=k, v=v)
    torch.finish(out)


@each_capture
@pytest.mark.parametrize("fused_in", ["A", "B"])
def test_several_operators_may_do_the_job_of_one(make_run, capture, fused_in):
    def diff(variant):
        runs = [make_run(attention, each, capture=capture) for each in (False, variant)]
        return diff_files(*runs[:: 1 if fused_in == "A" else -1])

    launches = ([2], [2, 3, 4]) if fused_in == "A" else ([2, 3, 4], [2])
    harmless = diff(True)
    assert named(harmless) == []
    assert 0 < harmless["results"]["error"] < 0.01
    faulty = diff("fault")
    assert named(faulty) == [(*launches, "confirmed", "equal_inputs")]
    assert faulty["first"]["module"] == "attn"


def test_a_step_has_the_module_that_encloses_it(make_run):
    nested = partial(attention, last_module="attn.mix")
    outcome = diff_files(make_run(attention, False), make_run(nested, "fault"))
    assert (outcome["first"]["module"], outcome["first"]["operator"]) == ("attn", "aten::bmm")
    assert " attn: a step of 3 launches" in outcome.text


def fusion(run, variant):
    x, between, y, z = run.upload(samples()), run.allocate(N), run.allocate(N), run.allocate(N)
    apply(run, "prepare", x, x, np.sqrt)
    if variant:
        apply(run, "scale_and_shift", y, x, lambda v: nudged(3 * v + 1) * scale_in(variant))
    else:
        apply(run, "scale", between, x, lambda v: 3 * v)
        apply(run, "shift", y, between, lambda v: v + 1)
    apply(run, "finish", z, y, double)
    run.download(z)


@each_capture
def test_a_fused_kernel_is_compared_with_the_last_of_those_that_it_replaces(compare, capture):
    assert_same(compare(fusion, record={"capture": capture}))
    faulty = compare(fusion, b="fault", record={"capture": capture})
    assert named(faulty) == [([2, 3], [2], "confirmed", "equal_inputs")]
    assert faulty.blamed == [("kernel", "scale_and_shift", 1)]


def late_bias(run, variant):
    """torch.compile takes the bias out of a product, and adds it in the kernel of the activation."""
    torch, shape = Framework(run), (ROWS, WIDTH)
    (x, w), bias = operands_of_a_product(torch), torch.random(3, (WIDTH,))
    with run.within(Scope(("aten::linear", "aten::mm" if variant else "aten::addmm"), "fc", Phase.FORWARD)):
        if variant:
            y = torch.kernel("gemm", np.matmul, torch.empty(shape), a=x, b=w)
        else:
            y = torch.kernel("gemm_bias", lambda x, w, b: x @ w + b, torch.empty(shape), a=x, b=w, bias=bias)
    if variant:
        with torch.call("aten::add+aten::relu", "act"):
            out = torch.empty(shape)
            torch.kernel("fused", lambda y, b: np.maximum(y + b, 0) * scale_in(variant), out, y=y, bias=bias)
    else:
        out = torch.operator("relu", "act", lambda y: np.maximum(y, 0), shape, input=y)
    torch.finish(out)


@each_capture
def test_a_bias_may_be_added_by_a_later_kernel(compare, capture):
    assert_same(compare(late_bias, record={"capture": capture}))
    faulty = compare(late_bias, b="fault", record={"capture": capture})
    # The products cannot be compared, so the fault may lie in either module.
    assert named(faulty) == [([1, 2], [1, 2], "suspect", "diffuse")]


def test_a_bias_that_is_never_added_is_the_fault_of_the_product(compare):
    def program(run, bad):
        torch = Framework(run)
        (x, w), bias = operands_of_a_product(torch), torch.random(3, (WIDTH,))
        with torch.call("aten::linear", "fc"):
            y = torch.empty((ROWS, WIDTH))
            if bad:
                torch.kernel("gemm", np.matmul, y, a=x, b=w)
            else:
                torch.kernel("gemm_bias", lambda x, w, b: x @ w + b, y, a=x, b=w, bias=bias)
        torch.finish(y)

    assert named(compare(program)) == [([1], [1], "confirmed", "equal_inputs")]


def other_strides(run, variant):
    """B's product is column-major."""
    torch = Framework(run)
    x, w = operands_of_a_product(torch)

    def product(x, w):
        result = x @ w
        result[3, 5] += variant == "fault"
        return result

    with torch.call("aten::mm", "proj"):
        y = torch.empty((ROWS, WIDTH), strides=(1, ROWS) if variant else None)
        torch.kernel("gemm_t" if variant else "gemm", product, y, a=x, b=w)
    torch.finish(y)


def test_tensors_with_other_strides_are_compared_by_index(compare):
    assert_same(compare(other_strides))
    faulty = compare(other_strides, b="fault")
    assert named(faulty) == [([1], [1], "confirmed", "equal_inputs")]
    (values,) = (each["values"] for each in faulty["first"]["operands"] if each["values"])
    assert values["count"] == 1
    assert values["first"]["b"] - values["first"]["a"] == pytest.approx(1)


def test_digests_of_other_strides_name_no_op(compare):
    assert compare(other_strides, record={"capture": "digests"})["origins"] == []


def batch(run, variant):
    torch, rows = Framework(run), 4 * ROWS if variant else ROWS
    x, w = operands_of_a_product(torch, rows)
    y = torch.operator("mm", "proj", np.matmul, (rows, WIDTH), a=x, b=w)
    y = torch.operator("sin", "act", lambda y: np.sin(y) * scale_in(variant), (rows, WIDTH), input=y)
    run.download(torch.operator("tanh", "head", np.tanh, (rows, WIDTH), input=y), ROWS * WIDTH)


def test_a_larger_batch_is_reported_and_its_shared_rows_are_compared(compare):
    harmless = compare(batch)
    assert (named(harmless), harmless["results"]["differing"]) == ([], 0)
    assert (harmless["shapes"]["module"], harmless["shapes"]["reason"]) == ("proj", "other_shapes")
    assert "[16, 64] in A, [64, 64] in B" in harmless.text
    faulty = compare(batch, b="fault")
    assert named(faulty) == [([2], [2], "confirmed", "equal_inputs")]
    assert (faulty["shapes"]["module"], faulty["first"]["count"]) == ("proj", ROWS * WIDTH)


def test_digests_cannot_compare_those_rows_and_ask_for_values(compare):
    outcome = compare(batch, record={"capture": "digests"})
    assert (outcome["verdict"], named(outcome)) == ("inconclusive", [])
    assert "hiptrace record --launches 1:4 " in outcome.text


def test_a_tensor_that_an_agreeing_step_also_left_keeps_its_writer_in_doubt(compare):
    """A norm hides the scale of the sum before it, which only the next layer shows."""

    def program(run, variant):
        torch, shape = Framework(run), (ROWS, WIDTH)
        x, w = operands_of_a_product(torch)
        normed = x
        for layer in range(3):
            branch = torch.operator("mm", f"mlp{layer}", np.matmul, shape, a=normed, b=w)
            wrong = scale_in(variant) if layer == 0 else 1
            if variant:
                with run.within(Scope(("aten::add+aten::norm",), f"block{layer}", Phase.FORWARD)):
                    total, normed = torch.empty(shape), torch.empty(shape)
                    with run.launch(
                        "fused(float*, float*, float const*, float const*)", total, normed, x, branch
                    ):
                        total.values[:] = (x.values + branch.values) * wrong
                        normed.values[:] = total.values / total.values.std()
                x = total
            else:
                x = torch.operator("add", f"add{layer}", np.add, shape, a=x, b=branch)
                normed = torch.operator("norm", f"norm{layer}", lambda x: x / x.std(), shape, input=x)
        torch.finish(normed)

    harmless = compare(program)
    assert_same(harmless)
    assert "10/10 launches" in harmless.text
    faulty = compare(program, b="fault")
    assert faulty["origins"] == []
    assert 2 in faulty["first"]["launches"]["b"]


def test_a_tensor_that_digests_cannot_compare_passes_a_fault_on(compare):
    """Only the statistics of each norm have the same layout in both runs."""

    def program(run, variant):
        torch, shape, strides = Framework(run), (ROWS, WIDTH), (1, ROWS) if variant else None
        x, _ = operands_of_a_product(torch)
        for layer in range(3):
            wrong, means = 1.5 if variant == "fault" and layer == 0 else 1, torch.random(3, (ROWS,))
            with torch.call("aten::sin", f"act{layer}"):
                y = torch.empty(shape, strides=strides)
                torch.kernel("sin", lambda x, wrong=wrong: np.sin(wrong * x), y, input=x)
            with torch.call("aten::batch_norm", f"norm{layer}"):
                x = torch.kernel("norm", np.negative, torch.empty(shape, strides=strides), input=y)
                name = "mean_t" if variant else "mean"
                torch.kernel(name, lambda y: y.mean(1), means, Use.IN_PLACE, input=y)
        run.download(means)

    outcome = compare(program, b="fault", record={"capture": "digests"})
    assert outcome["origins"] == []
    assert [(1 in op["launches"]["b"], op["reason"]) for op in outcome["suspects"]] == [(True, "diffuse")]


def test_a_relu_in_place_does_not_hide_a_fault_in_the_next_step(compare):
    """All that it changes is zero, but for the few elements whose sign the noise has flipped."""

    def program(run, variant):
        torch, shape = Framework(run), (ROWS, WIDTH)
        x, w = operands_of_a_product(torch)

        def product(x, w):
            y = x @ w * (1 + 1e-6 * bool(variant) * np.random.default_rng(3).standard_normal(shape))
            y[2, 3] = 1e-7 if variant else -1e-7
            return y

        y = torch.operator("mm", "proj", product, shape, a=x, b=w)
        with torch.call("aten::relu_", "act"):
            torch.kernel("relu", lambda: np.maximum(array_of(y), 0), y, Use.IN_PLACE)
        torch.finish(torch.operator("sin", "next", lambda y: np.sin(y) * scale_in(variant), shape, input=y))

    assert named(compare(program)) == []
    assert named(compare(program, b="fault")) == [([3], [3], "likely", "far_beyond")]


def test_a_residual_sum_does_not_clear_a_branch_that_is_far_off(compare):
    def program(run, variant):
        torch, shape = Framework(run, ml_dtypes.bfloat16), (ROWS, WIDTH)
        x, w = operands_of_a_product(torch)
        first, second = (np.random.default_rng(seed).standard_normal(shape) for seed in (3, 4))
        noise, fault = 1 + 0.01 * bool(variant) * first, 1 + 0.2 * (variant == "fault") * second
        y = torch.operator("mm", "up", lambda x, w: x @ w * noise / 64, shape, a=x, b=w)
        y = torch.operator("silu", "act", lambda y: y * fault, shape, input=y)
        torch.finish(torch.operator("add", "block", np.add, shape, a=x, b=y))

    digests = {"capture": "digests"}
    assert_same(compare(program, record=digests))
    assert named(compare(program, b="fault", record=digests)) == [([2], [2], "suspect", "beyond")]


def test_a_workspace_joins_no_two_operators_into_one_step(compare):
    def program(run, bad):
        torch = Framework(run)
        x, workspace = torch.random(1, (ROWS, WIDTH)), torch.workspace((ROWS, WIDTH))
        with torch.call("aten::convolution", "conv"):
            y = torch.empty((ROWS, WIDTH))
            sign = -1 if bad else 1
            torch.kernel(f"pack{bad:d}", lambda x: sign * x, workspace, a=x)
            torch.kernel(f"conv{bad:d}", lambda packed: sign * packed, y, packed=workspace)
        with torch.call("aten::batch_norm", "norm"):
            z = torch.empty((ROWS, WIDTH))
            kernel = "norm_b" if bad else "norm_a"
            torch.kernel(kernel, lambda y, _: y * (1.5 if bad else 1), z, input=y, stale=workspace)
        torch.finish(z)

    (origin,) = compare(program)["origins"]
    assert (origin["module"], origin["launches"]) == ("norm", {"a": [3], "b": [3]})


@each_capture
def test_a_stale_pointer_does_not_pair_a_call_with_that_of_the_next_turn(compare, capture):
    def program(run, eager):
        torch, shape = Framework(run), (ROWS, WIDTH)
        x, mask, unrelated = torch.random(1, shape), torch.random(2, (ROWS,)), torch.random(3, (4,))
        for turn in range(3):
            if eager:
                half = torch.operator("mul", "attn", lambda x: x / 3, shape, input=x)
                x = torch.operator("bmm", "attn", lambda half: 3 * half, shape, input=half)
            else:
                x = torch.operator("sdpa", "attn", lambda x, _: x, shape, input=x, mask=mask)
            stale = {} if eager or turn == 2 else {"stale": unrelated}
            with torch.call("aten::cat", "mixer"):
                x = torch.kernel("cat", lambda x, *_: x, torch.empty(shape), input=x, **stale)
            for layer in range(3):
                x = torch.operator("roll", f"layers.{layer}", lambda x: np.roll(x, 1), shape, input=x)
        torch.finish(x)

    outcome = compare(program, record={"capture": capture})
    assert (outcome["verdict"], named(outcome)) == ("same", [])
