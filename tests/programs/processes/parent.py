"""Starts a worker that does one task of task.hip, and ends it. Usage: parent.py LIBRARY SCENARIO"""

import ctypes
import multiprocessing
import os
import signal
import sys

LIBRARY, SCENARIO = sys.argv[1:]


def work(done):
    if SCENARIO == "rank":
        os.environ["RANK"] = "1"
    library = ctypes.CDLL(LIBRARY)
    library.run_task(1, -1)
    if SCENARIO == "busy":
        library.get_stuck(done)
    os.write(done, b".")
    signal.pause()


def fail():
    ctypes.CDLL(LIBRARY).run_task(2, -1)
    sys.exit(1)


context, (reader, writer) = multiprocessing.get_context("fork"), os.pipe()
worker = context.Process(target=work, args=(writer,))
worker.start()
os.read(reader, 1)
if SCENARIO == "sibling_fails":
    sibling = context.Process(target=fail)
    sibling.start()
    sibling.join()
if SCENARIO == "interrupted":  # As when a user ends `hiptrace record`, which passes the signal on.
    signal.signal(signal.SIGTERM, lambda *_: os.write(writer, b"."))
    os.kill(os.getppid(), signal.SIGTERM)
    os.read(reader, 1)
os.kill(worker.pid, signal.SIGKILL if SCENARIO == "kill" else signal.SIGTERM)
worker.join()
sys.exit(SCENARIO == "parent_fails")
