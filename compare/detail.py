"""The indices at which an operand of a paired op differs, read on demand."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.operands import whole_pair
from hiptrace.compare.align.places import Places
from hiptrace.compare.align.sides import Side
from hiptrace.compare.evidence.scanning import Both, Scanner, read
from hiptrace.compare.results import OpResult
from hiptrace.compare.rules import Rules
from hiptrace.compare.values.comparer import ValueComparer, unequal
from hiptrace.model.declarations import route_of
from hiptrace.model.elements import BYTES, Array
from hiptrace.model.errors import HiptraceError
from hiptrace.model.spans import blocks, merged
from hiptrace.store.reader import Run


class Mismatches(NamedTuple):
    """Indices of elements. Stale bytes count here like any others."""

    before: Array  # Beyond tolerance before the op.
    after: Array
    only_a: Array  # Changed by the op in A, and left alone in B.
    only_b: Array


def mismatches(a: Run, b: Run, rules: Rules, result: OpResult, path: str) -> Mismatches:
    """`path` names the operand as A does."""
    if not (result.a and result.b):
        raise HiptraceError(f"{result.name} is in one run only, so it has nothing to be compared with")
    sides = (
        Side("A", a.processes[result.pairing.a], rules),
        Side("B", b.processes[result.pairing.b], rules),
    )
    x = next((operand for operand in result.a.operands if operand.path == path), None)
    known = next((operand for operand in result.operands if operand.a and operand.a.path == path), None)
    partners = [known.b] if known and known.b else result.b.operands
    y = x and next((o for o in partners if known or route_of(result.b, o) == route_of(result.a, x)), None)
    if not (x and y):
        listed = ", ".join(operand.path for operand in result.a.operands[:16])
        raise HiptraceError(f"{result.name} has no operand {path} in both runs", f"in A it has {listed}")
    pair = whole_pair((result.a, result.b), x, result.b.operands[y.position])
    scanner = Scanner(sides, Places(sides), rules)
    before, after = scanner.before(pair), scanner.after(pair)
    moments = ((pair.a.before, pair.b.before, before), (pair.a.after, pair.b.after, after))
    if any(ours and theirs and ours != theirs and not both for ours, theirs, both in moments):
        raise HiptraceError(f"only digests of {path} were kept", "record with --capture values")
    pair.typed = known.typed if known else None
    either = after or before
    typed = scanner.type_of(pair, either, [(0, pair.size)]) if either else None
    element = typed.element if typed else BYTES
    tolerance = replace(scanner.treatment(pair).tolerance, unordered=False)

    def beyond(both: Both | None) -> Array:
        comparer = ValueComparer(element, tolerance, detailed=False)
        found = scanner.blocks(pair, both, both[0].unlike(both[1], 0, pair.size), typed) if both else ()
        return _joined([comparer.locate(block.a, block.b, block.start // element.size) for block in found])

    only: tuple[list[Array], list[Array]] = ([], [])
    if before and after and (before[0].digest, after[0].digest) != (before[1].digest, after[1].digest):
        changed = merged(span for run in (0, 1) for span in before[run].unlike(after[run], 0, pair.size))
        for start, stop in blocks(changed, element.size, 1 << 20, pair.size):
            in_a, in_b = (
                unequal(read(old, start, stop, pair.size), read(new, start, stop, pair.size), element.size)
                for old, new in zip(before, after, strict=True)
            )
            only[0].append(start // element.size + (in_a > in_b).nonzero()[0])
            only[1].append(start // element.size + (in_b > in_a).nonzero()[0])
    return Mismatches(beyond(before), beyond(after), _joined(only[0]), _joined(only[1]))


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([np.empty(0, np.intp), *parts])
