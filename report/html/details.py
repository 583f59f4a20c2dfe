"""What a page says about one op: its arguments, its call, and who wrote its inputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from hiptrace.compare.facts.footprints import Declarer, footprints
from hiptrace.compare.facts.history import History, LastWrite
from hiptrace.compare.facts.spared import saving_of
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.compare.rules import Rules
from hiptrace.model.layouts import layout_of
from hiptrace.model.ops import Gap, Op, Operand, OpKind, Role, detail_of
from hiptrace.report.html.page import shown
from hiptrace.report.html.sequence import op_key
from hiptrace.report.html.values import Region, single_view
from hiptrace.report.json.op import memory_of, scalar_entries
from hiptrace.report.json.values import Json
from hiptrace.report.text.op import argument_order, scalar_text
from hiptrace.report.wording.code import code_text, definition_of
from hiptrace.report.wording.differences import numbered, type_text
from hiptrace.report.wording.jobs import callers, title
from hiptrace.report.wording.layout import clipped, size_text
from hiptrace.report.wording.operands import operand_text, use_text
from hiptrace.report.wording.stacks import brief_stack_lines, source_text, whole_stack_lines
from hiptrace.store.queries.operands import has_uncaptured_write
from hiptrace.store.reader import Process

MOST_VIEWS = 4  # Pictures of operands, for each op.
_MOST_ARGUMENTS = 64
_MOST_WRITERS = 8
_CHAIN_LENGTH = 5
_OWN_FRAMES, _MOST_FRAMES = 12, 64
_SEARCHED_OPS = 20_000_000  # The search for a writer reads back through the run, so its total is capped.


@dataclass
class Annotation:
    """What a verdict adds to an op. `views` reads values, so it is called only while there is room."""

    notes: list[str] = field(default_factory=list)
    remarks: Mapping[str, str] = field(default_factory=dict)  # By the path of an operand that differs.
    suspicious: str | None = None  # The input whose history matters most.
    views: Callable[[], Iterable[Json]] = tuple
    unmapped: Callable[[], str] = str  # Why `views` gave nothing, if an operand differs.


class _Interest(NamedTuple):
    """Ranks an op's inputs, to choose the one whose history to follow. The first field counts most."""

    writer_differs: bool
    only_read: bool
    writer_number: int


class Source(TypedProcess):
    """One process of one run, which can also say who wrote an operand."""

    def __init__(self, process: Process, rules: Rules) -> None:
        super().__init__(process, rules)
        self.op = lru_cache(maxsize=256)(process.op)
        self.writer = lru_cache(maxsize=16384)(self._writer)
        self._history = History(process, self.snapshots)
        self._searched = 0

    def _writer(self, number: int, operand: Operand) -> LastWrite | str:
        """The last op before op `number` to write the operand, or words to show in place of one."""
        if operand.allocation is None:
            return "the host"
        if operand.outside:
            return "an outside write, as by the host"
        if self._searched > _SEARCHED_OPS:
            return "not looked for"
        found = self._history.last_writer(
            operand.allocation, operand.offset, operand.offset + operand.size, number
        )
        since = found.op.number if found else 0
        self._searched += number - since
        if has_uncaptured_write(self.process, operand.allocation, since + 1, number - 1):
            return "unknown: an op that was not captured could write it"
        older = self.process.allocation(operand.allocation).born is None
        return found or ("older than the recording" if older else "nothing since it was allocated")


class Describer:
    def __init__(self, place: int, sources: Sequence[Source], differs: Callable[[int, int], bool]) -> None:
        """`differs(side, number)` says whether an op has a difference of its own."""
        self._place, self._sources, self._differs = place, sources, differs

    def describe(self, numbers: Sequence[int], annotation: Annotation) -> Json:
        """`numbers` has the op's number in each run, or 0. Writers and stack are B's, if B has the op."""
        ops = [source.op(number) for source, number in zip(self._sources, numbers, strict=True)]
        side, op = [(side, op) for side, op in enumerate(ops) if op][-1]
        pairs = list(zip(self._sources, ops, strict=True))
        arguments = _side_by_side([_arguments(source, op) if op else None for source, op in pairs])
        arguments.sort(key=lambda line: argument_order(line["label"]))
        for line in arguments:
            if remark := annotation.remarks.get(line["label"]):
                line |= {"remark": shown(remark), "differs": True}
        frames = self._sources[side].process.stack(op.site.stack)
        return {
            "notes": [shown(note) for note in annotation.notes[:20]],
            "arguments": arguments,
            "facts": _side_by_side([_facts(source, op) if op else None for source, op in pairs]),
            "writers": [
                self._chain(side, op, each, annotation) for each in islice(_inputs(op), _MOST_WRITERS)
            ],
            "stack": tuple(
                tuple(map(shown, lines))
                for lines in (
                    brief_stack_lines(frames, _OWN_FRAMES),
                    whole_stack_lines(frames)[:_MOST_FRAMES],
                )
            ),
        }

    def _chain(self, side: int, op: Op, operand: Operand, annotation: Annotation) -> list[Json]:
        """The operand's last writer. For the suspicious one, also that writer's, and so on back."""
        source, chain = self._sources[side], list[Json]()
        for _ in range(_CHAIN_LENGTH if operand.path == annotation.suspicious else 1):
            found = source.writer(op.number, operand)
            if isinstance(found, str):
                return [*chain, {"path": shown(operand.path), "text": found}]
            op, recycled = found
            text = f"{numbered(op)}: {title(op, 72)}{' (for an earlier block)' * recycled}"
            key = op_key(self._place, side, op.number)
            chain.append({"path": shown(operand.path), "text": shown(text), "key": key})
            inputs = list(islice(_inputs(op), _MOST_WRITERS))
            if not inputs:
                break
            operand = max(inputs, key=lambda each: self._interest(side, op, each))
        return chain

    def _interest(self, side: int, op: Op, operand: Operand) -> _Interest:
        found = self._sources[side].writer(op.number, operand)
        number = 0 if isinstance(found, str) else found.op.number
        differs = bool(number) and self._differs(side, number)
        return _Interest(differs, operand.before == operand.after, number)


def own_views(source: Source, op: Op, focus: Mapping[str, int | None]) -> Iterator[Json]:
    """Pictures of an op's operands in one run. `focus` has the paths to show first, each with an index."""
    for operand in sorted(op.operands, key=lambda operand: operand.path not in focus)[:MOST_VIEWS]:
        digests = {"before": operand.before, "after": operand.after}
        found = {name: source.snapshots.get(digest, operand.size) for name, digest in digests.items()}
        moments = {name: snapshot for name, snapshot in found.items() if snapshot}
        element, origin = source.types.type_of(op, operand)
        if moments and operand.size >= element.size:
            lines = [f"{operand.path} {operand_text(op, operand, element)}", type_text(origin)]
            indices = [index for index in [focus.get(operand.path)] if index is not None]
            layout = layout_of(operand, element)
            yield single_view(
                Region(operand.path, lines, element, operand.size, indices, op, layout), moments
            )


def _inputs(op: Op) -> Iterator[Operand]:
    return (operand for operand in op.operands if operand.role in (Role.REACHED, Role.SOURCE))


def _side_by_side(sides: Sequence[Mapping[str, str] | None]) -> list[Json]:
    """Lines of a label and a cell for each run. A run that lacks the op is None, and gets no cells."""
    present = [side for side in sides if side is not None]
    labels = dict.fromkeys(label for side in present for label, text in side.items() if text)
    return [
        {"label": shown(label), "cells": [shown(side.get(label, "")) for side in present]} for label in labels
    ]


def _arguments(source: Source, op: Op) -> dict[str, str]:
    found = {scalar["path"]: scalar_text(scalar) for scalar in scalar_entries(source, op)[:_MOST_ARGUMENTS]}
    uses = footprints(source.process, op)
    for operand, (use, basis, declarer, *_) in zip(op.operands[:_MOST_ARGUMENTS], uses, strict=False):
        typed = source.types.declaration(op, operand).typed
        array = clipped(operand_text(op, operand, typed.element if typed else None), 160)
        written = ", written" * bool(operand.after and operand.before != operand.after)
        written += f", {saving}" if (saving := saving_of(op, operand)) else ""
        declared = f"; {use_text(use, basis, declarer)}" * (declarer not in (None, Declarer.CALL))
        found[operand.path] = f"{array}, {memory_of(source.process, operand)}{written}{declared}"
    if len(op.operands) > _MOST_ARGUMENTS:
        found["more"] = f"{len(op.operands):,} operands in all"
    return found


def _facts(source: Source, op: Op) -> dict[str, str]:
    site, detail, stack = op.site, detail_of(op), source.process.stack(op.site.stack)
    facts = {"where": source_text(stack, site.scope), "in": callers(site.scope, stack)}
    facts |= {"call": site.call, "stream": f"{site.stream} on device {site.device}"}
    if site.kind is OpKind.LAUNCH:
        grid, block = (" x ".join(map(str, shape)) for shape in (site.grid, site.block))
        facts["shape"] = f"grid {grid}, block {block}, {size_text(site.shared)} shared"
    if site.kernel:
        facts["defined"] = definition_of(site.kernel) or ""
        facts["code"] = code_text(site.kernel.code)
        facts["code object"] = (site.kernel.code_hash or "")[:16]
    return facts | {
        "details": ", ".join(f"{key} {value}" for key, value in detail.items()),
        "ranges": op.marker or "",
        "status": "never returned" if op.status is None else str(op.status or ""),
        "gaps": "; ".join(Gap(op.gaps).reasons),
    }
