"""Finds data in an operand that no compared op left there, and makes a step of its arrival."""

from collections import OrderedDict
from dataclasses import replace
from functools import lru_cache

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.places import place_of
from hiptrace.compare.align.tensors import Fit
from hiptrace.compare.evidence.estimating import estimate_input
from hiptrace.compare.evidence.garbage import (
    copies_addresses,
    depends_on_timing,
    ever_written,
    may_be_padded,
    without_random_bytes,
)
from hiptrace.compare.evidence.host import from_host
from hiptrace.compare.evidence.ledger import Mark, Marked
from hiptrace.compare.evidence.outputs import leave, output_of
from hiptrace.compare.evidence.records import (
    HELD,
    HOST,
    MEANINGLESS,
    Access,
    Doubt,
    Evidence,
    Input,
    Intruder,
    error_of,
)
from hiptrace.compare.evidence.scanning import Both, Measured, mask_of, read
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.facts.lapses import Lapse, lapse_before
from hiptrace.compare.results import Cause
from hiptrace.compare.values.allowance import FEW_ELEMENTS, NO_ERROR, RELATED
from hiptrace.model.elements import Array
from hiptrace.model.ops import MemoryKind, Role
from hiptrace.model.spans import Span, common, merged, without

_EXAMINED = 64


class Arrivals:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._scanner, self._sides = scene, scene.scanner, scene.sides
        self._examined: OrderedDict[object, Both] = OrderedDict()
        self._born_seen = [lru_cache(4096)(side.history.has_birth_snapshot) for side in self._sides]

    def intruder(self, pair: Pair) -> Intruder | None:
        found, rewritten = None, bool(pair.a.outside or pair.b.outside)
        for side, op, operand in zip(self._sides, pair.ops, (pair.a, pair.b), strict=True):
            if operand.allocation is None:
                continue
            allocation = side.process.allocation(operand.allocation)
            unseen = side.history.unseen_writes.get(allocation.id)
            if unseen and unseen[0] < op.number:
                return Intruder.OLD if unseen[0] < side.first_op else Intruder.UNSEEN
            joined_late = side.starts_anywhere or side.window.first > 1
            if allocation.kind is MemoryKind.SYMBOL:
                if rewritten:  # CUDA's __managed__ variables are symbols too.
                    return Intruder.OUTSIDE
                return Intruder.OLD if joined_late else Intruder.INITIAL
            if allocation.born is None and not (rewritten and allocation.kind.host_visible):
                is_variable = allocation.kind is MemoryKind.MANAGED and allocation.name
                return Intruder.PRESET if is_variable and not joined_late else Intruder.OLD
            if allocation.kind.host_visible:
                found = Intruder.HOST
            elif operand.outside:
                found = found or Intruder.OUTSIDE
        return found

    def take_over(self, pair: Pair) -> None:
        """Moves the marks of a graph's input to the wider allocation that it has become."""
        side, own, op, ledger = self._sides[0], pair.a, pair.ops[0].number, self._scene.ledger
        if side.memory(own) is not MemoryKind.TENSOR or own.allocation not in side.history.widened_inputs:
            return
        wider = side.process.allocation(own.allocation)
        address = wider.address + own.offset
        writer = side.history.last_writer(wider.id, own.offset, own.offset + own.size, op)
        if not (writer and writer.recycled and writer.op.number > (wider.born or 0)):
            return
        for earlier in side.history.tenants(address, op):
            if earlier.id != wider.id and earlier.born == wider.born:
                there = own._replace(allocation=earlier.id, offset=address - earlier.address)
                for start, stop, mark in ledger.runs[0].over(there, pair.size):
                    ledger.lay(_as_arrival(pair), [(start, stop)], mark.trace)

    def may_be_old_garbage(self, pair: Pair, intruder: Intruder) -> bool:
        """Digests cannot tell an old difference that a launch updates from garbage that it writes over.

        Only sketches can, where they show the same numbers with some error. A few may be close by chance.
        """
        a, b = pair.a, pair.b
        is_output = a.role == Role.REACHED and not a.view and a.after and b.after and any(pair.changed)
        if not (is_output and intruder in (Intruder.OLD, Intruder.UNSEEN)) or a.outside or b.outside:
            return False
        if self._scanner.before(pair) or self._scene.ledger.explaining(pair):
            return False
        error = error_of(estimate_input(self._scanner, pair))
        return error.whole >= RELATED or error.elements < FEW_ELEMENTS

    def examine(self, pair: Pair, intruder: Intruder) -> None:
        """Adds a step for what the intruder left, as if an op had put it there."""
        scene, arrival = self._scene, _as_arrival(pair)
        marked = scene.ledger.explaining(pair)
        both = self._scanner.before(pair)
        measured = self._unexplained(pair, both, marked, intruder) if both else None
        rewritten = pair.a.outside or pair.b.outside or intruder in (Intruder.ELSEWHERE, Intruder.OUTSIDE)
        if not (measured if both else rewritten or not marked):
            return
        lapses = self._lapses(pair, intruder, measured)
        intruder = self._within(lapses, pair) if any(lapses) else intruder
        cause, note = Cause.COPY if intruder is Intruder.ELSEWHERE else Cause.INPUT, intruder.value
        if intruder is Intruder.HOST and pair.a.offset != pair.b.offset:
            note = f"{pair.a.path} points to another offset, or {note}"
        held, doubt = intruder.predates, None
        if both and measured:
            if intruder is Intruder.OLD:
                scene.ledger.lay(arrival, measured.spans, MEANINGLESS)
                if not (measured := without_random_bytes(self._scanner, pair, both, measured)):
                    return
            arrival.typed = pair.typed
            held = held or (cause is Cause.INPUT and may_be_padded(self._scanner, arrival))
        else:
            # Digests cannot tell a write by the host from garbage, but garbage is overwritten and not read.
            if not (rewritten or any(lapses) or held) and all(pair.changed):
                return
            if pair.a.role != Role.SOURCE and depends_on_timing(self._scanner, pair):
                doubt = Doubt.TIMING
            elif pair.a.role == Role.SOURCE and not held and may_be_padded(self._scanner, arrival):
                doubt = Doubt.GARBAGE
            elif pair.a.role == Role.SOURCE and copies_addresses(pair):
                doubt = Doubt.ADDRESSES
            elif pair.a.role == Role.SOURCE and self._began_with_garbage(pair):
                doubt = Doubt.GARBAGE
            held = held or pair.a.role != Role.SOURCE
        output = output_of(scene, arrival, measured)._replace(doubt=doubt, delivered=False)
        by_host = not intruder.predates and all(each.by_others for each in lapses if each)
        inputs = from_host(scene) if cause is Cause.INPUT and by_host else []
        if cause is Cause.COPY and scene.host:  # The host may have chosen another source.
            inputs = [Input(HOST, NO_ERROR, Access.MAYBE)]
        evidence = Evidence(*pair.ops, cause, inputs=inputs, notes=[note], in_turn=False, intruder=intruder)
        output = leave(scene, evidence, output, HELD if held else None)
        scene.out_of_turn.append(replace(evidence, outputs=[output], lapses=lapses))

    def _lapses(self, pair: Pair, intruder: Intruder, measured: Measured | None) -> list[Lapse | None]:
        """What an earlier op saw otherwise is not older than the recording, whatever else that missed."""
        harmless = measured and measured.mismatch.matches
        if harmless or intruder not in (Intruder.OUTSIDE, Intruder.OLD, Intruder.UNSEEN):
            return [None, None]
        span = measured.spans[0] if measured and measured.spans and pair.fit is Fit.BYTES else None
        return [
            lapse_before(side.process, side.snapshots, op, own, span, side.first_op)
            for side, op, own in zip(self._sides, pair.ops, (pair.a, pair.b), strict=True)
        ]

    def _within(self, lapses: list[Lapse | None], pair: Pair) -> Intruder:
        if self._sides[0].on_host(pair.a):
            return Intruder.HOST
        return Intruder.STRAY if any(each.launches for each in lapses if each) else Intruder.OUTSIDE

    def _began_with_garbage(self, pair: Pair) -> bool:
        ends = zip(self._sides, (pair.a, pair.b), strict=True)
        return any(side.history.began_with_garbage(own.allocation) for side, own in ends)

    def _unexplained(
        self, pair: Pair, both: Both, marked: list[Marked], intruder: Intruder
    ) -> Measured | None:
        """The bytes that differ, though no compared op left them so and they are not stale."""
        unmarked = without([(0, pair.size)], merged((start, stop) for start, stop, _ in marked))
        blind = intruder.predates
        if intruder is Intruder.HOST:
            operands = zip(self._born_seen, (pair.a, pair.b), strict=True)
            blind = not all(seen(operand.allocation) for seen, operand in operands)
        # The intruder may also have written over what a step left.
        writes = intruder is not Intruder.ELSEWHERE
        stirred = [each for each in marked if writes and each[2].pair and not each[2].is_all_of(pair)]

        def select(start: int, *contents: Array) -> Array:
            chosen = mask_of(unmarked, start, len(contents[0]))
            if not blind and (chosen & (contents[0] != contents[1])).any():
                chosen &= ever_written(self._sides, pair, start, *contents)
            for low, high, mark in stirred:
                for first, last in common([(low, high)], [(start, start + len(chosen))]):
                    part = slice(first - start, last - start)
                    chosen[part] |= self._changed_since(pair, mark, first, [c[part] for c in contents])
            return chosen

        spans = merged([*unmarked, *((start, stop) for start, stop, _ in stirred)])
        spans = common(spans, self._unexamined(pair, both))
        found = self._scanner.measure(pair, both, spans, select) if spans else None
        return found if found and found.mismatch.different else None

    def _unexamined(self, pair: Pair, both: Both) -> list[Span]:
        """What has changed since this operand was last examined, so that garbage is read only once."""
        key = (place_of(pair.a), place_of(pair.b), pair.a.size, pair.b.size, pair.size)
        earlier = self._examined.pop(key, None)
        self._examined[key] = both
        if len(self._examined) > _EXAMINED:
            self._examined.popitem(last=False)
        if earlier is None:
            return [(0, pair.size)]
        return merged([*earlier[0].unlike(both[0], 0, pair.size), *earlier[1].unlike(both[1], 0, pair.size)])

    def _changed_since(self, pair: Pair, mark: Mark, start: int, contents: list[Array]) -> Array:
        """Every compared op that leaves a difference marks it, so any other change came from outside."""
        changed = np.zeros(len(contents[0]), bool)
        for side, now, then, content in zip(
            self._sides, (pair.a, pair.b), mark.written, contents, strict=True
        ):
            snapshot = side.after(then) if then and then.allocation == now.allocation else None
            if then and snapshot and 0 <= (low := start + now.offset - then.offset) <= then.size:
                known = min(len(content), then.size - low)
                changed[:known] |= read(snapshot, low, low + known, then.size) != content[:known]
        return changed


def _as_arrival(pair: Pair) -> Pair:
    """As if an op had just written what the operands hold."""
    a, b = (each._replace(before=None, after=each.before) for each in (pair.a, pair.b))
    return replace(pair, a=a, b=b, shadowed=False)
