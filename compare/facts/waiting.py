"""How much tracing made a program wait for its GPU, which may hide what depends on timing."""

from enum import IntEnum, auto

from hiptrace.model.runs import Capture
from hiptrace.store.reader import Process, Run


class Waiting(IntEnum):
    """In rising order."""

    NEVER = 0
    FOR_POOLS = auto()
    FOR_SOME = auto()  # The ops around which no digests could be queued.
    FOR_VALUES = auto()  # Until it reached --max-size.
    FOR_EACH = auto()


def waiting_in(run: Run) -> Waiting:
    return max(map(_waiting_of, run.processes), default=Waiting.NEVER)


def _waiting_of(process: Process) -> Waiting:
    if not process.info.waited:
        return Waiting.FOR_POOLS if process.info.waited_for_pool else Waiting.NEVER
    if process.queued_from is None:
        return Waiting.FOR_EACH
    return Waiting.FOR_VALUES if process.file.info.capture is Capture.VALUES else Waiting.FOR_SOME
