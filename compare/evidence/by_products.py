"""Compares what other kernels leave for their own next turn, as the solution that a solver adds up.

No paired op is given such an array until the loop ends, which would make all of its turns one step. So it is
compared as soon as both runs have updated it and met again. They may not be at the same stage then, so a
difference is held until it comes to matter.
"""

from hiptrace.compare.align.operands import whole_pair
from hiptrace.compare.align.places import Place
from hiptrace.compare.evidence.gaps import Gaps, LoneOutput
from hiptrace.compare.evidence.outputs import compare_output
from hiptrace.compare.evidence.records import error_of
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.values.allowance import RELATED
from hiptrace.model.spans import merged


def compare_by_products(scene: Scene, gaps: Gaps) -> None:
    ours, theirs = gaps.take_unused()
    for place, own in ours.items():
        if (there := _counterpart(scene, place, own, theirs)) is None:
            continue
        other = theirs.pop(there)
        pair = whole_pair((own.tensor.op, other.tensor.op), own.tensor.operand, other.tensor.operand)
        if not (scene.scanner.before(pair) and scene.scanner.after(pair)):
            continue
        output = compare_output(scene, pair, [])
        if output and (any(output.only) or not error_of(output.mismatch).whole < RELATED):
            continue
        scene.places.learn(place, there)
        scene.ledger.lay(pair, merged([*own.spans, *other.spans]), None)
        if output:
            gaps.add_step((own.work, other.work), output._replace(delivered=False), None, held=True)
        else:
            gaps.settle((own.work, other.work), agree=True)


def _counterpart(
    scene: Scene, place: Place, own: LoneOutput, theirs: dict[Place, LoneOutput]
) -> Place | None:
    """By an earlier pairing, or else as the only array that began as this one did."""
    if place in scene.places.in_b:
        return scene.places.in_b[place] if scene.places.in_b[place] in theirs else None
    began = own.tensor.operand.before
    alike = [there for there, other in theirs.items() if other.tensor.operand.before == began]
    return alike[0] if len(alike) == 1 and alike[0] not in scene.places.in_a else None
