"""Tells the user, and notes in the run, where a program could not be steered."""

from collections.abc import Callable

from hiptrace.model.elements import ElementType
from hiptrace.model.ops import Op, Operand
from hiptrace.model.runs import ProcessInfo
from hiptrace.model.selectors import bare_name
from hiptrace.model.steering import Obstacle

_LISTED = 3
# Kernels that A never launches are no sign of a lost place, until there are this many with nothing in common.
_UNKNOWN_LAUNCHES = 64


class Remarks:
    def __init__(self, process: ProcessInfo, name: str, warn: Callable[[str], None]) -> None:
        self._process, self._name, self._warn = process, name, warn
        self._first_unplaced = self._unplaced = self._losses = 0
        self._call: int | None = None  # Of the first launch without a place.
        self._lost = self._limited = False
        self._untyped: set[str] = set()
        self._keepers: set[str] = set()  # Kernels that were said to keep an output.

    def say(self, text: str) -> None:
        self._process.note(text)
        self._tell(text)

    def _tell(self, text: str) -> None:
        self._warn(text if self._process.rank is None else f"rank {self._process.rank}: {text}")

    def note_placed(self, op: Op) -> None:
        if self._lost and op.invocation and op.invocation == self._call:
            self._losses -= 1  # The call found its place in the end, as after a tuner's trials.
        elif self._lost and self._losses <= _LISTED:
            self.say(
                f"--against lost its place in {self._name} at launch {self._first_unplaced:,}, and replaced"
                f" nothing until it found it again at launch {op.window_launch:,}"
            )
        self._unplaced, self._lost = 0, False

    def note_unplaced(self, launch: Op, *, known: bool) -> None:
        """`known` says that A has this very job nearby."""
        if not self._unplaced:
            self._first_unplaced, self._call = launch.launch, launch.invocation
        self._unplaced += 1
        if not self._lost and (known or self._unplaced >= _UNKNOWN_LAUNCHES):
            self._lost = True
            self._losses += 1

    def note_untyped(self, launch: Op, operand: Operand, guess: ElementType) -> None:
        kernel = bare_name(launch.name)
        if kernel not in self._untyped and len(self._untyped) < _LISTED:
            self._untyped.add(kernel)
            option = f"{kernel}:{operand.path.replace('[', '[[]')}={guess}"
            self.say(f"--against replaces no output of unknown type; give it, as in --dtype '{option}'")

    def note_kept(self, launch: Op, operand: Operand, why: Obstacle) -> None:
        """The op keeps the reason, so the run needs no note. Other inputs follow from an earlier warning."""
        kernel = bare_name(launch.name)
        follows = why is Obstacle.INPUTS and bool(self._keepers or self._untyped)
        if not (follows or kernel in self._keepers or len(self._keepers) >= _LISTED):
            self._keepers.add(kernel)
            self._tell(
                f"--against did not replace {operand.path} of {kernel} at launch {launch.launch:,}:"
                f" {why.text}. If that output is wrong, later faults can hide among its victims"
            )

    def note_size_limit(self, op: Op) -> None:
        if not self._limited:
            self._limited = True
            self.say(
                f"--against replaces nothing from launch {op.window_launch:,} on, as {self._name} reached"
                " --max-size there; record that again with --launches or a larger --max-size"
            )

    def note_failed_write(self, op: Op) -> None:
        self.say(f"--against could not write to the memory of {bare_name(op.name)}")

    def finish(self) -> None:
        if self._lost:
            self.say(
                f"--against lost its place in {self._name} at launch {self._first_unplaced:,}, and replaced"
                " nothing from there on"
            )
        if self._losses - self._lost > _LISTED:
            self.say(f"--against lost its place {self._losses:,} times in all")
