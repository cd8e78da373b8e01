"""Finds out what a container holds, by writing its header in memory."""

import io
from collections.abc import Callable

import av
from av.container import OutputContainer


def takes(container: str, add_track: Callable[[OutputContainer], object]) -> bool:
    try:
        with av.open(io.BytesIO(), "w", container) as output:
            add_track(output)
            output.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True
