"""What a step may have got from the host, once differing data has reached that. Its work is not seen."""

import math
from collections.abc import Sequence

from hiptrace.compare.align.context import Difference
from hiptrace.compare.evidence.records import HOST, Access, Input
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.values.allowance import GAIN, NO_ERROR, Error

# The host may solve a small system or take a difference. That can cost three digits, but nobody
# writes a program in which that leaves less than two.
_HOST_GAIN, _NOTICEABLE = 1000, 0.01
_HOST_ROUNDING = 1e-6  # A scalar that the host computed in float32, built with other flags.


def _amplified(scene: Scene) -> float:
    error = scene.host.worst if scene.host else 0
    return min(_HOST_GAIN * error, max(GAIN * error, _NOTICEABLE))


def from_host(scene: Scene) -> list[Input]:
    """For data that the host supplies."""
    unsure = [Input(scene.unsure_host, NO_ERROR)] if scene.unsure_host else []
    if scene.host is None:
        return unsure
    likely = Error.relative(_amplified(scene))
    return [Input(HOST, likely), Input(HOST, Error.unbounded(), Access.MAYBE), *unsure]


def is_inherited(scene: Scene, scalar: Difference) -> bool:
    """Whether a float differs by no more than the host's own data does."""
    return scalar.error < max(_amplified(scene), _HOST_ROUNDING)


def through_scalars(scene: Scene, scalars: Sequence[Difference]) -> list[Input]:
    """An integer may come from any decision, such as a choice of pivot, so it may explain any error."""
    inputs = [Input(HOST, Error.relative(each.error)) for each in scalars if is_inherited(scene, each)]
    if scene.host and scalars:
        decided = any(each.certain and each.error == math.inf for each in scalars)
        inputs.append(Input(HOST, Error.unbounded() if decided else NO_ERROR, Access.MAYBE))
    if scene.unsure_host and any(each.certain for each in scalars):
        inputs.append(Input(scene.unsure_host, NO_ERROR))
    return inputs
