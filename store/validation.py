"""Checks that what a run holds has the shape that its readers rely on. Each check raises ValueError."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from hiptrace.model.rows import Row
from hiptrace.store import schema

_Value = TypeVar("_Value")
_SQL_TYPES = {int: "integer", str: "text", bytes: "blob"}
_MOST_OPS = 1 << 36  # A week at 100,000 a second.
_LARGEST = 1 << 56  # More than any address, size or count, and small enough to add without overflow.


def _absent(table: str, column: str, owner: str, key: str = "id") -> str:
    match = f"o.process = {table}.process AND o.{key} = {table}.{column}"
    return f"{column} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {owner} AS o WHERE {match})"


def _outside(low: int, *columns: str) -> str:
    return " OR ".join(f'"{column}" NOT BETWEEN {low} AND {_LARGEST}' for column in columns)


_IMPOSSIBLE = (
    ("ops", _outside(0, "number", "launch", "occurrence", "gaps") + " OR launch > number"),
    ("ops", "CASE WHEN json_valid(detail) THEN json_type(detail) != 'object' ELSE detail IS NOT NULL END"),
    ("ops", _absent("ops", "site", "sites")),
    ("sites", _outside(0, "stream", "thread") + " OR " + _outside(-1, "device")),
    ("sites", "kind = 'launch' AND kernel IS NULL"),
    ("allocations", _outside(0, "id", "size", "born")),
    (
        "operands",
        _outside(0, "position", "offset", "size", "parent", "held_at") + " OR role NOT BETWEEN 0 AND 3",
    ),
    (
        "operands",
        "parent >= position OR length(before) != 16 OR length(after) != 16 OR length(outside) != 16",
    ),
    ("operands", _absent("operands", "allocation", "allocations")),
    ("operands", _absent("operands", "op", "ops", "number")),
)
_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def well_typed(value: _Value) -> _Value:
    """A record that was parsed from JSON, if each of its fields is of the declared type."""
    for name, declared in _hints(type(value)).items():
        if not _is_a(getattr(value, name), declared):
            raise ValueError(f"its {name} is of the wrong type")
    return value


def _is_a(value: Any, declared: Any) -> bool:
    kind, parts = get_origin(declared) or declared, get_args(declared)
    if kind is Any:
        return True
    if kind is UnionType:
        return any(_is_a(value, part) for part in parts)
    if kind is int:
        return type(value) is int and abs(value) < 1 << 63
    if not isinstance(value, int | float if kind is float else str if issubclass(kind, str) else kind):
        return False
    if parts and isinstance(value, Iterable):
        items, part = (value.values(), parts[1]) if isinstance(value, dict) else (value, parts[0])
        return all(_is_a(item, part) for item in items)
    return not hasattr(value, "_fields") or well_typed(value) is value


def check_numbering(fetch: Callable[[str], list[Row]], process: int, last_op: int) -> None:
    """Readers walk the numbers of the ops, so an absurd one would keep them for ever."""
    first_op = fetch(f"SELECT min(number) FROM ops WHERE process = {process:d}")[0][0] or 0
    file_bytes = fetch("PRAGMA page_count")[0][0] * fetch("PRAGMA page_size")[0][0]
    if not 0 <= first_op <= last_op <= min(first_op + file_bytes, _MOST_OPS):
        raise ValueError("its ops have impossible numbers")


def check_rows(fetch: Callable[[str], list[Row]]) -> None:
    """Reads the whole file, so it is only for explaining a failure."""
    if (verdict := fetch("PRAGMA quick_check(1)")[0][0]) != "ok":
        raise ValueError(" ".join(verdict.split()))
    for table, condition in (*_wrong_types(), *_IMPOSSIBLE):
        if fetch(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1"):
            raise ValueError(f"its table {table} has an impossible row")


def _wrong_types() -> Iterator[tuple[str, str]]:
    for table in schema.metadata.tables.values():
        conditions = []
        for column in table.columns:
            allowed = _SQL_TYPES[column.type.python_type], "null" if column.nullable else ""
            conditions.append(f'typeof("{column.name}") NOT IN {allowed}')
        yield table.name, " OR ".join(conditions)
