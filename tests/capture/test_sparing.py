"""Large inputs are taken on trust under digests, and swept before they go."""

import signal

import pytest
import rig
from diffing import assert_same, diff_files, named

from hiptrace.compare.facts.spared import trusted_in

DIGESTS = ["--capture", "digests"]
FIFTH = 12  # The launch of `apply` at step 5.
ABORTED = -signal.SIGABRT


@pytest.fixture
def traced(runtime, tmp_path):
    def trace(*words, options=(), program="sparing", **more):
        command = runtime.build(program, "-g"), *words
        return rig.trace(
            runtime, tmp_path, *command, options=[*DIGESTS, *options], env=runtime.digest_env, **more
        )

    return trace


@pytest.fixture
def amid_noise(traced):
    """Diffs a healthy run of the second program against one with those words."""

    def diff(*words, status=0, **choices):
        good = traced(program="sparing_amid_noise").path
        return diff_files(good, traced(*words, program="sparing_amid_noise", status=status).path, **choices)

    return diff


def trusting(recording):
    return [op.launch for op in recording.launches if trusted_in(op)]


def digests(recording):
    return [[(o.path, o.after) for o in op.operands] for op in recording.launches]


def test_carried_digests_are_those_that_would_have_been_measured(traced):
    spared, thorough = traced("long"), traced("long", options=["--launches", "1:160"])
    assert digests(spared) == digests(thorough)
    assert trusting(thorough) == []
    assert sorted(set(range(2, 161, 2)) - set(trusting(spared))) == [2, 132]
    assert (spared.process.sweeps, spared.process.info.unverified, spared.gaps) == ([], False, [])


@pytest.mark.parametrize("end", ["return", "_exit", "free", "free_async", "reset", "overwrite", "long"])
@pytest.mark.every_runtime
def test_a_stray_write_is_found_however_the_memory_ends(traced, end):
    recording = traced("stray_unread", end)
    (sweep,) = recording.process.sweeps
    stray = recording.launches[FIFTH - 2]
    assert sweep.since < stray.number <= sweep.until
    assert sweep.expected == recording.launches[1].operands[1].before != sweep.found
    assert not recording.process.info.unverified
    assert max(trusting(recording)) == (130 if end == "long" else 16)


def test_a_pointer_into_trusted_memory_is_measured_once(traced):
    spared, thorough = traced("inside", "stray"), traced("inside", "stray", options=["--launches", "1:16"])
    assert digests(spared)[:FIFTH] == digests(thorough)[:FIFTH]
    assert (trusting(spared), len(spared.process.sweeps)) == (list(range(4, 17, 2)), 1)


def test_a_kernel_that_writes_its_const_argument_is_never_trusted(traced):
    recording = traced("cheat")
    assert {recording.process.launch(launch).name[:5] for launch in trusting(recording)} == {"apply"}
    assert recording.process.sweeps == []


def test_nothing_is_carried_from_one_stream_to_another(traced):
    assert trusting(traced("two_streams")) == []


def test_an_origin_is_confirmed_only_once_its_inputs_are_verified(traced):
    good = traced().path
    assert_same(diff_files(good, traced().path))
    assert named(diff_files(good, traced("fault").path)) == [([FIFTH], [FIFTH], "confirmed", "equal_inputs")]
    outcome = diff_files(good, traced("fault", "abort", status=ABORTED).path)
    assert named(outcome) == [([FIFTH], [FIFTH], "likely", "equal_inputs")]
    assert "taken on trust" in outcome.text
    assert "agree, as far as they were measured" in outcome.text


def test_an_unchanged_kernel_is_not_named_on_inputs_that_were_never_swept(amid_noise):
    outcome = amid_noise("stray", "abort", status=ABORTED)
    assert named(outcome) == [([18], [18], "suspect", "maybe_input")]


def test_noise_does_not_clear_the_reader_of_a_stray_write(amid_noise):
    assert named(amid_noise("noisy", "stray")) == [([18], [18], "suspect", "maybe_input")]


def test_rounding_is_not_said_to_be_all_where_a_stray_write_was_found(amid_noise):
    assert amid_noise("noisy", rtol=1e-9).text.startswith("ROUNDING ONLY")
    text = amid_noise("noisy", "stray_unread", rtol=1e-9).text
    assert text.startswith("DIVERGED, but digests cannot show the origin: a stray write")
    assert "hiptrace hunt" in text


def test_results_that_come_by_queued_copies_are_counted_and_show_a_nan(amid_noise):
    assert "1 of 8 transfers differs" in amid_noise("nan").text
    assert "differ in NaN or Inf; 8 of 8 transfers" in amid_noise("noisy", "nan").text


def test_the_reader_of_a_stray_write_is_not_named(traced, hiptrace):
    outcome = diff_files(traced().path, bad := traced("stray").path)
    assert "an input whose digests were spared may explain its error" in outcome.text
    assert f"--launches 2:{FIFTH} " in outcome.text
    assert "allocation 3 changed in launches 3:16" in hiptrace("show", bad).stdout
    assert (outcome["verdict"], outcome["origins"]) == ("diverged", [])
    assert "B: memory that was taken on trust changed somewhere in launches 3 to 16" in outcome.text


def test_a_stray_write_that_nothing_read_prevents_same_unless_both_runs_make_it(traced):
    bad = traced("stray_unread").path
    assert diff_files(traced().path, bad)["verdict"] == "inconclusive"
    assert_same(diff_files(bad, traced("stray_unread").path))


def test_check_does_not_blame_the_reader_of_a_stray_nan(traced, hiptrace):
    found = hiptrace("check", traced("stray", "nan").path, "--json", status=3).json
    (advice,) = (gap for gap in found["coverage"]["gaps"] if "launches 3:16" in gap)
    again = traced("stray", "nan", options=advice.partition("record with ")[2].split())
    assert hiptrace("check", again.path, "--json", status=1).json["first"]["check"] == "stray"


def test_nor_does_it_when_the_sweep_never_came(traced, hiptrace):
    found = hiptrace("check", traced("stray", "nan", "abort", status=ABORTED).path, "--json").json
    assert "nan" not in [each["check"] for each in found["failures"]]
    assert any("or read from arg1" in each["message"] for each in found["warnings"])


@pytest.mark.parametrize("word", ["stray", "stray_unread"])
def test_a_hunt_looks_where_the_digests_were_spared(runtime, hiptrace, word):
    program = runtime.build("sparing", "-g")
    commands = "--good", f"{program} long", "--bad", f"{program} long {word}"
    found = hiptrace("hunt", "--json", *commands, env=runtime.env | runtime.digest_env, status=1).json
    assert (found["first"]["kind"], found["first"]["launches"]["b"]) == ("kernel", [FIFTH - 1])
