"""`hiptrace show`."""

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hiptrace.cli.compare_options import AsJson, Config, Dtype
from hiptrace.cli.messages import say
from hiptrace.cli.select_options import (
    Kernels,
    Launch,
    Launches,
    Modules,
    OpNumber,
    ProcessNumber,
    RunPath,
    with_types,
)
from hiptrace.model.errors import HiptraceError
from hiptrace.model.ops import OpKind
from hiptrace.model.selectors import parse_launches

if TYPE_CHECKING:
    from hiptrace.report.selection import OpFilter
    from hiptrace.store.reader import Process


def show(
    path: RunPath,
    launch: Launch = None,
    ops: Annotated[bool, Option("--ops", help="List the ops. Each filter below implies it.")] = False,
    launches: Launches = None,
    kernel: Kernels = None,
    module: Modules = None,
    kind: Annotated[
        list[OpKind] | None, Option("--kind", metavar="KIND", help=f"One of {', '.join(OpKind)}. Repeatable.")
    ] = None,
    stream: Annotated[list[int] | None, Option("--stream", metavar="N", help="Ops on this stream.")] = None,
    op: OpNumber = None,
    whole: Annotated[bool, Option("--all", help="Leave nothing out to fit the screen.")] = False,
    process: ProcessNumber = None,
    dtype: Dtype = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Sum up a run, list its ops, or show one launch.

    \b
    Examples:
      hiptrace show runA
      hiptrace show runA --kernel 'flux*' --launches 30:40
      hiptrace show runA --module model.layers.2
      hiptrace show runA 35
    """
    from hiptrace.report import selection
    from hiptrace.report.json.op import op_details
    from hiptrace.report.json.run import summary
    from hiptrace.report.text.op import op_lines
    from hiptrace.report.text.run import summary_lines
    from hiptrace.report.text.screen import Screen
    from hiptrace.store.reader import Run

    listed = ops or launches or kernel or module or kind or stream
    single = launch is not None or op is not None
    if listed and single:
        raise HiptraceError("one op and a list of ops were both asked for", "drop the number or the filters")
    screen = Screen.of_stdout()
    with Run(path) as run:
        chosen = selection.numbered_processes(run, process)
        if listed:
            wanted = selection.OpFilter(
                parse_launches(launches or "1:"), kernel or (), kind or (), stream or (), module or ()
            )
            if warning := wanted.unmatched_modules(chosen.values()):
                say(f"warning: {warning}")
            lines = _op_list(chosen, wanted, as_json)
        elif single:
            number, owner, found = selection.find_op(run, process, launch, op)
            source = with_types(owner, found, dtype, config)
            data = {"schema": 1, "process": number, **op_details(source, found)}
            lines = [json.dumps(data, indent=2)] if as_json else op_lines(data, screen, whole=whole)
        else:
            data = summary(run, chosen)
            lines = [json.dumps(data, indent=2)] if as_json else summary_lines(data, screen, whole=whole)
        for line in lines:
            print(line)


def _op_list(chosen: dict[int, "Process"], wanted: "OpFilter", as_json: bool) -> Iterable[str]:
    from hiptrace.report.json.op import op_brief
    from hiptrace.report.text.op import op_list_lines
    from hiptrace.report.wording.names import short_names

    ops = ({"process": n, **op_brief(owner, op)} for n, owner in chosen.items() for op in wanted.ops(owner))
    if as_json:
        return _json_lines(ops)
    names = short_names(kernel.name for owner in chosen.values() for kernel in owner.kernels.values())
    return op_list_lines(ops, names, processes=len(chosen) > 1)


def _json_lines(ops: Iterable[dict[str, Any]]) -> Iterator[str]:
    """One JSON document with an op on each line, so that a long list is never held in memory."""
    yield '{"schema": 1, "ops": ['
    yield from (f"{',' if number else ' '}{json.dumps(op)}" for number, op in enumerate(ops))
    yield "]}"
