"""Why a plan is as it is, in words for the user."""

from typing import NamedTuple


class Reason(NamedTuple):
    topic: str
    """What was chosen, such as "fields", "encoder" or "track 2"."""
    text: str
    """The choice, and why."""
    warns: bool = False


class Reasons(list[Reason]):
    """What the functions that choose have said so far. They say it here and not to the log, and so stay pure."""

    def say(self, topic: str, text: str) -> None:
        self.append(Reason(topic, text))

    def warn(self, topic: str, text: str) -> None:
        self.append(Reason(topic, text, warns=True))
