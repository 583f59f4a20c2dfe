"""Finds the GPU runtimes that this machine's programs would load, and asks each for its GPUs."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hiptrace.model.runs import runtime_version
from hiptrace.workflows.doctor import children, selftest
from hiptrace.workflows.doctor.findings import Finding, State

_HIP, _CUDA = "libamdhip64.so", "libcuda.so.1"
_HIP_NAMES = (_HIP, *(f"{_HIP}.{major}" for major in (7, 6, 5)))  # For the loader to look up.
_ROCM_FOLDERS = ("rocm/lib", "rocm/core*/lib", "rocm-*/lib")  # In /opt.
_PREFIX_FOLDERS = ("lib", "lib64", "lib/*-linux-gnu", "core*/lib")  # In ROCM_PATH.
_PACKAGE_FOLDERS = ("torch/lib", "_rocm_sdk_core*/lib")  # Of PyTorch's own wheels, and of AMD's.
_PRINT_PATH = "import sys; print('\\n'.join(sys.path))"


class Runtime(NamedTuple):
    path: str
    version: str = ""  # Empty if it cannot be loaded.
    devices: Sequence[tuple[str, str]] = ()  # The name and the architecture of each.
    error: str | None = None

    @property
    def is_cuda(self) -> bool:
        return Path(self.path).name.startswith("libcuda")

    @property
    def name(self) -> str:
        return f"{'CUDA driver' if self.is_cuda else 'HIP'} {self.version}"


def find() -> list[Runtime]:
    """The first that loads of the system's HIP, of Python's HIP and of CUDA, and broken ones before those."""
    found: dict[str, Runtime] = {}
    for candidates in (_system_candidates(), _python_candidates(), [_CUDA]):
        for candidate in candidates:
            runtime = found.get(os.path.realpath(candidate)) or _described(candidate)
            if runtime:
                found[runtime.path] = runtime
                if runtime.version:
                    break
    return list(found.values())


def _system_candidates() -> list[str]:
    folders = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    folders += _folders_of_rocm_path()
    folders += [folder for pattern in _ROCM_FOLDERS for folder in sorted(Path("/opt").glob(pattern))[::-1]]
    return [*_hip_in(folders), *_HIP_NAMES]


def _folders_of_rocm_path() -> list[Path]:
    root = os.environ.get("ROCM_PATH")
    return [folder for each in _PREFIX_FOLDERS for folder in sorted(Path(root).glob(each))] if root else []


def _python_candidates() -> list[str]:
    """hiptrace is often installed apart from the programs' Python, so the one on PATH comes first."""
    pythons = dict.fromkeys(filter(None, map(shutil.which, ("python", "python3"))))
    theirs = [
        line for python in pythons for line in children.run([python, "-c", _PRINT_PATH]).stdout.split("\n")
    ]
    places = [Path(place) for place in dict.fromkeys([*theirs, *sys.path]) if os.path.isdir(place)]
    return _hip_in([folder for place in places for each in _PACKAGE_FOLDERS for folder in place.glob(each)])


def _hip_in(folders: list[Path]) -> list[str]:
    """Each file once, whatever links lead to it."""
    files = (file for folder in folders if os.path.isdir(folder) for file in sorted(folder.glob(f"{_HIP}*")))
    return list(dict.fromkeys(map(os.path.realpath, files)))


def _described(candidate: str) -> Runtime | None:
    """None for a name that the loader does not know."""
    ran = children.run(selftest.command(candidate, "describe"))
    told = ran.told
    if told.get("error", "").startswith(f"{candidate}: cannot open shared object file"):
        return None
    error = told.get("error") or (ran.trouble and f"the runtime {ran.trouble}")
    devices = [] if error else [(each[0], each[1]) for each in told.get("devices", ())]
    version = (
        runtime_version("cuda" if candidate == _CUDA else "hip", told["version"]) if "version" in told else ""
    )
    return Runtime(told.get("path", candidate), version, devices, error)


def findings(runtimes: list[Runtime]) -> Iterator[Finding]:
    if (root := os.environ.get("ROCM_PATH")) and not _hip_in(_folders_of_rocm_path()):
        fix = f"set it to the folder that holds lib/{_HIP}, or unset it"
        yield Finding("runtime", "warning", f"ROCM_PATH is {root}, which holds no HIP runtime", fix)
    if not runtimes:
        fix = "install ROCm or NVIDIA's driver; or set ROCM_PATH, or activate the Python that has ROCm"
        yield Finding("runtime", "failed", "neither libamdhip64 nor libcuda can be loaded", fix)
    unusable: State = "warning" if any(runtime.devices for runtime in runtimes) else "failed"
    for runtime in runtimes:
        if not runtime.version:
            cause = f"{runtime.path} cannot be used: {runtime.error}"
            yield Finding("runtime", unusable, cause, "reinstall it, or add what it needs to LD_LIBRARY_PATH")
            continue
        yield Finding("runtime", "ok", f"{runtime.name} ({runtime.path}), {_driver(runtime)}")
        counts = Counter(runtime.devices).items()
        if listed := ", ".join(
            f"{count} x {name} ({architecture})" for (name, architecture), count in counts
        ):
            yield Finding("GPUs", "ok", listed)
        else:
            cause = f"none found: {runtime.error}" if runtime.error else "none found"
            yield Finding("GPUs", unusable, cause, _fix_for_no_gpu(runtime))


def _driver(runtime: Runtime) -> str:
    name = "nvidia" if runtime.is_cuda else "amdgpu"
    module = Path("/sys/module", name)
    with suppress(OSError):
        return f"kernel module {name} {(module / 'version').read_text().strip()}"
    return f"kernel module {name} {'built with Linux' if os.path.exists(module) else 'not seen'}"


def _fix_for_no_gpu(runtime: Runtime) -> str:
    if runtime.is_cuda:
        return "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; in Docker, pass --gpus all"
    if not os.path.exists("/dev/kfd"):
        return "load the amdgpu driver; in Docker, pass --device /dev/kfd --device /dev/dri"
    if not os.access("/dev/kfd", os.R_OK | os.W_OK):
        return "run `sudo usermod -aG render,video $USER` and log in again"
    return "check `rocminfo`, HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES"
