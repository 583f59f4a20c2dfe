"""Tells a step that loss scaling skipped from training in which every step overflows."""

from hiptrace.model.ops import Op
from hiptrace.model.scopes import Phase

_HALVINGS = 16  # Each skipped step halves the scale, which usually starts at 65,536.


class BackwardPasses:
    """Counts them, and those among them whose gradients overflowed."""

    def __init__(self) -> None:
        self.count = 0
        self._phase: Phase | None = None
        self._overflowed: set[int] = set()

    def add(self, op: Op) -> None:
        if phase := op.site.scope.phase:
            self.count += phase is Phase.BACKWARD and self._phase is not Phase.BACKWARD
            self._phase = phase

    def note_overflow(self) -> None:
        self._overflowed.add(self.count)

    @property
    def never_recovered(self) -> bool:
        return len(self._overflowed) == self.count > 1

    @property
    def should_have_recovered(self) -> bool:
        return self.never_recovered and self.count > _HALVINGS
