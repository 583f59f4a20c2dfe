"""Which operands get sketches, and that each way of making them gives those of the values."""

import math

import numpy as np
import pytest
import rig
from diffing import diff_files

from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.compare.rules import Rules
from hiptrace.model.digest import digest_of
from hiptrace.model.elements import dtype_named
from hiptrace.model.ops import Gap, OpKind

DIGESTS = ["--capture", "digests"]
NO_GARBAGE = {"CPU_HSA_GARBAGE": "0"}


def sketches(recording):
    """Of the launches and of what follows them."""
    process, first = TypedProcess(recording.process, Rules()), recording.launches[0].number
    return {
        (op.name.partition("(")[0], op.site.kind, operand.path, moment): sketch
        for op in recording.ops
        if op.site.kind is OpKind.LAUNCH or op.number > recording.launches[-1].number > first
        for operand in op.operands
        for moment in ("before", "after")
        if (sketch := process.sketch(op, operand, getattr(operand, moment)))
    }


@pytest.fixture(scope="module")
def with_values(runtime, tmp_path_factory):
    program = runtime.build("calls/floats", "-g")
    return rig.trace(runtime, tmp_path_factory.mktemp("values"), program, env=NO_GARBAGE)


@pytest.mark.parametrize("kernel", [True, False], ids=["device", "host"])
@pytest.mark.parametrize("options", [DIGESTS, ["--max-size", "300K"]], ids=["digests", "past the limit"])
def test_a_run_without_values_has_their_sketches(runtime, tmp_path, with_values, options, kernel):
    env = NO_GARBAGE | (runtime.digest_env if kernel else {})
    recording = rig.trace(runtime, tmp_path, *with_values.run.info.command, options=options, env=env)
    assert recording.process.digests_on_host == (not kernel)
    assert recording.after(recording.launches[0]) is None
    assert {op.gaps for op in recording.ops} <= {0, Gap.SIZE_LIMIT}
    assert rig.execute(with_values.path, "SELECT * FROM sketches") == []
    found, wanted = sketches(recording), sketches(with_values)
    assert {(name, path, sketch.floats.format) for (name, _, path, _), sketch in found.items()} == {
        ("vectors", "arg0", "float32"),
        ("vectors", "arg1", "float16"),
        ("in_struct", "arg0+8", "float64"),
        ("in_struct", "symbol weights", "float32"),
        ("in_table", "arg0[0]", "float32"),
        ("in_table", "arg0[1]", "float32"),
        ("untyped", "arg0", "float32"),
        ("hipMemset", "dst", "float32"),
        ("hipMemcpy", "src", "float32"),
        ("hipMemcpy", "dst", "float32"),
    }
    assert found.keys() == wanted.keys()
    for key, sketch in found.items():
        assert (sketch.floats, sketch[3:]) == (wanted[key].floats, wanted[key][3:]), key
        assert math.dist(sketch.sums, wanted[key].sums) <= sketch.rounding, key
        assert sketch.norm == pytest.approx(wanted[key].norm, rel=1e-5), key
    assert found["hipMemcpy", OpKind.COPY, "dst", "after"][-3:] == (1, 0, 1)


def test_the_errors_that_the_devices_sketches_give_are_near_the_true_ones(runtime, tmp_path):
    program, env = runtime.build("calls/noisy_floats"), runtime.digest_env
    values, digests = (
        [rig.trace(runtime, tmp_path, program, *bad, options=options, env=env) for bad in ([], ["bad"])]
        for options in ([], DIGESTS)
    )
    origins = diff_files(*(recording.path for recording in digests), exact=True)["origins"]
    assert len(origins) == 12
    for origin, *ops in zip(origins, *(recording.launches for recording in values), strict=True):
        dtype = dtype_named(origin["dtype"])
        a, b = (np.array(run.after(op, dtype=dtype), float) for run, op in zip(values, ops, strict=True))
        assert origin["error"] == pytest.approx(np.linalg.norm(a - b) / np.linalg.norm(a), rel=0.35)


def test_a_large_input_is_sketched_again_once_it_has_been_written(runtime, tmp_path):
    env = runtime.digest_env | NO_GARBAGE
    recording = rig.trace(runtime, tmp_path, runtime.build("calls/reread"), options=DIGESTS, env=env)
    process = TypedProcess(recording.process, Rules())
    reads = [op for op in recording.launches if op.name.startswith("read")]
    assert [process.sketch(op, op.operands[0], op.operands[0].before).largest for op in reads] == [
        1,
        1,
        2,
        2,
        3,
    ]


def test_each_of_very_many_operands_gets_its_digest_and_sketch(runtime, tmp_path):
    program = runtime.build("calls/many_rows")
    recording = rig.trace(runtime, tmp_path, program, options=DIGESTS, env=runtime.digest_env)
    process, last = TypedProcess(recording.process, Rules()), recording.launches[-1]
    rows = last.operands[1:]
    assert recording.gaps == []
    assert [row.after for row in rows] == [digest_of(np.float32(i + 0.75).tobytes()) for i in range(1100)]
    found = [process.sketch(last, row, row.after) for row in rows]
    assert [sketch and sketch.largest for sketch in found] == [i + 0.75 for i in range(1100)]
