"""Turns descriptions, such as a run's or a kernel's, into rows and back. Part of the file format.

Credentials are masked on the way in, so they never leave the recorder. On the way out, keys that a later
release has added are passed over, and those that an earlier one lacked take their defaults.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cache
from inspect import signature
from typing import Any, TypeVar

from hiptrace.model.credentials import masked_command, masked_text
from hiptrace.model.kernels import Access, Code, Image, Kernel, Parameter, ParameterKind, Source, Variable
from hiptrace.model.ops import Edge, OpKind, Site
from hiptrace.model.runs import Capture, Device, Ending, EndKind, ProcessInfo, Retake, RunInfo, Steering
from hiptrace.model.scopes import Phase, Scope
from hiptrace.model.tensors import Use, View

Row = tuple[Any, ...]  # In the order of its table's columns in model/schema.py.
_Record = TypeVar("_Record")


def run_row(info: RunInfo) -> Row:
    masked = {"command": masked_command(info.command), "problems": list(map(masked_text, info.problems))}
    return (1, json.dumps(asdict(info) | masked))


def process_row(process: int, info: ProcessInfo) -> Row:
    masked = {
        "command": masked_command(info.command),
        "environment": {name: masked_text(value) for name, value in info.environment.items()},
        "notes": list(map(masked_text, info.notes)),
    }
    return (process, json.dumps(asdict(info) | masked))


def kernel_row(process: int, kernel_id: int, kernel: Kernel) -> Row:
    layout = None if kernel.parameters is None else json.dumps([p._asdict() for p in kernel.parameters])
    variables = json.dumps([each._asdict() for each in kernel.variables]) if kernel.variables else None
    image = {"image": kernel.image._asdict()} if kernel.image else {}
    code = json.dumps(kernel.code._asdict() | image) if image or kernel.code != Code() else None
    file, line = kernel.source or (None, None)
    return (
        process,
        kernel_id,
        kernel.symbol,
        kernel.name,
        kernel.code_hash,
        layout,
        variables,
        code,
        file,
        line,
    )


def scope_row(process: int, scope_id: int, scope: Scope) -> Row:
    return (process, scope_id, json.dumps(scope.operators), scope.module, scope.phase)


def parse_run(text: str) -> RunInfo:
    info = _from_object(RunInfo, json.loads(text))
    info.capture, info.ending = Capture(info.capture), _ending(info.ending)
    info.retake = _from_list(Retake, info.retake)
    info.steering = info.steering and _from_list(Steering, info.steering)
    return info


def parse_process(text: str) -> ProcessInfo:
    info = _from_object(ProcessInfo, json.loads(text))
    info.devices, info.ending = [_from_list(Device, each) for each in info.devices], _ending(info.ending)
    return info


def parse_kernel(row: Row) -> Kernel:
    _, _, symbol, name, code_hash, layout, variables, code, file, line = row
    parameters = None if layout is None else tuple(map(_parameter, json.loads(layout)))
    facts = json.loads(code or "{}")
    return Kernel(
        symbol,
        name,
        code_hash,
        parameters,
        tuple(_from_object(Variable, item) for item in json.loads(variables or "[]")),
        _from_object(Code, facts),
        Source(file, line) if file and line else None,
        _from_object(Image, facts["image"]) if "image" in facts else None,
    )


def parse_site(row: Row, kernel_of: Callable[[int], Kernel], scope_of: Callable[[int], Scope]) -> Site:
    _, site_id, kind, call, kernel_id, stream, device, thread, *shape, shared, stack, scope_id, edge = row
    kernel = None if kernel_id is None else kernel_of(kernel_id)
    grid, block = (shape[0], shape[1], shape[2]), (shape[3], shape[4], shape[5])
    scope = scope_of(scope_id) if scope_id else Scope()
    launch = (grid, block, shared, stack, scope, None if edge is None else Edge(edge))
    return Site(site_id, OpKind(kind), call, kernel, stream, device, thread, *launch)


def parse_scope(operators: str, module: str | None, phase: str | None) -> Scope:
    return Scope(tuple(json.loads(operators)), module, Phase(phase) if phase else None)


def parse_view(name: str | None, use: str | None, type_name: str | None, *layout: str | None) -> View:
    shape, strides = (None if text is None else tuple(json.loads(text)) for text in layout)
    if any(number < 0 for pair in zip(shape or (), strides or (), strict=True) for number in pair):
        raise ValueError("a tensor has an impossible shape")
    return View(name, Use(use) if use else None, type_name, shape, strides)


def _parameter(items: dict[str, Any]) -> Parameter:
    found = _from_object(Parameter, items)
    return found._replace(kind=ParameterKind(found.kind), access=found.access and Access(found.access))


def _ending(items: Row) -> Ending:
    kind, code = _from_list(Ending, items)
    return Ending(EndKind(kind), code)


@cache
def _fields(record: Callable[..., object]) -> tuple[str, ...]:
    return tuple(signature(record).parameters)


def _from_object(record: Callable[..., _Record], items: dict[str, Any]) -> _Record:
    return record(**{name: items[name] for name in _fields(record) if name in items})


def _from_list(record: Callable[..., _Record], items: Iterable[Any]) -> _Record:
    return record(*list(items)[: len(_fields(record))])
