"""What a replay found, in words."""

from hiptrace.compare.replay.launch import Part
from hiptrace.compare.replay.outputs import Output
from hiptrace.compare.replay.results import Probes, Usage
from hiptrace.compare.values.mismatch import number_pair
from hiptrace.model.layouts import index_text
from hiptrace.report.wording.differences import error_text
from hiptrace.report.wording.layout import counted
from hiptrace.report.wording.operands import array_text, named_path


def part_text(part: Part) -> str:
    """`arg0 flow float32[1024]`."""
    name = None if part.name and part.path.endswith(f" {part.name}") else part.name
    return f"{part.path} {array_text(name, part.typed.element, part.layout, part.stop - part.start)}"


def output_text(output: Output) -> str:
    part, mismatch = output
    count, first = mismatch.count or mismatch.different, mismatch.first
    text = f"{part_text(part)}: {count:,} differ{'s' * (count == 1)}{' within tolerance' * mismatch.matches}"
    if first:
        recorded, replayed = number_pair(first.a, first.b)
        place = f"{index_text(part.layout, first.index)}{'.' * bool(first.field)}{first.field}"
        text += f", {'first ' * (count > 1)}at {place}: {recorded} recorded, {replayed} replayed"
    return text + f"; {error_text(mismatch.whole)} off as a whole" * bool(mismatch.whole)


def usage_text(usage: Usage) -> str:
    written = "all" if usage.written == usage.size else f"{usage.written:,}"
    if usage.reads is None:
        changed = f"changes {counted(usage.written, 'element')}" if usage.written else "unchanged"
        return "holds pointers; " * usage.part.is_table + f"{changed}; reads not tested"
    if not usage.written:
        return "read" if usage.reads else "neither read nor written"
    if usage.reads:
        return "read and written"
    first = usage.unwritten.first
    if first is None:
        return f"{written} written, and not read"
    where = index_text(usage.part.layout, first)
    return f"{written} written, and not read; {usage.unwritten.total:,} left unwritten, first {where}"


def warnings_of(probes: Probes) -> list[str]:
    texts = [
        f"it writes up to {counted(size, 'byte')} {'past the end' if past_end else 'before the start'}"
        f" of {named_path(part.path, part.name)}"
        for part, past_end, size in probes.overruns
    ]
    texts += ["its output depends on memory outside its operands"] * probes.reads_outside
    for part, _, _, _, _, stale, sure in probes.usages:
        if stale.first is not None:
            wrote = "that nothing wrote" if sure else "that nothing is seen to have written"
            where = f"{counted(stale.total, 'such element')}, first {index_text(part.layout, stale.first)}"
            texts.append(f"it reads memory {wrote}: {named_path(part.path, part.name)} has {where}")
    return texts
