"""Finds out what a launch really reads and writes."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np

from hiptrace.compare.replay.launch import Part
from hiptrace.compare.replay.results import Elements, Overrun, Probes, Usage
from hiptrace.model.elements import Array
from hiptrace.report.wording.layout import counted
from hiptrace.workflows.replay.errors import KernelFailedError
from hiptrace.workflows.replay.poison import Subject
from hiptrace.workflows.replay.stale import StaleReads

# Each probe moves all of the launch's memory to the GPU and back, and each failure costs a new process.
_MOST_PROBES, _MOST_BYTES, _MOST_FAILURES = 64, 4 << 30, 3
_POISONED_GUARD = 0xFF  # A NaN in nearly every type of float.


def probe(subject: Subject, stale: StaleReads) -> Probes:
    probes = _probe_guards(subject)
    parts = subject.launch.parts
    size = sum(len(buffer.before) for buffer in subject.launch.buffers)
    left = min(_MOST_PROBES, _MOST_BYTES // max(size, 1)) if probes.steady else 0
    usages, spared, failures = {}, 0, 0
    # Outputs first, in case there are too many operands to try them all.
    for number in sorted(range(len(parts)), key=lambda at: not subject.changed(parts[at]).any()):
        part = parts[number]
        if not subject.may_poison(part) or left <= 0 or failures >= _MOST_FAILURES:
            usages[number] = _usage(part, subject.changed(part), None)
            spared += subject.may_poison(part)
            continue
        reads, written, failed = subject.react(part)
        usages[number] = usage = _usage(part, written, reads)
        if reads and (found := stale.read_in(subject, part)):
            usages[number] = usage._replace(stale=_elements(found.mask), surely_stale=found.sure)
        left, failures = left - 1, failures + failed
    probes.usages = sorted(usages.values(), key=lambda usage: usage.part.operand.position)
    if not probes.steady:
        probes.notes.append("its output varies from try to try, so poison cannot show what it reads")
    elif spared:
        probes.notes.append(f"to save time, {counted(spared, 'operand')} got no poison")
    return probes


def _probe_guards(subject: Subject) -> Probes:
    """What it does outside its operands, and whether it gives the same output each time."""
    probes, runs = Probes(), [subject.plain]
    with suppress(KernelFailedError):
        runs.append(subject.run(guard=_POISONED_GUARD))
        probes.steady = subject.agrees(runs[-1].buffers)
    if not probes.steady:
        probes.reads_outside = probes.steady = _depends_on_guards(subject)
    for number, reaches in enumerate(zip(*(run.overruns for run in runs), strict=True)):
        parts = [part for part in subject.launch.parts if part.buffer == number]
        below, above = map(max, zip(*reaches, strict=True))
        if below:
            probes.overruns.append(Overrun(parts[0], False, below))
        probes.overruns += _into_neighbours(subject, parts)
        if above:
            last = [part for part in parts if part.operand.allocation == parts[-1].operand.allocation]
            probes.overruns.append(Overrun(_likely_writer(last), True, above))
    return probes


def _depends_on_guards(subject: Subject) -> bool:
    """Tried several times, so that a rare race does not pass for a read of the guards."""
    try:
        if not all(subject.agrees(subject.run().buffers) for _ in range(3)):
            return False
    except KernelFailedError:
        return False
    try:
        return not subject.agrees(subject.run(guard=_POISONED_GUARD).buffers)
    except KernelFailedError:
        return True


def _into_neighbours(subject: Subject, parts: list[Part]) -> Iterator[Overrun]:
    """Allocations that touch have no guard between them. There, a change to a `const` one tells."""
    for below, part in pairwise(parts):
        alone = all(each.const for each in parts if each.operand.allocation == part.operand.allocation)
        if alone and not below.const and len(changed := np.flatnonzero(subject.changed(part))):
            yield Overrun(below, True, int(changed[-1] + 1) * part.typed.element.size)


def _likely_writer(parts: list[Part]) -> Part:
    return next((part for part in reversed(parts) if not part.const), parts[-1])


def _usage(part: Part, written: Array, reads: bool | None) -> Usage:
    inside = part.layout.holds(np.arange(part.elements)) if part.layout else np.ones(part.elements, bool)
    count = int(np.count_nonzero(written))
    unwritten = _elements(inside & ~written) if count and reads is False else Elements()
    return Usage(part, int(np.count_nonzero(inside)), count, reads, unwritten)


def _elements(mask: Array) -> Elements:
    return Elements(int(np.count_nonzero(mask)), int(mask.argmax())) if mask.any() else Elements()
