"""Records the PyTorch models on a GPU, and makes their cases."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from .cases import Case, Planted, Recorder, level_of_a
from .faults import Error, Size
from .torch_plan import MODELS, Model, Variant, variants

Measures = dict[str, list[list[float]]]  # What torch_measure.py prints.

_HERE = Path(__file__).parent
_PLAIN = "plain"
_MOST_AT_ONCE = 16  # Each holds a GPU context, and spends most of its time on imports.
# TF32 rounds float32 to 10 bits. To name a product for that is as right as to call it rounding.
_PRODUCTS = ("mm", "addmm", "bmm", "convolution", "convolution_backward", "lstm")


def recorders() -> dict[str, Recorder]:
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


def _record_model(model: Model, folder: Path, seed: int, levels: Sequence[str]) -> list[Case]:
    runs = [(each.label, each, level) for each in variants(model, seed) for level in levels]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)) as pool:
        measures = pool.submit(_run, str(_HERE / "torch_measure.py"), model.name, str(seed))
        plain = [(_PLAIN, Variant(model, seed), level) for level in set(map(level_of_a, levels))]
        for stage in (plain, runs):  # The others may be recorded against a plain one.
            list(pool.map(lambda run: _record(folder, *run), stage))
    measured = json.loads(measures.result())
    return [_case(variant, level, measured) for _, variant, level in runs]


def _record(folder: Path, label: str, variant: Variant, level: str) -> None:
    how = ("--against", str(folder / _file(_PLAIN, "values"))) if level == "against" else ("--capture", level)
    program = (sys.executable, str(_HERE / "torch_program.py"), *variant.arguments)
    _run("-m", "hiptrace", "record", *how, "-o", str(folder / _file(label, level)), "--", *program)


def _run(*arguments: str) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(arguments)} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def _file(label: str, level: str) -> str:
    return f"{label}.{level}.hiptrace"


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
    a, b = _file(_PLAIN, level_of_a(level)), _file(variant.label, level)
    return Case(variant.label, level, a, b, planted, excused=excused, faint=faint, about=about)
