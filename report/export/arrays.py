"""Writes an op's operands and scalars as a NumPy .npz file."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.elements import BYTES, Array, ElementType, is_float
from hiptrace.model.layouts import Layout, layout_of
from hiptrace.model.names import name_of
from hiptrace.model.ops import Op, OpKind, Role
from hiptrace.report.json.contents import blocks


class Entry(NamedTuple):
    """One array of the .npz file."""

    key: str
    element: ElementType
    shape: tuple[int, ...]
    content: Iterable[Array] | None  # Rows of bytes. None where the values were not kept.
    source: str  # Where the type came from.
    name: str | None = None
    layout: Layout | None = None  # Of the tensor in it. The array itself is flat.


def entries_of(source: TypedProcess, op: Op) -> Iterator[Entry]:
    for operand in op.operands:
        if operand.role == Role.SUBJECT:
            continue
        element, origin = source.types.type_of(op, operand)
        name, shape = re.sub(r"[^\w+\[\]]", "_", operand.path)[:200], (operand.size // element.size,)
        known = name_of(op, operand), layout_of(operand, element)
        for moment, digest in (("before", operand.before), ("after", operand.after)):
            if digest or op.site.kind is OpKind.LAUNCH:
                content = blocks(source.process.file, digest, operand.size, element)
                yield Entry(f"{name}_{moment}", element, shape, content, origin, *known)
    for scalar in source.scalars(op):
        raw = [np.frombuffer(scalar.content, np.uint8)]
        if scalar.typed:
            yield Entry(scalar.path, scalar.typed.element, (), raw, scalar.typed.source, scalar.name)
        else:
            yield Entry(scalar.path, BYTES, (len(scalar.content),), raw, "unknown", scalar.name)


def write_npz(op: Op, entries: Sequence[Entry], path: Path) -> None:
    """Streams each array, since an operand may be larger than memory."""
    with open(path, "wb") as file, zipfile.ZipFile(file, "w") as archive:
        for key, value in dict(_facts(op, entries)).items():
            with archive.open(f"{key}.npy", "w") as member:
                np.save(member, np.array(value))
        for entry in {entry.key: entry for entry in entries if entry.content is not None}.values():
            stored, wide = entry.element.dtype, portable(entry.element.dtype)
            header = {
                "descr": np.lib.format.dtype_to_descr(wide.base),
                "fortran_order": False,
                "shape": entry.shape + wide.shape,
            }
            with archive.open(f"{entry.key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_2_0(member, header)
                for rows in entry.content or ():
                    values = rows if wide == stored else rows.ravel().view(stored.base).astype(wide.base)
                    member.write(values.tobytes())


def _facts(op: Op, entries: Sequence[Entry]) -> Iterator[tuple[str, object]]:
    scope = op.site.scope
    texts = {"name": op.name, "operator": scope.operator, "module": scope.module, "phase": scope.phase}
    yield from ((key, str(text)) for key, text in texts.items() if text is not None)
    if op.site.kind is OpKind.LAUNCH:
        yield from (("grid", op.site.grid), ("block", op.site.block))
    for entry in entries:
        stem = re.sub("_(before|after)$", "", entry.key)
        if entry.name:
            yield f"{stem}_name", entry.name
        if entry.layout:
            yield f"{stem}_shape", np.array(entry.layout.shape, np.int64)
            yield f"{stem}_strides", np.array(entry.layout.strides, np.int64)


def portable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy's files cannot name bf16 or fp8, so those widen to float32, which loses nothing."""
    if dtype.shape:
        return np.dtype((portable(dtype.base), dtype.shape))
    if dtype.names:
        fields = [(name, portable(dtype[name])) for name in dtype.names]
        return dtype if all(wide == dtype[name] for name, wide in fields) else np.dtype(fields)
    return np.dtype(np.float32) if is_float(dtype) and dtype.isbuiltin != 1 else dtype
