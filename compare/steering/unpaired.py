"""Replaces the outputs of a kernel that A lacks at this place, as a fused one or another library's.

Such an output is known by its values: they lie within rounding of something that A wrote nearby. Once that
has been seen, the kernel is known to finish a step, and a later output is replaced even if it is far off.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from hiptrace.compare.align.operands import Pair, whole_pair
from hiptrace.compare.align.regions import is_scratch
from hiptrace.compare.evidence.scanning import changed_spans
from hiptrace.compare.facts.content import changed_operands, own_size
from hiptrace.compare.steering.differences import Difference
from hiptrace.compare.steering.follower import Follower
from hiptrace.compare.steering.marks import Why
from hiptrace.compare.steering.patcher import PROBED_BYTES, Patcher, replacement_of
from hiptrace.compare.values.allowance import RELATED
from hiptrace.model.declarations import declaration_of
from hiptrace.model.ops import Op, Operand
from hiptrace.model.spans import Span
from hiptrace.model.steering import Orders, Outcome

_AHEAD, _BEHIND = 48, 16  # How many of A's ops are searched.
_REMEMBERED = 1 << 16


class _Counterpart(NamedTuple):
    """Where A has an output of B's."""

    site: int
    position: int
    launches: int  # How many lie between the place and the op.


class _Found(NamedTuple):
    at: int  # The index of A's op.
    pair: Pair
    difference: Difference
    counterpart: _Counterpart
    far: bool = False


class Unpaired:
    def __init__(self, patcher: Patcher, follower: Follower) -> None:
        self._patcher, self._follower, self._script = patcher, follower, follower.script
        # By B's site and operand. None if that has also left something that A has no counterpart of.
        self._counterparts: dict[tuple[int, int], _Counterpart | None] = {}

    def replace_outputs(self, op: Op) -> Orders:
        """The outcome has a partner if any output shows the place."""
        patcher, done, hits = self._patcher, [], []
        named = self._is_named(1, op)
        for operand, size, spans in patcher.outputs_of(1, op):
            found = self._find(op, operand, size, spans) if op.site.kernel else None
            if found and patcher.is_telling(found.pair.a, spans[0][0]):
                hits.append(found.at)
            if not (found and named):
                patcher.marks[1].put(operand, spans, Why.ALONE, chosen=named and bool(patcher.repair))
            elif (yield from patcher.write(found.pair, found.difference)):
                done.append(replacement_of(found.pair, far=found.far))
        if not hits:
            return Outcome(done)
        partner = self._script.ops[max(hits)].number
        self._follower.move_to(max(hits))
        return Outcome(done, partner)

    def note_passed(self, op: Op) -> None:
        """Of an op of A's that the place has moved over."""
        chosen = bool(self._patcher.repair) and self._is_named(0, op)
        for operand, _, spans in self._patcher.outputs_of(0, op):
            self._patcher.marks[0].put(operand, spans, Why.ALONE, chosen=chosen)

    def _is_named(self, run: int, op: Op) -> bool:
        """Under --repair, an op also counts if it goes on with the output of one that is named."""
        marks = (mark for each in op.operands for mark in self._patcher.marks[run].over(each, each.size))
        return self._patcher.is_named(op) or any(mark.chosen and mark.pointer <= 0 for mark in marks)

    def _find(self, op: Op, operand: Operand, size: int, spans: list[Span]) -> _Found | None:
        key, start = (op.site.id, operand.position), spans[0][0] - spans[0][0] % 16
        probe, known, far = (start, min(start + PROBED_BYTES, spans[0][1])), self._counterparts.get(key), None
        for at, pair, counterpart in self._nearby(op, operand, size):
            element = self._patcher.floats_in(pair) if pair.size >= spans[-1][1] else None
            if not element or not (pair.a.view or changed_spans(self._patcher.side, pair.a, *probe)):
                continue
            if counterpart != known:  # Most are told apart by a sample.
                a, b = (each._replace(before=each.after) for each in (pair.a, pair.b))
                sample = self._patcher.differences.given(replace(pair, a=a, b=b), element, [probe])
                if not sample or sample.others or sample.floats.whole > RELATED / 2:
                    continue
            found = self._patcher.differences.written(pair, element)
            if found and found.is_rounding(pair.ops[0], other_kernels=True):
                self._learn(key, counterpart if self._patcher.is_telling(pair.a, start) else None)
                return _Found(at, pair, found, counterpart)
            if found and counterpart == known and found.is_related:
                far = _Found(at, pair, found, counterpart, far=True)
        if known is None:
            self._learn(key, None)
        return far if far and self._writes_only_floats(op) else None

    def _learn(self, key: tuple[int, int], counterpart: _Counterpart | None) -> None:
        if len(self._counterparts) > _REMEMBERED:
            self._counterparts.clear()
        self._counterparts[key] = counterpart if self._counterparts.get(key, counterpart) else None

    def _nearby(self, op: Op, operand: Operand, size: int) -> Iterator[tuple[int, Pair, _Counterpart]]:
        """The outputs of A's launches around the place, the nearest first."""
        script, place = self._script, self._script.place
        ahead = (each for each in script.between(place, place + 4 * _AHEAD) if script.ops[each].site.kernel)
        behind = (
            each
            for each in script.between(place - 1, place - 4 * _BEHIND, -1)
            if script.ops[each].site.kernel
        )
        for launches, at in chain(
            enumerate(islice(ahead, _AHEAD)), ((-1, x) for x in islice(behind, _BEHIND))
        ):
            a = script.ops[at]
            outputs = [each for each in changed_operands(a) if not declaration_of(a, each).const]
            for own in (each for each in outputs if not is_scratch(self._patcher.side, each)):
                pair = whole_pair((a, op), own, operand)
                pair.reach = pair.reach if own.view else (own_size(own, outputs), size)
                yield at, pair, _Counterpart(a.site.id, own.position, launches)

    def _writes_only_floats(self, op: Op) -> bool:
        """Floats in A's order would not fit indices in B's."""
        declared = (declaration_of(op, each).typed for each in changed_operands(op))
        return all(typed is None or typed.element.has_floats for typed in declared)
