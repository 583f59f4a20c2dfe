"""Reads GPU code objects and host binaries, in the recorder, so that the traced program parses nothing.

`catalog` is the way in. Asked about a kernel, it finds the image that holds it (`bundles`, or `search` after
an attach), picks the build for the GPU (`targets`), and reads the layout of its arguments (`objects`). Its
machine code leads to the variables that it uses (`references`), and to the hash of its own code (`pieces`).
For NVIDIA that is `fatbins`, `cubins` and `sass`; the driver gives layouts itself. `sharing` finds atomics
and polling in either vendor's code. `sources` adds what debug information says. `symbols` does that for the
frames of a host call stack, and `imports` reads whom one calls.

The input is another process's memory, which may be corrupt or change under us. So every read goes through a
bounded `Region`, within `limits`, and an image that cannot be read costs its kernels their layout, never the
recording.
"""
