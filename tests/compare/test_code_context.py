"""What a diff says of a kernel's code, and which names a rule takes."""

import pytest
from diffing import diff_files
from kernels import samples
from synthetic import SyntheticRun

from hiptrace.model.kernels import Code

OLD = Code("aaaa", "clang 19.1.7", registers=24, spills=0)
NEW = Code("bbbb", "clang 22.1.0", registers=24, spills=3)
CHANGES = [
    "the kernel's code differs",
    "compiler clang 19.1.7 in A, clang 22.1.0 in B",
    "spills 0 in A, 3 in B",
]


def two_runs(folder, *builds):
    """The second launch writes other values in each."""
    for number, options in enumerate(builds):
        with SyntheticRun(folder / f"{number}.hiptrace") as run:
            first, second = run.upload(samples()), run.upload(samples())
            with run.launch("begin(float*)", first):
                first.values[:] = 1
            with run.launch("step(float*, float*)", first, second, **options):
                second.values[:] = 2 + number
    return folder / "0.hiptrace", folder / "1.hiptrace"


@pytest.mark.parametrize(
    ("a", "b", "context"),
    [
        (("one", OLD), ("two", OLD), []),
        (("one", OLD), ("two", OLD._replace(compiler="clang 20")), []),
        (("one", OLD), ("two", NEW), CHANGES),
        (("one", Code()), ("one", NEW), []),
        (("one", Code()), ("two", NEW), ["code object differs"]),
        ((None, Code()), ("two", NEW), []),
    ],
)
def test_each_kind_of_hash_is_compared_only_with_its_own(tmp_path, a, b, context):
    outcome = diff_files(*two_runs(tmp_path, *({"code_hash": whole, "code": own} for whole, own in (a, b))))
    assert outcome["first"]["context"] == context
    assert ("code, grid and scalars agree" in outcome.text) == (not context and a[0] is not None)


@pytest.mark.parametrize(
    ("name", "selector", "verdict"),
    [
        ("out", ":out", "same"),
        ("arg0", "step:arg0", "diverged"),
        ("dst", ":dst", "diverged"),
        ("dst", "step:dst", "same"),
    ],
)
def test_a_name_does_not_capture_what_was_meant_for_a_path(tmp_path, name, selector, verdict):
    runs = two_runs(tmp_path, *[{"names": ["in", name]}] * 2)
    assert diff_files(*runs, ignore=[selector])["verdict"] == verdict
