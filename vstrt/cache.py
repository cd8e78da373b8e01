"""The cache folder, and files that appear under their name only when whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from vstrt.errors import VstrtError


def cache_root() -> Path:
    """The folder that `VSTRT_CACHE` names, or else the user's cache folder."""
    named = os.environ.get("VSTRT_CACHE")
    return Path(named).expanduser().absolute() if named else platformdirs.user_cache_path("vstrt", False)


def cache_folder(name: str) -> Path:
    """A subfolder of the cache, made if it is missing."""
    folder = cache_root() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VstrtError(
            f"cannot make the cache folder {folder} ({error.strerror}); set VSTRT_CACHE to a writable folder"
        ) from error
    return folder


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch name beside `path`. The file written there becomes `path` on success only."""
    scratch = path.with_name(f".{path.name[:48]}.{secrets.token_hex(4)}.part")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
