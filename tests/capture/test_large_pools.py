"""In a large block that the program divides up, operands end early, and sweeps verify the rest."""

from functools import cache

import pytest
import rig
from diffing import assert_same, diff_files, named

MIB = 1 << 20
UNPROTECTED = {
    "CPU_HSA_PROTECT": "0"
}  # Without protection keys, that costs each kernel a pass over the pool.
levels = pytest.mark.parametrize("level", ["values", "digests"])


@pytest.fixture(scope="module")
def pool(runtime, tmp_path_factory):
    """pool("digests", "layers bad") gives a Recording. Fresh memory has garbage, unless it is `zeroed`."""
    program, folder = runtime.build("large_pool"), tmp_path_factory.mktemp("pools")

    @cache
    def record(level, words, *options, zeroed=False, on_host=False):
        env = ({} if on_host else runtime.digest_env) | {"CPU_HSA_GARBAGE": str(int(not zeroed))}
        env |= UNPROTECTED
        options = ["--capture", level, *options]
        recording = rig.trace(runtime, folder, program, *words.split(), options=options, env=env)
        assert [reasons for *_, reasons in recording.gaps if reasons != ["outside the selection"]] == []
        return recording

    return record


def diff(a, b):
    return diff_files(a.path, b.path)


def origins(outcome):
    return [(op["launch_b"], op["certainty"]) for op in outcome["origins"]]


def extents(op):
    return [(operand.offset, operand.size) for operand in op.operands]


@levels
def test_a_fault_is_confirmed_and_garbage_is_not_stored(pool, level):
    good, bad = pool(level, "layers"), pool(level, "layers bad")
    assert origins(diff(good, bad)) == [(7, "confirmed")]
    assert bad.path.stat().st_size < 16 * MIB


def test_pointers_need_no_alignment_and_the_digests_no_kernel(pool):
    good, bad = pool("values", "layers unaligned"), pool("values", "layers unaligned bad", on_host=True)
    assert origins(diff(good, bad)) == [(7, "confirmed")]


def test_under_digests_an_operand_is_its_array_though_memory_is_reused(pool):
    close, apart = pool("digests", "layers"), pool("digests", "layers apart")
    assert extents(close.launches[1]) == [(4000, 4000), (8000, 4000)]
    assert extents(close.launches[6]) == [(6800, 2800), (9600, 2800)]
    assert_same(diff(close, apart))
    assert origins(diff(close, pool("digests", "layers noisy bad"))) == [(7, "likely")]


def test_runs_with_other_bounds_are_the_same(pool):
    close, apart = pool("values", "layers"), pool("values", "layers apart", zeroed=True)
    assert [size for _, size in extents(close.launches[0])] != [
        size for _, size in extents(apart.launches[0])
    ]
    outcome = diff(close, apart)
    assert_same(outcome)
    assert "length" not in outcome.text


def test_virtual_memory_may_grow(tmp_path):
    runtime = rig.usable(rig.HIP6)  # cpu-hsa has that API only in this form.
    command, options = (runtime.build("large_pool"), "layers", "virtual"), ["--capture", "digests"]
    good, bad = (
        rig.trace(runtime, tmp_path, *command, word, options=options, env=runtime.digest_env)
        for word in ("good", "bad")
    )
    assert extents(bad.launches[4]) == [(0, 4000), (128 * MIB, 2800)]
    assert origins(diff(good, bad)) == [(7, "confirmed")]


@levels
def test_a_launch_that_reads_past_its_operand_is_a_victim(pool, level):
    good, bad = pool(level, "reads_past"), pool(level, "reads_past bad")
    assert all(offset + size < 50 * MIB for offset, size in extents(bad.launches[2]))
    outcome = diff(good, bad)
    assert (origins(outcome), outcome["suspects"]) == ([(2, "confirmed")], [])


@levels
@pytest.mark.parametrize("zeroed", [True, False])
def test_nor_is_it_named_if_the_writer_was_not_captured(pool, level, zeroed):
    good, bad = (
        pool(level, f"reads_past {word}", "--launches", "3:", zeroed=zeroed) for word in ("good", "bad")
    )
    outcome = diff(good, bad)
    assert outcome["verdict"] == "diverged"
    assert [op for op in outcome["origins"] if op["kind"] == "kernel"] == []


@levels
def test_an_operand_grows_over_what_its_launch_wrote(pool, level):
    recording = pool(level, "long_write", zeroed=True)
    assert extents(recording.launches[0]) == [(MIB, 6 * MIB)]
    assert recording.process.sweeps == []
    if level == "values":
        assert not any(recording.before(recording.launches[0]))
        assert recording.after(recording.launches[0], dtype="float32")[-1] == 2 + (6 * MIB // 4 - 1) % 7


def test_a_write_over_garbage_that_was_not_stored_is_reported(pool):
    recording = pool("values", "long_write")
    (sweep,) = recording.process.sweeps
    number = recording.launches[0].number
    assert (sweep.offset, sweep.size, sweep.since, sweep.until) == (5 * MIB, 2 * MIB, number - 1, number)


@pytest.mark.parametrize("words", ["seeded", "seeded first unaligned"])
def test_a_seed_stores_no_garbage_and_a_length_loses_no_write(pool, words):
    good, bad, far = (pool("values", f"{words} {word}") for word in ("good", "bad", "far"))
    assert good.path.stat().st_size < 16 * MIB
    assert good.process.sweeps == []
    before, after = (read(good.launches[2], dtype="uint32") for read in (good.before, good.after))
    length = 6 * MIB // 4
    assert after[length - 1] == 0x41000000  # 8.0
    assert before[length - 64 : length] != after[length - 64 : length]
    assert before[length:] == after[length:] != []
    assert origins(diff(good, bad)) == [(2, "confirmed")]
    assert origins(diff(good, far)) == [(3, "confirmed")]


def test_against_works_beside_a_seed(pool):
    good = pool("values", "seeded good")
    steered = pool("values", "seeded bad far", "--against", good.path)
    assert origins(diff(good, steered)) == [(2, "confirmed"), (3, "confirmed")]


def test_only_a_pool_that_is_not_swept_hides_what_lies_before_a_pointer(pool):
    assert pool("digests", "overrun good", zeroed=True).process.info.notes == []
    (note,) = pool("digests", "seeded first").process.info.notes
    assert "memory before it is not seen" in note


@pytest.mark.parametrize(
    ("level", "ending"),
    [
        ("values", "free"),
        ("digests", "exit"),
        ("digests", "reset"),
        ("values", "abrupt"),
        ("values", "below"),
    ],
)
def test_a_stray_write_is_found_before_the_memory_goes(pool, level, ending):
    recording = pool(level, f"stray bad {ending}")
    (sweep,) = recording.process.sweeps
    assert (sweep.offset, sweep.size) == (0 if ending == "below" else 50 * MIB, 64 << 10)
    assert sweep.since < recording.launches[3].number <= sweep.until
    assert not recording.process.info.unverified


def test_a_stray_write_is_never_same_unless_both_runs_make_it(pool):
    assert diff(pool("digests", "stray"), pool("digests", "stray bad exit"))["verdict"] == "inconclusive"
    assert_same(diff(*(pool("digests", f"stray always {word}", zeroed=True) for word in ("exit", "free"))))


@levels
def test_the_reader_of_a_stray_write_is_not_named(pool, level):
    outcome = diff(pool(level, "stray read"), pool(level, "stray read bad"))
    assert (outcome["verdict"], outcome["origins"]) == ("diverged", [])
    assert outcome["suspects"]


def test_a_stray_writer_that_is_known_joins_its_reader(pool):
    good, bad = (pool("values", f"stray read {word}", "--launches", "1:9") for word in ("good", "bad"))
    assert named(diff(good, bad)) == [([4, 7], [4, 7], "suspect", "unmeasured_input")]


@levels
def test_an_operand_that_grew_in_one_run_prevents_same(pool, level):
    outcome = diff(*(pool(level, f"overrun {word}", zeroed=True) for word in ("good", "past")))
    assert outcome["verdict"] == "inconclusive"
    assert "B: launch 2 wrote beyond" in outcome.text


def test_a_write_to_a_const_input_is_not_laid_to_its_next_reader(pool):
    outcome = diff(*(pool("digests", f"overrun {word}", zeroed=True) for word in ("good", "input")))
    assert (outcome["origins"], outcome["suspects"][0]["launch_b"]) == ([], 2)


def test_streams_leave_no_doubt_since_their_ops_were_waited_for(pool):
    good, bad = (pool("digests", f"boxes {word}", zeroed=True) for word in ("good", "bad"))
    assert origins(diff(good, bad)) == [(2, "confirmed")]


def test_garbage_in_a_pinned_upload_is_not_named(pool):
    good, again, bad = (pool("digests", f"padded_upload {word}") for word in ("good", "again", "bad"))
    assert (diff(good, again)["verdict"], named(diff(good, again))) == ("inconclusive", [])
    assert (diff(good, bad)["verdict"], origins(diff(good, bad))) == ("diverged", [])


def test_the_padding_of_an_earlier_launch_does_not_hide_a_changed_one(pool):
    outcome = diff(pool("digests", "labels"), pool("digests", "labels bad"))
    assert (outcome["origins"], sorted(op["launch_b"] for op in outcome["suspects"])) == ([], [1, 3, 5])


def test_garbage_under_an_output_is_no_difference_from_before_the_recording(pool):
    good, again, bad = (
        pool("digests", f"labels {word}", "--launches", "2:") for word in ("good", "again", "bad")
    )
    assert named(diff(good, again)) == []
    outcome = diff(good, bad)
    assert outcome["origins"] == []
    assert 3 in [op["launch_b"] for op in outcome["suspects"]]


def test_a_hunt_names_the_stray_writer(runtime, hiptrace):
    program, env = runtime.build("large_pool"), runtime.env | runtime.digest_env | UNPROTECTED
    commands = "--good", f"{program} stray read", "--bad", f"{program} stray read bad"
    verdict = hiptrace("hunt", "--json", *commands, env=env | {"CPU_HSA_GARBAGE": "0"}, status=1).json
    assert [op["launch_b"] for op in verdict["origins"]] == [4]


def test_a_run_that_is_killed_before_its_sweep_says_so(runtime, trace):
    killed = trace(runtime.build("large_pool"), "stray", "killed", env=UNPROTECTED, status=-9)
    assert "before its pool was swept" in "".join(diff(killed, killed)["coverage"]["gaps"])


def test_one_large_array_is_not_cut_until_many_small_launches_follow(pool):
    sizes = [size for op in pool("digests", "whole").launches for _, size in extents(op)]
    assert sizes == [128 * MIB, *range(32, 256, 32), 4]


def test_a_graph_on_a_pool_runs_node_by_node(pool):
    recording = pool("digests", "graph")
    assert [extents(op) for op in recording.launches] == [[(4000, 4000)]] * 2


def test_replay_and_against_work_in_a_pool(runtime, pool, hiptrace):
    good, bad = pool("values", "layers"), pool("values", "layers bad")
    env = runtime.env | runtime.digest_env
    hiptrace("replay", good.path, 7, env=env, status=0)
    hiptrace("replay", bad.path, 7, "--inputs", good.path, env=env, status=1)
    steered = pool("values", "layers noisy bad", "--against", good.path)
    assert origins(diff(good, steered)) == [(7, "confirmed")]
    assert steered.process.sweeps == []


def test_a_replay_that_lacks_what_the_kernel_reads_cannot_tell(runtime, pool, hiptrace):
    hiptrace("replay", pool("values", "reads_past").path, 3, env=runtime.env, status=3)


@levels
def test_a_race_is_found_and_neighbours_are_none(pool, hiptrace, level):
    hiptrace("check", pool(level, "streams", zeroed=True).path, status=0)
    found = hiptrace("check", pool(level, "streams bad", zeroed=True).path, "--json", status=1).json[
        "failures"
    ]
    assert {each["check"] for each in found} == {"race"}


def test_a_changed_kernel_beside_its_table_is_not_same(pool):
    good = pool("digests", "table")
    assert diff(good, pool("digests", "table bad"))["verdict"] == "inconclusive"
    assert diff(good, pool("digests", "table again"))["verdict"] == "same"


def test_under_digests_untyped_floats_that_only_round_are_not_blamed(pool):
    good, noisy = (
        pool("digests", "untyped"),
        diff(pool("digests", "untyped"), pool("digests", "untyped noisy")),
    )
    assert (noisy["verdict"], noisy["origins"], noisy["suspects"]) == ("inconclusive", [], [])
    assert "only a guessed type (float32)" in noisy.text
    assert origins(diff(good, pool("digests", "untyped bad"))) == [(1, "confirmed")]


def test_a_run_of_digests_says_that_it_waited_for_the_pool(pool, hiptrace):
    digests, values = pool("digests", "layers"), pool("values", "layers")
    outcome, waited = diff(digests, digests), "tracing waited only for the ops on a pool"
    assert (outcome["coverage"]["waited"], waited in outcome.text) == (True, True)
    assert f"{waited} in A, and waited after each launch in B" in diff(digests, values).text
    assert waited in hiptrace("check", digests.path).stdout
    assert "tracing made the program wait" in hiptrace("show", digests.path).stdout
