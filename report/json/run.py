"""What a run holds, as `show --json` and `ls --json` give it."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from hiptrace.compare.facts.false_starts import false_starts
from hiptrace.compare.facts.library_calls import library_call
from hiptrace.compare.facts.spared import Spared
from hiptrace.model.errors import HiptraceError
from hiptrace.model.ops import OpKind
from hiptrace.model.paths import SUFFIX, rank_files
from hiptrace.model.selectors import LaunchRange
from hiptrace.report.json.values import Json
from hiptrace.store.queries.allocations import count_outside_writes
from hiptrace.store.queries.ops import count_failed_calls
from hiptrace.store.reader import Process, Run, verify


def list_runs(folder: Path) -> list[Json]:
    """A run that cannot be read is listed with its `error`."""
    try:
        paths = [folder] if folder.is_file() else sorted(filter(_may_be_run, folder.iterdir()))
    except OSError as error:
        raise HiptraceError(f"cannot list {folder}: {error.strerror}", "check the path") from None
    if paths and folder.is_dir() and all(re.fullmatch(rf"rank[0-9]+{SUFFIX}", path.name) for path in paths):
        paths = [folder]  # The folder is itself one run. Listed alone, each rank would look incomplete.
    entries = []
    for path in paths:
        try:
            with Run(path) as run:
                entries.append((run.info.started, listing(run)))
        except HiptraceError as error:
            entries.append((0, {"path": str(path), "error": str(error)}))
    return [entry for _, entry in sorted(entries, key=lambda dated: dated[0])]


def _may_be_run(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.name.endswith(SUFFIX) or bool(rank_files(path))
    return False


def listing(run: Run) -> Json:
    """The facts that need no pass over the ops."""
    info = run.info
    endings = [file.info.ending for file in run.files]
    return {
        "path": str(run.path),
        "command": info.command,
        "started": _date(info.started),
        "capture": info.capture.value,
        "launches": sum(map(_stored_launches, run.processes)),
        "bytes": sum(file.path.stat().st_size for file in run.files),
        "ending": str(max(endings, key=lambda ending: (not ending.whole, bool(ending.code)))),
        "complete": run.complete,
    }


def summary(run: Run, chosen: dict[int, Process]) -> Json:
    verify(run)  # It is about to say whether the run is complete.
    info, processes = run.info, chosen.values()
    kinds: Counter[str] = Counter()
    kernels: Counter[str] = Counter()
    gaps: Counter[str] = Counter()
    jobs: dict[str, Counter[str | None]] = {
        key: Counter() for key in ("modules", "operators", "library_calls")
    }
    for process in processes:
        for site, count in process.site_counts():
            kinds[site.kind.value] += count
            if site.kind is OpKind.LAUNCH:
                kernels[site.kernel.name if site.kernel else site.call] += count
                jobs["modules"][site.scope.module] += count
                jobs["operators"][site.scope.operator] += count
                jobs["library_calls"][library_call(process.stack(site.stack))] += count
        for site, flags, count in process.gaps:
            for reason in flags.reasons:
                gaps[f"{site.call}: {reason}" if site.kind is OpKind.CALL else reason] += count
    window = LaunchRange(info.first_launch, info.last_launch)
    return {
        "schema": 1,
        **listing(run),
        "launches": kernels.total(),
        "attached": info.attached,
        "selection": {
            "launches": None if window == LaunchRange() else str(window),
            "kernels": info.kernel_patterns,
            "modules": info.module_patterns,
        },
        "fill": info.fill,
        "against": info.steering and {"run": info.steering.run, "repair": info.steering.repair},
        "problems": run.problems,
        "gaps": dict(gaps),
        "notes": run.notes + list(dict.fromkeys(note for process in processes for note in _notes(process))),
        "waited": any(process.info.waited or process.info.waited_for_pool for process in processes),
        "outside_writes": sum(map(count_outside_writes, processes)),
        "no_kernel_ran": [each._asdict() for each in false_starts(run) if any(map(each.includes, chosen))],
        "failed_calls": sum(map(count_failed_calls, processes)),
        "op_counts": {kind.value: kinds[kind] for kind in OpKind if kinds[kind]},
        "kernels": _launches_by_name(kernels.most_common()),
        "modules": _launches_by_name(jobs["modules"].items()),  # In the order in which they first ran.
        "operators": _launches_by_name(jobs["operators"].most_common()),
        "library_calls": _launches_by_name(jobs["library_calls"].most_common()),
        "processes": [_process(number, process) for number, process in chosen.items()],
    }


def _notes(process: Process) -> Iterator[str]:
    yield from process.info.notes
    spared = Spared(process)
    if stray := next((each for each in spared.changes if each.expected), None):
        first, last = spared.launches_of(stray)
        change = f"allocation {stray.allocation} changed in launches {first}:{last}"
        yield f"{change}, by a write that no digest shows"


def _launches_by_name(counts: Iterable[tuple[str | None, int]]) -> list[Json]:
    return [{"name": name, "launches": count} for name, count in counts if name is not None]


def _process(number: int, process: Process) -> Json:
    info = process.info
    return {
        "process": number,
        "pid": info.pid,
        "rank": info.rank,
        "host": info.host,
        "command": info.command,
        "platform": info.platform,
        "runtime_version": info.runtime_version,
        "devices": [device._asdict() for device in info.devices],
        "environment": info.environment,
        "launches": _stored_launches(process),
        "ending": str(info.ending),
    }


def _stored_launches(process: Process) -> int:
    """How many launches the file holds. A slice keeps their numbers, so it may hold fewer than the last."""
    first = next(process.ops(), None)
    return process.launches - first.window_launch + 1 if first else 0


def _date(unix_time: float) -> str | None:
    with contextlib.suppress(ValueError, OverflowError, OSError, TypeError):
        return datetime.fromtimestamp(unix_time).astimezone().isoformat(timespec="seconds")
    return None
