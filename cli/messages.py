"""What the verbs say on stderr."""

import shlex
import sys
from typing import TYPE_CHECKING

from hiptrace.model.paths import short_name
from hiptrace.report.wording.layout import counted
from hiptrace.report.wording.printable import printable

if TYPE_CHECKING:
    from hiptrace.workflows.delivery import Recorded

RECORDING_FAILED = 125  # The exit status when the recording failed and the program did not.


def say(text: object) -> None:
    print(f"hiptrace: {printable(text)}", file=sys.stderr, flush=True)


def say_recorded(recorded: "Recorded", against: str | None = None) -> None:
    closing = recorded.not_replaced
    if not closing:
        count = counted(recorded.launches, "launch", "launches")
        show = shlex.join(
            ["hiptrace", *(("diff", against) if against else ("show",)), short_name(recorded.run)]
        )
        closing = f"recorded {count} in {recorded.path}{' (incomplete)' * bool(recorded.problems)}"
        closing += f"; next: {show}" * (not recorded.false_starts)
    say(closing)
    for text in recorded.false_starts:
        say(f"warning: {text}")
