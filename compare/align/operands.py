"""Pairs the operands of two ops, and gives each byte of a pool to one of them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from struct import Struct
from typing import NamedTuple

from hiptrace.compare.align.places import Places, place_of
from hiptrace.compare.align.regions import Step, Tensor, is_scratch, is_written, tensors_of
from hiptrace.compare.align.sides import Side, Sides
from hiptrace.compare.align.tensors import Fit, fit_of, match_tensors
from hiptrace.compare.facts.pools import ends_early
from hiptrace.model.declarations import Typed, declaration_of, route_of
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.model.spans import Span

_LANES = Struct("<QQ")  # The two halves of a digest.

Match = tuple[Operand, Operand]  # A's and B's.


@dataclass(slots=True, eq=False)
class Pair:
    """One operand in both runs."""

    ops: tuple[Op, Op]
    a: Operand
    b: Operand
    reach: tuple[int, int]  # In each run, the bytes from the pointer that no other operand accounts for.
    shadowed: bool = False  # Whether another operand accounts for all that is written here.
    fit: Fit = Fit.BYTES
    sure: bool = True  # False if the two may not stand for each other, or are scratch.
    typed: Typed | None = None  # Filled in when its values are first compared.
    # What earlier launches of the step wrote in one run, where the other run's kernel does their job too.
    written_earlier: list[Span] = field(default_factory=list)
    _const: bool | None = None

    @property
    def size(self) -> int:
        ours, theirs = self.reach
        return ours if ours < theirs else theirs

    @property
    def const(self) -> bool:
        if self._const is None:
            self._const = declaration_of(self.ops[0], self.a).const
        return self._const

    @property
    def changed(self) -> tuple[bool, bool]:
        return self.a.after not in (None, self.a.before), self.b.after not in (None, self.b.before)

    @property
    def steady_gap(self) -> int | None:
        """A's digest minus B's, if that is the same after the op as before it.

        A digest is a sum over words, so then the op made the same changes in both runs, though other bytes of
        the operand differ.
        """
        a, b = self.a, self.b
        if a.size != b.size or not (a.before and b.before and a.after and b.after):
            return None
        gap = _lanes_apart(a.before, b.before)
        return gap[0] if gap == _lanes_apart(a.after, b.after) else None


def is_cut_short(sides: Sides, pair: Pair) -> bool:
    """Whether it lies in a large pool, where each run has learnt its own bounds."""
    return ends_early(sides[0].process, pair.a) or ends_early(sides[1].process, pair.b)


def by_path(a: Op, b: Op) -> list[tuple[Operand, Operand]]:
    """The operands that two ops share. An old pointer in a struct's padding may give one run an extra one."""
    theirs = {each.path: each for each in b.operands}
    return [(each, theirs[each.path]) for each in a.operands if each.path in theirs]


def _lanes_apart(x: bytes, y: bytes) -> tuple[int, int]:
    ours, theirs = _LANES.unpack(x), _LANES.unpack(y)
    return (ours[0] - theirs[0]) % 2**64, (ours[1] - theirs[1]) % 2**64


def whole_pair(ops: tuple[Op, Op], a: Operand, b: Operand) -> Pair:
    """A tensor in another layout is compared in A's."""
    fit = fit_of(a, b)
    return Pair(ops, a, b, (a.size, b.size if fit is Fit.BYTES else a.size), fit=fit)


class Operands(NamedTuple):
    pairs: list[Pair]
    lone: list[list[Tensor]]  # For each run, those without a partner.


def pairs_by_role(a: Op, b: Op) -> list[Pair]:
    """Of two copies or memsets."""
    return [whole_pair((a, b), x, y) for x in a.operands for y in b.operands if x.role == y.role]


def are_apart(pairs: list[Pair]) -> bool:
    """Whether no two share an allocation, in either run."""
    return (
        len({pair.a.allocation for pair in pairs}) == len({pair.b.allocation for pair in pairs}) == len(pairs)
    )


def pair_operands(step: Step, sides: Sides, places: Places) -> Operands:
    a, b = step.a[-1], step.b[-1]
    single = len(step.a) == len(step.b) == 1
    if single and not (a.site.kernel or b.site.kernel):
        return Operands(pairs_by_role(a, b), [[], []])
    if single and not (a.invocation and b.invocation and any(each.view for each in a.operands)):
        return _of_kernels(a, b, places)
    return _of_operators(step, sides, places)


def pairs_of_one_kernel(a: Op, b: Op, wanted: Callable[[Operand, Operand], bool]) -> list[Pair]:
    return _shared_out([whole_pair((a, b), x, y) for x, y in _by_route(a, b) if wanted(x, y)])


def _of_operators(step: Step, sides: Sides, places: Places) -> Operands:
    """Other kernels pass other things among themselves, so only what they leave is paired."""
    tensors = [tensors_of(step.a), tensors_of(step.b)]
    alike = len(step.a) == len(step.b) == 1 and step.a[0].name == step.b[0].name
    kept = [
        [each for each in own if not each.used_up and _may_pair(side, each.operand, alike=alike)]
        for side, own in zip(sides, tensors, strict=True)
    ]
    matches = match_tensors(
        kept[0], kept[1], places, alike=alike and _operator_of(step.a[0]) == _operator_of(step.b[0])
    )
    pairs = [whole_pair((x.op, y.op), x.operand, y.operand) for x, y, _ in matches]
    # A call that takes one more tensor, such as a bias, may do what the other run does later.
    does_more = not alike and any(
        sum(not each.written for each in own) > sum(not x.written for x, *_ in matches) for own in kept
    )
    for pair, match in zip(pairs, matches, strict=True):
        pair.sure = (match.sure or alike) and not (does_more or is_scratch(sides[0], pair.a))
    lone = [
        [each for each in own if id(each) not in taken]
        for own, taken in zip(tensors, ({id(match[run]) for match in matches} for run in (0, 1)), strict=True)
    ]
    return Operands(_shared_out(pairs), lone)


def _operator_of(op: Op) -> tuple[str, ...]:
    """The innermost, which names the arguments."""
    return op.site.scope.operators[-1:]


def _may_pair(side: Side, operand: Operand, *, alike: bool) -> bool:
    typed = operand.view is not None and operand.view.type not in (None, "uint8")
    return not is_scratch(side, operand) or (alike and typed)


def _of_kernels(a: Op, b: Op, places: Places) -> Operands:
    matched = _by_route(a, b) if a.name == b.name else _by_data(a, b, places)
    matched = _without_strays(matched)
    pairs = [whole_pair((a, b), x, y) for x, y in matched]
    in_a, in_b = {x.allocation for x, _ in matched}, {y.allocation for _, y in matched}
    # A stray word in padding may point into a real operand's memory, and then seems to be written.
    lone = [
        [Tensor(op, each, is_written(each)) for each in op.operands if each.allocation not in seen]
        for op, seen in ((a, in_a), (b, in_b))
    ]
    if a.name != b.name:
        # In a pool, other kernels have other inputs too. Those change only with their neighbours.
        for run, (op, seen) in enumerate(((a, in_a), (b, in_b))):
            paired = {place_of(match[run]) for match in matched}
            inputs = (x for x in op.operands if x.allocation in seen and place_of(x) not in paired)
            lone[run] += [Tensor(op, each._replace(after=each.before), False) for each in inputs]
    return Operands(_shared_out(pairs), lone)


def _without_strays(matched: list[Match]) -> list[Match]:
    """Drops operands that came from garbage in the arguments which happened to look like a pointer.

    Such a word leads to other places in the two runs, and seems to be written where it lands in a real
    output. It is known by another pair that covers the same bytes, and agrees or lies alike in both runs.
    """
    if _are_apart(matched) or all(x.after == y.after for x, y in matched):
        return matched

    def changed(operand: Operand) -> bool:
        return operand.after not in (None, operand.before)

    def is_alike(x: Operand, y: Operand) -> bool:
        return (x.offset, x.size, changed(x)) == (y.offset, y.size, changed(y))

    def is_covered(operand: Operand, run: int, covers: list[Match]) -> bool:
        return not changed(operand) or any(
            cover.allocation == operand.allocation
            and cover.offset <= operand.offset
            and operand.offset + operand.size <= cover.offset + cover.size
            for cover in (pair[run] for pair in covers)
        )

    agreeing = [(x, y) for x, y in matched if x.after is not None and x.after == y.after]
    alike = [pair for pair in matched if is_alike(*pair)]

    def is_stray(x: Operand, y: Operand) -> bool:
        if x.role != Role.REACHED or x.after == y.after or not (changed(x) or changed(y)):
            return False
        in_struct = "+" in x.path and not is_alike(x, y)
        covers = [*agreeing, *alike] if in_struct else agreeing
        return is_covered(x, 0, covers) and is_covered(y, 1, covers)

    return [(x, y) for x, y in matched if not is_stray(x, y)]


def _are_apart(matched: list[Match]) -> bool:
    """Whether each has an allocation of its own, in both runs."""
    return len({x.allocation for x, _ in matched}) == len({y.allocation for _, y in matched}) == len(matched)


def _by_route(a: Op, b: Op) -> list[Match]:
    """For the same kernel: by the argument, and the pointers from there, that lead to each operand."""
    if len(a.operands) == len(b.operands):
        matched = list(zip(a.operands, b.operands, strict=True))
        if all(x.held_at == y.held_at and x.parent == y.parent and x.path == y.path for x, y in matched):
            return matched
    theirs = {route_of(b, y): y for y in b.operands}
    return [(x, theirs[route]) for x in a.operands if (route := route_of(a, x)) in theirs]


def _by_data(a: Op, b: Op, places: Places) -> list[Match]:
    """For two different kernels, whose arguments may come in any order: the best evidence is paired first."""
    uses = [Counter(operand.allocation for operand in op.operands) for op in (a, b)]

    def evidence(x: Operand, y: Operand) -> tuple[bool, ...]:
        known = places.agreement(place_of(x), place_of(y))
        written = (x.before != x.after) == (y.before != y.after)
        same_data = x.after is not None and x.after == y.after
        likely = known > 0 or same_data or (known == 0 and written and x.size == y.size)
        # In a pool, neither the length nor an earlier partner says much about a block that is written.
        pooled = uses[0][x.allocation] > 1 or uses[1][y.allocation] > 1
        possible = likely or (pooled and written and x.before != x.after)
        shared = place_of(x) not in places.unshared[0] and place_of(y) not in places.unshared[1]
        ranks = known > 0 and written, same_data, known > 0, shared, x.before == y.before, x.path == y.path
        return possible, likely, *ranks

    options = [(evidence(x, y), x, y) for x in a.operands[:256] for y in b.operands[:256]]
    matched: dict[int, Match] = {}
    taken = set()
    for (possible, *_), x, y in sorted(options, key=lambda option: option[0], reverse=True):
        if possible and x.position not in matched and y.position not in taken:
            matched[x.position] = (x, y)
            taken.add(y.position)
    return [matched[position] for position in sorted(matched)]


def _shared_out(pairs: list[Pair]) -> list[Pair]:
    """Cuts each operand of a pool short where the next begins, so that no difference is counted twice.

    Changed bytes belong to the operand whose pointer lies nearest below them, unless that one is const.
    """
    if are_apart(pairs):
        return pairs
    kept: list[Pair] = []
    seen: tuple[set[object], set[object]] = (set(), set())
    for pair in sorted(pairs, key=lambda pair: (not all(pair.changed), pair.const)):
        own = (place_of(pair.a), place_of(pair.b))
        new = [place not in known for place, known in zip(own, seen, strict=True)]
        if any(new):
            kept.append(pair)
            pair.shadowed = not any(
                is_new and changed for is_new, changed in zip(new, pair.changed, strict=True)
            )
            seen[0].add(own[0])
            seen[1].add(own[1])
    for run in (0, 1):
        ordered = sorted(((pair.b if run else pair.a, pair) for pair in kept), key=_by_place)
        above = None
        for operand, pair in reversed(ordered):
            if above and above.allocation == operand.allocation and above.offset > operand.offset:
                reach = min(pair.reach[run], above.offset - operand.offset)
                pair.reach = (pair.reach[0], reach) if run else (reach, pair.reach[1])
            above = above if pair.const else operand
        below = None
        for operand, pair in ordered:
            pair.shadowed |= pair.const and below is not None and _runs_over(below, operand)
            below = below if pair.const else operand
    return sorted(kept, key=lambda pair: pair.a.position)


def _runs_over(below: Operand, operand: Operand) -> bool:
    """In a large pool, it may end first."""
    return below.allocation == operand.allocation and below.offset + below.size > operand.offset


def _by_place(item: tuple[Operand, Pair]) -> tuple[int, int]:
    return item[0].allocation or 0, item[0].offset
