"""The two ways in which a replay ends without an output."""

from hiptrace.model.errors import HiptraceError


class CannotReplayError(HiptraceError):
    """The run or this machine lacks something. It says nothing about the kernel."""


class KernelFailedError(Exception):
    """The kernel was launched, and faulted or did not finish. The text follows "it"."""

    def __init__(self, text: str, *, hung: bool = False) -> None:
        super().__init__(text)
        self.hung = hung
