"""Spoils elements before a launch, and tells from its output whether it read or wrote them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiptrace.compare.replay.launch import KernelImage, Launch, Part
from hiptrace.compare.replay.outputs import all_match, differing_outputs
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.declarations import TypeSource
from hiptrace.model.elements import Array, is_float
from hiptrace.workflows.replay.bench import Bench, Ran
from hiptrace.workflows.replay.errors import KernelFailedError

# Poison can send a kernel round a loop for ever. It gets this many times what it took without, or at least:
_PATIENCE, _LEAST_SECONDS = 50, 2.0


class Reaction(NamedTuple):
    reads: bool | None  # Whether any output changed, or the kernel failed. None if that cannot be told.
    written: Array  # For each element of the part.
    failed: bool = False


class Subject:
    """A launch, and what it does without poison."""

    def __init__(self, bench: Bench, launch: Launch, code: KernelImage, plain: Ran) -> None:
        self.bench, self.launch, self.code, self.plain = bench, launch, code, plain
        self._seconds = min(max(_PATIENCE * plain.seconds, _LEAST_SECONDS), bench.seconds)
        # Atomics may round otherwise each time, and the user's limits are not about poison.
        parts = [
            part._replace(tolerance=part.tolerance and Tolerance(unordered=part.tolerance.unordered))
            for part in launch.parts
        ]
        self._judged = replace(launch, parts=parts)

    def run(self, contents: list[Array] | None = None, guard: int = 0) -> Ran:
        return self.bench.run(self.launch, self.code, contents, guard=guard, seconds=self._seconds)

    def agrees(self, buffers: list[Array]) -> bool:
        return all_match(differing_outputs(self._judged, self.plain.buffers, buffers))

    def changed(self, part: Part) -> Array:
        """Which of its elements the launch changes."""
        changed: Array = (part.rows(self.launch.before) != part.rows(self.plain.buffers)).any(axis=1)
        return changed

    def may_poison(self, part: Part) -> bool:
        """Not pointers, nor integers that the kernel may wait on: a GPU that hangs can need a reset."""
        return not part.is_table and (part.are_floats or not self.launch.kernel.code.polls)

    def react(self, part: Part, chosen: Array | None = None) -> Reaction:
        """Runs it with all elements of the part poisoned, or with the `chosen` ones."""
        contents = list(self.launch.before)
        contents[part.buffer] = contents[part.buffer].copy()
        before, poison = part.rows(self.launch.before), part.rows(contents)
        which = slice(None) if chosen is None else chosen
        poison[which] = _poisoned(before[which], part)
        try:
            buffers = self.run(contents).buffers
        except KernelFailedError:
            return Reaction(True, self.changed(part), failed=True)
        after = part.rows(buffers)
        left_alone = (after == poison) & (part.rows(self.plain.buffers) == before)
        written = ~left_alone.all(axis=1)
        # Poison that is still there is no other output. But `count += 256` leaves most bytes of it too.
        np.copyto(after, before, where=_in_whole_scalars(left_alone, part))
        if self.agrees(buffers):
            return Reaction(False, written)
        if part.typed.source is TypeSource.GUESS:  # The kernel may have written a smaller scalar.
            np.copyto(after, before, where=left_alone)
            if self.agrees(buffers):
                return Reaction(None, written)
        return Reaction(True, written)


def _in_whole_scalars(flags: Array, part: Part) -> Array:
    """Of a row of flags for each element's bytes, those that are set for all bytes of their scalar."""
    whole = flags.copy()
    for field in part.typed.element.fields:
        columns, width = slice(field.offset, field.offset + field.size), field.scalar.itemsize
        scalars = flags[:, columns].reshape(len(flags), field.lanes, width).all(axis=2)
        whole[:, columns] = scalars.repeat(width, axis=1)
    return whole


def _poisoned(rows: Array, part: Part) -> Array:
    """A float becomes a signalling NaN, which any arithmetic changes.

    An integer becomes 0, or 1 if it was 0. As an index or a count, those rarely lead out of bounds.
    """
    poison = rows.copy()
    for field in part.typed.element.fields:
        bits = np.dtype(f"u{field.scalar.itemsize}")
        values = (field.values_in(rows).view(bits) == 0).astype(bits)
        if is_float(field.scalar):
            infinity = np.array(np.inf).astype(field.scalar)  # A type that has none gives its NaN.
            values[:] = infinity.view(bits) | bool(np.isinf(infinity))
        poison[:, field.offset : field.offset + field.size] = values.view(np.uint8)
    return poison
