"""The messages of a made-up recording, for driving a collector without a program."""

import random

from hiptrace.agent import wire
from hiptrace.model.digest import digest_of
from hiptrace.model.kernels import Kernel, Parameter, ParameterKind
from hiptrace.model.rows import kernel_row, process_row, run_row
from hiptrace.model.runs import Ending, EndKind, ProcessInfo, RunInfo
from hiptrace.model.schema import Table

SIZE = 8192
EXITED = Ending(EndKind.EXIT, 0)
OPEN = {"name": None, "program": "app", "force": False, "info": run_row(RunInfo(["app"]))[1]}
CLOSE = run_row(RunInfo(["app"], ending=EXITED))[1]
KERNEL = Kernel("_Z4stepPi", "step(int*)", None, (Parameter(0, 8, ParameterKind.POINTER),))


def content(launch):
    """What the buffer holds after that launch."""
    return random.Random(launch).randbytes(SIZE)


def chunk(launch):
    return Table.CHUNKS, (digest_of(content(launch)), content(launch))


def opening_rows():
    return [
        (Table.PROCESSES, process_row(1, ProcessInfo(1, ["app"], ending=EXITED))),
        (Table.KERNELS, kernel_row(1, 1, KERNEL)),
        (
            Table.SITES,
            (1, 1, "launch", "hipLaunchKernel", 1, 0, 0, 0, 1, 1, 1, 64, 1, 1, 0, None, None, None),
        ),
        (Table.ALLOCATIONS, (1, 1, 4096, SIZE, "device", 0, None, None, None)),
        chunk(0),
    ]


def launch_rows(launch):
    before, after = digest_of(content(launch - 1)), digest_of(content(launch))
    return [
        chunk(launch),
        (
            Table.OPS,
            (1, launch, 1, launch, launch, 0, 0, launch, 1, (4096).to_bytes(8, "little"), None, None, None),
        ),
        (Table.OPERANDS, (1, launch, 0, "arg0", 0, 1, 0, SIZE, None, 0, before, after, None, None)),
    ]


def ask(link, verb, argument=None, rows=None):
    link.send(verb, argument, [] if rows is None else [wire.pack_rows(rows)])
    return link.receive()
