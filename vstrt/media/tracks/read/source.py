"""The file that gives the output its sound, subtitles, chapters and tags: the source, or that of `--tracks-from`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial

import av
from av.container import InputContainer

from vstrt.errors import UsageError
from vstrt.media.decode.census import UNLISTED, census, streams_met
from vstrt.media.decode.damage import Losses, stated_end
from vstrt.media.decode.demuxer import Demuxer
from vstrt.media.decode.source import Source, main_video
from vstrt.media.decode.stamps import Timebase
from vstrt.media.tracks import sound_choice
from vstrt.media.tracks.carry import OpenTracks
from vstrt.media.tracks.info import Excerpt
from vstrt.media.tracks.plan import TrackPlan
from vstrt.media.tracks.read.history import History
from vstrt.media.tracks.read.survey import contents_of
from vstrt.options import kinds
from vstrt.options.tracks import TrackOptions


def start_of(container: InputContainer, first_frame: Fraction) -> Fraction:
    """The time that a player shows as 0."""
    return min(max(Fraction(container.start_time or 0, av.time_base), Fraction(0)), first_frame)


def from_other_file(ours: Excerpt, source: Source, first_frame: Fraction, formats: Sequence[str]) -> Excerpt:
    """The same stretch of a file whose first frame is taken to be the moment that is `first_frame` on our clock."""
    if source.is_pipe:
        raise UsageError(f"--tracks-from needs a file, and {source.name} is none")
    with source.open() as container:
        is_unlisted = container.format.name in UNLISTED
    (history,) = census(source, lambda container: (History(container),)) if is_unlisted else (None,)
    with source.open(late=True) as container:
        frames = {it.index: history.streams[it.index].packets for it in container.streams.video} if history else None
        video = main_video(container, frames or source.frames_by_track(container))
        picture = [video.index] if video else []
        for other in container.streams.video if history and video else ():
            picture += [other.index] * bool(history and history.replaces(other.index, picture))
        contents = contents_of(source, container, picture, formats, history)
        ends = [None if container.duration is None else Fraction(container.duration, av.time_base)]
        anchor, period = max(Fraction(container.start_time or 0, av.time_base), Fraction(0)), ours.period
        if video is not None and video.cctx is not None:
            timebase = Timebase.of(container, video, may_read=True)
            anchor, period, ends = timebase.clock.anchor, timebase.period, [stated_end(container, video)]
            with suppress(kinds.Expected):  # In Matroska only this tag has the length of one track.
                ends.append(kinds.TIME.check(video.metadata.get("DURATION")))
        ahead = anchor - first_frame
        return replace(
            ours, contents=contents, is_out_of_reach=False,
            period=period, ahead=ahead, stated_ends=tuple(filter(None, ends)),
            zero=ours.zero + ahead if ours.is_trimmed else start_of(container, anchor),
            end=None if ours.end is None else ours.end + ahead,
        )  # fmt: skip


class TrackSource:
    """Reads the file again for a writer, and knows afterwards what could not be carried."""

    def __init__(self, source: Source, zero: Fraction) -> None:
        """A player shows `zero`, on that file's clock, as 0."""
        self.source, self.losses = source, Losses(zero)
        self._history: History | None = None
        self._new_kinds: list[str] = []

    @contextmanager
    def open(self, plan: TrackPlan) -> Iterator[OpenTracks | None]:
        """The file's packets; None if there is nothing to read."""
        is_pipe = self.source.is_pipe
        if not (self.source.has_spare_reading if is_pipe else plan.muxed or plan.attached):
            yield None
            return
        with self.source.open(late=True) as container:
            packets = iter(Demuxer(container))
            if is_pipe:  # No census could tell what is to come.
                self._history = History(container)
                packets = map(self._history.seen, packets)
            yield OpenTracks(container, packets, partial(self.losses.note, kind="tracks"), is_pipe)
            self._new_kinds = streams_met(container)[len(container.streams) :] if is_pipe else []

    def surprises(self, plan: TrackPlan, options: TrackOptions) -> list[str]:
        """What a pipe showed too late for the output to get it, in words."""
        wanted = {"Video": True, "Audio": options.audio != "none", "Subtitle": options.subtitles != "none"}
        found = [f"a new {kind.lower()} track" for kind in self._new_kinds if wanted.get(kind)]
        for fate in plan.fates if self._history else ():
            assert self._history
            track, went = fate.track, self._history.streams[fate.track.index]
            if track.is_empty and went.packets and wanted.get(track.type.title()):
                found.append(f"the start of {track}")
            elif fate.action != "drop" and went.sounds and track.sounds:
                is_narrower = fate.encoding and max(it.channels for it in went.sounds) > track.sounds[0].channels
                is_wrong = not fate.encoding and sound_choice.change_in(replace(track, sounds=tuple(went.sounds)))
                found += [f"a change in {track}"] * bool(is_narrower or is_wrong)
        return list(dict.fromkeys(found))
