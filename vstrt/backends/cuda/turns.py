"""The order of work between streams: which turn has finished, and results that one stream makes and others read."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from vstrt.backends.cuda.device.driver import Buffer, Event, RawStream

MOST_TURNS = 64
"""More than can be in flight."""


class Turns:
    """Counts the frames and dummies that the streams are given. One thread begins and ends them; another waits."""

    def __init__(self, stream: RawStream) -> None:
        self.current = 0
        self.stream = stream
        """That of the current turn."""
        self.longest_idle_ms = 0.0
        self._finished = 0
        self._events = [(stream.record(), stream.record()) for _ in range(MOST_TURNS)]
        self._after_idling = False
        self._timed_from = 1

    def begin(self, stream: RawStream) -> None:
        self.stream = stream
        self._after_idling = self._timed_from <= self.current == self._finished
        if self._after_idling:
            self._events[self.current % MOST_TURNS][0].record(stream)

    def end(self) -> Callable[[], None]:
        """Returns the function that waits for this turn. Call those in order."""
        turn, after_idling, (start, end) = self.current, self._after_idling, self._events[self.current % MOST_TURNS]
        end.record(self.stream)
        self.stream.flush()
        self.current += 1

        def wait() -> None:
            end.wait()
            if after_idling:
                self.longest_idle_ms = max(self.longest_idle_ms, start.ms_since(self._end_of(turn - 1)))
            self._finished = turn + 1

        return wait

    def wait_for_turn(self, turn: int, event: Event | None = None) -> None:
        """Have the current turn wait for an earlier one, or only for an event in that."""
        if self._finished <= turn < self.current:
            self.stream.wait_event(event or self._end_of(turn))

    def restart_timing(self) -> None:
        self.longest_idle_ms, self._timed_from = 0.0, self.current + 1

    def _end_of(self, turn: int) -> Event:
        return self._events[turn % MOST_TURNS][1]


@dataclass
class _Result:
    buffer: Buffer
    ready: Event
    made: int = -1
    """The turn that wrote it."""
    users: dict[RawStream, int] = field(default_factory=dict)
    """For each stream, its last turn that touched it."""


class Results:
    """Buffers that hold what a step made of source frames, by key. The one longest unused is written next."""

    def __init__(self, turns: Turns, buffers: list[Buffer]) -> None:
        self._turns = turns
        self._entries: OrderedDict[Hashable, _Result] = OrderedDict()
        self.each_bytes = buffers[0].size
        for buffer in buffers:
            self.add(buffer)

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, buffer: Buffer) -> None:
        self._entries[object()] = _Result(buffer, self._turns.stream.record())

    def find(self, key: Hashable) -> Buffer | None:
        """The result, for the current turn to read."""
        entry, turns = self._entries.get(key), self._turns
        if entry is None:
            return None
        self._entries.move_to_end(key)
        turns.wait_for_turn(entry.made, entry.ready)
        entry.users[turns.stream] = turns.current
        return entry.buffer

    def put(self, key: Hashable, write: Callable[[Buffer], None]) -> Buffer:
        turns, (_, entry) = self._turns, self._entries.popitem(last=False)
        for turn in entry.users.values():
            turns.wait_for_turn(turn)
        write(entry.buffer)
        entry.ready.record(turns.stream)
        entry.made, entry.users = turns.current, {turns.stream: turns.current}
        self._entries[key] = entry
        return entry.buffer

    def newest(self) -> list[Buffer]:
        """The last two results, for the current turn to read."""
        return [buffer for key in list(self._entries)[-2:] if (buffer := self.find(key))]

    def forget(self, key: Hashable | None = None) -> None:
        """One result, or all."""
        for each in list(self._entries):
            if key is None or key == each:
                self._entries[object()] = self._entries.pop(each)
