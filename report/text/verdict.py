"""The verdict of a diff, on one screen."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from hiptrace.compare.results import Cause, DiffResult, Growth, OperandResult, OpResult, Status, Verdict
from hiptrace.model.kernels import Kernel
from hiptrace.model.ops import OpKind, Role
from hiptrace.report.wording import differences as words
from hiptrace.report.wording.code import definition_of
from hiptrace.report.wording.commands import next_commands
from hiptrace.report.wording.jobs import title
from hiptrace.report.wording.layout import CAPTURES, Rows, counted, first_rows, labelled, size_text, table
from hiptrace.report.wording.operands import compared_name, named_path
from hiptrace.report.wording.printable import printable

_SHOWN = 3  # Entries of each list, so that the verdict fits one screen.
_FAR_OFF = 0.1  # A relative error so large that the reader is told why the tolerance forgave it.
_BLIND = "digests do not show what it may have read or written through its table of pointers"


def verdict_lines(result: DiffResult) -> list[str]:
    return [printable(headline(result)), *labelled(_rows(result))]


def differing_lines(result: DiffResult) -> Iterator[str]:
    """Every differing op, for --all."""
    rows = [(op.status.value, words.brief(op, result.processes), _outcome(op)) for op in result.differing]
    return table(rows)


def headline(result: DiffResult) -> str:
    coverage, first = result.coverage, result.first
    if result.verdict is Verdict.INCONCLUSIVE:
        return "INCONCLUSIVE: no divergence found, but evidence is missing"
    if first is None:
        how = " within tolerance" if result.first_bit_difference else " bit for bit" * result.identical
        caveat = ", as far as sketches show" * bool(result.estimated)
        caveat += ", but see the warning" * bool(coverage.warnings)
        if result.presumed:
            return f"SAME: what the program copied back agrees, though some digests differ{caveat}"
        agree = "agrees" if coverage.compared == 1 else "agree"
        return f"SAME: {counted(coverage.compared, 'launch', 'launches')} {agree}{how}{caveat}"
    op, total = first.op, coverage.launches_b if first.b else coverage.launches_a
    known = op.site.kind is OpKind.LAUNCH and result.processes == 1 and coverage.whole
    where = f"{words.place(op)}{f' of {total:,}' * known}{words.process_text(first, result.processes)}"
    if result.origins and first.cause is Cause.MISSING:
        has, lacks = "AB" if first.a else "BA"
        what = f"{title(op)}{words.turn(op)}{',' * bool(op.occurrence)}"
        return f"DIVERGED at {where} in {has}: {what} is missing from {lacks}"
    what = words.located(op, where)
    if result.suspects and not result.origins and not result.needs_values:
        return f"DIVERGED, but no op can be named for sure; the first suspect is {what}"
    if result.suspects and not result.origins:
        start = "the first suspect is" if first.blind else "outputs first differ at"
        return f"DIVERGED, but digests cannot show the origin; {start} {what}"
    if not result.origins:
        return f"DIVERGED smoothly, with no single origin; it began at {what}"
    if first.cause is Cause.INPUT:
        return f"DIVERGED in the input, at {what}"
    return f"DIVERGED at {what}"


def _rows(result: DiffResult) -> Rows:
    coverage = result.coverage
    yield from first_rows("WARNING", coverage.warnings, _SHOWN)
    if result.origins:
        yield from origin_rows(result.origins[0])
        yield from _other_origins(result)
    if result.growth:
        yield from _growth(result, result.growth)
    suspects = [f"{words.brief(op, result.processes)}: {_suspicion(op)}" for op in result.suspects]
    yield from first_rows("suspect", suspects, _SHOWN)
    bit = result.first_bit_difference
    if bit and bit is not result.first and not (result.growth and bit is result.growth.began):
        yield "first bit", f"{words.brief(bit, result.processes)}: {_outcome(bit)}"
    yield "set-up", "; ".join(result.environment)
    extras = [
        f"{counted(n, 'op')} only in {run}"
        for run, n in (("A", coverage.extra_a), ("B", coverage.extra_b))
        if n
    ]
    yield "set aside", " and ".join(extras)
    yield from first_rows("missing", coverage.gaps, 2 * _SHOWN)
    yield from first_rows("note", coverage.notes, _SHOWN)
    plain = result.comparison == "default tolerance" and (
        result.origins or not bit or not (coverage.capture == "values" or result.estimated)
    )
    yield "compared", "" if plain else result.comparison
    level = CAPTURES[coverage.capture]
    waited = "waited after each launch" if coverage.waited else "did not wait"
    launches = max(coverage.launches_a, coverage.launches_b)
    yield "covered", f"{coverage.compared:,}/{launches:,} launches, {level}; tracing {waited}"
    yield from (("next", command) for command in next_commands(result))


def origin_rows(origin: OpResult) -> Rows:
    yield "where", words.whereabouts(origin)
    yield "kernel" if origin.op.site.kernel else "call", words.kernel_text(origin.op, origin.stack)
    yield "defined", definition_of(origin.op.site.kernel) or ""
    if origin.cause is Cause.INPUT and not origin.notes:
        yield "cause", "the host supplied other data; no kernel is to blame"
    yield from (("cause", note) for note in origin.notes)
    copied = origin.cause is Cause.COPY and origin.op.site.kind is OpKind.COPY and not origin.notes
    if origin.cause is Cause.KERNEL or copied:
        yield from _inputs(origin)
    outputs = _distinct(operand for operand in origin.operands if operand.exceeds)
    for operand in outputs[:_SHOWN]:
        yield operand.path, words.summary(origin, operand)
        yield from ((operand.path, line) for line in words.details(operand) if operand is outputs[0])
    if len(outputs) > _SHOWN:
        yield "also", f"{counted(len(outputs) - _SHOWN, 'more operand')}, which --json lists"
    if origin.a and origin.b:
        context = origin.context[: 2 * _SHOWN] + ["..."] * (len(origin.context) > 2 * _SHOWN)
        yield "context", "; ".join(context) or _agreement(origin.a.site.kernel, origin.b.site.kernel)


def _agreement(a: Kernel | None, b: Kernel | None) -> str:
    if not (a and b):
        return ""
    known = (a.code.hash and b.code.hash) or (a.code_hash and b.code_hash)
    return "code, grid and scalars agree" if known else "grid and scalars agree"


def _distinct(operands: Iterable[OperandResult]) -> list[OperandResult]:
    """A GEMM's arguments may hold the same tensor many times. Only the first is kept."""
    kept: dict[object, OperandResult] = {}
    for each in operands:
        places = tuple(own and (own.allocation, own.offset, own.view) for own in (each.a, each.b))
        kept.setdefault(places if each.b and each.b.view else each.path, each)
    return list(kept.values())


def _inputs(origin: OpResult) -> Rows:
    differing = _distinct(each for each in origin.operands if each.input_differs or each.displaced)
    if not differing:
        inputs = [operand.size for operand in origin.op.operands if operand.role != Role.DESTINATION]
        yield "inputs", f"agree ({counted(len(inputs), 'operand')}, {size_text(sum(inputs))})"
    for operand in differing[:_SHOWN]:
        how = f"differed by {words.error_text(operand.input_error)}, too little to explain this"
        if operand.displaced:
            how = "points to other data"
        elif not 0 < operand.input_error < min(origin.error, 1):
            how = "differed too, though perhaps harmlessly"
        elif operand.input_error <= origin.rtol:
            how = f"agrees within tolerance (error {words.error_text(operand.input_error)})"
        yield "inputs", f"{_named(origin, operand)} {how}{words.writers_text(operand.writers)}"
    for operand in [
        o for o in origin.operands if o.stale_bytes and not o.displaced and not o.only_a + o.only_b
    ][:_SHOWN]:
        writers = words.writers_text(operand.writers) or "; nothing recorded wrote them"
        stale = counted(operand.stale_bytes, "stale byte")
        yield "stale", f"{_named(origin, operand)} has {stale} that differ{writers}"


def _named(result: OpResult, operand: OperandResult) -> str:
    return named_path(operand.path, compared_name(result, operand))


def _other_origins(result: DiffResult) -> Rows:
    first, others = result.origins[0], result.origin_count - 1
    more_origins = counted(others, "other origin") if others else "no other origin"
    inherit = (
        f"{counted(first.victims, 'op')} inherit{'s' * (first.victims == 1)} it" if first.victims else ""
    )
    yield (
        "later",
        f"{inherit or 'no op inherits it'}; {more_origins}",
    )
    groups = defaultdict(list)
    for origin in result.origins[1:]:
        groups[origin.pairing, origin.name, origin.op.site.scope.operator].append(origin)
    texts = [
        f"{words.brief(origin, result.processes)}: {_outcome(origin)}"
        + f"; {len(more):,} more like it" * bool(more)
        for origin, *more in groups.values()
    ]
    yield from first_rows("origin", texts, _SHOWN)


def _growth(result: DiffResult, growth: Growth) -> Rows:
    def brief(op: OpResult) -> str:
        return words.brief(op, result.processes)

    yield "began", f"{brief(growth.began)}: {_outcome(growth.began)}"
    if not result.origins:
        yield "context", "; ".join(growth.began.context[:_SHOWN])
    if growth.exceeded is not growth.first_integer:
        largest = words.error_text(growth.largest_error)
        yield "growth", f"smooth: past the tolerance at {brief(growth.exceeded)}, and up to {largest} later"
    if growth.first_integer:
        yield "integer", f"first flipped at {brief(growth.first_integer)}: {_outcome(growth.first_integer)}"


def _outcome(result: OpResult) -> str:
    culprit = result.culprit
    if not (result.a and result.b):
        return f"missing from {'B' if result.a else 'A'}"
    if not (culprit and culprit.output_differs):
        unknown = _BLIND if result.blind else "not captured"
        return unknown if result.status is Status.UNKNOWN else "; ".join(result.notes)
    text = words.summary(result, culprit) if culprit.output or culprit.exceeds else "differs"
    if culprit.output and culprit.output.reordered:
        text = f"has {culprit.output.pattern}"
    excuse = f"; {culprit.forgiven}" if culprit.forgiven else ""
    if (
        (found := culprit.output)
        and found.matches
        and not excuse
        and found.max_rel > _FAR_OFF > found.rtol > 0
    ):
        excuse = "; small beside its neighbours, which --rtol would not forgive"
    return f"{'input, ' * (result.cause is Cause.INPUT)}{culprit.path} {text}{excuse}"


def _suspicion(result: OpResult) -> str:
    if result.blind:
        return _BLIND
    if result.status is Status.UNKNOWN:
        return "its output differs too, though perhaps only in stale bytes or another stream's work"
    if result.cause is Cause.INPUT:
        return "the host supplied other data, which may have come from another rank"
    differing = _distinct(operand for operand in result.operands if operand.input_differs)
    inputs = ", ".join(_named(result, each) for each in differing[:_SHOWN])
    if math.isnan(result.error) or (inputs and not result.input_error):  # One of the two was not measured.
        return f"its output differs, but {inputs or 'a scalar'} differed before, which may explain it"
    errors = f"{words.error_text(result.input_error)} in, {words.error_text(result.error)} out"
    return f"{inputs or 'a scalar'} differed before, but may not explain its output (error {errors})"
