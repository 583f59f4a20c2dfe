"""`scripts/bench accuracy`: records what a corpus lacks, scores it, and prints the tables."""

import argparse
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from fnmatch import fnmatch
from pathlib import Path

from measuring import Result, scratch

from . import hip_cases, torch_cases
from .cases import LEVELS, Recorder, has_cases, load_cases, save_cases
from .scoring import Score, Scored, score_case
from .table import count_wrong, share_right, shortfall_lines, table_lines

_QUICK = ["heat", "transformer"]
_TARGETS = {"values": 0.9, "against": 0.99}  # Digests are a first look, and may leave it to values.


def recorders() -> dict[str, Recorder]:
    """The applications that can run on this machine."""
    return hip_cases.recorders() | torch_cases.recorders()


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("accuracy").add_argument
    add("--corpus", type=Path, metavar="DIR", help="keep the recordings here, and reuse those that are there")
    add("--kept", action="store_true", help="score only what the corpus has, and record nothing")
    add("--only", action="append", metavar="GLOB", help="only these applications; repeatable")
    add("--level", choices=LEVELS, help="record and score only this level")
    add("--seed", type=int, default=0, help="other data and other faults, for what is recorded anew")
    add("--hiptrace", type=shlex.split, metavar="COMMAND", help="score this command's diff instead")


def main(options: argparse.Namespace) -> Iterator[Result]:
    with nullcontext(options.corpus) if options.corpus else scratch() as corpus:
        folders = _gather(corpus, options)
        if not folders:
            yield "accuracy", "no application was picked, kept or able to run here", "at least one", False
        for level in _levels(options):
            scores = [
                score_case(folder, case, options.hiptrace)
                for folder in folders
                for case in load_cases(folder)
                if case.level == level
            ]
            if scores:
                print(*shortfall_lines(scores), "", *table_lines(level, scores), "", sep="\n")
                yield from _results(level, scores)
            elif folders and options.level:
                yield f"accuracy with {level}", "the corpus was recorded at another level", "a case", False


def _levels(options: argparse.Namespace) -> Sequence[str]:
    return [options.level] if options.level else LEVELS


def _gather(corpus: Path, options: argparse.Namespace) -> list[Path]:
    patterns = options.only or (_QUICK if options.quick else ["*"])

    def picked(name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in patterns)

    for name, record in ({} if options.kept else recorders()).items():
        folder = corpus / name
        if picked(name) and not has_cases(folder):
            print(f"recording {name}", file=sys.stderr, flush=True)
            partial = corpus / f".{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            save_cases(partial, record(partial.resolve(), options.seed, _levels(options)))
            partial.rename(folder)
    return [folder for folder in sorted(corpus.glob("[!.]*")) if picked(folder.name) and has_cases(folder)]


def _results(level: str, scores: Sequence[Scored]) -> Iterator[Result]:
    wrong, right = count_wrong(scores), share_right(scores)
    yield f"accuracy with {level}, wrong names", f"{wrong} in {len(scores)} cases", "none", not wrong
    if target := _TARGETS.get(level):
        yield f"accuracy with {level}, right", f"{right:.1%}", f"at least {target:.0%}", right >= target
    if failed := sum(each.score is Score.FAILED for each in scores):
        yield f"accuracy with {level}, diffs that gave no verdict", str(failed), "none", False
