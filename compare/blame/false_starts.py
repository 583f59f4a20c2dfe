"""Tells a verdict of the processes in which no kernel ran. Two that failed alike agree on nothing."""

from hiptrace.compare.facts.false_starts import false_starts
from hiptrace.compare.results import DiffResult, Remark, Topic
from hiptrace.store.reader import Run


def add_false_starts(result: DiffResult, runs: tuple[Run, Run]) -> None:
    for label, run in zip("AB", runs, strict=True):
        for each in false_starts(run):
            result.false_starts[each] = result.false_starts.get(each, "") + label
    result.coverage.gaps[:0] = [
        Remark(f"{' and '.join(labels)}: {each}", Topic.FALSE_START, labels)
        for each, labels in result.false_starts.items()
    ]
