"""Finds the origins and suspects of a steered run whose output stayed, so that later ops ran on it."""

from hiptrace.compare.results import DiffResult, OpResult
from hiptrace.model.steering import Obstacle, obstacles_of, replacements_of


def add_kept_outputs(result: DiffResult) -> None:
    if experiment := result.experiment:
        steps = (*result.origins, *result.suspects)
        found = ((step, _obstacle(step, experiment.side, bool(experiment.repair))) for step in steps)
        result.experiment = experiment._replace(kept=[(step, why) for step, why in found if why])


def _obstacle(step: OpResult, side: int, repairs: bool) -> Obstacle | None:
    last = (step.a, step.b)[side]
    if last is None:
        return None
    wrong = (own for each in step.operands if each.exceeds and (own := (each.a, each.b)[side]))
    obstacles = obstacles_of(last)
    if why := next((obstacles[own.position] for own in wrong if own.position in obstacles), None):
        return why
    was_replaced = any(replacements_of(op, after=True) for op in (last, *step.ops[side]))
    if was_replaced or repairs or not step.victims:
        return None
    return next(iter(obstacles.values()), Obstacle.PARTNER)
