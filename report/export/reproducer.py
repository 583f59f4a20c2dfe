"""Writes a launch as a folder that builds and runs with only a C compiler and the GPU's runtime.

A run may come from anyone. So its text reaches C only through `c` or `comment`, the README only as an
indented line, and the Makefile and the files' names not at all.
"""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FunctionLoader, StrictUndefined

from hiptrace.compare.replay.launch import Launch, Part
from hiptrace.model.declarations import TypeSource, scalars_of
from hiptrace.model.elements import Field, float_info, is_float
from hiptrace.model.errors import HiptraceError
from hiptrace.report.json.values import plain
from hiptrace.report.wording.layout import clipped
from hiptrace.report.wording.printable import printable
from hiptrace.report.wording.replays import part_text

OWN_FILE = re.compile(
    r"(main|gpu|compare)\.c|reproducer\.h|Makefile|README\.md|reproduce|(input|expected)\d+\.bin"
    r"|kernel\.(co|cubin|fatbin|ptx)"
)
_TEMPLATES = files(__package__) / "templates"
_POINTER_SIZES = {8: "a pointer", 4: "half of a pointer"}
_BYTES_IN_A_LINE = 16
_MOST_ULP = (1 << 63) - 1  # The largest plain integer of C.


def write_reproducer(
    folder: Path, launch: Launch, code: bytes, account: Sequence[str], setups: Sequence[str]
) -> None:
    """`account` and `setups` are lines for the README."""
    is_cuda = launch.process.platform == "cuda"
    outputs = [_output(part, field) for part in launch.parts for field in _compared_fields(part)]
    recorded = Path(launch.process.runtime_path)
    values = {
        "launch": launch,
        "site": launch.op.site,
        "is_cuda": is_cuda,
        "code_file": f"kernel.{_kind_of(code) if is_cuda else 'co'}",
        "parameters": list(_parameters(launch)),
        "pointers": list(_pointers(launch)),
        "buffers": [_write_buffer(folder, launch, number) for number in range(len(launch.buffers))],
        "outputs": outputs,
        "types": {output["type"]: _type_fields(output["field"].scalar) for output in outputs},
        "runtimes": [str(recorded)] * launch.has_runtime_here + launch.runtime_names,
        # A launch that crashed its program is in doubt only for having no output.
        "doubt": launch.doubts[0] if launch.doubts and launch.expected is not None else None,
        "account": account,
        "setups": setups,
    }
    (folder / str(values["code_file"])).write_bytes(code)
    for name in ("reproducer.h", "gpu.c", "compare.c"):
        (folder / name).write_bytes((_TEMPLATES / name).read_bytes())
    environment = Environment(
        loader=FunctionLoader(lambda name: (_TEMPLATES / f"{name}.jinja").read_text()),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"c": _literal, "c_bytes": _c_bytes, "comment": _comment, "text": printable}
    for name in ("main.c", "Makefile", "README.md"):
        (folder / name).write_text(environment.get_template(name).render(values), encoding="utf-8")


def _kind_of(code: bytes) -> str:
    return "cubin" if code.startswith(b"\x7fELF") else "fatbin" if code.startswith(b"\x50\xed") else "ptx"


def _write_buffer(folder: Path, launch: Launch, number: int) -> dict[str, Any]:
    address, before, after, variable, step = launch.buffers[number]
    names = {"input": f"input{number}.bin", "expected": None if after is None else f"input{number}.bin"}
    (folder / f"input{number}.bin").write_bytes(before.data)
    if after is not None and not np.array_equal(before, after):
        names["expected"] = f"expected{number}.bin"
        (folder / f"expected{number}.bin").write_bytes(after.data)
    text = ", ".join(part_text(part) for part in launch.parts if part.buffer == number)
    return {
        **names,
        "text": text,
        "address": address,
        "size": len(before),
        "variable": variable,
        "step": step,
    }


def _parameters(launch: Launch) -> Iterator[dict[str, Any]]:
    args = bytearray(launch.args)
    for pointer in launch.pointers:
        args[pointer.at : pointer.at + 8] = bytes(8)
    scalars = {each.offset: each for each in scalars_of(launch.op._replace(args=bytes(args)))}
    for number, (offset, size, _, name, *_) in enumerate(launch.kernel.parameters or ()):
        scalar = scalars.get(offset)
        what = f"{size} bytes" if scalar or size not in _POINTER_SIZES else _POINTER_SIZES[size]
        if scalar and scalar.typed:
            what = f"{scalar.typed.element} = {plain(scalar.value)}"
        yield {"text": f"{name or f'arg{number}'}: {what}", "content": bytes(args[offset : offset + size])}


def _pointers(launch: Launch) -> Iterator[tuple[int, ...]]:
    """One that lies across two parameters comes as a piece for each."""
    for at, buffer, offset in launch.pointers:
        for number, parameter in enumerate(launch.kernel.parameters or ()):
            start, stop = max(at, parameter.offset), min(at + 8, parameter.offset + parameter.size)
            if start < stop:
                yield number, start - parameter.offset, buffer, offset, start - at, stop - start


def _compared_fields(part: Part) -> tuple[Field, ...]:
    fields = part.typed.element.fields if part.tolerance else ()
    if part.tolerance and part.tolerance.unordered and not part.const and sum(f.lanes for f in fields) > 1:
        raise HiptraceError(
            f"a reproducer cannot compare {part_text(part)} in any order",
            "give it a scalar type with --dtype, or leave out --unordered",
        )
    return fields


def _output(part: Part, field: Field) -> dict[str, Any]:
    tolerance, scalar = part.tolerance, field.scalar.type.__name__
    assert tolerance is not None
    settings: dict[str, float] = {
        "exact": tolerance.exact,
        "unordered": tolerance.unordered and not part.const,
    }
    if is_float(field.scalar) and not tolerance.exact:
        settings |= tolerance.limits[scalar]._asdict()
        settings["type_is_guessed"] = part.typed.source is TypeSource.GUESS
        settings["ulp"] = min(settings["ulp"], _MOST_ULP)
    names = (part.typed.element.lane_name(field, lane) for lane in range(field.lanes))
    written = [f".{name} = {value + 0!r}" for name, value in settings.items() if value]  # True becomes 1.
    return {
        "name": part.name or part.path,
        "lane_names": [f".{name}" * bool(name) for name in names],
        "part": part,
        "field": field,
        "elements": min(part.elements, tolerance.first or part.elements),
        "type": field.scalar.name.upper(),
        "tolerance": ", ".join(written) or ".atol = 0",
    }


def _type_fields(scalar: np.dtype[Any]) -> str:
    if not is_float(scalar):
        return f".bytes = {scalar.itemsize}, .is_signed = {int(scalar.kind == 'i')}"
    info = float_info(scalar)
    specials = {"fn": "NAN_IS_ALL_ONES", "uz": "NAN_IS_MINUS_ZERO"}.get(scalar.name[-2:], "HAS_INFINITY")
    layout = f".exponent_bits = {info.nexp}, .bias = {1 - info.minexp}"
    return f".bytes = {scalar.itemsize}, {layout}, .specials = {specials}"


def _literal(value: str | int | tuple[int, ...] | None) -> str:
    """The program may print the text, so it is made printable. `?` is escaped, as it may start a trigraph."""
    if isinstance(value, tuple):
        return "{" + ", ".join(str(int(each)) for each in value) + "}"
    if not isinstance(value, str):
        return str(int(value or 0))
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda found: b"\\%03o" % found[0][0], printable(value).encode())
    return f'"{escaped.decode()}"'


def _comment(text: str) -> str:
    """For after `//`. A backslash, or its trigraph, would pull the next line in."""
    return re.sub(r"[^ -~]|[\\?]", "_", clipped(text, 400).replace("…", "..."))


def _c_bytes(content: bytes) -> str:
    if not any(content):
        return "0"
    rows = (content[at : at + _BYTES_IN_A_LINE] for at in range(0, len(content), _BYTES_IN_A_LINE))
    lines = [", ".join(f"{byte:#04x}" for byte in row) for row in rows]
    return lines[0] if len(lines) == 1 else "".join(f"\n    {line}," for line in lines) + "\n"
