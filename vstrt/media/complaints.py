"""What FFmpeg has to say about a failure."""

from collections.abc import Iterator
from contextlib import contextmanager

import av


@contextmanager
def native_complaints(least: int = av.logging.WARNING) -> Iterator[list[tuple[int, str, str]]]:
    """FFmpeg's log, which alone says why something does not open. A decoder's threads must not write to it."""
    level = av.logging.get_level()
    av.logging.set_level(least)
    av.logging.set_skip_repeated(False)  # Or a folder's second file would fail with no reason.
    try:
        with av.logging.Capture() as lines:
            yield lines
    finally:
        av.logging.set_level(level)
