"""The public `diff`, and the objects through which it shows the comparator's result."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Self, Unpack

from hiptrace._runs import listed
from hiptrace.compare.config import Choices, load_rules
from hiptrace.compare.detail import Mismatches, mismatches
from hiptrace.compare.diff import diff_runs, each_op
from hiptrace.compare.results import OperandResult, OpResult, Stretch
from hiptrace.compare.values.mismatch import number_pair
from hiptrace.model.elements import Array
from hiptrace.model.errors import HiptraceError
from hiptrace.model.layouts import index_text
from hiptrace.model.paths import PathLike
from hiptrace.report.json.diff import describe_op, describe_results, diff_document
from hiptrace.report.json.races import describe_race
from hiptrace.report.text.verdict import verdict_lines
from hiptrace.report.wording.commands import option_words
from hiptrace.report.wording.differences import estimate_text, numbered
from hiptrace.report.wording.jobs import title
from hiptrace.report.wording.operands import compared_layout
from hiptrace.store.reader import Run


class Options(Choices, total=False):
    """The keywords of `hiptrace.diff`, named after the options of `hiptrace diff`."""

    ignore: Iterable[str]
    dtype: Iterable[str]
    config: PathLike
    baseline: Iterable[PathLike]


class ArgumentDiff:
    """One operand of a pair of ops. Each array holds the indices of elements, and is read on demand."""

    def __init__(self, owner: "Diff", result: OpResult, path: str) -> None:
        self._owner, self._result = owner, result
        self.path = path

    @property
    def mismatches_before(self) -> Array:
        return self._mismatches.before

    @property
    def mismatches_after(self) -> Array:
        return self._mismatches.after

    @property
    def changed_only_in_a(self) -> Array:
        return self._mismatches.only_a

    @property
    def changed_only_in_b(self) -> Array:
        return self._mismatches.only_b

    def __repr__(self) -> str:
        return f"<{self.path} of {self._result.name}>"

    @cached_property
    def _mismatches(self) -> Mismatches:
        owner = self._owner
        return mismatches(owner._a, owner._b, owner._rules, self._result, self.path)


class OpDiff:
    """A launch, copy or memset, and its partner. It has the fields of `first` in `diff --json`."""

    def __init__(self, owner: "Diff", result: OpResult) -> None:
        self._owner, self._result = owner, result
        fields = describe_op(result)
        self.kind: str = fields["kind"]
        self.name: str = fields["name"]
        self.occurrence: int | None = fields["occurrence"]
        self.launch_a: int | None = fields["launch_a"]
        self.launch_b: int | None = fields["launch_b"]
        self.operator: str | None = fields["operator"]
        self.module: str | None = fields["module"]
        self.phase: str | None = fields["phase"]
        self.operand: str | None = fields["operand"]
        self.dtype: str | None = fields["dtype"]
        self.first_index: int | None = fields["first_index"]
        self.count: int | None = fields["count"]
        self.op_a: int | None = result.a and result.a.number  # Its place among its process's ops, from 1.
        self.op_b: int | None = result.b and result.b.number
        self.status: str = result.status.value
        self.certainty: str | None = fields["certainty"]
        self.reason: str = fields["reason"]
        self.launches: dict[str, list[int]] = fields["launches"]  # Of its step, under "a" and "b".
        self.matches: bool = result.matches

    @property
    def differences(self) -> list[str]:
        """In words: each operand that differs, then what else does, such as the grid."""
        return [*map(_difference, self._result.operands), *self._result.context, *self._result.notes]

    @cached_property
    def args(self) -> dict[str, ArgumentDiff]:
        """By path, as A names them. Empty if the op is in one run only."""
        result = self._result
        paths = [each.path for each in result.a.operands] if result.a and result.b else []
        return {path: ArgumentDiff(self._owner, result, path) for path in paths}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpDiff) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"<{self.status}: {numbered(self._result.op)}, {title(self._result.op)}>"

    @property
    def _identity(self) -> object:
        """What equality rests on. `Diff.ops` compares again, so one op can have two result objects."""
        return self._owner, self._result.pairing, self.op_a, self.op_b


class Diff:
    """The result of `hiptrace.diff`. `str()` gives what the command prints."""

    def __init__(self, run_a: PathLike, run_b: PathLike, options: Options) -> None:
        if unknown := sorted(options.keys() - Options.__annotations__.keys()):
            raise HiptraceError(f"unknown option {unknown[0]}", f"use {', '.join(Options.__annotations__)}")
        choices: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        baselines = choices.pop("baseline", ())
        choices |= {name: listed(choices.get(name, ())) for name in ("ignore", "dtype")}
        self._rules = load_rules(**choices)
        with ExitStack() as opened:
            paths = [run_a, run_b, *([baselines] if isinstance(baselines, str | os.PathLike) else baselines)]
            self._a, self._b, *self._baselines = (opened.enter_context(Run(path)) for path in paths)
            self._result = diff_runs(self._a, self._b, self._rules, baselines=self._baselines)
            self._opened = opened.pop_all()
        self._result.options = option_words(choices | {"baseline": [run.path for run in self._baselines]})
        first = self._result.first
        self.verdict: str = self._result.verdict.value  # same, diverged or inconclusive
        self.origins: list[OpDiff] = [OpDiff(self, origin) for origin in self._result.origins]
        self.suspects: list[OpDiff] = [OpDiff(self, suspect) for suspect in self._result.suspects]
        self.results: dict[str, Any] = describe_results(self._result.results)
        self.races: list[dict[str, Any]] = [describe_race(race) for race in self._result.races]
        self.first: OpDiff | None = next(iter(self.origins), OpDiff(self, first)) if first else None

    @cached_property
    def ops(self) -> Sequence[OpDiff]:
        """Every launch, copy and memset, in order. Its first use compares the runs again."""
        steps: list[OpResult | Stretch] = []
        diff_runs(self._a, self._b, self._rules, baselines=self._baselines, observe=steps.append)
        return [OpDiff(self, result) for step in steps for result in each_op(self._a, self._b, step)]

    def to_dict(self) -> dict[str, Any]:
        """What `diff --json` prints."""
        return diff_document(self._result)

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return "\n".join(verdict_lines(self._result))

    def __repr__(self) -> str:
        return f"<diff: {self.verdict}>"


def diff(run_a: PathLike, run_b: PathLike, **options: Unpack[Options]) -> Diff:
    """Compares two runs, each a path or a `Run`."""
    return Diff(run_a, run_b, options)


def _difference(operand: OperandResult) -> str:
    parts = ["differed before"] * operand.input_differs
    output = operand.output
    if operand.estimate:
        parts.append(f"differs after: {estimate_text(operand.estimate)}")
    elif output and output.count and output.first:
        index = index_text(compared_layout(operand), output.first.index)
        a, b = number_pair(output.first.a, output.first.b)
        parts.append(f"{output.count:,} differ after, first at {index}: {a} in A, {b} in B")
    elif operand.output_differs:
        parts.append("differs after" + ", within tolerance" * bool(output))
    return f"{operand.path}: {'; '.join(parts) or 'differs only in bytes that nothing wrote'}"
