"""Says that a run was recorded against another, and what that showed."""

from collections.abc import Sequence

from hiptrace.compare.results import Confirmation, Experiment, Repair
from hiptrace.report.wording.differences import brief
from hiptrace.report.wording.layout import Rows, counted

_REPAIRS = {
    Repair.EXPLAINS: "the results agree: {} alone explains the difference",
    Repair.LEAVES_ROUNDING: "the results differ only by rounding: {} alone explains the rest",
    Repair.CARRIES: "the results agree: any difference passes through {}, but need not begin there",
    Repair.NOT_ENOUGH: "the results still differ: {} does not explain that",
    Repair.NOTHING_REPLACED: "nothing was replaced: {} matched no op whose floats could be replaced",
    Repair.UNKNOWN: "the runs do not hold all of the results, so they cannot show whether {} explains them",
}


def steering_text(run: str, repair: Sequence[str]) -> str:
    whose = f"the float outputs of {', '.join(repair)}" if repair else "each step's float outputs"
    return f"{whose} are replaced by those in {run}"


def experiment_rows(experiment: Experiment) -> Rows:
    steered, other = "BA" if experiment.side else "AB"
    count, repaired = counted(experiment.replaced, "array"), ", ".join(experiment.steering.repair)
    if experiment.repair is None:
        done = f"got {other}'s values after each step, where that was safe ({count})"
        idle = f"was recorded against {other}, but nothing was replaced"
        yield "against", f"{steered} {done if experiment.replaced else idle}"
        yield from _kept_rows(experiment)
        return
    yield "against", f"{steered} got {other}'s values after {repaired} ({count})"
    yield from _kept_rows(experiment)
    yield "repair", _REPAIRS[experiment.repair].format(repaired)


def _kept_rows(experiment: Experiment) -> Rows:
    """For the first that later ops inherit from, since that one can hide most."""
    if not experiment.kept:
        return
    step, why = next((each for each in experiment.kept if each[0].victims), experiment.kept[0])
    yield "against", f"{brief(step, 1)}, kept its own output: {why.text}"
    if others := len(experiment.kept) - 1:
        yield "against", f"so did {counted(others, 'other origin or suspect', 'other origins or suspects')}"
    if step.victims:
        yield "against", "later faults can hide among its victims, until it is mended"


def confirmation_rows(confirmation: Confirmation) -> Rows:
    yield "against", confirmation.summary
    if (experiment := confirmation.repair) and experiment.repair:
        repaired = ", ".join(experiment.steering.repair)
        yield "repair", f"in one more run, B got A's values only after {repaired}"
        yield "repair", _REPAIRS[experiment.repair].format(repaired)
