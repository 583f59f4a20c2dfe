"""The pairs that `record --against` made. One run got the other's data by them, so they stand.

They fence the rest in: an op that the recording left alone can pair only before the next of them.
"""

from bisect import bisect_left

from hiptrace.compare.align.backlog import Entry
from hiptrace.compare.align.sides import Sides
from hiptrace.model.runs import steered_side
from hiptrace.model.steering import partner_of


class Anchors:
    def __init__(self, sides: Sides, *, wanted: bool) -> None:
        self._partners: tuple[dict[int, int], dict[int, int]] = {}, {}  # For each run, by op.
        run = steered_side(*(side.process.file.info for side in sides))
        if wanted and run is not None:
            steered, other = sides[run], sides[1 - run]
            ops = steered.process.ops(steered.first_op, steered.last_op)
            # Where several ops lead to what one of the other's wrote, the last completes the step.
            self._partners[1 - run].update(
                (partner, op.number)
                for op in ops
                if (partner := partner_of(op)) and other.first_op <= partner <= other.last_op
            )
            self._partners[run].update((own, partner) for partner, own in self._partners[1 - run].items())
        self._numbers = [sorted(each) for each in self._partners]

    def __bool__(self) -> bool:
        return bool(self._numbers[0])

    def partner(self, run: int, entry: Entry) -> int | None:
        return self._partners[run].get(entry.op.number)

    def is_free(self, run: int, head: Entry, entry: Entry) -> bool:
        """Whether no op from `head` to `entry` has a partner."""
        numbers = self._numbers[run]
        return bisect_left(numbers, head.op.number) == bisect_left(numbers, entry.op.number + 1)
