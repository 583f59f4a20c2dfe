"""Claims the place for a new run, without ever losing an old one or any other file."""

import itertools
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hiptrace.model.errors import HiptraceError
from hiptrace.model.paths import SUFFIX, PathLike, is_run, stand_in_prefix, stand_ins, with_suffix
from hiptrace.model.runs import EndKind, Retake, RunInfo
from hiptrace.store.claims import Claim
from hiptrace.store.filesystems import SIDE_FILES
from hiptrace.store.jobs import retake_of

_RENAME = "choose another name with -o"


class Output:
    """Record into `working`. It is `path`, unless that holds a run which is to be replaced.

    No other recording can take the name until `keep`, `replace` or `discard`.
    """

    def __init__(
        self, name: PathLike | None, program: str, *, force: bool, rank: int | None, folder: Path = Path()
    ) -> None:
        stem = re.sub(r"[^\w.+-]", "_", Path(program).name).lstrip(".-")[:100] or "run"
        self.path = self.working = folder / (stem if name is None else name)
        try:
            if rank is not None:
                self.path = _file_of_rank(self.path, rank, name_is_given=name is not None)
                is_new = _create(self.path)
            elif name is not None:
                self.path = _file_named(self.path)
                is_new = _create(self.path)
            else:
                numbered = (folder / f"{stem}{f'-{n}' * (n > 1)}{SUFFIX}" for n in itertools.count(1))
                self.path, is_new = next(filter(_create, numbered)), True
            self.working = self.path
            if not self.path.is_file():
                what = "a run of several ranks" if is_run(self.path) else "not a file"
                raise HiptraceError(f"{self.path} exists and is {what}", _RENAME)
            self._claim = Claim(self.path, () if is_new else stand_ins(self.path))
            if not is_new:
                self._prepare_to_replace(force)
        except OSError as error:
            raise HiptraceError(
                f"cannot write {self.path}: {error.strerror}", "choose another place with -o"
            ) from None

    def retake(self, info: RunInfo) -> Retake:
        """What the file of a rank is to say about the one that it replaces."""
        old = _contents(self.path) if info.rank is not None and self.working != self.path else None
        return retake_of(info, old.info) if old else Retake()

    def keep(self, *, even_if_empty: bool = False) -> str | None:
        """Replaces an old run only with one that has launches and is whole, or else says why not.

        A new run that replaces nothing is left under its working name, which becomes `path`, if it has
        launches or `even_if_empty`.
        """
        if self.working != self.path:
            new = _contents(self.working)
            if not (new and new.launches and new.whole) and _is_worth_keeping(self.path):
                return self._set_aside(new, even_if_empty)
        self.replace()
        return None

    def replace(self) -> None:
        try:
            if self.working != self.path:
                _remove_side_files(self.path)
                for suffix in ("", *SIDE_FILES):
                    with suppress(FileNotFoundError):
                        os.replace(f"{self.working}{suffix}", f"{self.path}{suffix}")
        finally:
            self._claim.release()

    def discard(self) -> None:
        try:
            self.working.unlink(missing_ok=True)
            _remove_side_files(self.working)
        finally:
            self._claim.release()

    def _prepare_to_replace(self, force: bool) -> None:
        try:
            if self.path.stat().st_size and not is_run(self.path):
                raise HiptraceError(f"{self.path} exists and is not a hiptrace run", _RENAME)
            if not force:
                raise HiptraceError(f"{self.path} exists already", f"{_RENAME}, or replace it with --force")
            descriptor, working = tempfile.mkstemp(SUFFIX, stand_in_prefix(self.path), self.path.parent)
        except BaseException:
            self._claim.release()
            raise
        os.close(descriptor)
        self.working = self.path.with_name(Path(working).name)

    def _set_aside(self, new: "_Contents | None", even_if_empty: bool) -> str:
        remark = f"{self.path} was not replaced, since the new run"
        is_empty = new is not None and not new.launches
        if is_empty and not even_if_empty:
            self.discard()
        else:
            self.path = self.working
            self._claim.release()
        return f"{remark} has no launch" if is_empty else f"{remark} is cut short; that one is in {self.path}"


class _Contents(NamedTuple):
    info: RunInfo
    launches: int
    whole: bool  # The recording went on to the end of the program, however that ended, and was sealed.


def _contents(path: Path) -> _Contents | None:
    """None if the file cannot be read."""
    from hiptrace.store.reader import Run  # SQLAlchemy is slow to import, and only --force needs it here.

    with suppress(HiptraceError), Run(path) as run:
        endings = {run.info.ending.kind, *(process.info.ending.kind for process in run.processes)}
        return _Contents(
            run.info, run.launches, run.files[0].sealed and not endings & {EndKind.OPEN, EndKind.LOST}
        )
    return None


def _is_worth_keeping(path: Path) -> bool:
    """One that cannot be read may be of a later format."""
    from hiptrace.store.file import EmptyRunError
    from hiptrace.store.reader import Run

    try:
        with Run(path) as old:
            return old.launches > 0
    except HiptraceError as error:
        return is_run(path) and not isinstance(error, EmptyRunError)


def _file_named(name: Path) -> Path:
    """`app` means app.hiptrace, unless `app` is itself a run: commands that read would take that one."""
    suffixed = with_suffix(name)
    return name if name != suffixed and is_run(name) else suffixed


def _file_of_rank(name: Path, rank: int, *, name_is_given: bool) -> Path:
    """The folder takes a given name as it is, unless something else has that, such as the program."""
    # In this order, since another rank may make the folder at any moment.
    is_taken = os.path.lexists(name) and not name.is_dir() and not is_run(name)
    would_hide_a_run = is_run(with_suffix(name)) and not is_run(name)
    folder = name if name_is_given and not (is_taken or would_hide_a_run) else with_suffix(name)
    if folder.is_symlink() and not (name_is_given and folder == name):  # Follow only a link that was named.
        raise HiptraceError(f"{folder} is a link", _RENAME)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except FileExistsError:
        raise HiptraceError(f"{folder} exists and is not a folder of ranks", _RENAME) from None
    return folder / f"rank{rank}{SUFFIX}"


def _create(path: Path) -> bool:
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        return False
    _remove_side_files(path)  # SQLite would take those of a deleted run for its own.
    return True


def _remove_side_files(path: Path) -> None:
    for suffix in SIDE_FILES:
        Path(f"{path}{suffix}").unlink(missing_ok=True)
