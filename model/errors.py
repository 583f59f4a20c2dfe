"""Errors that are shown to the user as one line."""


class HiptraceError(Exception):
    """Something that the user can put right. The text gives the cause, then the fix."""

    def __init__(self, cause: str, fix: str = "", *, exit_code: int = 2) -> None:
        super().__init__(f"{cause}; {fix}" if fix else cause)
        self.exit_code = exit_code


class DamagedRunError(HiptraceError):
    """A run's file does not hold what it says it does."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(f"{path} is damaged: {cause}", "copy it again, or record it again")
        self._parts = (str(path), cause)

    def __reduce__(self) -> tuple[type["DamagedRunError"], tuple[str, str]]:
        return DamagedRunError, self._parts
