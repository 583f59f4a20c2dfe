"""What a long run passes over quickly gives the verdict that measuring each step in full gives."""

import os
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from diffing import compare_arrays, diff_files
from kernels import nudged, samples, update
from sketched import sketch_of

from hiptrace.compare.align.unordered import UnorderedPairer
from hiptrace.compare.blame import fold
from hiptrace.compare.evidence import routine, walk
from hiptrace.compare.values.estimates import estimate_mismatch, estimate_rows
from hiptrace.compare.values.scalars import row_mismatches
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.kernels import Code
from hiptrace.model.ops import Gap
from hiptrace.model.scopes import Scope
from hiptrace.model.sketch import parse_sketch, parse_sketches, sketch_row
from hiptrace.model.tensors import Use

SEEDS = range(int(os.environ.get("HIPTRACE_TEST_SEEDS", "1")))
PAGE, LAUNCHES = 32, 130
TYPES = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]
FAULTS = {
    "none": lambda values: values,
    "gross": lambda values: -values,
    "subtle": lambda values: values * np.float32(1.001),
    "element": lambda values: np.where(np.arange(len(values)) == 7, values + 3, values),
    "nan": lambda values: np.where(np.arange(len(values)) == 7, np.nan, values),
    "lost": None,
}


def flat(document, path=""):
    if not isinstance(document, dict | list):
        return {path: document}
    items = document.items() if isinstance(document, dict) else enumerate(document)
    return {key: leaf for name, value in items for key, leaf in flat(value, f"{path}/{name}").items()}


def alike(fields):
    """Sums that are taken in another order differ in their last digits."""
    return {
        name: pytest.approx(value, rel=1e-6, nan_ok=True) if isinstance(value, float) else value
        for name, value in fields.items()
    }


def fields_of(found, but):
    return {name: getattr(found, name) for name in found.__dataclass_fields__ if name not in but}


@pytest.fixture
def both_ways(monkeypatch):
    """Gives the diff in full, the quick one, and how many steps that measured one by one."""
    for module, name in ((routine, "_FIRST_PAGE"), (routine, "_LARGEST_PAGE"), (routine, "_LONGEST_PAUSE")):
        monkeypatch.setattr(module, name, PAGE)
    monkeypatch.setattr(fold, "_MEASURED_VICTIMS", 10 * LAUNCHES)
    counts, paired = Counter(), walk.Walk._paired

    def counted(self, step):
        counts[self.is_long] += 1
        return paired(self, step)

    def compare(*runs, **choices):
        full = diff_files(*runs, **choices)
        with monkeypatch.context() as patch:
            patch.setattr(walk, "_LONG_RUN_OPS", 8)
            return full, diff_files(*runs, **choices), counts.pop(True, 0)

    monkeypatch.setattr(walk.Walk, "_paired", counted)
    return compare


def turned(values, bad):
    """Keeps their size. B rounds otherwise."""
    x, y = values.astype(np.float64 if bad else np.float32).reshape(2, -1)
    return np.stack([0.6 * x - 0.8 * y, 0.8 * x + 0.6 * y], axis=1).astype(np.float32).ravel()


def noisy_program(seed, fault, at, *, tensors):
    """Kernels take turns on a few arrays. Some leave a part as it was, and the host looks now and then."""

    def program(run, bad):
        random, code = np.random.default_rng(seed), Code(f"build{bad}")
        count = int(random.choice([128, 600]))
        arrays = [run.upload(random.normal(size=count).astype(np.float32)) for _ in range(3)]
        for launch in range(LAUNCHES):
            kernel, (source, target) = int(random.integers(4)), random.integers(3, size=2)
            if random.random() < 0.02:
                run.download(arrays[source])
            result = turned(arrays[source].values, bad)
            if kernel == 0:
                result[::8] = 0
            if bad and launch == at:
                if fault == "lost":
                    continue
                result = FAULTS[fault](result)
            name = f"stage{kernel}(float*, float const*, Options)"
            padding = (np.uint8(1), np.uint8(run.random.integers(256)), np.uint16(0), 0, 0, 0)
            if not tensors:
                with run.launch(name, arrays[target], arrays[source], padding, code=code):
                    arrays[target].values[:] = result
                continue
            fresh, given = run.allocate(count, kind="tensor"), arrays[source].tensor(use=Use.INPUT, name="x")
            with run.within(Scope((f"aten::stage{kernel}",), "net", None)):
                if kernel == 3:
                    run.memset(fresh.tensor(use=Use.OUTPUT, name="out"))
                with run.launch(name, fresh.tensor(use=Use.OUTPUT, name="out"), given, padding, code=code):
                    fresh.values[:] = result
            arrays[target] = fresh
        for array in arrays:
            run.download(array)

    return program


@pytest.mark.parametrize("tensors", [False, True], ids=["arrays", "tensors"])
@pytest.mark.parametrize("capture", ["values", "digests"])
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("seed", SEEDS)
def test_noise_that_is_passed_over_changes_no_finding(make_run, both_ways, seed, fault, capture, tensors):
    at = int(np.random.default_rng([seed, len(fault)]).integers(PAGE, LAUNCHES))
    program = noisy_program(seed, fault, at, tensors=tensors)
    full, quick, measured = both_ways(*(make_run(program, bad, capture=capture) for bad in (False, True)))
    assert flat(quick) == alike(flat(full))
    assert quick.text == full.text
    assert fault != "none" or measured < LAUNCHES / 2


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_a_fault_is_found_at_each_place_of_a_page(make_run, both_ways, capture):
    def program(run, at):
        state = run.upload(samples() - 1)
        for launch in range(2 * PAGE):
            with run.launch("turn(float*)", state, code=Code(f"build{at is None}")):
                state.values[:] = turned(state.values, at is not None) * np.float32(
                    1.01 if launch == at else 1
                )
        run.download(state)

    good = make_run(program, None, capture=capture)
    for at in range(PAGE - 4, PAGE + 6):
        _, quick, measured = both_ways(good, make_run(program, at, capture=capture))
        assert quick.blamed == [("kernel", "turn", at + 1)]
        assert measured < PAGE / 2


def test_what_a_sketch_may_hide_is_known_of_rounding_that_is_only_passed_on(make_run, both_ways):
    """The float32 copies are beyond their own tolerance, and the largest arrays that are forgiven."""

    def program(run, bad):
        narrow, wide = run.upload(samples().astype(np.float16)), run.upload(np.zeros(4096, np.float32))
        for turn in range(PAGE):
            with run.launch("draw", narrow.tensor(), code=Code(f"build{bad}")):
                narrow.values[:] = samples(turn)
                rounded = narrow.values[: 8 * turn * bad]
                rounded[:] = nudged(rounded)
            with run.launch("widen", wide.tensor(), narrow.tensor()):
                wide.values[:] = np.tile(narrow.values, 16)
        run.download(narrow)

    full, quick, measured = both_ways(*(make_run(program, bad, capture="digests") for bad in (False, True)))
    assert "widen" in full.text
    assert measured < PAGE / 2
    assert quick.text == full.text


def test_a_field_that_comes_to_differ_is_not_taken_for_the_padding_beside_it(make_run, both_ways):
    rate = {"name": "rate", "offset": 0, "type": {"name": "float", "size": 4, "encoding": "float"}}
    debug = {1: {"name": "Options", "size": 8, "fields": [rate]}}

    def program(run, bad):
        state = run.upload(samples() - 1)
        for launch in range(PAGE):
            options = (1.0 + (bad and launch == 20), int(bad))
            with run.launch("turn(float*, Options)", state, options, debug=debug):
                state.values[:] = turned(state.values, bad)
        run.download(state)

    full, quick, measured = both_ways(*(make_run(program, bad) for bad in (False, True)))
    assert "rate 1 in A, 2 in B" in str(dict(full))
    assert measured < PAGE / 2
    assert flat(quick) == alike(flat(full))


def test_a_download_that_was_not_captured_does_not_stop_the_bulk_path(make_run, both_ways):
    def program(run, bad):
        state = run.upload(samples() - 1)
        for _ in range(PAGE):
            with run.launch("turn(float*)", state, code=Code(f"build{bad}")):
                state.values[:] = turned(state.values, bad)
        run.download(state, gaps=Gap.IN_FLIGHT)

    full, quick, measured = both_ways(*(make_run(program, bad) for bad in (False, True)))
    assert flat(quick) == alike(flat(full))
    assert measured < PAGE / 2


def jobs_program(seed, fault, at):
    """Independent jobs take their turns in another order in each run. One job's turn `at` may go wrong."""

    def program(run, bad):
        shared, turns = run.upload(samples(9)), Counter()
        arrays = [run.upload(samples(job) - 1) for job in range(4)]
        for job in np.random.default_rng([seed, bad]).permutation(np.arange(4 * LAUNCHES) % 4).tolist():
            turns[job] += 1
            own = fault if bad and (job, turns[job]) == (1, at) else "none"
            if turns[job] % 50 == 0:
                run.download(arrays[job])
            if own != "lost":
                with run.launch(f"job{job}(float*, float const*)", arrays[job], shared):
                    result = turned(arrays[job].values + shared.values / turns[job], False)
                    arrays[job].values[:] = FAULTS[own](result)
        for array in arrays:
            run.download(array)

    return program


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("seed", SEEDS)
def test_jobs_in_another_order_are_joined_and_hide_no_fault(make_run, both_ways, seed, fault):
    at = int(np.random.default_rng(seed).integers(1, LAUNCHES))
    program = jobs_program(seed, fault, at)
    full, quick, measured = both_ways(*(make_run(program, bad) for bad in (False, True)))
    assert flat(quick) == alike(flat(full))
    assert (quick["verdict"] == "same", measured == 0) == (fault == "none",) * 2
    assert [op[1:] for op in quick.blamed] == [("job1", at)] * (fault != "none")


def test_a_launch_that_only_comes_later_is_not_taken_for_the_lost_one(compare):
    """The next few ops happen to line up without job1's 7th launch."""
    outcome = compare(jobs_program(4, "lost", 94))
    assert [op[1:] for op in outcome.blamed] == [("job1", 94)]


def test_writes_in_another_order_are_not_joined(make_run, monkeypatch):
    """Each of the two memsets has an exact partner, but the array ends otherwise."""
    joined, skip = [], UnorderedPairer.skip_equal
    monkeypatch.setattr(UnorderedPairer, "skip_equal", lambda *given: joined.append(skip(*given)))
    monkeypatch.setattr(walk, "_LONG_RUN_OPS", 0)

    def program(run, same_array, swapped):
        arrays = [run.upload(samples(seed)) for seed in (0, 1)]
        for value in (1, 0) if swapped else (0, 1):
            run.memset(arrays[0 if same_array else value], value)

    for same_array in (False, True):
        joined.clear()
        diff_files(*(make_run(program, same_array, swapped) for swapped in (False, True)))
        assert any(joined) != same_array


@pytest.mark.parametrize("second", ["elsewhere", "after a reset"])
def test_victims_in_unrelated_orders_hide_no_later_fault(make_run, monkeypatch, second):
    for module, limit in ((walk, "_LONG_RUN_OPS"), (walk, "_UNRELATED_OPS"), (fold, "_MEASURED_VICTIMS")):
        monkeypatch.setattr(module, limit, 8)
    monkeypatch.setattr(fold, "_LOOKAHEAD", 8)

    def program(run, bad):
        spoiled, clean = run.upload(samples(0) - 1), run.upload(samples(1))
        for kernel in np.random.default_rng(int(bad)).integers(8, size=600).tolist():
            with run.launch(f"stage{kernel}(float*)", spoiled):
                spoiled.values[:] = turned(np.roll(spoiled.values, kernel), False)
        if second != "elsewhere":
            with run.launch("reset(float*)", clean := spoiled):
                clean.values[:] = samples(2)
        for turn in range(100):
            update(run, "late", clean, wrong=5 if bad and turn == 3 else None)
        run.download(clean)

    outcome = diff_files(*(make_run(program, bad) for bad in (False, True)))
    assert outcome["origins"][0]["launch_b"] in (1, 2, 3, None)
    assert outcome.blamed[1:] == [("kernel", "late", 4)]
    assert outcome["coverage"]["launches_b"] == 700 + (second != "elsewhere")
    (note,) = (each for each in outcome["coverage"]["notes"] if "judged by their digests" in each)
    assert int(note.split()[0]) > 300


def noisy_rows(dtype, count):
    random = np.random.default_rng(count)
    a = (random.normal(size=(6, count)) * [[1], [1e-3], [50], [1], [1], [1]]).astype(dtype)
    a[3, ::3], a[4] = 0, np.round(a[4].astype(float))
    b = np.where(random.random(a.shape) < 0.5, nudged(a), a) * (a != 0)
    b[5, 3] *= 9
    return a, b.astype(dtype)


@pytest.mark.parametrize("choices", [{}, {"tolerance": "torch"}, {"ulp": 1}], ids=str)
@pytest.mark.parametrize("count", [100, 511, 2000])
@pytest.mark.parametrize("dtype", TYPES)
def test_rows_are_measured_as_single_arrays_are(dtype, count, choices):
    (a, b), tolerance, name = noisy_rows(dtype, count), Tolerance().changed(**choices), dtype.__name__
    sketches = [[sketch_row(b"", sketch_of(row)) for row in each] for each in (a, b)]
    x, y = (parse_sketches(name, [row[-1] for row in own]) for own in sketches)
    estimates = estimate_rows(x, y, sketch_of(a[0]).floats, tolerance.limits[name])
    assert any(estimates)
    for found, *rows in zip(estimates, *sketches, strict=True):
        if found:
            expected = estimate_mismatch(*(parse_sketch(*row[1:]) for row in rows), tolerance)
            assert fields_of(found, {"factor"}) == alike(fields_of(expected, {"factor"}))

    counts = count - np.arange(6) * (count // 8)
    a, b = (np.where(np.arange(count) < counts[:, None], each, 0).astype(dtype) for each in (a, b))
    details = {"first", "worst", "last_index", "max_rel", "max_ulp", "pattern", "factor"}
    for row, found in enumerate(row_mismatches(a, b, counts, name, tolerance.limits[name])):
        expected = compare_arrays(a[row, : counts[row]], b[row, : counts[row]], tolerance)
        assert fields_of(found, details) == alike(fields_of(expected, details))
