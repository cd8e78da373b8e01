"""A DVD's film, which the disc cuts into `VTS_01_1.VOB`, `VTS_01_2.VOB` and so on, in the middle of frames."""

import re
from pathlib import Path

from vstrt.errors import VstrtError

_PART = re.compile(r"(VTS_\d\d)_([1-9])\.VOB", re.IGNORECASE)  # Part 0 is the menu.


def title_of(path: Path) -> str | None:
    """Such as `VTS_01`, for any part of a film."""
    return match[1] if (match := _PART.fullmatch(path.name)) else None


def parts_beside(path: Path) -> dict[int, Path]:
    """All the parts of this one's film that its folder has, by rising number. Empty for another kind of file."""
    if (title := title_of(path)) is None or not path.is_file():
        return {}
    names = sorted(path.parent.glob(f"{title}_[1-9].vob", case_sensitive=False))
    return dict(sorted({int(each.stem[-1]): each for each in (*names, path) if each.is_file()}.items()))


def first_part(path: Path) -> Path:
    return parts_beside(path).get(1, path)


def film_from(path: Path) -> list[Path]:
    """The files that a name stands for: all the parts if it is the first, or else that file alone."""
    parts = parts_beside(path)
    if parts.get(1) != path:
        return [path]
    if missing := [number for number in range(1, max(parts)) if number not in parts]:
        raise VstrtError(f"{title_of(path)}_{missing[0]}{path.suffix} is missing beside {path}; copy it from the disc")
    return list(parts.values())
