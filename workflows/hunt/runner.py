"""Makes a hunt's recordings in one folder, and hands each pair of digest runs to the search."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from hiptrace.agent.inject.commands import check_command
from hiptrace.compare.results import Remark, Topic, Verdict
from hiptrace.model.errors import HiptraceError
from hiptrace.model.options import DEFAULT_MAX_SIZE, Fill, RecordOptions, Tripwire
from hiptrace.model.runs import Capture
from hiptrace.model.selectors import LaunchRange
from hiptrace.report.html.diff import DiffReport
from hiptrace.report.text.status import status_line
from hiptrace.report.wording.jobs import title
from hiptrace.report.wording.layout import counted
from hiptrace.report.wording.names import shorten
from hiptrace.store.reader import Run
from hiptrace.workflows.against import steered
from hiptrace.workflows.hunt.confirm import Confirmer
from hiptrace.workflows.hunt.replays import settle_by_replay
from hiptrace.workflows.hunt.reruns import Comparer, Outcome, Program, Reruns
from hiptrace.workflows.hunt.search import search
from hiptrace.workflows.record import record_command

_WINDOW_BYTES = DEFAULT_MAX_SIZE // 2
_OWN_FILE = re.compile(r"(good|bad|run\d+)-(digests|values|against|repair)(-\d+)?\.(hiptrace|log)")


@dataclass
class Hunt:
    folder: Path
    options: RecordOptions  # For every recording. The hunt sets the level, and narrows the launches.
    comparer: Comparer
    reruns: int  # The most value recordings of each command, for one pair of digest runs.
    max_size: int | None
    say: Callable[[str], None]
    confirms: bool = False
    recordings: int = 0
    comparisons: int = 0
    disagreements: Counter[str] = field(default_factory=Counter)  # By the name of the op blamed.

    def between(self, good: Sequence[str], bad: Sequence[str]) -> Outcome:
        programs = self._survey("good", good), self._survey("bad", bad)
        return self._confirm(self._compare(*programs), *programs)

    def repeat(self, command: Sequence[str], runs: int, *, keep_going: bool) -> Outcome:
        """Compares each run with the first. Only the earliest outcome of the gravest kind keeps its files."""
        first, outcomes = self._survey("run1", command), list[Outcome]()  # At most one: the gravest.
        for number in range(2, runs + 1):
            earlier = set(self.folder.iterdir())
            outcome = self._compare(first, rerun := self._survey(f"run{number}", command))
            if blamed := outcome.result.first:
                self.say(f"run {number} disagrees with run 1 at {title(blamed.op)}")
            if outcomes and _gravity(outcome) <= _gravity(outcomes[0]):
                _remove(set(self.folder.iterdir()) - earlier)
            else:
                _remove(earlier - {first.digests, first.digests.with_suffix(".log")} if outcomes else ())
                outcomes, gravest = [outcome], rerun
            if (blamed and not keep_going) or not outcome.result.coverage.compared:
                break
        places = ", ".join(f"{n} at {shorten(name)}" for name, n in self.disagreements.most_common(5))
        if len(self.disagreements) == 1:
            places = f"at {shorten(next(iter(self.disagreements)))}"
        tally = f"{self.disagreements.total()} of {counted(self.comparisons, 'rerun')} disagreed with run 1"
        outcome = self._confirm(outcomes[0], first, gravest)
        outcome.result.coverage.notes.insert(0, Remark(tally + (places and f", {places}"), Topic.HUNT))
        return outcome

    def record(
        self,
        name: str,
        command: Sequence[str],
        window: LaunchRange | None = None,
        fill: Fill | None = None,
        tripwire: Tripwire | None = None,
    ) -> Path:
        """Records values in `window`, or else digests."""
        level, launches = (Capture.VALUES, window) if window else (Capture.DIGESTS, self.options.launches)
        what = level.value + f" of launches {launches}" * (launches != LaunchRange())
        self.say(f"recording {name}: {what}" + f", with --fill {fill}" * bool(fill))
        options = replace(self.options, capture=level, launches=launches, fill=fill or self.options.fill)
        if tripwire:  # Any launch may be the one, whatever the user selected.
            options = replace(options, tripwire=tripwire, kernels=(), modules=())
        return self._run(f"{name}-{level.value}", command, options)

    def record_against(self, program: Program, run: Path, repair: Sequence[str]) -> Path:
        """Follows the window of `run`, which lies within any that the user chose."""
        repairing = f", repairing {', '.join(repair)}" * bool(repair)
        self.say(f"recording {program.name}: against {run.stem}{repairing}")
        options = replace(self.options, capture=Capture.VALUES, launches=LaunchRange())
        options = steered(options, run, None, repair=repair, rules=self.comparer.rules)
        return self._run(f"{program.name}-{'repair' if repair else 'against'}", program.command, options)

    def _run(self, stem: str, command: Sequence[str], options: RecordOptions) -> Path:
        """The program's output goes to a log beside the run."""
        stems = (stem + f"-{number}" * (number > 1) for number in count(1))
        path = next(p for s in stems if not (p := self.folder / f"{s}.hiptrace").exists())
        if self.max_size:  # An aim may be missed, so the limit lies above it where the disk allows.
            roomy = min(max(2 * self.max_size, DEFAULT_MAX_SIZE), self._free_bytes() // 2)
            options = replace(options, max_size=max(self.max_size, roomy))
        with open(path.with_suffix(".log"), "wb") as log, status_line() as progress:
            recorded = record_command(
                command, path, options=options, stdout=log, stderr=log, progress=progress
            )
        self.recordings += 1
        if recorded.unused:
            raise HiptraceError(recorded.problems[0], f"its output is in {log.name}")
        return recorded.path

    def write_page(self, path: Path, outcome: Outcome) -> None:
        """The runs are compared again for the page's rows, which a result lacks."""
        with Run(outcome.proof[0]) as a, Run(outcome.proof[1]) as b:
            report = DiffReport(a, b, self.comparer.rules)
            self.comparer.diff(a, b, report.observe)
            report.write(path, outcome.result)

    def _survey(self, name: str, command: Sequence[str]) -> Program:
        return Program(name, command, self.record(name, command))

    def _budget(self) -> int:
        return self.max_size or min(self._free_bytes() // 5, _WINDOW_BYTES)

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    def _confirm(self, outcome: Outcome, good: Program, bad: Program) -> Outcome:
        if not self.confirms:
            return outcome
        confirmer = Confirmer(good, bad, self.comparer, self._budget(), self.record, self.record_against)
        return confirmer.confirm(outcome)

    def _compare(self, good: Program, bad: Program) -> Outcome:
        with Run(good.digests) as a, Run(bad.digests) as b:
            reruns = Reruns((good, bad), (a, b), self.comparer, self.record, self.reruns)
            outcome = search(reruns, self._budget(), self.say)
        settle_by_replay(outcome, self.comparer, self.options.wait, self.say)
        self.comparisons += 1
        if outcome.result.first:
            self.disagreements[outcome.result.first.name] += 1
        return outcome


def make_folder(
    folder: Path | None, commands: Sequence[Sequence[str]], *, force: bool, needed: Sequence[Path]
) -> Path:
    """A folder for the runs, once the commands are known to exist.

    `force` removes what an earlier hunt recorded there, unless one of those runs is `needed`.
    """
    for command in commands:
        check_command(list(command), os.environ, None)
    folder = folder or next(path for number in count(1) if not os.path.lexists(path := Path(f"hunt{number}")))
    try:
        folder.mkdir(exist_ok=True)
        if force:
            earlier = [path for path in folder.iterdir() if _OWN_FILE.fullmatch(path.name)]
            if lost := {path.resolve() for path in earlier} & {path.resolve() for path in needed}:
                raise HiptraceError(f"--force would remove the baseline {min(lost)}", "move it elsewhere")
            _remove(earlier)
        elif any(folder.iterdir()):
            raise HiptraceError(
                f"{folder} is not empty", "name a new folder, or replace an earlier hunt's runs with --force"
            )
    except OSError as error:
        raise HiptraceError(f"cannot use {folder}: {error.strerror}", "name another folder with -o") from None
    return folder


def _gravity(outcome: Outcome) -> int:
    return [Verdict.SAME, Verdict.INCONCLUSIVE, Verdict.DIVERGED].index(outcome.result.verdict)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
