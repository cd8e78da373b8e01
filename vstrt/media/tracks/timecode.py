"""The time code of a clip's first frame, counted anew at the output's rate."""

import re
from fractions import Fraction

_FORM = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{1,3})")
_MOST_FRAMES = 255
"""MP4 has one byte for the frames of a second."""


def _dropped(frames: int) -> int:
    """The numbers that a drop-frame count skips in nine minutes of ten."""
    return frames // 15


def restarted(code: str, old_rate: Fraction, new_rate: Fraction, later: Fraction) -> str | None:
    """The code of the moment `later` seconds on. None if it is no time code, or there is none at that rate."""
    found, old, new = _FORM.fullmatch(code), round(old_rate), round(new_rate)
    if not found or not old or not 0 < new <= _MOST_FRAMES:
        return None
    drops, minutes = found[4] != ":", int(found[1]) * 60 + int(found[2])
    count = (minutes * 60 + int(found[3])) * old + int(found[5]) - drops * _dropped(old) * (minutes - minutes // 10)
    count += round(later * old_rate)
    keeps_dropping = drops and new % 30 == 0 and new_rate != new
    # Without drops, an NTSC rate's code runs slower than the clock; it is the code that must stay.
    count = round(count * (new_rate / old_rate if keeps_dropping else new / old_rate if drops else Fraction(new, old)))
    if keeps_dropping:
        skip = _dropped(new)
        tens, rest = divmod(count, 600 * new - 9 * skip)
        count += skip * (9 * tens + max(0, (rest - skip) // (60 * new - skip)))
    seconds, frame = divmod(count, new)
    clock = f"{seconds // 3600 % 24:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"
    return f"{clock}{';' if keeps_dropping else ':'}{frame:02d}"
