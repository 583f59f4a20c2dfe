"""The command, runtime, GPU and environment of runs, side by side."""

import shlex
from collections.abc import Sequence

from hiptrace.report.wording.layout import clipped
from hiptrace.store.reader import Run


def setup_rows(runs: Sequence[Run]) -> list[tuple[str, list[str]]]:
    """Each label, with its value in each run."""
    facts = [_setup(run) for run in runs]
    rows = [(label, [each.get(label, "not set") for each in facts]) for label in {**facts[0], **facts[-1]}]
    # Environment variables that agree would only bury those that differ.
    return [row for row in rows if not row[0].startswith("$") or len(set(row[1])) == len(runs)]


def _setup(run: Run) -> dict[str, str]:
    infos = [process.info for process in run.processes]
    lists = {
        "command": [shlex.join(run.info.command)],
        "ended": [str(file.info.ending) for file in run.files],
        "capture": [file.info.capture.value for file in run.files],
        "launches": [f"{run.launches:,}" + f" in {len(infos)} processes" * (len(infos) > 1)],
        "runtime": [f"{info.platform.upper()} {info.runtime_version}" for info in infos],
        "device": [
            f"{d.name} ({d.architecture}, wave {d.wave_size})" for info in infos for d in info.devices
        ],
    }
    for info in infos:
        for name, value in info.environment.items():
            lists.setdefault(f"${name}", []).append(value)
    return {label: clipped(", ".join(dict.fromkeys(values)), 300) for label, values in lists.items()}
