"""The names that stand for no single file."""

import re
from pathlib import Path

STANDARD_STREAM = "-"
NUMBER = re.compile(r"%(0[1-9]\d?)?d")
"""The place of the number in the name of an image sequence."""


def numbered_files(pattern: Path) -> dict[int, Path]:
    """The files that a name such as `%04d.png` stands for, by rising number."""
    place = NUMBER.search(pattern.name)
    if not place or not pattern.parent.is_dir():
        return {}
    before, after = pattern.name[: place.start()], pattern.name[place.end() :]
    found = {}
    for path in pattern.parent.iterdir():
        match = re.fullmatch(f"{re.escape(before)}([0-9]+){re.escape(after)}", path.name)
        if match and place[0] % int(match[1]) == match[1]:
            found[int(match[1])] = path
    return dict(sorted(found.items()))
