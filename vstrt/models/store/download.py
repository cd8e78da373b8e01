"""Fetch a catalogue's file: checked, written atomically, once among several processes, and never for ever."""

import hashlib
import http.client
import itertools
import os
import signal
import ssl
import sys
import urllib.request
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import truststore
from filelock import FileLock, Timeout

from vstrt.cache import atomic_path, cache_folder
from vstrt.errors import VstrtError, one_line
from vstrt.log import log
from vstrt.models.loading import file_digest
from vstrt.models.store.catalogue import CatalogueModel, user_folder
from vstrt.threads import Producer

STALL_SECONDS = 20.0
STALL_BYTES = 16 * 1024
"""A download that gains less than this in `STALL_SECONDS` has stalled."""
LARGEST_FILE = 2**30
LOCK_SECONDS = 900.0


class _Failure(Exception):
    """Why a download did not happen, as a phrase."""


def fetch(entry: CatalogueModel) -> Path:
    """The entry's file, downloaded if it is not there."""
    found = entry.on_disk()
    if found and file_digest(found) == entry.sha256:
        return found
    if found and found != entry.cached:
        raise VstrtError(
            f"{found} is not the published {entry.name}, as its SHA-256 differs; "
            f"replace it with {entry.url}, or pass its path to use it as it is"
        )
    try:
        if os.environ.get("VSTRT_OFFLINE", "0").lower() not in ("", "0", "false", "no"):
            raise _Failure("VSTRT_OFFLINE forbids downloads")
        _download_once(entry)
    except _Failure as failure:
        state = f"{found} has the wrong SHA-256" if found else f"{entry.file} is not on this machine"
        raise VstrtError(
            f"cannot get {entry.name}: {state}, and {failure}; "
            f"download {entry.url} and put it in {user_folder() or entry.cached.parent}"
        ) from failure
    return entry.cached


def _download_once(entry: CatalogueModel) -> None:
    lock = FileLock(cache_folder("models") / f".{entry.file}.lock")
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.warning("waiting for another process that is downloading %s", entry.file)
            lock.acquire(timeout=LOCK_SECONDS)
        if not entry.cached.is_file() or file_digest(entry.cached) != entry.sha256:
            _download(entry)
    except Timeout:
        raise _Failure("another process's download of it does not end") from None
    except OSError as error:
        raise _Failure(f"it cannot be saved ({error.strerror})") from error
    finally:
        lock.release()


def _download(entry: CatalogueModel) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

    log.info("downloading %s (%s) from %s", entry.name, entry.licence, entry.url)
    columns = "{task.description}", BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    progress = Progress(*columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False)
    digest = hashlib.sha256()
    with atomic_path(entry.cached) as scratch, scratch.open("wb") as file, closing(_chunks(entry.url)) as chunks:
        first, total = next(chunks)
        with progress:
            task = progress.add_task(entry.file, total=total)
            for chunk, _ in itertools.chain([(first, total)], chunks):
                file.write(chunk)
                digest.update(chunk)
                progress.advance(task, len(chunk))
                if file.tell() > LARGEST_FILE:
                    raise _Failure("the server sends more data than any model has")
        if total and file.tell() < total:
            raise _Failure(f"the download broke off after {file.tell()} of {total} bytes")
        if digest.hexdigest() != entry.sha256:
            raise _Failure(f"the download has the SHA-256 {digest.hexdigest()}, not {entry.sha256}")


def _read(url: str) -> Generator[tuple[bytes, int | None]]:
    """Each piece with the announced length of the whole. The last piece is empty."""
    if sys.platform != "win32":
        # vspipe leaves SIGPIPE at its default, so a dropped connection could end it without a word.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})
    # Windows fetches a root certificate only when its own verifier asks for it.
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with urllib.request.urlopen(url, timeout=2 * STALL_SECONDS, context=context) as response:
        total, chunk = response.length, b"start"
        while chunk:
            yield (chunk := response.read(STALL_BYTES)), total


def _chunks(url: str) -> Generator[tuple[bytes, int | None]]:
    """`_read` in a thread, as a socket's timeout covers neither a name look-up nor a server that drips."""
    pieces = Producer("download", _read(url), 64, patience=STALL_SECONDS)
    try:
        yield from pieces
    except TimeoutError:
        raise _Failure(f"the download stalled for {STALL_SECONDS:g} s") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise _Failure(f"the download failed ({one_line(error)})") from error
    finally:
        pieces.stop()
