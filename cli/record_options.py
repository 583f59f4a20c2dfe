"""The options that `record` and `attach` share."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hiptrace.cli.compare_options import Config, Dtype
from hiptrace.model.errors import HiptraceError
from hiptrace.model.options import Fill, RecordOptions, parse_size
from hiptrace.model.runs import Capture
from hiptrace.model.selectors import LaunchRange, parse_launches

if TYPE_CHECKING:
    from hiptrace.workflows.delivery import Daemon

Duration = Annotated[
    float | None, Option("--duration", metavar="SECONDS", min=0, help="Detach after this long.")
]
Keys = Annotated[
    Path | None,
    Option(
        "--keys", metavar="DIR", envvar="HIPTRACE_KEYS", help="The folder from `hiptrace keys`, for tcp://."
    ),
]


@dataclass
class Destination:
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="RUN", help="Where to keep it; by default a free name."),
    ] = None
    force: Annotated[bool, Option("--force", help="Replace the run if it exists.")] = False
    collector: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Send it to `hiptrace collect` at this address, or at `default`."),
    ] = None
    keys: Keys = None

    def daemon(self) -> "Daemon | None":
        from hiptrace.workflows.delivery import Daemon

        return Daemon(self.collector, self.keys) if self.collector else None


@dataclass
class Tracing:
    """What to record, and how. `hunt` takes these too."""

    kernel: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Capture only these kernels. Repeatable.")
    ] = None
    module: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Capture only inside these modules. Repeatable.")
    ] = None
    launches: Annotated[
        str | None, Option(metavar="A:B", help="Capture only these launches; N is the first N.")
    ] = None
    fill: Annotated[Fill | None, Option(help="Fill fresh allocations, to hide or expose reads of them.")] = (
        None
    )
    wait: Annotated[float, Option(metavar="SECONDS", help="Longest wait for one op.")] = RecordOptions.wait

    def options(self) -> RecordOptions:
        window = LaunchRange() if self.launches is None else parse_launches(self.launches)
        kernels, modules = tuple(self.kernel or ()), tuple(self.module or ())
        return RecordOptions(
            kernels=kernels, launches=window, fill=self.fill, wait=self.wait, modules=modules
        )


@dataclass
class Experiment:
    against: Annotated[
        Path | None,
        Option(metavar="RUN", help="Replace each step's float outputs with that run's.", readable=False),
    ] = None
    repair: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="With --against, only those of these kernels or modules. Repeatable."),
    ] = None
    dtype: Dtype = None
    config: Config = None

    def applied_to(self, options: RecordOptions, output: Path | None) -> RecordOptions:
        if self.against is None:
            if given := [name for name, value in asdict(self).items() if value]:
                raise HiptraceError(f"--{given[0]} needs a run to take values from", "add --against RUN")
            return options

        from hiptrace.compare.config import load_rules
        from hiptrace.workflows.against import steered

        rules = load_rules(config=self.config, dtype=self.dtype)
        return steered(options, self.against, output, repair=self.repair or (), rules=rules)


@dataclass
class Capturing(Tracing):
    capture: Annotated[
        Capture, Option(help="What to keep of operands: nothing; digests, which is fast; or every byte.")
    ] = Capture.VALUES
    max_size: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            help="Past this, keep only digests (default: 16G, or half the free disk).",
        ),
    ] = None

    def options(self) -> RecordOptions:
        size = None if self.max_size is None else parse_size(self.max_size)
        return replace(super().options(), capture=self.capture, max_size=size)
