"""The errors that reach users. Each message is one line that names the cause and the cure."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class VstrtError(Exception):
    """A failure that vstrt can explain. The command line exits with status 1."""


class UsageError(VstrtError, ValueError):
    """An argument that is wrong whatever the files hold. The command line exits with status 2."""


@contextmanager
def reading(name: object = None, cure: str = "") -> Iterator[None]:
    """Turn a failure to read into an error that gives `name`, or else that of the file."""
    try:
        yield
    except OSError as error:
        raise VstrtError(f"cannot read {name or error.filename}: {error.strerror}{cure and '; '}{cure}") from error


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def reason_of(error: Exception) -> str:
    """Any error as one line, for a run that notes it and goes on."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    text = str(error) if isinstance(error, VstrtError) else f"{type(error).__name__}: {error}"
    return " ".join(text.splitlines())


def nearest(name: str, known: Iterable[str]) -> str:
    """A question that offers the known name most like a mistyped or shortened one; empty if none is close."""

    def bare(text: str) -> str:
        return re.sub(r"[\W_]", "", text.lower())

    typed, names = bare(name), {bare(each): each for each in reversed(list(known))}
    longer = [each for each in names if len(typed) > 2 and typed in each]
    close = get_close_matches(typed, longer, 1, cutoff=0) or get_close_matches(typed, names, 1)
    return f"did you mean {names[close[0]]}?" if close else ""
