"""The pairs that `record --against` made. One run got the other's data by them, so they stand.

They fence the rest in: an op that the recording left alone can pair only before the next of them.
"""

from bisect import bisect_left

from hiptrace.compare.align.backlog import Entry
from hiptrace.compare.align.sides import Sides
from hiptrace.model.ops import Op
from hiptrace.model.runs import steered_side
from hiptrace.model.steering import partner_of


class Anchors:
    """An op goes by its number. With `whole_calls`, all of an operator's call go by that of its first."""

    def __init__(self, sides: Sides, *, whole_calls: bool) -> None:
        self._whole_calls = whole_calls
        self._partners: tuple[dict[int, int], dict[int, int]] = {}, {}  # For each run.
        run = steered_side(*(side.process.file.info for side in sides))
        if run is not None:
            steered, other, last = sides[run], sides[1 - run], {}
            latest = None
            for op in steered.process.ops(steered.first_op, steered.last_op):
                if (partner := partner_of(op)) and other.first_op <= partner <= other.last_op:
                    if latest == (op.site.id, partner):
                        continue  # The next turn of a loop gave that output again, as on stale inputs.
                    latest = op.site.id, partner
                    found = other.process.op(partner) if whole_calls else None
                    last[self.number_of(op)] = self.number_of(found) if found else partner
            # Where several lead to what one of the other's wrote, the last completes the step.
            self._partners[1 - run].update((partner, own) for own, partner in last.items())
            self._partners[run].update((own, partner) for partner, own in self._partners[1 - run].items())
        self._numbers = [sorted(each) for each in self._partners]

    def __bool__(self) -> bool:
        return bool(self._numbers[0])

    def number_of(self, op: Op) -> int:
        return (self._whole_calls and op.invocation) or op.number

    def partner(self, run: int, entry: Entry) -> int | None:
        return self._partners[run].get(self.number_of(entry.op))

    def is_free(self, run: int, head: Entry, entry: Entry) -> bool:
        """Whether no op from `head` to `entry` has a partner."""
        numbers = self._numbers[run]
        return bisect_left(numbers, self.number_of(head.op)) == bisect_left(numbers, entry.op.number + 1)
