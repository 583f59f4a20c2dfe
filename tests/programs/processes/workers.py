"""Starts two ranks as torchrun does; each loads plugin.hip. Usage: workers.py fork|spawn PLUGIN"""

import ctypes
import multiprocessing
import os
import sys


def work(rank, plugin):
    os.environ["RANK"] = str(rank)
    os.write(1, b"%d\n" % ctypes.CDLL(plugin).plugin_step())


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    workers = [context.Process(target=work, args=(rank, sys.argv[2])) for rank in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
