"""Takes each op of a run through every check."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from hiptrace.compare.check.calls import CallCheck, CrashCheck
from hiptrace.compare.check.const import check_const
from hiptrace.compare.check.fill import FillCheck
from hiptrace.compare.check.findings import Check, CheckResult, Finding, Severity
from hiptrace.compare.check.ledger import Ledger, is_unseen
from hiptrace.compare.check.numbers import NumberCheck
from hiptrace.compare.check.references import Reference
from hiptrace.compare.check.strays import StrayCheck
from hiptrace.compare.check.transfers import check_copy, check_memset
from hiptrace.compare.check.trial import Trial
from hiptrace.compare.check.unchecked import Unchecked
from hiptrace.compare.check.writers import OtherWriters
from hiptrace.compare.facts.false_starts import false_starts
from hiptrace.compare.facts.pools import is_pool
from hiptrace.compare.facts.size_limit import size_limit_notes
from hiptrace.compare.facts.spared import ON_TRUST, trusted_in
from hiptrace.compare.facts.typed_process import TypedProcess, rule_applies
from hiptrace.compare.facts.waiting import waiting_in
from hiptrace.compare.races.finder import race_finder
from hiptrace.compare.races.records import Race, Search, signalled_note
from hiptrace.compare.rules import ALL_IGNORED, Rules, ignored_note
from hiptrace.model.kernels import Kernel
from hiptrace.model.ops import Gap, Op, OpKind
from hiptrace.model.paths import short_name
from hiptrace.model.runs import Capture, EndKind
from hiptrace.model.selectors import kernel_matches
from hiptrace.store.reader import Process, Run, verify

_FINDINGS = 200  # The most that are listed of each severity. Repeats by one kernel count once.
_PROGRESS_OPS = 256
_DIGESTS_NOTE = "digests show no indices, and cannot check references, padded rows or `const` in a pool"
Progress = Callable[[int, int], None]  # Takes the ops done, and their total.


class _FindingKey(NamedTuple):
    """Findings that agree in all of these are repeats of one."""

    process: int
    check: Check
    severity: Severity
    op_name: str
    operand: str | None
    error: str | None


def check_run(
    run: Run, rules: Rules, references: Sequence[Reference] = (), progress: Progress | None = None
) -> CheckResult:
    verify(run)
    for file in run.files:
        file.check_chunks()
    result = CheckResult(
        short_name(run.path), run.info.capture.value, run.info.command, len(run.processes), waiting_in(run)
    )
    tally = _Tally(result, rules, references)
    done, total = 0, sum(process.last_op for process in run.processes)
    for number, process in run.numbered.items():
        judge = _Judge(process, number, tally)
        for op in process.ops():
            judge.add(op)
            if progress and op.number % _PROGRESS_OPS == 0:
                progress(done + op.number, total)
        judge.finish()
        done += process.last_op
    races = sorted(tally.races, key=lambda race: race.doubt is not None)
    result.findings = [each for each in result.findings if not _is_explained(each, races)]
    result.findings += [_finding_of(race) for race in races if race.is_worth_showing]
    result.notes += signalled_note(races)
    result.findings = _in_order(result)
    result.false_starts = false_starts(run)
    result.gaps = [*map(str, result.false_starts), *run.problems, *tally.gaps()]
    statuses = {file.info.ending.code for file in run.files if file.info.ending.kind is EndKind.EXIT}
    result.notes += tally.unchecked.notes()
    result.notes += size_limit_notes(run)
    result.notes += [_DIGESTS_NOTE] if tally.sketched else []
    result.notes += [f"it ran on data from {run.info.steering.run}"] if run.info.steering else []
    result.notes += run.notes
    result.notes += dict.fromkeys(note for process in run.processes for note in process.info.notes)
    result.notes += [ignored_note(tally.ignored)] if tally.ignored else []
    result.notes += [f"the program exited with status {status}" for status in statuses if status]
    if dismissed := sum(p.info.ending.kind is EndKind.DISMISSED for p in run.processes if p.last_op):
        result.notes.append(f"the program ended {dismissed:,} of its workers, with no op in flight")
    result.notes += [f"{rule.origin} matches nothing in this run" for rule in tally.unused_rules]
    return result


def _is_explained(finding: Finding, races: list[Race]) -> bool:
    """A copy's two digests differ if its memory changed meanwhile. An unproven race is only mentioned."""
    for race in races if finding.check in (Check.COPY, Check.MEMSET) else ():
        is_party = any(party.op.site.id == finding.op.site.id for party in race.parties)
        if is_party and race.process == finding.process and not race.was_serialised:
            finding.notes.append(race.unordered_note)
            return not race.doubt
    return False


def _finding_of(race: Race) -> Finding:
    op, operand, _, stack = race.writer
    severity = Severity.WARNING if race.doubt else Severity.FAILURE
    finding = Finding(Check.RACE, severity, op, race.kind.value, operand.path, race=race)
    finding.repeats, finding.process, finding.stack = race.count - 1, race.process, stack
    return finding


def _in_order(result: CheckResult) -> list[Finding]:
    """An Inf fails long after its op, once it is known where it led. That replaces any warning about it."""
    place = attrgetter("process", "op.number", "check", "operand")
    failed = set(map(place, result.of(Severity.FAILURE)))
    kept = (f for f in result.findings if f.severity is not Severity.WARNING or place(f) not in failed)
    return sorted(kept, key=attrgetter("op.launch", "process", "op.number"))


class _Tally:
    """What is gathered across processes."""

    def __init__(self, result: CheckResult, rules: Rules, references: Sequence[Reference]) -> None:
        self.result, self.rules, self.references = result, rules, references
        self.tried: set[Reference] = set()
        self.unused_rules = list(rules.rules)
        self.ignored = 0  # Launches that have values, which the rules leave out.
        self.lacking: Counter[str] = Counter()  # Ops that could not be checked, by reason.
        self.unchecked = Unchecked()
        self.sketched = False  # Whether any process was judged by its sketches.
        self.blind = False  # Whether any has neither values nor sketches.
        self.races: list[Race] = []
        self.doubts: list[str] = []  # About NaN that could not be accounted for.
        self._known: dict[_FindingKey, Finding] = {}
        self._counts: Counter[Severity] = Counter()

    def add(self, finding: Finding, process: Process, number: int) -> None:
        key = _FindingKey(
            number, finding.check, finding.severity, finding.op.name, finding.operand, finding.error
        )
        if known := self._known.get(key):
            if known.op is not finding.op:
                known.repeats += 1
                known.repeated_at.append(finding.op.number)
            return
        self._counts[finding.severity] += 1
        if self._counts[finding.severity] <= _FINDINGS:
            finding.process, finding.stack = number, process.stack(finding.op.site.stack)
            self._known[key] = finding
            self.result.findings.append(finding)
        elif self._counts[finding.severity] == _FINDINGS + 1:
            self.result.notes.append(f"only the first {_FINDINGS} {finding.severity}s are listed")

    def gaps(self) -> Iterator[str]:
        result = self.result
        if not result.launches:
            yield "the run has no launches"
        elif self.blind:
            yield f"the run has {result.capture}, not values, so NaN, Inf and references were not checked"
        elif not result.checked and self.ignored:
            yield ALL_IGNORED
        elif not result.checked and not self.lacking:
            yield "no launch in the selection has values"
        yield from (
            f"{count:,} op{'s' * (count > 1)}: {reason}" for reason, count in self.lacking.most_common()
        )
        yield from self.unchecked.gaps()
        yield from self.doubts
        for reference in self.references:
            if reference not in self.tried:
                wanted = (
                    f"launch {reference.launch}"
                    if reference.launch is not None
                    else " or ".join(reference.patterns)
                )
                yield f"{reference.origin} was not used: no launch with values matches {wanted}"


class _Judge:
    """The checks of one process."""

    def __init__(self, process: Process, number: int, tally: _Tally) -> None:
        self._process, self._number, self._tally = process, number, tally
        self._source = TypedProcess(process, tally.rules)
        self._ledger = Ledger(self._source)
        self._writers = OtherWriters(process, has_peers=tally.result.processes > 1)
        self._strays = StrayCheck(self._source, self._writers)
        self._numbers = NumberCheck(self._source, self._ledger, tally.unchecked)
        self._fill = FillCheck(self._source, self._ledger) if process.file.info.fill == "nan" else None
        self._races = race_finder(process, tally.rules, self._source.snapshots)
        self._calls, self._crash = CallCheck(), CrashCheck(process)
        self._values = process.file.info.capture is Capture.VALUES
        # Format 1 had no sketches.
        self._sketches = process.digests_from is not None and not process.info.from_format_1
        tally.sketched |= self._sketches
        tally.blind |= not (self._values or self._sketches)
        self._references = lru_cache(maxsize=4096)(self._references_of)
        self._last: dict[Reference, Op] = {}  # The latest match of each `last_only` reference.
        self._sites: set[int] = set()  # Those that the unused rules have been tried on.

    def add(self, op: Op) -> None:
        self._count(op)
        self._crash.add(op)
        result = self._tally.result
        checked = result.checked
        with self._process.file.checked():
            self._ledger.arrive(op)
            self._report(self._strays.add(op))
            self._report(self._findings(op))
            if self._fill:
                self._report(self._fill.add(op))
            self._follow_numbers(op)
            self._ledger.leave(op)
            if self._races:
                self._races.add(op)
        if op.site.kind is OpKind.LAUNCH and (result.checked == checked or self._tally.unchecked.is_gap(op)):
            result.unjudged.setdefault(self._number, []).append(op.number)

    def finish(self) -> None:
        with self._process.file.checked():
            search = self._races.finish(self._number) if self._races else Search([], set())
        self._tally.races += search.races
        for reference, op in self._last.items():
            if self._has_values(op):
                self._report(self._try([reference], op))
        self._report_numbers(self._numbers.finish())
        if self._fill:
            self._report(self._fill.finish())
        self._report(self._calls.rest())
        if self._sketches and (blind := len(self._writers.blind_launches)):
            self._tally.lacking["given a table of pointers that only --capture values can follow"] += blind
        self._report(self._crash.findings())
        label = f"process {self._number}: " * (self._tally.result.processes > 1)
        self._tally.doubts += [label + gap for gap in self._numbers.verdicts.gaps.values()]
        self._tally.doubts += [
            label + gap for gap in (*search.gaps, *self._strays.gaps[:1], *self._unswept())
        ]
        self._tally.doubts += [label + gap for gap in (self._fill.gaps if self._fill else ())]
        self._tally.result.notes += [
            label + note for note in (*self._numbers.verdicts.notes, *self._strays.notes)
        ]

    def _unswept(self) -> Iterator[str]:
        spared = self._source.spared
        if sweep := next(filter(spared.may_hold_specials, spared.changes), None):
            first, last = spared.launches_of(sweep)
            what = "changed" if sweep.expected else "came to hold NaN or Inf"
            if first == last and is_pool(self._source.process, sweep.allocation):
                yield f"launch {last:,} wrote to its pool outside every operand, where nothing can be checked"
            else:
                # Values must show the memory on both sides of the write, and left alone for a while before.
                window = f"{max(first - 2 * (last - first + 2), 1)}:{last + 1}"
                yield (
                    f"memory whose digests were spared {what} in launches {first}:{last};"
                    f" record with --capture values --launches {window}"
                )
        if spared.has_unswept_pool:
            yield (
                "the recording ended before its pool was swept for stray writes;"
                " record its last launches with --launches"
            )
        if spared.has_unswept_writes:
            yield "the recording ended before what it wrote to a huge tensor was digested"

    def _follow_numbers(self, op: Op) -> None:
        if is_unseen(op) or (op.gaps == Gap.SIZE_LIMIT.value and not self._sketches):
            self._numbers.skip(op)
        elif op.site.kind.moves_data and not op.status and (self._values or self._sketches):
            self._report_numbers(self._numbers.add(op))

    def _report_numbers(self, findings: Iterator[Finding]) -> None:
        for finding in map(self._with_doubt, findings):
            self._report(chain([finding], self._fill.behind(finding) if self._fill else ()))

    def _with_doubt(self, finding: Finding) -> Finding:
        """A sketch shows what any stream wrote while it was being made."""
        op = finding.op
        allocation = next((each.allocation for each in op.operands if each.path == finding.operand), None)
        if self._sketches and op.number in self._writers.contested(allocation or 0):
            finding.notes.append("the recording did not wait, so another stream may have written it")
        if any(self._source.spared.is_unswept(op, operand) for operand in trusted_in(op)):
            finding.notes.append(ON_TRUST)
        return finding

    def _findings(self, op: Op) -> Iterator[Finding]:
        kind = op.site.kind
        if op.gaps and op.gaps & Gap.UNREADABLE and (fault := _detail(op).get("fault")):
            yield from self._crash.fault(op, str(fault))
        yield from self._calls.add(op, _detail(op) if op.status or kind is OpKind.CALL else {})
        if op.status:
            return
        if kind is OpKind.LAUNCH:
            yield from self._launch(op)
        elif op.gaps & ~Gap.SIZE_LIMIT or self._ignored(op):
            return
        elif kind is OpKind.COPY:
            yield from check_copy(self._source, op, _detail(op), self._ledger)
        elif kind is OpKind.MEMSET:
            yield from check_memset(self._source, op, _detail(op))

    def _launch(self, op: Op) -> Iterator[Finding]:
        # Operations on a Gap are slow, and most ops have none.
        selected = not (op.gaps and op.gaps & Gap.UNSELECTED)
        matching = self._references(op.site.kernel) if op.site.kernel and selected else []
        if not (op.gaps and op.gaps & ~(Gap.SIZE_LIMIT | Gap.DEFERRED)):
            yield from check_const(self._source, self._writers, op)
        values = self._has_values(op)
        if values or self._has_sketches(op):
            ignored = self._tally.rules.ignores(op)
            self._tally.ignored += ignored
            self._tally.result.checked += not ignored
        elif self._values and not op.gaps:
            self._tally.lacking["values are missing"] += 1
        if matching:
            self._last |= {reference: op for reference in matching if reference.last_only}
            each_time = [r for r in matching if not r.last_only and r.launch in (None, op.launch)]
            yield from self._try(each_time, op) if values else ()
            if each_time and self._values and not values and self._has_sketches(op):
                self._tally.lacking["past --max-size, so not tried against a reference"] += 1

    def _try(self, references: list[Reference], op: Op) -> Iterator[Finding]:
        self._tally.tried.update(references)
        trials = [Trial(self._source, op, reference).findings() for reference in references]
        self._tally.result.referenced += not self._tally.rules.ignores(op) and any(
            all(finding.severity is not Severity.ERROR for finding in findings) for findings in trials
        )
        return chain.from_iterable(trials)

    def _has_values(self, op: Op) -> bool:
        return self._values and not op.gaps and all(map(self._source.change, op.operands))

    def _has_sketches(self, op: Op) -> bool:
        return self._sketches and op.gaps & ~Gap.DEFERRED.value == Gap.SIZE_LIMIT.value * self._values

    def _ignored(self, op: Op) -> bool:
        return any(self._tally.rules.treatment(op, operand).ignore for operand in op.operands)

    def _count(self, op: Op) -> None:
        tally = self._tally
        tally.result.launches += op.site.kind is OpKind.LAUNCH
        if op.gaps and not op.gaps & Gap.UNSELECTED and not self._has_sketches(op):
            named = f"{op.site.call}, " if op.site.kind is OpKind.CALL else ""
            tally.lacking.update(named + reason for reason in Gap(op.gaps).reasons)
        if tally.unused_rules and op.site.id not in self._sites:
            self._sites.add(op.site.id)
            tally.unused_rules = [rule for rule in tally.unused_rules if not rule_applies(rule, op)]

    def _references_of(self, kernel: Kernel) -> list[Reference]:
        return [r for r in self._tally.references if any(kernel_matches(each, kernel) for each in r.patterns)]

    def _report(self, findings: Iterator[Finding]) -> None:
        for finding in findings:
            self._tally.add(finding, self._process, self._number)


def _detail(op: Op) -> dict[str, Any]:
    """Unlike `detail_of`, this raises on bad JSON, which is then reported as damage to the run."""
    return dict(json.loads(op.detail or "{}"))
