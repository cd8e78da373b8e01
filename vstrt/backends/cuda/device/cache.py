"""Engines, compiled kernels and verdicts, kept under a SHA-256 of all that shapes them.

An entry is a header with the format's version, the SHA-256 of key and content, and the content.
Anything else under its name, such as a truncated file or another entry's, counts as missing.
"""

import hashlib
import logging
from collections.abc import Callable

from filelock import FileLock, Timeout

from vstrt.cache import atomic_path, cache_folder
from vstrt.errors import VstrtError

log = logging.getLogger("vstrt")

_HEADER = b"vstrt-cache 1\n"
_LOCK_PATIENCE_S = 3600


class Entry:
    def __init__(self, folder: str, *parts: object) -> None:
        key = hashlib.sha256(_HEADER)
        for part in parts:
            key.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
        self.key = key.hexdigest()
        self.path = cache_folder(folder) / self.key

    def read(self) -> bytes | None:
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        content = stored[len(_HEADER) + 32 :]
        return content if stored.startswith(self._seal(content)) else None

    def write(self, content: bytes) -> None:
        try:
            with atomic_path(self.path) as scratch:
                scratch.write_bytes(self._seal(content) + content)
        except OSError as error:
            raise self._unwritable(error) from error

    def get(self, make: Callable[[], bytes], waiting: Callable[[], None] = lambda: None) -> bytes:
        """The content, which one process makes if it is missing. The others call `waiting` now and then."""
        if (content := self.read()) is not None:
            return content
        lock = FileLock(self.path.with_suffix(".lock"))
        for _ in range(_LOCK_PATIENCE_S):
            try:
                lock.acquire(timeout=1)
                break
            except Timeout:
                waiting()
            except OSError as error:
                raise self._unwritable(error) from error
        else:
            raise VstrtError(f"another process has held {lock.lock_file} for an hour; end it and try again")
        try:
            if (content := self.read()) is None:
                if self.path.exists():
                    log.warning("the cache entry %s is damaged; making it again", self.path)
                self.write(content := make())
            return content
        finally:
            lock.release()

    def _seal(self, content: bytes) -> bytes:
        digest = hashlib.sha256(self.key.encode())
        digest.update(content)
        return _HEADER + digest.digest()

    def _unwritable(self, error: OSError) -> VstrtError:
        return VstrtError(f"cannot write to {self.path.parent} ({error.strerror}); set VSTRT_CACHE to another folder")
