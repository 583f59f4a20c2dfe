"""Missing evidence prevents `same`, never `diverged`."""

from functools import partial

import numpy as np
import pytest
import rig
from diffing import diff_files, named
from kernels import N, apply, double, nudged, samples, update
from synthetic import SyntheticRun

from hiptrace.compare import diff
from hiptrace.model.errors import DamagedRunError
from hiptrace.model.ops import Gap, OpKind
from hiptrace.model.runs import Ending, EndKind
from hiptrace.store.file import RunFile
from hiptrace.store.reader import Run

DIGESTS = {"capture": "digests"}


def loop(run, fault, steps=20, start=1, **options):
    x, out = run.upload(samples()), run.allocate(N)
    for step in range(start, steps + 1):
        update(run, "step", x, wrong=5 if step == fault else None, **options)
    apply(run, "finish", out, x, double)
    run.download(out)


@pytest.mark.parametrize("flags", [1 << 40, 1 << 40 | Gap.SIZE_LIMIT])
def test_a_gap_that_only_a_later_version_knows_prevents_same(compare, flags):
    def program(run, _):
        x = run.upload(samples())
        update(run, "step", x)
        update(run, "marked", x, gaps=flags)

    outcome = compare(program)
    assert outcome["verdict"] == "inconclusive"
    assert "1 op (marked): marked for a reason that only a later" in outcome["coverage"]["gaps"][0]


def test_runs_without_launches(compare):
    outcome = compare(lambda run, _: run.download(run.upload(samples())))
    assert (outcome["verdict"], outcome["coverage"]["gaps"]) == ("inconclusive", ["neither run has a launch"])
    assert compare(lambda run, _: None)["verdict"] == "inconclusive"


@pytest.mark.parametrize(("fault", "verdict"), [(None, "inconclusive"), (3, "diverged")])
def test_a_run_that_was_cut_off(make_run, fault, verdict):
    def cut(run):
        x = run.upload(samples())
        for step in range(1, 9):
            update(run, "step", x, wrong=5 if step == fault else None)

    outcome = diff_files(make_run(loop, None), make_run(cut, ending=Ending(EndKind.SIGNAL, 9)))
    assert (outcome["verdict"], len(outcome["origins"])) == (verdict, int(bool(fault)))
    assert "SIGKILL" in outcome.text


@pytest.mark.parametrize("gap", [Gap.UNDECODED, Gap.NOT_WAITED, Gap.POINTER_LIMIT])
def test_a_launch_with_a_gap(compare, gap):
    def program(run, fault):
        update(run, "opaque", run.upload(samples(3)), gaps=gap)
        loop(run, fault)

    outcome = compare(program, None, None)
    assert outcome["verdict"] == "inconclusive"
    assert f"(opaque): {gap.reasons[0]}" in outcome.text
    assert compare(program, None, 4).blamed == [("kernel", "step", 4)]


def through_a_hidden_variable(run, rebuilt, gap):
    """`put` writes a variable that is not recorded, and `get` reads it. The rebuilt one is wrong."""
    x, out = run.upload(samples()), run.allocate(N)
    codes = {name: {"code_hash": str(name == rebuilt), "gaps": gap} for name in ("put", "get")}
    with run.launch("put(float const*)", x, **codes["put"]):
        pass
    apply(run, "get", out, x, double, wrong=5 if rebuilt else None, **codes["get"])
    run.download(out)


@pytest.mark.parametrize("gap", [Gap.UNREADABLE, Gap.POINTER_LIMIT, Gap.NO_CODE, Gap.SURFACE])
def test_the_reader_of_memory_that_was_not_recorded_is_only_a_suspect(compare, gap):
    outcome = compare(partial(through_a_hidden_variable, gap=gap), None, "put")
    assert named(outcome) == [([2], [2], "suspect", "maybe_input")]
    assert "so was put, whose code differs" in outcome.text


def test_the_writer_of_such_memory_may_be_in_one_run_only(compare):
    def program(run, has_writer):
        x, out = run.upload(samples()), run.allocate(N)
        if has_writer:
            with run.launch("put(float const*)", x, gaps=Gap.UNREADABLE):
                pass
        apply(run, "get", out, x, double, wrong=None if has_writer else 5, gaps=Gap.UNREADABLE)
        run.download(out)

    outcome = compare(program, True, False)
    assert "so was put, in one run only" in outcome.text
    assert "confirmed" not in [certainty for _, _, certainty, _ in named(outcome)]


def test_a_rebuilt_kernel_with_such_memory_is_named_but_not_confirmed(compare):
    outcome = compare(partial(through_a_hidden_variable, gap=Gap.UNREADABLE), None, "get")
    assert named(outcome) == [([2], [2], "likely", "far_beyond")]
    assert "inputs   agree" not in outcome.text


def test_an_undecoded_call_is_named_and_a_failed_lookup_is_not(compare):
    def program(run, gaps):
        run.op(OpKind.CALL, "hipMemcpyToArray", gaps=gaps, status=int(not gaps))
        loop(run, None)

    assert compare(program, 0, 0)["verdict"] == "same"
    outcome = compare(program, 0, Gap.UNDECODED)
    assert outcome["verdict"] == "inconclusive"
    assert "hipMemcpyToArray" in outcome.text


def test_calls_are_never_enough(compare, make_run):
    assert compare(loop, None, None, record={"capture": "calls"})["verdict"] == "inconclusive"
    assert diff_files(make_run(loop, None), make_run(loop, 3, capture="calls"))["verdict"] == "inconclusive"


def test_a_guessed_type_cannot_forgive(compare):
    def program(run, change):
        x = run.upload(samples())
        with run.launch("opaque", x):
            x.values[:] = change(x.values)

    outcome = compare(program, np.copy, nudged)
    assert outcome["verdict"] == "inconclusive"
    assert outcome["next"][0].endswith("--dtype opaque:arg0=float32")
    assert compare(program, np.copy, nudged, dtype=["opaque:arg0=f32"])["verdict"] == "same"
    first = compare(program, np.copy, double)["first"]
    assert (first["dtype"], first["operands"][0]["type_source"]) == ("float32", "guess")


def test_a_type_from_another_op_can(compare):
    def program(run, change):
        x = run.upload(samples())
        with run.launch("opaque", x):
            x.values[:] = change(x.values)
        update(run, "typed", x)

    outcome = compare(program, np.copy, nudged)
    assert outcome["verdict"] == "same"
    assert outcome["first_bit_difference"]["operands"][0]["type_source"] == "another op"


@pytest.mark.parametrize("levels", [("digests", "digests"), ("values", "digests")])
def test_digests_name_the_launch_and_the_window_to_record(make_run, levels):
    a = make_run(loop, None, capture=levels[0])
    assert diff_files(a, make_run(loop, None, capture=levels[1]))["verdict"] == "same"
    outcome = diff_files(a, make_run(loop, 12, capture=levels[1]))
    assert outcome.blamed == [("kernel", "step", 12)]
    assert (outcome["first"]["operand"], outcome["first"]["count"]) == ("arg0", None)
    assert "off, far more in a few elements, estimated from sketches" in outcome.text
    assert outcome["next"][1] == "hiptrace record --launches 12:12 -o b-12 -- ./app"


@pytest.mark.parametrize(
    ("wrong", "downloaded", "verdict"), [(None, N, "same"), (3, N, "inconclusive"), (None, 0, "inconclusive")]
)
def test_digests_of_a_stale_region(compare, wrong, downloaded, verdict):
    def program(run, wrong):
        x, padded = run.upload(samples()), run.allocate(N + 8)
        apply(run, "scale", padded, x, double, wrong=wrong)
        if downloaded:
            run.download(padded, downloaded)

    assert compare(program, None, wrong, record=DIGESTS)["verdict"] == verdict


def test_digests_see_a_host_that_refills_too_early(compare):
    def program(run, early):
        pinned, total = run.allocate(N, kind="pinned"), run.upload(samples())
        for batch in (1, 2):
            pinned.values[:] = 2 if early else batch
            apply(run, "consume", total, pinned, lambda v: total.values + v)

    assert compare(program, record=DIGESTS).blamed == [("input", "consume", 1)]
    control = compare(program, b=False, record=DIGESTS)
    assert (control["verdict"], control["coverage"]["warnings"]) == ("same", [])


def test_digests_of_a_table_of_pointers_are_no_divergence(compare):
    def program(run, _):
        x = run.upload(samples())
        with run.launch("batched(float**)", run.upload(np.array([x.address], np.uint64)), follow=True):
            x.values[:] += 1
        table = run.upload(np.zeros(1, np.uint64))
        with run.launch("point(float**, float*)", table, x):
            table.values[0] = x.address
        run.download(x)

    assert compare(program, record=DIGESTS)["verdict"] == "same"


def test_a_window_is_complete(make_run, compare):
    window = {"first_launch": 18, "last_launch": 21}
    control = compare(loop, None, None, record=window)
    assert (control["verdict"], control["coverage"]["compared"]) == ("same", 4)
    assert compare(loop, None, 19, record=window).blamed == [("kernel", "step", 19)]
    assert diff_files(make_run(loop, None), make_run(loop, 19, **window)).blamed == [("kernel", "step", 19)]
    earlier = compare(loop, None, 3, record=window)
    assert earlier.blamed == [("input", "step", 18)]
    assert "before recording began" in earlier.text
    apart = diff_files(make_run(loop, None, last_launch=4), make_run(loop, None, **window))
    assert apart["verdict"] == "inconclusive"


def test_a_window_may_open_on_garbage_that_is_known_to_be_harmless(compare):
    def program(run, bad):
        x = run.allocate(N + 8)
        run.upload(samples(), x)
        for step in range(1, 6):
            update(run, "step", x, count=N, wrong=1 if bad and step == 3 else None)

    window = {"first_launch": 3, "last_launch": 3}
    assert compare(program, b=False, record=window)["verdict"] == "same"
    assert compare(program, record=window)["verdict"] == "diverged"


def attached(run, variant):
    first, last, fault = variant
    x, y = run.allocate(N, old=True), run.allocate(N, old=True)
    x.values[:] = samples()
    for step in range(1, last + 1):
        if step < first:
            y.values[:] = x.values + 1
            x.values[:] = y.values * np.float32(1.001 if step == fault else 1)
            continue
        apply(run, "add", y, x, lambda v: v + 1)
        apply(run, "back", x, y, np.copy, wrong=2 if step == fault else None)


def test_attached_runs_start_and_stop_anywhere(compare):
    record = {"attached": True, "ending": Ending(EndKind.DETACHED)}
    control = compare(attached, (5, 300, None), (200, 400, None), record=record)
    assert (control["verdict"], control["coverage"]["compared"]) == ("same", 202)
    assert compare(attached, (200, 400, None), (5, 300, 250), record=record).blamed == [
        ("kernel", "back", 246)
    ]
    outcome = compare(attached, (5, 30, None), (5, 30, 2), record=record)
    assert outcome["first"]["kind"] == "input"
    assert "before recording began" in outcome.text


def job(folder, fault=None, ranks=(0, 1)):
    """Rank 1 sends its state to rank 0 after step 6."""
    folder.mkdir()
    message = samples()
    for rank in sorted(ranks, reverse=True):
        with SyntheticRun(
            folder / f"rank{rank}.hiptrace", seed=len(folder.name), rank=rank, world_size=2
        ) as run:
            x = run.upload(message)
            for step in range(1, 7):
                update(run, "step", x, wrong=1 if (rank, step) == fault else None)
            message = run.download(x)
    return folder


def test_ranks_pair_by_rank_and_data_shows_which_came_first(tmp_path):
    good = job(tmp_path / "a")
    assert diff_files(good, job(tmp_path / "bb"))["coverage"]["compared"] == 12
    outcome = diff_files(good, job(tmp_path / "ccc", (1, 4)))
    assert (outcome.blamed, outcome["first"]["rank"]) == ([("kernel", "step", 4)], 1)
    assert "reached rank 0 through the host" in outcome.text
    assert "--process 1" in outcome["next"][0]
    outcome = diff_files(good, job(tmp_path / "dddd", ranks=[1]))
    assert outcome["verdict"] == "inconclusive"
    assert "rank 0" in outcome.text


def test_ranks_in_parallel_give_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(diff, "_PARALLEL_OPS", 0)
    monkeypatch.setattr(diff.os, "sched_getaffinity", lambda _: range(4))
    monkeypatch.delattr(diff, "_walk")
    with Run(job(tmp_path / "a")) as a, Run(job(tmp_path / "bb", (1, 4))) as b:
        result = diff.diff_runs(a, b, parallel=True)
    assert [(origin.pairing.rank, origin.op.launch) for origin in result.origins] == [(1, 4)]


def test_processes_without_ranks_pair_by_their_data(compare):
    def program(run, order):
        for seed in order:
            update(run, "step", run.upload(samples(seed)))
            run.new_process()

    assert compare(program, [1, 2], [2, 1])["verdict"] == "same"
    assert compare(program, [1, 2], [2])["verdict"] == "inconclusive"


def test_chunks_with_equal_digests_are_never_read(make_run, monkeypatch):
    def program(run, bad):
        x = run.upload(samples(count=1 << 20))
        update(run, "step", x, wrong=700_000 if bad else None)
        run.download(x)

    a, same, bad = (make_run(program, variant) for variant in (False, False, True))
    read, original = set(), RunFile._chunk_bytes
    monkeypatch.setattr(RunFile, "_chunk_bytes", lambda file, c: read.add(c.digest) or original(file, c))
    assert (diff_files(a, same)["verdict"], read) == ("same", set())
    first = diff_files(a, bad)["first"]
    assert (first["first_index"], first["count"]) == (700_000, 1)
    # The chunk before the launch and after it in each run, and the first, for the size of the values.
    assert len(read) == 5


def test_a_damaged_chunk_is_an_error(make_run):
    a, b = make_run(loop, None), make_run(loop, 3)
    rig.execute(b, "UPDATE chunks SET data = zeroblob(length(data))")
    with pytest.raises(DamagedRunError, match="does not match its digest"):
        diff_files(a, b)


def test_a_launch_is_missing_inside_a_window(compare):
    def program(run, bad):
        x, out = run.allocate(N), run.upload(samples())
        for step in range(1, 6):
            apply(run, "multiply", x, out, double)
            if not (bad and step == 3):
                update(run, "bias", x)
            apply(run, "clip", out, x, np.sqrt)

    assert compare(program, record={"first_launch": 5, "last_launch": 10}).blamed == [("missing", "bias", 3)]
    later = compare(program, record={"first_launch": 10, "last_launch": 12})
    assert (later["first"]["kind"], "window opens later" in later.text) == ("input", True)


@pytest.mark.parametrize("spare", [8, 4 * N])
def test_garbage_from_before_a_window_hides_no_kernel_that_has_changed(compare, spare):
    def program(run, bad):
        x = run.upload(samples(), run.allocate(N + spare))
        for step in (1, 2):
            update(run, "step", x, count=N, wrong=3 if bad and step == 2 else None, code_hash=str(bad))

    assert compare(program, record={"first_launch": 2}).blamed == [("kernel", "step", 2)]


def test_a_launch_that_is_missing_from_a_pool_is_described_by_its_output(compare):
    def program(run, bad):
        pool = run.upload(samples(count=2 * N))
        if not bad:
            apply(run, "scale", pool + N, pool, double, count=N)
        run.download(pool)

    first = compare(program)["first"]
    assert (first["kind"], first["operand"], first["first_index"]) == ("missing", "arg0", 0)
