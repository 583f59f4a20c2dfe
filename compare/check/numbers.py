"""Finds the launch that first makes a NaN or an Inf."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hiptrace.compare.check.findings import Check, Finding, Severity
from hiptrace.compare.check.ledger import Ledger
from hiptrace.compare.check.specials import (
    UNTYPED_UNIT,
    Specials,
    guessed_specials,
    specials_in_arguments,
    typed_specials,
)
from hiptrace.compare.facts.content import blocks, changed_operands, own_size
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.compare.values.comparer import unequal
from hiptrace.model.declarations import Declaration, Typed, TypeSource, declaration_of
from hiptrace.model.elements import Array
from hiptrace.model.ops import Op, Operand


@dataclass
class _Made:
    """The NaNs, or the Infs, that a launch wrote to one operand."""

    operand: Operand
    typed: Typed
    first: int
    count: int = 0
    positive: bool = False  # Whether any is +Inf. Masks and start values are usually -Inf.


@dataclass
class _Inputs:
    """What a launch was given. `nan`, `inf` and `stale` are each the path of one input with such a value."""

    nan: str | None = None
    inf: str | None = None
    stale: str | None = None  # A NaN or Inf in bytes that nothing has written.
    floats: bool = False  # Whether any input may be a float. Without one, an Inf is no overflow.
    inf_arguments: list[str] = field(default_factory=list)  # Scalars and structs that hold an Inf.


class NumberCheck:
    def __init__(self, source: TypedProcess, ledger: Ledger) -> None:
        self._source, self._rules, self._ledger = source, source.rules, ledger
        self._cuda = source.process.info.platform == "cuda"
        self._masks: set[str] = set()  # Kernels seen to write Inf with nothing to compute it from.
        self._said: set[tuple[Check, Severity]] = set()  # Kinds of finding that are not reported again.

    def judge(self, op: Op) -> Iterator[Finding]:
        if (Check.NAN, Severity.FAILURE) in self._said:  # Later ones most likely follow from that NaN.
            return
        with np.errstate(all="ignore"):
            made = self._made(op)
            finding = self._finding(op, made, self._inputs(op)) if made else None
        if finding and (finding.check, finding.severity) not in self._said:
            if finding.severity is Severity.FAILURE or finding.check is Check.NAN:
                self._said.add((finding.check, finding.severity))
            yield finding

    def _finding(self, op: Op, made: dict[Check, _Made], inputs: _Inputs) -> Finding | None:
        check = Check.NAN if Check.NAN in made else Check.INF
        what, severity, notes = made[check], Severity.FAILURE, []
        if check is Check.NAN and inputs.nan:
            severity, cause = Severity.WARNING, f"passed on from {inputs.nan}, which held NaN already"
        elif check is Check.NAN:
            cause = f"made from the Inf in {inputs.inf}" if inputs.inf else "made from finite inputs"
        elif inputs.inf_arguments:
            severity, cause = (
                Severity.WARNING,
                f"given as {inputs.inf_arguments[0]}, as a mask or a start value is",
            )
        elif inputs.inf or inputs.nan:
            return None
        elif not what.positive or not inputs.floats or op.name in self._masks:
            severity, cause = Severity.WARNING, "likely a mask or a start value"
            self._masks |= set() if inputs.floats else {op.name}
        else:
            cause = "made from finite inputs"
        if severity is Severity.FAILURE and inputs.stale:
            notes.append(
                f"{inputs.stale} holds NaN or Inf in bytes that nothing has written; they may have been read"
            )
        word = "NaN" if check is Check.NAN else "Inf" if what.positive else "-Inf"
        message = f"{what.count:,} {word}, first at [{what.first}], {cause}"
        return Finding(
            check, severity, op, message, what.operand.path, what.typed, what.first, what.count, notes=notes
        )

    def _made(self, op: Op) -> dict[Check, _Made]:
        made: dict[Check, _Made] = {}
        changed = changed_operands(op)
        writable = [operand for operand in changed if not declaration_of(op, operand).const]
        for operand in changed:
            declaration = self._declaration(op, operand)
            # A const operand also changes when the kernel writes through a pointer that overlaps it.
            shadowed = any(
                w.allocation == operand.allocation and w.offset <= operand.offset for w in writable
            )
            if (declaration.const and shadowed) or self._rules.treatment(op, operand).ignore:
                continue
            if declaration.typed is None or declaration.typed.element.has_floats:
                self._add_writes(operand, own_size(operand, writable), declaration, made)
        return made

    def _add_writes(
        self, operand: Operand, size: int, declaration: Declaration, made: dict[Check, _Made]
    ) -> None:
        change, typed = self._source.change(operand), declaration.typed
        if change is None:
            return
        for start, stop in change.spans(size, typed.element.size if typed else UNTYPED_UNIT):
            after = change.after.read(start, stop)
            before = None if typed else change.before.read(start, stop)
            found = self._specials(after, before, declaration)
            if found is None:
                continue
            width = found.element.size
            whole = len(found.nan) * width
            new = unequal(change.before.read(start, start + whole), after[:whole], width)
            for check, mask in ((Check.NAN, found.nan & new), (Check.INF, found.inf & new)):
                if mask.any():
                    first = start // width + int(mask.argmax())
                    what = made.setdefault(
                        check, _Made(operand, typed or Typed(found.element, TypeSource.GUESS), first)
                    )
                    what.count += int(np.count_nonzero(mask)) * (what.operand is operand)
                    what.positive |= bool((found.positive_inf & mask).any())

    def _inputs(self, op: Op) -> _Inputs:
        inputs = _Inputs()
        for scalar in self._source.scalars(op):
            typed = scalar.typed
            inputs.floats |= bool(typed and typed.element.has_floats)
            data = np.frombuffer(scalar.content, np.uint8)
            for found in (
                [typed_specials(data, typed.element)] if typed else specials_in_arguments(scalar.content)
            ):
                if found and found.nan.any():
                    inputs.nan = scalar.path
                elif found:
                    inputs.inf = scalar.path
                    inputs.inf_arguments.append(scalar.path)
        for operand in op.operands:
            self._add_input(op, operand, inputs)
        return inputs

    def _add_input(self, op: Op, operand: Operand, inputs: _Inputs) -> None:
        declaration, change = self._declaration(op, operand), self._source.change(operand)
        numeric = declaration.typed is None or declaration.typed.element.has_floats
        if not numeric:  # Floats often travel as char* or unsigned short*.
            declaration = Declaration()
        unit = declaration.typed.element.size if declaration.typed else UNTYPED_UNIT
        for start, stop in blocks(operand.size, unit):
            if inputs.nan or change is None:
                return
            data = change.before.read(start, stop)
            if numeric and not inputs.floats:
                inputs.floats = bool(data[~self._ledger.stale(operand, start, data, 1)].any())
            if found := self._specials(data, None, declaration):
                width = found.element.size
                data = data[: len(found.nan) * width]
                stale = self._ledger.stale(operand, start, data, width)
                # Garbage or poison that the launch then overwrote was no input.
                replaced = (
                    unequal(data, change.after.read(start, start + len(data)), width) & ~found.computed_nan
                )
                for name, mask in (
                    ("nan", found.nan & ~stale & ~replaced),
                    ("inf", found.inf & ~stale),
                    ("stale", (found.nan | found.inf) & stale & ~replaced),
                ):
                    if mask.any() and getattr(inputs, name) is None:
                        setattr(inputs, name, operand.path)

    def _specials(self, data: Array, before: Array | None, declaration: Declaration) -> Specials | None:
        if declaration.typed:
            return typed_specials(data, declaration.typed.element)
        return guessed_specials(data, before, declaration.hints, self._cuda)

    def _declaration(self, op: Op, operand: Operand) -> Declaration:
        """The declared type or the user's, never one borrowed from another op.

        A pool reuses memory for other types, and integers read as floats would be taken for NaN.
        """
        declaration, given = declaration_of(op, operand), self._rules.treatment(op, operand).dtype
        return declaration._replace(typed=Typed(given, TypeSource.USER)) if given else declaration
