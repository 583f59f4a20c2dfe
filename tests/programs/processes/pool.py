"""Runs the tasks of task.hip in two workers. Usage: pool.py LIBRARY START_METHOD API DEAL [FAULTY_TASK]

DEAL, such as 13,24, has the tasks of each worker as digits. Each task waits for its turn to end, which
forces the pool to deal them that way.
"""

import ctypes
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

LIBRARY, START_METHOD, API, DEAL, *FAULTY = sys.argv[1:]
HANDS = DEAL.split(",")
TASKS = sorted("".join(HANDS))
begun = {}


def prepare(events):
    begun.update(events)
    ctypes.CDLL(LIBRARY).run_task(0, -1)


def work(task):
    begun[task].set()
    ctypes.CDLL(LIBRARY).run_task(int(task), 5 if task in FAULTY else -1)
    hand = next(hand for hand in HANDS if task in hand)
    next_own = hand[hand.index(task) + 1 :][:1]
    begun[TASKS[TASKS.index(next_own) - 1] if next_own else TASKS[-1]].wait()


if __name__ == "__main__":
    context = multiprocessing.get_context(START_METHOD)
    setup = {"initializer": prepare, "initargs": ({task: context.Event() for task in TASKS},)}
    if API == "executor":
        with ProcessPoolExecutor(2, context, **setup) as executor:
            list(executor.map(work, TASKS))
    else:
        with context.Pool(2, **setup) as pool:
            list(getattr(pool, API)(work, TASKS, 1))
