"""How `show`, `export` and `replay` pick from a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hiptrace.cli.messages import say

if TYPE_CHECKING:
    from hiptrace.compare.facts.typed_process import TypedProcess
    from hiptrace.model.ops import Op
    from hiptrace.store.reader import Process

RunPath = Annotated[Path, Argument(metavar="RUN", help="A run, or a folder of ranks.", readable=False)]
Launch = Annotated[int | None, Argument(metavar="LAUNCH", help="A launch's number, from 1.")]
OpNumber = Annotated[
    int | None,
    Option("--op", metavar="N", help="Any op by its number, in place of a launch."),
]
ProcessNumber = Annotated[
    int | None,
    Option("--process", metavar="N", help="One process: its rank, or else its place from 0."),
]
Inputs = Annotated[
    Path | None,
    Option("--inputs", metavar="OTHER", help="Take the inputs and the output from this run.", readable=False),
]
Launches = Annotated[
    str | None, Option("--launches", metavar="A:B", help="Launches A to B; `A:` to the end; `N` the first N.")
]
Kernels = Annotated[
    list[str] | None, Option("--kernel", metavar="GLOB", help="Launches of these kernels. Repeatable.")
]
Modules = Annotated[
    list[str] | None, Option("--module", metavar="GLOB", help="Ops inside these modules. Repeatable.")
]


def with_types(process: "Process", op: "Op", dtype: list[str] | None, config: Path | None) -> "TypedProcess":
    """Applies the user's types, and warns of a --dtype that matches nothing in `op`.

    Rules from a file get no warning: they are written for whole runs, and most miss any one op.
    """
    from hiptrace.compare.config import load_rules
    from hiptrace.compare.facts.typed_process import TypedProcess, rule_applies

    rules = load_rules(config=config, dtype=dtype)
    for rule in rules.rules:
        if rule.origin.startswith("--dtype") and not rule_applies(rule, op):
            say(f"warning: {rule.origin} matches nothing in this op; operands have names such as arg0")
    return TypedProcess(process, rules)
