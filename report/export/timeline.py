"""Writes ops in the Trace Event format, which Perfetto opens."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TextIO

from hiptrace.model.declarations import declaration_of
from hiptrace.model.ops import Gap, Op, Operand, OpKind
from hiptrace.report.json.facts import scope_keys
from hiptrace.report.wording.jobs import scoped_name
from hiptrace.report.wording.names import short_names
from hiptrace.report.wording.operands import operand_text
from hiptrace.store.reader import Process

Event = dict[str, Any]
_MOST_TENSORS = 16  # Of one op. An optimiser's launch can have hundreds.


class ProcessOps(NamedTuple):
    number: int  # As --process takes it.
    process: Process
    ops: Iterable[Op]


def write_timeline(processes: Iterable[ProcessOps], out: TextIO) -> int:
    """Returns the count of ops written."""
    written, separator = 0, "\n"
    out.write('{"displayTimeUnit": "ns", "traceEvents": [')
    for number, process, ops in processes:
        for event in _events(number, process, ops):
            out.write(separator + json.dumps(event))
            separator = ",\n"
            written += event["ph"] == "X"
    out.write("\n]}\n")
    return written


def _events(number: int, process: Process, ops: Iterable[Op]) -> Iterator[Event]:
    # Not the real pid, which can repeat across hosts. From 1, since Perfetto keeps 0 for the OS kernel.
    pid, info = number + 1, process.info
    who = f"process {number}" if info.rank is None else f"rank {info.rank}"
    yield _label("process_name", pid, 0, f"{who}: {' '.join(info.command)} (pid {info.pid})")
    names = short_names(kernel.name for kernel in process.kernels.values())
    tracks: dict[tuple[int, int, int], int] = {}  # By device, stream and thread.
    for op in ops:
        site = op.site
        # Calls from two threads may overlap on one stream, which one track cannot show.
        place = (site.device, site.stream, site.thread)
        if place not in tracks:
            tracks[place] = len(tracks) + 1
            title = f"stream {site.stream} (device {site.device}, thread {site.thread})"
            yield _label("thread_name", pid, tracks[place], title)
        name = names.get(op.name, op.name)
        yield {
            "ph": "X",
            "name": scoped_name(site.scope, name),
            "cat": site.kind.value,
            "pid": pid,
            "tid": tracks[place],
            "ts": op.start / 1000,
            "dur": op.duration / 1000,
            "args": _arguments(process, op, name),
        }


def _label(kind: str, pid: int, tid: int, name: str) -> Event:
    return {"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}}


def _arguments(process: Process, op: Op, name: str) -> Event:
    found: Event = {"op": op.number}
    if op.site.kind is OpKind.LAUNCH:
        found |= {"launch": op.launch, "grid": op.site.grid, "block": op.site.block}
    elif op.operands:
        found["bytes"] = op.operands[0].size
    extras: Event = {"status": op.status, "marker": op.marker, "gaps": Gap(op.gaps).reasons}
    extras |= scope_keys(op.site.scope, process.stack(op.site.stack))
    extras |= {"kernel" if op.site.kernel else "call": op.site.scope.operator and name}
    extras |= {each.path: _tensor(op, each) for each in op.operands[:_MOST_TENSORS] if each.view}
    return found | {key: value for key, value in extras.items() if value}


def _tensor(op: Op, operand: Operand) -> str:
    typed = declaration_of(op, operand).typed
    return operand_text(op, operand, typed.element if typed else None)
