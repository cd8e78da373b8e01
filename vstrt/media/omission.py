"""What a picture has that an output will lack."""

from typing import NamedTuple


class Omission(NamedTuple):
    """A thing that an output will lack. `words` read after "the source has"."""

    words: str
    choice: str | None = None
    """The value of `--discard` that allows it. Data for machines and HDR's dynamic metadata need none."""
    spoils_picture: bool = False
    """The picture itself is wrong without it, so y4m and images need the choice too."""
