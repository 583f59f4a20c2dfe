"""The flags that choose what is kept."""

import pytest
import rig

from hiptrace.model.ops import Gap
from hiptrace.model.selectors import bare_name


@pytest.fixture
def layers(runtime, trace):
    """15 launches: `multiply`, `add_bias` and `activate`, five times."""
    return lambda *options: trace(*rig.case(runtime, "missing_launch"), options=options)


def kept(recording):
    """The launches that have values. The others must say why they have none."""
    assert {op.gaps for op in recording.launches} <= {0, Gap.UNSELECTED}
    assert recording.run.complete
    return [op for op in recording.launches if not op.gaps and recording.after(op)]


def test_kernel_patterns(layers):
    assert [op.launch for op in kept(layers("--kernel", "add_*"))] == [2, 5, 8, 11, 14]
    both = kept(layers("--kernel", "add_*", "--kernel", "multiply"))
    assert {bare_name(op.name) for op in both} == {"add_bias", "multiply"}


@pytest.mark.parametrize(("window", "numbers"), [("4:6", [4, 5, 6]), ("2", [1, 2]), ("14:", [14, 15])])
def test_a_window_of_launches(layers, window, numbers):
    assert [op.launch for op in kept(layers("--launches", window))] == numbers


def test_a_pattern_that_matches_nothing_is_reported(layers):
    assert "no_such_kernel" in layers("--kernel", "no_such_kernel").stderr


def test_the_levels_record_the_same_ops_and_digests(layers):
    values, digests, calls = (layers("--capture", level) for level in ("values", "digests", "calls"))
    for other in (digests, calls):
        assert [op.name for op in other.ops] == [op.name for op in values.ops]
        assert other.stdout == values.stdout
    outputs = [[r.operand(op, "arg0").after for op in r.launches] for r in (values, digests, calls)]
    assert outputs[1] == outputs[0]
    assert outputs[2] == [None] * 15
    assert [digests.after(op) for op in digests.launches] == [None] * 15
    assert not calls.process.info.waited


def test_past_the_size_limit_digests_are_kept(runtime, trace):
    program = runtime.build("calls/memory_kinds")
    full, limited = trace(program, "bulky"), trace(program, "bulky", options=["--max-size", "6M"])
    assert full.path.stat().st_size > 24 << 20
    assert limited.path.stat().st_size < 8 << 20
    assert "--max-size" in limited.stderr
    assert (limited.launches[0].gaps, limited.launches[-1].gaps) == (0, Gap.SIZE_LIMIT)
    assert [op.operands[0].after for op in limited.launches] == [op.operands[0].after for op in full.launches]


@pytest.mark.parametrize(("fill", "byte"), [("zero", "00"), ("nan", "ff")])
def test_fresh_memory_is_filled(runtime, trace, fill, byte):
    recording = trace(runtime.build("calls/memory_kinds"), "unwritten", options=["--fill", fill])
    assert recording.stdout.split() == [byte * 64] * 2
    assert recording.run.info.fill == fill


def test_a_launch_that_changes_nothing_adds_no_chunk(runtime, trace):
    few, many = (trace(*rig.case(runtime, "tuning_then_overflow", "good", trials)) for trials in (1, 200))
    assert many.run.launches == few.run.launches + 199
    count = "SELECT count(*) FROM chunks"
    assert many.process.file.fetch(count) == few.process.file.fetch(count)
