"""Finds the processes that never got a kernel to run, and explains the error that stopped them.

Few programs check the status of a launch, so such a process may well exit with 0 and print results.
"""

import re
from collections import defaultdict
from typing import NamedTuple

from hiptrace.compare.facts.crashes import CRASH_SIGNALS
from hiptrace.model.ops import Gap, Op, OpKind, detail_of, dimensions_text
from hiptrace.model.runs import EndKind
from hiptrace.model.selectors import brief_name
from hiptrace.store.queries.ops import count_failed_calls, failed_numbers, has_working_launch
from hiptrace.store.reader import Process, Run

_VISIBILITY = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
# Errors go by what HIP's and CUDA's names share, as in hipErrorNoDevice and CUDA_ERROR_NO_DEVICE.
_NO_GPU = ("nodevice", "invaliddevice")
_NO_CODE = ("nobinaryforgpu", "invaliddevicefunction")
_BAD_CODE = ("invalidimage", "invalidkernelfile", "invalidptx", "sharedobjectinitfailed")
_TOO_LARGE = ("invalidconfiguration", "launchoutofresources", "cooperativelaunchtoolarge")
_OTHERS = {
    "outofmemory": ("the GPU has too little free memory", "end its other programs, or use a smaller problem"),
    "filenotfound": ("a file of GPU code is not there", "check its path, and the working directory"),
    "insufficientdriver": ("the driver is older than the runtime", "update it, or use an older runtime"),
    "unsupportedptxversion": ("the driver is older than the compiler", "update it, or use an older compiler"),
}


class FalseStart(NamedTuple):
    processes: tuple[int, ...]  # As --process names them. Empty if no process of the run has run a kernel.
    event: str
    cause: str  # Empty if the error's name is all that is known.
    fix: str

    def includes(self, process: int) -> bool:
        return not self.processes or process in self.processes

    @property
    def summary(self) -> str:
        if not self.processes:
            return "no kernel ran"
        more = f" and {len(self.processes) - 1:,} more" * (len(self.processes) > 1)
        return f"no kernel ran in process {self.processes[0]}{more}"

    def __str__(self) -> str:
        return "; ".join(filter(None, (f"{self.summary}: {self.event}", self.cause, self.fix)))


def false_starts(run: Run) -> list[FalseStart]:
    """Processes that failed alike share one."""
    idle = {n: each for n, each in run.numbered.items() if not has_working_launch(each)}
    is_whole = len(idle) == len(run.processes)
    groups = defaultdict(list)
    for number, process in idle.items():
        if found := _crash(process) or _failure(process, is_whole):
            groups[found].append(number)
    return [FalseStart(() if is_whole else tuple(each), *found) for found, each in groups.items()]


def _crash(process: Process) -> tuple[str, str, str] | None:
    """HIP 7.2 returns no error for a program that has no code for its GPU. It crashes in the first launch."""
    op, ending = process.launch(1), process.ending
    crashed = ending.kind is EndKind.SIGNAL and ending.code in CRASH_SIGNALS
    if not (crashed and op and op.status is None and op.gaps & Gap.UNDECODED):
        return None
    event = f"the program crashed in its first launch, of {brief_name(op.name)}"
    gpu, rebuild = _target(process, op)
    return event, f"it seems to have no code for {gpu}", rebuild


def _failure(process: Process, is_whole: bool) -> tuple[str, str, str] | None:
    if any(gaps & (Gap.UNDECODED | Gap.WHOLE_GRAPH) for _, gaps, _ in process.gaps):
        return None  # Those ops may have run kernels.
    if not process.launches:
        return _failure_before_launching(process, is_whole) if count_failed_calls(process) else None
    op = process.launch(1)
    if not (op and op.status):
        return None
    which = "the only launch failed," if process.launches == 1 else "every launch failed, first"
    return f"{which} {brief_name(op.name)} with {_error(op)}", *_explained(process, op)


def _failure_before_launching(process: Process, is_whole: bool) -> tuple[str, str, str] | None:
    """Programs also make calls that may fail: to probe, to poll, or in a helper that needs no GPU."""
    count, first, last = failed_numbers(process)
    is_every = count == process.last_op - process.first_op + 1
    op = process.op(first if is_every else last)
    if op is None:
        return None
    cause, fix = _explained(process, op)
    is_work = op.site.kind.moves_data or op.site.kind is OpKind.ALLOCATE
    if not ((is_every and is_work) or (is_whole and cause)):
        return None
    what = f"every call failed, first {op.site.call}" if is_every and count > 1 else f"{op.site.call} failed"
    return f"{what} with {_error(op)}", cause, fix


def _explained(process: Process, op: Op) -> tuple[str, str]:
    error = re.sub("^(hip|cuda)error", "", _error(op).replace("_", "").lower())
    gpu, rebuild = _target(process, op)
    if error in _NO_GPU:
        environment = process.info.environment
        if settings := [f"{name}={environment[name]}" for name in _VISIBILITY if name in environment]:
            return "the program sees no GPU", f"check {' and '.join(settings)}, or run `hiptrace doctor`"
        return "the program sees no GPU", "run `hiptrace doctor` in the same container or job"
    if error in _NO_CODE:
        return f"the program has no code for {gpu}", rebuild
    if error in _BAD_CODE:
        return f"its code is damaged, or not for {gpu}", rebuild
    # CUDA's driver calls a block that is too large an invalid value.
    if op.site.kind is OpKind.LAUNCH and error in (*_TOO_LARGE, "invalidvalue"):
        grid, block = dimensions_text(op.site.grid), dimensions_text(op.site.block)
        shape = f"grid {grid}, block {block}" + f", {op.site.shared:,} shared bytes" * bool(op.site.shared)
        cause = f"the GPU refuses {shape}" + ", or an argument" * (error == "invalidvalue")
        return cause, "keep the grid, the block and shared memory within its limits, with no size of 0"
    return _OTHERS.get(error, ("", "check that call's arguments, and have the program test its status"))


def _target(process: Process, op: Op) -> tuple[str, str]:
    """The GPU, and how to get code for it."""
    architecture = process.info.device(op.site.device).architecture.partition(":")[0]
    option = f"{'-arch' if process.info.platform == 'cuda' else '--offload-arch'}={architecture or 'native'}"
    return (
        f"this GPU{architecture and f', {architecture}'}",
        f"build it with {option}, or get a build for this GPU",
    )


def _error(op: Op) -> str:
    return str(detail_of(op).get("error") or f"status {op.status}")
