"""The package's log, and warnings that are given only once."""

import logging

log = logging.getLogger("vstrt")


class WarnOnce:
    """Logs each warning the first time that any thread gives it, whatever its arguments."""

    def __init__(self) -> None:
        self._given: dict[str, object] = {}

    def __call__(self, message: str, *arguments: object) -> None:
        if self.mute(message):
            log.warning(message, *arguments)

    def mute(self, message: str) -> bool:
        """Take it as given, and say whether it was new."""
        mine = object()
        return self._given.setdefault(message, mine) is mine
