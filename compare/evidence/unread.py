"""Memory that a launch was given, but that the recording could not read. It may have differed."""

from dataclasses import replace

from hiptrace.compare.evidence.records import Evidence, ownerless
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.values.allowance import NO_ERROR, Error
from hiptrace.model.ops import UNREAD_MEMORY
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
