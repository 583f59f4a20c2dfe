"""Finds what a step's own rounding depends on, and whether both runs computed the same function."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hiptrace.compare.align.context import Difference
from hiptrace.compare.align.sides import Side, Sides
from hiptrace.compare.evidence.records import Evidence, Function
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.facts.library_calls import library_call
from hiptrace.compare.values.allowance import WILD, Arithmetic, Size
from hiptrace.compare.values.scalars import scale_of, unit_of
from hiptrace.model.declarations import declaration_of
from hiptrace.model.elements import ElementType, Field, is_float
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.model.sketch import format_of

Ops = tuple[Sequence[Op], Sequence[Op]]
_OPERANDS = 16
_REMEMBERED_OPS = 4096
_SAMPLE_BYTES = 1 << 14


def function_of(sides: Sides, ops: Ops, scalars: Sequence[Difference]) -> Function:
    """`scalars` are those that differ by more than the host's rounding."""
    a, b = ops[0][-1].site, ops[1][-1].site
    if len(ops[0]) + len(ops[1]) > 2 or (a.kernel and a.kernel.name) != (b.kernel and b.kernel.name):
        return Function.OTHER_KERNELS
    if any(each.certain for each in scalars):
        return Function.OTHER_SCALARS
    ours, theirs = a.kernel and a.kernel.code_key, b.kernel and b.kernel.code_key
    known = ours and theirs and ours[0] == theirs[0]
    devices = [
        [(each.architecture, each.wave_size) for each in side.process.info.devices[:1]] for side in sides
    ]
    if (known and ours != theirs) or a.geometry != b.geometry or devices[0] != devices[1]:
        return Function.REBUILT
    numbers = any(each.integer or each.error < math.inf for each in scalars)
    return Function.SAME if known and not numbers else Function.UNKNOWN


def arithmetic_of(scene: Scene, ops: Ops, function: Function) -> Arithmetic:
    other = function is Function.OTHER_KERNELS
    counted = [(run, op) for run, own in enumerate(ops) for op in own][: None if other else 1]
    extents = [_extent_of(scene, run, op) for run, op in counted]
    elements, unit = max(extents, default=(0, 0))[0], max((unit for _, unit in extents), default=0)
    launches = max(sum(op.site.kernel is not None for op in own) for own in ops)
    library = other and any(
        own[-1].site.scope.operators or library_call(side.process.stack(own[-1].site.stack))
        for side, own in zip(scene.sides, ops, strict=True)
    )
    count = launches if all(ops) and launches else 1
    return Arithmetic(count, elements, unit * other, other, narrowest=unit, library=library)


def _extent_of(scene: Scene, run: int, op: Op) -> tuple[int, float]:
    """The elements of its largest operand, and the rounding of its narrowest float."""
    if known := scene.extents.get((run, op.number)):
        return known
    elements, unit = 0, 0.0
    for operand in op.operands[:_OPERANDS]:
        typed = declaration_of(op, operand).typed
        field = typed and _float_in(typed.element)
        elements = max(elements, operand.size // (field.scalar.itemsize if field else 4))
        unit = max(unit, unit_of(field.scalar) if field else 0)
    if len(scene.extents) > _REMEMBERED_OPS:
        scene.extents.clear()
    scene.extents[run, op.number] = elements, unit
    return elements, unit


def with_sizes(scene: Scene, evidence: Evidence) -> Evidence:
    """Adds how large the values were that the step's ops only read."""
    ops = evidence.all_ops
    run = int(not ops[0])
    sizes = [size for op in ops[run][:_OPERANDS] for size in _sizes(scene.sides[run], op)]
    return replace(evidence, arithmetic=evidence.arithmetic._replace(sizes=sizes))


def _sizes(side: Side, op: Op) -> Iterator[Size]:
    for operand in op.operands[:_OPERANDS]:
        typed = side.types.declaration(op, operand).typed if operand.role != Role.DESTINATION else None
        field = typed and _float_in(typed.element)
        if typed and field and (typical := _typical(side, op, operand, typed.element, field)) < WILD:
            yield Size(typical, operand.size // typed.element.size)


def _typical(side: Side, op: Op, operand: Operand, element: ElementType, field: Field) -> float:
    before, after = side.before(operand), side.after(operand) or side.before(operand)
    if before and after:
        # In a pool an input changes with its neighbours, but not at its start.
        stop = min(operand.size, _SAMPLE_BYTES) // element.size * element.size
        old, new = (each.read(0, stop).reshape(-1, element.size) for each in (before, after))
        changed = (old != new).any(axis=1)
        kept = old[: changed.argmax() if changed.any() else None]
        if operand.allocation and not operand.view:
            written = side.history.written(operand.allocation, operand.offset, kept.ravel(), op.number)
            kept = kept[written.reshape(kept.shape).any(axis=1)]
        values = field.values_in(kept).ravel()
        return scale_of(values, values)
    name = format_of(element)
    unchanged = operand.after in (None, operand.before)
    sketch = (
        side.sketches.of(operand, operand.before, name) if name and operand.before and unchanged else None
    )
    return sketch.norm / math.sqrt(sketch.floats.elements or 1) if sketch else 0


def _float_in(element: ElementType) -> Field | None:
    return next((field for field in element.fields if is_float(field.scalar)), None)
