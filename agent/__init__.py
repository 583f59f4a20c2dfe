"""Gets into a process, hooks its GPU runtime, and sends what it sees to a collector.

Three kinds of process take part:

- The traced program holds the native agent, which does all the work of a launch and writes rows into a ring
  of shared memory. native/README.md describes its threads, its locks and what may block.
- The injector (`inject`) runs Frida, which loads the native agent and places the hooks that `hooks` lists.
- The recorder is the hiptrace command itself. `session` empties each program's ring towards the collector, in
  the messages of `wire`, and answers the agent's questions with the help of `code`, `device` and
  `frameworks`.

The program waits for the others only as it is injected and joins the recording, for an answer, and when its
ring is full. If the recorder dies or falls silent, the program runs on unrecorded.
"""
