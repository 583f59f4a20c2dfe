"""Says where a run reached --max-size."""

from hiptrace.model.ops import Gap
from hiptrace.store.reader import Run


def size_limit_notes(run: Run) -> list[str]:
    """One note for all its processes, or none."""
    ops = sum(count.ops for each in run.processes for count in each.gaps if count.gaps & Gap.SIZE_LIMIT)
    if not ops:
        return []
    limited = [(each, each.digests_from) for each in run.processes if each.digests_from]
    launch = min((each.launches_by(op) for each, op in limited), default=None)
    where = "" if launch is None else f", which it reached at launch {launch:,}"
    waiting = "; tracing did not wait from there on" * any(each.queued_from for each, _ in limited)
    return [f"{ops:,} ops have digests only, past --max-size{where}{waiting}"]
