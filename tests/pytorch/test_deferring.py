"""A huge tensor that small launches update is digested only now and then."""

import signal

import pytest
import rig
from diffing import assert_same, diff_files, named

from hiptrace.model.ops import Gap


@pytest.fixture(scope="module")
def cached(runtime, script, torch_env, tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("cached"), {}

    def trace(*words, status=0):
        if words not in made:
            command, options = (*script, "cached", *words), ["--capture", "digests"]
            made[words] = rig.trace(runtime, folder, *command, options=options, env=torch_env, status=status)
        return made[words]

    return trace


def test_it_is_swept_once_at_the_end(cached, hiptrace):
    recording = cached()
    deferred = [op.launch for op in recording.launches if op.gaps == Gap.DEFERRED]
    assert deferred == [launch + 3 * step for step in range(3, 8) for launch in (2, 3)]
    (sweep,) = recording.process.sweeps
    assert (sweep.size, sweep.expected, sweep.until) == (65 << 20, None, recording.process.last_op)
    assert_same(diff_files(recording.path, cached("again").path))
    assert hiptrace("check", recording.path, "--json").json["verdict"] == "passed"


def test_a_large_workspace_is_not_digested(traced):
    digests, values = (
        traced("train", "large_workspace", options=["--capture", level]) for level in ("digests", "values")
    )
    blank = {(each.view.use, each.size) for op in digests.launches for each in op.operands if not each.after}
    assert (blank, digests.gaps) == ({("scratch", 1 << 20)}, [])
    assert_same(diff_files(digests.path, values.path))


def test_rounding_passes_through_it(cached):
    assert_same(diff_files(cached().path, cached("noisy").path))


def test_a_fault_before_it_is_the_only_one_named(cached):
    assert named(diff_files(cached().path, cached("bad_input").path)) == [
        ([16], [16], "confirmed", "equal_inputs")
    ]


def test_a_wrong_write_makes_its_writer_and_reader_suspects(cached):
    outcome = diff_files(cached().path, cached("bad_write").path)
    assert named(outcome) == [([17, 18], [17, 18], "suspect", "maybe_input")]


def test_a_wrong_write_that_nothing_reads_prevents_same(cached):
    outcome = diff_files(cached("unread").path, cached("unread", "bad_write").path)
    assert outcome["verdict"] == "inconclusive"
    assert "a huge tensor" in outcome.text


def test_a_nan_is_not_laid_to_its_reader(cached, hiptrace):
    found = hiptrace("check", cached("nan").path, "--json", status=3).json
    assert any("came to hold NaN or Inf" in gap for gap in found["coverage"]["gaps"])


def test_writes_that_were_never_swept_prevent_same(cached):
    path = cached("abort", status=-signal.SIGABRT).path
    assert "before what it wrote to a huge tensor was digested" in diff_files(path, path).text


def test_a_wrong_write_does_not_vanish_in_the_size_of_the_tensor(cached):
    outcome = diff_files(cached("unread").path, cached("unread", "bad_write").path, rtol=0.5)
    assert outcome["verdict"] == "inconclusive"


def test_a_write_that_is_rounded_otherwise_is_same_but_not_bit_for_bit(cached):
    outcome = diff_files(cached("unread").path, cached("unread", "rounded_write").path)
    assert_same(outcome)
    assert "bit for bit" not in outcome.text


def test_nor_does_it_vanish_in_the_noise_of_the_other_writes(cached):
    words = "unread", "first_row", "full"
    outcome = diff_files(cached(*words).path, cached(*words, "coarse", "bad_write").path, rtol=0.02)
    assert (outcome["verdict"], outcome["origins"], outcome["suspects"]) == ("inconclusive", [], [])
    assert "one wrong write from the noise of many" in outcome.text


@pytest.mark.parametrize(("more", "verdict"), [((), "same"), (("slightly_bad",), "inconclusive")])
def test_noise_passes_only_if_it_would_in_one_write(cached, more, verdict):
    words = "unread", "first_row"
    outcome = diff_files(cached(*words).path, cached(*words, "coarse", *more).path, rtol=0.02)
    assert (outcome["verdict"], outcome["origins"], outcome["suspects"]) == (verdict, [], [])
