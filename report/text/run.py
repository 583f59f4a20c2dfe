"""Runs as `show` and `ls` print them, made from the data of their --json."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from os.path import basename

from hiptrace.compare.facts.false_starts import FalseStart
from hiptrace.model.paths import short_name
from hiptrace.model.selectors import module_family
from hiptrace.report.json.values import Json
from hiptrace.report.text.screen import MARGIN, Screen
from hiptrace.report.wording.false_starts import false_start_rows
from hiptrace.report.wording.layout import CAPTURES, Rows, clipped, counted, labelled, size_text, table
from hiptrace.report.wording.names import short_names
from hiptrace.report.wording.printable import printable
from hiptrace.report.wording.steering import steering_text

_HEADINGS = ("RUN", "DATE", "LAUNCHES", "SIZE", "CAPTURE", "ENDED")
_LEAST_COMMAND, _PIPED_COMMAND = 16, 80  # Columns for a command beside its run.
_LEAST_PROBLEMS = 3  # Shown however little room there is.


def listing_lines(entries: Sequence[Json], screen: Screen) -> Iterator[str]:
    """On a narrow terminal the endings are cut short, and if need be each command goes below its run."""
    for is_terse in (False, True):
        rows = [_HEADINGS, *(_listed(entry, is_terse) for entry in entries)]
        heading, *lines = facts = list(table(rows, right=(2, 3)))
        width = max(map(len, facts)) + 2
        room = screen.columns - width if screen.wraps else _PIPED_COMMAND
        if is_beside := room >= _LEAST_COMMAND:
            break
    yield f"{heading:<{width}}COMMAND" if is_beside else heading
    for line, entry in zip(lines, entries, strict=True):
        text = entry.get("error") or _command(entry["command"], room if is_beside else screen.columns - 4)
        yield from [f"{line:<{width}}{printable(text)}"] if is_beside else [line, f"    {printable(text)}"]


def _listed(entry: Json, is_terse: bool) -> Sequence[str]:
    name = short_name(entry["path"])
    if "error" in entry:
        return name, "", "", "", "", "unreadable"
    ending = entry["ending"] + ", incomplete" * (not entry["complete"] and "cut off" not in entry["ending"])
    if is_terse:
        ending = "cut off" if "cut off" in ending else ending.replace("exited with status", "exit")
    return (
        name,
        _date(entry)[:16],
        f"{entry['launches']:,}",
        size_text(entry["bytes"]),
        entry["capture"],
        ending,
    )


def _command(words: Sequence[str], width: int) -> str:
    """Folders are the first thing to go."""
    if len(shlex.join(words)) > width:
        words = [basename(word) or word if word.startswith("/") else word for word in words]
    return clipped(shlex.join(words), width)


def summary_lines(run: Json, screen: Screen, *, whole: bool) -> list[str]:
    if whole:
        return list(screen.wrapped(_Summary(run, screen).lines()))
    return screen.first_to_fit(_Summary(run, screen, most).lines() for most in range(screen.rows, 0, -1))


class _Summary:
    """With no more than `most` entries of each list, if that is given."""

    def __init__(self, run: Json, screen: Screen, most: int | None = None) -> None:
        self._run, self._most = run, most
        self._width = screen.columns - MARGIN
        self._is_cut = False

    def lines(self) -> Iterator[str]:
        run = self._run
        name = short_name(run["path"])
        command = _command(run["command"], self._width) if self._most else shlex.join(run["command"])
        self._is_cut = command != shlex.join(run["command"])
        yield printable(f"{name}: {command}")
        yield from labelled(self._facts())
        yield from self._table("MODULE", _module_families(run["modules"]))
        for heading, key in (("OPERATOR", "operators"), ("LIBRARY CALL", "library_calls")):
            yield from self._table(heading, [(each["name"], each["launches"]) for each in run[key]])
        kernels = run["kernels"]
        names = short_names((kernel["name"] for kernel in kernels[: self._most]), min(self._width, 90))
        yield from self._table(
            "KERNEL", [(names.get(each["name"], ""), each["launches"]) for each in kernels]
        )
        show = f"hiptrace show {shlex.quote(name)}"
        rows = [
            ("in full", f"{show} --all" * self._is_cut),
            ("next", f"{show} --ops" * bool(run["processes"])),
        ]
        yield from self._gap()
        yield from labelled(rows)

    def _facts(self) -> Rows:
        run = self._run
        others = ", ".join(
            f"{count:,} {kind}" for kind, count in run["op_counts"].items() if kind != "launch"
        )
        false_starts = [FalseStart(**fields) for fields in run["no_kernel_ran"]]
        for found in false_starts[:1]:
            yield "FAILED", found.summary
            yield from false_start_rows(found)
        yield from self._rows("also", [str(each) for each in false_starts[1:]])
        yield "recorded", f"{_date(run)}{', by attaching' * run['attached']}; {size_text(run['bytes'])}"
        yield "against", steering_text(**run["against"]) if run["against"] else ""
        yield "ended", run["ending"]
        yield "ops", counted(run["launches"], "launch", "launches") + (others and f"; {others}")
        yield "covered", _coverage(run)
        yield from self._rows("missing", run["problems"], _LEAST_PROBLEMS)
        yield from self._rows("gaps", [f"{counted(n, 'op')}: {reason}" for reason, n in run["gaps"].items()])
        yield (
            "failed",
            f"{counted(run['failed_calls'], 'call')}; `hiptrace check` tells which matter"
            * bool(run["failed_calls"] and not false_starts),
        )
        yield "outside", _outside_writes(run["outside_writes"])
        yield from self._rows("note", run["notes"])
        yield from self._processes(run["processes"])

    def _processes(self, processes: Sequence[Json]) -> Rows:
        if len(processes) == 1:
            yield "runtime", _runtime(processes[0])
            variables = [f"{name}={value}" for name, value in processes[0]["environment"].items()]
            yield from self._rows("env", [self._clipped(each) for each in variables])
        elif self._most and len(processes) > self._most:
            self._is_cut = True
            runtimes = set(map(_runtime, processes))
            shared = runtimes.pop() if len(runtimes) == 1 else ""
            yield "runtime", shared
            yield from self._rows("processes", _groups(processes, with_runtime=not shared), 2)
        else:
            for each in processes:
                rank = "" if each["rank"] is None else f"rank {each['rank']}, "
                yield (
                    f"process {each['process']}",
                    f"{rank}pid {each['pid']}{_on_host([each])}, {_course(each)}; {_runtime(each)}",
                )

    def _rows(self, label: str, texts: Sequence[str], least: int = 1) -> Rows:
        """A row takes more reading than a line of a table, so half as many are shown."""
        shown = list(texts[: self._most and max(self._most // 2, least)])
        if len(shown) < len(texts):
            self._is_cut = True
            shown[-1] += f" (and {len(texts) - len(shown):,} more)"
        return ((label, text) for text in shown)

    def _table(self, heading: str, counts: Sequence[tuple[str, int]]) -> Iterator[str]:
        is_long = len(counts) > (self._most or len(counts))
        shown = sorted(counts, key=lambda each: -each[1])[: self._most] if is_long else counts
        rows = [(f"{launches:,}", self._clipped(name)) for name, launches in shown]
        if is_long:
            self._is_cut = True
            heading += f" (top {len(rows)} of {len(counts):,})"
        if rows:
            yield from self._gap()
            yield from table([("LAUNCHES", heading), *rows], right=(0,), indent="  ")

    def _gap(self) -> list[str]:
        return [] if self._most and self._most <= 3 else [""]

    def _clipped(self, text: str) -> str:
        if self._most and len(text) > self._width:
            self._is_cut = True
            return clipped(text, self._width)
        return text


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


def _runtime(process: Json) -> str:
    devices = dict.fromkeys(
        f"{device['name']} ({device['architecture']}, wave {device['wave_size']})"
        for device in process["devices"]
    )
    runtime = f"{process['platform'].upper()} {process['runtime_version']}".strip()
    return f"{runtime} on {', '.join(devices)}" if devices else runtime


def _course(process: Json) -> str:
    return f"{counted(process['launches'], 'launch', 'launches')}, {process['ending']}"


def _groups(processes: Sequence[Json], *, with_runtime: bool) -> list[str]:
    """Processes that went alike share a line. After the largest group come the smallest, which stand out."""
    groups = defaultdict(list)
    for process in processes:
        groups[_course(process) + f"; {_runtime(process)}" * with_runtime].append(process)
    *odd, usual = sorted(groups.items(), key=lambda group: len(group[1]))
    return [
        f"{_ranges([each['process'] for each in members])}{_on_host(members)}: {text}"
        for text, members in (usual, *odd)
    ]


def _on_host(processes: Sequence[Json]) -> str:
    hosts = {process["host"] for process in processes} - {""}
    return f" on {hosts.pop()}" if len(hosts) == 1 else f" on {len(hosts):,} hosts" * bool(hosts)


def _ranges(numbers: Sequence[int]) -> str:
    """`0-16, 18-63`."""
    spans = [[n for _, n in span] for _, span in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return clipped(", ".join(f"{span[0]}" + f"-{span[-1]}" * (len(span) > 1) for span in spans), 40)
