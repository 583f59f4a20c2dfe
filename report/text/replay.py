"""The result of a replay, on one screen."""

from hiptrace.compare.replay.results import ReplayResult
from hiptrace.compare.results import Verdict
from hiptrace.report.wording.jobs import title
from hiptrace.report.wording.layout import Rows, counted, first_rows, labelled
from hiptrace.report.wording.printable import printable
from hiptrace.report.wording.replays import output_text, part_text, usage_text, warnings_of

_SHOWN, _OPERANDS_SHOWN = 3, 12


def replay_lines(result: ReplayResult) -> list[str]:
    return [printable(_headline(result)), *labelled(_rows(result))]


def _headline(result: ReplayResult) -> str:
    launch = f"launch {result.op.launch:,}, {title(result.op, 48)},"
    recorded = f"the output recorded in {result.inputs or result.run}"
    if result.verdict is Verdict.INCONCLUSIVE:
        return f"INCONCLUSIVE: {result.obstacle}"
    if result.verdict is Verdict.SAME:
        return f"SAME: {launch} gives {recorded}, {'bit for bit' if result.identical else 'within tolerance'}"
    if result.failure:
        return f"DIVERGED: {launch} {result.failure}"
    return f"DIVERGED: {launch} does not {'always ' * bool(result.matching)}give {recorded}"


def _rows(result: ReplayResult) -> Rows:
    yield from first_rows("WARNING", warnings_of(result.probes), 2 * _SHOWN)
    if not result.tries:
        return
    yield "code", f"from {result.code}" if result.code else f"as recorded in {result.run}"
    if result.partner:
        yield "inputs", f"of launch {result.partner.launch:,} in {result.inputs} (A)"
    if result.context:
        yield "scalars", f"{'; '.join(result.context[: 2 * _SHOWN])}; the launch keeps its own, B's"
    yield "ended", f"it {result.failure}" * bool(result.failure and result.verdict is not Verdict.DIVERGED)
    outputs = sorted(result.outputs, key=lambda output: output.mismatch.matches)
    yield from first_rows("output", [output_text(output) for output in outputs], _SHOWN)
    if result.tries > 1:
        varies = ": the order of its threads matters" * (result.distinct > 1)
        yield "repeats", f"{result.tries:,} tries gave {counted(result.distinct, 'distinct output')}{varies}"
        yield "repeats", f"{result.matching:,} of them match the recording" * (result.distinct > 1)
    usages = [f"{part_text(usage.part)}: {usage_text(usage)}" for usage in result.probes.usages]
    yield from first_rows("memory", usages, _OPERANDS_SHOWN)
    yield from (("note", note) for note in (*result.notes, *result.probes.notes))
    yield "compared", result.comparison * (result.comparison != "default tolerance")
