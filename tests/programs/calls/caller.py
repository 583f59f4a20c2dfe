"""Calls plugin.hip from known lines. Usage: caller.py PLUGIN"""

import ctypes
import sys

plugin = ctypes.CDLL(sys.argv[1])


def étape():
    plugin.plugin_step()  # Line 10.
    plugin.plugin_step()


for _ in range(2):
    étape()  # Line 15.
