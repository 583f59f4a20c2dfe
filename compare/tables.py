"""Keeps the ops behind a blind launch, whose table of pointers was not followed, from taking its blame."""

import math
from collections import deque

from hiptrace.compare.findings import Findings
from hiptrace.compare.inputs import Input, Inputs
from hiptrace.compare.marks import Mark, Taint
from hiptrace.compare.operands import Pair
from hiptrace.compare.results import OpResult, Status, Unproven
from hiptrace.compare.scanning import Scanner
from hiptrace.model.ops import MemoryKind

_REMEMBERED = 1024
_STAGING = (None, MemoryKind.PINNED, MemoryKind.REGISTERED)


class BlindLaunches:
    def __init__(self, scanner: Scanner, inputs: Inputs, findings: Findings, *, noisy: bool) -> None:
        """`noisy` says that baselines may excuse a difference, so that none is certain."""
        self._scanner, self._inputs, self._findings, self._noisy = scanner, inputs, findings, noisy
        self._recent: deque[OpResult] = deque(maxlen=_REMEMBERED)

    def includes(self, result: OpResult) -> bool:
        return any(
            op and side.is_blind(op) and not all(side.rules.treatment(op, o).ignore for o in op.operands)
            for side, op in zip(self._scanner.sides, (result.a, result.b), strict=True)
        )

    def note(self, result: OpResult) -> None:
        """Takes in a launch that has been judged."""
        findings = self._findings
        if self.includes(result):
            result.blind = True
            self._recent.append(result)
            findings.first_blind, findings.last_blind = findings.first_blind or result, result
            findings.blind_count += 1

    def unseen_inputs(self, result: OpResult) -> list[Input]:
        """One blind launch may read what an earlier one wrote."""
        first = self._findings.first_blind
        if not (first and self.includes(result)):
            return []
        return [Input(None, Mark(Taint.UNSURE, (first,)), [], Taint.UNSURE, 0)]

    def explain(self, pair: Pair) -> Mark | None:
        """A mark for an input that differs for no other reason, if a blind launch may have written it."""
        scanner, findings = self._scanner, self._findings
        overwritten = pair.a.after is not None and pair.a.after == pair.b.after
        if not self._recent or overwritten or scanner.before(pair) or self._inputs.marked(pair):
            return None
        if scanner.sides[0].memory(pair.a) in _STAGING or not (writer := self._first_since_seen(pair)):
            return None
        findings.add_suspect(writer)
        if self._noisy or scanner.treatment(pair).ignore or not self._inputs.is_reproducible(pair):
            return Mark(Taint.UNSURE, (writer,), math.inf, math.inf)
        reader = OpResult(findings.pairing, *pair.ops, Status.VICTIM)
        findings.unproven = findings.unproven or Unproven(writer, reader)
        findings.identical = False
        return Mark(Taint.FAULT, (writer,), math.inf, math.inf)

    def _first_since_seen(self, pair: Pair) -> OpResult | None:
        seen = [
            side.history.last_sight(operand, op.number)
            for side, op, operand in zip(self._scanner.sides, pair.ops, (pair.a, pair.b), strict=True)
        ]
        found = None
        for blind in reversed(self._recent):
            if not any(op and op.number > last for op, last in zip((blind.a, blind.b), seen, strict=True)):
                return found
            found = blind
        return self._findings.first_blind
