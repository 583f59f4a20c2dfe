"""The user's references, and files of expected values."""

import numpy as np
import pytest
from checking import Checker, pick, summary

from hiptrace import HiptraceError

X = np.linspace(1, 2, 100, dtype=np.float32)
TIE = '@hiptrace.reference("scale"{})\ndef scale({}):\n    {}\n'
PLAIN = "out, x, by, n"


@pytest.fixture
def check(tmp_path):
    return Checker(tmp_path)


def record(check, spoil=None, name="scale(float*, float const*, float, int)", pooled=False, seed=0):
    """Three launches, of which `spoil` changes the second. The last four elements of `out` are garbage."""
    with check.recording(seed=seed) as run:
        x = run.upload(X, to=run.allocate(204 if pooled else 100))
        out = x + 100 if pooled else run.allocate(104)
        for by in (2.0, 3.0, 4.0):
            with run.launch(name, out, x, by, 100):
                out.values[:100] = X * by
                if spoil and by == 3:
                    spoil(out.values)


def off_by(factor):
    return lambda values: values[40:42].__imul__(factor)


@pytest.mark.parametrize(
    ("keywords", "parameters", "body"),
    [
        ("", PLAIN, "return x[:n] * by"),
        ("", PLAIN, "return (x[:n].astype(np.float64) * by).reshape(10, 10)"),
        ("", PLAIN, "out[:n] = x[:n] * by"),
        ("", PLAIN, "return {'out': x[:n] * by}"),
        (", output=0", "*args", "return list(args[1][:100] * args[2])"),
        ("", "launch", "return {'arg0': launch.args[1].before[:100] * launch.args[2].before}"),
    ],
)
@pytest.mark.parametrize(
    "form", [{}, {"name": "scale"}, {"pooled": True}], ids=["typed", "untyped", "pooled"]
)
def test_each_way_to_give_a_result(check, keywords, parameters, body, form):
    code = TIE.format(keywords, parameters, body)
    record(check, **form)
    good = check(code=code)
    assert (good["verdict"], good["coverage"]["referenced"]) == ("passed", 3), good["text"]
    record(check, off_by(2), **form)
    bad = check(code=code)
    assert summary(bad) == [("failure", "reference", 2)]
    assert pick(bad["first"], "operand dtype first_index count") == ("arg0", "float32", 40, 2)
    assert f"{X[40] * 6!s}, expected {X[40] * 3!s}" in bad["text"]


def test_comparisons_come_from_the_options_or_the_decorator(check):
    record(check, off_by(1.001))
    code = TIE.format("", PLAIN, "return x * by")
    verdicts = [
        check(code=code, **options)["exit"] for options in ({}, {"rtol": 0.01}, {"first": 40}, {"ulp": 2})
    ]
    assert verdicts == [1, 0, 0, 1]
    assert check(code=TIE.format(", atol=0.1", PLAIN, "return x * by"))["exit"] == 0
    record(check, lambda values: values[:100].__setitem__(..., values[99::-1]))
    assert [check(code=code, unordered=choice)["exit"] for choice in (False, True)] == [1, 0]


@pytest.mark.parametrize("body", ["return x * by", "out[:n] = x * by"])
def test_a_write_past_the_reference_s_result(check, body):
    record(check, lambda values: values[101:102].fill(5))
    assert pick(check(code=TIE.format("", PLAIN, body))["first"], "launch_a first_index count") == (2, 101, 1)


@pytest.mark.parametrize(
    "body", ["return launch.args[0].after[:100].max() < 9", "assert launch.args[0].after[40] < 8"]
)
def test_properties(check, body):
    record(check, off_by(3))
    found = check(code=TIE.format("", "launch", body))
    assert summary(found) == [("failure", "reference", 2)]
    assert "refs.py:" in found["first"]["message"]


@pytest.mark.parametrize(
    ("parameters", "body", "message"),
    [
        (PLAIN, "return np.add(x, x[:3])", "refs.py:4: ValueError: operands could not"),
        (PLAIN, "raise SystemExit(0)", "refs.py:4: SystemExit"),
        (PLAIN, "return np.ones((50, 3))", "refs.py:2 gave shape (50, 3) for arg0, which is float32[104]"),
        (PLAIN, "return {'arg9': x}", "refs.py:2 names 'arg9', but the operands are arg0, arg1"),
        (PLAIN, "return x, x, x", "no evident output"),
        (PLAIN, "return 'text'", "cannot be float32"),
        (PLAIN, "return {}", "gave no arrays"),
        ("out, x", "return x", "refs.py:2 must take the kernel's 4 arguments"),
    ],
)
def test_a_broken_reference_blames_no_kernel(check, parameters, body, message):
    record(check)
    found = check(code=TIE.format("", parameters, body))
    assert (summary(found), found["verdict"], found["exit"]) == (
        [("error", "reference", 1)],
        "inconclusive",
        2,
    )
    assert "scale(float*" in found["text"]
    assert found["coverage"]["referenced"] == 0
    assert message in found["text"]


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ("x * by", "is a `return` missing?"),
        ("return x.sum()", "gave shape (), but the kernel changed 99 more"),
    ],
)
def test_a_slip_that_looks_like_a_wrong_kernel_gets_a_hint(check, body, hint):
    record(check)
    assert hint in check(code=TIE.format("", PLAIN, body))["text"]


def test_a_vector_in_a_struct_is_a_row_of_numbers(check):
    number = {"name": "float", "size": 4, "encoding": "float"}
    lanes = [{"name": "data", "offset": 0, "type": {"array": number, "count": 3}}]
    vector = {"name": "HIP_vector_type<float, 3U>", "size": 12, "fields": lanes}
    body = {"name": "Body", "size": 12, "fields": [{"name": "at", "offset": 0, "type": vector}]}
    with check.recording() as run:
        bodies = run.upload(X[:12])
        with run.launch("scale(Body*)", bodies, debug={0: {"pointer": body}}):
            bodies.values[2::3] += 1
            bodies.values[5] = 0
    text = check(code=TIE.format("", "bodies", "bodies['at'][:, 2] += 1"))["text"]
    assert "1 of 4 differ from the reference, first at [1].at.z" in text


def test_a_reference_that_matches_nothing_is_inconclusive(check):
    record(check)
    found = check(code="@hiptrace.reference('scael')\ndef scale(launch): pass")
    assert (found["exit"], "refs.py:2 was not used" in found["text"]) == (3, True)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def (", "refs.py:2: SyntaxError"),
        ("hiptrace.reference('scale', rtol='1')", "refs.py:2: rtol is '1'; it must be a number$"),
        ("hiptrace.reference('scale', rtoll=1)", "did you mean 'rtol'"),
        ("import no_such_module", "refs.py:2: ModuleNotFoundError"),
        ("pass", "has no references"),
        ("@hiptrace.reference\ndef scale(launch): pass", "needs a kernel's name"),
        ("@hiptrace.reference('k', atol=-1)\ndef scale(launch): pass", "refs.py:2.*atol is -1"),
    ],
)
def test_a_file_that_cannot_be_loaded(check, code, message):
    record(check)
    with pytest.raises(HiptraceError, match=message):
        check(code=code)


def test_expected_files(check, tmp_path, hiptrace):
    record(check)
    np.save(tmp_path / "last.npy", X * 4)
    np.savez(tmp_path / "second.npz", arg0=X * 3)
    hiptrace("export", "run", 2, "-o", "exported.npz", status=0)
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    record(check, off_by(2), seed=1)
    for selector in ("", "scale=", "sc*:arg0=", "3="):
        assert check(f"{selector}{tmp_path}/last.npy")["exit"] == 0
    for name in ("second.npz", "exported.npz"):
        assert pick(check(f"2={tmp_path}/{name}")["first"], "launch_a first_index count") == (2, 40, 2)
    assert check(tmp_path / "second.npz")["first"]["count"] == 100
    assert check(f"9={tmp_path}/last.npy")["exit"] == 3
    with pytest.raises(HiptraceError, match="cannot read"):
        check(tmp_path / "pickle.npy")


def test_code_runs_only_when_named_and_cannot_spoil_the_json(check, tmp_path, hiptrace):
    record(check)
    (tmp_path / "refs.py").write_text(
        "import hiptrace\nprint('loaded')\n" + TIE.format("", PLAIN, "print(n); return x * by")
    )
    assert hiptrace("check", "run", status=0).stderr == ""
    result = hiptrace("check", "run", "--reference", "refs.py", "--json", "--exact", status=0)
    assert (result.json["coverage"]["referenced"], result.stderr.split()[:2]) == (
        3,
        ["loaded", "100"],
    )


def test_a_file_that_lacks_the_operand(check, tmp_path):
    record(check)
    np.savez(tmp_path / "two.npz", arg0=X, arg1=X)
    with pytest.raises(HiptraceError, match="no array for arg2; it has arg0, arg1"):
        check(f"scale:arg2={tmp_path / 'two.npz'}")


@pytest.mark.parametrize(("error", "status"), [(1, 0), (1.01, 1)])
def test_expected_values_in_a_narrower_float_have_its_tolerance(check, tmp_path, error, status):
    np.save(tmp_path / "half.npy", (X * 3).astype(np.float16))
    record(check, off_by(error))
    assert check(f"2={tmp_path}/half.npy")["exit"] == status
