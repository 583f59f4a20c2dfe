"""What the scenarios of programs/races hold, and how to read races from JSON."""

from collections import Counter

RAW, WAR, WAW = "read after write", "write after read", "write after write"
UNORDERED_READ = RAW, "produce", "consume"
UNORDERED_COPY = RAW, "slow_square", "hipMemcpyAsync"
REFILL = "host write", "hipMemcpyAsync", "the host"

# The one race of each bad scenario: its kind, the earlier op and the later.
RACES = {
    "kinds": {
        "kernel_reads": UNORDERED_READ,
        "copy_reads": (RAW, "produce", "hipMemcpyAsync"),
        "kernel_reads_upload": (RAW, "hipMemcpyAsync", "consume"),
        "kernel_overwrites": (WAR, "consume", "produce"),
        "two_writes": (WAW, "produce", "produce"),
        "pool_reuse": ("reuse", "consume", "produce"),
        "early_free": ("free", "hipMemcpyAsync", "hipFreeAsync"),
        "refill": REFILL,
        "refill_before_wait": REFILL,
        "last_refill": REFILL,
        "managed": ("host write", "consume", "the host"),
        "graph_branches": UNORDERED_READ,
    },
    "edges": {
        "same_stream": UNORDERED_READ,
        "null_stream_waits": UNORDERED_READ,
        "null_stream_is_awaited": UNORDERED_READ,
        "per_thread": UNORDERED_READ,
        "wait_event": UNORDERED_READ,
        "early_event": UNORDERED_READ,
        "chain_of_events": UNORDERED_READ,
        "event_sync": UNORDERED_READ,
        "stream_sync": UNORDERED_READ,
        "device_sync": UNORDERED_READ,
        "event_query": UNORDERED_READ,
        "stream_query": UNORDERED_READ,
        "blocking_copy": UNORDERED_READ,
        "memset_then_sync": (RAW, "hipMemset", "consume"),
        "free_waits": UNORDERED_READ,
        "stop_event": UNORDERED_READ,
        "pool_across_streams": ("reuse", "produce", "produce"),
        "host_function_fills": REFILL,
        "host_function_signals": UNORDERED_READ,
        "value_then_wait": UNORDERED_READ,
        "wait_then_value": UNORDERED_READ,
        "graph_edges": UNORDERED_READ,
        "graph_in_stream": UNORDERED_READ,
        "graph_launched_twice": (WAW, "consume", "consume"),
        "two_devices": UNORDERED_READ,
        "thread_join": UNORDERED_READ,
    },
}
CORRECT = {
    "kinds": [*RACES["kinds"], "mutable_pointer", "three_times", "overlapping_slices"],
    "edges": [*RACES["edges"]],
}
INNOCENT = [
    *("slices_by_pointer", "slices_by_offset", "columns", "two_readers", "two_buffers", "two_halves"),
    *("staging_in_two_buffers", "staging_in_halves", "atomics", "protected_after_use"),
]


def races(findings):
    return [finding["race"] for finding in findings if finding["check"] == "race"]


def outline(race):
    return race["kind"], *(op["name"].partition("(")[0] for op in race["ops"])


def outlines(findings):
    return [outline(race) for race in races(findings)]


def occurrences(findings):
    """Scenarios with the same two ops may share a finding. If its count is off, record each alone."""
    return Counter(outline(race) for race in races(findings) for _ in range(race["count"]))
