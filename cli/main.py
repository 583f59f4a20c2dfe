"""Gathers the verbs, and turns errors into exit codes."""

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

# A verb's module imports its work inside its function, so that --help loads nothing heavy.
from hiptrace.cli.attach import attach
from hiptrace.cli.check import check
from hiptrace.cli.collect import collect, keys
from hiptrace.cli.diff import diff
from hiptrace.cli.doctor import doctor
from hiptrace.cli.export import export
from hiptrace.cli.hunt import hunt
from hiptrace.cli.ls import ls
from hiptrace.cli.messages import say
from hiptrace.cli.option_groups import with_groups
from hiptrace.cli.record import record
from hiptrace.cli.replay import replay
from hiptrace.cli.show import show
from hiptrace.model.errors import HiptraceError
from hiptrace.model.version import VERSION
from hiptrace.report.wording.printable import printable

_TROUBLE = 2  # Never 1, which says "diverged".
_CLOSED_PIPE = 128 + signal.SIGPIPE
# These verbs run references or other programs with our environment, so it must stay as the user set it.
_PASS_ON_THE_ENVIRONMENT = ("check", "doctor", "hunt")

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_ENDS_IN_A_COMMAND = {"allow_interspersed_args": False}  # Options after COMMAND are the program's, not ours.
for verb in (record, attach, diff, hunt, replay, check, show, ls, export, doctor, collect, keys):
    app.command(context_settings=_ENDS_IN_A_COMMAND if verb in (record, hunt) else None)(with_groups(verb))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hiptrace {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find the GPU kernel that makes two runs of a program disagree.

    \b
    Example:
      hiptrace record -o runA -- ./app_good
      hiptrace record -o runB -- ./app_bad
      hiptrace diff runA runB
    """
    if context.invoked_subcommand not in _PASS_ON_THE_ENVIRONMENT:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy would start a spinning thread on every core.


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run()
    except BrokenPipeError:
        _discard_output()
        sys.exit(_CLOSED_PIPE)
    except HiptraceError as error:
        say(error)
        sys.exit(error.exit_code)
    except OSError as error:
        _discard_output()
        say(error)
        sys.exit(_TROUBLE)
    except MemoryError:
        say("there is too little memory; free some, or raise `ulimit -v` and `ulimit -d`")
        sys.exit(_TROUBLE)
    except Exception:
        import traceback

        print(*map(printable, traceback.format_exc().splitlines()), sep="\n", file=sys.stderr)
        say("this is a bug in hiptrace, or a damaged run; please report it")
        sys.exit(_TROUBLE)
    finally:
        gc.freeze()  # Spares the exit a slow search for cycles.


def _run() -> None:
    try:
        app(prog_name="hiptrace")
    except SystemExit as leaving:
        # Typer and Rich both answer a closed pipe with exit status 1, which would read as "diverged".
        if isinstance(leaving.__context__, BrokenPipeError):
            raise leaving.__context__ from None
        if sys.stdout:
            sys.stdout.flush()
        raise


def _discard_output() -> None:
    """Points stdout at /dev/null. Python flushes it on exit, and would report the same error again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
