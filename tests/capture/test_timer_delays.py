"""XLA's tuner holds a stream with a kernel that waits for the host, and so must not be waited for."""

import pytest

from hiptrace.model.ops import detail_of


@pytest.mark.parametrize(
    ("capture", "memory", "left_out"),
    [("values", "plain", 1), ("digests", "pool", 1), ("digests", "plain", 0)],
)
def test_a_delay_is_left_out_only_where_ops_are_waited_for(runtime, trace, capture, memory, left_out):
    command = runtime.build("timer_delay"), memory
    recording = trace(*command, options=["--capture", capture], env=runtime.digest_env)
    assert (recording.stdout, recording.gaps) == ("in time\nout 128\n", [])
    assert [detail_of(op).get("left_out", 0) for op in recording.launches] == [0, left_out, 0]
