"""Answers an agent's questions, and gathers from them what the run says about its process."""

import os
import socket
from collections.abc import Callable
from typing import Any

from hiptrace.agent import procfs
from hiptrace.agent.device import digest_kernel
from hiptrace.agent.environment import gpu_variables, rank_of
from hiptrace.agent.proving import UnavailableError
from hiptrace.agent.session.blind_spots import BlindSpot
from hiptrace.agent.session.callstacks import CallStacks
from hiptrace.agent.session.framework_answers import FrameworkAnswers
from hiptrace.agent.session.kernel_answers import KernelAnswers
from hiptrace.agent.session.steering import SteeringAnswers
from hiptrace.agent.session.words import counted, words
from hiptrace.model.options import RecordOptions
from hiptrace.model.rows import Row
from hiptrace.model.runs import HOST_DIGESTS, Capture, Device, ProcessInfo, runtime_version
from hiptrace.model.schema import Table


class Answers:
    """Each `on_` method, here or in a part, answers the question of that topic in `words`."""

    def __init__(
        self,
        pid: int,
        process: int,
        options: RecordOptions,
        send: Callable[[Table, Row], None],
        warn: Callable[[str], None],
        note_kernels_read: Callable[[int], None],
    ) -> None:
        self.info = ProcessInfo(pid, procfs.command_of(pid), socket.gethostname())
        self.problems: list[str] = []
        self._options = options
        self._runtime_path = self._why_host_digests = ""
        self._environment: dict[str, str] = {}
        self._stacks = CallStacks(pid, process, send)
        self._send = send
        against = options.against
        self.steering = SteeringAnswers(against.guide_for(self.info, warn)) if against else None
        self.kernels = KernelAnswers(self.info, process, options, self._note_and_send, note_kernels_read)
        self.frameworks = FrameworkAnswers(self.info, process, options, self._note_and_send, warn)

    def answer(self, topic: str, *arguments: Any) -> bytes:
        method = f"on_{topic}"
        parts = (self.kernels, self.frameworks, self.steering)
        part = next((part for part in parts if hasattr(part, method)), self)
        return getattr(part, method)(*arguments) or b""

    def finish(self) -> None:
        self._stacks.finish()
        if self.steering:
            self.steering.guide.close()

    def forget(self) -> None:
        """Frees the parsed code and the stacks, once the process has ended. `info` and `problems` stay."""
        self._stacks.stop()
        self.kernels.forget()
        self.frameworks.forget()
        self._environment = {}

    def _note_and_send(self, table: Table, row: Row) -> None:
        if self.steering:
            self.steering.note_row(table, row)
        self._send(table, row)

    def on_problem(self, lines: str) -> None:
        self.problems += lines.splitlines()

    def on_blind_spot(self, position: int, symbol: str | None) -> None:
        from hiptrace.agent.code.names import demangle

        self.info.note(list(BlindSpot)[position].note(demangle(symbol) if symbol else ""))

    def on_runtime(self, platform: str, path: str, version: int, environment: bytes) -> None:
        self._runtime_path = os.path.join(f"/proc/{self.info.pid}/cwd", path)
        self._environment = procfs.parse_environment(environment)
        rank = rank_of(self._environment)
        self.info.platform, self.info.rank = platform, rank.rank if rank else None
        self.info.runtime_path = os.path.realpath(self._runtime_path)
        self.info.environment = gpu_variables(self._environment)
        self.info.runtime_version = runtime_version(platform, version)

    def on_device(self, ordinal: int, name: str, architecture: str, wave_size: int) -> None:
        self.info.devices = sorted({*self.info.devices, Device(ordinal, name, architecture, wave_size)})

    def on_stack(self, native: list[Any], python: list[Any], borrowed: int) -> bytes:
        return words(self._stacks.add(native, python, borrowed))

    def on_digest_kernel(self, ordinal: int) -> bytes:
        target = digest_kernel.Target(
            self.info.platform,
            self.info.runtime_version,
            os.path.realpath(self._runtime_path),
            self.info.device(ordinal),
        )
        try:
            return counted(digest_kernel.obtain(target, self._environment))
        except UnavailableError as error:
            self.on_host_digests(str(error))
            return b""

    def on_host_digests(self, reason: str) -> None:
        self._why_host_digests = reason
        if self._options.capture is Capture.DIGESTS or self.info.limited_at:
            self.info.note(f"{HOST_DIGESTS}: {reason}")

    def note_size_limit(self, op: int) -> None:
        self.info.limited_at = op
        if self._why_host_digests:
            self.on_host_digests(self._why_host_digests)
