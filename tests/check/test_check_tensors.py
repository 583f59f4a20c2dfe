"""NaN and Inf in a framework's tensors, from values and from digests."""

import contextlib

import numpy as np
import pytest
from checking import Checker, pick, summary

from hiptrace.model.ops import OpKind
from hiptrace.model.scopes import Phase, Scope

HALF = np.linspace(-4, 4, 4096).astype(np.float16)


class Framework:
    """Runs operators as PyTorch does: on `char*` arguments, into fresh tensors that hold garbage."""

    def __init__(self, run):
        self.run, self.phase, self.module = run, Phase.FORWARD, "model"

    def empty(self, count, dtype=np.float16, **options):
        return self.run.allocate(count, dtype, kind="tensor", **options)

    def tensor(self, values):
        return self.run.upload(values, to=self.empty(len(values), values.dtype).tensor(use="output"))

    @contextlib.contextmanager
    def operator(self, name):
        with self.run.within(Scope((name,), self.module, self.phase)):
            yield

    def __call__(self, name, function, *inputs, constant=None, scratch=False):
        result = np.atleast_1d(function(*(each.values for each in inputs)))
        out = self.empty(len(result), result.dtype, scratch=scratch)
        arguments = [out.tensor(use="output"), *(each.tensor(use="input") for each in inputs)]
        with self.operator(name), self.run.launch(name, *arguments, (7, constant or 0)):
            out.values[:] = result
        return out

    def in_place(self, name, function, target, *inputs):
        arguments = [target.tensor(use="in place"), *(each.tensor(use="input") for each in inputs)]
        with self.operator(name), self.run.launch(name, *arguments):
            target.values[:] = function(target.values, *(each.values for each in inputs))

    def cpu(self, tensor):
        with self.operator("aten::copy_"):
            self.run.download(tensor.tensor(use="input"))

    def mask(self, x):
        hidden = np.arange(len(x.values)) % 2 == 0
        return self("masked_fill", lambda x: np.where(hidden, -np.inf, x), x, constant=np.float16(-np.inf))


@pytest.fixture(params=["values", "digests"])
def check(request, tmp_path):
    """check(program) records program(framework), and checks the run."""
    checker = Checker(tmp_path)

    def record_and_check(program, *references, **options):
        with np.errstate(all="ignore"), checker.recording(capture=request.param) as run:
            program(Framework(run))
        return checker(*references, **options)

    record_and_check.capture = request.param
    return record_and_check


def verdict(found):
    return found["verdict"], summary(found)


def norm(x):
    return (x / np.sqrt(np.mean(np.square(x, dtype=np.float32)))).astype(x.dtype)


def softmax(x):
    weights = np.exp(x - x.max())
    return weights / weights.sum()


def overflow(torch, sign=1):
    x = HALF.copy()
    x[9] = 300
    return torch("mul", np.multiply, torch.tensor(x), torch.tensor(sign * x))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_overflow_comes_before_the_nan_that_it_leads_to(check, sign):
    def program(torch):
        y = torch("add", np.add, overflow(torch, sign), torch.tensor(HALF))
        torch.cpu(torch("float", np.float32, torch("norm", norm, y)))

    found = check(program)
    assert summary(found) == [("failure", "inf", 1), ("failure", "nan", 3)]
    index = 9 if check.capture == "values" else None
    assert pick(found["first"], "name dtype count first_index") == ("mul", "float16", 1, index)
    assert "it led to NaN in launch 3" in found["text"]


@pytest.mark.parametrize("sign", [1, -1])
def test_an_overflow_that_reaches_the_host(check, sign):
    found = check(lambda torch: torch.cpu(torch("neg", np.negative, overflow(torch, sign))))
    assert summary(found) == [("failure", "inf", 1)]
    assert "it reached the host" in found["text"]


def test_an_overflow_that_only_picks_a_token(check):
    def program(torch):
        torch.cpu(torch("argmax", np.argmax, torch("float", np.float32, overflow(torch))))

    assert summary(check(program)) == [("failure", "inf", 1)]


def test_an_overflow_that_is_clamped_is_a_warning(check):
    def program(torch):
        wide = torch("float", np.float32, overflow(torch))
        torch.cpu(torch("clamp", lambda x: x.clip(-9, 9), wide))

    assert verdict(check(program)) == ("passed", [("warning", "inf", 1)])


def test_masks_are_no_finding_even_on_the_host(check):
    def program(torch):
        masked = torch.mask(torch.tensor(HALF * 100))
        torch.cpu(torch("softmax", softmax, masked))
        torch.cpu(torch("abs", np.abs, masked))
        torch.cpu(torch("fill", lambda: np.full(8, np.inf, np.float32)))

    assert verdict(check(program)) == ("passed", [])


def test_a_nan_that_comes_of_a_mask_is_not_the_mask_s_fault(check):
    def program(torch):
        torch.cpu(torch("mul", lambda x: x * 0, torch.mask(torch.tensor(HALF))))

    assert summary(check(program)) == [("failure", "nan", 2)]


def test_a_mask_does_not_excuse_an_overflow(check):
    def program(torch):
        x = torch.tensor(HALF * 10_000)
        torch.cpu(torch("addcmul", lambda mask, x: mask + np.abs(x), torch.mask(x), x))

    assert summary(check(program))[0] == ("failure", "inf", 2)


def test_a_pole_counts_only_if_it_leads_somewhere(check):
    def program(torch, then):
        p = torch.tensor(np.abs(HALF).round())
        torch.cpu(torch("then", then, p, torch("log", np.log, p)))

    assert verdict(check(lambda torch: program(torch, lambda p, log: np.exp(log)))) == ("passed", [])
    assert summary(check(lambda torch: program(torch, np.multiply)))[0] == ("failure", "inf", 1)


@pytest.mark.parametrize("padding", [np.inf, None])
def test_attention_s_padded_logsumexp(check, padding):
    def program(torch):
        q, out, lse = torch.tensor(HALF * 1000), torch.empty(4096), torch.empty(4096, np.float32)
        outputs = out.tensor((4, 32, 32), use="output"), lse.tensor((4, 1024), use="output")
        with torch.operator("attention"), torch.run.launch("fmha", q.tensor(use="input"), *outputs):
            out.values[:], lse.values[:32] = HALF, 1
            lse.values[32:] = padding or lse.values[32:]
        torch.cpu(out)

    assert verdict(check(program)) == ("passed", [])


@pytest.mark.parametrize("mended", [True, False])
def test_a_nan_inside_an_operator_counts_only_if_it_is_returned(check, mended):
    def program(torch):
        x = torch.tensor(HALF)
        with torch.operator("safe_sqrt"):
            root = torch("sqrt", np.sqrt, x, scratch=True)
            out = torch("where", np.nan_to_num if mended else np.copy, root)
        torch.cpu(out)

    assert summary(check(program)) == ([] if mended else [("failure", "nan", 1)])


@pytest.mark.parametrize("spoilt", [False, True])
def test_an_output_that_is_filled_over_several_launches(check, spoilt):
    def program(torch):
        x, out = torch.tensor(HALF), torch.empty(2 * 4096)
        assert np.isnan(out.values[4096:]).any()
        with torch.operator("cat"):
            for half in (0, 1):
                with torch.run.launch("part", out.tensor(use="output"), x.tensor(use="input")):
                    out.values[4096 * half :][:4096] = np.sqrt(HALF) if spoilt and half else HALF
        torch.cpu(out)

    assert summary(check(program)) == [("failure", "nan", 2)] * spoilt


def test_a_workspace_is_neither_a_result_nor_an_excuse(check):
    def program(torch, x, result):
        space, out = torch.empty(4096), torch.empty(4096)
        scratch = space.tensor(use="scratch")
        scratch.view = scratch.view._replace(type=None, shape=None, strides=None)
        with torch.operator("mm"):
            with torch.run.launch("split", scratch, x.tensor(use="input")):
                space.values[:] = np.nan
            with torch.run.launch("reduce", out.tensor(use="output"), scratch):
                out.values[:] = result
        torch.cpu(out)

    assert verdict(check(lambda torch: program(torch, torch.tensor(HALF), 1))) == ("passed", [])
    assert summary(check(lambda torch: program(torch, torch.tensor(HALF), np.nan))) == [("failure", "nan", 2)]
    assert summary(check(lambda torch: program(torch, overflow(torch), np.nan)))[0] == ("failure", "inf", 1)


def test_only_the_elements_of_a_view_count(check):
    def program(torch):
        x, cache = torch.tensor(HALF[:64]), torch.empty(4096)
        cache.values[:] = np.nan
        rows = {"shape": (8, 8), "strides": (64, 1)}
        with torch.operator("copy_"), torch.run.launch("put", cache.tensor(**rows, use="output"), x):
            cache.values.reshape(64, 64)[:8, :8] = 1
        out = torch.empty(8)
        with (
            torch.operator("sum"),
            torch.run.launch("sum", out.tensor(use="output"), cache.tensor(**rows, use="input")),
        ):
            out.values[:] = 8
        torch.cpu(out)

    assert verdict(check(program)) == ("passed", [])


def test_a_stale_pointer_is_no_excuse(check):
    def program(torch):
        bystander, x, out = (
            torch.tensor(np.full(8, np.nan, np.float16)),
            torch.tensor(HALF),
            torch.empty(4096),
        )
        arguments = out.tensor(use="output"), x.tensor(use="input"), (7, bystander.tensor())
        with torch.operator("sqrt"), torch.run.launch("sqrt", *arguments):
            out.values[:] = np.sqrt(HALF)

    assert summary(check(program)) == [("failure", "nan", 1)]


def test_a_mask_that_lands_on_its_own_bytes_is_still_a_mask(check):
    def program(torch):
        old = torch("fill", lambda: np.full(8, -np.inf, np.float16))
        again = torch.empty(8, reuse=old)
        with torch.operator("fill"), torch.run.launch("fill", again.tensor(use="output")):
            pass
        torch.cpu(torch("add", lambda mask: mask + 1000, again))

    assert verdict(check(program)) == ("passed", [])


@pytest.mark.parametrize("in_place", [False, True])
def test_a_nan_that_a_later_operator_removes_is_not_passed(check, in_place):
    def program(torch):
        x, root = torch.tensor(HALF + np.float16(3.99)), torch.empty(4096)
        root.values[:] = np.where(HALF < 0, np.nan, 1)  # What the block's last owner left.
        with (
            torch.operator("sqrt"),
            torch.run.launch("sqrt", root.tensor(use="output"), x.tensor(use="input")),
        ):
            root.values[:] = np.sqrt(x.values)
        if in_place:
            torch.in_place("nan_to_num_", np.nan_to_num, root)
        torch.cpu(torch("nan_to_num", np.nan_to_num, root))

    assert check(program)["verdict"] == ("failed" if check.capture == "values" else "inconclusive")


def test_a_flag_that_equals_the_garbage_under_it_was_written(check):
    def program(torch):
        x, flag = torch("neg", np.negative, torch.tensor(HALF)), torch.empty(1, np.bool_)
        with torch.operator("all"), torch.run.launch("all", flag.tensor(use="output"), x.tensor(use="input")):
            pass
        torch.cpu(flag)

    assert verdict(check(program)) == ("passed", [])


def training_step(torch, *, dtype=np.float16, tests=True, skips=True, logs=False):
    weights = torch.tensor(HALF.astype(np.float32))
    torch.phase = Phase.BACKWARD
    grad = torch("mul", lambda x: x * np.finfo(dtype).max, torch.tensor(HALF.astype(dtype)))
    grad = torch("float", np.float32, torch("norm", lambda x: x - x[::-1] * -1, grad))
    torch.phase = torch.module = None
    if tests:
        torch.cpu(torch("found_inf", lambda grad: np.float32(not np.isfinite(grad).all()), grad))
    if logs:
        torch.cpu(torch("sum", np.sum, grad))
    if not skips:
        torch.phase = Phase.OPTIMIZER
        torch.in_place("sub_", np.subtract, weights, grad)


def test_a_step_that_loss_scaling_skips_is_only_noted(check):
    found = check(training_step)
    assert verdict(found) == ("passed", [])
    assert "gradients overflowed, first in launch 1" in found["text"]


@pytest.mark.parametrize("fault", [{"tests": False}, {"skips": False}, {"logs": True}, {"dtype": np.float32}])
def test_any_other_overflow_of_a_gradient_fails(check, fault):
    assert summary(check(lambda torch: training_step(torch, **fault)))[0] == ("failure", "inf", 1)


@pytest.mark.parametrize(
    ("skipped", "recovers", "expected"),
    [
        (3, False, ("passed", [("warning", "inf", 2)])),
        (17, False, ("inconclusive", [("warning", "inf", 2)])),
        (17, True, ("passed", [])),
    ],
)
def test_loss_scaling_must_recover(check, skipped, recovers, expected):
    def program(torch):
        for step in range(skipped + recovers):
            torch.phase, torch.module = Phase.FORWARD, "model"
            loss = torch("neg", np.negative, torch.tensor(HALF))
            if step < skipped:
                training_step(torch)
            else:
                torch.phase = Phase.BACKWARD
                torch("neg", np.negative, loss)

    assert verdict(check(program)) == expected


@pytest.mark.parametrize("skips", [True, False])
def test_a_rank_may_get_its_overflow_from_another(check, skips):
    def program(torch):
        weights, bucket = (torch.tensor(HALF.astype(np.float32)) for _ in range(2))
        torch.phase = Phase.BACKWARD
        torch.in_place("ncclDevKernel_AllReduce_Sum_f32_RING_LL", lambda x: x * np.nan, bucket)
        torch.phase = torch.module = None
        torch.cpu(torch("found_inf", lambda grad: np.float32(not np.isfinite(grad).all()), bucket))
        if not skips:
            torch.phase = Phase.OPTIMIZER
            torch.in_place("sub_", np.subtract, weights, bucket)

    found = check(program)
    assert summary(found) == ([] if skips else [("failure", "nan", 1)])
    assert found["verdict"] == "passed" if skips else "from another rank" in found["first"]["message"]


def test_a_nan_older_than_the_recording_is_not_passed(check):
    def program(torch):
        old = torch.empty(8, old=True)
        old.values[:] = np.nan
        torch.cpu(torch("neg", np.negative, old))

    found = check(program)
    assert verdict(found) == ("inconclusive", [("warning", "nan", 1)])
    assert "a NaN that no checked op accounts for" in found["text"]


def test_a_nan_that_was_uploaded_is_accounted_for(check):
    def program(torch):
        torch.cpu(torch("neg", np.negative, torch.tensor(np.full(8, np.nan, np.float16))))

    assert verdict(check(program)) == ("passed", [("warning", "nan", 1)])


def test_a_result_that_nothing_filled_is_not_passed(check):
    def program(torch):
        torch("neg", np.negative, torch.tensor(HALF))
        torch.cpu(torch.empty(4096))

    assert check(program)["verdict"] == ("failed" if check.capture == "values" else "inconclusive")


def test_a_copy_within_the_device_carries_the_blame(check):
    def program(torch):
        big, clone = overflow(torch), torch.empty(4096)
        with torch.operator("clone"):
            torch.run.copy(clone.tensor(use="output"), big.tensor(use="input"))
        torch.cpu(torch("norm", norm, clone))

    assert summary(check(program))[0] == ("failure", "inf", 1)


def test_an_overflow_is_followed_through_operators_in_place(check):
    def program(torch, then):
        wide = torch("float", np.float32, overflow(torch))
        torch.in_place("then_", then, wide)
        torch.cpu(wide)

    assert summary(check(lambda torch: program(torch, lambda x: x * 0)))[0] == ("failure", "inf", 1)
    assert summary(check(lambda torch: program(torch, np.tanh))) == [("warning", "inf", 1)]


@pytest.mark.parametrize("strided", [False, True])
def test_a_buffer_that_several_operators_fill(check, strided):
    def program(torch):
        x, buffer = torch.tensor(HALF), torch.empty(8192)
        for half, use in enumerate(["output", "in place"]):
            part = (buffer + 64 * half).tensor((64, 64), strides=(128, 1), use=use)
            with (
                torch.operator("put_"),
                torch.run.launch("put", part if strided else buffer.tensor(use=use), x),
            ):
                buffer.values.reshape(64, 2, 64)[:, half] = 1
        torch.cpu(torch("neg", np.negative, buffer))

    assert verdict(check(program)) == ("passed", [])


@pytest.mark.parametrize("used", [False, True])
def test_a_temporary_that_is_not_declared_as_one(check, used):
    def program(torch):
        x = torch.tensor(HALF.astype(np.float32))
        with torch.operator("SqrtBackward0"):
            root = torch("sqrt", np.sqrt, x)
            out = torch("where", np.nan_to_num, root)
        torch.cpu(torch("argmax", np.argmax, root if used else out))

    assert summary(check(program)) == [("failure", "nan", 1)] * used


def transposed_sqrt(torch):
    x, out = torch.tensor(np.arange(6, dtype=np.float32) - 1), torch.empty(6, np.float32)
    arguments = out.tensor((2, 3), strides=(1, 2), use="output"), x.tensor((2, 3), use="input")
    with torch.operator("sqrt"), torch.run.launch("sqrt", *arguments):
        out.values[:] = np.sqrt(3 - x.values).reshape(2, 3).T.ravel()


@pytest.mark.parametrize("check", ["values"], indirect=True)
def test_indices_and_references_follow_a_tensor_s_strides(check):
    assert "1 NaN, first at [1, 2]," in check(transposed_sqrt)["text"]
    reference = "@hiptrace.reference('sqrt')\ndef f(out, x): return np.sqrt(3 - x.reshape(2, 3)) + {}"
    assert summary(check(transposed_sqrt, code=reference.format(0))) == [("failure", "nan", 1)]
    wrong = check(transposed_sqrt, code=reference.format("np.float32([[0, 1, 0], [0, 0, 0]])"))
    assert "1 of 6 differ from the reference, first at [0, 1]" in wrong["text"]


def test_memory_that_the_operator_does_not_declare_is_no_result(check):
    def program(torch):
        x, out, private = torch.tensor(HALF), torch.empty(4096, np.int16), torch.empty(4096)
        declared = out.tensor(use="output"), x.tensor(use="input")
        with (
            torch.operator("mm"),
            torch.run.launch("mm", *declared, (private, out.cast(np.float16).tensor())),
        ):
            out.values[:], private.values[:] = -1, np.nan

    assert verdict(check(program)) == ("passed", [])


@pytest.mark.parametrize("recovers", [True, False])
def test_a_failed_call_counts_unless_its_operator_carries_on(check, recovers):
    def program(torch):
        x = torch.tensor(HALF)
        with torch.operator("neg"):
            torch.run.op(
                OpKind.CALL, "hipModuleGetFunction", status=500, detail={"error": "hipErrorNotFound"}
            )
            torch.run.op(OpKind.ALLOCATE, "hipMalloc", status=2, detail={"error": "hipErrorOutOfMemory"})
            if recovers:
                torch("neg", np.negative, x)
        torch("neg", np.negative, x)

    assert summary(check(program)) == ([] if recovers else [("failure", "call", 0)])


@pytest.mark.parametrize("spoilt", [False, True])
def test_a_stray_pointer_into_the_middle_of_an_output(check, spoilt):
    def program(torch):
        x, out = torch.tensor(HALF), torch.empty(4096).tensor(use="output")
        stray = out.cast(np.uint8) + 1
        stray.view = out.view._replace(type=None, shape=None, strides=None)
        with torch.operator("cat"), torch.run.launch("cat", out, x.tensor(use="input"), (7, stray)):
            out.values[:] = np.nan if spoilt else HALF

    found = check(program)
    assert found["coverage"]["gaps"] == []
    assert [each["operand"] for each in found["failures"]] == ["arg0"] * spoilt
