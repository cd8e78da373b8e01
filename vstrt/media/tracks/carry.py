"""Carries a file's other tracks into the output, as the plan says."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.format import Flags
from av.stream import AttachmentStream, Stream
from av.subtitles.stream import SubtitleStream

from vstrt.media.clock import exact
from vstrt.media.containers import has_flag, is_cover, packet_time
from vstrt.media.tracks.fates import Fate, TrackPlan
from vstrt.media.tracks.sound import SoundEncoding, SoundRecoder
from vstrt.media.tracks.subtitles import TextEncoding, TextRecoder, slowed_packet

log = logging.getLogger("vstrt")

_FAR_AHEAD = 10
"""Seconds by which sound may be stored before its video in an ordinary file."""
_SURELY_PAST = 16
_LONGEST_PACKET = 2
_LONGEST_PRIMING = Fraction(1, 10)


@dataclass
class _Track:
    stream: Stream
    recoder: SoundRecoder | TextRecoder | None = None
    last_dts: int | None = None
    next_pts: int | None = None
    started: bool = False
    past_end: int = 0
    """How many packets in a row lay after the range."""
    refused: int = 0


class Carrier:
    """Muxes the tracks in step with the new video. `packets` are all those of `source`."""

    def __init__(
        self, plan: TrackPlan, source: InputContainer, packets: Iterable[av.Packet[Any]], output: OutputContainer
    ) -> None:
        self._excerpt, self._output, self._packets = plan.excerpt, output, iter(packets)
        self._video_index = plan.excerpt.contents.video and plan.excerpt.contents.video.index
        muxed = (fate for fate in plan.fates if fate.action in ("copy", "convert"))
        self._tracks = {fate.track.index: self._add(fate, source.streams[fate.track.index]) for fate in muxed}
        for fate in plan.fates:
            if fate.action == "attach":
                self._attach(fate, source.streams[fate.track.index])
        self._video: Fraction | None = None
        self._sound: Fraction | None = None
        self._has_sound = any(track.stream.type == "audio" for track in self._tracks.values())
        self._least_step = 0 if has_flag(output.format, Flags.ts_nonstrict) else 1

    def _add(self, fate: Fate, source: Stream) -> _Track:
        if isinstance(fate.encoding, SoundEncoding) and isinstance(source, AudioStream):
            track = _Track(sound := fate.encoding.add_to(self._output), SoundRecoder(source, sound, self._excerpt))
        elif isinstance(fate.encoding, TextEncoding) and isinstance(source, SubtitleStream):
            track = _Track(text := fate.encoding.add_to(self._output), TextRecoder(source, text))
        else:
            track = _Track(self._output.add_stream_from_template(source, opaque=True))
            codec = track.stream.cctx
            if isinstance(codec, av.AudioCodecContext) and codec.initial_padding > codec.sample_rate * _LONGEST_PRIMING:
                codec.initial_padding = 0  # It counts what an edit list hides, which is left out here.
        track.stream.metadata.update(fate.tags)
        track.stream.disposition = fate.track.disposition
        return track

    def _attach(self, fate: Fate, source: Stream) -> None:
        if isinstance(source, AttachmentStream):
            data, name, kind = source.data, f"attachment{source.index}", "application/octet-stream"
        else:  # FFmpeg gives cover art before all other packets.
            data = bytes(next(packet for packet in self._packets if packet.stream_index == source.index))
            ending = fate.track.codec.replace("mjpeg", "jpeg")
            name, kind = f"cover.{ending.replace('jpeg', 'jpg')}", f"image/{ending}"
        added = self._output.add_attachment(fate.tags.get("filename", name), fate.tags.get("mimetype", kind), data)
        added.metadata.update(fate.tags)

    def advance(self, time: Fraction | None) -> None:
        """Mux the tracks as far as `time`; with None, all that is left, however far behind the video it is stored."""
        while (time is None or self._is_behind(time)) and not self._all_ended():
            packet = next(self._packets, None)
            if packet is None:
                return
            if packet.stream_index == self._video_index:
                self._video = packet_time(packet) or self._video
            elif track := self._tracks.get(packet.stream_index):
                if track.stream.type == "audio":
                    self._sound = packet_time(packet) or self._sound
                self._carry(packet, track)

    def _all_ended(self) -> bool:
        """A track of text or data may have nothing more for hours, so it ends with the video."""
        end = self._excerpt.end
        video_ended = end is not None and self._video is not None and self._video > end + _FAR_AHEAD
        return all(
            track.past_end >= _SURELY_PAST or (video_ended and track.stream.type != "audio")
            for track in self._tracks.values()
        )

    def _is_behind(self, time: Fraction) -> bool:
        """The sound sets the pace, wherever it is stored. One packet with a wild time does not hold up the rest."""
        video_behind = self._video is None or self._video <= time
        if not self._has_sound:
            return video_behind
        return self._sound is None or self._sound <= time or (video_behind and self._sound > time + _FAR_AHEAD)

    def finish(self) -> None:
        self.advance(None)
        for index, track in self._tracks.items():
            for packet in track.recoder.recode(None) if track.recoder else ():
                self._mux(packet, track)
            if lost := track.refused + (track.recoder.damaged if track.recoder else 0):
                log.warning("track %d has %d damaged packet(s), which were left out", index, lost)

    def _carry(self, packet: av.Packet[Any], track: _Track) -> None:
        if is_cover(track.stream):
            packet.pts, packet.dts, track.past_end = 0, 0, _SURELY_PAST
        elif not self._moved_into_range(packet, track):
            return
        if self._excerpt.slow != 1 and track.stream.type != "audio":
            packet = slowed_packet(packet, self._excerpt.slow)
        for each in track.recoder.recode(packet) if track.recoder else [packet]:
            self._mux(each, track)

    def _can_begin_early(self, track: _Track) -> bool:
        """Whether what a packet of sound holds from before the range can be cut off, or hidden by an edit list."""
        has_edit_list = self._output.format.name in ("mp4", "mov", "ipod")
        return track.stream.type == "audio" and bool(track.recoder or has_edit_list)

    def _moved_into_range(self, packet: av.Packet[Any], track: _Track) -> bool:
        """Put the packet on the output's clock, and say whether it belongs there."""
        excerpt, tick = self._excerpt, exact(packet.time_base)
        shift = round(excerpt.zero / tick)
        start = next(time for time in (packet.pts, packet.dts, track.next_pts, shift) if time is not None)
        track.next_pts = start + (packet.duration or 0)
        if excerpt.end is not None and start * tick >= excerpt.end:
            # One packet with a wild time, or one that is stored out of order, does not end a track.
            track.past_end += 1
            return False
        track.past_end = 0
        unknown_length = _LONGEST_PACKET if excerpt.is_trimmed and track.recoder and not packet.duration else 0
        if track.stream.type == "subtitle" and packet.duration:
            end = start + packet.duration
            end = end if excerpt.end is None else min(end, round(excerpt.end / tick))
            start = packet.dts = max(start, shift)
            if end <= start:
                return False
            packet.duration = end - start
        elif excerpt.is_trimmed and not (
            (track.started or packet.is_keyframe) and (start >= shift or self._can_begin_early(track))
        ):
            return False
        elif (shift - track.next_pts) * tick > _LONGEST_PRIMING + unknown_length and track.stream.type == "audio":
            return False  # It lies before the range, or an edit list hid it.
        track.started = True
        packet.dts = (start if packet.dts is None else packet.dts) - shift
        packet.pts = start - shift
        return True

    def _mux(self, packet: av.Packet[Any], track: _Track) -> None:
        packet.rescale_ts(track.stream.time_base)
        packet.stream = track.stream
        if packet.dts is not None and packet.pts is not None:
            if track.last_dts is not None:  # A muxer would end the whole run over one packet that steps back.
                packet.dts = max(packet.dts, track.last_dts + self._least_step)
            packet.pts = max(packet.pts, packet.dts)
            track.last_dts = packet.dts
        try:
            self._output.mux_one(packet)
        except (av.InvalidDataError, av.PatchWelcomeError):
            track.refused += 1
