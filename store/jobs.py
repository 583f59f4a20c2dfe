"""Tells which files in a folder of ranks belong to its latest job, and which are left from earlier ones.

Ranks share no lock and may share no machine, so each file states only what its own recorder knew: the
launcher's name for the job, the job's size, when it ran, and what it replaced. The name settles it where
there is one that changes with each launch. Where there is none, as with RANK set by hand, the times must.
"""

import math
from collections.abc import Sequence

from hiptrace.model.runs import Retake, RunInfo


def retake_of(new: RunInfo, old: RunInfo) -> Retake:
    """What `new` says about the file of the same rank that it replaces."""
    if new.job == old.job:
        return Retake(old.retake.number + 1, _end(old))
    # A new name needs no help from the times, which may come from clocks that disagree.
    return Retake() if new.job else Retake(0, _end(old))


def in_latest_job(infos: Sequence[RunInfo]) -> list[bool]:
    newest = max(infos, key=lambda info: info.started)
    alike = [info for info in infos if _same_launch(info, newest)]
    # The latest job began after the files that it replaced had ended. What began sooner is no part of it.
    earlier_end = max(info.retake.replaced_ended or -math.inf for info in alike)
    # That misses a rank that ran after the others, so also count how often each was recorded. The count alone
    # will not do: a rank that once failed to start stays one behind, though it runs with the rest again.
    most = max(info.retake.number for info in alike)
    latest_start = min(info.started for info in alike if info.retake.number == most)

    def belongs(info: RunInfo) -> bool:
        missed_the_latest = info.retake.number < most and _end(info) < latest_start
        return _same_launch(info, newest) and info.started >= earlier_end and not missed_the_latest

    return [info is newest or belongs(info) for info in infos]


def are_taken_on_trust(infos: Sequence[RunInfo]) -> bool:
    """Whether nothing shows that these ranks are of one job: no name, and no moment at which all ran."""
    ends = [info.ended for info in infos if info.ended]
    return not infos[0].job and bool(ends) and min(ends) < max(info.started for info in infos)


def _same_launch(a: RunInfo, b: RunInfo) -> bool:
    return (a.job, a.world_size) == (b.job, b.world_size)


def _end(info: RunInfo) -> float:
    return info.ended or info.started
