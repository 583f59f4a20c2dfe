"""The loops that are written for speed give what their plain definitions do, on seeded random input."""

import math
from collections import Counter

import numpy as np
import pytest
from kernels import N, nudged, samples, update

from hiptrace.compare.align.aligner import Aligner
from hiptrace.compare.align.places import Places
from hiptrace.compare.align.regions import Operators
from hiptrace.compare.align.search import Search
from hiptrace.compare.align.sides import Side
from hiptrace.compare.evidence.ledger import MarkMap
from hiptrace.compare.evidence.scanning import _spans_of
from hiptrace.compare.rules import Rules
from hiptrace.compare.values import patterns
from hiptrace.compare.values.comparer import unequal
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.compare.values.scalars import float_distance, scales_of
from hiptrace.compare.values.tolerance import Limit
from hiptrace.model.digest import CHUNK_BYTES, digest_of
from hiptrace.model.distance import changes, pick
from hiptrace.model.elements import FLOAT_NAMES, float_info, parse_type
from hiptrace.model.ops import Operand
from hiptrace.store import snapshots
from hiptrace.store.file import RunFile
from hiptrace.store.queries.operands import FirstViews
from hiptrace.store.reader import Run

LIMITS = [Limit(rtol=0.01, scaled=True), Limit(1e-3, 1e-2), Limit(ulp=2), Limit(), Limit(0, 1e300, 2**70)]


def random_floats(random, scalar):
    """Two arrays of any length and magnitude, with noise, zeros, masks and random bits."""
    count, info = int(random.choice([1, 3, 16, 17, 100, 512, 1300])), float_info(scalar)
    size = random.choice([1, 1, float(info.tiny), float(info.max) / 8, float(info.max) ** -0.5])
    a = (size * random.normal(size=count)).astype(scalar)
    noise = random.choice([float(info.eps), 0.01, 2]) * random.normal(size=count)
    b = (a.astype(float) * (1 + noise * (random.random(count) < random.random()))).astype(scalar)
    for value in (0, -float(info.max), math.inf, math.nan):
        for changed in ([a], [b], [a, b]):
            places = random.random(count) < 0.1 * (random.random() < 0.15)
            for each in changed:
                each[places] = np.array(value, float).astype(scalar)
    if random.random() < 0.1:
        a, b = (np.frombuffer(random.bytes(a.nbytes), scalar) for _ in "ab")
    return a, b


def steps_apart(a, b):
    sign = 1 << 8 * a.itemsize - 1
    ranks = ([sign - n if n >= sign else n for n in each.view(f"u{a.itemsize}").tolist()] for each in (a, b))
    return np.array([abs(x - y) for x, y in zip(*ranks, strict=True)], object)


def plain_errors(a, b, limit, scales, unsure):
    """For each pair: whether it is beyond the limit, its error, its gap, its relative gap and its steps."""
    work, tiny = np.float64 if a.itemsize == 8 else np.float32, float(float_info(a.dtype).tiny)
    x, y = a.astype(work), b.astype(work)
    finite = np.isfinite(x) & np.isfinite(y)
    gap = np.where(finite, np.minimum(np.abs(x - y), np.finfo(work).max), 0)
    size, steps = np.where(finite, np.maximum(np.abs(x), np.abs(y)), 1), steps_apart(a, b) * finite
    error = gap / np.maximum(size, np.resize(np.maximum(scales, tiny), len(a)).astype(work))
    beyond = error > limit.rtol if limit.scaled else gap > limit.atol + limit.rtol * size
    if limit.ulp:
        beyond &= steps > limit.ulp
    integers = (size < tiny) & (gap > 0) & (unsure and a.itemsize >= 4)
    broken = ~finite & (x != y) & ~(np.isnan(x) & np.isnan(y))
    error[integers], error[broken] = 1, math.inf
    return beyond | integers | broken, error, gap, np.nan_to_num(gap / size), steps


def plain_norms(a, b, scale):
    work = np.float64 if a.itemsize == 8 else np.float32
    x, y = a.astype(work), b.astype(work)
    kept = np.isfinite(x - y)
    x, gap, size = (each[kept].astype(float) for each in (x, x - y, np.maximum(np.abs(x), np.abs(y))))
    if not (kept.all() and gap @ gap > 1e-25 and size @ size < min(len(a) * 1000 * scale * scale, 1e30)):
        size[(gap == 0) & (size > 1000 * scale)] = scale
    if not (unit := size.max(initial=0)):
        return 0, 0, 0
    x, gap = np.where(gap == 0, 0, x) / unit, gap / unit
    apart, total = math.sqrt(gap @ gap), math.hypot(*size / unit)
    cosine = (2 * gap @ x - apart**2) / apart / max(2 * total - apart, apart) if apart else 0
    return unit * apart, unit * total, cosine


@pytest.mark.parametrize("name", FLOAT_NAMES)
@np.errstate(all="ignore")
def test_the_distance_of_floats(name):
    random, scalar = np.random.default_rng(0), parse_type(name).dtype
    for trial in range(400):
        (a, b), limit, unsure = random_floats(random, scalar), LIMITS[trial % len(LIMITS)], trial % 3 == 0
        scales, details = scales_of(a, b, 4 if trial % 2 and len(a) % 4 == 0 else 1), Mismatch(name)
        found = float_distance(a, b, limit, scales, unsure, details)
        beyond, error, gap, relative, steps = plain_errors(a, b, limit, scales, unsure)
        assert found.beyond.tolist() == beyond.tolist(), trial
        assert (found.worst, found.error, found.max_abs) == (error.argmax(), error.max(), gap.max()), trial
        assert (found.different, found.exceeding) == (unequal(a, b, a.itemsize).sum(), beyond.sum()), trial
        assert (details.max_rel, details.max_ulp) == (relative.max(), steps.max()), trial
        apart, size, cosine = plain_norms(a, b, scales[0])
        assert math.isclose(found.norms.size, size, rel_tol=1e-9, abs_tol=1e-320), trial
        if apart > 1e-50 * size:  # Any less may vanish in the squares.
            assert math.isclose(found.norms.apart, apart, rel_tol=1e-9, abs_tol=1e-320), trial
            assert found.norms.along == pytest.approx(cosine, abs=1e-9), trial


@pytest.mark.parametrize("size", [1, 2, 4, 8, 12])
@pytest.mark.parametrize("share", [0, 0.5, 0.98, 1])
def test_picking_rows(size, share):
    random = np.random.default_rng(0)
    for count in (0, 1, 16, 33, 10_000):
        rows, chosen = random.integers(256, size=(count, size), dtype=np.uint8), random.random(count) < share
        assert np.array_equal(pick(rows, chosen), rows[chosen])


@pytest.mark.parametrize("size", [1, 2, 3, 4, 8, 12])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_changes_of_an_op(size, share):
    random = np.random.default_rng(size)
    for count in (1, 127, 128, 5000):
        old = random.integers(2, size=(count, size), dtype=np.uint8)
        a, b, compared = old.copy(), old.copy(), old.copy()
        for each in (a, b, compared):  # One byte of an element is enough.
            each[np.arange(count), random.integers(size, size=count)] += 2 * (
                random.random(count) < share
            ).view(np.uint8)
        for also in (None, random.random(count) < 0.2):
            found = changes((old.ravel(), old.ravel()), (a.ravel(), b.ravel()), compared.ravel(), size, also)
            in_a, in_b = (a != old).any(axis=1), (b != old).any(axis=1)
            written = in_a | in_b | (False if also is None else also)
            hit = written & (a != compared).any(axis=1)
            assert found.written is None if written.all() else (found.written == written).all()
            assert (found.hit == hit).all()
            assert found[2:] == ((hit & ~in_b).sum(), (hit & ~in_a).sum())


def test_an_array_that_is_overwritten_is_read_once(compare, monkeypatch):
    reads, read_chunk = Counter(), RunFile.read_chunk
    monkeypatch.setattr(RunFile, "read_chunk", lambda file, x: reads.update([x]) or read_chunk(file, x))
    monkeypatch.setattr(snapshots, "_CACHED_CHUNKS", 0)
    count = 5 << 16

    def program(run, bad):
        array = run.upload(samples(9, count))
        for turn in range(4):
            with run.launch("draw(float*)", array):
                values = nudged(samples(turn, count)) if bad else samples(turn, count)
                array.values[: count - 100 * (bad and turn == 3)] = values[
                    : count - 100 * (bad and turn == 3)
                ]

    outcome = compare(program)
    assert [(op["launch_b"], op["first_index"], op["count"]) for op in outcome["origins"]] == [
        (4, count - 100, 100)
    ]
    middle = digest_of(samples(1, count)[1 << 17 :][: CHUNK_BYTES // 4].tobytes())
    assert [times for chunk, times in reads.items() if chunk.digest == middle] == [1]


def test_the_spans_of_hits_leave_out_other_differences_unless_that_takes_too_many():
    random, counts = np.random.default_rng(0), set()
    for _ in range(1500):
        kinds = random.choice(3, random.integers(1, 700), p=random.dirichlet([1, 1, 1]))
        expected, is_open = [], False
        for at, kind in enumerate(kinds.tolist()):
            if kind == 2:
                expected.append((expected.pop()[0] if is_open else 8 + 4 * at, 12 + 4 * at))
            is_open = kind == 2 or (is_open and kind == 0)
        counts.add(len(expected))
        expected = [(expected[0][0], expected[-1][1])] if len(expected) > 64 else expected
        assert _spans_of(kinds == 2, kinds > 0, 8, 4) == expected
    assert {0, 1, 64, 65} <= counts


@pytest.mark.parametrize("size", [4, 12])
def test_whether_rows_are_mostly_shared(size):
    random, answers = np.random.default_rng(0), set()
    for _ in range(300):
        a = random.integers(random.integers(1, 80), size=(40, 1), dtype=np.uint8).repeat(size, axis=1)
        b = random.permutation(a)
        b[: random.integers(20)] += 7
        ours, theirs = (Counter(map(bytes, rows)) for rows in (a, b))
        expected = 4 * (ours - theirs).total() <= len(a) <= 2 * len(ours)
        assert patterns.are_mostly_shared(a, b) == expected
        answers.add(expected)
    assert answers == {False, True}


def test_the_last_mark_on_each_byte_stays():
    random, marks, expected = np.random.default_rng(0), MarkMap(), np.zeros(200, int)
    whole = Operand(0, "arg0", 0, 1, 0, 200, None, None, None, None, None)
    for number in range(300):
        spans = np.sort(random.choice(200, 2 * random.integers(1, 12), replace=False)).reshape(-1, 2).tolist()
        marks.put(1, 0, [(start, stop) for start, stop in spans], number % 5 or None)
        for start, stop in spans:
            expected[start:stop] = number % 5
        found = np.zeros(200, int)
        for start, stop, mark in marks.over(whole, 200):
            found[start:stop] += mark
        assert found.tolist() == expected.tolist()


def test_first_views_are_the_same_once_they_come_from_an_index(make_run):
    def program(run, _):
        random = np.random.default_rng(0)
        buffers = [run.upload(samples(seed)) for seed in range(8)]
        for _ in range(60):
            update(run, "step", buffers[random.integers(8)] + 4 * int(random.integers(3)))

    with Run(make_run(program, False)) as run:
        (process,) = run.processes
        questions = [(each, first, process.last_op - first) for each in range(1, 9) for first in (1, 12, 30)]
        scanned = [FirstViews(process).of(*question) for question in questions]
        assert all(scanned[::3])
        for views in (FirstViews(process), FirstViews(process)):
            assert [views.of(*question) for question in 2 * questions] == 2 * scanned
        assert process.file.fetch("SELECT count(*) FROM temp.allocation_uses")[0][0] > 60


@pytest.mark.parametrize("seed", range(12))
def test_a_perfect_partner_is_the_one_that_a_full_search_finds(make_run, monkeypatch, seed):
    def program(run, bad):
        """Jobs in another order, whose data repeats. Some launches are lost, and some read another job's."""
        random = np.random.default_rng([seed, bad])
        buffers = [run.upload(samples(job % 3)) for job in range(6)]
        for job in random.permutation(np.arange(90) % 6).tolist():
            source = buffers[job - (random.random() < 0.02 * (seed % 3))]
            if random.random() > 0.02 * (seed % 2):
                with run.launch(f"turn{job % 2}", buffers[job], source, job % 3, stream=job * (seed < 6)):
                    buffers[job].values[:] = np.roll(source.values, N // 4)

    def steps():
        with Run(paths[0]) as a, Run(paths[1]) as b:
            sides = Side("A", a.processes[0], Rules()), Side("B", b.processes[0], Rules())
            places, found = Places(sides), []
            for allocation in range(1, 7):
                places.learn((allocation, 0), (allocation, 0))
            aligner = Aligner(sides, places, Operators(sides))
            while advanced := aligner.advance():
                found += [[[op.number for op in ops] for ops in (step.a, step.b)] for step in advanced]
            return found

    paths, shortcut, taken = [make_run(program, bad) for bad in (0, 1)], Search._perfect_partner, []
    monkeypatch.setattr(Search, "_perfect_partner", lambda *call: taken.append(shortcut(*call)) or taken[-1])
    quick = steps()
    monkeypatch.setattr(Search, "_perfect_partner", lambda *_: None)
    assert any(taken)
    assert quick == steps()
