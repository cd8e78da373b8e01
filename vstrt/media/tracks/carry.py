"""Everything in a file but its main video: which tracks the output can hold, and carrying them over."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.format import Flags
from av.stream import Stream
from av.subtitles.stream import SubtitleStream

from vstrt.errors import UsageError
from vstrt.media.clock import exact
from vstrt.media.containers import has_flag, is_cover, packet_time
from vstrt.media.decode.demuxer import Demuxer
from vstrt.media.decode.track_source import TrackSource
from vstrt.media.encode.target import Target
from vstrt.media.info import ClipInfo
from vstrt.media.tracks import labels
from vstrt.media.tracks.sound import AudioRecoder, Recoder, TextRecoder, samples_within
from vstrt.media.tracks.subtitles import Stretcher, slowed_packet
from vstrt.reasons import Reasons

log = logging.getLogger("vstrt")

_COPY = "copy"
_ATTACH = "attach"
_FAR_AHEAD = 10
"""Seconds by which sound may be stored before its video in an ordinary file."""
_SURELY_PAST = 16
_LONGEST_PACKET = 2
_LONGEST_PRIMING = Fraction(1, 10)
_BROADCAST_CODECS = {"aac", "ac3", "eac3", "mp2", "mp3", "opus", "dts", "truehd", "dvbsub", "dvb_subtitle"}
_LONG_PACKETS = {"wavpack", "tta", "wmav1", "wmav2", "wmapro", "wmalossless"}
"""Up to a second each, which a cut at packets would lose."""
_PLAIN_PCM = re.compile(r"pcm_(?:[suf](\d+)(?:[lb]e)?|alaw|mulaw)")


def _codec_name(stream: Stream) -> str:
    return stream.cctx.codec.canonical_name if stream.cctx else stream.name or "unknown"


def _describe(stream: Stream) -> str:
    kind = "cover art" if is_cover(stream) else stream.type
    details = (_codec_name(stream) if stream.cctx else None, stream.language, stream.metadata.get("filename"))
    return f"track {stream.index} ({', '.join(filter(None, (kind, *details)))})"


def _ways(stream: Stream, target: Target, track_source: TrackSource) -> list[str]:
    """How the track might be kept, best first: as it is, as an attached file, or by the name of an encoder."""
    name = _codec_name(stream)
    if target.only_codec:
        return []
    if stream.type == "attachment" or is_cover(stream):
        return [_ATTACH] if target.format == "matroska" else [_COPY] * (is_cover(stream) and target.is_mp4)
    # These muxers take more than players then find.
    unplayable = (target.format == "mpegts" and name not in _BROADCAST_CODECS) or (
        target.format in ("mp4", "ipod") and name.startswith(("pcm_", "vorbis"))
    )
    # Of other data, and of a codec that FFmpeg does not know, MP4 would get a track with no description.
    is_telemetry = name == "bin_data" and target.is_mp4 and stream.container.format.name.startswith("mov")
    unwritable = not is_telemetry if stream.type == "data" else name in ("none", "unknown")
    changes = (track_source.is_trimmed and name in _LONG_PACKETS) or (track_source.slow != 1 and stream.type == "audio")
    ways = [] if unplayable or unwritable or changes else [_COPY]
    if stream.cctx and stream.type == "audio":
        ways += ["flac"] * (stream.cctx.codec.lossless and target.format == "matroska") + ["aac", "libopus", "ac3"]
    elif stream.cctx and stream.cctx.codec.text_sub and target.format != "mpegts":
        ways += ["subrip", "mov_text", "webvtt"]
    return ways


def _add(stream: Stream, way: str, output: OutputContainer) -> tuple[Stream, Recoder | None]:
    if way == _COPY:
        copy = output.add_stream_from_template(stream, opaque=True)
        codec = copy.cctx
        if isinstance(codec, av.AudioCodecContext) and codec.initial_padding > codec.sample_rate * _LONGEST_PRIMING:
            codec.initial_padding = 0  # It counts what an edit list hides, which is left out here.
        return copy, None
    recoder: Recoder
    if isinstance(stream, AudioStream):
        recoder = AudioRecoder(stream, output, way)
    else:
        assert isinstance(stream, SubtitleStream)
        recoder = TextRecoder(stream, output, way)
    return recoder.stream, recoder


def _works(stream: Stream, way: str, target: Target) -> bool:
    if way == _ATTACH or is_cover(stream):
        return way == _ATTACH or _codec_name(stream) in ("mjpeg", "png", "bmp")
    try:
        with target.trial() as output:
            _add(stream, way, output)
            output.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


def plan_tracks(clip: ClipInfo, track_source: TrackSource, target: Target, why: Reasons) -> dict[int, str]:
    """The way to keep each track."""
    if not track_source.has_container:
        if clip.source.other_tracks:
            why.warn("tracks", "only the video is read from a pipe; its other tracks are left out")
        return {}
    if track_source.source.name != clip.source.name and target.only_codec:
        raise UsageError(f"{target.name} holds only video, so --tracks-from has no use; write a .mkv file")
    if clip.likely_end is not None and not clip.source.is_pipe:
        track_source.mind_length(clip.likely_end)
    plan, lost = {}, []
    with track_source.source.open() as container:
        for stream in container.streams:
            if stream.index == track_source.stream_index or labels.is_made_by_muxer(stream, container):
                continue
            way = next((way for way in _ways(stream, target, track_source) if _works(stream, way, target)), None)
            if way is None:
                lost.append(_describe(stream))
                continue
            plan[stream.index] = way
            topic, track = f"track {stream.index}", _describe(stream)
            if stream.type == "audio" and track_source.slow != 1:
                why.say(topic, f"{track} is stretched, and encoded with {way}")
            elif way not in (_COPY, _ATTACH):
                why.warn(topic, f"{target.name} cannot hold {track} as it is; converting it to {way}")
            elif stream.type == "video" and not is_cover(stream):
                why.warn(topic, f"track {clip.source.stream_index} is converted; {track} is copied as it is")
            elif stream.type == "subtitle" and clip.reshapes and stream.cctx and stream.cctx.codec.bitmap_sub:
                why.warn(topic, f"{track} has picture subtitles, placed for the old frame; they may not fit")
            else:
                why.say(topic, f"{stream.type} is copied")
        if not target.only_codec and (guessed := labels.not_utf8(container)):
            why.warn("tracks", f"these tags are not UTF-8, and were read as Windows-1252: {', '.join(guessed)}")
        lost += labels.losses(container, target, has_cover=any(is_cover(container.streams[index]) for index in plan))
    if lost:
        hint = "" if target.format == "matroska" else "; a .mkv file holds most"
        say = why.say if target.only_codec else why.warn
        say("tracks", f"{target.name} cannot hold these, so they are left out: {'; '.join(lost)}{hint}")
    return plan


@dataclass
class _Track:
    stream: Stream
    recoder: Recoder | None
    last_dts: int | None = None
    next_pts: int | None = None
    started: bool = False
    past_end: int = 0
    """How many packets in a row lay after the range."""
    refused: int = 0


class Tracks:
    """Reads the source a second time, and muxes its other tracks in step with the new video."""

    def __init__(
        self, track_source: TrackSource, plan: dict[int, str], source: InputContainer, output: OutputContainer
    ) -> None:
        self._track_source = track_source
        self._output = output
        self._tracks: dict[int, _Track] = {}
        for index, way in plan.items():
            if way != _ATTACH:
                self._tracks[index] = _Track(*_add(source.streams[index], way, output))
                labels.copy_track(source.streams[index], self._tracks[index].stream)
                if isinstance(recoder := self._tracks[index].recoder, AudioRecoder):
                    recoder.start = Fraction(0) if track_source.is_trimmed else None
                    recoder.end = None if track_source.end is None else track_source.end - track_source.zero
                    recoder.stretch = Stretcher(track_source.slow) if track_source.slow != 1 else None
        for index in (index for index, way in plan.items() if way == _ATTACH):
            self._attach(source.streams[index])
        self._packets: Iterator[av.Packet[Any]] = iter(Demuxer(source) if self._tracks else ())
        self._video: Fraction | None = None
        self._sound: Fraction | None = None
        self._has_sound = any(track.stream.type == "audio" for track in self._tracks.values())
        self._least_step = 0 if has_flag(output.format, Flags.ts_nonstrict) else 1

    def _attach(self, stream: Stream) -> None:
        if isinstance(stream, av.stream.AttachmentStream):
            data, name, kind = stream.data, f"attachment{stream.index}", "application/octet-stream"
        else:
            with self._track_source.source.open() as container:
                data = bytes(next(container.demux(container.streams[stream.index])))
            ending = _codec_name(stream).replace("mjpeg", "jpeg")
            name, kind = f"cover.{ending.replace('jpeg', 'jpg')}", f"image/{ending}"
        tags = labels.as_text(stream.metadata)
        added = self._output.add_attachment(tags.get("filename", name), tags.get("mimetype", kind), data)
        added.metadata.update(tags)

    def advance(self, time: Fraction | None) -> None:
        """Mux the tracks as far as `time`; with None, all that is left, however far behind the video it is stored."""
        while (time is None or self._is_behind(time)) and not self._all_ended():
            packet = next(self._packets, None)
            if packet is None:
                return
            if packet.stream_index == self._track_source.stream_index:
                self._video = packet_time(packet) or self._video
            elif track := self._tracks.get(packet.stream_index):
                if track.stream.type == "audio":
                    self._sound = packet_time(packet) or self._sound
                self._carry(packet, track)

    def _all_ended(self) -> bool:
        """A track of text or data may have nothing more for hours, so it ends with the video."""
        end = self._track_source.end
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
        if self._track_source.slow != 1 and track.stream.type != "audio":
            packet = slowed_packet(packet, self._track_source.slow)
        for each in track.recoder.recode(packet) if track.recoder else self._cut(packet):
            self._mux(each, track)

    def _cut(self, packet: av.Packet[Any]) -> list[av.Packet[Any]]:
        """Plain samples are cut at the very ends of the range, since one packet may hold seconds of them."""
        track_source, stream, tick = self._track_source, packet.stream, exact(packet.time_base)
        pcm = _PLAIN_PCM.fullmatch(_codec_name(stream)) if isinstance(stream, AudioStream) else None
        if not pcm or not isinstance(stream, AudioStream):
            return [packet]
        rate, width = stream.cctx.sample_rate, int(pcm[1] or 8) // 8 * stream.cctx.channels
        time, samples = (packet.pts or 0) * tick, packet.size // width
        end = None if track_source.end is None else track_source.end - track_source.zero
        kept = samples_within(time, samples, rate, Fraction(0) if track_source.is_trimmed else None, end)
        if len(kept) in (0, samples):
            return [packet] if kept else []
        part = av.Packet(bytes(packet)[kept.start * width : kept.stop * width])
        part.time_base, part.is_keyframe, part.duration = tick, True, round(Fraction(len(kept), rate) / tick)
        part.pts = part.dts = round((time + Fraction(kept.start, rate)) / tick)
        return [part]

    def _can_begin_early(self, packet: av.Packet[Any], track: _Track) -> bool:
        """Whether what a packet of sound holds from before the range can be cut off, or hidden by an edit list."""
        if not isinstance(packet.stream, AudioStream):
            return False
        has_edit_list = self._output.format.name in ("mp4", "mov", "ipod")
        return bool(track.recoder or has_edit_list or _PLAIN_PCM.fullmatch(_codec_name(packet.stream)))

    def _moved_into_range(self, packet: av.Packet[Any], track: _Track) -> bool:
        """Put the packet on the output's clock, and say whether it belongs there."""
        track_source, tick = self._track_source, exact(packet.time_base)
        shift = round(track_source.zero / tick)
        start = next(time for time in (packet.pts, packet.dts, track.next_pts, shift) if time is not None)
        track.next_pts = start + (packet.duration or 0)
        if track_source.end is not None and start * tick >= track_source.end:
            # One packet with a wild time, or one that is stored out of order, does not end a track.
            track.past_end += 1
            return False
        track.past_end = 0
        unknown_length = _LONGEST_PACKET if track_source.is_trimmed and track.recoder and not packet.duration else 0
        if track.stream.type == "subtitle" and packet.duration:
            end = start + packet.duration
            end = end if track_source.end is None else min(end, round(track_source.end / tick))
            start = packet.dts = max(start, shift)
            if end <= start:
                return False
            packet.duration = end - start
        elif track_source.is_trimmed and not (
            (track.started or packet.is_keyframe) and (start >= shift or self._can_begin_early(packet, track))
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
