"""A daemon thread goes on launching after Python has freed its state. The argument is a library to load."""

import ctypes
import os
import sys
import threading
import time

plugin, libc = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None)
COUNT = 1 << 20


class Lingering:
    def __del__(self, sleep=time.sleep, leave=os._exit):
        sleep(1)
        leave(0)


plugin.plugin_step()
# Sorting makes one call that launches on and on, as a long operator does.
sorting = ctypes.create_string_buffer(COUNT), COUNT, 1, plugin.plugin_step
threading.Thread(target=libc.qsort, args=sorting, daemon=True).start()
time.sleep(0.5)
lingering = Lingering()
