"""Tells a worker that its program had no more use for from a process that was cut off.

A pool ends its idle workers with SIGTERM, but so do `timeout` and a launcher whose job has failed. So the
rest of the job must show that nothing went wrong.
"""

from collections.abc import Container, Sequence

from hiptrace.agent.session.relay import Relay
from hiptrace.model.runs import Ending, EndKind, RunInfo

_SUCCESS = Ending(EndKind.EXIT, 0)


def dismissed_workers(relays: Sequence[Relay], run: RunInfo, terminated: Container[int]) -> list[Relay]:
    """Those of the `terminated` that were idle, where the program and their siblings all ended well."""
    if run.ending != _SUCCESS:
        return []
    ranks = {relay.pid: relay.answers.info.rank for relay in relays}
    idle = [relay for relay in relays if relay.pid in terminated and relay.died_while_idle]
    troubled = {
        relay.parent
        for relay in set(relays) - set(idle)
        if relay.answers.info.ending not in (_SUCCESS, Ending(EndKind.EXEC))
    }
    return [
        relay
        for relay in idle
        if relay.parent not in troubled
        # A program of its own that a script ends may have been anywhere in its work.
        and (relay.is_fork or "--multiprocessing-fork" in relay.answers.info.command)
        # One with a rank of its own is no worker, but a part of the job.
        and relay.answers.info.rank in (None, run.rank, ranks.get(relay.parent))
    ]
