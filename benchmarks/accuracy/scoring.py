"""Scores the JSON of `hiptrace diff` against a case's truth.

           a planted fault                             a harmless change
right      `origins` names it, and nothing innocent    no origin or suspect; `same`, or `growth`
wrong      an innocent op is in `origins`              any op is in `origins`
missed     `same` or `growth`, and it is no suspect    -
unsure     all else: it is only a suspect, the verdict is `inconclusive`, or `diverged` gives no cause

A fault is **faint** if the error that it adds is at most `FAINT_FACTOR` times the noise at the same output:
what the harmless changes alone make of it, plus one unit in the last place. Both are measured by the program,
without hiptrace. Under values either the error of the whole or that of the worst element may stand out; under
digests only that of the whole, which is all that a sketch holds. Faint cases are counted apart whatever the
verdict, and do not enter the share that is right. A wrong name counts against hiptrace there too.
"""

import contextlib
import io
import json
import subprocess
import traceback
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from .cases import Case, Planted

Json = dict[str, Any]
FAINT_FACTOR = 4  # Innocent steps of a bf16 Llama gave up to 2.2 times the error that they got.
_LONGEST_STEP = 12  # A step of more launches holds the fault without naming it.


class Score(Enum):
    RIGHT = "right"
    UNSURE = "unsure"
    MISSED = "missed"
    WRONG = "wrong name"
    FAILED = "no verdict"


class Scored(NamedTuple):
    application: str
    case: Case
    score: Score
    said: str


def score_case(folder: Path, case: Case, hiptrace: Sequence[str] | None = None) -> Scored:
    """`hiptrace` is another command to score. By default this checkout's runs, in this process."""
    arguments = ["diff", str(folder / case.a), str(folder / case.b), "--json", *case.options]
    output, errors = _run_elsewhere(hiptrace, arguments) if hiptrace else _run_here(arguments)
    try:
        document = json.loads(output)
    except json.JSONDecodeError:
        return Scored(folder.name, case, Score.FAILED, errors.strip().rpartition("\n")[2])
    return Scored(folder.name, case, judge(document, case.planted, case.excused), _summary(document))


def judge(document: Json, planted: Sequence[Planted], excused: Sequence[Planted] = ()) -> Score:
    def is_planted(op: Json) -> bool:
        return any(_names(op, fault) for fault in planted)

    origins = [op for op in document["origins"] if is_planted(op) or not any(_names(op, x) for x in excused)]
    if origins:
        if not all(map(is_planted, origins)):
            return Score.WRONG
        narrow = any(len(_step(origin, "b")) <= _LONGEST_STEP for origin in origins)
        return Score.RIGHT if narrow else Score.UNSURE
    if document["origins"]:
        return Score.UNSURE if planted else Score.RIGHT
    verdict = document["verdict"]
    if not (verdict == "same" or (verdict == "diverged" and document["growth"])):
        return Score.UNSURE
    if planted:
        return Score.UNSURE if any(map(is_planted, document["suspects"])) else Score.MISSED
    return Score.UNSURE if document["suspects"] else Score.RIGHT


def short_name(name: str) -> str:
    return name.partition("(")[0]


def _names(op: Json, fault: Planted) -> bool:
    if fault.launch_b in _step(op, "b") or fault.launch_a in _step(op, "a"):
        return True
    given = {key: value for key, value in vars(fault).items() if value is not None}
    if "operator" in given and given.pop("operator") not in op["operators"]:
        return False
    found = op | {"name": short_name(op["name"])}
    return all(found[key] == value for key, value in given.items())


def _step(op: Json, side: str) -> list[int]:
    return (op.get("launches") or {}).get(side) or []


def _summary(document: Json) -> str:
    parts = [document["verdict"] + (" with growth" if document["growth"] else "")]
    for key in ("origins", "suspects"):
        if ops := document[key]:
            more = f" and {len(ops) - 3} more" if len(ops) > 3 else ""
            parts.append(f"{key} {', '.join(map(_label, ops[:3]))}{more}")
    return "; ".join(parts)


def _label(op: Json) -> str:
    name = f"{op['module']}: {op['operator']}" if op.get("operator") else short_name(op["name"])
    place = f"#{op['occurrence']}" if op["occurrence"] else f"op {op['op_b'] or op['op_a']}"
    return f"{name} {place}" + ("" if op["kind"] == "kernel" else f" ({op['kind']})")


def _run_elsewhere(hiptrace: Sequence[str], arguments: list[str]) -> tuple[str, str]:
    done = subprocess.run([*hiptrace, *arguments], capture_output=True, text=True)
    return done.stdout, done.stderr


def _run_here(arguments: list[str]) -> tuple[str, str]:
    """A process for each case would spend most of its time on imports."""
    from hiptrace.cli.main import app

    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            app(arguments, standalone_mode=False)
        except Exception:
            traceback.print_exc()
    return output.getvalue(), errors.getvalue()
