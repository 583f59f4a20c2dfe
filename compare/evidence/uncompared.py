"""Memory that a launch was given, but that was not compared: it could not be read, or a rule ignores it."""

from dataclasses import replace

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.evidence.inputs import is_only_written
from hiptrace.compare.evidence.records import Evidence, ownerless
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.values.allowance import NO_ERROR, Error
from hiptrace.model.ops import UNREAD_MEMORY, Op
from hiptrace.model.selectors import bare_name


def with_unread_input(scene: Scene, evidence: Evidence) -> Evidence:
    """Such a step's inputs are never known to be equal.

    That memory may explain any error, unless the step is the only one with such memory that has changed.
    """
    ops = [op for own in evidence.ops or () for op in own]
    if not any(op.gaps & UNREAD_MEMORY.value for op in ops):
        return evidence
    ours, theirs = (side.kernels_with_unread_memory for side in scene.sides)
    others = sorted({name for name, _ in ours ^ theirs} - {op.name for op in ops})
    note = "it was given memory that could not be read"
    if others:
        in_both = all(any(name == others[0] for name, _ in own) for own in (ours, theirs))
        change = "whose code differs" if in_both else "in one run only"
        note += f"; so was {bare_name(others[0])}, {change}"
    error = NO_ERROR if evidence.function.differs and not others else Error.unbounded()
    return replace(evidence, inputs=[*evidence.inputs, ownerless(error)], notes=[*evidence.notes, note])


def with_ignored_input(scene: Scene, evidence: Evidence) -> Evidence:
    """An ignored difference excuses no output. But it was there, so the inputs were not equal."""
    for pair in evidence.pairs if scene.request.rules.ignore_anything else ():
        if writer := _ignored_writer(scene, pair):
            note = f"{pair.b.path} already differed, but a rule ignores its writer, {bare_name(writer.name)}"
            inputs = [*evidence.inputs, ownerless(NO_ERROR)]
            return replace(evidence, inputs=inputs, notes=[*evidence.notes, note])
    return evidence


def _ignored_writer(scene: Scene, pair: Pair) -> Op | None:
    own, rules = pair.b, scene.request.rules
    if pair.a.before == own.before or not own.allocation or is_only_written(pair):
        return None
    if scene.scanner.treatment(pair).ignore:  # The user has said that it means nothing to this kernel.
        return None
    found = scene.sides[1].history.last_writer(
        own.allocation, own.offset, own.offset + own.size, pair.ops[1].number
    )
    written = [each for each in found.op.operands if each.allocation == own.allocation] if found else []
    return found.op if found and any(rules.treatment(found.op, each).ignore for each in written) else None
