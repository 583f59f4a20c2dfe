"""The `hiptrace_golden` fixture. pytest loads this in every session, so it imports nothing until used."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hiptrace import Run

__tracebackhide__ = True


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("hiptrace").addoption(
        "--hiptrace-update",
        action="store_true",
        help="store the runs that hiptrace_golden records as the golden runs",
    )


@pytest.fixture
def hiptrace_golden(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Callable[..., Run]]:
    """hiptrace_golden(command) records a run, compares it with the test's golden run, and returns it.

    `golden` names another file. Other keywords are those of hiptrace.record and hiptrace.diff.
    """
    import hiptrace
    from hiptrace._diffs import Options

    calls = 0

    def compare(command: Sequence[str | Path], golden: str | Path | None = None, **options: Any) -> Run:
        nonlocal calls
        calls += 1
        path = _golden_path(request, golden, calls)
        limits = {name: options.pop(name) for name in list(options) if name in Options.__annotations__}
        run = opened.enter_context(
            hiptrace.record(command, tmp_path / f"hiptrace{calls}.hiptrace", **options)
        )
        if run.returncode or run.problems:
            pytest.fail("; ".join([f"{run.command[0]} ended with status {run.returncode}", *run.problems]))
        if request.config.getoption("--hiptrace-update"):
            # A run that lacks evidence does not even match itself, and would be useless as a golden run.
            hiptrace.testing.assert_runs_match(run, run, **limits)
            _store(run.path, path)
        elif path.exists():
            hiptrace.testing.assert_runs_match(path, run, **limits)
        else:
            pytest.fail(f"there is no golden run at {path}; make it with pytest --hiptrace-update")
        types = {name: limits[name] for name in ("dtype", "config") if name in limits}
        return opened.enter_context(hiptrace.open(run, **types))

    with ExitStack() as opened:
        yield compare


def _golden_path(request: pytest.FixtureRequest, given: str | Path | None, call: int) -> Path:
    from hiptrace.model.digest import digest_of
    from hiptrace.model.paths import with_suffix

    folder = request.path.parent
    if given is not None:
        return with_suffix(folder / given)
    test = request.node.nodeid.partition("::")[2].replace("::", ".")
    name = re.sub(r"[^\w.\[\]-]", "_", test)[:100]
    if name != test:  # Replacing or cutting characters could give two tests one name.
        name += f"-{digest_of(test.encode()).hex()[:8]}"
    return with_suffix(folder / "goldens" / request.path.stem / (name + f"#{call}" * (call > 1)))


def _store(run: Path, golden: Path) -> None:
    import shutil

    from hiptrace.report.files import replacing

    golden.parent.mkdir(parents=True, exist_ok=True)
    with replacing(golden) as partial:
        shutil.copyfile(run, partial)
