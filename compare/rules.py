"""Which comparison applies to which operand."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.declarations import Scalar, declaration_of
from hiptrace.model.elements import ElementType
from hiptrace.model.errors import HiptraceError
from hiptrace.model.names import names_of
from hiptrace.model.ops import Op, Operand, Site
from hiptrace.model.scopes import Scope
from hiptrace.model.selectors import kernel_matches, module_matches

ALL_IGNORED = "every captured launch is ignored; narrow --ignore, or the rules that say `ignore = true`"
_COPY_PATHS = ("src", "dst")


@dataclass(frozen=True, eq=False)
class Rule:
    """`kernel` is a glob for a kernel, a copy's call or an operator, and `operand` for a path or a name."""

    origin: str  # Where the user wrote it.
    kernel: str = "*"
    operand: str = "*"
    choices: dict[str, Any] = field(default_factory=dict)  # Keywords of Tolerance.changed.
    dtype: ElementType | None = None
    ignore: bool = False
    module: str | None = None

    def matches(self, site: Site, path: str, names: tuple[str, ...] = ()) -> bool:
        if self.kernel == "*" and self.operand in _COPY_PATHS:
            names = ()  # It is about copies, and must not hide every parameter that is called the same.
        if not any(_fits(self.operand, each) for each in (path, path.removeprefix("symbol "), *names)):
            return False
        if self.module is not None and not module_matches(self.module, site.scope.module):
            return False
        # Without a namespace it is about kernels, and `*add*` must not take in all of `aten::addmm`.
        if "::" in self.kernel and any(
            fnmatchcase(operator, self.kernel) for operator in site.scope.operators
        ):
            return True
        if site.kernel:
            return kernel_matches(self.kernel, site.kernel)
        return fnmatchcase(site.call, self.kernel)


class Treatment(NamedTuple):
    tolerance: Tolerance
    dtype: ElementType | None = None
    ignore: bool = False


class Rules:
    """Later rules override earlier ones."""

    def __init__(
        self, tolerance: Tolerance | None = None, rules: Sequence[Rule] = (), file: str | None = None
    ) -> None:
        self.tolerance, self.rules, self.file = tolerance or Tolerance(), list(rules), file
        self.ignore_anything = any(rule.ignore for rule in self.rules)
        self._plain = Treatment(self.tolerance)
        self._known: dict[tuple[str, Scope, str, tuple[str, ...]], Treatment] = {}

    def treatment(self, op: Op, held: Operand | Scalar) -> Treatment:
        return self._treatment(op, held.path, names_of(op, held)) if self.rules else self._plain

    def ignores(self, launch: Op) -> bool:
        """Whether the rules leave out some of a launch's operands, and no write to any other remains."""
        if not self.ignore_anything:
            return False
        ignored = [operand for operand in launch.operands if self.treatment(launch, operand).ignore]
        if not ignored:
            return self._treatment(launch, "").ignore  # A rule for a whole kernel needs no operand.
        return all(
            any(_seen_through(launch, operand, other) for other in ignored)
            for operand in launch.operands
            if operand.after not in (None, operand.before) and not self.treatment(launch, operand).ignore
        )

    def _treatment(self, op: Op, path: str, names: tuple[str, ...] = ()) -> Treatment:
        key = (op.name, op.site.scope, path, names)
        if key not in self._known:
            tolerance, dtype, ignore = self._plain
            for rule in self.rules:
                if rule.matches(op.site, path, names):
                    tolerance = tolerance.changed(**rule.choices)
                    dtype, ignore = rule.dtype or dtype, rule.ignore or ignore
            self._known[key] = Treatment(tolerance, dtype, ignore)
        return self._known[key]

    def __str__(self) -> str:
        count = len(self.rules)
        rules = f", with {count} rule{'s' * (count > 1)}" if count else ""
        return f"{self.tolerance}{rules}{f' ({self.file})' if self.file else ''}"


def ignored_note(launches: int) -> str:
    return f"ignored launches: {launches:,}"


def _fits(pattern: str, text: str) -> bool:
    """Brackets may be a glob's, as in `arg[01]`, or an index's, as in `bodies[*].position`."""
    return fnmatchcase(text, pattern) or fnmatchcase(text, pattern.replace("[", "[[]"))


def _seen_through(launch: Op, operand: Operand, writer: Operand) -> bool:
    """Whether an operand changes only because it overlaps `writer`, as the inputs in a pool do."""
    overlaps = operand.allocation == writer.allocation and writer.after not in (None, writer.before)
    return overlaps and (operand.offset == writer.offset or declaration_of(launch, operand).const)


def split_selector(text: str) -> tuple[str, str]:
    """`KERNEL` or `KERNEL:OPERAND`. The colons of a C++ name come in pairs."""
    at = text.replace("::", "  ").rfind(":")
    kernel, operand = (text, "*") if at < 0 else (text[:at], text[at + 1 :])
    if not text.strip() or not operand.strip():
        raise HiptraceError(
            f"{text[:80]!r} selects nothing", "write KERNEL or KERNEL:OPERAND, as in gemm*:arg2"
        )
    return kernel.strip() or "*", operand.strip()
