"""What an output's header gets after the muxer has finished, and what of it an output cannot hold."""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from av.stream import Disposition

from vstrt.media.ebml import Element, joined
from vstrt.media.encode import matroska, mp4
from vstrt.media.encode.editing import ROOM
from vstrt.media.encode.encoding import Encoding
from vstrt.media.encode.target import Target
from vstrt.media.info import ClipInfo
from vstrt.media.omission import Omission
from vstrt.media.tracks.info import Chapter, Tags
from vstrt.media.tracks.plan import TrackPlan


def _can_be_completed(target: Target) -> bool:
    return not target.is_stream and (target.is_matroska or target.is_mp4)


def not_held(clip: ClipInfo, target: Target) -> list[Omission]:
    """What a Matroska file would keep, and this one cannot."""
    parts = clip.spherical.parts
    if not _can_be_completed(target) or target.format == "ipod":
        return parts
    return parts[-1:] if target.is_mp4 and clip.spherical.right_first else []


class LateHeader(NamedTuple):
    """What the muxer cannot be told. Tracks are numbered as in the output, from 0 for the video."""

    picture: matroska.Picture
    languages: list[str]
    """Each track's full tag, if it has subtags."""
    off: list[int]
    """The subtitles that an MP4's muxer may switch on, though they were off."""
    editions: bytes
    links: tuple[Element, ...]
    freeform_tags: bytes

    def with_room(self, plan: TrackPlan) -> TrackPlan:
        """With titles so long that the muxer leaves room for all this."""

        def longer(tags: Tags, size: int) -> Tags:
            title = "".join(text for name, text in tags.items() if name.lower() == "title")
            others = {name: text for name, text in tags.items() if name.lower() != "title"}
            return others | {"title": title + ROOM * (size // len(ROOM) + 2)}

        added = sum(len(each) + 16 for each in self.languages) + len(self.freeform_tags)
        plan = replace(plan, video_tags=longer(plan.video_tags, added))
        if self.links:
            plan = replace(plan, tags=longer(plan.tags, len(joined(self.links))))
        if self.editions:
            number = min(set(range(1, len(plan.chapters) + 2)) - {chapter.id for chapter in plan.chapters})
            room = Chapter(number, Fraction(0), Fraction(0), longer({}, len(self.editions)))
            plan = replace(plan, chapters=(*plan.chapters, room))
        return plan

    def write(self, target: Target) -> None:
        if target.is_matroska:
            matroska.complete_header(target.scratch, self.picture, self.languages, self.editions, self.links)
        else:
            mp4.complete_header(target.scratch, self.picture.spherical, self.languages, self.off, self.freeform_tags)


def late_header(clip: ClipInfo, target: Target, encoding: Encoding, plan: TrackPlan) -> LateHeader | None:
    """None if the muxer's own header will do, or cannot be changed."""
    tracks = [plan.excerpt.contents.video, *(fate.track for fate in plan.muxed)]
    languages = [track.language if track and "-" in track.language else "" for track in tracks]
    off = [
        number for number, track in enumerate(tracks)
        if target.is_mp4 and track and track.type == "subtitle" and not track.disposition & Disposition.default
    ]  # fmt: skip
    for_matroska = target.is_matroska and (encoding.sample_aspect != 1 or encoding.hdr or plan.editions or plan.links)
    tags = mp4.freeform(plan.freeform_tags)
    if not _can_be_completed(target) or not (for_matroska or clip.spherical.parts or any(languages) or off or tags):
        return None
    picture = matroska.Picture(encoding.width, encoding.height, encoding.sample_aspect, encoding.hdr, clip.spherical)
    return LateHeader(picture, languages, off, plan.editions, plan.links, tags)
