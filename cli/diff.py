"""`hiptrace diff`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hiptrace.cli.compare_options import AsJson, Baselines, Comparison, Every, Html, Junit
from hiptrace.cli.select_options import ProcessNumber
from hiptrace.model.errors import HiptraceError
from hiptrace.report.files import check_distinct, check_html_path, check_xml_path

Explain = Annotated[
    int | None, Option("--explain", metavar="LAUNCH", help="Give the evidence and the rule for one launch.")
]


def diff(
    *,
    run_a: Annotated[Path, Argument(metavar="RUN_A", help="The good run.", readable=False)],
    run_b: Annotated[Path, Argument(metavar="RUN_B", help="The run in doubt.", readable=False)],
    as_json: AsJson = False,
    html: Html = None,
    junit: Junit = None,
    every: Every = False,
    baselines: Baselines = None,
    explain: Explain = None,
    process: ProcessNumber = None,
    comparison: Comparison,
) -> None:
    """Compare two runs, and name the op at which they part.

    Exit status: 0 same, 1 diverged, 2 unusable run or option, 3 inconclusive.

    \b
    Examples:
      hiptrace diff runA runB --html report.html
      hiptrace diff runA runB --explain 215
      hiptrace diff runA runB --rtol 1e-4 --dtype 'gemm*:arg2=bf16'
      hiptrace diff runA runB --baseline runA2 --baseline runA3 --junit diff.xml
    """
    from hiptrace.cli.outcome import print_explanation, print_result, progress_line
    from hiptrace.compare.diff import diff_runs
    from hiptrace.report.selection import find_compared_launch
    from hiptrace.store.reader import Run

    rules = comparison.rules()
    if process is not None and explain is None:
        raise HiptraceError(
            "--process picks the process for --explain", "add --explain LAUNCH, or leave it out"
        )
    if junit:
        check_xml_path(junit)
    if html:
        from hiptrace.report.html.diff import DiffReport

        check_html_path(html)
    if html and junit:
        check_distinct(html, junit)
    with ExitStack() as stack:
        a, b, *others = (stack.enter_context(Run(path)) for path in (run_a, run_b, *(baselines or ())))
        asked = None if explain is None else find_compared_launch(a, b, process, explain)
        progress = stack.enter_context(progress_line())
        report = DiffReport(a, b, rules) if html else None
        observe = report.observe if report else None
        result = diff_runs(
            a,
            b,
            rules,
            baselines=others,
            observe=observe,
            keep_all=every,
            hurry=True,
            parallel=True,
            progress=progress,
            explain=explain,
        )
        result.options = comparison.words(baselines)
        if html and report:
            report.write(html, result)
    if junit:
        from hiptrace.report.export.junit import write_junit

        write_junit(junit, result)
    raise Exit(print_explanation(result, asked, as_json) if asked else print_result(result, as_json))
