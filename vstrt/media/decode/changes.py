"""Notices that a source is no longer what it was when the run began."""

import os
import weakref
from collections.abc import Sequence
from pathlib import Path

from vstrt.errors import VstrtError, reading


def _is_same_file(then: os.stat_result, now: os.stat_result) -> bool:
    return os.path.samestat(then, now) or not (then.st_ino and now.st_ino)


def _was_written(then: os.stat_result, now: os.stat_result, *, moved: bool) -> bool:
    """A program can put the modification time back, but not the change time, which a move or a chmod sets too."""
    if (then.st_size, then.st_mtime_ns) != (now.st_size, now.st_mtime_ns):
        return True
    explained = moved or any(
        getattr(then, it) != getattr(now, it) for it in ("st_mode", "st_uid", "st_gid", "st_nlink")
    )
    return then.st_ctime_ns != now.st_ctime_ns and not explained


class FileStamp:
    """Knows the files as they were when it was made.

    A single file is held open, as its readers hold it, so a run that needs its name no more survives a move.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self._held: int | None = None
        with reading():
            self._then = {path.absolute(): path.stat() for path in paths}
            if len(paths) == 1:
                self._held = os.open(paths[0], os.O_RDONLY)
                weakref.finalize(self, os.close, self._held)

    @property
    def size(self) -> int:
        return sum(it.st_size for it in self._then.values())

    @property
    def stamp(self) -> tuple[tuple[int, ...], ...]:
        """A value that differs wherever the content may."""
        return tuple((it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns) for it in self._then.values())

    def check(self, *, by_name: bool = False) -> None:
        """Raise if what was read may be of another content. `by_name` is for a reader that has just opened it."""
        for path, then in self._then.items():
            try:
                now = path.stat()
                moved = not _is_same_file(then, now)
            except OSError:
                now, moved = then, True
            if moved and (by_name or self._held is None):
                raise VstrtError(f"{path} was replaced or removed during the run; put it back, or start anew")
            if _was_written(then, os.fstat(self._held) if moved and self._held is not None else now, moved=moved):
                raise VstrtError(f"{path} was changed during the run; start again once nothing writes to it")
