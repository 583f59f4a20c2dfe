"""Names the launch behind a stray write: a rerun gives that memory to each launch that may have made it."""

from collections.abc import Callable

from hiptrace.compare.facts.history import History
from hiptrace.compare.facts.lapses import Lapse, writer_in_each_run
from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import DiffResult, OpResult, Remark, Topic, precedes
from hiptrace.model.ops import Gap, Op
from hiptrace.model.options import Tripwire
from hiptrace.model.selectors import LaunchRange
from hiptrace.report.wording.differences import brief, summary
from hiptrace.store.reader import Process, Run
from hiptrace.store.snapshots import Snapshots
from hiptrace.workflows.hunt.plan import Plan
from hiptrace.workflows.hunt.reruns import Outcome, Reruns, remove_run


def name_stray_writer(outcome: Outcome, reruns: Reruns, budget: int, say: Callable[[str], None]) -> None:
    """Changes `outcome.result`, if its verdict is about memory that such a launch may have written."""
    result = outcome.result
    if not (result.lapse and (reader := result.first)):
        return
    run, lapse = result.lapse
    window, program = LaunchRange(lapse.seen.window_launch, lapse.launches[-1]), reruns.programs[run]
    if not Plan(*reruns.surveyed, budget).fits(run, window):
        _note(result, f"to name the launch, the values of launches {window} must fit; raise --max-size")
        return
    say(f"looking for the launch that wrote to what {brief(reader, 1)} was given")
    path = reruns.record(
        program.name, program.command, window, None, Tripwire(lapse.seen.number, lapse.position)
    )
    with Run(path) as rerun:
        found = [_writer_in(process, lapse) for process in rerun.processes if process.launches]
    remove_run(path)
    if len(found) != 1 or not found[0]:
        _note(result, f"in a rerun, no launch of {window} was seen to write that memory")
        return
    writer, overran = found[0]
    with Run(outcome.proof[0]) as a, Run(outcome.proof[1]) as b:
        processes = a.processes[reader.pairing.a], b.processes[reader.pairing.b]
        origin = _origin(processes, reader, run, writer)
    if origin:
        origin.notes += ["it filled the block just below, and may have overrun it"] * overran
        _put_first(result, origin, reader)


def _writer_in(process: Process, lapse: Lapse) -> tuple[Op, bool] | None:
    """The launch that changed the memory, and whether that looks like an overrun."""
    seen, last = process.op(lapse.seen.number), process.launch(lapse.launches[-1])
    if not (seen and last) or (seen.name, seen.launch) != (lapse.seen.name, lapse.seen.launch):
        return None
    operand = next((each for each in seen.operands if each.position == lapse.position), None)
    if not (operand and operand.allocation):
        return None
    history, end = History(process, Snapshots(process.file)), last.number + 1
    start = operand.offset if lapse.first_byte is None else lapse.first_byte
    stop = operand.offset + operand.size if lapse.first_byte is None else start + 1
    write = history.last_writer(operand.allocation, start, stop, end)
    if not write or write.op.gaps or write.op.launch not in lapse.launches or not write.op.site.kernel:
        return None
    if any(each.gaps & Gap.NOT_WAITED for each in process.gaps):  # That op may have run beside this one.
        return None
    suspect = history.overrun_suspect(operand.allocation, lapse, end)
    return write.op, suspect is not None and suspect.number == write.op.number


def _origin(processes: tuple[Process, Process], reader: OpResult, run: int, writer: Op) -> OpResult | None:
    a, b = writer_in_each_run(processes, (reader.a, reader.b), run, writer)
    if not (a, b)[run]:
        return None
    origin = OpResult(
        reader.pairing, a, b, Status.ORIGIN, reason=Reason.STRAY_WRITE, victims=reader.victims + 1
    )
    origin.ops, origin.error = ([a] if a else [], [b] if b else []), reader.error
    origin.stack = processes[b is not None].stack(origin.op.site.stack)
    origin.notes = [
        f"in {'AB'[run]} it wrote outside its operands, to memory that {brief(reader, 1)} then got"
    ]
    origin.notes += [f"there, {summary(reader, reader.culprit)}"] if reader.culprit else []
    return origin


def _put_first(result: DiffResult, origin: OpResult, reader: OpResult) -> None:
    result.origin_count += reader not in result.origins
    result.origins = [origin, *(each for each in result.origins if each is not reader)]
    result.suspects = [each for each in result.suspects if each is not reader]
    result.differing[:0] = [origin] * result.lists_all
    result.differing.sort(key=lambda each: each.op.window_launch)
    reader.status, reader.reason, result.growth = Status.VICTIM, Reason.AFTER_FAULT, None
    if not result.first_bit_difference or precedes(origin, result.first_bit_difference):
        result.first_bit_difference = origin


def _note(result: DiffResult, text: str) -> None:
    result.coverage.notes.insert(0, Remark(text, Topic.HUNT))
