"""`hiptrace check`."""

import json
import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Exit, Option

from hiptrace.cli.compare_options import AsJson, Comparison, Html
from hiptrace.cli.select_options import RunPath
from hiptrace.report.files import check_html_path

References = Annotated[
    list[str] | None,
    Option(
        "--reference",
        metavar="FILE",
        help="A Python file of references, or [KERNEL[:OPERAND]=]FILE for a .npy or .npz file. Repeatable.",
    ),
]


def check(
    *,
    run: RunPath,
    references: References = None,
    as_json: AsJson = False,
    html: Html = None,
    comparison: Comparison,
) -> None:
    """Judge one run, by itself or against your CPU references.

    It finds NaN and Inf, missing waits, wrong copies, failed calls, writes through const, and crashes.

    Exit status: 0 passed, 1 failed, 2 unusable run or reference, 3 inconclusive.

    \b
    Examples:
      hiptrace check runA
      hiptrace check runA --reference refs.py --rtol 1e-5
      hiptrace check runA --reference 'softmax:arg0=expected.npy'
    """
    from hiptrace.cli.outcome import print_verdict, progress_line
    from hiptrace.compare.check.checker import check_run
    from hiptrace.compare.check.references import load_references
    from hiptrace.report.json.check import check_document
    from hiptrace.report.text.check import check_lines
    from hiptrace.store.reader import Run

    rules = comparison.rules()
    if html:
        check_html_path(html)
    # What a reference prints must not spoil --json.
    with Run(run) as opened, redirect_stdout(sys.stderr), progress_line("checking") as progress:
        loaded = [each for text in references or () for each in load_references(text)]
        result = check_run(opened, rules, loaded, progress)
        if html:
            from hiptrace.report.html.check import write_check_report

            write_check_report(html, opened, rules, result)
    if as_json:
        print(json.dumps(check_document(result), indent=2))
    else:
        print_verdict(check_lines(result))
    raise Exit(result.exit_code)
