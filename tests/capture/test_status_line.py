"""The progress that a recording shows on a terminal."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import termios
import tty
from typing import NamedTuple

import pytest
import rig
import zmq

from hiptrace.agent import wire
from hiptrace.agent.session.link import Endpoint
from hiptrace.agent.session.recording import Recording
from hiptrace.collector.private import private_folder
from hiptrace.model.options import RecordOptions
from hiptrace.model.runs import Ending, EndKind, RunInfo

REMOVAL = b"\x1b7\x1b[r\x1b[24;1H\x1b[m\x1b[2K\x1b8"  # Scrolling as it was, and the last row blank.


class Terminal(NamedTuple):
    recorder: subprocess.Popen
    screen: int

    def until(self, pattern):
        shown = b""
        while not re.search(pattern, shown, re.DOTALL):
            shown += os.read(self.screen, 4096)
        return shown


@pytest.fixture
def terminal(runtime, tmp_path):
    ours, theirs = pty.openpty()
    command = [rig.HIPTRACE, "record", "--", runtime.build("processes/lifecycle"), "endless"]
    options = {"env": runtime.env | {"TERM": "xterm"}, "cwd": tmp_path, "stdout": subprocess.DEVNULL}
    # A group with no parent in its session could not be suspended.
    with subprocess.Popen(command, stderr=theirs, process_group=0, **options) as recorder:
        os.close(theirs)
        yield Terminal(recorder, ours)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(recorder.pid, signal.SIGKILL)
    os.close(ours)


def test_it_is_redrawn_in_place_and_gone_at_ctrl_z_and_at_the_end(terminal):
    assert b"\n" not in terminal.until(rb"(0:00:\d\d, [\d,]+ launches, [^\x1b]+ of [\d.]+ .iB.*){2}")
    os.killpg(terminal.recorder.pid, signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(terminal.recorder.pid, os.WUNTRACED)[1])
    assert terminal.until(re.escape(REMOVAL)).endswith(REMOVAL)
    os.killpg(terminal.recorder.pid, signal.SIGCONT)
    terminal.until(rb"\[1;23r.*launches")
    terminal.recorder.terminate()
    assert terminal.until(b"recorded").rpartition(b"hiptrace: recorded")[0].endswith(REMOVAL)


def test_it_makes_way_for_a_program_that_reads_key_by_key(terminal):
    terminal.until(b"launches")
    tty.setcbreak(terminal.screen)
    terminal.until(re.escape(REMOVAL))
    terminal.recorder.terminate()
    assert b"\x1b" not in terminal.until(b"recorded")


def test_it_takes_its_row_again_when_only_the_width_changes(terminal):
    terminal.until(b"launches")
    termios.tcsetwinsize(terminal.screen, (24, 60))
    terminal.until(rb"\[1;23r")


def test_it_goes_on_while_the_run_is_being_closed():
    """This collector finishes closing only once progress has been shown."""
    with private_folder() as folder, zmq.Context.instance().socket(zmq.ROUTER) as collector:
        collector.bind(address := f"ipc://{folder}/collector")
        recording = Recording(Endpoint(address), RunInfo(["./app"]), RecordOptions(), {}, pytest.fail)
        sender, _ = collector.recv_multipart()
        collector.send_multipart([sender, wire.pack([1, None, ["open", 1 << 40]])])
        assert not recording.progress().is_closing

        def show(progress):
            assert progress.is_closing
            collector.send_multipart([sender, wire.pack([2, None, ["closed", None]])])

        recording.finish(Ending(EndKind.EXIT, 0), progress=show)
    assert recording.path == "closed"
