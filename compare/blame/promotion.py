"""Decides when a difference that was set aside has turned out to matter, and makes its op an origin."""

import math
from dataclasses import replace

from hiptrace.compare.align.context import context_of
from hiptrace.compare.blame.coverage import locate
from hiptrace.compare.blame.findings import Findings
from hiptrace.compare.blame.inputs import Input, Inputs, Intruder
from hiptrace.compare.blame.marks import Mark, Taint
from hiptrace.compare.blame.scanning import Scanner
from hiptrace.compare.blame.stale import accumulates, first_differing_words, like_padding, like_unused_tail
from hiptrace.compare.results import Cause, OpResult, Status
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.spans import common, merged


class Promoter:
    def __init__(self, scanner: Scanner, inputs: Inputs, findings: Findings) -> None:
        self._scanner, self._inputs, self._findings = scanner, inputs, findings
        # For the site of a pending op and a kernel that it left alone, the words of a struct that differed.
        self._harmless: dict[tuple[int, str], set[tuple[str, int]]] = {}

    def note_harmless(self, result: OpResult, inputs: list[Input]) -> None:
        """An op's output agrees despite these."""
        for item in inputs:
            if item.taint is Taint.PENDING:
                key = item.mark.sources[0].op.site.id, result.name
                self._harmless.setdefault(key, set()).update(self._uploaded_words(item))

    def explains(self, result: OpResult, item: Input) -> bool:
        """Whether a pending difference is a likelier cause of an op's output than the op itself."""
        source, pair = item.mark.sources[0], item.pair
        if pair is None:
            return False
        if self._inputs.overwritten(item):
            return accumulates(self._scanner, pair, item.spans)
        rerun = source.cause is Cause.MISSING and source.name == result.name
        if rerun and any(pair.changed) and not pair.changed[source.a is None]:
            return False  # A trial launch had already put there what this one writes.
        padding = source.cause is Cause.INPUT and like_padding(self._scanner, pair, item.spans)
        padding |= Intruder.OLD.value in source.notes and like_unused_tail(self._scanner, pair, item.spans)
        harmless = self._harmless.get((source.op.site.id, result.name))
        familiar = harmless is not None and harmless.issuperset(self._uploaded_words(item))
        if familiar and (source.cause is Cause.INPUT or item.beside):
            return False
        if padding or item.beside:
            return not any(found.certain for found in context_of(self._scanner.sides, *pair.ops, []))
        return True

    def _uploaded_words(self, item: Input) -> list[tuple[str, int]]:
        pair = item.pair
        if pair is None or item.mark.sources[0].cause is not Cause.INPUT:
            return []
        return [(pair.a.path, index) for index in first_differing_words(self._scanner, pair, item.spans)]

    def promote(self, items: list[Input]) -> None:
        for x in items:
            for y in items:
                if x.pair is y.pair and x.mark.alone and y.mark.alone and common(x.spans, y.spans):
                    self._pair_up(x.mark, y.mark)
        # The nearest pointer describes the difference best.
        for item in sorted(items, key=lambda item: -item.pair.a.offset if item.pair else 0):
            self._promote(self._with_its_sequels(item, items))

    def _with_its_sequels(self, item: Input, items: list[Input]) -> Input:
        """Several ops that one run lacks may each have written a part of one difference."""
        source = item.mark.sources[0]
        parts = [other for other in items if other.pair is item.pair and other.mark.sources[0] is source]
        if len(parts) == 1 or source.cause is not Cause.MISSING or source.status is Status.ORIGIN:
            return item
        own = next((part for part in parts if part.mark.alone is source), item)
        return self._inputs.widened(own, merged(span for part in parts for span in part.spans))

    def _pair_up(self, in_a: Mark, in_b: Mark) -> None:
        """Where each run wrote the same bytes with a launch of its own, those two did the same job."""
        ours, theirs = in_a.alone, in_b.alone
        if not (ours and theirs and ours.status is theirs.status is Status.EXTRA and in_b.written):
            return
        if in_a.sources[0] is not ours and in_b.sources[0] is not theirs:
            return  # Both went on from earlier ops without a partner, where the difference may lie.
        if ours.a and theirs.b and ours.a.site.kernel and theirs.b.site.kernel:
            theirs.a, theirs.cause, theirs.status = ours.a, Cause.KERNEL, Status.NOISE
            in_b.written.a = in_a.written.a if in_a.written else None
            in_a.sources = in_b.sources = (theirs,)
            self._findings.extra = [count - 1 for count in self._findings.extra]

    def used(self, item: Input) -> Input:
        """Two paired launches were taken for trials, but an op goes on to use what they wrote."""
        written = item.mark.written
        trial = item.taint is Taint.PENDING and written and written.a and written.b
        if not (trial and item.pair and item.mark.sources[0].cause is Cause.KERNEL) or item.beside:
            return item
        if any(item.pair.changed) or all(o.before == o.after for o in item.pair.ops[0].operands):
            return item
        self._promote(item)
        return item._replace(taint=Taint.FAULT)

    def _promote(self, item: Input) -> None:
        source, written = item.mark.sources[0], item.mark.written
        if source.status is not Status.ORIGIN and written and item.pair:
            if written.output is None:
                written.output, written.typed = _as_writer_counts(item), item.pair.result.typed
            written.output_differs, written.forgiven = True, None
            source.error = written.output.error if written.output else math.nan
            if not any(known.exceeds and known.path == written.path for known in source.operands):
                source.operands.append(written)
            if source.cause is Cause.MISSING:
                source.notes.append(f"that first mattered to {locate(item.pair.ops[source.a is None])}")
                if (writer := item.mark.alone) and writer is not source:
                    source.notes.append(f"it shows in {written.path} of {locate(writer.op)}, missing too")
        self._findings.add_origin(source)


def _as_writer_counts(item: Input) -> Mismatch | None:
    """An input's mismatch, with indices from the pointer through which it was written."""
    found, pair, written = item.mismatch, item.pair, item.mark.written
    if not (found and pair and written and pair.result.typed):
        return found
    now, then = (pair.a, written.a) if written.a else (pair.b, written.b)
    if then is None or then.allocation != now.allocation or then.offset == now.offset:
        return found
    shift = (now.offset - then.offset) // pair.result.typed.element.size
    first, worst = (each and each._replace(index=each.index + shift) for each in (found.first, found.worst))
    return replace(found, first=first, worst=worst, last_index=None, pattern=None)
