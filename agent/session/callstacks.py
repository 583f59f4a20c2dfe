"""Numbers the call stacks that an agent reports, and finds their functions and lines in the background."""

import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hiptrace.agent.frameworks.objects import TEXT_ENCODINGS
from hiptrace.model.ops import Frame
from hiptrace.model.rows import Row
from hiptrace.model.schema import Table

_FINISH_SECONDS = 10


class CallStacks:
    def __init__(self, pid: int, process: int, send: Callable[[Table, Row], None]) -> None:
        self._process, self._send = process, send
        self._program = self._folder = ""
        with suppress(OSError):
            self._program, self._folder = os.readlink(f"/proc/{pid}/exe"), os.readlink(f"/proc/{pid}/cwd")
        self._root = "" if _shares_our_files(pid) else f"/proc/{pid}/root"
        self._frames: dict[Frame, int] = {}
        self._stacks: dict[tuple[int, ...], int] = {}
        self._python_parts: dict[int, list[int]] = {0: []}
        self._unresolved: queue.SimpleQueue[tuple[int, Frame] | None] = queue.SimpleQueue()
        self._resolver = threading.Thread(target=self._resolve, daemon=True)
        self._resolver.start()

    def add(self, native: list[Any], python: list[Any], borrowed: int) -> int:
        """Returns the stack's id.

        A thread with no Python frames, such as PyTorch's for the backward pass, gets those of the stack
        `borrowed`.
        """
        python_part = [self._frame_id(python_frame(*frame)) for frame in python] or self._python_parts[
            borrowed
        ]
        binaries = (
            Frame(self._binary(path), offset, None, None, None) for path, offset in filter(None, native)
        )
        frames = (*map(self._frame_id, binaries), *python_part)
        if frames not in self._stacks:
            self._stacks[frames] = stack = len(self._stacks) + 1
            self._python_parts[stack] = python_part
            self._send(Table.STACKS, (self._process, stack, str(list(frames))))
        return self._stacks[frames]

    def stop(self) -> None:
        self._unresolved.put(None)
        self._frames, self._stacks, self._python_parts = {}, {}, {}

    def finish(self) -> None:
        self.stop()
        self._resolver.join(_FINISH_SECONDS)

    def _binary(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._folder, path)) if path else self._program

    def _frame_id(self, frame: Frame) -> int:
        if frame not in self._frames:
            self._frames[frame] = frame_id = len(self._frames) + 1
            self._send(Table.FRAMES, (self._process, frame_id, *frame))
            if frame.binary:
                self._unresolved.put((frame_id, frame))
        return self._frames[frame]

    def _resolve(self) -> None:
        symbolizer = None
        for frame_id, frame in iter(self._unresolved.get, None):
            from hiptrace.agent.code.symbols import Symbolizer

            symbolizer = symbolizer or Symbolizer(self._root)
            place = frame.binary or "", frame.offset
            location = (*symbolizer.resolve(*place), symbolizer.callee(*place))
            if any(location):
                self._send(Table.FRAMES, (self._process, frame_id, frame.binary, frame.offset, *location))


def python_frame(file_width: int, file: bytes, name_width: int, name: bytes, line: int) -> Frame:
    def decode(width: int, characters: bytes) -> str:
        return characters.decode(TEXT_ENCODINGS.get(width, "latin-1"), "replace")

    return Frame(None, 0, decode(name_width, name), decode(file_width, file), line if line > 0 else None)


def _shares_our_files(pid: int) -> bool:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt")
    return True
