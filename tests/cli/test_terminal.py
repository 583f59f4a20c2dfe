"""What holds for every verb: quick help, completion, pipes, and text that stays text."""

import os
import re
import sys

import pytest
import rig
from rig.commands import HIPTRACE
from synthetic import SyntheticRun
from typer.testing import CliRunner

from hiptrace.cli.main import app

VERBS = [command.name or command.callback.__name__ for command in app.registered_commands]
NASTY = "[bold red]x[/oops]\x1b[2J\x1b]0;title\x07\n\u202e"


def test_help_loads_nothing_heavy():
    imports = rig.run(sys.executable, "-X", "importtime", "-m", "hiptrace", "--help", status=0).stderr
    loaded = set(re.findall(r"\| +(\w+)", imports))
    assert "typer" in loaded
    assert not loaded & {"frida", "numpy", "sqlalchemy", "zmq", "plotly", "jinja2"}


@pytest.mark.parametrize("verb", VERBS)
def test_help_has_an_example(verb):
    assert re.search(rf"Examples?:\n.*hiptrace {verb}", CliRunner().invoke(app, [verb, "--help"]).stdout)


def test_help_cuts_no_verb_short():
    assert (
        "..." not in CliRunner().invoke(app, ["--help"], terminal_width=80).stdout.partition("Commands:")[2]
    )


def test_completion(hiptrace):
    words = {"_HIPTRACE_COMPLETE": "complete_bash", "COMP_WORDS": "hiptrace export --per", "COMP_CWORD": "2"}
    assert hiptrace(env=os.environ | words, status=0).stdout.split() == ["--perfetto"]


@pytest.mark.parametrize("words", [["show", "run"], ["show", "run", "--ops"], ["diff", "run", "run"]])
def test_a_closed_pipe_ends_quietly_and_is_no_verdict(hiptrace, tmp_path, words):
    with SyntheticRun(tmp_path / "run.hiptrace") as run:
        for _ in range(2000):
            run.sync()
    reader, writer = os.pipe()
    os.close(reader)
    ended = hiptrace(*words, stdout=writer, status=141)
    os.close(writer)
    assert ended.stderr == ""


def test_a_closed_stdout_is_no_crash(tmp_path):
    SyntheticRun(tmp_path / "run.hiptrace").close()
    rig.run("sh", "-c", '"$0" show run >&-', HIPTRACE, cwd=tmp_path, status=0)


def test_a_full_disk_is_one_line(hiptrace):
    with open("/dev/full", "w") as full:
        assert hiptrace("ls", stdout=full, status=2).stderr.endswith("No space left on device\n")


def test_text_from_a_run_stays_text(hiptrace, tmp_path):
    with SyntheticRun(tmp_path / "run.hiptrace", problems=[NASTY]) as run:
        run.info.command.append(NASTY)
        run.process.environment["HIP_X"] = NASTY
        with run.launch(NASTY, symbols={NASTY: run.allocate(4)}, marker=NASTY):
            pass
    for words in (["ls"], ["show", "run"], ["show", "run", "--ops"], ["show", "run", 1], ["show", NASTY]):
        done = hiptrace(*words, env=os.environ | {"FORCE_COLOR": "1"})
        assert r"[bold red]x[/oops]\x1b[2J" in done.stdout + done.stderr
        assert not set("\x1b\x07\u202e") & set(done.stdout + done.stderr)


def test_colour_only_on_a_terminal_and_not_under_no_color(tmp_path):
    def on_terminal(*words, **variables):
        plain = {name: value for name, value in os.environ.items() if "COLOR" not in name}
        spawn = "import pty, sys; pty.spawn(sys.argv[1:])"
        command = (sys.executable, "-c", spawn, HIPTRACE, *words)
        return rig.run(*command, cwd=tmp_path, env=plain | {"TERM": "xterm"} | variables).stdout

    with SyntheticRun(tmp_path / "run.hiptrace") as run, run.launch("idle()"):
        pass
    colour = re.compile(r"\x1b\[(\d+;)*3[0-7]m")
    assert colour.search(on_terminal("check", "run"))
    assert not colour.search(on_terminal("check", "run", NO_COLOR="1"))
    assert "\x1b" not in rig.run_hiptrace("diff", "run", "run", cwd=tmp_path, status=0).stdout


def test_a_working_folder_that_was_deleted(tmp_path):
    script = 'mkdir gone && cd gone && rmdir ../gone && env -u PYTHONPATH "$0" --version'
    assert rig.run("sh", "-c", script, rig.HIPTRACE, cwd=tmp_path, status=0).stdout.startswith("hiptrace ")
