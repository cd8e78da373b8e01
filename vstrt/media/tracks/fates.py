"""Chooses what becomes of each track. It opens no file."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Literal, NamedTuple

import av

from vstrt.errors import UsageError
from vstrt.media.encode.target import Target
from vstrt.media.info import ClipInfo
from vstrt.media.tracks import labels
from vstrt.media.tracks.info import NO_TAGS, Chapter, Contents, Excerpt, Tags, TrackInfo
from vstrt.media.tracks.sound import SoundEncoding
from vstrt.media.tracks.subtitles import TextEncoding
from vstrt.media.tracks.trial import takes
from vstrt.reasons import Reasons

_BROADCAST_CODECS = {"aac", "ac3", "eac3", "mp2", "mp3", "opus", "dts", "truehd", "dvbsub", "dvb_subtitle"}
_LONG_PACKETS = {"wavpack", "tta", "wmav1", "wmav2", "wmapro", "wmalossless"}
"""Up to a second each, which a cut at packets would lose."""


class Fate(NamedTuple):
    track: TrackInfo
    action: Literal["copy", "convert", "attach", "drop"]
    reason: str
    encoding: SoundEncoding | TextEncoding | None = None
    tags: Tags = NO_TAGS


class TrackPlan(NamedTuple):
    excerpt: Excerpt
    fates: tuple[Fate, ...] = ()
    tags: Tags = NO_TAGS
    video_tags: Tags = NO_TAGS
    chapters: tuple[Chapter, ...] = ()
    has_free_tags: bool = False

    @property
    def kept(self) -> list[Fate]:
        return [fate for fate in self.fates if fate.action != "drop"]


def _encodings(track: TrackInfo, target: Target) -> Iterator[SoundEncoding | TextEncoding]:
    """Best first."""
    if track.sound:
        lossless = ["flac"] * (av.Codec(track.codec).lossless and target.format == "matroska")
        yield from (SoundEncoding(codec, track.sound) for codec in (*lossless, "aac", "libopus", "ac3"))
    elif track.is_decodable and av.Codec(track.codec).text_sub and target.format != "mpegts":
        yield from map(TextEncoding, ("subrip", "mov_text", "webvtt"))


def _fate(track: TrackInfo, excerpt: Excerpt, target: Target) -> Fate:
    name, unfit = track.codec, f"{target.name} cannot hold it"
    if track.type in ("attachment", "cover") and target.format == "matroska":
        return Fate(track, "attach", "it is attached")
    if track.type == "cover" and target.is_mp4 and name in ("mjpeg", "png", "bmp"):
        return Fate(track, "copy", "it is copied")
    # These muxers take more than players then find.
    unplayable = (target.format == "mpegts" and name not in _BROADCAST_CODECS) or (
        target.format in ("mp4", "ipod") and name.startswith(("pcm_", "vorbis"))
    )
    # Of other data MP4 would get a track with no description.
    is_telemetry = name == "bin_data" and target.is_mp4 and excerpt.contents.container.startswith("mov")
    fits = target.format in track.fits and not unplayable and track.type not in ("attachment", "cover")
    if track.sound and excerpt.slow != 1:
        unfit = "it is stretched"
    elif excerpt.is_trimmed and name in _LONG_PACKETS:
        unfit = "its packets are too long to cut at"
    elif fits and track.sound and name.startswith("pcm_") and (excerpt.is_trimmed or excerpt.end):
        return Fate(track, "convert", "it is cut at the sample", SoundEncoding(name, track.sound))
    elif fits and (is_telemetry or track.type != "data"):
        return Fate(track, "copy", "it is copied as it is")
    if encoding := next((it for it in _encodings(track, target) if takes(target.format, it.add_to)), None):
        return Fate(track, "convert", f"{unfit}; converting it to {encoding.codec}", encoding)
    return Fate(track, "drop", f"{unfit}, so it is left out")


def _is_made_by_muxer(track: TrackInfo, contents: Contents) -> bool:
    """MP4's tracks of chapter titles and of time code are written anew from the chapters and the tag."""
    is_chapters = track.codec == "bin_data" and contents.container.startswith("mov") and bool(contents.chapters)
    return track.type == "data" and (is_chapters or "timecode" in track.tags)


def plan_tracks(clip: ClipInfo, target: Target, rate: Fraction, why: Reasons) -> TrackPlan:
    """`rate` is the output's."""
    excerpt, contents = clip.excerpt, clip.excerpt.contents
    if contents.name != clip.source.name and contents.name and target.only_codec:
        raise UsageError(f"{target.name} holds only video, so --tracks-from has no use; write a .mkv file")
    if clip.source.is_pipe and not contents.name and clip.source.contents.tracks:
        why.warn("tracks", "only the video is read from a pipe; its other tracks are left out")
    if clip.likely_end is not None and not clip.source.is_pipe and (mismatch := excerpt.mismatch(clip.likely_end)):
        why.warn("tracks", mismatch)
    fates = [_fate(track, excerpt, target) for track in contents.tracks if not _is_made_by_muxer(track, contents)]
    if target.only_codec:
        return TrackPlan(excerpt, tuple(Fate(it.track, "drop", "the output is for the picture alone") for it in fates))
    for track, action, reason, *_ in fates:
        is_noticed = action == "drop" or track.type == "video"
        (why.warn if is_noticed else why.say)("tracks", f"{track}: {reason}")
        if clip.reshapes and track.type == "subtitle" and track.is_decodable and av.Codec(track.codec).bitmap_sub:
            why.warn("tracks", f"{track} has picture subtitles, placed for the old frame; they may not fit")
    tags, has_cover = (
        labels.fresh(contents.tags, why),
        any(it.action == "copy" and it.track.type == "cover" for it in fates),
    )
    if contents.chapters and not (target.is_matroska or target.is_mp4):
        why.warn("tracks", f"{target.name} cannot hold chapters, so they are left out")
    if has_cover and (names := labels.free_tags(tags)):
        why.warn("tracks", f"beside cover art, {target.name} cannot hold the tags {', '.join(names)}")
    return TrackPlan(
        excerpt, tuple(it._replace(tags=labels.of_track(it.track, contents, target, why)) for it in fates), tags,
        labels.of_video(excerpt, target, rate, why), tuple(labels.chapters(excerpt, why)),
        has_free_tags=bool(labels.free_tags(tags)) and not has_cover,
    )  # fmt: skip
