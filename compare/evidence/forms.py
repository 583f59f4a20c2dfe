"""What the launches of a loop have in common, worked out once from one of them.

Only plain launches have a form: each operand has an allocation to itself, and each output is floats of a
declared type under the default rules.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.align.operands import Pair, are_apart, pair_operands
from hiptrace.compare.align.regions import Operators, Step, family_of, is_scratch
from hiptrace.compare.align.tensors import Fit
from hiptrace.compare.evidence.arithmetic import arithmetic_of, function_of
from hiptrace.compare.evidence.estimating import is_filled
from hiptrace.compare.evidence.inputs import is_only_written
from hiptrace.compare.evidence.outputs import output_name
from hiptrace.compare.evidence.records import Function
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.values.allowance import Arithmetic
from hiptrace.model.declarations import declaration_of
from hiptrace.model.digest import CHUNK_BYTES
from hiptrace.model.ops import Op
from hiptrace.model.sketch import WIDTHS, Floats, floats_in, format_of


class Slot(NamedTuple):
    """One operand."""

    place: int  # Among its op's.
    example: Pair
    differed: bool  # Before the op.
    reads: bool  # Whether that difference is an input.
    ends_equal: bool = False
    output: Floats | None = None  # If the op leaves a difference there.
    name: Hashable = None  # Of that output.
    # Whether a sketch of it can be trusted only if all that differed before was an earlier step's output.
    needs_writer: bool = False


@dataclass(eq=False, slots=True)
class Form:
    family: str
    slots: list[Slot]
    function: Function
    arithmetic: Arithmetic
    sketched: bool
    is_launch: bool
    is_evident: bool  # Whether the two are partners even if none of their places is known yet.
    unlike_structs: bool  # Mostly in their padding, but perhaps by what the host made of other data.
    is_new: bool = True  # Until the context of one of its launches has been looked at.


def form_of(scene: Scene, operators: Operators, a: Op, b: Op) -> Form | None:
    """For two launches of one kernel, or two copies or memsets with equal digests."""
    sides, ops = scene.sides, ([a], [b])
    family, other = (
        operators.family(run, op.site) if operators.in_both and op.invocation else family_of(op.site)
        for run, op in enumerate((a, b))
    )
    sketched, theirs = (
        op.number >= (side.process.digests_from or math.inf) for side, op in zip(sides, (a, b), strict=True)
    )
    if family != other or sketched != theirs or scalar_differences(a, b, padding=False):
        return None
    pairs, lone = pair_operands(Step(*ops), sides, scene.places)
    idle = all(is_scratch(sides[run], x.operand) and not x.written for run in (0, 1) for x in lone[run])
    apart = are_apart(pairs)
    slots = [slot for pair in pairs if (slot := _slot_of(scene, pair, sketched))]
    if not (idle and apart and len(slots) == len(pairs)) or any(map(scene.request.rules.ignores, (a, b))):
        return None
    function, is_launch = function_of(sides, ops, []), a.site.kernel is not None
    arithmetic, unlike = arithmetic_of(scene, ops, function), bool(scalar_differences(a, b))
    evident = all(x.a.after == x.b.after for x in pairs) and bool(is_launch or a.invocation)
    return Form(family, slots, function, arithmetic, sketched, is_launch, evident, unlike)


def _slot_of(scene: Scene, pair: Pair, sketched: bool) -> Slot | None:
    a, b = pair.a, pair.b
    whole = pair.fit is Fit.BYTES and pair.reach == (a.size, a.size) and not pair.shadowed
    place = next((at for at, each in enumerate(pair.ops[0].operands) if each == a), None)
    if place is None or not whole or pair.ops[1].operands[place] != b:
        return None
    slot = Slot(place, pair, a.before != b.before, a.before != b.before and not is_only_written(pair))
    if a.after == b.after or not any(pair.changed):
        return slot._replace(ends_equal=a.after == b.after)
    typed, treatment = declaration_of(pair.ops[0], a).typed, scene.scanner.treatment(pair)
    name = typed and format_of(typed.element)
    usual = treatment.tolerance is scene.request.rules.tolerance and not (treatment.ignore or treatment.dtype)
    if not (typed and name and usual) or floats_in(a, name) != floats_in(b, name):
        return None
    slot = slot._replace(output=floats_in(a, name), name=output_name(pair.ops[1], b))
    if sketched:
        return slot._replace(needs_writer=not is_filled(scene.scanner, pair))
    small = a.size <= CHUNK_BYTES and typed.element.size == WIDTHS[name] and a.size % WIDTHS[name] == 0
    return slot._replace(output=Floats(name, a.size)) if small else None
