"""Puts one op's differences into words."""

import math
from collections.abc import Iterator, Sequence

from hiptrace.compare.facts.footprints import Declarer
from hiptrace.compare.results import OperandResult, OpResult, Writer
from hiptrace.compare.values.estimates import Estimate
from hiptrace.compare.values.mismatch import Mismatch, Sample, number_pair
from hiptrace.compare.values.patterns import describe_evenness, ordinal
from hiptrace.model.declarations import TypeSource
from hiptrace.model.layouts import Layout, index_text
from hiptrace.model.ops import Frame, MemoryKind, Op, OpKind, detail_of
from hiptrace.report.wording.jobs import callers, is_scoped, title
from hiptrace.report.wording.layout import clipped, counted
from hiptrace.report.wording.names import shorten
from hiptrace.report.wording.operands import array_text, compared_layout, compared_name, shown_path, use_text
from hiptrace.report.wording.stacks import source_text
from hiptrace.report.wording.steps import has_several_ops, is_compound, launches_of, module_of, own_ops

_MOST_STEPS = 1000  # Beyond so many, a count of representable values says less than the error does.
_MOST_OF_IT = 0.9
_SLACK = 1e-6  # For a difference that was worked out in float32.
_CHANCE = 0.1  # Among noisy values, up to about this share may equal what was there before.


def place(op: Op) -> str:
    if op.site.kind is OpKind.LAUNCH:
        return f"launch {op.launch:,}"
    return f"the {op.site.kind} {f'after launch {op.launch:,}' if op.launch else 'before the first launch'}"


def numbered(op: Op) -> str:
    """`launch 35` or `op 70`: the number by which `show` and `export` find the op."""
    return f"launch {op.launch}" if op.site.kind is OpKind.LAUNCH else f"op {op.number}"


def position(result: OpResult, processes: int = 1) -> str:
    """`launch 35`, with the run if only one has it, and the process if there are several."""
    run = "" if result.a and result.b else " of A" if result.a else " of B"
    return f"{place(result.op)}{run}{process_text(result, processes)}"


def brief(result: OpResult, processes: int = 1) -> str:
    """`launch 35, flux`. A step of several operators goes by the module that holds them."""
    module = module_of(result) if is_compound(result) else None
    return f"{position(result, processes)}, {clipped(module, 100) if module else title(result.op, 48)}"


def process_text(result: OpResult, processes: int) -> str:
    if result.pairing.rank is not None:
        return f" on rank {result.pairing.rank}"
    return f" in process {result.process}" * (processes > 1)


def turn(op: Op) -> str:
    """`, its 7th launch`, or nothing for an op that is no launch."""
    return f", its {ordinal(op.occurrence)} launch" if op.occurrence else ""


def located(op: Op, position: str) -> str:
    """`launch 35: flux, its 7th launch`, or `model.norm: aten::mul, launch 35` where a framework names it."""
    return f"{title(op)}, {position}" if is_scoped(op.site) else f"{position}: {title(op)}{turn(op)}"


def located_step(result: OpResult, position: str) -> str:
    """As `located`, but no one op stands for a step of several jobs."""
    if not is_compound(result):
        return located(result.op, position)
    size = counted(len(launches_of(own_ops(result))), "launch", "launches")
    step = f"a step of {size} that ends with {position}"
    module = module_of(result)
    return f"{clipped(module, 100)}: {step}" if module else f"{step}: {title(result.op)}"


def kernel_text(op: Op, stack: Sequence[Frame]) -> str:
    """What the op's title leaves out: the kernel behind an operator, and the calls that led to it."""
    scope = op.site.scope
    kernel = f"{shorten(op.name)}{turn(op)}" if scope.operator else ""
    chain = callers(scope, stack)
    return "; ".join(filter(None, (kernel, chain and f"in {chain}")))


def error_text(error: float) -> str:
    if not math.isfinite(error):
        return "unknown" if math.isnan(error) else "NaN or Inf"
    return (
        f"{100 * error:.0f}%" if error >= 0.1 else f"{100 * error:.2g}%" if error >= 1e-3 else f"{error:.1e}"
    )


def ratio_text(ratio: float) -> str:
    return f"{ratio:.2g}" if not 10 <= ratio < 1e6 else f"{ratio:,.0f}"


def is_judged_by_element(result: OpResult) -> bool:
    """Whether the excess over its allowance is that of the worst element, and not that of the whole."""
    allowance, outputs = result.allowance, [each.output for each in result.operands if each.output]
    if not (allowance and 0 < allowance.excess < math.inf):
        return False
    return any(
        each.whole / allowance.whole < each.peak / allowance.worst == allowance.excess for each in outputs
    )


def victims_text(result: OpResult) -> str:
    count = result.victims
    return f"{counted(count, 'op') if count else 'no op'} inherit{'s' * (count < 2)} it"


def whereabouts(result: OpResult) -> str:
    """The source line, ranges, graph launch, stream and device of an op, and A's op where it differs."""
    op, detail = result.op, detail_of(result.op)
    parts = [source_text(result.stack, op.site.scope), op.marker and f"in {op.marker}"]
    if "graph" in detail:
        parts.append(f"node {detail.get('node')} of graph {detail['graph']}, replay {detail.get('replay')}")
    parts += [
        f"{name} {number}"
        for name, number in (("stream", op.site.stream), ("device", op.site.device))
        if number
    ]
    if result.pairing.rank is not None and (host := result.pairing.hosts[result.b is not None]):
        parts.append(f"host {host}")
    if result.a and result.b and result.a.launch != result.b.launch:
        parts.append(f"{place(result.a)} in A")
    if result.a and result.b and not has_several_ops(result):
        if is_scoped(result.a.site) and title(result.a) != title(result.b):
            parts.append(f"A runs {title(result.a)}")
        elif result.a.site.kernel and result.a.name != result.b.name:
            parts.append(f"A runs {shorten(result.a.name)}")
    return "; ".join(str(part) for part in parts if part)


def summary(result: OpResult, operand: OperandResult) -> str:
    """`arg2 out float32[4096] is 7.1% off as a whole, and 27% at its worst element`, or which elements."""
    typed, mismatch, layout = operand.typed, operand.output, compared_layout(operand)
    name = compared_name(result, operand)
    name = None if name and shown_path(operand).endswith(f" {name}") else name
    array = (
        f"{shown_path(operand)} {array_text(name, typed.element if typed else None, layout, operand.size)}"
    )
    if mismatch is None:
        return f"{array} differs; the size of the error is unknown"
    if estimate := operand.estimate:
        return f"{array} {'is ' * _is_sized(estimate)}{estimate_text(estimate)}"
    if not _is_broad(mismatch):
        return f"{array}: {_elements(mismatch, layout, operand.noise)}"
    if mismatch.factor:
        whole = f"{error_text(mismatch.whole)} off{extent_text(operand)}"
        return f"{array} is {whole}, {describe_evenness(mismatch.factor)}"
    return f"{array} is {_whole(operand, mismatch)}, and {error_text(mismatch.error)} at its worst element"


def _is_broad(mismatch: Mismatch) -> bool:
    """Whether the size of the error says more than the elements do."""
    several = (mismatch.count or mismatch.different) > 1
    return several and mismatch.whole > 0 and mismatch.error < math.inf and not mismatch.integers


def _is_sized(estimate: Estimate) -> bool:
    return estimate.error < math.inf and not estimate.faint


def _whole(operand: OperandResult, mismatch: Mismatch) -> str:
    return f"{error_text(mismatch.whole)} off{extent_text(operand) or ' as a whole'}"


def extent_text(operand: OperandResult) -> str:
    """Empty if the error is that of the whole array. It leaves out what is unwritten, and equal stretches."""
    layout, size = compared_layout(operand), operand.typed.element.size if operand.typed else 1
    elements = math.prod(layout.shape) if layout else operand.size // size
    measured = operand.values.compared if operand.values else elements
    return f" over {measured:,} of {elements:,} elements" * (measured < _MOST_OF_IT * elements)


def _elements(mismatch: Mismatch, layout: Layout | None, noise: float) -> str:
    count, first = mismatch.count or mismatch.different, mismatch.first
    text = f"{count:,} differ{'s' * (count == 1)}{' beyond noise' * bool(noise)}"
    return f"{text}, {'first ' * (count > 1)}at {_sample_text(mismatch, first, layout)}" if first else text


def estimate_text(estimate: Estimate) -> str:
    if not _is_sized(estimate):
        return "differs by too little for sketches to measure" if estimate.faint else "differs in NaN or Inf"
    where = ", far more in a few elements" * (estimate.concentrated and not estimate.factor)
    even = f"; {describe_evenness(estimate.factor)}" if estimate.factor else ""
    return f"about {error_text(estimate.error)} off{where}, estimated from sketches{even}"


def details(operand: OperandResult) -> Iterator[str]:
    """What follows the summary, a line at a time."""
    mismatch, layout = operand.values, compared_layout(operand)
    if mismatch and _is_broad(mismatch):
        yield _elements(mismatch, layout, operand.noise)
    elif mismatch and mismatch.whole and mismatch.compared > 1 and mismatch.error < math.inf:
        yield _whole(operand, mismatch) * (not mismatch.integers)
    if mismatch and mismatch.count > 1 and mismatch.worst and mismatch.first and not mismatch.reordered:
        worst = f"worst at {_sample_text(mismatch, mismatch.worst, layout)}"
        worst *= mismatch.worst.index != mismatch.first.index
        yield "; ".join(filter(None, (worst, _largest(mismatch))))
    if found := operand.output:
        yield "; ".join(filter(None, (None if found.factor else found.pattern, _specials(found))))
    yield from _one_sided(operand)
    origin = operand.typed and type_text(operand.typed.source)
    unusual = operand.memory not in (None, MemoryKind.DEVICE, MemoryKind.TENSOR)
    memory = f"in {operand.memory} memory" * unusual
    yield "; ".join(filter(None, (_declared_use(operand), origin, memory)))


def _one_sided(operand: OperandResult) -> Iterator[str]:
    """An element that a run did not change may have been stored again as it was."""
    different = operand.output.different if operand.output else 0
    for count, wrote, left in ((operand.only_a, "A", "B"), (operand.only_b, "B", "A")):
        # Only one run's elements are examined for that: B's, if A changed any alone.
        if count and operand.unwritten and (wrote == "A" or not operand.only_a):
            writers = writers_text([writer for writer in operand.writers if writer.run == left][:1])
            yield f"{wrote} wrote {counted(count, 'element')} that {left} left unwritten{writers}"
        elif count > _CHANCE * different:
            yield f"{counted(count, 'element')} changed only in {wrote}"


def _declared_use(operand: OperandResult) -> str:
    """Empty where it would say only what the reader knows: that the operand was written."""
    found = operand.footprint
    known = found and found.declarer not in (None, Declarer.CALL)
    return use_text(found.use, found.basis, found.declarer) if found and known else ""


def writers_text(writers: list[Writer]) -> str:
    texts = {
        w.run: f"{place(w.op)}{f' ({numbered(w.op)})' * (not w.op.site.kernel)}, {title(w.op, 40)}"
        + " (for an earlier block)" * w.recycled
        for w in writers
    }
    if len(texts) == 2 and len(set(texts.values())) == 1:
        return f"; last written by {texts['A']}"
    return (
        "; last written " + ", and ".join(f"in {run} by {text}" for run, text in texts.items())
        if texts
        else ""
    )


def type_text(source: TypeSource) -> str:
    if source is TypeSource.GUESS:
        return "type guessed from the content (see --dtype)"
    articles = (TypeSource.USER, TypeSource.TENSOR, TypeSource.SIGNATURE, TypeSource.TEMPLATE)
    return f"type from {'the ' * (source in articles)}{source}"


def _sample_text(mismatch: Mismatch, sample: Sample, layout: Layout | None) -> str:
    a, b = number_pair(sample.a, sample.b)
    element = f"{index_text(layout, sample.index)}{'.' * bool(sample.field)}{sample.field}"
    return f"{element}: {a} in A, {b} in B{_sample_error(mismatch, sample)}"


def _sample_error(mismatch: Mismatch, sample: Sample) -> str:
    """Only the worst element's error is known. Where both values are small, it is relative to the scale."""
    gap, size = abs(sample.a - sample.b), max(abs(sample.a), abs(sample.b))
    if sample != mismatch.worst or isinstance(gap, int) or not 0 < mismatch.error < math.inf or not size:
        return ""
    error = error_text(mismatch.error)
    if error == error_text(gap / size):
        return f" ({error} off)"
    # Under --unordered, the error is that of other pairs, which are closer.
    return f" (off by {error} of a typical value)" * (gap <= mismatch.max_abs * (1 + _SLACK))


def _largest(mismatch: Mismatch) -> str:
    if not mismatch.max_abs:
        return ""
    if not mismatch.max_ulp:
        return f"off by up to {mismatch.max_abs:,}"
    steps = f" and {mismatch.max_ulp:,} ULP" * (mismatch.max_ulp <= _MOST_STEPS)
    return f"up to {mismatch.max_abs:.3g} absolute{steps}"


def _specials(m: Mismatch) -> str:
    counts = (("NaN", m.nan_a, m.nan_b), ("Inf", m.inf_a, m.inf_b))
    return "; ".join(f"{name}: {a:,} in A, {b:,} in B" for name, a, b in counts if a or b)
