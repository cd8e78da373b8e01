"""The user's own FFmpeg filter chain. It is the only text of theirs that goes into a filter graph."""

import difflib
import itertools
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av import VideoFrame
from av.filter import Graph, filters_available

from vstrt.errors import UsageError, VstrtError
from vstrt.media.clock import Timed, exact, intended_rate, ticks, time_base_for
from vstrt.media.complaints import native_complaints
from vstrt.media.filters import graph as filters
from vstrt.media.filters.fields import with_neighbours

STATELESS = frozenset(
    re.findall(
        r"\w+",
        """ass avgblur bilateral bm3d cas chromahold chromakey chromanr chromashift colorbalance colorchannelmixer
        colorcontrast colorcorrect colorhold colorize colorkey colorlevels colorspace colortemperature convolution copy
        crop curves dblur dctdnoiz deband deblock deflate despill dilation drawbox drawgrid edgedetect epx erosion
        exposure field fillborders format gblur gradfun grayworld hflip hqx hue huesaturation il inflate lenscorrection
        limiter lut lut1d lut3d lutrgb lutyuv median monochrome negate nlmeans null pad pixelize removegrain removelogo
        rgbashift rotate scale selectivecolor setdar setfield setparams setrange setsar shear subtitles swapuv tonemap
        transpose unsharp vflip vibrance xbr yaepblur""",
    )
)
"""Each frame that these give depends on one frame and its time alone."""
WINDOWS = {"atadenoise": 65, "fps": 1}
"""These look back too, by so many frames at most."""

_DEINTERLACERS = {
    "bwdif", "yadif", "w3fdif", "estdif", "kerndeint", "nnedi", "mcdeint", "fieldmatch", "fieldhint", "detelecine",
    "pullup", "phase", "separatefields", "field", "il",
}  # fmt: skip
_MOVE_TIME = {"setpts", "trim", "reverse", "loop", "tpad", "zoompan"}
_COUNTING = re.compile(r"\b(n|random\w*|st|ld|time|pos)\b(?!=)|start_time")
_TOKEN = re.compile(r"\\(.)|'([^']*)'|([^\\'])", re.DOTALL)
_MOST_PROBED = 300
_LEAPS = 12
_STAND_INS = {"hqdn3d": ["atadenoise", "nlmeans"], "eq": ["curves", "hue"], "zscale": ["scale", "colorspace"]}
_SAME_SHAPE = Fraction(1, 50)


class Filter(NamedTuple):
    name: str
    arguments: str


def parse(text: str, flag: str = "--vf") -> list[Filter]:
    """Split at commas, and undo one level of quoting as FFmpeg does. PyAV has no call for that."""
    parts, place = [""], 0
    while place < len(text):
        token = _TOKEN.match(text, place)
        if token is None or "\0" in token[0]:
            raise UsageError(f"{flag} has an open quote or a stray character at {text[place:]!r}")
        if token[0] in ("[", "]", ";"):
            raise UsageError(f"{flag} takes one chain of filters joined by commas, with no {token[0]} outside quotes")
        if token[0] == ",":
            parts.append("")
        else:
            parts[-1] += "".join(token.groups(""))
        place = token.end()
    links = [
        Filter(name.partition("@")[0].strip(), rest.strip()) for name, _, rest in (p.partition("=") for p in parts)
    ]
    for name, _ in links:
        if not name:
            raise UsageError(f"{flag} has a filter with no name in {text!r}")
        if name not in filters_available:
            alike = _STAND_INS.get(name) or difflib.get_close_matches(name, filters_available)
            advice = f"try {' or '.join(alike)}" if alike else "filter with the ffmpeg program first"
            raise UsageError(f"{flag} names {name!r}, but PyAV's FFmpeg has no such filter; {advice}")
    return links


def named_files(text: str) -> list[Path]:
    """The files that the filters' arguments name, such as a colour table or subtitles."""
    values = []
    for link in parse(text):
        values.append("")
        for token in _TOKEN.finditer(link.arguments):  # FFmpeg's second level of quoting.
            if token[0] == ":":
                values.append("")
            else:
                values[-1] += "".join(token.groups(""))
    names = (name.strip() for value in values for name in (value, value.partition("=")[2]))
    return [Path(name) for name in dict.fromkeys(names) if os.path.isfile(name)]  # noqa: PTH113


def deinterlaces(text: str) -> bool:
    return any(link.name in _DEINTERLACERS for link in parse(text))


def _keeps_state(link: Filter) -> bool:
    starts_late = link.name == "fps" and sum("=" not in part for part in link.arguments.split(":")) > 1
    return link.name not in STATELESS | WINDOWS.keys() or starts_late or bool(_COUNTING.search(link.arguments))


class FilterChain:
    """The user's filters. A trial on `first` shows the `period` and the `sample_aspect` of what they give.

    Its filters see `anchor` as time 0, wherever the reading began.
    """

    def __init__(
        self, text: str, first: VideoFrame, period: Fraction, sample_aspect: Fraction, anchor: Fraction, *,
        flag: str = "--vf", last: str = "null",
    ) -> None:  # fmt: skip
        """Messages name the `flag`. `last` is a filter of ours that follows the user's."""
        self._flag, self._links = flag, parse(text, flag) + parse(last)
        names = [link.name for link in self._links]
        self.stateful = next((it.name for it in self._links if _keeps_state(it)), "fps" * (names.count("fps") > 1))
        """The first filter that is not known to give the same frames from any starting place, if there is one."""
        self.moves_time = next((name for name in names if name in _MOVE_TIME), "")
        self.deinterlaces = any(name in _DEINTERLACERS for name in names)
        self.is_even = "fps" in names
        self.reach = sum(WINDOWS.get(name, 0) for name in names)
        self.looks_back = next((name for name in names if name in WINDOWS), "")
        self._rate, self._aspect, self._anchor = 1 / period, sample_aspect, anchor
        self._tick = time_base_for(self._rate)
        with native_complaints() as lines:
            try:
                self.period, self.sample_aspect = self._pace(first), self._spelt(first, "sar", sample_aspect)
                shape = sample_aspect * Fraction(first.width, first.height)
                self.reshapes = abs(self._spelt(first, "dar", shape) / shape - 1) > _SAME_SHAPE
            except (av.FFmpegError, ValueError) as error:
                reason = " ".join(" ".join(line[2].split()) for line in lines[:2]) or error
                raise UsageError(f"FFmpeg refuses {flag} {text!r}: {reason}") from error

    def _graph(self, like: VideoFrame, links: Sequence[Filter]) -> Graph:
        graph, aspect = Graph(), self._aspect
        source = graph.add(
            "buffer", video_size=f"{like.width}x{like.height}", pix_fmt=like.format.name, time_base=str(self._tick),
            frame_rate=str(self._rate), colorspace=str(int(like.colorspace)), range=str(int(like.color_range)),
        )  # fmt: skip
        nodes = [source, graph.add("setsar", f"{aspect}:{max(aspect.as_integer_ratio())}")]
        for name, arguments in links:
            node = graph.add(name, arguments or None)
            if [[pad.type for pad in pads] for pads in (node.inputs, node.outputs)] != [["video"], ["video"]]:
                raise UsageError(f"each filter of {self._flag} must take one video and give one, and {name} does not")
            nodes.append(node)
        graph.link_nodes(*nodes, graph.add("buffersink")).configure()
        return graph

    def _trial(self, first: VideoFrame, *more: Filter) -> Iterator[VideoFrame]:
        """What the chain makes of a film that stands still."""
        graph, step = self._graph(first, [*self._links, *more]), ticks(1 / self._rate, self._tick)
        for number in range(_MOST_PROBED):
            yield from filters.push(graph, first, number * step, step)
        for leap in range(1, _LEAPS * self.is_even):  # For a very low rate.
            yield from filters.push(graph, first, _MOST_PROBED * step << leap, step)
        yield from filters.push(graph, None)

    def first_result(self, first: VideoFrame) -> VideoFrame | None:
        return next(self._trial(first), None)

    def _pace(self, first: VideoFrame) -> Fraction:
        frames = itertools.islice(self._trial(first), 3 if self.stateful or self.is_even else 1)
        times = [(frame.pts or 0) * exact(frame.time_base) for frame in frames]
        if self.is_even and not self.stateful and len(set(times)) < 2:
            raise UsageError(f"fps in {self._flag} needs a rate above 0, such as fps=24")
        period = min((b - a for a, b in itertools.pairwise(times) if b > a), default=1 / self._rate)
        return period if period == 1 / self._rate else 1 / intended_rate(1 / period)

    def _spelt(self, first: VideoFrame, ratio: str, likely: Fraction) -> Fraction:
        """The result's `sar` or `dar`. PyAV tells neither, so a last filter spells it as a frame's size."""
        spelling = f"w=1+floor({ratio}*256):h=1+round(mod({ratio}*256,1)*1024):flags=neighbor"
        for frame in self._trial(first, Filter("scale", spelling)):
            found = (frame.width - 1 + Fraction(frame.height - 1, 1024)) / 256
            return likely if abs(found - likely) < 1e-5 else found.limit_denominator(1000) or likely
        return likely

    def __call__(self, frames: Iterable[Timed]) -> Iterator[Timed]:
        """The frames must be of one size and format."""
        for _, now, after in with_neighbours(self._filtered(frames)):
            if after is not None and after.time <= now.time:
                raise VstrtError(
                    f"{self._flag} gives frames whose times do not rise, at {float(now.time - self._anchor):.2f} s"
                )
            yield now if after is None else now._replace(duration=after.time - now.time)

    def _filtered(self, frames: Iterable[Timed]) -> Iterator[Timed]:
        graph: Graph | None = None
        given: deque[tuple[Fraction, Fraction, Fraction]] = deque()  # Each time in ticks, as it was, and its duration.

        def timed(frame: VideoFrame) -> Timed:
            time = (frame.pts or 0) * exact(frame.time_base)
            while given and given[0][0] < time:
                given.popleft()
            if given and given[0][0] == time and self.period == 1 / self._rate and not self.is_even:
                return Timed(frame, *given[0][1:])
            return Timed(frame, self._anchor + time, self.period)

        for frame, time, duration in frames:
            pts = ticks(time - self._anchor, self._tick)
            given.append((pts * self._tick, time, duration))
            try:
                graph = graph or self._graph(frame, self._links)
                yield from map(timed, filters.push(graph, frame, pts, ticks(duration, self._tick)))
            except av.FFmpegError as error:
                raise VstrtError(f"{self._flag} failed at {float(pts * self._tick):.2f} s: {error.strerror}") from error
        if graph:
            yield from map(timed, filters.push(graph, None))
