"""Records the PyTorch models on a GPU, and makes their cases."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from .cases import LEVELS, Case, Planted
from .faults import Error, Size
from .torch_plan import MODELS, Model, Variant, variants

Measures = dict[str, list[list[float]]]  # What torch_measure.py prints.

_HERE = Path(__file__).parent
_PLAIN = "plain"
_MOST_AT_ONCE = 16  # Each holds a GPU context, and spends most of its time on imports.
# TF32 rounds float32 to 10 bits. To name a product for that is as right as to call it rounding.
_PRODUCTS = ("mm", "addmm", "bmm", "convolution", "convolution_backward", "lstm")


def recorders() -> dict[str, Callable[[Path, int], list[Case]]]:
    if reason := _obstacle():
        print(f"accuracy of the PyTorch models: not recorded, as {reason}")
        return {}
    return {f"torch_{model.name}": partial(_record_model, model) for model in MODELS}


def _obstacle() -> str | None:
    for package in ("torch", "triton"):
        if not find_spec(package):
            return f"the package {package} is not installed"
    probe = [sys.executable, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"]
    return "PyTorch finds no GPU" if subprocess.run(probe, capture_output=True).returncode else None


def _record_model(model: Model, folder: Path, seed: int) -> list[Case]:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)) as pool:
        measures = pool.submit(_run, str(_HERE / "torch_measure.py"), model.name, str(seed))
        list(pool.map(lambda command: _run(*command), _record_commands(model, folder, seed)))
    return _cases(model, seed, json.loads(measures.result()))


def _record_commands(model: Model, folder: Path, seed: int) -> list[list[str]]:
    runs = {_PLAIN: Variant(model, seed)} | {each.label: each for each in variants(model, seed)}
    return [
        [
            *("-m", "hiptrace", "record", "--capture", level, "-o", str(folder / _file(label, level)), "--"),
            *(sys.executable, str(_HERE / "torch_program.py"), *variant.arguments),
        ]
        for label, variant in runs.items()
        for level in LEVELS
    ]


def _run(*arguments: str) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(arguments)} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def _file(label: str, level: str) -> str:
    return f"{label}.{level}.hiptrace"


def _cases(model: Model, seed: int, measures: Measures) -> list[Case]:
    return [_case(variant, level, measures) for variant in variants(model, seed) for level in LEVELS]


def _case(variant: Variant, level: str, measures: Measures) -> Case:
    planted: tuple[Planted, ...] = ()
    about, faint = " ".join(variant.arguments), False
    if fault := variant.fault:
        # A compiled graph keeps no modules, so a kernel's fault goes by its name and occurrence alone.
        launch = Planted(fault.kernel, occurrence=fault.occurrence)
        planted = (launch if fault.kernel else Planted(module=fault.module),)
        size = Size(*(Error(*error) for error in measures[variant.label]))
        if not any(size.fault):
            raise SystemExit(f"the fault of `{about}` changes nothing; use another --seed")
        about, faint = f"{about}: in {fault.module}, {size}", size.faint(level)
    excused = tuple(Planted(operator=f"aten::{name}") for name in _PRODUCTS if "tf32" in variant.changes)
    a, b = _file(_PLAIN, level), _file(variant.label, level)
    return Case(variant.label, level, a, b, planted, excused=excused, faint=faint, about=about)
