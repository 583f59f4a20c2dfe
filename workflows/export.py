"""The three exports. Each returns lines that say what it wrote."""

import shlex
from pathlib import Path

from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.errors import HiptraceError
from hiptrace.model.ops import Gap, Op, OpKind
from hiptrace.model.paths import short_name, with_suffix
from hiptrace.model.selectors import LaunchRange
from hiptrace.report.export.arrays import Entry, entries_of, portable, write_npz
from hiptrace.report.export.timeline import ProcessOps, write_timeline
from hiptrace.report.files import check_export_path, replacing
from hiptrace.report.selection import OpFilter, numbered_processes
from hiptrace.report.wording.differences import numbered
from hiptrace.report.wording.layout import LabelledRow, clipped, counted, size_text, table
from hiptrace.store.output import Output
from hiptrace.store.reader import Run
from hiptrace.store.slices import write_slice


def export_arrays(run: Run, source: TypedProcess, op: Op, output: Path | None, *, force: bool) -> list[str]:
    output = output or Path(numbered(op).replace(" ", "") + ".npz")
    _check_is_not_read(run, output)
    check_export_path(output, ".npz", b"PK", force=force)
    entries = list(entries_of(source, op))
    kept = [entry for entry in entries if entry.content is not None]
    operands = [entry for entry in kept if entry.key.endswith(("_before", "_after"))]
    if not operands and (len(kept) < len(entries) or op.gaps or op.site.kind is not OpKind.LAUNCH):
        raise _no_values(run, op)
    with replacing(output) as partial:
        write_npz(op, entries, partial)
    return [f"wrote {output}", *table([_describe(entry) for entry in entries], indent="  ")]


def export_timeline(
    run: Run, process: int | None, launches: LaunchRange, output: Path, *, force: bool
) -> list[str]:
    _check_is_not_read(run, output)
    check_export_path(output, ".json", b'{"displayTimeUnit"', force=force)
    chosen = numbered_processes(run, process)
    processes = (ProcessOps(number, owner, OpFilter(launches).ops(owner)) for number, owner in chosen.items())
    with replacing(output) as partial, open(partial, "w", encoding="utf-8") as file:
        count = write_timeline(processes, file)
    return [f"wrote {output}: {counted(count, 'op')}; open it in Perfetto"]


def export_slice(
    run: Run, process: int | None, launches: LaunchRange, output: Path, *, force: bool
) -> list[str]:
    if output.suffix == ".npz":
        raise HiptraceError("an .npz file holds one launch", "give its number in place of --launches")
    output = with_suffix(output)
    _check_is_not_read(run, output)
    chosen = list(numbered_processes(run, process).values())
    first = max(launches.first, run.info.first_launch)
    last = min(filter(None, (launches.last, run.info.last_launch)), default=None)
    if (last is not None and last < first) or not any(owner.launch(first) for owner in chosen):
        raise HiptraceError(
            f"{run.path} has nothing of launches {launches}", "`hiptrace show` says what it has"
        )
    place = Output(output, "", force=force, rank=None)
    try:
        write_slice(run, chosen, LaunchRange(first, last), place.working)
    except BaseException:
        place.discard()
        raise
    place.replace()
    return [f"wrote {output} ({size_text(output.stat().st_size)})"]


def _check_is_not_read(run: Run, output: Path) -> None:
    if output.exists() and any(output.samefile(file.path) for file in run.files):
        raise HiptraceError(f"{output} is the run being read", "choose another name")


def _describe(entry: Entry) -> LabelledRow:
    if entry.content is None:
        return entry.key, "left out: its values were not captured"
    element = entry.element
    widened = ", widened to float32" * (portable(element.dtype) != element.dtype)
    shape = "".join(f"[{length}]" for length in entry.shape)
    name = f"{clipped(entry.name, 60)} " if entry.name else ""
    tensor = f", holding a tensor {list(entry.layout.shape)}" if entry.layout else ""
    return entry.key, f"{name}{clipped(element.name, 60)}{shape} (type: {entry.source}){widened}{tensor}"


def _no_values(run: Run, op: Op) -> HiptraceError:
    name, launch = short_name(run.path), op.window_launch
    if op.status or not op.site.kind.moves_data:
        return HiptraceError(
            f"op {op.number} of {name} moved no data", "pick a launch, copy or memset that ran"
        )
    cause = ", ".join(Gap(op.gaps).reasons) or f"it was recorded with --capture {run.info.capture}"
    return HiptraceError(
        f"{name} has no values for op {op.number}: {cause}",
        f"record them with `hiptrace record --launches {launch}:{launch} -- {shlex.join(run.info.command)}`",
    )
