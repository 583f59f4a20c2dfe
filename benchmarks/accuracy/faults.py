"""Draws faults at random, and measures them against the noise around them. It reads journals, never runs."""

import math
import random
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .journal import Fault, Journal, Plan, Role, Site, Written
from .scoring import FAINT_FACTOR

# Each kind of fault, where it strikes, and how often it is drawn.
KINDS = {
    "scale": (Fault.SCALE, Role.STORE, 5),
    "element": (Fault.ELEMENT, Role.STORE, 4),
    "tail": (Fault.TAIL, Role.STORE, 3),
    "shift": (Fault.SHIFT, Role.STORE, 2),
    "nan": (Fault.ELEMENT, Role.STORE, 1),
    "scalar": (Fault.SCALAR, Role.STORE, 1),
    "lost-launch": (Fault.LOST, Role.STORE, 2),
    "lost-memset": (Fault.LOST, Role.MEMSET, 1),
    "upload-scale": (Fault.SCALE, Role.UPLOAD, 0.5),
    "upload-element": (Fault.ELEMENT, Role.UPLOAD, 0.5),
    "upload-short": (Fault.TAIL, Role.UPLOAD, 0.5),
}
_FOR_EVER = 2**32 - 1
_SHARE_THAT_RECURS = 0.25  # Of the faults inside kernels. The others strike one launch.


@dataclass(frozen=True)
class Drawn:
    kind: str
    site: Site
    role: Role
    plan: Plan

    def __str__(self) -> str:
        name, occurrence, line = self.site
        plan = self.plan
        place = f"{name} #{occurrence}{' and later' if plan.last > plan.first else ''}"
        how = {
            Fault.SCALE: f" times {plan.amount:.3g}",
            Fault.SCALAR: f" times {plan.amount:.3g}",
            Fault.ELEMENT: f" (store {plan.position} is {plan.amount:.4g})",
            Fault.TAIL: f" (from store {plan.position})",
        }
        return f"{self.kind}{how.get(plan.fault, '')} in {place}" + (f", line {line}" if plan.line else "")


class Error(NamedTuple):
    whole: float  # Of the array's norm.
    worst: float  # Of its typical element.


class Size(NamedTuple):
    fault: Error
    noise: Error

    def faint(self, level: str) -> bool:
        whole, worst = (ours > FAINT_FACTOR * noise for ours, noise in zip(*self, strict=True))
        return not (whole or (worst and level != "digests"))

    def __str__(self) -> str:
        fault, noise = (f"{error.whole:.1e} (worst {error.worst:.1e})" for error in self)
        return f"error {fault} in noise of {noise}"


def draw(chance: random.Random, good: Journal, changed: Journal) -> Drawn:
    """A fault for the run that wrote `changed`. All kernels are as likely, however often they run."""
    while True:
        (kind,) = chance.choices(list(KINDS), [weight for *_, weight in KINDS.values()])
        sites = [site for site, written in changed.items() if _suits(kind, written)]
        if KINDS[kind][0] is Fault.LOST:
            sites = [site for site in sites if _counted_alike(site, good, changed)]
        if sites:
            name = chance.choice(sorted({site.name for site in sites}))
            site = chance.choice(sorted(site for site in sites if site.name == name))
            return Drawn(kind, site, changed[site].role, _plan(chance, kind, site, changed[site]))


def measure(drawn: Drawn, good: Journal, changed: Journal, faulty: Journal) -> Size | None:
    """None if the fault changed nothing that its op wrote, or nothing that the good run has too.

    A kernel that only B runs has no noise of its own, so its fault is measured at the first output that it
    reaches and that both runs have.
    """
    call = [site for site in changed if site[:2] == drawn.site[:2]]
    shared = [site for site in changed if site in good and _alike(good[site], changed[site])]
    if drawn.plan.fault is Fault.LOST:
        others = (site for site in changed if site.name != drawn.site.name)
        if not any(_differs(changed[site], faulty.get(site)) for site in others):
            return None
        spoilt = {site: replace(changed[site], after=changed[site].before) for site in call}
    elif any(_differs(changed[site], faulty.get(site)) for site in call):
        spoilt = faulty
    else:
        return None
    reached = [site for site in shared if site in spoilt and _differs(changed[site], spoilt[site])]
    sizes = [
        Size(_error(changed[site], spoilt[site]), _noise(good[site], changed[site]))
        for site in [site for site in reached if site in call] or reached[:1]
    ]
    return min(sizes, key=lambda size: (size.faint("digests"), size.faint("values")), default=None)


def changes_anything(good: Journal, changed: Journal) -> bool:
    return any(_differs(written, changed.get(site)) for site, written in good.items())


def _counted_alike(site: Site, good: Journal, changed: Journal) -> bool:
    """A lost op is named by its place in the good run, so the same calls of that name must lead up to it."""
    ours, theirs = (
        {each for each in journal if each.name == site.name and each.occurrence <= site.occurrence}
        for journal in (changed, good)
    )
    return ours == theirs


def _suits(kind: str, written: Written) -> bool:
    fault, role, _ = KINDS[kind]
    if written.role is not role:
        return False
    if fault is Fault.LOST:
        return not written.in_graph
    if fault is Fault.SCALAR:
        return written.has_float_argument and not written.in_graph
    if fault in (Fault.TAIL, Fault.SHIFT):
        return written.stores > 1
    return bool(written.ulp) or (fault is Fault.ELEMENT and kind != "nan")


def _plan(chance: random.Random, kind: str, site: Site, written: Written) -> Plan:
    def spread(low: float, high: float) -> float:
        return math.exp(chance.uniform(math.log(low), math.log(high)))

    fault, role, _ = KINDS[kind]
    in_kernel = role is Role.STORE and fault not in (Fault.SCALAR, Fault.LOST)
    last = _FOR_EVER if in_kernel and chance.random() < _SHARE_THAT_RECURS else site.occurrence
    plan = Plan(fault, written.op, site.occurrence, last, site.line if in_kernel else 0)
    if fault is Fault.TAIL:
        return replace(plan, position=written.stores - math.ceil(written.stores * spread(0.01, 0.3)))
    if fault is not Fault.ELEMENT:
        return replace(plan, amount=(1 + spread(0.02, 1)) ** chance.choice((1, -1)))
    value = float(chance.choice(written.after))  # Another element's, so an index stays in range.
    if kind == "nan":
        value = math.nan
    elif written.ulp:
        value += _typical(written.after) * spread(0.1, 3) * chance.choice((1, -1))
    return replace(plan, position=chance.randrange(written.stores), amount=value)


def _alike(a: Written, b: Written) -> bool:
    return a.role is b.role and np.array_equal(a.offsets, b.offsets)


def _differs(a: Written, b: Written | None) -> bool:
    return b is None or not (_alike(a, b) and np.array_equal(a.after, b.after, equal_nan=True))


def _typical(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _error(a: Written, b: Written) -> Error:
    if not _alike(a, b) or not np.isfinite(b.after).all():
        return Error(math.inf, math.inf)
    with np.errstate(over="ignore"):  # Garbage may be huge.
        gaps, typical = np.abs(a.after - b.after), _typical(a.after) or _typical(b.after) or 1
        return Error(_typical(gaps) / typical, float(gaps.max()) / typical)


def _noise(good: Written, changed: Written) -> Error:
    return Error(*(error + good.ulp for error in _error(good, changed)))
