"""What hiptrace reads from /proc."""

import sys

import rig

from hiptrace.agent import procfs

# A second thread is busy for a while, leaves a file, and sleeps.
LATE_SLEEPER = """
import threading, time
def work():
    time.sleep(0.2)  # Until the main thread is asleep, and wants Python's lock no more.
    print("started", flush=True)
    while time.thread_time() < 0.3:
        pass
    open("finished", "w").close()
    time.sleep(100)
threading.Thread(target=work).start()
time.sleep(100)
"""


def test_the_gate_can_wait_until_new_threads_sleep(tmp_path):
    with rig.started(sys.executable, "-c", LATE_SLEEPER, cwd=tmp_path) as process:
        assert process.stdout.readline() == "started\n"
        procfs.wait_for_sleep(process.pid, {process.pid}, patience=60)
        assert (tmp_path / "finished").exists()
