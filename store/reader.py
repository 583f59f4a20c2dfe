"""Reads a run: one file, or a folder with one file for each rank."""

import json
from bisect import bisect_left
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import sqlalchemy as sql

from hiptrace.model.errors import HiptraceError
from hiptrace.model.kernels import Kernel
from hiptrace.model.ops import Allocation, Frame, Gap, MemoryKind, Op, Operand, OpKind, Site, Sweep
from hiptrace.model.paths import PathLike, is_run, rank_files, rank_of_file, stand_ins, with_suffix
from hiptrace.model.rows import Row, parse_kernel, parse_process, parse_scope, parse_site, parse_view
from hiptrace.model.runs import HOST_DIGESTS, Capture, Ending, EndKind, ProcessInfo
from hiptrace.model.scopes import Scope
from hiptrace.model.tensors import View
from hiptrace.store import schema
from hiptrace.store.file import EmptyRunError, RunFile
from hiptrace.store.jobs import are_taken_on_trust, in_latest_job
from hiptrace.store.schema import operands, ops
from hiptrace.store.statements import FIRST, LAST, PROCESS, compiled, given
from hiptrace.store.validation import check_numbering, well_typed

_PAGE_OPS, _RECENT_OPS = 1024, 256
_VERIFYING_THREADS = 8
# What code raises when a row holds something that no recorder writes.
_TRIPPED = (ArithmeticError, AssertionError, AttributeError, LookupError, MemoryError, TypeError, ValueError)

_OPS_FROM = sql.select(ops).where(ops.c.process == PROCESS, ops.c.number >= FIRST).order_by(ops.c.number)
_LAUNCHES_BY = compiled(_OPS_FROM.with_only_columns(ops.c.launch).limit(1))
_OPS = compiled(_OPS_FROM.where(ops.c.number <= LAST).limit(_PAGE_OPS))
_OPERANDS = compiled(
    sql.select(operands)
    .where(operands.c.process == PROCESS, operands.c.op.between(FIRST, LAST))
    .order_by(operands.c.op, operands.c.position)
)


class GapCount(NamedTuple):
    site: Site
    gaps: Gap
    ops: int


@cache
def row_by_id(table: sql.Table) -> str:
    return compiled(sql.select(table).where(table.c.process == PROCESS, table.c.id == given("id")))


class Process:
    """The ops of one process. `file` holds the bytes that their digests name."""

    def __init__(self, file: RunFile, process_id: int, info: ProcessInfo) -> None:
        self.file, self.id, self.info = file, process_id, info
        self.site = lru_cache(maxsize=65536)(self._site)
        self.allocation = lru_cache(maxsize=65536)(self._allocation)
        # Each operand of an op asks about the same few other ops, and an optimiser's launch has hundreds.
        self.op = lru_cache(maxsize=_RECENT_OPS)(self._read_op)
        self._frame = lru_cache(maxsize=65536)(self._read_frame)
        self._stack = lru_cache(maxsize=4096)(self._read_stack)
        self._scope = lru_cache(maxsize=65536)(self._read_scope)
        self._view = lru_cache(maxsize=65536)(self._read_view)
        self._own = ops.c.process == process_id
        last = sql.select(ops.c.number, ops.c.launch).where(self._own).order_by(ops.c.number.desc()).limit(1)
        self.last_op: int
        self.launches: int
        self.last_op, self.launches = (file.select(last) or [(0, 0)])[0]
        lowest = file.select(sql.select(sql.func.min(ops.c.number)).where(self._own))[0][0]
        self.first_op: int = lowest or 1  # More than 1 in a slice.
        with file.checked():
            check_numbering(lowest or 0, self.last_op, file.size)

    @property
    def ending(self) -> Ending:
        """Its own, or its file's if it could not tell that."""
        return self.file.info.ending if self.info.ending.kind is EndKind.OPEN else self.info.ending

    @cached_property
    def kernels(self) -> dict[int, Kernel]:
        rows = self.file.select(sql.select(schema.kernels).where(schema.kernels.c.process == self.id))
        with self.file.checked():
            return {row[1]: well_typed(parse_kernel(row)) for row in rows}

    @cached_property
    def gaps(self) -> list[GapCount]:
        """The ops that hold less than everything, counted by site."""
        query = sql.select(ops.c.site, ops.c.gaps, sql.func.count()).where(self._own, schema.HAS_GAPS)
        rows = self.file.select(query.group_by(ops.c.site, ops.c.gaps))
        with self.file.checked():
            return [GapCount(self.site(site), Gap(gaps), count) for site, gaps, count in rows]

    @cached_property
    def sweeps(self) -> list[Sweep]:
        query = sql.select(schema.sweeps).where(schema.sweeps.c.process == self.id)
        rows = self.file.select(query.order_by(schema.sweeps.c.number))
        with self.file.checked():
            return [well_typed(Sweep(*row[2:])) for row in rows]

    @property
    def digests_on_host(self) -> bool:
        """Whether the agent did without the digest kernel, and so waited for each op."""
        return any(note.startswith(HOST_DIGESTS) for note in self.info.notes)

    @property
    def digests_from(self) -> int | None:
        """The first op that has digests in place of values: by the user's choice, or past --max-size."""
        if self.file.info.capture is Capture.DIGESTS:
            return 1
        limited_at = self.info.limited_at
        return limited_at if limited_at and limited_at <= self.last_op else None  # A slice may end before it.

    @cached_property
    def queued_from(self) -> int | None:
        """The first op whose digests may have been made without waiting for it."""
        return None if self.digests_on_host else self.digests_from

    def was_queued(self, op: Op) -> bool:
        return self.queued_from is not None and op.number >= self.queued_from

    def site_counts(self) -> Iterator[tuple[Site, int]]:
        query = sql.select(ops.c.site, sql.func.count()).where(self._own).group_by(ops.c.site)
        return ((self.site(site), count) for site, count in self.file.select(query))

    def ops(self, first: int = 1, last: int | None = None) -> Iterator[Op]:
        """The ops numbered `first` to `last`, in order. A cut-off run may lack some numbers."""
        last = self.last_op if last is None else min(last, self.last_op)
        while first <= last and (page := self._page(first, last)):
            yield from page
            first = page[-1].number + 1

    def _read_op(self, number: int) -> Op | None:
        return next(self.ops(number, number), None)

    def op_of_launch(self, launch: int) -> int:
        """The number of that launch's op; past the last launch, one more than the last op."""
        return 1 + bisect_left(range(1, self.last_op + 1), launch, key=self.launches_by)

    def launches_by(self, number: int) -> int:
        """How many launches ran up to and including this op, or the next stored op if a slice omits it."""
        return int(self.file.fetch(_LAUNCHES_BY, {"process": self.id, "first": number})[0][0])

    def launch(self, launch: int) -> Op | None:
        number = self.op_of_launch(launch)
        op = self.op(number)
        return op if op and op.launch == launch and op.site.kind is OpKind.LAUNCH else None

    def stack(self, stack_id: int | None) -> list[Frame]:
        """Innermost first: the native frames, then any Python frames."""
        return [] if stack_id is None else list(self._stack(stack_id))

    def _read_stack(self, stack_id: int) -> tuple[Frame, ...]:
        with self.file.checked():
            return tuple(map(self._frame, json.loads(self._row(schema.stacks, stack_id)[2])))

    def _read_frame(self, frame_id: int) -> Frame:
        return well_typed(Frame(*self._row(schema.frames, frame_id)[2:]))

    def _row(self, table: sql.Table, row_id: int) -> Row:
        rows = self.file.fetch(row_by_id(table), {"process": self.id, "id": row_id})
        with self.file.checked():
            if not rows:
                raise ValueError(f"row {row_id} of {table.name} is missing")
        return rows[0]

    def _site(self, site_id: int) -> Site:
        row = self._row(schema.sites, site_id)
        with self.file.checked():
            return parse_site(row, lambda kernel_id: self.kernels[kernel_id], self._scope)

    def _read_scope(self, scope_id: int) -> Scope:
        return well_typed(parse_scope(*self._row(schema.scopes, scope_id)[2:]))

    def _read_view(self, view_id: int) -> View:
        return well_typed(parse_view(*self._row(schema.views, view_id)[2:]))

    def _allocation(self, allocation_id: int) -> Allocation:
        _, _, address, size, kind, device, name, born, scratch = self._row(schema.allocations, allocation_id)
        with self.file.checked():
            return Allocation(
                allocation_id, address, size, MemoryKind(kind), device, name, born, bool(scratch)
            )

    def _page(self, first: int, last: int) -> list[Op]:
        rows = self.file.fetch(_OPS, {"process": self.id, "first": first, "last": last})
        if not rows:
            return []
        operand_rows = self.file.fetch(_OPERANDS, {"process": self.id, "first": first, "last": rows[-1][1]})
        with self.file.checked():
            page = {row[1]: Op._make((row[1], self.site(row[2]), *row[3:], [])) for row in rows}
            for row in operand_rows:
                if row[1] not in page:
                    raise ValueError(f"op {row[1]} is missing")
                fields = row[2:] if row[-1] is None else (*row[2:-1], self._view(row[-1]))
                page[row[1]].operands.append(Operand._make(fields))
        return list(page.values())


class Run:
    """`name` is a file, a folder of files, or either without its suffix."""

    def __init__(self, name: PathLike) -> None:
        self.path = locate(name)
        self.files: list[RunFile] = []
        self.leftovers: list[str] = []  # The names of files that earlier jobs left. They are never read.
        found, self._lost_ranks = _open_files(self.path)
        for file, belongs in zip(found, in_latest_job([file.info for file in found]), strict=True):
            if belongs:
                self.files.append(file)
            else:
                self.leftovers.append(file.path.name)
                file.close()
                if any(stand_ins(file.path)):  # The rank ran again, and ended before it replaced this file.
                    self._lost_ranks.add(rank_of_file(file.path))
        self.info = self.files[0].info
        self.processes: list[Process] = []
        for file in self.files:
            with file.checked():
                rows = file.select(sql.select(schema.processes).order_by(schema.processes.c.id))
                self.processes += [
                    Process(file, number, well_typed(parse_process(info))) for number, info in rows
                ]
        self.processes.sort(key=lambda process: (process.info.rank is None, process.info.rank or 0))

    @property
    def launches(self) -> int:
        return sum(process.launches for process in self.processes)

    @property
    def numbered(self) -> dict[int, Process]:
        """As --process names them: by rank where each has its own, or else by place from 0."""
        by_rank = {each.info.rank: each for each in self.processes if each.info.rank is not None}
        return by_rank if len(by_rank) == len(self.processes) else dict(enumerate(self.processes))

    @property
    def problems(self) -> list[str]:
        """Why the run as a whole is incomplete. Gaps in single ops are in `Process.gaps`."""
        found = [problem for file in self.files for problem in (*file.info.problems, *file.doubts)]
        endings = [str(file.info.ending) for file in self.files if not file.info.ending.whole]
        for process in self.processes:
            if not process.info.ending.whole and str(process.info.ending) not in endings:
                rank = process.info.rank
                who = f"process {process.info.pid}" if rank is None else f"rank {rank}"
                found.append(f"{who} was {process.info.ending}")
        # A run that was cut off says so already, and format 1 had no seal.
        if not endings and any(file.format > 1 and not file.sealed for file in self.files):
            found.append("it was never sealed, so rows may be missing")
        if absent := [str(rank) for rank in self._absent_ranks()]:
            found.append(f"no recording of rank {_listed(absent)}")
        return list(dict.fromkeys([*(f"the run was {ending}" for ending in endings), *found]))

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.leftovers:
            left = f"{_listed(self.leftovers)} {'are' if len(self.leftovers) > 1 else 'is'} left"
            notes.append(f"{left} from an earlier job, and not read; a new folder avoids that")
        if are_taken_on_trust([file.info for file in self.files]):
            notes.append("its ranks ran at different times, and no launcher says that they are one job")
        return notes

    @property
    def complete(self) -> bool:
        return not self.problems

    def close(self) -> None:
        for file in self.files:
            file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        """Rows are trusted for speed. If reading them went wrong, see whether they are to blame."""
        try:
            if isinstance(error, _TRIPPED):
                for file in self.files:
                    file.check_rows()
        finally:
            self.close()

    def _absent_ranks(self) -> list[int]:
        expected = min(max((file.info.world_size or 0 for file in self.files), default=0), 1 << 20)
        return sorted((set(range(expected)) or self._lost_ranks) - {file.info.rank for file in self.files})


def verify(*runs: Run) -> None:
    """Raises if any has lost or changed rows. It comes before every verdict, and reads each file once."""
    files = {file: complete for run in runs for complete in [run.complete] for file in run.files}
    with ThreadPoolExecutor(_VERIFYING_THREADS) as pool:
        list(pool.map(lambda file: file.verify(complete=files[file]), files))


def locate(name: PathLike) -> Path:
    given, suffixed = Path(name), with_suffix(name)
    # `app` may be the program and `app.hiptrace` its run.
    if suffixed.exists() and not is_run(given):
        return suffixed
    if given.exists():
        return given
    raise HiptraceError(f"there is no run at {given}", "check the path, or make one with `hiptrace record`")


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + "..." * (len(names) > 8)


def _open_files(path: Path) -> tuple[list[RunFile], set[int]]:
    """Also gives the ranks whose files are empty. It raises if all are."""
    files, empty = [], {}
    for each in _files_of(path):
        try:
            files.append(RunFile(each))
        except EmptyRunError as error:
            empty[each] = error
    if not files:
        raise next(iter(empty.values()))
    return files, set(map(rank_of_file, empty))


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = rank_files(path)
    if not files:
        raise HiptraceError(
            f"{path} is a folder with no rank files in it", "name a run; `hiptrace ls` lists them"
        )
    return files
