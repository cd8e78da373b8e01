"""The tags and chapters that an output gets."""

import re
from collections.abc import Iterator
from fractions import Fraction

from vstrt.media.encode.target import Target
from vstrt.media.tracks.info import Chapter, Contents, Excerpt, Tags, TrackInfo
from vstrt.media.tracks.timecode import restarted
from vstrt.reasons import Reasons

# These describe the old file, and would be wrong in the new one.
_STALE = re.compile(
    r"(encoder|major_brand|minor_version|compatible_brands|vendor_id|alpha_mode|rotate|variant_bitrate|timecode"
    r"|duration|bps|number_of_frames|number_of_bytes|_statistics_\w+)(-\w+)?",
    re.IGNORECASE,
)
_ITUNES_TAGS = {
    "title", "artist", "album_artist", "composer", "album", "date", "comment", "genre", "copyright", "grouping",
    "lyrics", "description", "synopsis", "show", "episode_id", "network", "keywords", "episode_sort",
    "season_number", "media_type", "hd_video", "gapless_playback", "compilation", "track", "disc", "location",
    "location-eng", "creation_time",
}  # fmt: skip


def _as_text(tag: str, why: Reasons) -> str:
    """PyAV gives each byte that is no UTF-8 as a lone surrogate, which Matroska and MP4 must not get."""
    text = re.sub("[\udc80-\udcff]", lambda it: bytes([ord(it[0]) % 256]).decode("cp1252", "replace"), tag)
    if text != tag:
        why.warn("tracks", f"a tag is not UTF-8, and was read as Windows-1252: {text:.60}")
    return text


def fresh(tags: Tags, why: Reasons) -> dict[str, str]:
    """Those that hold for the new file too, but for the time code."""
    kept = {_as_text(name, why): _as_text(value, why) for name, value in tags.items() if not _STALE.fullmatch(name)}
    if "creation_time" in kept:  # FFmpeg joins the date in an MP4's header to the same date among its tags.
        kept["creation_time"] = kept["creation_time"].partition(";")[0]
    return kept


def free_tags(tags: Tags) -> list[str]:
    """Those that MP4 holds only in the form that has no room for cover art."""
    return [name for name in tags if name.lower() not in _ITUNES_TAGS]


def of_track(track: TrackInfo, contents: Contents, target: Target, why: Reasons) -> dict[str, str]:
    tags = fresh(track.tags, why)
    if contents.container.startswith("mov") and "name" in tags:
        tags["title"] = tags.pop("name")
    if target.is_mp4 and "title" in tags and track.type != "cover":
        tags["handler_name"] = tags["title"]  # What most players show.
    return tags


def of_video(excerpt: Excerpt, target: Target, rate: Fraction, why: Reasons) -> dict[str, str]:
    """The video's tags, with the time code of the output's first frame, at the output's `rate`."""
    contents = excerpt.contents
    if contents.video is None:
        return {}
    tags, later = of_track(contents.video, contents, target, why), max(excerpt.zero - contents.video.start, Fraction(0))
    if code := restarted(contents.timecode, 1 / excerpt.period, rate, later):
        tags["timecode"] = code
    elif contents.timecode:
        why.warn("tracks", f"the time code {contents.timecode} is left out: it has no form at {rate:g} frames a second")
    return tags


def chapters(excerpt: Excerpt, why: Reasons) -> Iterator[Chapter]:
    """Those that fall in the excerpt, on the output's clock."""
    zero, end, slow = excerpt.zero, excerpt.end, excerpt.slow
    for number, start, until, tags in excerpt.contents.chapters:
        if until > zero and (end is None or max(start, zero) < end):
            times = (max(start, zero) - zero) * slow, (min(until, end or until) - zero) * slow
            yield Chapter(number, *times, fresh(tags, why))
