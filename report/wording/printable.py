"""Makes text from a run safe to print."""

import re

_SUSPECT = re.compile(r"[^ -~]")


def printable(text: object) -> str:
    """Escapes what a terminal would act on: control codes, line breaks and changes of direction.

    Print the result as it is, or as a `rich.text.Text`; never as Rich markup.
    """
    return _SUSPECT.sub(
        lambda found: found[0] if found[0].isprintable() else ascii(found[0])[1:-1], str(text)
    )
