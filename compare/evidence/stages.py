"""Whether what two paired launches left is the same stage of a job, or may still be made good later."""

import math
from dataclasses import replace

from hiptrace.compare.align.regions import Step
from hiptrace.compare.evidence.gaps import with_unchecked
from hiptrace.compare.evidence.garbage import NOT_NOISE
from hiptrace.compare.evidence.outputs import settled_error
from hiptrace.compare.evidence.records import Access, Evidence, Input, Nature, Output, Trace, Work
from hiptrace.compare.values.allowance import GAIN, NO_ERROR, RELATED, STEEP, is_sparse
from hiptrace.compare.values.estimates import Estimate

_PARTS = (Nature.REGROUPED, Nature.REARRANGED)
_CLOSE = 0.001  # Other parts of a sum of like terms may be a few percent apart, but not this close.
PER_BLOCK = 16  # An output with no more elements than this for each block may hold one part of a sum.


def is_same_stage(evidence: Evidence, output: Output, step: Step) -> bool:
    # What a block leaves may depend on the size of blocks.
    regridded = evidence.is_regridded and not output.pair.a.view
    return output.pair.sure and ((step.sure and not regridded) or _is_close(evidence, output, step))


def _is_close(evidence: Evidence, output: Output, step: Step) -> bool:
    """One kernel that gives much the same values in both runs does the same job in them."""
    mismatch, (a, b) = output.mismatch, output.pair.ops
    if not mismatch or a.name != b.name or mismatch.integers or any(output.only):
        return False
    is_new = mismatch.whole > STEEP * settled_error(evidence).whole
    if isinstance(mismatch, Estimate) and is_new and not step.sure:
        return False  # A sketch makes any new error in a small part of an array look close.
    limit = _CLOSE if is_per_block(output) else RELATED / 2
    return mismatch.whole < limit or (is_sparse(mismatch) and not mismatch.is_widespread)


def with_earlier_stages(evidence: Evidence) -> Evidence:
    """Joins a step to the ops with other blocks whose output it has brought much closer, in place.

    Those left another stage of the job, as the first pass of a scan does. Either may have made what remains.
    """
    # A sketch cannot show whether what remains lies in parts that nothing reads.
    compared = (each for each in evidence.outputs if not isinstance(each.mismatch, Estimate))
    left = {each.pair: each.mismatch.whole for each in compared if each.mismatch}
    stages = {
        item.trace: item.trace.work
        for item in evidence.inputs
        if item.pair in left and item.trace.work and GAIN * left[item.pair] < item.error.whole < math.inf
        if item.access is Access.READ and _is_regridded(item.trace.work[0])
    }
    if not stages:
        return evidence
    inputs = [
        Input(Trace(Nature.COMPARED), NO_ERROR, pair=item.pair, completes=item.trace)
        if item.trace in stages
        else item
        for item in evidence.inputs
    ]
    writers = [
        Work(unchecked=tuple(each.op for work in stages.values() for each in work[run].members))
        for run in (0, 1)
    ]
    return with_unchecked(replace(evidence, inputs=inputs), writers)


def _is_regridded(work: Work) -> bool:
    last = work.members[-1] if work.members else None
    return bool(last and last.partner and last.op.site.geometry != last.partner.site.geometry)


def is_rearranged(evidence: Evidence, output: Output) -> bool:
    """Whether it holds the same values in another order, or what a changed kernel made of such parts."""
    mismatch = output.mismatch
    if not mismatch or (mismatch.reordered and not mismatch.flags):
        return bool(mismatch)
    if (
        mismatch.flags
    ):  # A flag means something by its place alone, so it moves only with the item it is about.
        items = (each.mismatch for each in evidence.outputs if each.mismatch and each.pair is not output.pair)
        moved = any(each.trace.nature is Nature.REARRANGED for each in evidence.inputs)
        return moved or not all(each.matches for each in items)
    read = [
        item.trace
        for item in evidence.inputs
        if item.pair and (item.pair is not output.pair or item.trace.nature is Nature.REARRANGED)
    ]
    of_parts = any(x.nature in _PARTS for x in read) and all(x.nature in _PARTS for x in read if x.work)
    unrelated = mismatch.compared > 1 and (mismatch.integers or mismatch.whole > NOT_NOISE)
    return of_parts and unrelated and evidence.function.differs


def is_per_block(output: Output) -> bool:
    """Whether it may hold a part for each block, wave or thread, of which the runs have other numbers."""
    a, b = (op.site for op in output.pair.ops)
    if a.geometry == b.geometry or output.pair.a.view or output.pair.ops[0].name != output.pair.ops[1].name:
        return False
    blocks = max(each.grid[0] * each.grid[1] * each.grid[2] for each in (a, b))
    count = output.mismatch.compared if output.mismatch else output.pair.size // 4
    return (not min(output.only) and 4 * max(output.only) >= count) or count <= PER_BLOCK * blocks
