"""The errors that reach users. Each message is one line that names the cause and the cure."""


class VstrtError(Exception):
    """A failure that vstrt can explain. The command line exits with status 1."""


class UsageError(VstrtError, ValueError):
    """An argument that is wrong whatever the files hold. The command line exits with status 2."""
