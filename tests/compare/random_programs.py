"""Random programs with one planted fault."""

from dataclasses import dataclass

import numpy as np
from kernels import nudged, samples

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
    """Groups of buffers of one type and length. Each group is a thread with a stream of its own.

    Each run has its own schedule: the order of its threads, its extra launches, and its rounding.
    If `rough`, float32 rounds by more than the tolerance.
    """

    def __init__(self, seed, *, rough=False):
        random, self.rough = np.random.default_rng(seed), rough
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

    def __call__(self, run, bad, schedule=None, before_step=None):
        """`schedule` is a seed. By default it is the run's own, which also picks addresses and garbage."""
        self._random = run.random if schedule is None else np.random.default_rng(schedule)
        buffers = [self._allocate(run, TYPES[name], count + self.padding) for name, count in self.groups]
        queues = [[step for step in self.steps if step.group == group] for group in range(len(self.groups))]
        scratch, self.results = run.allocate(64), [[] for _ in self.groups]
        for group in self._random.permutation([step.group for step in self.steps]).tolist():
            step = queues[group].pop(0)
            if self._random.random() < 0.08 and queues[group]:
                probe = int(self._random.integers(2))
                with run.launch(f"probe{probe}(float*)", scratch, stream=group, thread=group):
                    scratch.values[:] = probe
            if before_step:
                before_step(step)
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
                if name != "int" and self._random.random() < 0.3:
                    values = nudged(values)
                if name == "float" and self.rough:
                    values *= 1 + 2e-6 * self._random.standard_normal(count)
                if bad:
                    values[self.index] *= 3
                out.values[:count] = values
            if bad:
                self.blamed = run.launches
