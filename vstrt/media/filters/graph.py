"""FFmpeg's filters, for what is done before the models and after them."""

import itertools
import math
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction

import av
from av import VideoFrame
from av.filter import Graph

from vstrt.media.clock import Timed

SIZE_CHANGES = "the size changes to %dx%d in mid-stream; such frames are scaled to the first size, %dx%d"

# By the signs of the display matrix's first two columns.
_TURNS = {
    (-1, 0, 0, 1): ["hflip"],
    (1, 0, 0, -1): ["vflip"],
    (-1, 0, 0, -1): ["hflip", "vflip"],
    (0, 1, -1, 0): ["transpose=clock"],
    (0, -1, 1, 0): ["transpose=cclock"],
    (0, 1, 1, 0): ["transpose=cclock_flip"],
    (0, -1, -1, 0): ["transpose=clock_flip"],
}


def upright(frame: VideoFrame) -> list[str]:
    """The filters that turn a frame as its display matrix says, to the nearest quarter."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    a, b, _, c, d = struct.unpack_from("5i", matrix)
    signs = [round(x / (math.hypot(x, y) or 1) / math.sqrt(2)) for x, y in ((a, b), (b, a), (c, d), (d, c))]
    return _TURNS.get((signs[0], signs[1], signs[2], signs[3]), [])


def build(like: VideoFrame, filters: Sequence[str]) -> Graph:
    graph = Graph()
    nodes = [graph.add(name, arguments or None) for name, _, arguments in (each.partition("=") for each in filters)]
    graph.link_nodes(graph.add_buffer(like, time_base=Fraction(1)), *nodes, graph.add("buffersink"))
    return graph


def apply(frame: VideoFrame, *filters: str) -> VideoFrame:
    graph = build(frame, filters)
    graph.vpush(frame)
    return graph.vpull()


def scalable(frame: VideoFrame) -> VideoFrame:
    """FFmpeg scales a flagged frame field by field, and fails if those cannot share its lines of colour evenly."""
    return apply(frame, "setfield=prog") if frame.interlaced_frame and frame.height % 4 else frame


def likeness(frame: VideoFrame) -> tuple[int, int, str]:
    return frame.width, frame.height, frame.format.name


def apply_to_all(frames: Iterable[Timed], filters: Sequence[str], each: int = 1) -> Iterator[Timed]:
    """The filters must give `each` frames for one that they take, however late. These share its time evenly."""
    if not filters:
        yield from frames
        return
    for _, alike in itertools.groupby(frames, lambda timed: likeness(timed.frame)):
        graph: Graph | None = None
        waiting: deque[tuple[Fraction, Fraction]] = deque()
        for number, (frame, time, duration) in enumerate(alike):
            graph = graph or build(frame, filters)
            waiting.extend((time + part * duration / each, duration / each) for part in range(each))
            yield from (Timed(filtered, *waiting.popleft()) for filtered in push(graph, frame, number))
        if graph:
            yield from (Timed(filtered, *waiting.popleft()) for filtered in push(graph, None))


def push(graph: Graph, frame: VideoFrame | None, pts: int = 0, duration: int = 1) -> Iterator[VideoFrame]:
    """The frames that are ready after this one, which keeps its own timestamp. None ends the stream."""
    with suppress(av.BlockingIOError, av.EOFError):
        if frame is None:
            graph.vpush(None)
        else:
            own, frame.pts, frame.duration = (frame.pts, frame.duration), pts, duration
            try:
                graph.vpush(frame)
            finally:
                frame.pts, frame.duration = own
        while True:
            yield graph.vpull()


def with_palette(frame: VideoFrame) -> VideoFrame:
    """A `pal8` frame with the colours that suit this one."""
    graph = Graph()
    split, choose = graph.add("split"), graph.add("palettegen", "stats_mode=single")
    use = graph.add("paletteuse", "new=1:dither=bayer")
    graph.add_buffer(frame, time_base=Fraction(1)).link_to(split)
    split.link_to(use)
    split.link_to(choose, 1)
    choose.link_to(use, 0, 1)
    use.link_to(graph.add("buffersink"))
    frame.pts = 0
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()


def profile_alone(frame: VideoFrame) -> VideoFrame | None:
    """A tiny frame with this one's ICC profile and no orientation, if it has a profile."""
    if frame.side_data.get("ICC_PROFILE") is None:
        return None
    without = (f"sidedata=mode=delete:type={kind.value}" for kind in frame.side_data if kind.name != "ICC_PROFILE")
    return apply(frame, "scale=2:2", "format=gray", *without)
