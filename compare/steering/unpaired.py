"""Replaces the outputs of a kernel that A lacks at this place, as a fused one or another library's.

Such an output is known by its values: they lie within rounding of something that A wrote nearby. Once that
has been seen, the kernel is known to finish a step, and a later output is replaced even if it is far off.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.operands import Pair, whole_pair
from hiptrace.compare.align.places import place_of
from hiptrace.compare.align.regions import is_scratch
from hiptrace.compare.evidence.scanning import changed_spans
from hiptrace.compare.facts.content import changed_operands, own_size
from hiptrace.compare.steering.differences import Difference
from hiptrace.compare.steering.follower import Follower
from hiptrace.compare.steering.marks import Why
from hiptrace.compare.steering.memory import UnfetchedError
from hiptrace.compare.steering.patcher import PROBED_BYTES, Patcher, replacement_of
from hiptrace.compare.steering.precedents import Counterpart, Precedents
from hiptrace.compare.steering.script import job_of
from hiptrace.compare.values.allowance import RELATED
from hiptrace.model.declarations import declaration_of
from hiptrace.model.elements import Array, dtype_named, is_float
from hiptrace.model.layouts import layout_of
from hiptrace.model.ops import Op, Operand
from hiptrace.model.spans import Span
from hiptrace.model.steering import Orders, Outcome
from hiptrace.store.snapshots import Snapshot

_AHEAD, _BEHIND = 48, 16  # How many of A's ops are searched.
_LAST_STAGES = 4  # How many ops after the first that fits may fit better.
_FIRST_NUMBERS = 64  # Compared first, to rule a tensor out without fetching all of it.


class _Output(NamedTuple):
    """Of one of A's ops."""

    operand: Operand
    size: int  # In a pool, up to the next.
    start: Array | None  # A tensor's first numbers.


class _Found(NamedTuple):
    at: int  # The index of A's op.
    pair: Pair
    difference: Difference
    counterpart: Counterpart
    far: bool


class Unpaired:
    def __init__(self, patcher: Patcher, follower: Follower) -> None:
        self._patcher, self._follower, self._script = patcher, follower, follower.script
        self._precedents = Precedents()
        # For each of A's ops and the positions of its operands, the op and the output of B's that agreed.
        self._matched: dict[int, dict[int, tuple[Op, Operand]]] = {}
        self._outputs: dict[int, dict[int | None, list[_Output]]] = {}  # By the number of A's op.
        self._start: tuple[Operand | None, Array | None] = None, None  # Of B's output that is looked for.

    def replace_outputs(self, op: Op) -> Orders:
        patcher, done, hits = self._patcher, [], []
        named = self._is_named(1, op)
        if op.site.kernel and not changed_operands(op):
            self._note_idle(op)
        for operand, size, spans in patcher.outputs_of(1, op):
            found = self._find(op, operand, size, spans) if op.site.kernel else None
            if found and patcher.is_telling(found.pair.a, spans[0][0]):
                hits.append(found.at)
            if found:
                self._note_match(found, op, operand)
            if not (found and named):
                patcher.marks[1].put(operand, spans, Why.ALONE, chosen=named and bool(patcher.repair))
            elif (yield from patcher.write(found.pair, found.difference)):
                done.append(replacement_of(found.pair, far=found.far))
        if not hits:
            return Outcome(done)
        last, matched = self._script.ops[max(hits)], self._matched[max(hits)]
        self._follower.move_to(max(hits))
        self._follower.is_in_step = True
        self._matched = {at: own for at, own in self._matched.items() if at in self._script.ops}
        # Where several kernels do the job of one, the step is complete only with the last of its outputs.
        outputs = (own for own, *_ in patcher.outputs_of(0, last) if not is_scratch(patcher.side, own))
        found_at = {place_of(last.operands[position]) for position in matched}
        return Outcome(done, last.number if all(place_of(own) in found_at for own in outputs) else None)

    def note_passed(self, op: Op) -> None:
        """Of an op of A's that the place has moved over."""
        chosen = bool(self._patcher.repair) and self._is_named(0, op)
        for operand, _, spans in self._patcher.outputs_of(0, op):
            self._patcher.marks[0].put(operand, spans, Why.ALONE, chosen=chosen)

    def _note_match(self, found: _Found, op: Op, operand: Operand) -> None:
        """If an earlier kernel had that output too, this one may have had nothing to add, as a zero bias."""
        matched = self._matched.setdefault(found.at, {})
        earlier = matched.get(found.pair.a.position)
        if earlier and earlier[0].site != op.site:
            self._precedents.note(*earlier, None)
        matched[found.pair.a.position] = op, operand

    def _note_idle(self, op: Op) -> None:
        """A kernel that changed nothing this time may go on with an earlier one's output the next."""
        writable = {place_of(each) for each in op.operands if not declaration_of(op, each).const}
        for earlier, operand in self._matched.get(self._script.place - 1, {}).values():
            if place_of(operand) in writable:
                self._precedents.note(earlier, operand, None)

    def _is_named(self, run: int, op: Op) -> bool:
        """Under --repair, an op also counts if it goes on with the output of one that is named."""
        marks = (mark for each in op.operands for mark in self._patcher.marks[run].over(each, each.size))
        return self._patcher.is_named(op) or any(mark.chosen and mark.pointer <= 0 for mark in marks)

    def _find(self, op: Op, operand: Operand, size: int, spans: list[Span]) -> _Found | None:
        known, best, far = self._precedents.of(op, operand), None, None
        for found in self._resembling(op, operand, size, spans, known):
            if best and (
                found.at - best.at not in range(_LAST_STAGES) or found.counterpart[:2] == best.counterpart[:2]
            ):
                break
            if not found.far:
                # A's next kernel may change the data only slightly, and B's have done that too.
                closer = best is None or 2 * found.difference.floats.whole < best.difference.floats.whole
                best = found if closer else best
            elif found.counterpart == known and found.difference.is_related:
                far = found
            if best and best.difference.is_empty:
                break
        if best is None and known is None:
            self._precedents.note(op, operand, None)
        elif best and self._patcher.is_telling(best.pair.a, spans[0][0]):
            self._precedents.note(op, operand, best.counterpart)
        if best is None and not (self._follower.is_in_step and self._writes_only_floats(op)):
            far = None
        self._follower.is_in_step &= bool(best or far or known is None)
        return best or far

    def _resembling(
        self, op: Op, operand: Operand, size: int, spans: list[Span], known: Counterpart | None
    ) -> Iterator[_Found]:
        start = spans[0][0] - spans[0][0] % 16
        probe, differences = (start, min(start + PROBED_BYTES, spans[0][1])), self._patcher.differences
        for at, pair, counterpart in self._nearby(op, operand, size, known):
            element = self._patcher.floats_in(pair) if pair.a.view or pair.size >= spans[-1][1] else None
            if not element or not (pair.a.view or changed_spans(self._patcher.side, pair.a, *probe)):
                continue
            if counterpart != known:  # Most are told apart by a sample.
                a, b = (each._replace(before=each.after) for each in (pair.a, pair.b))
                sample = differences.given(replace(pair, a=a, b=b), element, [probe])
                if not sample or sample.others or sample.floats.whole > RELATED / 2:
                    continue
            if found := differences.written(pair, element):
                yield _Found(
                    at, pair, found, counterpart, not found.is_rounding(pair.ops[0], other_kernels=True)
                )

    def _nearby(
        self, op: Op, operand: Operand, size: int, known: Counterpart | None
    ) -> Iterator[tuple[int, Pair, Counterpart]]:
        """The outputs of A's launches around the place, the nearest first."""
        script, place = self._script, self._script.place
        ahead = (each for each in script.between(place, place + 4 * _AHEAD) if script.ops[each].site.kernel)
        behind = (
            each
            for each in script.between(place - 1, place - 4 * _BEHIND, -1)
            if script.ops[each].site.kernel
        )
        for launches, at in chain(
            enumerate(islice(ahead, _AHEAD)), zip(range(-1, -_BEHIND - 1, -1), behind, strict=False)
        ):
            a = script.ops[at]
            outputs = self._outputs_of(a).get(_elements_in(operand), ())
            job = job_of(a) if outputs else None
            for own, own_bytes, start in outputs:
                counterpart = Counterpart(job, own.position, launches)
                if counterpart == known or self._may_start_alike(own, start, operand):
                    pair = whole_pair((a, op), own, operand)
                    pair.reach = pair.reach if own.view else (own_bytes, size)
                    yield at, pair, counterpart

    def _outputs_of(self, a: Op) -> dict[int | None, list[_Output]]:
        """By their number of elements. An optimizer's kernels have hundreds, and are searched many times."""
        if a.number not in self._outputs:
            if len(self._outputs) > 8 * (_AHEAD + _BEHIND):
                self._outputs.clear()
            side, found = self._patcher.side, self._outputs.setdefault(a.number, {})
            changed = [each for each in changed_operands(a) if not declaration_of(a, each).const]
            for own in (each for each in changed if not is_scratch(side, each)):
                output = _Output(own, own_size(own, changed), _first_numbers(own, side.after(own)))
                found.setdefault(_elements_in(own), []).append(output)
        return self._outputs[a.number]

    def _may_start_alike(self, own: Operand, start: Array | None, operand: Operand) -> bool:
        """A quick test for two tensors of one layout."""
        if start is None or not (own.view and operand.view) or own.view[2:] != operand.view[2:]:
            return True
        if self._start[0] is not operand:
            content = self._patcher.memory.get(operand.after, operand.size)
            self._start = operand, _first_numbers(operand, content)
        theirs = self._start[1]
        return theirs is None or not abs(start - theirs).sum() > RELATED * abs(start).sum()

    def _writes_only_floats(self, op: Op) -> bool:
        """Floats in A's order would not fit indices in B's."""
        declared = (declaration_of(op, each).typed for each in changed_operands(op))
        return all(typed is None or typed.element.has_floats for typed in declared)


def _elements_in(operand: Operand) -> int | None:
    """None unless it is a whole tensor."""
    return math.prod(operand.view.shape) if operand.view and operand.view.shape is not None else None


def _first_numbers(tensor: Operand, content: Snapshot | None) -> Array | None:
    layout, dtype = layout_of(tensor), tensor.view and tensor.view.type and dtype_named(tensor.view.type)
    if not (layout and layout.is_contiguous and content and isinstance(dtype, np.dtype) and is_float(dtype)):
        return None
    try:
        numbers = content.read(0, min(layout.span, _FIRST_NUMBERS) * dtype.itemsize).view(dtype).astype(float)
    except UnfetchedError:
        return None
    return numbers if abs(numbers).max(initial=0) < 1e300 else None
