"""Tags, titles, flags and chapters, from one container to another."""

import logging
import re
from fractions import Fraction

from av.container import InputContainer, OutputContainer
from av.stream import Stream

from vstrt.media.clock import exact
from vstrt.media.containers import is_cover
from vstrt.media.decode.track_source import TrackSource
from vstrt.media.encode.target import Target
from vstrt.media.tracks import timecode

log = logging.getLogger("vstrt")

# These describe the old file, and would be wrong in the new one.
_STALE = re.compile(
    r"(encoder|major_brand|minor_version|compatible_brands|vendor_id|alpha_mode|rotate|variant_bitrate"
    r"|duration|bps|number_of_frames|number_of_bytes|_statistics_\w+)(-\w+)?",
    re.IGNORECASE,
)
_ITUNES_TAGS = {
    "title", "artist", "album_artist", "composer", "album", "date", "comment", "genre", "copyright", "grouping",
    "lyrics", "description", "synopsis", "show", "episode_id", "network", "keywords", "episode_sort",
    "season_number", "media_type", "hd_video", "gapless_playback", "compilation", "track", "disc", "location",
    "location-eng", "creation_time", "timecode",
}  # fmt: skip
_CHAPTER_TICK = Fraction(1, 1000)
# PyAV gives each byte that is no UTF-8 as a lone surrogate.
_AS_WINDOWS_1252 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}


def as_text(tags: dict[str, str]) -> dict[str, str]:
    """The tags as valid Unicode, which Matroska and MP4 demand."""
    return {name.translate(_AS_WINDOWS_1252): value.translate(_AS_WINDOWS_1252) for name, value in tags.items()}


def _fresh(tags: dict[str, str]) -> dict[str, str]:
    return as_text({name: value for name, value in tags.items() if not _STALE.fullmatch(name)})


def not_utf8(source: InputContainer) -> list[str]:
    """The names of the tags that `as_text` has to guess at."""
    chapters = (chapter.get("metadata", {}) for chapter in source.chapters())
    holders = (source.metadata, *(stream.metadata for stream in source.streams), *chapters)
    kept = ({name: value for name, value in tags.items() if not _STALE.fullmatch(name)} for tags in holders)
    return sorted({name for tags in kept for name, value in as_text(tags).items() if tags.get(name) != value})


def free_tags(source: InputContainer) -> list[str]:
    """Tags that MP4 holds only in the form that has no room for cover art."""
    return [name for name in _fresh(source.metadata) if name.lower() not in _ITUNES_TAGS]


def is_made_by_muxer(stream: Stream, source: InputContainer) -> bool:
    """MP4's tracks of chapter titles and of time code are written anew from the chapters and the tag."""
    is_chapters = stream.name == "bin_data" and source.format.name.startswith("mov") and bool(source.chapters())
    return stream.type == "data" and (is_chapters or "timecode" in stream.metadata)


def losses(source: InputContainer, target: Target, *, has_cover: bool) -> list[str]:
    lost = ["chapters"] if source.chapters() and not (target.is_matroska or target.is_mp4) else []
    if target.is_mp4 and has_cover and (names := free_tags(source)):
        lost.append(f"the tags {', '.join(names)}")
    return lost


def copy_track(source: Stream, output: Stream) -> None:
    tags = _fresh(source.metadata)
    from_mp4, to_mp4 = (each.container.format.name.startswith(("mov", "mp4", "ipod")) for each in (source, output))
    if from_mp4 and "name" in tags:
        tags["title"] = tags.pop("name")
    if to_mp4 and "title" in tags and not is_cover(source):
        tags["handler_name"] = tags["title"]  # What most players show.
    output.metadata.update(tags)
    output.disposition = source.disposition


def restart_timecode(source: Stream, output: Stream, rates: tuple[Fraction, Fraction], zero: Fraction) -> None:
    """After the tags are copied. `rates` are the old and the new, and `zero` is where the output starts."""
    codes = [each.metadata.pop(name) for each in (output.container, output) for name in _timecodes(each.metadata)]
    codes += [each.metadata[name] for each in source.container.streams.data for name in _timecodes(each.metadata)]
    later = zero - (source.start_time or 0) * exact(source.time_base)
    if codes and (code := timecode.restarted(codes[0], *rates, max(later, Fraction(0)))):
        output.metadata["timecode"] = code
    elif codes:
        log.warning("the time code %s is left out, since it has no form at %g frames a second", codes[0], rates[1])


def _timecodes(tags: dict[str, str]) -> list[str]:
    return [name for name in tags if name.lower() == "timecode"]


def copy_file(source: InputContainer, output: OutputContainer, track_source: TrackSource) -> None:
    """The tags, and the chapters that fall in the source's range."""
    zero, end = track_source.zero, track_source.end
    output.metadata.update(_fresh(source.metadata))
    chapters = []
    for chapter in source.chapters():
        tick = chapter["time_base"] if isinstance(chapter["time_base"], Fraction) else exact(chapter["time_base"])
        since, until = max(chapter["start"] * tick, zero), chapter["end"] * tick
        if until > zero and (end is None or since < end):
            chapter["start"] = round((since - zero) * track_source.slow / _CHAPTER_TICK)
            chapter["end"] = round((min(until, end or until) - zero) * track_source.slow / _CHAPTER_TICK)
            chapter["time_base"] = _CHAPTER_TICK
            chapter["metadata"] = as_text(chapter.get("metadata", {}))
            chapters.append(chapter)
    output.set_chapters(chapters)
