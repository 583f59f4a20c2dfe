"""References: functions tied to kernels by a decorator, and files of expected values."""

import re
import runpy
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, Unpack

from hiptrace.compare.check.expected import expected_values
from hiptrace.compare.config import Choices, checked_choices
from hiptrace.compare.rules import split_selector
from hiptrace.model.errors import HiptraceError

Function = TypeVar("Function", bound=Callable[..., Any])
# While a file of references runs, the last list gathers them. At other times the decorator keeps nothing.
_collecting: list[list["Reference"]] = []


@dataclass(eq=False)
class Reference:
    origin: str  # file:line of a function, or the file of expected values.
    patterns: tuple[str, ...]  # Globs of kernel names.
    function: Callable[..., Any]
    output: str | None = None  # The operand that a returned array stands for.
    choices: dict[str, Any] = field(default_factory=dict)  # Keywords of Tolerance.changed.
    last_only: bool = False  # Whether it judges only the last matching launch of each process.
    launch: int | None = None  # The one launch that it judges, if the user gave a number.


def reference(
    pattern: str, *more_patterns: str, output: str | int | None = None, **choices: Unpack[Choices]
) -> Callable[[Function], Function]:
    """Ties a function to the kernels that match a glob, for `hiptrace check --reference FILE`.

    The function takes the kernel's arguments and returns or fills in its outputs. `output` names the
    argument that a returned array stands for, where that is not evident. The function is left as it is.
    """
    patterns = (pattern, *more_patterns)
    if not all(isinstance(each, str) for each in patterns):
        raise HiptraceError("a reference needs a kernel's name", 'write @hiptrace.reference("my_kernel")')
    given = checked_choices(choices)
    caller = traceback.extract_stack(limit=2)[0]

    def register(function: Function) -> Function:
        path = f"arg{output}" if isinstance(output, int) else output
        for found in _collecting[-1:]:
            found.append(Reference(f"{caller.filename}:{caller.lineno}", patterns, function, path, given))
        return function

    return register


def load_references(text: str) -> list[Reference]:
    """`refs.py`, or `[KERNEL[:OPERAND]=]FILE` for a .npy or .npz file. KERNEL may be a launch's number."""
    selector, name = "", text
    if not Path(text).exists() and "=" in text:
        selector, _, name = text.partition("=")
    path = Path(name)
    if not path.is_file():
        raise HiptraceError(f"there is no file {path}", "check the path given to --reference")
    if path.suffix.lower() in (".npy", ".npz"):
        return [_expected(path, selector)]
    if path.suffix != ".py" or selector:
        raise HiptraceError(
            f"{text} is not a reference", "name a .py file, or KERNEL:OPERAND=FILE for a .npy or .npz file"
        )
    return _functions(path)


def describe_exception(error: BaseException, file: str) -> str:
    """`file:line: Type: text`, with the innermost line of the traceback that lies in the user's `file`."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    line = lines[-1] if lines else error.lineno if isinstance(error, SyntaxError) else None
    text = " ".join((error.msg if isinstance(error, SyntaxError) else str(error)).split())[:400]
    kind = "" if isinstance(error, HiptraceError) else type(error).__name__
    return ": ".join(filter(None, [f"{file}:{line}" if line else file, kind, text]))


def _functions(path: Path) -> list[Reference]:
    found: list[Reference] = []
    _collecting.append(found)
    folder = str(path.resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)  # So that it can import what lies beside it.
    try:
        runpy.run_path(str(path), run_name="hiptrace_references")
    except (Exception, SystemExit) as error:
        fix = "" if isinstance(error, HiptraceError) else "correct that file"
        raise HiptraceError(describe_exception(error, str(path)), fix) from None
    finally:
        _collecting.pop()
    if not found:
        raise HiptraceError(
            f"{path} has no references", 'decorate a function with @hiptrace.reference("my_kernel")'
        )
    return found


def _expected(path: Path, selector: str) -> Reference:
    kernel, operand = split_selector(selector) if selector else ("*", "*")
    number = int(kernel) if re.fullmatch(r"[0-9]{1,18}", kernel) else None
    patterns, output = (kernel if number is None else "*",), None if operand == "*" else operand
    function = expected_values(path, output)
    return Reference(str(path), patterns, function, output, last_only=number is None, launch=number)
