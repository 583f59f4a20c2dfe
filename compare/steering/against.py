"""Checks the run that is to steer a recording, and gives each new process a guide to its partner there."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from hiptrace.compare.align.processes import moves_data
from hiptrace.compare.rules import Rules
from hiptrace.compare.steering.guide import ProcessGuide
from hiptrace.compare.steering.patcher import Patcher
from hiptrace.compare.steering.remarks import Remarks
from hiptrace.model.errors import HiptraceError
from hiptrace.model.ops import Op
from hiptrace.model.paths import PathLike, short_name
from hiptrace.model.runs import Capture, ProcessInfo, Steering
from hiptrace.model.selectors import LaunchRange
from hiptrace.model.steering import ChunkLists, Guide, Orders, Outcome
from hiptrace.store.reader import Process, Run

_NEVER = 1 << 62


class AgainstRun:
    def __init__(
        self, name: PathLike, repair: Sequence[str], rules: Rules, rank: int | None, *, follow_window: bool
    ) -> None:
        """With `follow_window`, B's launches are captured while they pair with those that A has values of."""
        with Run(name) as run:
            self.path, self.info = Path(run.path).absolute(), run.info
            self.steering = Steering(
                short_name(run.path), [each.info.started for each in run.files], list(repair)
            )
            _check(run)
            for file in run.files:
                if rank is None or file.info.rank in (None, rank):
                    file.verify(complete=run.complete)
        self.rules = rules
        window = LaunchRange(self.info.first_launch, self.info.last_launch)
        self.window = window if follow_window and window != LaunchRange() and not self.info.attached else None
        self._claimed: set[int] = set()
        self._lock = threading.Lock()

    def guide_for(self, process: ProcessInfo, warn: Callable[[str], None]) -> Guide:
        return _LazyGuide(self, process, Remarks(process, self.steering.run, warn))

    def claim(self, run: Run, process: ProcessInfo) -> Process | None:
        """As a diff pairs them: by rank, then by command, then in the order in which they used a GPU."""
        active = [(index, each) for index, each in enumerate(run.processes) if moves_data(each)]
        with self._lock:
            free = [
                (each.info.command != process.command, index)
                for index, each in active
                if index not in self._claimed
                and (
                    each.info.rank == process.rank
                    or (len(active) == 1 and None in (each.info.rank, process.rank))
                )
            ]
            if not free:
                return None
            self._claimed.add(min(free)[1])
            return run.processes[min(free)[1]]


def _check(run: Run) -> None:
    name = short_name(run.path)
    if run.info.capture is not Capture.VALUES:
        raise HiptraceError(
            f"{name} holds only {run.info.capture}, and --against needs its values",
            "record it again with --capture values; --launches keeps that small",
        )
    if not run.launches:
        raise HiptraceError(f"{name} has no launch to steer by", "give a recording of the good program")
    if run.info.steering:
        raise HiptraceError(
            f"{name} was itself recorded against {run.info.steering.run}", "give a run that ran by itself"
        )


class _LazyGuide:
    """Opens the run at the first op, when the process has a rank, and in the thread that will read it."""

    def __init__(self, against: AgainstRun, process: ProcessInfo, remarks: Remarks) -> None:
        self._against, self._process, self._remarks = against, process, remarks
        self._run: Run | None = None
        self._guide: ProcessGuide | None = None
        self._is_slice = False
        self.window = against.window and LaunchRange(1 if against.window.first == 1 else _NEVER)

    def consult(self, op: Op, chunk_lists: ChunkLists, *, after: bool) -> Orders:
        guide = self._guide if self._run else self._open()
        if guide is None:
            return Outcome()
        if self._is_slice and op.window_launch < self._against.info.first_launch:
            guide.note_unseen(op)
            return Outcome()
        done = yield from guide.consult(op, chunk_lists, after=after)
        if after and (theirs := self._against.window) and self.window:
            first, last = self.window
            if first == _NEVER and guide.follower.is_past(theirs.first - 1):
                first = op.launch + 1
            if last is None and theirs.last and guide.script.launch >= theirs.last:
                last = max(op.launch, first)
            self.window = LaunchRange(first, last)
        return done

    def close(self) -> None:
        self._remarks.finish()
        if self.window and self.window.first == _NEVER:
            if self._guide:
                self._remarks.say("--against never reached the launches that the other run has values of")
            self.window = None
        if self._run:
            self._run.close()
        self._guide = None

    def _open(self) -> ProcessGuide | None:
        against = self._against
        self._run = Run(against.path)
        partner = against.claim(self._run, self._process)
        if partner is None:
            self._remarks.say(f"{against.steering.run} has no process like this one, so it runs unsteered")
            self.window = self.window and against.window
            return None
        self._is_slice = partner.first_op > 1  # It lacks the ops that lead to its window.
        if self._is_slice and against.window:
            self.window = LaunchRange(against.window.first)
        ours, theirs = ({each.wave_size for each in info.devices} for info in (partner.info, self._process))
        patcher = Patcher(partner, against.rules, against.steering.repair, self._remarks)
        self._guide = ProcessGuide(patcher, other_waves=ours != theirs)
        return self._guide
