"""The verdict of a diff, on one screen."""

import math
from collections import defaultdict
from collections.abc import Iterator

from hiptrace.compare.facts.false_starts import FalseStart
from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import Cause, Certainty, DiffResult, Growth, OpResult, Topic, Verdict
from hiptrace.model.ops import OpKind
from hiptrace.report.text.origin import SHOWN, context_text, origin_rows
from hiptrace.report.wording import differences as words
from hiptrace.report.wording import races
from hiptrace.report.wording.commands import next_commands
from hiptrace.report.wording.false_starts import false_start_rows
from hiptrace.report.wording.jobs import title
from hiptrace.report.wording.layout import CAPTURES, Rows, counted, first_rows, labelled, table
from hiptrace.report.wording.printable import printable
from hiptrace.report.wording.results import results_text
from hiptrace.report.wording.stacks import call_site, from_here
from hiptrace.report.wording.steering import confirmation_rows, experiment_rows
from hiptrace.report.wording.steps import is_compound, step_text
from hiptrace.report.wording.waiting import waiting_text

_FAR_OFF = 0.1  # A relative error so large that the reader is told why the tolerance forgave it.
_BLIND = "digests do not show what it may have read or written through its table of pointers"


def verdict_lines(result: DiffResult, *, with_commands: bool = True) -> list[str]:
    found = result.leading_false_start
    rows = [*(_false_start(result, found[0]) if found else _rows(result)), ("covered", _coverage(result))]
    rows += [("next", command) for command in next_commands(result) if with_commands]
    return [printable(headline(result)), *labelled(rows)]


def differing_lines(result: DiffResult) -> Iterator[str]:
    """Every differing op, for --all."""
    rows = [(op.status.value, words.brief(op, result.processes), _outcome(op)) for op in result.differing]
    return table(rows)


def headline(result: DiffResult) -> str:
    first = result.first
    if found := result.leading_false_start:
        false_start, runs = found
        where = f"{'of' if false_start.processes else 'in'} {'either run' if runs == 'AB' else runs}"
        return f"{result.verdict.upper()}: {false_start.summary} {where}"
    if race := result.leading_race:
        process = f", in process {race.process}" * (result.processes > 1)
        verdict = "DIVERGED by a race" if first else "INCONCLUSIVE: a race"
        return f"{verdict}{races.runs_text(race)}{process}: {races.summary(race)}"
    if result.verdict is Verdict.INCONCLUSIVE:
        return f"INCONCLUSIVE: {_open_question(result)}"
    if first is None:
        return f"SAME: {_agreement(result)}"
    if result.has_stray_write and not (result.origins or result.suspects):
        return "DIVERGED, but digests cannot show the origin: a stray write may be the cause, or rounding"
    if not (result.origins or result.suspects):
        return f"ROUNDING ONLY: no op is at fault{_limits_of_rounding(result)}"
    op, coverage = first.op, result.coverage
    total = coverage.launches_b if first.b else coverage.launches_a
    known = op.site.kind is OpKind.LAUNCH and result.processes == 1 and coverage.whole
    where = f"{words.place(op)}{f' of {total:,}' * known}{words.process_text(first, result.processes)}"
    if result.origins and first.cause is Cause.MISSING:
        has, lacks = "AB" if first.a else "BA"
        what = f"{title(op)}{words.turn(op)}{',' * bool(op.occurrence)}"
        return f"DIVERGED at {where} in {has}: {what} is missing from {lacks}"
    what = words.located_step(first, where)
    if not result.origins:
        why = "digests cannot show the origin" if result.needs_values else "no op can be named for sure"
        return f"DIVERGED, but {why}; the first suspect is {what}"
    return f"DIVERGED {'in the input, ' * (first.cause is Cause.INPUT)}at {what}"


def _open_question(result: DiffResult) -> str:
    if not result.results.within_tolerance:
        return "the results differ, and evidence is missing"
    topics = {gap.topic for gap in result.coverage.gaps}
    seen = result.presumed or result.results.unsure or any(not op.blind for op in result.needs_values)
    if Topic.UNSETTLED in topics or (seen and Topic.NEEDS_VALUES in topics):
        return "digests differ, and only values can tell whether that matters"
    if seen:
        return "digests differ, and evidence is missing"
    if result.first_bit_difference:
        return "the differences found are small, but evidence is missing"
    return "no divergence found, but evidence is missing"


def _agreement(result: DiffResult) -> str:
    compared = result.coverage.compared
    steered = result.experiment and result.experiment.replaced
    caveat = ", with data from the other run" * bool(steered) + ", as far as sketches show" * bool(
        result.estimated
    )
    caveat += ", but see the warning" * bool(result.coverage.warnings or result.possible_races)
    if result.presumed:
        return f"what the program copied back agrees, though some digests differ{caveat}"
    how = " within tolerance" if result.first_bit_difference else " bit for bit" * result.identical
    rows = ", in the rows that both runs have" * bool(result.shapes)
    return f"{counted(compared, 'launch', 'launches')} agree{'s' * (compared == 1)}{how}{rows}{caveat}"


def _limits_of_rounding(result: DiffResult) -> str:
    growth = result.growth
    assert growth is not None
    estimated = result.estimated or any(each.estimate for each in growth.exceeded.operands)
    return (
        " in what was compared" * bool(result.coverage.gaps)
        + ", up to where an integer flipped" * bool(growth.first_integer)
        + ", as far as sketches show" * bool(estimated)
    )


def _false_start(result: DiffResult, found: FalseStart) -> Rows:
    """What else differs only follows from it."""
    yield from false_start_rows(found)
    yield "set-up", "; ".join(result.environment)
    gaps = [gap for gap in result.coverage.gaps if gap.topic is not Topic.NOTHING_COMPARED]
    yield from first_rows("missing", [gap for gap in gaps if not gap.endswith(str(found))], SHOWN)


def _rows(result: DiffResult) -> Rows:
    coverage, shapes, bit = result.coverage, result.shapes, result.first_bit_difference
    yield from first_rows("WARNING", coverage.warnings, SHOWN)
    possible = [f"perhaps a race: {races.one_line(race, result.processes)}" for race in result.possible_races]
    yield from first_rows("WARNING", possible, SHOWN)
    if result.experiment:
        yield from experiment_rows(result.experiment)
    if result.confirmation:
        yield from confirmation_rows(result.confirmation)
    if leading := result.leading_race:
        yield from races.race_rows(leading)
    if shapes and shapes is not result.first:
        yield "shapes", f"{'; '.join(shapes.notes)}; first at {words.brief(shapes, result.processes)}"
    if result.origins:
        yield from origin_rows(result.origins[0])
        yield from _other_origins(result)
    others = [races.one_line(race, result.processes) for race in result.races if race is not leading]
    yield from first_rows("race", others, SHOWN)
    yield from _suspects(result)
    if result.growth:
        yield from _growth(result, result.growth)
    elif bit and result.verdict is Verdict.SAME:
        yield from _beginning(result, bit)
    began = result.growth and result.growth.began
    if bit and bit not in (result.first, began) and result.verdict is not Verdict.SAME:
        yield "first bit", f"{words.brief(bit, result.processes)}: {_outcome(bit)}"
    yield "results", results_text(result)
    yield "set-up", "; ".join(result.environment)
    extras = [
        f"{counted(n, 'op')} only in {run}"
        for run, n in (("A", coverage.extra_a), ("B", coverage.extra_b))
        if n
    ]
    yield "set aside", " and ".join(extras)
    yield from first_rows("missing", [gap for gap in coverage.gaps if gap.topic is not Topic.RACE], 2 * SHOWN)
    yield from first_rows("note", coverage.notes, SHOWN)
    plain = result.comparison == "default tolerance" and (
        result.origins or not bit or not (coverage.capture == "values" or result.estimated)
    )
    yield "compared", "" if plain else result.comparison


def _coverage(result: DiffResult) -> str:
    coverage = result.coverage
    level = CAPTURES[coverage.capture]
    if coverage.limited and coverage.capture == "values":
        level = "values and then digests"
    if coverage.with_values is not None:
        level = f"digests, and values of {coverage.with_values:,}"
    launches = max(coverage.launches_a, coverage.launches_b)
    waiting = waiting_text(*coverage.waiting)
    rest = launches - coverage.compared
    aside = f" ({rest:,} set aside)" * _are_set_aside(result, rest)
    return f"{coverage.compared:,}/{launches:,} launches{aside}, {level}; {waiting}"


def _are_set_aside(result: DiffResult, uncompared: int) -> bool:
    """Whether that is why so many launches were not compared. Any other reason has a line of its own."""
    coverage = result.coverage
    extra = coverage.extra_a if coverage.launches_a > coverage.launches_b else coverage.extra_b
    left_out = coverage.gaps or any(note.topic in (Topic.IGNORED, Topic.WINDOW) for note in coverage.notes)
    paired = all(op.a and op.b for op in (*result.origins, *result.suspects))
    return 0 < uncompared <= extra and paired and not left_out


def _other_origins(result: DiffResult) -> Rows:
    others = result.origin_count - 1
    more_origins = counted(others, "other origin") if others else "no other origin"
    yield "later", f"{words.victims_text(result.origins[0])}; {more_origins}"
    groups = defaultdict(list)
    for origin in result.origins[1:]:
        groups[origin.pairing, origin.name, origin.op.site.scope.operator].append(origin)
    texts = [
        f"{words.brief(origin, result.processes)}: {_outcome(origin)}"
        + " (likely)" * (origin.certainty is Certainty.LIKELY)
        + f"; {len(more):,} more like it" * bool(more)
        for origin, *more in groups.values()
    ]
    yield from first_rows("origin", texts, SHOWN)


def _suspects(result: DiffResult) -> Rows:
    for suspect in result.suspects[:SHOWN]:
        name, source = words.brief(suspect, result.processes), from_here(call_site(suspect.stack))
        if result.origins:
            yield "suspect", f"{name}: {_suspicion(suspect)}"
            continue
        yield "suspect", f"{name}{f', at {source}' * bool(source)}"
        details = (_suspicion(suspect), *suspect.notes, _measures(suspect), step_text(suspect))
        yield from (("suspect", f"  {text}") for text in details if text)
    if len(result.suspects) > SHOWN:
        yield "suspect", f"and {len(result.suspects) - SHOWN:,} more, which --json lists"
    if len(result.suspects) == 1 and not (result.origins or result.growth):
        yield "context", context_text(result.suspects[0])


def _suspicion(result: OpResult) -> str:
    if result.blind:
        return _BLIND
    if result.reason is Reason.OTHER_SCALAR:
        return f"{result.reason.text}; {context_text(result)}"
    if result.reason is Reason.UNMEASURED_OUTPUT and result.on_trust:
        return "its digests differ, but so may an input whose digests were spared"
    if result.reason is Reason.UNMEASURED_OUTPUT:
        return "its digests differ, though perhaps only in stale bytes or another stream's work"
    if result.cause is Cause.INPUT and result.reason is Reason.MAYBE_INPUT:
        if any(result.lapses):
            return "it was given other data, which the host may have made from results that differed"
        source = "another rank or from " * (result.pairing.rank is not None)
        return f"the host supplied other data, which may have come from {source}results that differed"
    return result.rule


def _measures(suspect: OpResult) -> str:
    allowance, culprit = suspect.allowance, suspect.culprit
    if not (culprit and culprit.output_differs and culprit.output):
        return ""
    noisy = allowance and 0 < allowance.inherited < math.inf
    inputs = f"; its inputs are {words.error_text(allowance.inherited)} off" if allowance and noisy else ""
    return words.summary(suspect, culprit) + inputs


def _beginning(result: DiffResult, began: OpResult) -> Rows:
    name = words.brief(began, result.processes)
    step, outcome = step_text(began), _outcome(began)
    first, second = (step, outcome) if is_compound(began) else (outcome, step)
    yield "began", f"{name}: {first}"
    # Without growth, a note gives the first difference in context.
    yield "began", second or "; ".join(began.context[:SHOWN]) * bool(result.growth)


def _growth(result: DiffResult, growth: Growth) -> Rows:
    yield from _beginning(result, growth.began)
    if growth.exceeded is not growth.first_integer:
        place = f"at {words.brief(growth.exceeded, result.processes)}"
        largest = f"; the worst element anywhere is {words.error_text(growth.largest_error)} off"
        if growth.largest_error == math.inf:
            largest = "; some elements differ in NaN or Inf"
        yield "grew", f"past the tolerance {'at once' if growth.exceeded is growth.began else place}{largest}"
    if flipped := growth.first_integer:
        yield "integer", f"first flipped at {words.brief(flipped, result.processes)}: {_outcome(flipped)}"
        yield "integer", "the ops that depend on it cannot be judged, and no tolerance passes it"


def _outcome(result: OpResult) -> str:
    culprit = result.culprit
    if result.reason in (Reason.PART_OF_STEP, Reason.RACE):
        return result.reason.text
    if not (result.a and result.b):
        return f"missing from {'B' if result.a else 'A'}"
    if not (culprit and culprit.output_differs):
        unknown = _BLIND if result.blind else "not captured"
        return unknown if result.status is Status.UNKNOWN else "; ".join(result.notes)
    found = culprit.output
    text = words.summary(result, culprit) if found or culprit.exceeds else f"{culprit.path} differs"
    if found and found.reordered:
        text = f"{culprit.path} has {found.pattern}"
    excuse = f"; {culprit.forgiven}" if culprit.forgiven else ""
    if found and found.matches and found.different == 1 and found.max_rel > _FAR_OFF > found.rtol > 0:
        excuse = excuse or "; small beside its neighbours, which --rtol would not forgive"
    return f"{'input, ' * (result.cause is Cause.INPUT)}{text}{excuse}"
