"""The recorder's end of a recording.

A `Recording` is one run. Each traced process joins it with a `Channel`, the memory that it shares with its
agent, and gets a `Relay`. The relay sends the channel's ring to the collector over a `Link`, and frees that
part of the ring when the collector replies. So a slow disk slows the program, and no memory grows.

Threads:

- A relay for each process. It also answers the agent's questions (`answers`), while the program waits.
- For each process on HIP, one that reads kernels' code. Only the program's threads that need it wait.
- For each process, one that finds the functions and lines of call stacks (`callstacks`). Nothing waits for it
  until the end.
- One that keeps the control link to the collector alive.
- One that raises each channel's heartbeat. It does nothing that can block, so that an agent can tell a busy
  recorder from a dead one.

`Recording._lock` guards the relays and the problems, and `_control_lock` the control link. The channel has no
lock: apart from `state`, and the settings that the agent lowers at `--max-size`, each field of its header is
written by one end only.
"""
