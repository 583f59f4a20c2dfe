"""Says how much a verdict rests on, and which evidence is missing."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from hiptrace.compare.blame.findings import Findings
from hiptrace.compare.evidence.records import Unjudged
from hiptrace.compare.facts.size_limit import size_limit_notes
from hiptrace.compare.facts.waiting import waiting_in
from hiptrace.compare.results import Coverage, OpResult, Pairing, Remark, Topic
from hiptrace.compare.rules import ALL_IGNORED, Rules, ignored_note
from hiptrace.model.names import names_of
from hiptrace.model.ops import Gap, Op, OpKind
from hiptrace.model.runs import Capture
from hiptrace.model.selectors import brief_name
from hiptrace.store.queries.operands import example_operands
from hiptrace.store.reader import Process, Run

_HARMLESS = Gap.UNSELECTED | Gap.SIZE_LIMIT | Gap.DEFERRED
_NAMED = 3
_INNOCENT = "stale bytes, addresses, other streams' work"
_UNJUDGED = {
    Unjudged.MORE_PARTS: "gave the host another number of parts, which were compared by their total",
    Unjudged.OTHER_PARTS: "gave the host other numbers with the same total, from blocks of another size;"
    " the runs agree only if the host merely combines them",
    Unjudged.OTHER_STAGE: "gave the host less data in one run, from a kernel that the other lacks;"
    " what the other's host does in its place cannot be seen",
    Unjudged.OTHER_LENGTH: "writes arrays of other lengths, and only values can compare what both runs have",
}


def coverage_of(
    runs: tuple[Run, Run],
    found: Sequence[Findings],
    rules: Rules,
    unpaired: list[str],
    pitch_notes: list[str],
) -> Coverage:
    levels = list(Capture)
    capture = min((run.info.capture for run in runs), key=levels.index)
    coverage = Coverage(
        sum(findings.tally.launches[0] for findings in found),
        sum(findings.tally.launches[1] for findings in found),
        0 if capture is Capture.CALLS else sum(findings.tally.compared for findings in found),
        capture.value,
        (waiting_in(runs[0]), waiting_in(runs[1])),
        not any(map(_is_window, runs)),
        sum(_set_aside(findings, 0) for findings in found),
        sum(_set_aside(findings, 1) for findings in found),
    )
    coverage.limited = any(map(size_limit_notes, runs))
    coverage.gaps += _of_runs(runs, lambda run: [*run.problems, *_op_gaps(run)])
    coverage.gaps += map(Remark, unpaired)
    parted = [(findings.pairing, findings.pairing.ends) for findings in found if findings.pairing.ends]
    for pairing, ends in parted if coverage.whole else ():
        coverage.launches_a += _launches_after(runs[0].processes[pairing.a], ends[0])
        coverage.launches_b += _launches_after(runs[1].processes[pairing.b], ends[1])
    coverage.notes += _of_runs(runs, _notes) + _of_runs(runs, _window, Topic.WINDOW)
    ignored = 0 if capture is Capture.CALLS else sum(findings.tally.ignored for findings in found)
    if ignored:
        coverage.notes.insert(0, Remark(ignored_note(ignored), Topic.IGNORED))
    nothing = coverage.compared == 0 and capture is not Capture.CALLS and not parted
    if nothing and ignored:
        coverage.gaps.append(Remark(ALL_IGNORED, Topic.NOTHING_COMPARED))
    elif nothing:
        empty = "".join(label for label, run in zip("AB", runs, strict=True) if run.launches == 0)
        lack = "neither run has a launch" if empty == "AB" else f"{empty} has no launch"
        text = lack if empty else "no launch was captured in both runs"
        coverage.gaps.append(Remark(text, Topic.NOTHING_COMPARED, empty))
    for findings in found:
        coverage.gaps += _about(Topic.GUESSED_TYPE, _guesses(findings))
        coverage.gaps += _about(Topic.NEEDS_VALUES, _doubts_of_digests(findings))
        coverage.gaps += map(
            Remark, (*findings.tally.gaps, *_unjudged(findings, Unjudged.OTHER_PARTS, Unjudged.OTHER_STAGE))
        )
        coverage.notes += _about(Topic.NEEDS_VALUES, _limits_of_digests(findings))
        coverage.notes += _about(Topic.DIFFERENCE, _differences(findings))
    # Last, since a verdict shows only a few notes, and these hold whatever it found.
    coverage.notes += _of_runs(runs, lambda run: [note for each in run.processes for note in each.info.notes])
    coverage.notes += [*map(Remark, pitch_notes), *_of_runs(runs, lambda run: run.notes)]
    coverage.warnings += _about(Topic.IDLE_RULE, _idle_rules(runs, rules))
    return coverage


def locate(op: Op) -> str:
    if op.site.kind is OpKind.LAUNCH:
        return f"launch {op.launch:,} ({brief_name(op.name)})"
    return f"the {op.name} {f'after launch {op.launch:,}' if op.launch else 'before the first launch'}"


def _set_aside(findings: Findings, run: int) -> int:
    named = {op.number for each in (*findings.origins, *findings.suspects) for op in each.ops[run]}
    return len(findings.tally.extra[run] - named)


def _launches_after(process: Process, number: int) -> int:
    return process.launches - (number and process.launches_by(number))


def _about(topic: Topic, texts: Iterable[str]) -> list[Remark]:
    return [Remark(text, topic) for text in texts]


def _of_runs(
    runs: tuple[Run, Run], texts_of: Callable[[Run], Iterable[str]], topic: Topic = Topic.RECORDING
) -> list[Remark]:
    """What holds for both runs is said once."""
    holders: dict[str, str] = {}
    for label, run in zip("AB", runs, strict=True):
        for text in dict.fromkeys(texts_of(run)):
            holders[text] = holders.get(text, "") + label
    return [Remark(f"{' and '.join(labels)}: {text}", topic, labels) for text, labels in holders.items()]


def _op_gaps(run: Run) -> Iterator[str]:
    if run.info.capture is Capture.CALLS:
        yield "only calls were captured, with no values or digests"
    counts: dict[str, Counter[str]] = {}
    for process in run.processes:
        for site, gaps, ops in process.gaps:
            name = brief_name(site.kernel.name) if site.kernel else site.call
            for reason in (gaps & ~_HARMLESS).reasons:
                counts.setdefault(reason, Counter())[name] += ops
    for reason, names in counts.items():
        listed = ", ".join(name for name, _ in names.most_common(_NAMED)) + ", ..." * (len(names) > _NAMED)
        yield f"{names.total():,} op{'s' * (names.total() > 1)} ({listed}): {reason}"


def _notes(run: Run) -> Iterator[str]:
    yield from size_limit_notes(run)
    for process in run.processes:
        if process.info.ending.whole and process.info.ending.code:
            yield f"{_who(process)} {process.info.ending}"
    if run.info.attached:
        yield "only the time of an attach was captured, with no child processes"
    if run.info.kernel_patterns:
        yield f"only the kernels {', '.join(run.info.kernel_patterns)} were captured"
    if run.info.module_patterns:
        yield f"only the modules {', '.join(run.info.module_patterns)} were captured"


def _is_window(run: Run) -> bool:
    """One that begins with the program and ends after it leaves nothing out."""
    last = run.info.last_launch
    return run.info.first_launch > 1 or bool(last and any(each.launches >= last for each in run.processes))


def _window(run: Run) -> Iterator[str]:
    if _is_window(run):
        yield f"only launches {run.info.first_launch}:{run.info.last_launch or ''} were captured"


def _who(process: Process) -> str:
    return "the program" if process.info.rank is None else f"rank {process.info.rank}"


def _guesses(findings: Findings) -> Iterator[str]:
    if result := findings.guessed:
        typed = result.culprit and result.culprit.typed
        guess = f" ({typed.element})" if typed else ""
        yield f"{_at(result)} differs, and only a guessed type{guess} puts that within tolerance"


def _unjudged(findings: Findings, *kinds: Unjudged) -> Iterator[str]:
    for kind in () if findings.origins else kinds:
        if op := findings.tally.unjudged.get(kind):
            yield f"{locate(op)}{_rank_of(findings.pairing)} {_UNJUDGED[kind]}"


def _doubts_of_digests(findings: Findings) -> Iterator[str]:
    """The gaps that values would close."""
    if findings.blind:
        blind, more = (
            findings.blind[0],
            f" and {findings.blind_count - 1:,} more" * (findings.blind_count > 1),
        )
        yield f"{locate(blind.op)}{_rank(blind)}{more} took a table of pointers that only values can follow"
    yield from (each.text + _rank_of(findings.pairing) for each in findings.tally.unswept)
    yield from _unjudged(findings, Unjudged.OTHER_LENGTH)
    result, delivery = findings.unsettled or findings.unsure, findings.unsure_result
    if result and (findings.unsettled or delivery) and not (findings.origins or findings.suspects):
        yield f"{_at(result)} differs, but digests cannot tell that from {_INNOCENT} or noise"
        if delivery and delivery.op.site.kernel:
            yield f"the host can read what {locate(delivery.op)}{_rank(delivery)} wrote without any copy"
        elif delivery and delivery is not result:
            copy = locate(delivery.op) + _rank(delivery)
            yield f"{copy} gave the host other data, which may be that difference"


def _limits_of_digests(findings: Findings) -> Iterator[str]:
    named = findings.origins or findings.suspects
    if findings.unsure and not (findings.unsettled or findings.unsure_result or named):
        cause = "stale bytes, addresses or timing"
        yield f"{_at(findings.unsure)} differs, likely in {cause}; what later ops make of it agrees"
    if (result := findings.estimated) and not named:
        yield (
            "tolerances were applied to whole arrays, by their sketches: an element of"
            f" {locate(result.op)}{_rank(result)} could be off by {result.hidden:.2g} times a typical one"
        )


def _differences(findings: Findings) -> Iterator[str]:
    tally, named = findings.tally, findings.origins or findings.suspects
    rank = _rank_of(findings.pairing)
    if tally.stale_download:
        yield f"{locate(tally.stale_download)}{rank} gave the host bytes that nothing had written"
    yield from _unjudged(findings, Unjudged.MORE_PARTS)
    if (copy := tally.debugging_copy) and not named:
        yield f"{locate(copy)}{rank} gave the host data only in B, as a copy for debugging does"
    if (result := findings.set_aside) and not named:
        yield f"{_at(result)} differs, but no result shows that: it may be unfinished, a trial, or padding"
    if tally.other_context and not (named or findings.growth):
        texts = "; ".join(tally.other_context_texts[:_NAMED])
        yield f"{locate(tally.other_context[1])}{rank} is the first to differ in context: {texts}"
    if path := findings.uncaptured_start:
        yield f"{path}{rank} points into the middle of its block; a negative index from it would not be seen"
    if tally.unmeasured:
        yield (
            f"{tally.unmeasured:,} victims{rank} were judged by their digests, which cannot show a second"
            " fault among them; --all measures every one"
        )


def _at(result: OpResult) -> str:
    return f"{f'{result.culprit.path} of ' if result.culprit else ''}{locate(result.op)}{_rank(result)}"


def _rank(result: OpResult) -> str:
    return _rank_of(result.pairing)


def _rank_of(pairing: Pairing) -> str:
    return "" if pairing.rank is None else f" on rank {pairing.rank}"


def _idle_rules(runs: tuple[Run, Run], rules: Rules) -> Iterator[str]:
    idle = list(rules.rules)
    seen = (pair for run in runs for process in run.processes for pair in example_operands(process))
    while idle and (pair := next(seen, None)):
        op, operand = pair
        idle = [rule for rule in idle if not rule.matches(op.site, operand.path, names_of(op, operand))]
    return (
        f"{rule.origin} matches nothing in these runs; `hiptrace show --all` lists their kernels"
        for rule in idle
    )
