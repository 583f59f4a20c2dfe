"""The options of every verb that compares values."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from hiptrace.compare.rules import Rules

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Html = Annotated[
    Path | None, Option("--html", metavar="FILE", help="Also write a report: one page that works offline.")
]
Junit = Annotated[Path | None, Option("--junit", metavar="FILE", help="Also write JUnit XML.")]
Every = Annotated[bool, Option("--all", help="List every differing op, victims too.")]
Baselines = Annotated[
    list[Path] | None,
    Option(
        "--baseline", metavar="RUN", help="Another good run, to learn noise from. Repeatable.", readable=False
    ),
]
Dtype = Annotated[
    list[str] | None,
    Option(
        "--dtype", metavar="KERNEL:OPERAND=TYPE", help="Give a type, as in 'gemm*:arg2=bf16'. Repeatable."
    ),
]
Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="Read rules from FILE, not ./hiptrace.toml.")
]


@dataclass
class Comparison:
    """Its fields are the keywords of `load_rules`."""

    exact: Annotated[bool, Option("--exact", help="Compare bit for bit.")] = False
    atol: Annotated[float | None, Option(metavar="X", help="Allow floats this absolute error.")] = None
    rtol: Annotated[float | None, Option(metavar="X", help="Allow floats this relative error.")] = None
    ulp: Annotated[int | None, Option(metavar="N", help="Allow floats N units in the last place.")] = None
    epsilon: Annotated[float | None, Option(metavar="X", help="One absolute limit for all floats.")] = None
    tolerance: Annotated[str | None, Option(metavar="NAME", help="By type: default, torch or iree.")] = None
    unordered: Annotated[bool, Option("--unordered", help="Accept the same values in another order.")] = False
    first: Annotated[int | None, Option(metavar="N", help="Compare each operand's first N elements.")] = None
    ignore: Annotated[
        list[str] | None,
        Option(metavar="KERNEL[:OPERAND]", help="Leave out what a kernel writes, and its races. Repeatable."),
    ] = None
    dtype: Dtype = None
    config: Config = None

    def words(self, baselines: list[Path] | None) -> list[str]:
        """The options as they were given, one word each."""
        from hiptrace.report.wording.commands import option_words

        return option_words(asdict(self) | {"baseline": list(baselines or ())})

    def rules(self) -> "Rules":
        from hiptrace.compare.config import load_rules

        return load_rules(**asdict(self))
