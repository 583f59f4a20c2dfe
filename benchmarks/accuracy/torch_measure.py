"""Measures a model's faults against the noise around them, without hiptrace. It prints JSON.

Usage: torch_measure.py MODEL SEED [OPTION OF torch_program.py]...
"""

import json
import math
import sys
from dataclasses import replace

import torch
import torch_kernels
from torch import Tensor, nn
from torch_plan import MODELS, Fault, Variant, variants
from torch_program import Program

Errors = tuple[float, float]


def output_at(site: Fault, variant: Variant, options: list[str]) -> Tensor:
    """That variant's output where the fault `site` lies: of its launch, or of its module's first call."""
    outputs = []

    def keep(out: Tensor | tuple[Tensor, ...]) -> None:
        outputs.append((out[0] if isinstance(out, tuple) else out).detach().cpu().clone())

    def watch_launch(kernel: str, occurrence: int, out: Tensor) -> None:
        if (kernel, occurrence) == (site.kernel, site.occurrence):
            keep(out)

    def watch_module(model: nn.Module) -> None:
        if not site.kernel:
            model.get_submodule(site.module).register_forward_hook(lambda _, __, out: keep(out))

    torch_kernels.watchers[:] = [watch_launch]
    Program([*variant.arguments, *options], watch_module).run()
    return outputs[0]


def errors(reference: Tensor, other: Tensor) -> Errors:
    """Over the whole and at the worst element, against the typical size, on the rows that both have."""
    rows = min(len(reference), len(other))
    reference, other = reference[:rows].double(), other[:rows].double()
    difference, typical = (other - reference).nan_to_num(math.inf), reference.square().mean().sqrt()
    return float(difference.square().mean().sqrt() / typical), float(difference.abs().max() / typical)


def measure(variant: Variant, options: list[str]) -> tuple[Errors, Errors]:
    """The error that the fault adds, and the noise there: the changes', plus a unit in the last place."""
    assert variant.fault
    sound = replace(variant, fault=None)
    plain, changed, faulty = (
        output_at(variant.fault, each, options) for each in (replace(sound, change=""), sound, variant)
    )
    last_place = errors(plain, plain.double() * (1 + torch.finfo(plain.dtype).eps))
    whole, worst = (sum(pair) for pair in zip(errors(plain, changed), last_place, strict=True))
    return errors(changed, faulty), (whole, worst)


if __name__ == "__main__":
    torch.set_num_threads(1)
    name, seed, *options = sys.argv[1:]
    [model] = (model for model in MODELS if model.name == name)
    print(
        json.dumps({each.label: measure(each, options) for each in variants(model, int(seed)) if each.fault})
    )
