"""Says how far apart the data is that reached the host."""

import math

from hiptrace.compare.results import DiffResult, Results, Topic
from hiptrace.report.wording.differences import error_text, extent_text, position


def results_text(result: DiffResult) -> str:
    results = result.results
    if result.coverage.capture == "calls":
        return "not captured"
    experiment = None if result.confirmation else result.experiment  # A hunt keeps the free runs' results.
    agree = not (results.differing or results.unsure)
    if experiment and experiment.replaced and experiment.repair is None and agree:
        return "say nothing, since they were replaced too"
    if results.differing:
        sized = not math.isnan(results.error)
        unsure = "some digests differ, size unknown; of the rest: " * (results.unsure and sized)
        within = ", within tolerance" * results.within_tolerance
        return unsure + _distance(results) + within + _worst_place(result)
    if results.unsure:
        return "digests differ; size unknown"
    coverage = result.coverage
    cut_short = any(gap.topic is Topic.RECORDING for gap in coverage.gaps)
    partial = cut_short or not coverage.whole or any(not (op.a and op.b) for op in result.origins)
    if not results.count:
        return "none that both runs recorded" if partial else "none reached the host"
    ignored = ", but for what is ignored" * any(note.topic is Topic.IGNORED for note in coverage.notes)
    return f"identical{', as far as both runs have them' * bool(partial or result.shapes)}{ignored}"


def _distance(results: Results) -> str:
    culprit = results.worst and results.worst.culprit
    found = culprit and culprit.output
    if math.isnan(results.error) or not (culprit and found):
        return "differ; size unknown"
    if results.error == math.inf:
        return "differ in NaN or Inf"
    if found.integers:
        return f"{found.different:,} of {found.compared:,} elements differ, in integers"
    if not results.error:
        return "differ slightly" if found.error else "differ in bits, but not in value"
    return f"{'about ' * bool(culprit.estimate)}{error_text(results.error)} apart{extent_text(culprit)}"


def _worst_place(result: DiffResult) -> str:
    results = result.results
    if results.count < 2 or results.worst is None:
        return ""
    share = f"{min(results.differing, results.count):,} of {results.count:,} transfers"
    worst = position(results.worst, result.processes)
    return f"; {share} differ{'s' * (results.differing == 1)}, worst at {worst}"
