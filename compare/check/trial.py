"""Runs a reference on a launch's recorded inputs, and compares its result with the recorded output."""

import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hiptrace.compare.check.findings import Check, Finding, Severity
from hiptrace.compare.check.launches import Argument, Launch, operand_of, typed_of
from hiptrace.compare.check.references import Reference, describe_exception
from hiptrace.compare.facts.content import ChangedElements, blocks, changed_operands, own_size
from hiptrace.compare.facts.footprints import Declarer, footprints
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.compare.values.comparer import ValueComparer
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.declarations import Typed, TypeSource
from hiptrace.model.elements import BYTES, Array, element_type, float_info, is_float, parse_type
from hiptrace.model.errors import DamagedRunError, HiptraceError
from hiptrace.model.layouts import Layout, index_text, layout_of
from hiptrace.model.names import names_of
from hiptrace.model.ops import Op, Operand
from hiptrace.model.tensors import Use

_DID_NOTHING = "the function changed no argument and returned nothing; is a `return` missing?"


class _MisfitError(Exception):
    """The reference does not fit the launch, so nothing can be compared."""


class _Expected(NamedTuple):
    typed: Typed
    data: Array  # The bytes that the kernel should have stored.
    given_as: str | None = None  # The type of the reference's own result.


class Trial:
    """One reference on one launch."""

    def __init__(self, source: TypedProcess, op: Op, reference: Reference) -> None:
        self._source, self._op, self._reference = source, op, reference
        self._launch = Launch(source, op)
        self._operands = {operand.path: operand for operand in op.operands}
        self._writable = _writable(source, op)
        self._given: dict[str, Array] = {}  # The bytes that the function got, and may have written.
        self._names: dict[str, str] = {}  # From the names of the function's parameters to operand paths.

    def findings(self) -> list[Finding]:
        try:
            with np.errstate(all="ignore"):
                return list(self._judge())
        except _MisfitError as error:
            return [self._finding(Severity.ERROR, f"{self._reference.origin} {error}")]

    def _judge(self) -> Iterator[Finding]:
        origin = self._reference.origin
        try:
            result = self._call()
        except (DamagedRunError, _MisfitError):
            raise
        except (Exception, SystemExit) as error:
            told = describe_exception(error, re.sub(r":\d+$", "", origin))
            if isinstance(error, AssertionError):
                yield self._finding(Severity.FAILURE, f"does not satisfy {told}")
            else:
                yield self._finding(Severity.ERROR, f"raised at {told}")
            return
        if result is None:
            yield from self._compare_filled()
        elif not isinstance(result, bool | np.bool_):
            yield from self._compare_returned(result)
        elif not result:
            yield self._finding(Severity.FAILURE, f"does not satisfy {origin}")

    def _call(self) -> Any:
        function = self._reference.function
        signature = inspect.signature(function)
        if list(signature.parameters) == ["launch"]:
            return function(self._launch)
        arguments = self._launch.args
        try:
            signature.bind(*arguments)
        except TypeError:
            raise _MisfitError(f"must take the kernel's {len(arguments)} arguments, or `launch`") from None
        self._names = {name: each.path for name, each in zip(signature.parameters, arguments, strict=False)}
        # Pointers into one allocation share memory, as they did on the device. `memory` has a copy of each
        # allocation, with the offset at which the copy starts.
        memory: dict[int | None, tuple[int, Array]] = {}
        for operand in sorted(filter(None, map(operand_of, arguments)), key=lambda operand: operand.offset):
            start, data = memory.get(operand.allocation, (0, np.empty(0, np.uint8)))
            if operand.offset + operand.size > start + len(data):
                start, data = memory[operand.allocation] = (
                    operand.offset,
                    self._bytes(operand, operand.before).copy(),
                )
            self._given[operand.path] = data[operand.offset - start :][: operand.size]
        return function(*map(self._value, arguments))

    def _value(self, argument: Argument) -> Any:
        if argument.is_pointer:
            return typed_of(argument).element.view(self._given[argument.path])
        value = argument.before[()]
        return value.item() if isinstance(value, np.integer | np.bool_) else value

    def _compare_filled(self) -> Iterator[Finding]:
        """For a function that returned nothing, and so wrote its results into its arguments."""
        operands = [self._operands[path] for path in self._given]
        # Equal pointers are compared once, under the name of a writable one if there is any.
        places = {
            (operand.allocation, operand.offset): operand
            for operand in [*operands, *(o for o in operands if o in self._writable)]
        }
        for operand in places.values():
            typed = typed_of(self._launch.operands[operand.path])
            expected = self._given[operand.path][: own_size(operand, operands)]
            for finding in self._compare(operand, _Expected(typed, expected)):
                if all(np.array_equal(self._given[o.path], self._bytes(o, o.before)) for o in operands):
                    finding.notes.append(_DID_NOTHING)
                yield finding

    def _compare_returned(self, result: Any) -> Iterator[Finding]:
        if isinstance(result, Mapping):
            outputs = [(self._named(key), value) for key, value in result.items()]
        else:
            values = result if isinstance(result, tuple) else (result,)
            outputs = list(zip(self._outputs(len(values)), values, strict=True))
        if not outputs:
            raise _MisfitError("gave no arrays")
        for operand, value in outputs:
            wanted = self._as_stored(operand, value)
            typed, expected, unit = wanted.typed, wanted.data, wanted.typed.element.size
            if len(expected) > operand.size or len(expected) % unit:
                shape = np.shape(value)
                raise _MisfitError(
                    f"gave shape {shape} for {operand.path}, which is {typed.element}[{operand.size // unit}]"
                )
            findings = list(self._compare(operand, wanted))
            count, first = self._changes_past(operand, len(expected), unit)
            if count:
                excess = (
                    f"{self._reference.origin} gave shape {np.shape(value)},"
                    f" but the kernel changed {count:,} more, first at [{first}]"
                )
                if findings:
                    findings[0].notes.append(excess)
                else:
                    findings.append(
                        self._finding(Severity.FAILURE, excess, operand.path, typed, first, count)
                    )
            yield from findings

    def _changes_past(self, operand: Operand, start: int, unit: int) -> ChangedElements:
        change, tolerance = self._source.change(operand), self._tolerance(operand)
        if not (change and tolerance and tolerance.first is None):
            return ChangedElements(0, None)
        return change.elements(start, own_size(operand, self._writable), unit)

    def _outputs(self, count: int) -> list[Operand]:
        """The operands that `count` returned arrays stand for: the writable ones, or those written."""
        if self._reference.output and count == 1:
            return [self._named(self._reference.output)]
        changed = [operand for operand in changed_operands(self._op) if operand in self._writable]
        own = [operand for operand in changed if self._changed_itself(operand)]
        arguments = [
            operand for operand in self._writable if operand.parent is None and operand.held_at is not None
        ]
        for candidates in (arguments, own):
            if len(candidates) == count:
                return candidates
        example = (own or self._op.operands)[0].path if self._op.operands else "arg0"
        raise _MisfitError(
            f'gave arrays for no evident output; return a dict such as {{"{example}": values}}'
        )

    def _changed_itself(self, operand: Operand) -> bool:
        """Whether its own bytes changed, and not only those of a neighbour in its pool."""
        change = self._source.change(operand)
        return bool(change and change.elements(0, own_size(operand, self._writable), 1)[0])

    def _named(self, key: object) -> Operand:
        kernel = self._op.site.kernel
        names = {p.name: f"arg{n}" for n, p in enumerate((kernel and kernel.parameters) or ())} | self._names
        path = f"arg{key}" if isinstance(key, int) else names.get(str(key), str(key))
        for candidate in (path, f"{path}+0", f"symbol {path}"):
            if candidate in self._operands:
                return self._operands[candidate]
        if named := next((o for o in self._op.operands if path in names_of(self._op, o)), None):
            return named
        raise _MisfitError(
            f"names {key!r}, but the operands are {', '.join(list(self._operands)[:12]) or 'none'}"
        )

    def _as_stored(self, operand: Operand, value: Any) -> _Expected:
        """Converts a reference's result to the operand's type."""
        typed = typed_of(self._launch.operands[operand.path])
        try:
            array = np.asarray(value)
            if array.dtype.kind == "V" and not array.dtype.names and not is_float(array.dtype):
                array = array.view(typed.element.dtype.base)  # .npy files cannot name bfloat16.
            wanted, given = typed.element.dtype.base, element_type(array.dtype)
            # The result's own type beats a guessed one, unless it has 64 bits: NumPy widens to that unasked.
            widened = array.itemsize == 8 and given.has_floats == typed.element.has_floats
            if not widened and (
                typed.source is TypeSource.GUESS or (typed.element == BYTES and given.has_floats)
            ):
                typed, wanted = Typed(given, TypeSource.USER), array.dtype
            stored = array.astype(wanted)
        except (HiptraceError, TypeError, ValueError) as error:
            raise _MisfitError(
                f"gave a {type(value).__name__} that cannot be {typed.element}: {error}"
            ) from None
        if given.has_floats and not typed.element.has_floats and not np.array_equal(stored, array):
            raise _MisfitError(
                f"gave {array.dtype} values that do not fit {operand.path}, which is {typed.element}"
            )
        layout = layout_of(operand, typed.element)
        if layout and stored.shape == layout.shape and stored.itemsize == typed.element.size:
            # A result in the tensor's shape goes where its strides say. The gaps should not have changed.
            memory = self._bytes(operand, operand.before)[: layout.span * stored.itemsize].copy()
            strides = [stride * stored.itemsize for stride in layout.strides]
            np.ndarray(layout.shape, stored.dtype, memory, 0, strides)[...] = stored
            return _Expected(typed, memory, array.dtype.type.__name__)
        return _Expected(typed, np.frombuffer(stored.tobytes(), np.uint8), array.dtype.type.__name__)

    def _compare(self, operand: Operand, wanted: _Expected) -> Iterator[Finding]:
        typed, expected, given_as = wanted
        tolerance = self._tolerance(operand)
        if tolerance is None:
            return
        widened = _no_finer_than(tolerance, given_as)
        recorded, unit = self._bytes(operand, operand.after), typed.element.size
        comparer = ValueComparer(typed.element, widened, unsure=typed.source is TypeSource.GUESS)
        for start, stop in blocks(len(expected), unit):
            comparer.add(recorded[start:stop], expected[start:stop], start // unit)
        mismatch = comparer.finish()
        if not mismatch.matches:
            first = mismatch.first.index if mismatch.first else None
            message = _describe(mismatch, layout_of(operand, typed.element))
            finding = self._finding(Severity.FAILURE, message, operand.path, typed, first, mismatch.count)
            finding.notes = [
                *filter(None, [mismatch.pattern]),
                f"by {self._reference.origin}, under {tolerance}",
            ]
            yield finding

    def _tolerance(self, operand: Operand) -> Tolerance | None:
        """None if the user's rules ignore the operand."""
        treatment = self._source.rules.treatment(self._op, operand)
        return None if treatment.ignore else treatment.tolerance.changed(**self._reference.choices)

    def _bytes(self, operand: Operand, digest: bytes | None) -> Array:
        data = digest and self._source.process.file.read(digest, operand.size)
        if data is None:
            raise DamagedRunError(self._source.process.file.path, f"op {self._op.number} lacks its values")
        return np.frombuffer(data, np.uint8)

    def _finding(self, severity: Severity, message: str, *place: Any) -> Finding:
        return Finding(Check.REFERENCE, severity, self._op, message, *place)


def _writable(source: TypedProcess, op: Op) -> list[Operand]:
    """Those that may hold results. An operator says which; else it is all that are not declared read-only."""
    found = list(zip(op.operands, footprints(source.process, op), strict=True))
    declared = [
        operand
        for operand, footprint in found
        if operand.view and operand.view.use and footprint.use in (Use.OUTPUT, Use.IN_PLACE)
    ]
    return declared or [
        operand
        for operand, footprint in found
        if footprint.declarer is not Declarer.CONST and (footprint.declarer is None or footprint.writes.size)
    ]


def _no_finer_than(tolerance: Tolerance, name: str | None) -> Tolerance:
    """Expected values in a narrow float carry its rounding, so wider operands get its limit."""
    if name is None or name not in tolerance.limits:
        return tolerance
    steps = {each: float_info(parse_type(each).dtype).eps for each in tolerance.limits}
    limits = {each: tolerance.limits[max(each, name, key=steps.__getitem__)] for each in steps}
    return replace(tolerance, limits=limits)


def _describe(mismatch: Mismatch, layout: Layout | None) -> str:
    text = f"{mismatch.count:,} of {mismatch.compared:,} differ from the reference"
    if sample := mismatch.first:
        place = index_text(layout, sample.index) + f".{sample.field}" * bool(sample.field)
        text += f", first at {place}: {_number(sample.a)}, expected {_number(sample.b)}"
    return text


def _number(value: float) -> str:
    """Prints a value that float32 can hold as a float32, so that 0.1 is not shown as 0.10000000149."""
    return str(np.float32(value) if isinstance(value, float) and float(np.float32(value)) == value else value)
