"""Replaces the inputs and outputs of an op that has a partner."""

import math
from collections.abc import Collection, Hashable, Mapping
from itertools import pairwise

from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.align.operands import Pair
from hiptrace.compare.evidence.stages import PER_BLOCK
from hiptrace.compare.steering.differences import Difference
from hiptrace.compare.steering.likeness import Likeness, Partners, Vote
from hiptrace.compare.steering.marks import Mark, Why
from hiptrace.compare.steering.patcher import Patcher, replacement_of
from hiptrace.compare.steering.script import job_of
from hiptrace.compare.values.allowance import RELATED
from hiptrace.model.declarations import TypeSource
from hiptrace.model.elements import ElementType
from hiptrace.model.ops import Op, Role
from hiptrace.model.spans import merged
from hiptrace.model.steering import Obstacle, Orders, Outcome

_FEWEST_BLOCKS = 8  # So that three quarters of an array reach over several blocks of either grid.
_PROBES = 4


class Paired:
    def __init__(self, patcher: Patcher, likeness: Likeness, *, other_waves: bool) -> None:
        self._patcher, self._side, self._differences = patcher, patcher.side, patcher.differences
        self._likeness, self._other_waves = likeness, other_waves
        # Outputs that have agreed though their blocks differ, and how far those were written.
        self._grid_free: dict[Hashable, int] = {}

    def replace_inputs(self, partners: Partners) -> Orders:
        """What ops with no partner have left, now that both runs are seen to take it up."""
        patcher, done = self._patcher, []
        for pair in partners.pairs:
            marks = self._likeness.marks_under(pair) if pair.a.before and pair.b.before else []
            if not marks or pair.a.before == pair.b.before:
                patcher.mark(pair, [(0, pair.size)] if marks else [], None)
                continue
            element = patcher.floats_in(pair)
            if element is None or (pair.a.role == Role.SOURCE and self._side.on_host(pair.a)):
                continue
            entry = replacement_of(pair, far=False)._replace(own=(pair.b.before or b"").hex())
            unseen = [mark for mark in marks if mark.why is Why.UNSEEN and not patcher.repair]
            spans = merged(mark[:2] for mark in unseen)
            if drifted := self._differences.drifted(pair, element, spans) if spans else None:
                far = not drifted.is_rounding(partners.ops[0], other_kernels=False)
                safe = not far or _is_same_array(partners, pair, drifted, unseen)
                if safe and (yield from patcher.write(pair, drifted)):
                    done.append(entry._replace(far=far, unseen=True))
                    continue
            marks = [mark for mark in marks if mark.chosen or not (patcher.repair or mark.why is Why.UNSEEN)]
            spans = merged(mark[:2] for mark in marks)
            found = self._differences.given(pair, element, spans) if spans else None
            if found is None or found.others:
                continue
            far = not found.is_rounding(partners.ops[0], other_kernels=True)
            if far and not self._is_result(partners, pair, found, {mark.why for mark in marks}):
                continue
            if (yield from patcher.write(pair, found)):
                done.append(entry._replace(far=far))
        return Outcome(done)

    def _is_result(self, partners: Partners, pair: Pair, found: Difference, whys: set[Why]) -> bool:
        """Whether an input that is far off is to be replaced all the same, before it can show its effect."""
        a = partners.ops[0]
        if not a.site.kernel:
            to_host = any(map(self._side.on_host, a.operands))
            is_whole = pair.a.size == pair.b.size and not self._has_other_parts(pair, found.element)
            return to_host and is_whole and whys == {Why.ALONE} and not found.is_scrambled
        is_read = self._likeness.is_read(pair, found.spans)
        return bool(self._patcher.repair) and is_read and not (_counts_differ(partners) or found.is_scrambled)

    def _has_other_parts(self, pair: Pair, element: ElementType) -> bool:
        """Whether both runs' own kernels have written it, but not equally far."""
        ends = (
            max((mark.stop for mark in marks.over(own, pair.size)), default=0)
            for marks, own in zip(self._patcher.marks, (pair.a, pair.b), strict=True)
        )
        return not pair.a.view and len({-(-end // element.size) for end in ends} - {0}) > 1

    def replace_outputs(self, partners: Partners, op: Op) -> Orders:
        patcher, a, done = self._patcher, partners.ops[0], []
        pairs = [pair for pair in self._likeness.pairs_of(a, op) if pair.b.allocation is not None]
        outputs = [pair for pair in pairs if any(pair.changed) and not pair.shadowed]
        named = patcher.is_named(a) or patcher.is_named(op)
        found = {pair: self._written(pair) for pair in outputs if named and pair.a.after != pair.b.after}
        unfit = _unfit_among(found.values()) or self._other_job(partners)
        if not unfit:
            self._note_grid_free_parts(found)
        kept, left = [], False
        for pair in outputs:
            difference = found.get(pair)
            far = difference is not None and not difference.is_rounding(a, other_kernels=False)
            if pair not in found or (difference and difference.is_empty):
                self._note_agreement(pair, as_computed=named)
            elif why := self._obstacle(pair, difference, unfit, far=far):
                # Under --repair, floats are tried again when the next op reads them.
                stays = not patcher.repair or why in (Obstacle.INTEGERS, Obstacle.TYPE)
                self._leave(pair, partners, why if stays else None)
                kept += [(pair.b.position, why)] * stays
                left = True
            elif difference:
                self._note_agreement(pair, as_computed=not far)
                if (yield from patcher.write(pair, difference)):
                    done.append(replacement_of(pair, far=far))
        for pair in outputs if named and not a.site.kernel else ():  # One copy may be the longer.
            for marks, own in zip(patcher.marks, (pair.a, pair.b), strict=True):
                marks.put(own, merged([(pair.size, own.size)]), Why.ALONE, chosen=bool(patcher.repair))
        if any(each.far for each in done) and not patcher.repair:
            done += (
                yield from self._replace_causes([pair for pair in pairs if pair not in outputs])
            ).replaced
        # A fill or one number agrees at many places, so it must not hold the diff to this one.
        telling = a.site.kernel or any(patcher.is_telling(pair.a, 0) for pair in outputs)
        return Outcome(done, a.number if (named or partners.agree) and telling and not left else None, kept)

    def _written(self, pair: Pair) -> Difference | None:
        """Under a guessed type too, which can show that two outputs are equal."""
        return self._differences.written(pair, self._side.types.type_of(pair.ops[0], pair.a).element)

    def _other_job(self, partners: Partners) -> Obstacle | None:
        a, b = partners.ops
        # Under --repair, B's inputs are expected to differ. But its outputs must still fit its own order.
        unexplained = partners.votes[Vote.SCRAMBLED] or (
            (partners.are_apart or not partners.is_sure) and not self._patcher.repair
        )
        if not a.site.kernel:
            return None
        if job_of(a) != job_of(b):
            return Obstacle.PARTNER
        return Obstacle.INPUTS if unexplained else Obstacle.ARGUMENTS if _counts_differ(partners) else None

    def _obstacle(
        self, pair: Pair, difference: Difference | None, unfit: Obstacle | None, *, far: bool
    ) -> Obstacle | None:
        """`unfit` is what stands against all of the op's far outputs."""
        a = pair.ops[0]
        if difference is None:
            return Obstacle.VALUES
        if difference.others or not self._patcher.floats_in(pair):
            is_guess = self._side.types.type_of(a, pair.a).source is TypeSource.GUESS
            return Obstacle.INTEGERS if difference.others and not is_guess else Obstacle.TYPE
        if not far:
            return None
        if a.site.kernel:
            follows_grid = self._may_follow_grid(pair) and not self._is_grid_free(pair, difference)
            return unfit or (Obstacle.GRID if follows_grid else None)
        if self._is_from_gpu(a):
            return Obstacle.INPUTS
        # An unrelated upload may be the same matrix, in the layout that B's own kernels want.
        return None if difference.floats.whole < RELATED and not difference.is_scrambled else Obstacle.LAYOUT

    def _note_grid_free_parts(self, found: Mapping[Pair, Difference | None]) -> None:
        """A launch that agrees over many blocks shows that its grid has no say, as an earlier one would.

        That must hold for all of its outputs: one with a number for each block means that a fix-up follows.
        """
        far = {
            pair: each
            for pair, each in found.items()
            if each and self._may_follow_grid(pair) and not each.is_rounding(pair.ops[0], other_kernels=False)
        }
        if all(self._is_off_in_one_part(*each) for each in far.items()):
            for pair in far:
                key = _grid_key(pair)
                self._grid_free[key] = max(self._grid_free.get(key, 0), *self._patcher.ends_of(pair))

    def _is_off_in_one_part(self, pair: Pair, difference: Difference) -> bool:
        """Whether both runs wrote the same stretch, and differ only within one quarter of it.

        What follows the grid recurs at the edges of the blocks, all over the array, unless the data is blank.
        """
        size, sites = difference.element.size, [op.site for op in pair.ops]
        ours, theirs = (
            (spans[0][0] // size, -(-spans[-1][1] // size)) if spans else None
            for spans in self._patcher.changes_of(pair)
        )
        if not (ours and difference.beyond) or ours != theirs:
            return False
        (start, stop), length = difference.beyond, ours[1] - ours[0]
        for blocks, threads in ((math.prod(each.grid), math.prod(each.block)) for each in sites):
            if min(blocks, length // threads) < _FEWEST_BLOCKS or length <= PER_BLOCK * blocks:
                return False
        if 4 * (stop - start) > length:
            return False
        low, high = max((ours[0], start), (stop, ours[1]), key=lambda span: span[1] - span[0])
        edges = [size * (low + (high - low) * each // _PROBES) for each in range(_PROBES + 1)]
        return all(self._patcher.is_telling(pair.a, *span) for span in pairwise(edges))

    def _is_grid_free(self, pair: Pair, difference: Difference) -> bool:
        """Whether this output has agreed under these two grids before, and that still holds at this length.

        With fewer items than threads, even partial sums agree. That says nothing of a longer input.
        """
        agreed = self._grid_free.get(_grid_key(pair))
        if agreed is None:
            return False
        ends = [end // difference.element.size for end in self._patcher.ends_of(pair)]
        return max(ends) <= agreed // difference.element.size or ends[0] == ends[1]

    def _may_follow_grid(self, pair: Pair) -> bool:
        """Blocks or waves of another size may leave other parts of a sum, or another stage of a scan."""
        a, b = (op.site for op in pair.ops)
        threads = math.prod((*a.grid, *a.block))
        regridded = a.geometry != b.geometry or (self._other_waves and pair.a.size < threads)
        return regridded and not self._is_returned(pair)

    def _is_returned(self, pair: Pair) -> bool:
        """Whether it is a tensor as an operator's last launch leaves it, which no grid has a say in."""
        op = pair.ops[0]
        if not (op.invocation and pair.a.view):
            return False
        following = self._side.process.op(op.number + 1)
        return following is None or following.invocation != op.invocation

    def _note_agreement(self, pair: Pair, *, as_computed: bool) -> None:
        """`as_computed` says that the outputs were compared, and agreed before any replacement."""
        self._patcher.mark_written(pair, None)
        if not (as_computed and self._may_follow_grid(pair)):
            return
        for own, _, spans in self._patcher.outputs_of(0, pair.ops[0]):
            key, end = _grid_key(pair), spans[-1][1] - 1
            is_further = own is pair.a and end > self._grid_free.get(key, -1)
            if is_further and self._patcher.is_telling(own, spans[0][0]):
                self._grid_free[key] = end

    def _leave(self, pair: Pair, partners: Partners, why: Obstacle | None) -> None:
        a, b = pair.ops
        typed = self._side.types.type_of(a, pair.a)
        if typed.source is TypeSource.GUESS and typed.element.has_floats and b.site.kernel:
            self._patcher.remarks.note_untyped(b, pair.b, typed.element)
        elif b.site.kernel and why and why is not Obstacle.TYPE:
            self._patcher.remarks.note_kept(b, pair.b, why)
        apart = a.site.kernel or (partners.are_apart and self._is_from_gpu(a))
        self._patcher.mark_written(pair, Why.APART if apart else Why.ALONE)

    def _replace_causes(self, inputs: list[Pair]) -> Orders:
        """Inputs that were far off have now shown that they matter. Later readers get A's."""
        done = []
        for pair in inputs:
            spans = merged(mark[:2] for mark in self._likeness.marks_under(pair) if mark.why is Why.ALONE)
            element = self._patcher.floats_in(pair) if spans else None
            found = self._differences.given(pair, element, spans) if element else None
            if found and not found.others and (yield from self._patcher.write(pair, found)):
                done.append(replacement_of(pair, far=False))
        return Outcome(done)

    def _is_from_gpu(self, copy: Op) -> bool:
        return any(each.role == Role.SOURCE and not self._side.on_host(each) for each in copy.operands)


def _is_same_array(partners: Partners, pair: Pair, drifted: Difference, marks: list[Mark]) -> bool:
    """Whether an input that uncaptured ops left far off has only drifted, and holds no other parts."""
    # Where one input cannot be replaced, the others have to go on fitting it.
    if job_of(partners.ops[0]) != job_of(partners.ops[1]) or _counts_differ(partners) or partners.are_apart:
        return False
    return pair.a.view is not None or drifted.floats.compared > PER_BLOCK * max(mark.blocks for mark in marks)


def _unfit_among(outputs: Collection[Difference | None]) -> Obstacle | None:
    """Floats in A's order would not fit indices in B's."""
    if not all(outputs):
        return Obstacle.VALUES
    return Obstacle.INTEGERS if any(each and each.others for each in outputs) else None


def _grid_key(pair: Pair) -> Hashable:
    return pair.ops[0].name, pair.a.path, *(op.site.geometry for op in pair.ops)


def _counts_differ(partners: Partners) -> bool:
    """Whether a scalar differs that is no float. That may mean other work, or another layout."""
    differences = scalar_differences(*partners.ops, padding=False)
    return any(each.certain and each.error == math.inf for each in differences)
