"""Builds the rules of a comparison from hiptrace.toml and the user's options."""

import codecs
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypedDict

from hiptrace.compare.rules import Rule, Rules, split_selector
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.elements import is_float, parse_type
from hiptrace.model.errors import HiptraceError
from hiptrace.model.paths import PathLike

FILE_NAME = "hiptrace.toml"


class Choices(TypedDict, total=False):
    """The ways to compare, wherever they are given: the keywords of Tolerance.changed."""

    exact: bool
    atol: float
    rtol: float
    ulp: int
    epsilon: float
    tolerance: str
    unordered: bool
    first: int


_CHOICES: dict[str, type] = Choices.__annotations__
_LIMITS = {key: _CHOICES[key] for key in ("atol", "rtol", "ulp")}
_KEPT_UNDER_EXACT = ("unordered", "first")
_TOP = _CHOICES | {"types": dict, "rule": list}
_RULE = _CHOICES | {"kernel": str, "module": str, "operand": str, "dtype": str, "ignore": bool}
_EXPECTED = {
    float: "a number",
    int: "a whole number",
    bool: "true or false",
    str: "a string in quotes",
    dict: "a table, as in [types.f16]",
    list: "a list of tables, each headed [[rule]]",
}


def load_rules(
    *,
    config: PathLike | None = None,
    dtype: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    **choices: Any,
) -> Rules:
    """`choices` are those of `Choices`; None and False mean not given.

    `config` defaults to hiptrace.toml in the current folder, if there is one.
    """
    choices = checked_choices({name: value for name, value in choices.items() if value is not False})
    path = Path(config) if config else Path(FILE_NAME) if Path(FILE_NAME).is_file() else None
    tolerance, rules = _read(path) if path else (Tolerance(), [])
    if choices.get("exact"):
        rules = [
            replace(r, choices={k: v for k, v in r.choices.items() if k in _KEPT_UNDER_EXACT}) for r in rules
        ]
    for text in dtype or ():
        selector, equals, name = text.rpartition("=")
        if not equals:
            raise HiptraceError(f"--dtype {text[:80]!r} names no operand", "write it as 'gemm*:arg2=bf16'")
        rules.append(Rule(f"--dtype {text}", *split_selector(selector), dtype=parse_type(name)))
    rules += [Rule(f"--ignore {text}", *split_selector(text), ignore=True) for text in ignore or ()]
    return Rules(tolerance.changed(**choices), rules, str(path) if path else None)


def checked_choices(choices: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None. Bad ones are rejected now, while their place can be named."""
    given = _checked({name: value for name, value in choices.items() if value is not None}, _CHOICES)
    Tolerance().changed(**given)
    return given


def _read(path: Path) -> tuple[Tolerance, list[Rule]]:
    try:
        raw = path.read_bytes()
        wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if wide else "utf-8-sig", errors="replace")
        document = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except OSError as error:
        raise HiptraceError(f"cannot read {path}: {error.strerror}", "check the path") from None
    except (ValueError, RecursionError) as error:
        raise HiptraceError(f"{path} is not valid TOML: {error}", "correct that line") from None
    where = str(path)
    try:
        top = _checked(document, _TOP)
        types, tables = top.pop("types", {}), top.pop("rule", [])
        tolerance = Tolerance().changed(**top)
        for name, table in types.items():
            where = f"{path}, [types.{name}]"
            tolerance = _with_type(tolerance, name, _checked(table, _LIMITS))
        rules = []
        for number, table in enumerate(tables, 1):
            where = f"{path}, rule {number}"
            rules.append(_rule(where, _checked(table, _RULE)))
    except HiptraceError as error:
        raise HiptraceError(f"{where}: {error}") from None
    return tolerance, rules


def _checked(table: object, keys: Mapping[str, type]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise HiptraceError("this is not a table", f"give it some of the keys {', '.join(keys)}")
    for key, value in table.items():
        if key not in keys:
            close = get_close_matches(key.lower(), keys, 1)
            fix = f"did you mean {close[0]!r}?" if close else f"use {', '.join(keys)}"
            raise HiptraceError(f"unknown key {key!r}", fix)
        kind = {float: Real, int: Integral}.get(keys[key], keys[key])  # NumPy's numbers too.
        if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
            raise HiptraceError(f"{key} is {value!r:.80}", f"it must be {_EXPECTED[keys[key]]}")
    return dict(table)


def _with_type(tolerance: Tolerance, name: str, numbers: dict[str, Any]) -> Tolerance:
    scalar = parse_type(name).fields[0].scalar
    if not is_float(scalar):
        raise HiptraceError("integers are always compared exactly", "remove the table")
    limit = tolerance.changed(**numbers).limits[scalar.name]
    return replace(tolerance, limits={**tolerance.limits, scalar.name: limit})


def _rule(origin: str, table: dict[str, Any]) -> Rule:
    kernel, operand = table.pop("kernel", "*"), table.pop("operand", "*")
    module = table.pop("module", None)
    if not table:
        raise HiptraceError("it says nothing to do", "add a limit such as rtol, or dtype, or ignore = true")
    dtype = parse_type(table.pop("dtype")) if "dtype" in table else None
    ignore = table.pop("ignore", False)
    return Rule(origin, kernel, operand, checked_choices(table), dtype, ignore, module)
