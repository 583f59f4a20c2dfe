"""`hiptrace ls`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument

from hiptrace.cli.compare_options import AsJson


def ls(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to look.", readable=False)] = Path(),
    as_json: AsJson = False,
) -> None:
    """List the runs in a folder, oldest first.

    \b
    Example:
      hiptrace ls /scratch/runs
    """
    from hiptrace.report.json.run import list_runs
    from hiptrace.report.text.run import listing_lines
    from hiptrace.report.text.screen import Screen
    from hiptrace.report.wording.printable import printable

    runs = list_runs(folder)
    if as_json:
        print(json.dumps({"schema": 1, "runs": runs}, indent=2))
    elif runs:
        print(*listing_lines(runs, Screen.of_stdout()), sep="\n")
    else:
        print(printable(f"no runs in {folder.absolute()}; make one with `hiptrace record -- COMMAND`"))
