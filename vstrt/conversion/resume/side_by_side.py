"""Makes several segments at once on this machine. One NVENC session uses one engine, and some cards have three."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from threading import Event
from typing import NamedTuple

from vstrt.conversion.conversion import Conversion
from vstrt.conversion.resume import v1
from vstrt.conversion.resume.encode import Made, Segments, encode_segments
from vstrt.conversion.resume.finding import follow
from vstrt.conversion.resume.journal import Journal
from vstrt.conversion.resume.segment_file import SegmentInfo


class _Progress(NamedTuple):
    frames: int
    seconds: float


def encode_side_by_side(conversion: Conversion, journal: Journal, numbers: Sequence[int], made: Made) -> Segments:
    """Each thread has a decoder and an encoder, and takes the next segment. All share the models' worker."""
    path, settings = conversion.clip.source.path, conversion.settings
    count = min(settings.encoders, len(numbers))
    sources = (v1.source_as_read(journal.version, path, settings) for _ in range(count - 1))
    others = [follow(journal, source, conversion.target, settings, trusts_rate=True) for source in sources]
    waiting, stop = deque([*numbers, *[None] * count]), Event()
    news: SimpleQueue[_Progress | tuple[int, SegmentInfo] | Future[None]] = SimpleQueue()

    def report(frames: int, seconds: float) -> None:
        if stop.is_set():
            raise CancelledError
        news.put(_Progress(frames, seconds))

    def work(own: Conversion) -> None:
        while not stop.is_set() and (number := waiting.popleft()) is not None:
            for finished in encode_segments(own, journal, [number], report):
                news.put(finished)

    with ThreadPoolExecutor(count, "vstrt-segments") as threads:
        try:
            for each in conversion, *others:
                threads.submit(work, each).add_done_callback(news.put)
            while count:
                try:
                    item = news.get(timeout=0.5)  # On Windows only a wait with a limit lets Ctrl-C through.
                except Empty:
                    continue
                if isinstance(item, Future):
                    item.result()
                    count -= 1
                elif isinstance(item, _Progress):
                    made(*item)
                else:
                    yield item
        finally:
            stop.set()
    for each in others:
        conversion.busy.update(each.busy)
