"""`hiptrace collect` and `hiptrace keys`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hiptrace.cli.messages import say
from hiptrace.cli.record_options import Keys


def collect(
    folder: Annotated[Path, Option("--dir", metavar="DIR", help="Where to keep the runs.")],
    address: Annotated[
        str, Option("--address", metavar="ADDRESS", help="ipc://PATH or tcp://HOST:PORT.")
    ] = "default",
    keys: Keys = None,
) -> None:
    """Take many recordings at once into one folder.

    The default address is a socket that only you can reach. SIGTERM finishes the files and stops.

    \b
    Example:
      hiptrace collect --dir runs &
      hiptrace record --collector default -o runA -- ./app
    """
    from hiptrace.collector.daemon import run_daemon

    run_daemon(folder, address, keys, say)


def keys(folder: Annotated[Path, Argument(metavar="DIR", show_default=False)]) -> None:
    """Make the keys that a collector on tcp:// needs.

    The collector needs collector.key_secret and recorder.key. A recorder needs recorder.key_secret and
    collector.key.

    \b
    Example:
      hiptrace keys ~/keys
      hiptrace collect --dir runs --address tcp://127.0.0.1:7411 --keys ~/keys
    """
    from hiptrace.collector.keys import make_keys

    make_keys(folder)
    say(f"made keys in {folder}; pass --keys {folder} to `collect` and `record`")
