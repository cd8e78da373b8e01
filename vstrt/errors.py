"""The errors that reach users. Each message is one line that names the cause and the cure."""

from collections.abc import Iterable
from difflib import get_close_matches


class VstrtError(Exception):
    """A failure that vstrt can explain. The command line exits with status 1."""


class UsageError(VstrtError, ValueError):
    """An argument that is wrong whatever the files hold. The command line exits with status 2."""


def reason_of(error: Exception) -> str:
    """Any error as one line, for a run that notes it and goes on."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    text = str(error) if isinstance(error, VstrtError) else f"{type(error).__name__}: {error}"
    return " ".join(text.splitlines())


def nearest(name: str, known: Iterable[str]) -> str:
    """A question that offers the known name most like a mistyped one; empty if none is close."""
    return "".join(f"did you mean {each}?" for each in get_close_matches(name.lower(), list(known), n=1))
