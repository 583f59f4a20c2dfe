"""Tells a worker that its program had no more use for from a process that was cut off.

A pool ends its idle workers with SIGTERM, but so do `timeout` and a launcher whose job has failed. Linux does
not say who sent the signal, so the rest of the job must show that nothing went wrong.
"""

import time
from collections.abc import Sequence

from hiptrace.agent.session.relay import Relay
from hiptrace.model.runs import Ending, EndKind, RunInfo

_SUCCESS = Ending(EndKind.EXIT, 0)
_PARENT_SECONDS = 2  # How long a parent may outlast the program, as Python's fork server does.


def dismissed_workers(relays: Sequence[Relay], run: RunInfo) -> list[Relay]:
    """Those that SIGTERM found idle, where the program, their parent and their siblings all ended well."""
    if run.ending != _SUCCESS:
        return []
    ranks = {relay.pid: relay.answers.info.rank for relay in relays}
    troubled = {
        relay.parent.pid
        for relay in relays
        if not relay.terminated_while_idle
        and relay.answers.info.ending not in (_SUCCESS, Ending(EndKind.EXEC))
    }
    deadline = time.monotonic() + _PARENT_SECONDS
    return [
        relay
        for relay in relays
        if relay.terminated_while_idle
        and relay.parent.pid not in troubled
        # One with a rank of its own is no worker, but a part of the job.
        and relay.answers.info.rank in (None, run.rank, ranks.get(relay.parent.pid))
        and relay.parent.ended(max(deadline - time.monotonic(), 0))
        and relay.parent.wait_status() == 0
    ]
