"""Gets the native agent into a process without harming it.

`record` starts the program with a tiny preloaded library, the gate, which holds each new process still and
connects to the sockets of `gate`. `attach` (`attaching`) meets a process in full flight, so it takes more
care: `exclusion` keeps any other hiptrace out, `limits` and `filters` refuse a process whose limits or
seccomp filters would not bear it, `readiness` waits for an idle thread and a quiet loader, `forks` holds back
forks while Frida starts, and `freezing` stops the other threads while the hooks are placed.

Either way Frida runs in a process of its own, `injector`, with a thread for each process at the gate.
`injection` has it run script.js in the target, which loads the native library and points the hooks at it.
Nothing is ever unloaded, because that can kill the target; a second `attach` finds the agent of the first.

Before any of this, `commands`, `limits` and `permissions` refuse what could only fail. While the program
runs, `family` watches for its children that the gate has lost, so that the run can be marked.

In the recorder, `Gate` has two threads: one accepts processes that have their agent, and one reads what the
injector reports. `Family` has a third.
"""
