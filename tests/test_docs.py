"""Runs every code block in the pages at the top and in docs/, and checks the output that they quote.

A page's blocks run in order in one folder. It starts with a copy of examples/, the solver built as
./app_good and ./app_bad, their runs runA and runB, and the runs of guide_recordings.py. $OLD and $NEW
stand for two installations of ROCm.

    console   Lines that start with "$ " are run, and must exit 0 unless they end in "# exit N". Other lines
              must be in what that command printed, in order. They may be wrapped, "..." stands for any
              text, and lines may be left out.
    python    Is run, after the page's earlier Python blocks.
    sql       Is run on runA.
    toml, json  Are parsed.
    text      Is output.

A block that starts with a comment naming a file is written to that file instead of being run. The line
"<!-- not run: REASON -->" before a block leaves it unrun, though its syntax is still checked.
"""

import contextlib
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import guide_recordings
import pytest
import rig

PAGES = [*sorted(rig.ROOT.glob("*.md")), *sorted((rig.ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(
    r"^(?: *<!-- not run: (?P<reason>[^\n]+?) -->\n+)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)
FILE_NAME = re.compile(r"(?:#|//) ([\w-]+\.\w+)\n")
PARSERS = {"toml": tomllib.loads, "json": json.loads, "python": lambda text: compile(text, "block", "exec")}
# One interpreter for each page, so that blocks share names and the runtime can be preloaded.
PYTHON = """
import json, os, sys
requests, replies, names = sys.stdin, os.fdopen(os.dup(1), "w"), {"__name__": "__main__"}
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
for line in requests:
    exec(compile(*json.loads(line), "exec"), names)
    print("done", file=replies, flush=True)
"""
# Takes `[FLAGS] SOURCE.hip -o PROGRAM`, and builds through the rig's cache for the runtime of one version.
HIPCC = """#!/usr/bin/env python
import os, shutil, sys
from pathlib import Path
os.environ.update(PATH={path!r}, LD_PRELOAD="")
sys.path.insert(0, {tests!r})
import rig
*flags, _, program = sys.argv[1:]
[source] = [word for word in flags if word.endswith(".hip")]
flags.remove(source)
[runtime] = [runtime for runtime in rig.RUNTIMES if runtime.version == {version!r}]
folder = rig.ROOT if source.startswith("examples/") else Path.cwd()
shutil.copy(runtime.build(folder / source, *flags), program)
"""
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


class Command(NamedTuple):
    line: str
    quoted: str

    @property
    def status(self):
        match = re.search(r"# exit (\d+)", self.line)
        return int(match[1]) if match else 0


class Block(NamedTuple):
    place: str
    language: str
    text: str
    reason: str | None

    @property
    def file(self):
        match = FILE_NAME.match(self.text)
        return match and match[1]

    @property
    def commands(self):
        _, *parts = re.split(r"(?m)^\$ ", self.text.replace("\\\n", ""))
        return [Command(*part.split("\n", 1)) for part in parts]


def blocks_of(page):
    text = page.read_text()
    for match in FENCE.finditer(text):
        line = text.count("\n", 0, match.start("text"))
        body = re.sub(f"(?m)^{match['indent']}", "", match["text"])
        yield Block(f"{page.relative_to(rig.ROOT)}:{line}", match["language"], body, match["reason"])


def is_runnable(block):
    return block.language in ("console", "python", "sql") or block.file


def first_misquoted(quoted, printed):
    """The first line of `quoted` that is not in `printed` after those before it, or None."""
    words, position = " ".join(printed.split()), 0
    for line in filter(str.strip, quoted.splitlines()):
        pieces = (re.escape(piece.strip()) for piece in " ".join(line.split()).split("..."))
        pattern = re.compile(r"(?<!\S)" + ".*?".join(pieces) + r"(?!\S)")
        match = pattern.search(words, position)
        if not match:
            return line
        position = match.end() if line.strip() != "..." else position
    return None


@pytest.mark.parametrize(
    ("quoted", "misquoted"),
    [
        ("SAME: 21 launches\n  agree\n  ...\n  next  hiptrace check run", None),
        ("SAME: ... agree\n  results ...\n  covered 21/21", None),
        ("1 launches agree", "1 launches agree"),
        ("  results  identic", "  results  identic"),
        ("  covered 21/21\n  results identical", "  results identical"),
    ],
)
def test_a_quote_must_be_what_was_printed(quoted, misquoted):
    printed = "SAME: 21 launches agree\n  results  identical\n  covered  21/21\n  next  hiptrace check run\n"
    assert first_misquoted(quoted, printed) == misquoted


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.place)
def test_syntax(block):
    assert block.language in ("console", "sql", "text", *PARSERS) or block.file
    PARSERS.get(block.language, str)(block.text)
    if block.language == "console":
        assert block.commands, 'commands start with "$ "'
        rig.run("bash", "-n", input="\n".join(command.line for command in block.commands), status=0)
    if block.reason:
        pytest.skip(block.reason)


@pytest.fixture(scope="module")
def starting_point(runtime, tmp_path_factory):
    """The folder that each page gets a copy of, and the environment to run in."""
    folder, tools = tmp_path_factory.mktemp("docs"), tmp_path_factory.mktemp("tools")
    shutil.copytree(rig.ROOT / "examples", folder / "examples")
    for name, run, flags in [("app_good", "runA", []), ("app_bad", "runB", ["-DPLANT_BUG"])]:
        shutil.copy(runtime.build(rig.ROOT / "examples/solver.hip", "-g", *flags), folder / name)
        rig.run_hiptrace("record", "-o", run, "--", f"./{name}", env=runtime.env, cwd=folder, status=0)
    guide_recordings.unpack(folder)
    path = runtime.env["PATH"]
    for name, release in [("old", rig.HIP6), ("new", runtime)]:
        hipcc = tools / name / "bin/hipcc"
        hipcc.parent.mkdir(parents=True)
        hipcc.write_text(HIPCC.format(path=path, tests=str(rig.ROOT / "tests"), version=release.version))
        hipcc.chmod(0o755)
    installed = {
        "PATH": f"{tools}/new/bin:{Path(sys.executable).parent}:{path}",
        "OLD": f"{tools}/old",
        "NEW": f"{tools}/new",
    }
    return folder, runtime.env | runtime.digest_env | OPEN_MPI | installed


def skip_unless_equipped(page):
    lines = "\n".join(c.line for block in blocks_of(page) if not block.reason for c in block.commands)
    if "$OLD" in lines:
        rig.usable(rig.HIP6)
        rig.usable(rig.HIP7)
    if "mpirun" in lines and not shutil.which("mpirun"):
        pytest.skip("mpirun is not installed")


def run_as_quoted(command, place, folder, env):
    finished = rig.run(
        "bash", "-c", command.line, cwd=folder, env=env, stderr=subprocess.STDOUT, status=command.status
    )
    # The cache built the examples in the checkout, where a reader builds them in the current folder.
    printed = finished.stdout.replace(f"{rig.ROOT}/examples/", "examples/")
    if line := first_misquoted(command.quoted, printed):
        return f"{place} quotes\n{line}\nbut `{command.line}` printed\n{printed}"
    return None


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if any(map(is_runnable, blocks_of(p)))],
    ids=lambda page: str(page.relative_to(rig.ROOT)),
)
def test_page(page, starting_point, tmp_path):
    skip_unless_equipped(page)
    misquotes = []
    folder, env = shutil.copytree(starting_point[0], tmp_path / "page"), starting_point[1]
    with (
        open(tmp_path / "errors", "w") as errors,
        rig.started(sys.executable, "-c", PYTHON, cwd=folder, env=env, stderr=errors) as python,
    ):
        for block in blocks_of(page):
            if block.reason:
                continue
            if block.file:
                (folder / block.file).write_text(block.text)
            elif block.language == "console":
                misquotes += [run_as_quoted(command, block.place, folder, env) for command in block.commands]
            elif block.language == "python":
                print(json.dumps([block.text, block.place]), file=python.stdin, flush=True)
                assert python.stdout.readline() == "done\n", (tmp_path / "errors").read_text()
            elif block.language == "sql":
                with contextlib.closing(sqlite3.connect(folder / "runA.hiptrace")) as run:
                    run.executescript(block.text)
    if any(misquotes):
        pytest.fail("\n".join(filter(None, misquotes)), pytrace=False)
