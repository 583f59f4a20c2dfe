"""What a launch's grid and arguments suggest of the array behind a pointer, which itself has no length."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Set
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiptrace.model.declarations import Scalar, declaration_of, scalars_of
from hiptrace.model.kernels import Kernel
from hiptrace.model.ops import Op, Operand
from hiptrace.store.queries import streams
from hiptrace.store.reader import Process


class _InnerPointers(NamedTuple):
    """Those that launches were given past the start of an allocation."""

    offsets: dict[int, list[int]]  # By allocation, in order.
    by_kernel: set[tuple[int | None, Kernel | None]]


class Arrays:
    def __init__(self, process: Process, watched: Set[int]) -> None:
        self._process, self._watched = process, watched
        self._values: dict[tuple[Kernel | None, int], set[int]] = {}

    def size_of(self, operand: Operand) -> int:
        """An array is taken to end where another begins that some launch is given."""
        starts = self._inner.offsets.get(operand.allocation or 0, ())
        at = bisect_right(starts, operand.offset)
        return min(starts[at] - operand.offset, operand.size) if at < len(starts) else operand.size

    def taken_whole(self, op: Op, operand: Operand, unit: int) -> int:
        """The bytes of an array for each element of which the launch has a thread. 0 if that is in doubt."""
        block, elements = math.prod(op.site.block), operand.size // unit
        threads = math.prod(op.site.grid) * block
        if not elements / 2 < threads < elements + min(block, elements):
            return 0
        # A count that the grid was made for. Being over half of what is there, it is no slice's offset.
        limits = _limits_of(op)
        counts = (n for n in limits if n and elements / 2 < n <= elements and 0 <= threads - n < block)
        length = max(counts, default=elements)
        if threads < length or (limits - {length} and op.site.kernel in self._in_several_streams):
            return 0
        # Where another array seems to begin, it may be one of two buffers that this kernel takes in turns.
        first_array = self.size_of(operand) // unit
        takes_turns = (operand.allocation, op.site.kernel) in self._inner.by_kernel
        if first_array < length and (takes_turns or first_array in limits or threads == block):
            return 0
        return length * unit

    def may_pick_a_part(self, op: Op) -> bool:
        """Whether an argument may be an offset or a slot: it is 0 at times, or other streams get others."""
        if op.site.kernel in self._in_several_streams and None in _limits_of(op):
            return True
        values = [self._values_of(op, each) for each in _integers_of(op)]
        is_spread = op.site.kernel in self._in_several_streams
        return any(0 in each or (is_spread and len(each) > 1) for each in values)

    def has_switch(self, op: Op) -> bool:
        """Whether an argument is 0 at times, and never more than 1."""
        return any(self._values_of(op, each) in ({0}, {0, 1}) for each in _integers_of(op))

    def may_pick_a_buffer(self, op: Op) -> bool:
        """A switch may choose between two inputs, or leave one out."""
        return sum(declaration_of(op, each).const for each in op.operands) > 1 and self.has_switch(op)

    def _values_of(self, op: Op, scalar: Scalar) -> set[int]:
        """The first few that the kernel's launches give this parameter."""
        key = (op.site.kernel, scalar.offset)
        if key not in self._values:
            found = streams.argument_values(self._process, op.site.id, scalar.offset, len(scalar.content))
            self._values[key] = {int.from_bytes(each, "little") for each in found}
        return self._values[key]

    @cached_property
    def _in_several_streams(self) -> set[Kernel]:
        return {self._process.kernels[number] for number in streams.kernels_in_several_streams(self._process)}

    @cached_property
    def _inner(self) -> _InnerPointers:
        found, rows = _InnerPointers(defaultdict(list), set()), streams.inner_pointers(self._process)
        for allocation, offset, kernel in rows[np.isin(rows[:, 0], list(self._watched))].tolist():
            found.offsets[allocation].append(offset)
            found.by_kernel.add((allocation, self._process.kernels[kernel]))
        return found


def _kind_of(scalar: Scalar) -> str:
    return str(scalar.typed.element.dtype.kind) if scalar.typed else "V"


def _integers_of(op: Op) -> list[Scalar]:
    return [each for each in scalars_of(op) if _kind_of(each) in "iub"]


def _limits_of(op: Op) -> set[int | None]:
    """The arguments that may bound a launch. None stands for a struct, or for one of unknown type."""
    return {int(s.value) if _kind_of(s) in "iub" else None for s in scalars_of(op) if _kind_of(s) != "f"}
