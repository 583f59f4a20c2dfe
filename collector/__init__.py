"""Receives recordings over ZeroMQ, checks their rows and writes them to the store.

`server` answers the requests of agent/wire.py and keeps one `intake` for each recording; `rows`, partly in C,
unpacks a message and checks it against the schema. `private` starts `__main__`, a collector process for one
recording. `daemon` is `hiptrace collect`, which takes many at once; `keys` has its addresses and CURVE keys.

Threads: one thread receives, checks, inserts and commits for all recordings. Closing a file is slow, so a
pool does that. Each file's writer also has threads that move SQLite's log into the file, or on a shared
file system sync it.

Blocking: the serving thread waits for the disk when the log grows too long. Recorders free their rings only
as replies come, so a slow disk can stall every traced program. A bad message ends only its own recording.

Crashes: rows are acknowledged before they are committed, which happens about ten times a second. If the
collector is killed, the run opens as of its last commit and says that it was cut off; ops in flight were held
only in memory and are lost. If the recorder dies, they are written: at once by a private collector, and by
the daemon when it stops or after an hour of silence. On a local disk, nothing is fsynced until the file
is closed.
"""
