"""`export --reproducer`. It runs nothing, so it needs no GPU."""

import os
import secrets
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hiptrace.compare.rules import Rules
from hiptrace.model.errors import HiptraceError
from hiptrace.report.export.reproducer import OWN_FILE, write_reproducer
from hiptrace.report.selection import FoundOp
from hiptrace.report.text.verdict import verdict_lines
from hiptrace.report.wording.layout import size_text, table
from hiptrace.report.wording.setups import setup_rows
from hiptrace.store.reader import Run, verify
from hiptrace.workflows.replay.code import recorded_code
from hiptrace.workflows.replay.partners import diff_about, partner_in, stage_with_inputs
from hiptrace.workflows.replay.sources import Source
from hiptrace.workflows.replay.staging import check_compares_something, stage


def export_reproducer(
    run: Run,
    found: FoundOp,
    other: Run | None,
    rules: Rules,
    folder: Path,
    *,
    force: bool,
) -> list[str]:
    """Returns lines that say what it wrote."""
    if not found.op.site.kernel:
        raise HiptraceError(f"op {found.op.number} is no launch", "a reproducer needs a launch's number")
    _check_folder(folder, force=force)
    verify(run)
    source = Source(found.process, found.op)
    code = recorded_code(source)
    if other:
        diff = diff_about(other, run, found, rules)
        inputs, step = partner_in(other, found, diff)
        launch = stage_with_inputs(source, inputs, step.operands, rules)
        account = [
            f"The kernel, its grid and its scalars are those of {source} (B).",
            f"The inputs and the expected output are those of {inputs} (A).",
            "",
            *verdict_lines(diff, with_commands=False),
        ]
    else:
        launch = stage(source, rules)
        account = [f"The kernel, its inputs and the expected output are all those of {source}."]
    check_compares_something(launch)
    unpaired = (part.path for part in launch.parts if part.unpaired)
    doubts = [
        *launch.doubts,
        *(f"A lacks {path}, so it holds B's data and is not compared" for path in unpaired),
    ]
    account += [f"Caution: {doubt}" for doubt in doubts]
    runs = [other, run] if other else [run]
    heading = [("", "A", "B")] if other else []
    setups = table([*heading, *((label, *values) for label, values in setup_rows(runs))])
    with _filling(folder) as partial:
        write_reproducer(partial, launch, code.content, account, list(setups))
        size = sum(path.stat().st_size for path in partial.iterdir())
    return [
        f"wrote {folder} ({size_text(size)}); next: make -C {shlex.quote(str(folder))} run",
        *(f"warning: {doubt}" for doubt in doubts),
    ]


def _check_folder(folder: Path, *, force: bool) -> None:
    if not os.path.lexists(folder):
        if not folder.parent.is_dir():
            raise HiptraceError(f"cannot write {folder}: its folder does not exist", "choose another place")
    elif not folder.is_dir():
        raise HiptraceError(f"{folder} exists and is no folder", "choose another name")
    elif any(folder.iterdir()):
        if not ((folder / "reproducer.h").is_file() and (folder / "gpu.c").is_file()):
            raise HiptraceError(f"{folder} is not empty, and is no reproducer", "name a new or empty folder")
        if not force:
            raise HiptraceError(f"{folder} exists", "choose another name, or pass --force to replace it")


@contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """Gives a folder to write in. If all goes well, its files replace only those of an earlier reproducer."""
    partial = (folder if folder.is_dir() else folder.parent) / f".hiptrace-{secrets.token_hex(6)}.partial"
    try:
        partial.mkdir()
        yield partial
        folder.mkdir(exist_ok=True)
        for path in [path for path in folder.iterdir() if OWN_FILE.fullmatch(path.name)]:
            path.unlink()
        for path in list(partial.iterdir()):
            path.rename(folder / path.name)
    except OSError as error:
        raise HiptraceError(
            f"cannot write {folder}: {error.strerror}", "check the folder's permissions and free space"
        ) from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
