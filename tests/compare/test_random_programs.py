"""One fault in a random program is named, despite noise, extra ops, reordering and other addresses."""

import os
from dataclasses import replace

import numpy as np
import pytest
from diffing import diff_files
from random_programs import Program

SEEDS = int(os.environ.get("HIPTRACE_TEST_SEEDS", "30"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_planted_fault_is_named(make_run, seed):
    program = Program(seed)
    a, good, bad = (make_run(program, variant) for variant in (False, False, True))
    assert diff_files(a, good)["verdict"] == "same"
    outcome = diff_files(a, bad)
    found = [
        (o["kind"], o["launch_b"], o["operand"], o["first_index"], o["count"]) for o in outcome["origins"]
    ]
    assert found == [("kernel", program.blamed, "arg0", program.index, 1)]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_changed_program_with_other_results_has_diverged(make_run, seed):
    program, random = Program(seed), np.random.default_rng(seed)
    a, expected = make_run(program, False), program.results
    for _ in range(200):
        steps, at = program.steps, int(random.integers(4 * len(program.groups), len(program.steps) - 1))
        step, following = steps[at : at + 2]
        edits = [
            [following],
            [step, step, following],
            [following, step],
            [replace(step, out=(step.out + 1) % 4), following],
            [replace(step, x=(step.x + 1) % 4), following],
        ]
        # Another number or order of copies to the host is no divergence, but another source is.
        steps[at : at + 2] = edits[-1 if step.kind == "download" else random.integers(len(edits))]
        b = make_run(program, False)
        finals = [
            (x, y)
            for old, new in zip(expected, program.results, strict=True)
            for x, y in zip(old[-2:], new[-2:], strict=False)
        ]
        if not all(np.allclose(x, y, rtol=1e-4) for x, y in finals):
            break
    else:
        pytest.fail("no edit changed the results")
    assert diff_files(a, b)["verdict"] == "diverged"
