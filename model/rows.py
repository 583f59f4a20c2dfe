"""Turns a run's, a process's and a kernel's description into a row, and back. Part of the file format."""

import json
from dataclasses import asdict
from typing import Any

from hiptrace.model.kernels import Kernel, Parameter, ParameterKind
from hiptrace.model.runs import Capture, Device, Ending, EndKind, ProcessInfo, RunInfo

Row = tuple[Any, ...]  # In the order of its table's columns in model/schema.py.


def run_row(info: RunInfo) -> Row:
    return (1, json.dumps(asdict(info)))


def process_row(process: int, info: ProcessInfo) -> Row:
    return (process, json.dumps(asdict(info)))


def kernel_row(process: int, kernel_id: int, kernel: Kernel) -> Row:
    layout = None if kernel.parameters is None else json.dumps([p._asdict() for p in kernel.parameters])
    return (process, kernel_id, kernel.symbol, kernel.name, kernel.code_hash, layout)


def parse_run(text: str) -> RunInfo:
    info = RunInfo(**json.loads(text))
    info.capture, info.ending = Capture(info.capture), _ending(info.ending)
    return info


def parse_process(text: str) -> ProcessInfo:
    info = ProcessInfo(**json.loads(text))
    info.devices, info.ending = [Device(*device) for device in info.devices], _ending(info.ending)
    return info


def parse_kernel(symbol: str, name: str, code_hash: str | None, layout: str | None) -> Kernel:
    if layout is None:
        return Kernel(symbol, name, code_hash, None)
    parameters = [Parameter(**{**item, "kind": ParameterKind(item["kind"])}) for item in json.loads(layout)]
    return Kernel(symbol, name, code_hash, tuple(parameters))


def _ending(pair: Row) -> Ending:
    kind, code = pair
    return Ending(EndKind(kind), code)
