"""Why an output differs. Each rule is a pure function of the evidence, and the first that applies decides.

docs/blame.md lists them in this order.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hiptrace.compare.blame.gains import Peers
from hiptrace.compare.blame.lineage import Lineage, merged
from hiptrace.compare.evidence.records import (
    HELD,
    HOST,
    Access,
    Evidence,
    Fact,
    Function,
    Input,
    Nature,
    Output,
)
from hiptrace.compare.reasons import Reason
from hiptrace.compare.values.allowance import (
    FEW_ELEMENTS,
    GAIN,
    RELATED,
    STEEP,
    STEEPEST,
    VISIBLE,
    Allowance,
    allowance_for,
    is_even,
    is_sparse,
    largest,
    may_be_cancellation,
)
from hiptrace.compare.values.estimates import Estimate
from hiptrace.compare.values.mismatch import Mismatch

# An origin must be clear of what innocent steps do, since a wrong name costs days. The allowance already
# holds the spread of noise, so these are margins on top of it; docs/accuracy.md shows how they fare.
_FAR = 10  # Times its allowance, for an error that looks like noise.
_CLEARLY = 3  # Times its allowance or its peers' gain, where its shape or those peers speak against it too.
_BORDERLINE = 2  # Times its allowance. Below this, a step that does not stand out is not even a suspect.
_LARGE = 0.1  # An error at which hardly a digit is left.
_MOST, _NEARLY_ALL = 0.75, 0.9  # Shares of a kernel's launches. The rest may have the fault too.
_FEWEST_PEERS = 3


class Source(NamedTuple):
    """An input, and where its difference came from."""

    item: Input
    lineage: Lineage


@dataclass(frozen=True)
class Case:
    evidence: Evidence
    output: Output
    sources: Sequence[Source]
    find_peers: Callable[[], Peers]
    exact: bool = False
    default_limits: bool = True  # Whether no rule of the user's gives this output a tolerance of its own.
    hurried: bool = False  # Whether victims are no longer measured.

    @cached_property
    def settled(self) -> list[Source]:
        return [each for each in self.sources if not each.lineage.waiting]

    @cached_property
    def read(self) -> list[Input]:
        return [each.item for each in self.settled if each.item.access is Access.READ]

    @cached_property
    def held(self) -> list[Source]:
        """Those that could be the cause. Padding is not, if the step itself has changed."""
        ruled_out = (
            (Access.OVERWRITTEN, Access.PADDING) if self.evidence.function.differs else (Access.OVERWRITTEN,)
        )
        # The same function gives another output only on other inputs, even if it then overwrites them.
        is_same = self.evidence.function is Function.SAME
        return [
            each
            for each in self.sources
            if each.lineage.waiting
            and (each.item.access not in ruled_out or (is_same and each.item.trace.work is not HELD))
            # Work on padding is no cause, unless nothing else can be.
            and (each.item.trace.nature is not Nature.GARBLED or (is_same and not self.is_noisy))
        ]

    @cached_property
    def causes(self) -> list[Source]:
        """The held inputs to blame. One that it may not have read counts only as a last resort."""
        sure = [each for each in self.held if each.item.access is not Access.MAYBE]
        unchanged = not self.evidence.function.differs
        return self.held if unchanged and not self.is_explained_by(sure) else sure

    @cached_property
    def allowance(self) -> Allowance | None:
        return self.allowance_with([]) if self.output.mismatch else None

    def allowance_with(self, more: Sequence[Input]) -> Allowance:
        assert self.output.mismatch is not None
        inputs = largest(item.error for item in (*self.read, *more))
        return allowance_for(self.output.mismatch, inputs, self.evidence.arithmetic)

    def is_explained_by(self, more: Sequence[Source]) -> bool:
        mismatch, items = self.output.mismatch, [each.item for each in more]
        if not (items and mismatch) or mismatch.integers or mismatch.error == math.inf:
            return bool(items)
        errors = [item.error for item in items]
        return self.allowance_with(items).excess <= _FAR or may_be_cancellation(
            mismatch, errors, self.evidence.arithmetic._replace(sizes=())
        )

    @cached_property
    def peers(self) -> Peers:
        return self.find_peers()

    @cached_property
    def is_noisy(self) -> bool:
        return any(item.error.worst > 0 for item in self.read)


def ignored(case: Case) -> Reason | None:
    return Reason.IGNORED if case.output.ignored else None


def within_tolerance(case: Case) -> Reason | None:
    return Reason.WITHIN_TOLERANCE if case.output.is_tolerated else None


def within_baselines(case: Case) -> Reason | None:
    usual, mismatch = case.output.usual, case.output.mismatch
    return Reason.WITHIN_BASELINES if usual and mismatch and usual.covers(mismatch) else None


def forgiven_before(case: Case) -> Reason | None:
    """bfloat16's rounding that is cast to float32 still agrees, and so does a copy of what agreed."""
    mismatch, lineages = case.output.mismatch, [each.lineage for each in case.sources]
    if case.exact or not lineages or not all(each.tolerated for each in lineages):
        return None
    if case.evidence.is_copy and not any(each.doubt or each.waiting for each in lineages):
        return Reason.FORGIVEN_BEFORE
    carried = mismatch and case.default_limits and merged(lineages).forgives(mismatch)
    return Reason.FORGIVEN_BEFORE if carried and case.allowance and case.allowance.excess <= 1 else None


def made_from_garbage(case: Case) -> Reason | None:
    if case.output.trace.nature is not Nature.GARBLED:
        return None
    inherited = any(each.item.trace.nature is Nature.GARBLED for each in case.sources)
    return Reason.HELD_INPUT if inherited else Reason.FROM_GARBAGE


def copied(case: Case) -> Reason | None:
    """A copy is never to blame. But it may show that a difference which was in doubt is real."""
    if not case.evidence.is_copy:
        return None
    if any(each.lineage.waiting for each in case.sources):
        return Reason.HELD_INPUT
    if case.output.doubt and not any(each.lineage.blamed for each in case.sources):
        return Reason.UNMEASURED
    unexplained = case.output.delivered and (case.allowance is None or case.allowance.excess > 1)
    return Reason.UNMEASURED_INPUT if unexplained and _only_doubts(case) else Reason.COPIED


def scaled_after_flips(case: Case) -> Reason | None:
    """Flipped integers may do anything to the elements that they touch, but do not scale them all alike."""
    mismatch, allowance = case.output.mismatch, case.allowance
    if not (mismatch and allowance) or any(each.lineage.blamed for each in case.settled):
        return None
    scaled = case.evidence.function.differs and is_even(mismatch) and mismatch.whole > VISIBLE
    return Reason.BEYOND if scaled and allowance.inherited == math.inf else None


def explained(case: Case) -> Reason | None:
    mismatch, allowance = case.output.mismatch, case.allowance
    if not (mismatch and allowance) or allowance.excess > 1 or (case.exact and not case.read):
        return None
    # A long step's allowance is wide. An error that a held input has just as large comes from there.
    held = (item.error.whole for item, _ in case.held if item.access is Access.READ)
    if allowance.gain > GAIN and any(0 < error < _CLEARLY * mismatch.whole for error in held):
        return None
    return Reason.INHERITED if case.is_noisy else Reason.ROUNDING


def after_a_fault(case: Case) -> Reason | None:
    """What the host makes of wrong data, or a step of data whose error is unknown, may be anything."""
    faults = [
        each for each in case.settled if each.lineage.blamed and each.item.access is not Access.OVERWRITTEN
    ]
    if any(each.item.trace is HOST or each.item.trace.nature is Nature.UNMEASURED for each in faults):
        return Reason.AFTER_FAULT
    wrong = [
        each for each in faults if case.hurried or not each.lineage.tolerated or not case.output.mismatch
    ]
    if not (wrong and case.output.mismatch) or case.hurried:
        return Reason.AFTER_FAULT if wrong else None
    # An earlier fault may be amplified as noise is. But one that is only suspected may be none.
    allowance = case.allowance_with([each.item for each in wrong])
    jumps = allowance.gain > STEEP and allowance.inherited < VISIBLE
    unproven = all(source.reason is Reason.BEYOND for each in wrong for source in each.lineage.blamed)
    return None if jumps or (unproven and _stands_out(case, _FAR)) else Reason.AFTER_FAULT


def unmeasured(case: Case) -> Reason | None:
    output = case.output
    if output.mismatch is None and (output.doubt or output.usual or case.is_noisy):
        return Reason.UNMEASURED
    return None


def from_held_input(case: Case) -> Reason | None:
    return Reason.HELD_INPUT if case.is_explained_by(case.causes) else None


def cancellation(case: Case) -> Reason | None:
    mismatch, errors = case.output.mismatch, [item.error for item in case.read]
    if mismatch and not case.exact and may_be_cancellation(mismatch, errors, case.evidence.arithmetic):
        # Any sum passes near zero now and then.
        sporadic = case.is_noisy and mismatch.compared < FEW_ELEMENTS
        return Reason.BEYOND if _stands_out(case, STEEPEST) and not sporadic else Reason.CANCELLATION
    return None


def unmeasured_input(case: Case) -> Reason | None:
    unknown = any(
        each.item.trace.nature is Nature.UNMEASURED
        for each in case.sources
        if each.item.access is not Access.OVERWRITTEN
    )
    return Reason.UNMEASURED_INPUT if unknown else None


def stray_input(case: Case) -> Reason | None:
    """Noise is not the only difference that it may have amplified."""
    return Reason.MAYBE_INPUT if case.evidence.has_stray_input else None


def flipped(case: Case) -> Reason | None:
    """An integer that is decided by noisy floats changes wherever they nearly tie."""
    mismatch = case.output.mismatch
    if not (mismatch and mismatch.integers and case.is_noisy and case.evidence.a and case.evidence.b):
        return None
    near_ties = (
        STEEPEST * max(item.error.whole for item in case.read) * case.evidence.arithmetic.input_elements
    )
    few = mismatch.count <= near_ties
    unchanged = case.evidence.function is Function.SAME or (
        not case.evidence.function.differs and mismatch.count <= FEW_ELEMENTS
    )
    return Reason.FLIPPED if few or unchanged else Reason.BEYOND


def usual_gain(case: Case) -> Reason | None:
    mismatch, allowance = case.output.mismatch, case.allowance
    if not (mismatch and allowance and case.is_noisy):
        return None
    # Once runs are far apart, the error of a solver lines up with its slowest mode, and looks even.
    if is_even(mismatch) and case.evidence.function.differs and allowance.inherited < _LARGE:
        return None
    # A changed kernel that is far off every time may as well be wrong every time.
    unproven = case.evidence.function.differs and mismatch.whole > VISIBLE
    usual = case.peers.proven if unproven else case.peers.usual(_MOST)
    return Reason.USUAL_GAIN if allowance.gain <= GAIN * usual and usual > GAIN / 2 else None


def same_function(case: Case) -> Reason | None:
    """Its error comes from its inputs, however steeply, unless it is so broad and large that it is a race."""
    mismatch, allowance = case.output.mismatch, case.allowance
    if not (mismatch and allowance and case.is_noisy and case.evidence.function is Function.SAME):
        return None
    steep = (
        allowance.excess <= STEEPEST or mismatch.count <= FEW_ELEMENTS or _may_be_flips(mismatch, allowance)
    )
    return Reason.SAME_FUNCTION if steep and mismatch.error < math.inf else None


def amplified(case: Case) -> Reason | None:
    """An uneven error is no sign of a fault if it echoes the noise, is slight, or is only just too large."""
    mismatch, allowance, function = case.output.mismatch, case.allowance, case.evidence.function
    if (
        not (mismatch and allowance and case.is_noisy)
        or is_even(mismatch)
        or function is Function.OTHER_SCALARS
    ):
        return None
    if case.output.echoes:
        return Reason.AMPLIFIED
    steep = allowance.gain > (STEEP if is_sparse(mismatch) else STEEPEST)
    slight = mismatch.peak < VISIBLE and not steep and not _stands_out(case, _FAR * _CLEARLY)
    borderline = allowance.excess < _BORDERLINE and not _stands_out(case, _CLEARLY)
    return Reason.AMPLIFIED if slight or borderline else None


def maybe_input(case: Case) -> Reason | None:
    """An input that it may not have read neither clears it nor lets it be named."""
    # Nor does one that is only presumed to hold other parts of the same total.
    if any(item.trace.regrouping and not item.trace.regrouping.recounted for item, _ in case.sources):
        return Reason.MAYBE_INPUT
    others = [each.item for each in (*case.settled, *case.held) if each.item.access is not Access.READ]
    if others and (case.output.mismatch is None or _is_doubtful(case, case.allowance_with(others))):
        return Reason.MAYBE_INPUT
    return None


def diffuse(case: Case) -> Reason | None:
    return Reason.DIFFUSE if case.evidence.is_diffuse else None


def equal_inputs(case: Case) -> Reason | None:
    unequal = any(item.access is not Access.OVERWRITTEN for item in case.evidence.inputs)
    return None if unequal or case.evidence.displaced else Reason.EQUAL_INPUTS


def far_beyond(case: Case) -> Reason | None:
    mismatch, allowance = case.output.mismatch, case.allowance
    held = [each.item for each in case.held if each.item.access is Access.READ]
    if not (mismatch and allowance and case.is_noisy):
        may_amplify = mismatch and held and case.allowance_with(held).excess <= STEEPEST
        return None if may_amplify else Reason.FAR_BEYOND
    # Inputs that have nothing in common any more may lead to anything, even a NaN.
    unrelated = allowance.inherited > RELATED
    if held or unrelated or any(each.lineage.blamed and not each.lineage.tolerated for each in case.settled):
        return None
    return Reason.FAR_BEYOND if _is_far(case, mismatch, allowance) else None


def _is_far(case: Case, mismatch: Mismatch, allowance: Allowance) -> bool:
    evidence, usual = case.evidence, case.peers.usual(_MOST)
    if mismatch.compared < FEW_ELEMENTS:  # Any one sum may have passed near zero.
        return allowance.gain > STEEPEST * max(usual, _FAR) or _stands_out(case, STEEPEST)
    rescaled = GAIN * evidence.scalar_error > mismatch.whole
    if rescaled and not any(each.item.trace is HOST for each in case.sources):
        return True  # The program chose another scalar by itself, and that accounts for the error.
    widening = max(usual / GAIN, 1)  # Of the allowance, for a kernel that usually amplifies more.
    # A sketch cannot show whether a moderate error echoes the noise.
    may_echo = evidence.a and evidence.b and isinstance(mismatch, Estimate) and mismatch.whole < _LARGE
    # The gains of a kernel that is ill-conditioned anyway have a long tail.
    erratic = usual > (GAIN / 2 if may_echo else GAIN) and not is_even(mismatch)
    margin = _FAR if erratic else _CLEARLY
    if _stands_out(case, margin) or (allowance.excess > _FAR * widening and not may_echo):
        return True
    # Amplified noise is neither even nor confined to a few elements, nor does it come with another scalar.
    unlike_noise = is_even(mismatch) or (is_sparse(mismatch) and not may_echo) or rescaled
    return unlike_noise and (allowance.excess > margin * widening or allowance.gain > STEEP * widening)


def _stands_out(case: Case, factor: float) -> bool:
    known = len(case.peers.gains) >= _FEWEST_PEERS and case.allowance
    return bool(known and known.gain > factor * max(case.peers.usual(_NEARLY_ALL), 1))


def _is_doubtful(case: Case, wider: Allowance) -> bool:
    """Whether a wider allowance explains the output, or at least leaves it far less clear."""
    own = case.allowance.excess if case.allowance else math.inf
    return wider.excess <= 1 or wider.excess <= min(_FAR, own / _CLEARLY)


def _only_doubts(case: Case) -> bool:
    """Whether digests show a difference to be real, and nothing but an unmeasured step can explain it."""
    lineages = [each.lineage for each in case.sources]
    return any(each.doubt for each in lineages) and not any(each.blamed for each in lineages)


def _may_be_flips(mismatch: Mismatch, allowance: Allowance) -> bool:
    """Noise of δ moves about that share of the values across a threshold, as that of a mask."""
    return is_sparse(mismatch) and mismatch.whole**2 <= STEEPEST * allowance.inherited


RULES: Sequence[Callable[[Case], Reason | None]] = (
    ignored,
    within_tolerance,
    within_baselines,
    forgiven_before,
    made_from_garbage,
    copied,
    scaled_after_flips,
    explained,
    after_a_fault,
    unmeasured,
    from_held_input,
    cancellation,
    unmeasured_input,
    stray_input,
    flipped,
    usual_gain,
    same_function,
    amplified,
    maybe_input,
    diffuse,
    equal_inputs,
    far_beyond,
)


def reason_for(case: Case) -> Reason:
    for rule in RULES:
        if (reason := rule(case)) is not None:
            return reason
    return Reason.BEYOND


def reason_for_fact(fact: Fact, sources: Sequence[Source]) -> Reason:
    """What a run did differently is its own doing, unless wrong data or the host's decision led to it."""
    if any(each.lineage.blamed for each in sources):
        return Reason.AFTER_FAULT
    if any(each.lineage.waiting for each in sources if each.item.access is Access.READ):
        return Reason.HELD_INPUT
    if any(each.item.trace is HOST and each.item.error.worst == math.inf for each in sources):
        return Reason.STEERED
    if any(each.item.trace.nature is Nature.UNMEASURED and not each.item.pair for each in sources):
        return Reason.UNMEASURED_INPUT
    if fact is Fact.IN_FLIGHT:
        return Reason.IN_FLIGHT
    return Reason.CRASHED if fact is Fact.CRASHED else Reason.OTHER_ACTION
