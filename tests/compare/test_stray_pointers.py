"""Unused slots of a struct hold whatever was on the stack, as in PyTorch's optimisers: often old pointers."""

import os

import numpy as np
import pytest
from diffing import diff_files
from kernels import samples

SEEDS = int(os.environ.get("HIPTRACE_TEST_SEEDS", "8"))
LAYERS, STEPS, SLOTS, COUNT = 4, 4, 6, 64


class Training:
    """Each run fills the unused slots anew, with pointers into any tensor that is alive."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.fault = int(random.integers(STEPS)), int(random.integers(LAYERS))
        self.stray_share = random.choice([0.2, 0.6, 1])
        self.interior, self.garbage = random.random(2) < 0.5
        self.seed, self.blamed = seed, None

    def __call__(self, run, bad):
        self.run, self.alive = run, []
        self.random = np.random.default_rng([self.seed, run.random.integers(1 << 30)])
        weights, means = ([self._given(10 * n + layer) for layer in range(LAYERS)] for n in range(2))
        tokens = self._given(99)
        lasting = len(self.alive)
        for step in range(STEPS):
            x, gradients = tokens, []
            for layer, weight in enumerate(weights):
                x = self._elementwise("multiply", np.multiply, x, weight)
                wrong = bad and (step, layer) == self.fault
                x = self._elementwise("gate", lambda values, wrong=wrong: np.sqrt(values) / (1 + wrong), x)
                self.blamed = run.launches if wrong else self.blamed
            for weight in weights:
                gradients.append(self._elementwise("backward", np.divide, x, weight))
            self._for_each("average", means, gradients)
            self._for_each("descend", weights, means)
            run.download(x)
            del self.alive[lasting:]

    def _tensor(self):
        self.alive.append(self.run.allocate(COUNT, kind="tensor"))
        if not self.garbage:  # A recycled block mostly holds the same in both runs.
            self.alive[-1].values[:] = 0
        return self.alive[-1]

    def _given(self, seed):
        return self.run.upload(samples(seed, COUNT), self._tensor())

    def _filled(self, pointers, slots):
        random, words = self.random, list(pointers)
        while len(words) < slots:
            stray = self.alive[random.integers(len(self.alive))] + 2 * int(random.integers(8) * self.interior)
            words.append(stray if random.random() < self.stray_share else np.uint64(0))
        return words

    def _elementwise(self, name, function, *inputs):
        out = self._tensor()
        with self.run.launch(f"void {name}<float>(Arguments)", tuple(self._filled([out, *inputs], 4))):
            out.values[:] = function(*(tensor.values for tensor in inputs))
        return out

    def _for_each(self, name, targets, sources):
        lists = (*self._filled(targets, SLOTS), *self._filled(sources, SLOTS))
        with self.run.launch(f"void {name}<float>(TensorLists)", lists):
            for target, source in zip(targets, sources, strict=True):
                target.values[:] = 0.75 * target.values + 0.25 * source.values


@pytest.mark.parametrize("capture", ["digests", "values"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_stray_pointers_move_no_blame(make_run, seed, capture):
    program = Training(seed)
    a, good, bad = (make_run(program, variant, capture=capture) for variant in (False, False, True))
    control = diff_files(a, good)
    assert (control["verdict"], control["first_bit_difference"]) == ("same", None)
    outcome = diff_files(a, bad)
    assert (outcome["verdict"], outcome["first"]["launch_b"]) == ("diverged", program.blamed)
    # Digests prove no origin that wrote over garbage.
    assert outcome["origin_count"] == (0 if capture == "digests" and program.garbage else 1)
