"""Opens a finished file to rewrite a part of its header."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from errno import EINVAL
from pathlib import Path
from typing import BinaryIO

from vstrt.errors import VstrtError

ROOM = " " * 383 + "\x7f"
"""What to append to a title, once or more, to make the muxer leave room in the header."""


@contextmanager
def editing(path: Path) -> Iterator[BinaryIO]:
    """A header that is not as the muxer writes it gives an error."""
    with path.open("rb+") as file:
        try:
            yield file
        except (ValueError, LookupError, OverflowError, struct.error, OSError) as error:
            if isinstance(error, OSError) and error.errno != EINVAL:  # That one is for a seek to nowhere.
                raise
            raise VstrtError(f"the header of {path} was damaged after it was written; check the disk") from error
