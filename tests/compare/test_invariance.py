"""A verdict does not depend on garbage, addresses, unrelated equal launches, or the fast path."""

import os

import numpy as np
import pytest
from diffing import diff_files
from kernels import N, apply, double, nudged, samples, update
from random_programs import Program

from hiptrace.compare.align.bulk import BulkPairer
from hiptrace.compare.blame import fold
from hiptrace.compare.evidence import walk

SEEDS = range(int(os.environ.get("HIPTRACE_TEST_SEEDS", "4")))


def judgement(outcome):
    """Ops go by their kernel and its occurrence, which launches of other kernels do not shift."""
    keys = ("kind", "name", "occurrence", "operand", "certainty", "reason")
    named = {
        role: [tuple(op[key] for key in keys) for op in outcome[role]] for role in ("origins", "suspects")
    }
    return {"verdict": outcome["verdict"], **named}


def op_by_op(*runs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BulkPairer, "skip", lambda *_: (None, False))
        return diff_files(*runs)


def with_equal_launches(program):
    """Before a few of its steps, both runs count on a buffer that nothing else uses."""
    random = np.random.default_rng(len(program.steps))
    counts = {id(step): random.choice([0, 1, 5, 40], p=[0.82, 0.1, 0.05, 0.03]) for step in program.steps}

    def padded(run, bad, schedule):
        counters = [run.upload(samples(99, 16), stream=g, thread=g) for g in range(len(program.groups))]

        def count(step):
            counter, lane = counters[step.group], {"stream": step.group, "thread": step.group}
            for _ in range(counts[id(step)]):
                with run.launch(f"count{step.group}(float*)", counter, **lane):
                    counter.values[:] += 1

        program(run, bad, schedule, count)

    return padded


@pytest.mark.parametrize("capture", ["values", "digests"])
@pytest.mark.parametrize(
    ("noisy", "faulty"), [(True, False), (True, True), (False, True)], ids=["noise", "both", "fault"]
)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_keeps_its_verdict(make_run, seed, noisy, faulty, capture):
    """Without noise the runs have one schedule, so the fast path reaches the fault."""

    def record(program, *memory):
        """The seeds in `memory` pick each run's addresses and garbage, and nothing else."""
        return [
            make_run(program, bad, [seed, side * noisy], seed=memory[side], capture=capture)
            for side, bad in enumerate((False, faulty))
        ]

    program = Program(seed, rough=True)
    plain = record(program, 1, 2)
    planted, outcome = program.blamed, diff_files(*plain)
    padded = record(with_equal_launches(program), 1, 2)
    changed = {
        "other garbage and addresses": diff_files(*record(program, 3, 4)),
        "equal launches": diff_files(*padded),
        "op by op": op_by_op(*plain),
        "equal launches, op by op": op_by_op(*padded),
    }
    # Digests tell more where there is no garbage to blame.
    if capture == "values":
        changed["the same garbage and addresses"] = diff_files(*record(program, 1, 1))
        assert [op["launch_b"] for op in (*outcome["origins"], *outcome["suspects"])] == [planted] * faulty
    else:
        assert {op["launch_b"] for op in outcome["origins"]} <= {planted}
        assert all(op["certainty"] == "suspect" for op in outcome["suspects"])
    found = {change: judgement(each) for change, each in changed.items()}
    assert found == dict.fromkeys(changed, judgement(outcome))


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_victims_that_a_long_run_skips_hide_no_other_fault(make_run, monkeypatch, capture):
    for module, limit in ((walk, "_LONG_RUN_OPS"), (fold, "_LOOKAHEAD"), (fold, "_MEASURED_VICTIMS")):
        monkeypatch.setattr(module, limit, 8)

    def program(run, bad):
        spoiled, clean, out = run.upload(samples(0)), run.upload(samples(1)), run.allocate(N)
        for turn in range(1, 151):
            update(run, "early", spoiled, wrong=3 if bad and turn == 2 else None)
            update(run, "late", clean, wrong=5 if bad and turn == 90 else None)
        apply(run, "finish", out, spoiled, lambda v: nudged(double(v)) if bad else double(v))
        run.download(out)

    runs = [make_run(program, bad, capture=capture) for bad in (False, True)]
    outcome = diff_files(*runs)
    assert any("victims were judged by their digests" in note for note in outcome["coverage"]["notes"])
    assert outcome.blamed == [("kernel", "early", 2), ("kernel", "late", 90)]
    assert judgement(op_by_op(*runs)) == judgement(outcome)
