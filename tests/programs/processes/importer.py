"""Loads plugin.hip, then imports for a while, then calls the plugin until its input ends.

Usage: importer.py PLUGIN
"""

import ctypes
import importlib
import select
import sys
import time

PR_SET_PTRACER = 0x59616D61
MODULES = "sqlite3 ssl decimal lzma numpy numpy.random numpy.fft msgpack zstandard zmq ml_dtypes sqlalchemy"

ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(-1))  # Else Yama lets only ancestors attach.
plugin = ctypes.CDLL(sys.argv[1])
steps = 1
assert plugin.plugin_step() == 11
print("importing", flush=True)
for name in MODULES.split():
    importlib.import_module(name)
    time.sleep(0.1)
while not select.select([sys.stdin], [], [], 0.01)[0]:
    steps += 1
    assert plugin.plugin_step() == 1 + 10 * steps
print("unharmed")
