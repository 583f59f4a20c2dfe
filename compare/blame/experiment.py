"""Says what a run that was recorded against the other shows, beyond who is to blame."""

from collections.abc import Sequence

from hiptrace.compare.blame.coverage import locate
from hiptrace.compare.blame.findings import Findings
from hiptrace.compare.reasons import Status
from hiptrace.compare.results import DiffResult, Experiment, OpResult, Remark, Repair
from hiptrace.model.runs import steered_side
from hiptrace.model.selectors import op_matches
from hiptrace.store.reader import Run


def add_experiment(result: DiffResult, runs: tuple[Run, Run], found: Sequence[Findings]) -> None:
    side = steered_side(runs[0].info, runs[1].info)
    for own, (label, run) in enumerate(zip("AB", runs, strict=True)):
        if run.info.steering and own != side:
            text = f"{label} ran on data from {run.info.steering.run}; compare it with that run"
            result.coverage.gaps.insert(0, Remark(text, runs=label))
    if side is None or not (steering := runs[side].info.steering):
        return
    for label, run in zip("AB", runs, strict=True):
        if any(process.digests_from for process in run.processes):
            text = f"{label} reached --max-size, and --against replaced nothing from there on"
            result.coverage.gaps.append(Remark(text, runs=label))
    doubts = []
    if op := next(filter(None, (findings.tally.misplaced for findings in found)), None):
        text = f"{locate(op)} got the values of another op than its partner here, and may hide a difference"
        doubts.append(text)
    if op := next(filter(None, (findings.tally.premature for findings in found)), None):
        text = f"{locate(op)} got the result of a step that it may not have finished, to unknown effect"
        doubts.append(text)
    for error, reader in filter(None, (findings.tally.drift for findings in found)):
        text = (
            f"ops that were not captured may be at fault: they left an input of {locate(reader)} off by up to"
            f" {error:.2g} of its size, which was replaced"
        )
        doubts.append(text)
    result.coverage.gaps += [Remark(f"{'AB'[side]}: {text}", runs="AB"[side]) for text in doubts]
    replaced = sum(findings.tally.replaced for findings in found)
    repair = _repair(result, steering.repair, replaced) if steering.repair else None
    result.experiment = Experiment(side, steering, replaced, repair)
    for origin in result.origins if repair in (Repair.EXPLAINS, Repair.LEAVES_ROUNDING) else ():
        origin.repaired = True


def _repair(result: DiffResult, patterns: Sequence[str], replaced: int) -> Repair:
    """Replacing any late kernel's output makes the results agree. That alone does not make it the cause."""

    def is_repaired(step: OpResult) -> bool:
        ops = [*step.ops[0], *step.ops[1], *filter(None, (step.a, step.b))]
        return any(op_matches(pattern, op.site) for op in ops for pattern in patterns)

    results = result.results
    if not replaced:
        return Repair.NOTHING_REPLACED
    if not results.count or results.unsure or result.coverage.gaps or not result.coverage.whole:
        return Repair.UNKNOWN
    is_cause = bool(result.origins) and all(map(is_repaired, (*result.origins, *result.suspects)))
    if results.within_tolerance:
        return Repair.EXPLAINS if is_cause else Repair.CARRIES
    only_rounding = results.worst is not None and results.worst.status is Status.GROWTH
    return Repair.LEAVES_ROUNDING if is_cause and only_rounding else Repair.NOT_ENOUGH
