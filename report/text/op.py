"""One op or a list of ops as `show` prints them, made from the data of its --json."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from hiptrace.model.kernels import Code
from hiptrace.model.layouts import Layout
from hiptrace.model.ops import Frame, dimensions_text
from hiptrace.report.json.facts import scope_in
from hiptrace.report.json.values import Json
from hiptrace.report.text.screen import MARGIN, Screen
from hiptrace.report.wording.code import code_text
from hiptrace.report.wording.jobs import callers, scoped_name
from hiptrace.report.wording.layout import Rows, clipped, counted, labelled, size_text
from hiptrace.report.wording.names import shorten
from hiptrace.report.wording.operands import use_text
from hiptrace.report.wording.printable import printable
from hiptrace.report.wording.stacks import brief_stack_lines, from_here, source_text, stack_lines
from hiptrace.report.wording.untyped import untyped_text

_LISTED_FIELDS = 8
_SPARED = {
    "trusted": "taken to be as an earlier op left it, and swept only later",
    "deferred": "too large to digest for each op",
}


def op_list_lines(ops: Iterable[Json], names: Mapping[str, str], *, processes: bool) -> Iterator[str]:
    """The columns have fixed widths, so that printing can start before a long list has been read."""
    yield f"{'PROCESS ' * processes}{'OP':>8} {'LAUNCH':>8} {'STREAM':>6}  WHAT"
    for op in ops:
        process = f"{op['process']:>7} " if processes else ""
        name = names.get(op["name"], op["name"])
        job = [scoped_name(scope_in(op), name), op["library_call"], op["operator"] and name]
        what = "  ".join(filter(None, [*job, *_remarks(op)]))
        yield f"{process}{op['op']:>8} {op.get('launch', ''):>8} {op['stream']:>6}  {printable(what)}"


class _Brevity(NamedTuple):
    """What to leave out of one op. By default, nothing."""

    frames: int | None = None  # The most to show.
    clips_name: bool = False
    # Of an operand that the op changed, and of any other: 1 is its heading, and 2 adds its last contents.
    operand_lines: tuple[int, int] | None = None
    arguments: int | None = None


def op_lines(op: Json, screen: Screen, *, whole: bool) -> list[str]:
    if whole:
        return list(screen.wrapped(_op_lines(op, _Brevity(), screen.columns)))
    steps = [_Brevity(8), _Brevity(4, True), _Brevity(2, True)]
    steps += [_Brevity(frames, True, lines) for lines in ((2, 2), (2, 1)) for frames in (4, 1)]
    steps += [_Brevity(1, True, (1, 1), most) for most in range(screen.rows, 0, -1)]
    return screen.first_to_fit(_op_lines(op, brevity, screen.columns) for brevity in steps)


def _op_lines(op: Json, brevity: _Brevity, columns: int) -> Iterator[str]:
    launch = op["kind"] == "launch"
    title = f"launch {op['launch']} (op {op['op']})" if launch else f"op {op['op']}"
    scope, stack = scope_in(op), [Frame(**fields) for fields in op["stack"]]
    short = shorten(op["name"], 90)
    yield printable(f"{title}: {scoped_name(scope, short)}")
    name = "" if op["name"].endswith(short) and not scope.operator else op["name"]
    shown_name = (
        shorten(name, columns - MARGIN) if brevity.clips_name and len(name) > columns - MARGIN else name
    )
    place = f"stream {op['stream']}, device {op['device']}, thread {op['thread']}"
    rows = [
        ("where", source_text(stack, scope)),
        ("in", callers(scope, stack)),
        ("name", shown_name),
        ("call", f"{op.get('call', op['kind'])} on {place}, at {op['start_ns'] / 1e9:.6f} s"),
        ("shape", f"{_shape(op)}, {size_text(op['shared'])} shared" if launch else _movement(op)),
        ("kernel", _kernel(op) if launch else ""),
        ("defined", from_here(op["defined"])),
        ("code", code_text(Code(**op["code"] or {}))),
        ("graph", _graph(op["detail"])),
        ("ranges", op["marker"] or ""),
        ("status", _status(op)),
        *(("gaps", reason) for reason in op["gaps"]),
    ]
    arguments = list(_arguments(op, brevity))
    frames = brief_stack_lines(stack, brevity.frames) if brevity.frames else stack_lines(stack)
    left_out = {
        "the full name": shown_name != name,
        "more on the arguments": arguments != list(_arguments(op, _Brevity())),
        "the whole stack": frames != stack_lines(stack),
    }
    rest = ", ".join(part for part, is_left_out in left_out.items() if is_left_out)
    rows += [*arguments, *(("stack", line) for line in frames), ("more", rest and f"--all adds {rest}")]
    yield from labelled(rows)


def _arguments(op: Json, brevity: _Brevity) -> Rows:
    """Where not all fit, outputs are the last to go and scalars the first."""
    operands = sorted(_operands(op, brevity), key=lambda each: each[0] not in op.get("changed", ()))
    arguments = [*operands, *((scalar["path"], [scalar_text(scalar)]) for scalar in op["scalars"])]
    kept = {path for path, _ in arguments[: brevity.arguments]}
    order = {each["path"]: place for place, each in enumerate((*op["scalars"], *op["operands"]))}
    for path, lines in sorted(arguments, key=lambda each: (argument_order(each[0]), order[each[0]])):
        yield from ((path, line) for line in lines if path in kept)
    rest = sum(path not in kept for path, _ in arguments)
    yield "...", counted(rest, "other argument") * bool(rest)


def argument_order(path: str) -> int:
    """A sort key: arguments by number, and then everything else, such as symbols."""
    found = re.match(r"arg([0-9]{1,9})", path)
    return int(found[1]) if found else 1 << 30


def scalar_text(scalar: Json) -> str:
    name = f"{scalar['name']}{':' * (not scalar['dtype'])} " if scalar["name"] else ""
    if scalar["dtype"]:
        return f"{name}{clipped(scalar['dtype'], 60)} = {clipped(_value(scalar['value'], 17), 400)}"
    numbers = untyped_text(bytes.fromhex(scalar["value"][:256]), scalar["pointers_at"])
    return f"{name}{counted(scalar['bytes'], 'byte')}, read as {clipped(numbers, 72)}"


def _remarks(op: Json) -> Iterator[str]:
    if op["kind"] == "launch":
        yield _shape(op)
        if changed := op["changed"]:
            yield f"wrote {', '.join(changed[:4])}{', ...' * (len(changed) > 4)}"
    else:
        yield _movement(op)
    if op["outside_writes"]:
        yield f"[outside write to {', '.join(op['outside_writes'][:4])}]"
    yield from (
        f"[{text}]" for text in (_graph(op["detail"]), op["marker"], _status(op), *op["gaps"]) if text
    )


def _shape(op: Json) -> str:
    return f"grid {dimensions_text(op['grid'])}, block {dimensions_text(op['block'])}"


def _kernel(op: Json) -> str:
    code = f"; code object {op['code_hash'][:16]}" if op["code_hash"] else ""
    return f"occurrence {op['occurrence']:,}{code}"


def _movement(op: Json) -> str:
    memory, detail = op["memory"], op["detail"]
    places = " to ".join(memory[path] for path in ("src", "dst", "memory") if path in memory)
    extras = [f"{key} {detail[key]}" for key in ("value", "height", "event") if key in detail]
    size = size_text(detail["size"]) if isinstance(detail.get("size"), int) else ""
    return ", ".join(filter(None, [size, places, *extras]))


def _graph(detail: Json) -> str:
    return ", ".join(f"{key} {detail[key]}" for key in ("graph", "replay", "node") if key in detail)


def _status(op: Json) -> str:
    if op["status"] is None:
        return "never returned"
    return f"failed: {op['detail'].get('error', 'error')} ({op['status']})" if op["status"] else ""


def _operands(op: Json, brevity: _Brevity) -> Iterator[tuple[str, list[str]]]:
    """A GEMM's arguments may hold the same pointer many times. It is described once."""
    seen: dict[tuple[str, ...], str] = {}
    for operand in op["operands"]:
        path, lines = operand["path"], list(_operand(operand))
        first = seen.setdefault(tuple(lines), path) if operand["allocation"] is not None else path
        if first != path:
            yield from [] if brevity.operand_lines else [(path, [f"the same as {first}"])]
        elif brevity.operand_lines:
            yield path, _briefly(operand, lines)[: brevity.operand_lines[path not in op.get("changed", ())]]
        else:
            yield path, lines


def _briefly(operand: Json, lines: list[str]) -> list[str]:
    """The heading, with its use in place of its memory, and what the op left in it."""
    if "dtype" not in operand:
        return lines
    use = f"; {_use(operand).partition(' (')[0]}" + ", after an outside write" * operand["outside_write"]
    last = [line for line in lines if line.startswith(("  after ", "  unchanged "))]
    return [_array(operand) + use, *(line.partition("; ")[0] for line in last)]


def _array(operand: Json) -> str:
    name = f"{operand['name']} " if operand["name"] else ""
    source = "guessed" if operand["type_source"] == "guess" else f"from {operand['type_source']}"
    return f"{name}{clipped(operand['dtype'], 60)}{_extents(operand)} ({source})"


def _use(operand: Json) -> str:
    return use_text(operand["use"], operand["use_source"], operand["use_declared_by"])


def _extents(operand: Json) -> list[int]:
    return [operand["elements"]] if operand["shape"] is None else list(operand["shape"])


def _operand(operand: Json) -> Iterator[str]:
    place = f"{size_text(operand['bytes'])} of {operand['memory']} memory"
    if operand["allocation"] is not None:
        offset = f"+{operand['offset']}" if operand["offset"] else ""
        place += f", allocation {operand['allocation']}{offset}"
    if "dtype" not in operand:
        yield place
        return
    yield f"{_array(operand)}; {place}"
    yield f"  {'use':<9}  {_use(operand)}"
    if operand["shape"] and not (layout := Layout(operand["shape"], operand["strides"])).is_contiguous:
        gaps = "; the figures below include what lies in the gaps" * layout.has_gaps
        yield f"  {'strides':<9}  {list(layout.strides)}{gaps}"
    if operand["outside_write"]:
        yield "  changed by an outside write since the last op"
    if operand["spared"]:
        yield f"  {operand['spared']:<9}  {_SPARED[operand['spared']]}"
    moments = {moment: operand[moment] for moment in ("before", "after") if operand[moment]}
    if operand.get("elements_changed") == 0 and moments["before"] == moments["after"]:
        moments = {"unchanged": moments["before"]}
    for moment, content in moments.items():
        if content["sketch"]:
            yield f"  {moment:<9}  {_sketch(content['sketch'])}; digest {content['digest'][:16]}"
        elif not content["statistics"]:
            yield f"  {moment:<9}  digest {content['digest']}"
        for field in content["statistics"][:_LISTED_FIELDS]:
            yield f"  {moment:<9}  {_statistics(field, math.prod(_extents(operand)))}"
    if operand.get("elements_changed"):
        yield f"  {'changed':<9}  {counted(operand['elements_changed'], 'element')}"


def _statistics(field: Json, elements: int) -> str:
    parts = [f"{key} {_value(field[key])}" for key in ("min", "max", "mean") if field[key] is not None]
    special = {"nan": "NaN", "inf": "Inf", "zeros": "zero"}
    parts += [f"{field[key]:,} {word}" for key, word in special.items() if field[key]]
    first = ", ".join(map(_value, field["first"][:4])) + ", ..." * (max(elements, len(field["first"])) > 4)
    return f"{field['field'] and field['field'] + ': '}{', '.join(parts)}; [{first}]"


def _sketch(sketch: Json) -> str:
    sizes = {"largest": "largest magnitude", "rms": "RMS"}
    parts = [f"{word} {_value(sketch[key])}" for key, word in sizes.items() if sketch[key] is not None]
    parts += [f"{sketch[key]:,} {word}" for key, word in {"nan": "NaN", "inf": "Inf"}.items() if sketch[key]]
    return ", ".join(parts) or "empty"


def _value(value: Any, digits: int = 5) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_value(item, digits)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_value(item, digits) for item in value) + "]"
    return f"{value:.{digits}g}" if isinstance(value, float) and digits < 17 else str(value)
