"""The digests after a launch wait for the next call, and are still those of that launch alone."""

import signal

import pytest

DIGESTS = ["--capture", "digests"]


def digests(recording):
    return [[(o.before, o.after) for o in op.operands] for op in recording.launches]


@pytest.mark.parametrize(("end", "status"), [("return", 0), ("abort", -signal.SIGABRT)])
@pytest.mark.every_runtime
def test_they_are_those_of_a_run_that_waits(runtime, trace, end, status):
    program = runtime.build("bursts")
    queued = trace(program, end, options=DIGESTS, env=runtime.digest_env, status=status)
    assert not queued.process.info.waited
    assert queued.gaps == []
    assert digests(queued) == digests(trace(program))
