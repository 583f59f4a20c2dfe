"""Keeps the ops behind a blind launch, whose table of pointers was not followed, from taking its blame."""

import math

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.blame.findings import Findings
from hiptrace.compare.blame.inputs import Input, Inputs
from hiptrace.compare.blame.marks import Mark, Taint
from hiptrace.compare.blame.scanning import Scanner
from hiptrace.compare.results import OpResult, Status, Unproven
from hiptrace.compare.rules import Rules
from hiptrace.model.ops import MemoryKind

_STAGING = (None, MemoryKind.PINNED, MemoryKind.REGISTERED)


class BlindLaunches:
    """Any of them may read what an earlier one wrote, so the first stands for all."""

    def __init__(
        self, scanner: Scanner, inputs: Inputs, findings: Findings, rules: Rules, *, noisy: bool
    ) -> None:
        """`noisy` says that baselines may excuse a difference."""
        self._scanner, self._inputs, self._findings, self._rules = scanner, inputs, findings, rules
        self._excusable = noisy
        self._first: OpResult | None = None
        self._latest = [0, 0]  # Op numbers in each run.

    def includes(self, result: OpResult) -> bool:
        a, b = self._scanner.sides
        return bool((result.a and a.is_blind(result.a)) or (result.b and b.is_blind(result.b)))

    def unseen_input(self, result: OpResult) -> Input:
        return Input(None, Mark(Taint.UNSURE, (self._first or result,)), [], Taint.UNSURE, 0)

    def note(self, result: OpResult) -> None:
        """Takes in a blind launch that has been judged."""
        findings, op = self._findings, result.op
        self._first = self._first or result
        for run, own in enumerate((result.a, result.b)):
            self._latest[run] = max(self._latest[run], own.number if own else 0)
        if result.status is Status.SAME:
            result.status, result.error = Status.UNKNOWN, math.nan
        if all(self._rules.treatment(op, operand).ignore for operand in op.operands):
            self._excusable = True
        else:
            findings.first_blind, findings.last_blind = findings.first_blind or result, result
            findings.blind_count += 1

    def explain(self, pair: Pair, delivery: OpResult | None = None) -> Mark | None:
        """A mark for an input that differs for no other reason, if a blind launch may have written it.

        `delivery` is the op, if it copies that input to the host.
        """
        findings, inputs, first = self._findings, self._inputs, self._first
        if not (first and self._may_have_written(pair)) or inputs.marked(pair):
            return None
        findings.add_suspect(first)
        if delivery and not (self._excusable or inputs.intruder(pair)) and inputs.is_reproducible(pair):
            findings.unproven = findings.unproven or Unproven(first, delivery)
            findings.first_bit = findings.first_bit or delivery
            return Mark(Taint.FAULT, (first,), math.inf, math.inf)
        return Mark(Taint.UNSURE, (first,), math.inf, math.inf)

    def _may_have_written(self, pair: Pair) -> bool:
        sides = self._scanner.sides
        overwritten = pair.a.after is not None and pair.a.after == pair.b.after
        if overwritten or sides[0].memory(pair.a) in _STAGING or self._scanner.before(pair):
            return False
        return any(
            operand.allocation and latest > (side.process.allocation(operand.allocation).born or 0)
            for side, operand, latest in zip(sides, (pair.a, pair.b), self._latest, strict=True)
        )
