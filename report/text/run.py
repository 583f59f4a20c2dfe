"""Runs as `show` and `ls` print them, made from the data of their --json."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hiptrace.model.paths import short_name
from hiptrace.model.selectors import module_family
from hiptrace.report.json.values import Json
from hiptrace.report.wording.layout import CAPTURES, Rows, clipped, counted, labelled, size_text, table
from hiptrace.report.wording.names import short_names
from hiptrace.report.wording.printable import printable
from hiptrace.report.wording.steering import steering_text

_LISTED_PROCESSES = 16


def listing_lines(entries: Sequence[Json]) -> Iterator[str]:
    rows: list[Sequence[object]] = [("RUN", "DATE", "LAUNCHES", "SIZE", "CAPTURE", "ENDED", "COMMAND")]
    for entry in entries:
        name = short_name(entry["path"])
        if "error" in entry:
            rows.append((name, "", "", "", "", "unreadable", entry["error"]))
            continue
        ending = entry["ending"]
        if not entry["complete"] and "cut off" not in ending:
            ending += ", incomplete"
        facts = (_date(entry)[:16], f"{entry['launches']:,}", size_text(entry["bytes"]), entry["capture"])
        rows.append((name, *facts, ending, clipped(shlex.join(entry["command"]), 80)))
    return table(rows, right=(2, 3))


def summary_lines(run: Json) -> Iterator[str]:
    name, processes = short_name(run["path"]), run["processes"]
    yield printable(f"{name}: {clipped(shlex.join(run['command']), 400)}")
    others = ", ".join(f"{count:,} {kind}" for kind, count in run["op_counts"].items() if kind != "launch")
    yield from labelled(
        [
            ("recorded", f"{_date(run)}{', by attaching' * run['attached']}; {size_text(run['bytes'])}"),
            ("against", steering_text(**run["against"]) if run["against"] else ""),
            ("ended", run["ending"]),
            ("ops", counted(run["launches"], "launch", "launches") + (others and f"; {others}")),
            ("covered", _coverage(run)),
            *(("missing", problem) for problem in run["problems"]),
            *(("gaps", f"{counted(count, 'op')}: {reason}") for reason, count in run["gaps"].items()),
            ("failed", counted(run["failed_calls"], "call") * bool(run["failed_calls"])),
            ("outside", _outside_writes(run["outside_writes"])),
            *(("note", note) for note in run["notes"]),
            *(row for process in processes[:_LISTED_PROCESSES] for row in _process(process, len(processes))),
            ("...", f"{len(processes):,} processes in all" * (len(processes) > _LISTED_PROCESSES)),
        ]
    )
    yield from _launch_table("MODULE", _module_families(run["modules"]))
    for heading, key in (("OPERATOR", "operators"), ("LIBRARY CALL", "library_calls")):
        yield from _launch_table(
            heading, [(clipped(each["name"], 90), each["launches"]) for each in run[key]]
        )
    names = short_names((kernel["name"] for kernel in run["kernels"]), 90)
    yield from _launch_table("KERNEL", [(names[each["name"]], each["launches"]) for each in run["kernels"]])
    if processes:
        yield ""
        yield printable(f"  next  hiptrace show {shlex.quote(name)} --ops")


def _launch_table(heading: str, counts: Sequence[tuple[str, int]]) -> Iterator[str]:
    if counts:
        yield ""
        rows = [(f"{launches:,}", name) for name, launches in counts]
        yield from table([("LAUNCHES", heading), *rows], right=(0,), indent="  ")


def _module_families(modules: Sequence[Json]) -> list[tuple[str, int]]:
    """Modules that differ only in their numbers share a line, as in `model.layers.*.mlp`."""
    families = defaultdict(list)
    for module in modules:
        families[module_family(module["name"])].append(module)
    return [
        (glob if len(members) > 1 else members[0]["name"], sum(each["launches"] for each in members))
        for glob, members in families.items()
    ]


def _date(run: Json) -> str:
    return str(run["started"] or "unknown")[:19].replace("T", " ")


def _coverage(run: Json) -> str:
    selection = run["selection"]
    parts = [
        CAPTURES[run["capture"]],
        selection["launches"] and f"launches {selection['launches']}",
        selection["kernels"] and f"kernels {', '.join(selection['kernels'])}",
        selection["modules"] and f"modules {', '.join(selection['modules'])}",
        run["fill"] and f"fresh memory filled with {run['fill']}",
        "incomplete" if not run["complete"] else "with gaps" if run["gaps"] else "complete",
    ]
    waited = "tracing made the program wait" if run["waited"] else "tracing did not wait"
    return f"{', '.join(filter(None, parts))}; {waited}"


def _outside_writes(count: int) -> str:
    return f"{counted(count, 'write')} between ops, as by the host to mapped memory" if count else ""


def _process(process: Json, count: int) -> Rows:
    devices = dict.fromkeys(
        f"{device['name']} ({device['architecture']}, wave {device['wave_size']})"
        for device in process["devices"]
    )
    runtime = f"{process['platform'].upper()} {process['runtime_version']}".strip()
    runtime += f" on {', '.join(devices)}" if devices else ""
    if count == 1:
        yield "runtime", runtime
        yield from (
            ("env", clipped(f"{name}={value}", 100)) for name, value in process["environment"].items()
        )
    else:
        rank = "" if process["rank"] is None else f"rank {process['rank']}, "
        launches = counted(process["launches"], "launch", "launches")
        facts = f"{rank}pid {process['pid']}, {launches}, {process['ending']}; {runtime}"
        yield f"process {process['process']}", facts
