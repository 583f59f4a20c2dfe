"""Lets verbs share a list of options, which Typer has no way to say."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any


def with_groups(verb: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass becomes one option for each field, and arrives as an instance."""
    own = inspect.signature(verb).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    flat = [
        option.replace(kind=option.KEYWORD_ONLY)
        for name, parameter in own.items()
        for option in (inspect.signature(groups[name]).parameters.values() if name in groups else [parameter])
    ]

    @wraps(verb)
    def gather(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        verb(**given)

    gather.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gather.__annotations__ = {option.name: option.annotation for option in flat}
    return gather
