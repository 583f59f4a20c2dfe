"""Says which memory an op uses. Addresses are absolute, since a block may have had other owners."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from hiptrace.compare.facts.clocks import HOST, Placement
from hiptrace.compare.facts.content import Change, own_size
from hiptrace.compare.races.arrays import Arrays
from hiptrace.compare.races.byte_sets import ByteSet
from hiptrace.compare.rules import Rules
from hiptrace.model.declarations import declaration_of
from hiptrace.model.elements import Array
from hiptrace.model.kernels import Access as DeclaredAccess
from hiptrace.model.ops import MPI_SEND, Op, Operand, Role, detail_of
from hiptrace.model.runs import Capture
from hiptrace.model.spans import Span
from hiptrace.model.tensors import Use
from hiptrace.store.reader import Process
from hiptrace.store.snapshots import Snapshot, Snapshots

Axes = tuple[tuple[int, int], ...]  # The stride in bytes and the count of each, the widest first.
# In an arena of gigabytes, finding what changed is slow. So that waits until another stream comes near.
_MEASURED_AT_ONCE = 4 << 20
_REMEMBERED_POINTERS = 1 << 16


class Extent(IntEnum):
    """How much is known of the bytes between an access's `start` and `stop`."""

    DECLARED = auto()  # It uses those that its `axes` pick, or all.
    MEASURED = auto()  # It wrote those that changed.
    SOMEWHERE = auto()  # It uses some of them: it takes them as `const`, or their digest changed.
    ASSUMED = auto()  # It may use any, or none.


class Comb(NamedTuple):
    """A write changed no more than `width` bytes at each `stride` from its start, as in a matrix's column."""

    stride: int
    width: int


@dataclass(slots=True, eq=False)
class Access:
    op: Op
    operand: Operand
    place: Placement
    start: int
    stop: int
    writes: bool
    extent: Extent
    unit: int = 1  # The bytes of an element.
    axes: Axes = ()
    takes_all: bool = False  # Its launch has a thread for each element.
    has_fields: bool = False  # Its elements are structs or vectors, of which it may use only a part.
    is_loose: bool = False  # It is measured, but its range is still that of the whole operand.
    comb: Comb | None = None  # Of a measured write, once another has come near.
    covers: ByteSet | None = None  # If it stands for several measured writes, what they changed.

    @property
    def is_exact(self) -> bool:
        return self.extent is Extent.DECLARED or self.extent is Extent.MEASURED


class _Pointer(NamedTuple):
    """What a kernel says of one of its operands."""

    is_parameter: bool  # Unlike a member of a struct, which is often passed along unused.
    is_const: bool
    unit: int  # 0 if its type is not known.
    is_scalar: bool  # A change to a byte of an element is then a write to all of it.
    is_ignored: bool


class Accesses:
    """Only the allocations in `watched` are looked at."""

    def __init__(self, process: Process, rules: Rules, snapshots: Snapshots, watched: Set[int]) -> None:
        self._process, self._rules, self._watched = process, rules, watched
        self._snapshots = snapshots
        self._has_values = process.file.info.capture is Capture.VALUES
        self.arrays = Arrays(process, watched)
        self._pointers: dict[object, _Pointer] = {}

    def of(self, op: Op, place: Placement) -> Iterator[Access]:
        for operand in op.operands:
            if operand.allocation not in self._watched or not operand.size:
                continue
            pointer, start = self._pointer(op, operand), self.address_of(operand)
            if pointer.is_ignored:
                continue
            if operand.role == Role.REACHED:
                yield from self._of_launch(op, operand, place, pointer)
                continue
            writes = operand.role != Role.SOURCE and operand.path != MPI_SEND
            axes = _rows_of(op, operand) if op.detail and '"height"' in op.detail else ()
            yield Access(op, operand, place, start, start + operand.size, writes, Extent.DECLARED, 1, axes)

    def address_of(self, operand: Operand) -> int:
        return self._process.allocation(operand.allocation or 0).address + operand.offset

    def changed(self, access: Access, start: int, stop: int) -> Array:
        """Which of these bytes lie in elements that a measured write changed."""
        if access.covers:
            return access.covers.members(start, stop)
        operand, unit, base = access.operand, access.unit, self.address_of(access.operand)
        low, high = (start - base) // unit * unit, min(-(-(stop - base) // unit) * unit, operand.size)
        before, after = self._values(operand)
        differs = np.zeros(-(-(high - low) // unit) * unit, bool)
        differs[: high - low] = before.read(low, high) != after.read(low, high)
        return differs.reshape(-1, unit).any(axis=1).repeat(unit)[start - base - low : stop - base - low]

    def changed_chunks(self, access: Access, start: int, stop: int) -> list[Span]:
        """The parts of this range outside which a measured write surely changed nothing."""
        if access.covers:
            return access.covers.spans(start, stop)
        base, (before, after) = self.address_of(access.operand), self._values(access.operand)
        return [(base + low, base + high) for low, high in before.unlike(after, start - base, stop - base)]

    def tighten(self, access: Access) -> None:
        """Narrows a loose range to what changed, which may be nothing."""
        if access.is_loose:
            exact = self._measured(access.op, access.operand, access.place)
            access.start, access.stop = (exact.start, exact.stop) if exact else (0, 0)
            access.is_loose = False

    def measured_writes(self, op: Op) -> Iterator[Access]:
        """A launch's measured writes, also to memory that is not watched."""
        for operand in op.operands:
            if write := self._measured(op, operand, Placement(HOST, {})):
                yield write

    def _of_launch(self, op: Op, operand: Operand, place: Placement, pointer: _Pointer) -> Iterator[Access]:
        start, view = self.address_of(operand), operand.view
        differs = bool(operand.before and operand.after and operand.before != operand.after)
        is_declared = bool(view and view.use and view.use is not Use.SCRATCH and view.span and pointer.unit)
        is_input = pointer.is_const or bool(view and view.use is Use.INPUT)
        if view and is_declared:
            axes = _axes_of(view.shape or (), view.strides or (), pointer.unit)
            stop = start + min((view.span or 0) * pointer.unit, operand.size)
            yield Access(op, operand, place, start, stop, not is_input, Extent.DECLARED, pointer.unit, axes)
        if differs and operand.size > _MEASURED_AT_ONCE and self._has_values and not op.gaps:
            differs = False
            if not (is_input or is_declared):
                stop, unit = start + own_size(operand, op.operands), pointer.unit if pointer.is_scalar else 1
                yield Access(op, operand, place, start, stop, True, Extent.MEASURED, unit, is_loose=True)
                return
        if differs and (is_input or not is_declared) and len(self._values(operand)) == 2:
            differs = False
            if write := self._measured(op, operand, place):
                yield write
                return
        # An operator declares what it uses. Its kernels' other pointers are workspaces, or leftovers.
        if is_declared or (op.invocation and not pointer.is_parameter):
            return
        whole = pointer.is_parameter and pointer.unit and self.arrays.taken_whole(op, operand, pointer.unit)
        size = whole or self.arrays.size_of(operand)
        # A digest also changes with the arrays that lie behind this one.
        is_used = pointer.is_parameter and (pointer.is_const or (differs and size == operand.size))
        extent, writes = Extent.SOMEWHERE if is_used else Extent.ASSUMED, differs and not is_input
        access = Access(op, operand, place, start, start + size, writes, extent, pointer.unit or 4)
        access.takes_all, access.has_fields = bool(whole), not pointer.is_scalar
        yield access

    def _measured(self, op: Op, operand: Operand, place: Placement) -> Access | None:
        if operand.before == operand.after or len(self._values(operand)) < 2:
            return None
        pointer, (first, last) = self._pointer(op, operand), self._changed_span(op, operand)
        unit, start = pointer.unit if pointer.is_scalar else 1, self.address_of(operand)
        low, high = first // unit * unit, min(-(-last // unit) * unit, operand.size)
        return (
            Access(op, operand, place, start + low, start + high, True, Extent.MEASURED, unit)
            if high
            else None
        )

    def _pointer(self, op: Op, operand: Operand) -> _Pointer:
        key = (op.site.id, operand.path, operand.view and (operand.view.type, operand.view.name))
        if key not in self._pointers:
            if len(self._pointers) > _REMEMBERED_POINTERS:
                self._pointers.clear()
            declared = declaration_of(op, operand)
            dtype = declared.typed.element.dtype if declared.typed else None
            self._pointers[key] = _Pointer(
                _is_parameter(op, operand),
                declared.const or declared.access == DeclaredAccess.READ_ONLY,
                0 if dtype is None else dtype.itemsize,
                dtype is not None and not (dtype.names or dtype.shape),
                self._rules.treatment(op, operand).ignore or self._prepares_capture(op),
            )
        return self._pointers[key]

    def _prepares_capture(self, op: Op) -> bool:
        """PyTorch resets its generator's state in the capture's stream, and the first replay sets it again.

        Nothing orders the two. But the reset is long over by then, and the code is not the user's.
        """
        frames = self._process.stack(op.site.stack) if op.invocation else ()
        return any(f.function == "capture_begin" and str(f.file).endswith("cuda/graphs.py") for f in frames)

    def _values(self, operand: Operand) -> list[Snapshot]:
        """Before and after, as far as the run holds them."""
        digests = (operand.before, operand.after) if self._has_values else ()
        return list(filter(None, (self._snapshots.get(digest, operand.size) for digest in digests)))

    def _changed_span(self, op: Op, operand: Operand) -> tuple[int, int]:
        """From the first byte that changed to the last, below the op's next pointer into the allocation."""
        before, after = change = Change(*self._values(operand))
        blocks = list(change.spans(own_size(operand, op.operands)))
        ends = []
        for index, ordered in ((0, blocks), (-1, blocks[::-1])):
            for low, high in ordered:
                if len(changed := (before.read(low, high) != after.read(low, high)).nonzero()[0]):
                    ends.append(low + int(changed[index]))
                    break
        return (ends[0], ends[1] + 1) if ends else (0, 0)


def _is_parameter(op: Op, operand: Operand) -> bool:
    kernel, at = op.site.kernel, operand.held_at
    number = kernel.parameter_at(at) if kernel and operand.parent is None and at is not None else None
    return bool(kernel and kernel.parameters and number is not None and kernel.parameters[number].size == 8)


def _axes_of(shape: tuple[int, ...], strides: tuple[int, ...], unit: int) -> Axes:
    """Empty if the elements leave no gap."""
    axes = sorted((stride * unit, count) for count, stride in zip(shape, strides, strict=True) if stride)
    filled = unit
    for stride, count in axes:
        if count > 1 and stride > filled:
            return tuple(axis for axis in axes[::-1] if axis[1] > 1)
        filled += (count - 1) * stride
    return ()


def _rows_of(op: Op, operand: Operand) -> Axes:
    detail = detail_of(op)
    shape = (detail["depth"], detail["height"], detail["width"])
    return _axes_of(shape, (detail[f"{operand.path}_slice"], detail[f"{operand.path}_pitch"], 1), 1)
