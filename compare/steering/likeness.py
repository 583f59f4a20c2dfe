"""Weighs two ops as partners, by the data that they are given."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from enum import Enum, auto

from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.align.operands import Pair, pairs_by_role, pairs_of_one_kernel, whole_pair
from hiptrace.compare.align.places import PlaceMap, place_of
from hiptrace.compare.align.regions import family_of, is_scratch, tensors_of
from hiptrace.compare.evidence.scanning import changed_spans
from hiptrace.compare.steering.marks import Mark, Why
from hiptrace.compare.steering.patcher import Patcher
from hiptrace.compare.steering.script import shapes_of
from hiptrace.compare.values.allowance import RELATED
from hiptrace.compare.values.comparer import BLOCK_BYTES
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.model.spans import Span, common, merged
from hiptrace.model.tensors import Use

_LEADING_BYTES = 256  # Of an array whose end is not known. Beyond them may lie a neighbour, or garbage.


class Vote(Enum):
    """What one input says."""

    EQUAL = auto()  # As far as can be expected: bit for bit, unless B has been left to drift.
    NEAR = auto()
    OPEN = auto()  # Its floats differ, and come from ops that had no partner.
    SCRAMBLED = auto()  # Its floats seem to be A's in another order.
    APART = auto()  # It differs otherwise.
    OVERWRITTEN = auto()  # It differs, which may mean nothing, as the op writes there.


@dataclass
class Partners:
    index: int  # Of A's op, in the script.
    ops: tuple[Op, Op]
    pairs: list[Pair]
    votes: Counter[Vote]
    displaced: bool  # Whether some of their memory has had another partner.
    is_sure: bool = False  # Whether they are known to do the same job.

    @property
    def agree(self) -> bool:
        cast = set(self.votes) - {Vote.OVERWRITTEN}
        return bool(cast) and cast <= {Vote.EQUAL, Vote.NEAR}

    @property
    def are_equal(self) -> bool:
        return set(self.votes) == {Vote.EQUAL}

    @property
    def are_apart(self) -> bool:
        return bool(self.votes[Vote.APART] or self.votes[Vote.SCRAMBLED])

    @property
    def is_one_kernel(self) -> bool:
        """On tensors of the same shapes; or two copies, or two memsets. If not, they only mark the place."""
        a, b = self.ops
        return family_of(a.site) == family_of(b.site) and (not a.site.kernel or shapes_of(a) == shapes_of(b))

    @property
    def have_equal_scalars(self) -> bool:
        return not any(each.certain for each in scalar_differences(*self.ops, padding=False))


class Likeness:
    def __init__(self, patcher: Patcher) -> None:
        self._side, self._differences, self._marks = patcher.side, patcher.differences, patcher.marks
        self._noisy = bool(patcher.repair)  # Then B is left to drift.
        self.places = PlaceMap()

    def weigh(self, index: int, a: Op, b: Op) -> Partners | None:
        """None if they cannot be partners, as two copies in other directions."""
        pairs = self.pairs_of(a, b)
        if not a.site.kernel and any(
            pair.b.allocation is None and not self._side.on_host(pair.a) for pair in pairs
        ):
            return None
        if any(pair.a.allocation is None and pair.b.before and not pair.a.before for pair in pairs):
            return None
        displaced = any(self.places.agreement(place_of(pair.a), place_of(pair.b)) < 0 for pair in pairs)
        return Partners(index, (a, b), pairs, self.votes_of(pairs), displaced)

    def votes_of(self, pairs: list[Pair]) -> Counter[Vote]:
        return Counter(filter(None, map(self._vote, pairs)))

    def pairs_of(self, a: Op, b: Op) -> list[Pair]:
        if family_of(a.site) != family_of(b.site):  # Of one operator, which gives its arguments their names.
            in_a, in_b = ({_argument(each): each for each in op.operands} for op in (a, b))
            return [whole_pair((a, b), in_a[name], in_b[name]) for name in in_a if name and name in in_b]
        if not a.site.kernel:
            return pairs_by_role(a, b)
        # An operator's kernels also hold stale pointers, and pointers into the middle of their tensors.
        ours, theirs = (
            {each.operand.position for each in tensors_of([op]) if _is_declared(op, each.operand)}
            for op in (a, b)
        )
        return pairs_of_one_kernel(
            a, b, lambda x, y: x.position in ours and y.position in theirs and not is_scratch(self._side, x)
        )

    def marks_under(self, pair: Pair) -> list[Mark]:
        """Those of both runs on the data that the pointer leads to, but not on its neighbours."""
        whole = pair.a.view is not None or pair.a.role == Role.SOURCE
        found = (
            mark
            for own, each in zip(self._marks, (pair.a, pair.b), strict=True)
            for mark in own.over(each, pair.size)
        )
        return [mark for mark in found if whole or mark.pointer <= 0 or mark.why is Why.UNSEEN]

    def is_read(self, pair: Pair, spans: list[Span]) -> bool:
        """False if the op may only be about to overwrite them."""
        if pair.a.view and pair.a.view.use:
            return pair.a.view.use in (Use.INPUT, Use.IN_PLACE)
        return not spans or not changed_spans(self._side, pair.a, spans[0][0], min(spans[0][1], BLOCK_BYTES))

    def _vote(self, pair: Pair) -> Vote | None:
        a, b = pair.a, pair.b
        if a.role == Role.DESTINATION and a.allocation is not None:  # An upload or a memset has no input.
            a, b = (each._replace(before=each.after, after=None) for each in (a, b))
            pair = replace(pair, a=a, b=b)
        if not (a.before and b.before) or a.allocation is None or b.allocation is None:
            return None
        if a.role == Role.REACHED and a.view and a.view.use is Use.OUTPUT:
            return None
        if a.before == b.before:
            return Vote.EQUAL
        marks = [] if a.role == Role.DESTINATION else self.marks_under(pair)
        unseen = any(mark.why is Why.UNSEEN for mark in marks)
        spans = merged(mark[:2] for mark in marks if mark.why is not Why.UNSEEN)
        bounded = a.role != Role.REACHED or (a.view and a.view.shape is not None)
        spans = spans or [(0, pair.size if bounded else _LEADING_BYTES)]
        spans = common(spans, [(spans[0][0], spans[0][0] + BLOCK_BYTES)])
        element = self._side.types.type_of(pair.ops[0], a).element
        found = self._differences.given(pair, element, spans, written=not a.view and a.role == Role.REACHED)
        if found is None:
            return None
        drifts = self._noisy or unseen
        near = not found.others and found.floats.whole <= RELATED / 2 and found.floats.error < math.inf
        if found.is_rounding(pair.ops[0], other_kernels=True) or (drifts and near and not found.is_scrambled):
            return Vote.EQUAL if drifts or found.is_empty else Vote.NEAR
        if not (self.is_read(pair, spans) or any(mark.why is Why.APART for mark in marks)):
            return Vote.OVERWRITTEN
        alone = marks and all(mark.why is Why.ALONE for mark in marks)
        if alone and not found.others:
            return Vote.OPEN
        return Vote.SCRAMBLED if found.is_scrambled else Vote.APART


def _argument(operand: Operand) -> str | None:
    view = operand.view
    return view.name if view and view.shape is not None and view.use is Use.INPUT else None


def _is_declared(op: Op, operand: Operand) -> bool:
    return not op.invocation or (operand.view is not None and operand.view.use is not None)
