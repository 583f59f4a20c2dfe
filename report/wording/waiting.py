"""Says how much tracing made the program wait."""

from hiptrace.compare.facts.waiting import Waiting

_WORDS = {
    Waiting.NEVER: "did not wait",
    Waiting.FOR_POOLS: "waited only for the ops on a pool",
    Waiting.FOR_SOME: "waited for some ops",
    Waiting.FOR_VALUES: "waited while it kept values",
    Waiting.FOR_EACH: "waited after each launch",
}


def waiting_text(a: Waiting, b: Waiting | None = None) -> str:
    if b is None or a is b:
        return f"tracing {_WORDS[a]}"
    return f"tracing {_WORDS[a]} in A, and {_WORDS[b]} in B"
