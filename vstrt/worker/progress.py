"""The progress of a build or another long step, as a few lines of the log."""

import time

from vstrt.log import log

_LEAST_GAP = 1.0
_LONGEST_GAP = 30.0


class ProgressLog:
    """A `Progress` that tells each step once, then each further tenth of it, and at least every half minute.

    Any line from a starting worker also shows its supervisor that the build is alive.
    """

    def __init__(self) -> None:
        self._step = ""
        self._share = self._began = self._told = 0.0

    def __call__(self, step: str, share: float | None) -> None:
        now = time.monotonic()
        if step != self._step:
            self._step, self._share, self._began, self._told = step, 0.0, now, now
            log.info("%s", step)
        elif now - self._told >= (_LEAST_GAP if (share or 0) >= self._share + 0.1 else _LONGEST_GAP):
            self._share, self._told = share or 0.0, now
            log.info("%s: %s%.0f s", step, "" if share is None else f"{share:.0%} after ", now - self._began)
