"""A hunt agrees with a full diff, on random programs with noise, garbage and a fault."""

from dataclasses import dataclass

import numpy as np
import pytest
from hunting import SyntheticHunt

CELLS, LAUNCHES = 256, 90
KERNELS = {
    "blend": lambda x, y: 0.6 * x + 0.4 * y,
    "blur": lambda x, y: 0.5 * x + 0.25 * (np.roll(y, 1) + np.roll(y, -1)),
    "root": lambda x, y: np.sqrt(x * y),
}
FAULTS = ("none", "scaled", "one element", "skipped", "upload")


@dataclass
class RandomProgram:
    """Kernels mix four arrays. The seed picks them, how B rounds, where it goes wrong, and what else runs."""

    seed: int
    fault: str

    def __call__(self, run, bad, _turn):
        random = np.random.default_rng(self.seed)
        noise, noisy_from = random.choice([0, 1e-7]), random.integers(LAUNCHES)
        wrong_at, logs, fuses = random.integers(5, LAUNCHES - 5), random.random() < 0.5, random.random() < 0.3
        arrays = [run.upload(random.uniform(1, 2, CELLS).astype(np.float32)) for _ in range(4)]
        log, between = run.allocate(2 * LAUNCHES), run.allocate(CELLS)  # The log's tail stays garbage.
        out = arrays[0]
        for step in range(LAUNCHES):
            fault = self.fault if bad and step == wrong_at else "none"
            others = [array for array in arrays if array is not out]
            x, y, out = out, *(others[index] for index in random.permutation(3)[:2])
            name, rounding = random.choice(list(KERNELS)), random.uniform(-1, 1, CELLS)
            fresh = random.uniform(1, 2, CELLS).astype(np.float32)
            if step == wrong_at:
                run.upload(fresh * np.float32(1.5 if fault == "upload" else 1), to=y)
            values = KERNELS[name](x.values, y.values) * (1 + rounding * noise * (bad and step >= noisy_from))
            values *= 1.05 if fault == "scaled" else 1
            values[7] *= 1.5 if fault == "one element" else 1
            fused = fuses and step % 30 == 29 and step != wrong_at
            if fused and bad:
                self._launch(run, "first_half", between, x, y, 2 * values)
                self._launch(run, "second_half", out, between, y, values)
            elif fault != "skipped":
                self._launch(run, "both_halves" if fused else name, out, x, y, values)
            if logs and step % 10 == 0:
                with run.launch("note(float*, float const*, int)", log, out, step):
                    log.values[step] = out.values[3]
        run.download(out)

    @staticmethod
    def _launch(run, name, out, x, y, values):
        with run.launch(f"{name}(float*, float const*, float const*)", out, x, y):
            out.values[:] = values


def told(result):
    origins = [(op.cause, op.name, op.a and op.a.launch, op.b and op.b.launch) for op in result.origins]
    return result.verdict, origins


@pytest.mark.parametrize("budget", [1 << 30, 40_000], ids=["whole", "windows"])
@pytest.mark.parametrize("seed", range(10))
def test_a_hunt_agrees_with_a_full_diff(tmp_path, seed, budget):
    fault = FAULTS[seed % len(FAULTS)]
    hunt = SyntheticHunt(tmp_path, RandomProgram(seed, fault), sketches=seed % 4 > 0)
    found = hunt.search(budget)
    assert all((window.last is None) == (budget > 1 << 20) for window in hunt.windows)
    full = hunt.full_diff()
    assert told(found) == told(full), (found.coverage, hunt.windows)
    assert (full.verdict == "same") == (fault == "none")
