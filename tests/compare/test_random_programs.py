"""One fault in a random program is named, despite noise, extra ops, reordering and other addresses."""

import os
from dataclasses import dataclass, replace

import numpy as np
import pytest
from diffing import diff_files
from kernels import nudged, samples

SEEDS = int(os.environ.get("HIPTRACE_TEST_SEEDS", "30"))
TYPES = {"float": np.float32, "double": np.float64, "int": np.int32}
# Every kernel keeps values near 1 and shrinks errors, so noise stays within tolerance.
KERNELS = {
    "mix": lambda x, y: (x + y) / 4 + 0.5,
    "roll": lambda x, y: np.roll(x, 1) / 4 + np.roll(y, -3) / 8 + 0.625,
    "root": lambda x, y: np.sqrt(x) / 2 + 0.5,
}


@dataclass
class Step:
    kind: str  # A kernel, upload, copy, memset or download.
    group: int
    out: int
    x: int
    y: int
    scalar: int


class Program:
    """Groups of buffers of one type and length. Each group is a thread with a stream of its own."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.groups = [
            (random.choice(list(TYPES)), int(random.integers(20, 400))) for _ in range(random.integers(1, 4))
        ]
        self.pooled, self.padding = random.random() < 0.3, int(random.choice([0, 0, 9]))
        self.steps = [
            Step("upload", g, out, 0, 0, 10 * g + out) for g in range(len(self.groups)) for out in range(4)
        ]
        kinds = [*KERNELS, *KERNELS, *KERNELS, "upload", "copy", "memset", "download"]
        body = []
        for _ in range(random.integers(3, 12)):
            out, x, y = random.integers(4, size=3).tolist()
            body.append((random.choice(kinds), int(random.integers(len(self.groups))), out, x, y))
        body.append(("mix", 0, 0, 1, 2))
        counted = random.random() < 0.5
        for turn in range(random.integers(1, 8)):
            self.steps += [Step(*step, 100 + turn * counted) for step in body]
        self.steps += [Step("download", g, 0, x, 0, 0) for g in range(len(self.groups)) for x in range(4)]
        launches = [step for step in self.steps if step.kind in KERNELS]
        self.fault = launches[random.integers(len(launches))]
        self.index = int(random.integers(self.groups[self.fault.group][1]))
        self.blamed = None

    def __call__(self, run, bad):
        buffers = [self._allocate(run, TYPES[name], count + self.padding) for name, count in self.groups]
        queues = [[step for step in self.steps if step.group == group] for group in range(len(self.groups))]
        scratch, self.results = run.allocate(64), [[] for _ in self.groups]
        for group in run.random.permutation([step.group for step in self.steps]).tolist():
            step = queues[group].pop(0)
            if run.random.random() < 0.08 and queues[group]:
                probe = int(run.random.integers(2))
                with run.launch(f"probe{probe}(float*)", scratch, stream=group, thread=group):
                    scratch.values[:] = probe
            self._run(run, step, buffers[group], bad and step is self.fault)

    def _allocate(self, run, dtype, count):
        if not self.pooled:
            return [run.allocate(count, dtype) for _ in range(4)]
        shift = 16 * int(run.random.integers(8))
        pool = run.allocate(4 * count + shift, dtype) + shift
        return [pool + number * count for number in range(4)]

    def _run(self, run, step, buffers, bad):
        name, count = self.groups[step.group]
        out, x, y = (buffers[number] for number in (step.out, step.x, step.y))
        lane, size = {"stream": step.group, "thread": step.group}, count * out.dtype.itemsize
        unit = 1000 if name == "int" else 1
        if step.kind == "upload":
            run.upload((unit * samples(step.scalar, count)).astype(out.dtype), out, **lane)
        elif step.kind == "copy":
            run.copy(out, x, size, **lane)
        elif step.kind == "memset":
            run.memset(out, 0, size, **lane)
        elif step.kind == "download":
            self.results[step.group].append(run.download(x, count, **lane))
        else:
            signature = f"{step.kind}({name}*, {name} const*, {name} const*, int)"
            with run.launch(signature, out, x, y, step.scalar, **lane):
                values = (unit * KERNELS[step.kind](x.values[:count] / unit, y.values[:count] / unit)).astype(
                    out.dtype
                )
                if name != "int" and run.random.random() < 0.3:
                    values = nudged(values)
                if bad:
                    values[self.index] *= 3
                out.values[:count] = values
            if bad:
                self.blamed = run.launches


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
