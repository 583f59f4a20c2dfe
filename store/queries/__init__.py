"""The questions that analyses and reports ask of a process, beyond reading its ops in order.

Each is a function that takes a `Process` and gives plain values. What the answer means is left to the caller.
"""
