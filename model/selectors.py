"""The one syntax that picks processes, launches, kernels and modules, for every verb."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from hiptrace.model.errors import HiptraceError
from hiptrace.model.kernels import Kernel
from hiptrace.model.ops import Site

_RANGE = re.compile(r"\s*(?:([0-9]{0,18})\s*:)?\s*([0-9]{0,18})\s*")
_LISTED_MODULES = 8


class LaunchRange(NamedTuple):
    """Launches count from 1, and both ends are included."""

    first: int = 1
    last: int | None = None

    def includes(self, launch: int) -> bool:
        return self.first <= launch and (self.last is None or launch <= self.last)

    def __str__(self) -> str:
        return f"{self.first}:{self.last or ''}"


def parse_launches(text: str) -> LaunchRange:
    """`A:B`, `A:`, `:B`, or `N` for the first N."""
    match = _RANGE.fullmatch(text)
    if match and text.strip():
        first, last = int(match[1] or 1), int(match[2]) if match[2] else None
        if first >= 1 and (last is None or last >= first):
            return LaunchRange(first, last)
    raise HiptraceError(
        f"{text[:80]!r} is not a range of launches",
        "write A:B with 1 <= A <= B, A: for A onwards, or N for the first N",
    )


def brief_name(name: str) -> str:
    """For a kernel in a sentence."""
    return (bare_name(name) or name)[:60]


def bare_name(name: str) -> str:
    """`void ns::scale<float>(float*, int)` becomes `ns::scale`."""
    kept, depth = [], 0
    for character in name.replace("(anonymous namespace)::", ""):
        depth += character in "<("
        if depth == 0:
            kept.append(character)
        depth -= character in ">)" and depth > 0
    return "".join(kept).strip().removeprefix("void ")


def kernel_matches(pattern: str, kernel: Kernel) -> bool:
    """Whether a glob matches the symbol, or the name with or without its namespace and arguments."""
    bare = bare_name(kernel.name)
    forms = (kernel.name, kernel.name.removeprefix("void "), bare, bare.rpartition("::")[2], kernel.symbol)
    return any(form == pattern or fnmatchcase(form, pattern) for form in forms)


def module_matches(pattern: str, module: str | None) -> bool:
    """Whether a glob matches the module, or one that encloses it: `layers.2` takes `layers.2.mlp`."""
    if module is None:
        return False
    enclosed = f"{module}."
    return enclosed.startswith(f"{pattern}.") or fnmatchcase(enclosed, f"{pattern}.*")


def op_matches(pattern: str, site: Site) -> bool:
    """Whether a glob matches the kernel or the module."""
    return bool(site.kernel and kernel_matches(pattern, site.kernel)) or module_matches(
        pattern, site.scope.module
    )


def module_family(module: str) -> str:
    """`model.layers.*.mlp` for `model.layers.2.mlp`."""
    return ".".join("*" if part.isdecimal() else part for part in module.split("."))


def no_module_matched(patterns: Iterable[str], modules: Iterable[str | None]) -> str:
    """The message for globs that selected nothing. It lists one of each family, such as a model's layers."""
    families: dict[str, str] = {}
    for module in filter(None, modules):
        families.setdefault(module_family(module), module)
    # The outer ones first, since each selects all that is inside it.
    known = sorted(families.values(), key=lambda module: module.count("."))
    listed = ", ".join(known[:_LISTED_MODULES]) + ", ..." * (len(known) > _LISTED_MODULES)
    fix = f"the modules include {listed}" if known else "no op was made inside a PyTorch module"
    return f"no module matched {', '.join(patterns)}; {fix}"
