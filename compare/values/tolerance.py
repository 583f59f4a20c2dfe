"""How close two values must be. docs/tolerances.md gives the reasons."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hiptrace.model.elements import FLOAT_NAMES
from hiptrace.model.errors import HiptraceError


class Limit(NamedTuple):
    """Floats agree if |a - b| <= atol + rtol * max(|a|, |b|), or if they are within `ulp` steps."""

    atol: float = 0
    rtol: float = 0
    ulp: int = 0
    scaled: bool = False  # Whether values below their buffer's scale count as that large.

    def __str__(self) -> str:
        named = zip(("atol", "rtol", "ulp"), self, strict=False)
        return ", ".join(f"{name} {value:g}" for name, value in named if value) or "equal values"


def _for_all(limit: Limit) -> dict[str, Limit]:
    return dict.fromkeys(FLOAT_NAMES, limit)


_RELATIVE = {"float64": 1e-7, "float32": 1.3e-6, "float16": 1e-3, "bfloat16": 1.6e-2}
# The 8-bit floats may differ by one step: three bits of mantissa, or two.
_ONE_STEP = {name: 0.125 if "e4m3" in name else 0.25 for name in FLOAT_NAMES if name not in _RELATIVE}
PRESETS: dict[str, Mapping[str, Limit]] = {
    "default": {name: Limit(rtol=rtol, scaled=True) for name, rtol in (_RELATIVE | _ONE_STEP).items()},
    "torch": _for_all(Limit())
    | {name: Limit(1e-7 if name == "float64" else 1e-5, rtol) for name, rtol in _RELATIVE.items()},
    "iree": _for_all(Limit(1e-3)) | {"float32": Limit(1e-4), "float64": Limit(1e-4)},
}


@dataclass(frozen=True)
class Tolerance:
    """Integers are always exact."""

    limits: Mapping[str, Limit] = field(default_factory=lambda: PRESETS["default"])  # By scalar name.
    exact: bool = False  # Bit for bit: signed zeros and NaN payloads count.
    unordered: bool = False
    first: int | None = None  # Only this many elements count.

    def changed(
        self,
        *,
        exact: bool | None = None,
        atol: float | None = None,
        rtol: float | None = None,
        ulp: int | None = None,
        epsilon: float | None = None,
        tolerance: str | None = None,
        unordered: bool | None = None,
        first: int | None = None,
    ) -> "Tolerance":
        """This tolerance with the user's choices. `tolerance` names a preset."""
        numbers = {"atol": atol, "rtol": rtol, "ulp": ulp, "epsilon": epsilon}
        for name, number in (*numbers.items(), ("first", first)):
            if number is not None and not (name == "first") <= number < math.inf:
                raise HiptraceError(f"{name} is {number}", f"give a number from {int(name == 'first')} up")
        limit_given = any(number is not None for number in (atol, rtol, ulp))
        ways = {"exact": exact, "tolerance": tolerance, "epsilon": epsilon is not None}
        chosen = [name for name, given in (ways | {"atol, rtol or ulp": limit_given}).items() if given]
        if len(chosen) > 1:
            raise HiptraceError(f"{chosen[0]} cannot be combined with {chosen[1]}", "choose one")
        limits = self.limits
        if tolerance:
            if tolerance.lower() not in PRESETS:
                raise HiptraceError(f"unknown tolerance {tolerance!r}", f"use {', '.join(PRESETS)}")
            limits = PRESETS[tolerance.lower()]
        elif limit_given or epsilon is not None:
            limits = _for_all(Limit(atol or epsilon or 0, rtol or 0, ulp or 0))
        return Tolerance(
            limits,
            bool(exact) if chosen or exact is not None else self.exact,
            self.unordered if unordered is None else unordered,
            self.first if first is None else first,
        )

    def __str__(self) -> str:
        presets = [name for name, limits in PRESETS.items() if limits == self.limits]
        shared = set(self.limits.values())
        way = f"{presets[0]} tolerance" if presets else str(*shared) if len(shared) == 1 else "limits by type"
        parts = ["bit for bit" if self.exact else way, "in any order" * self.unordered]
        return ", ".join(filter(None, [*parts, f"first {self.first:,} elements" if self.first else ""]))
