"""Builds programs for a real NVIDIA GPU."""

import importlib.util
import os
import re
import shutil
import subprocess
from functools import cached_property

from .cache import compiled
from .paths import BUILD, CPU_HSA, PROGRAMS

SHIM = PROGRAMS / "cuda"


class Cuda:
    """Stands where a rig.Runtime would."""

    @cached_property
    def missing(self):
        if (
            not shutil.which("nvidia-smi")
            or subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode
        ):
            return "there is no NVIDIA GPU"
        return None if shutil.which("nvcc") else "nvcc is missing"

    @property
    def missing_for_pytorch(self):
        absent = [name for name in ("torch", "transformers") if not importlib.util.find_spec(name)]
        return self.missing or (f"{absent[0]} is not installed" if absent else None)

    @property
    def env(self):
        return {**os.environ, "XDG_CACHE_HOME": str(BUILD / "cache")}

    def build(self, program, *extra):
        """tests/programs/<program>.cu, or else .hip. `extra` goes to nvcc."""
        source = PROGRAMS / f"{program}.cu"
        source = source if source.exists() else source.with_suffix(".hip")
        headers = (*source.parent.glob("common.h"), PROGRAMS / "program.h", CPU_HSA / "checks/check.h")
        text = "".join(path.read_text() for path in (source, *headers))
        special = re.findall(r"#define (hip\w+)", (SHIM / "hip/hip_runtime.h").read_text())
        renames = [
            f"-Dhip{name}=cuda{name}"
            for name in sorted(set(re.findall(r"\bhip([A-Z]\w+)", text)))
            if f"hip{name}" not in special
        ]
        architecture = "-arch=sm_90" if self.missing else "-arch=native"
        driver = ["-lcuda"] if "<cuda.h>" in text else []
        flags = ["-std=c++17", architecture, "--extended-lambda", f"-I{SHIM}", *renames, *extra]
        return compiled(source.stem, ["nvcc", *flags, "-x", "cu", source, *driver])


CUDA = Cuda()
