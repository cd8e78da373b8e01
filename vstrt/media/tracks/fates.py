"""Chooses what becomes of each track: it is kept or converted, or the job is refused. It opens no file."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import av
from av.stream import Disposition

from vstrt.media.containers import MP4_FORMATS
from vstrt.media.tracks import editions, placing, sound_choice
from vstrt.media.tracks.info import NO_TAGS, TELETEXT, Excerpt, Tags, TrackInfo
from vstrt.media.tracks.placing import Placing
from vstrt.media.tracks.sound import SoundEncoding
from vstrt.media.tracks.subtitles import TextEncoding
from vstrt.media.tracks.trial import is_found_in, takes
from vstrt.options.tracks import TrackOptions

_FOR_BROWSERS = ("mp4", "ipod")
_WITH_CHAPTERS = ("matroska", "webm", *MP4_FORMATS, "nut", "asf")
_NO_LANGUAGE = (None, "mis", "mul", "zxx")
_FONT = re.compile(r"font|opentype|truetype|\.(ttf|otf|ttc|woff2?)$", re.IGNORECASE)


class Fate(NamedTuple):
    """One thing that is done with a track. Sound may be both converted and copied."""

    track: TrackInfo
    action: Literal["copy", "convert", "attach", "drop", "refuse"]
    reason: str
    encoding: SoundEncoding | TextEncoding | Placing | None = None
    is_spare: bool = False
    """It follows another form of the same track, and so is never the default."""
    tags: Tags = NO_TAGS


def _is_wanted(track: TrackInfo, languages: Sequence[str]) -> bool:
    """`pt` stands for every kind of Portuguese, and `pt-BR` for Brazil's and for that of no stated kind."""
    from langcodes import Language, tag_is_valid

    own = [Language.get(tag) for tag in track.language.split(",") if tag_is_valid(tag)]
    if all(each.language in _NO_LANGUAGE for each in own):
        return True
    return any(
        a.language == b.language
        and all(x == y or not (x and y) for x, y in ((a.script, b.script), (a.territory, b.territory)))
        for a, b in itertools.product(own, map(Language.get, languages))
    )


@dataclass(frozen=True)
class Choice:
    """The fates of an excerpt's tracks in one kind of container."""

    excerpt: Excerpt
    options: TrackOptions
    discard: tuple[str, ...]
    """What the output may lack."""
    container: str
    is_stream: bool
    placing: Placing

    def fates(self) -> list[Fate]:
        fates: list[Fate] = []
        for track in self.excerpt.contents.tracks:
            if reason := self._unwanted(track):
                fates.append(Fate(track, "drop", reason))
            elif self.excerpt.is_out_of_reach and track.type in ("audio", "subtitle", "video", "cover", "attachment"):
                fates.append(Fate(track, "refuse", "--start cannot be followed in a pipe (convert a file)"))
            elif track.needs_a_file:
                fates.append(Fate(track, "refuse", "it cannot be read from a pipe (convert a file)"))
            else:
                fates += self._of_sound(track, fates) if track.type == "audio" else [self._of_other(track)]
        for place, (track, action, cause, *_) in enumerate(fates):
            if action == "refuse" and "tracks" in self.discard:
                fates[place] = Fate(track, "drop", f"left out, as --discard tracks allows: {cause}")
        return fates

    @property
    def keeps_editions(self) -> bool:
        return self.container == "matroska" and not self.is_stream

    def unfit_chapters(self) -> str:
        """What the container cannot hold of them, in words."""
        contents = self.excerpt.contents
        if self.keeps_editions:
            return ""
        if not editions.is_a_list(contents.editions):
            return "chapters that are ordered, linked or in several editions"
        return "chapters" if contents.chapters and self.container not in _WITH_CHAPTERS else ""

    def works(self) -> bool:
        lacks_chapters = self.unfit_chapters() and "chapters" not in self.discard
        return not lacks_chapters and all(fate.action != "refuse" for fate in self.fates())

    def _unwanted(self, track: TrackInfo) -> str:
        options = self.options
        if (track.type, options.audio) == ("audio", "none"):
            return "left out, as --audio none asks"
        if (track.type, options.subtitles) == ("subtitle", "none"):
            return "left out, as --subtitles none asks"
        if track.is_foreign:
            return "left out, since it belongs to another programme"
        if track.is_empty:
            return "left out, since it is empty"
        if options.languages and track.type in ("audio", "subtitle") and not _is_wanted(track, options.languages):
            return "left out, as --languages asks"
        return ""

    def _of_sound(self, track: TrackInfo, earlier: Sequence[Fate]) -> Iterator[Fate]:
        asked, container = self.options.audio, self.container
        if not track.sounds:
            if track.codec == "apple_apac" and any(fate.track.sounds and fate.action != "drop" for fate in earlier):
                yield Fate(track, "drop", "left out, since only Apple decodes it, and an earlier track has its sound")
            else:
                yield Fate(track, "refuse", "FFmpeg cannot decode it")
            return
        obstacle = sound_choice.cannot_copy(track, self.excerpt, container)
        if asked == "copy":
            yield Fate(track, "refuse", obstacle) if obstacle else Fate(track, "copy", "copied, as --audio copy asks")
            return
        if not track.is_decodable:
            is_copied = not obstacle and asked in ("auto", track.codec)
            yield Fate(track, "copy", "copied") if is_copied else Fate(track, "refuse", "FFmpeg cannot decode it")
            return
        cause = obstacle or sound_choice.flaw_of_copy(track, self.excerpt, container)
        leads_copy = asked == "auto" and container in _FOR_BROWSERS and track.codec not in sound_choice.IN_BROWSERS
        if asked not in ("auto", track.codec):
            cause = f"--audio {asked} asks for that"
        elif leads_copy and not obstacle:
            cause = "" if self._has_stand_in(track, earlier) else "browsers do not decode it"
        encodings = sound_choice.encodings(track, container, asked)
        if not cause or (encoding := next(encodings, None)) is None:
            if obstacle or asked not in ("auto", track.codec):
                yield Fate(track, "refuse", f"the container takes no {asked.replace('auto', 'codec')} for it")
            else:
                yield Fate(track, "copy", "copied")
            return
        yield Fate(track, "convert", f"converted to {encoding.codec}, since {cause}", encoding)
        if leads_copy and not obstacle:
            yield Fate(track, "copy", "also copied", is_spare=True)
        elif sound_choice.guesses_bass(track, encoding):
            whole = (it for it in encodings if not sound_choice.guesses_bass(track, it))
            if spare := min(whole, key=lambda it: it.codec != "flac", default=None):
                reason = (
                    f"also converted to {spare.codec}, since its channels have no labels and may not be surround sound"
                )
                yield Fate(track, "convert", reason, spare, is_spare=True)

    def _has_stand_in(self, track: TrackInfo, earlier: Sequence[Fate]) -> bool:
        """Whether it follows the same language in a codec for browsers already, as in Apple's files and in ours."""
        return not track.disposition & Disposition.default and any(
            fate.action == "copy"
            and fate.track.codec in sound_choice.IN_BROWSERS
            and fate.track.language == track.language
            for fate in earlier[-1:]
        )

    def _of_other(self, track: TrackInfo) -> Fate:
        container = self.container
        fits = container in track.fits and is_found_in(container, track.codec)
        if track.type in ("attachment", "cover"):
            is_font = any(_FONT.search(track.tags.get(name, "")) for name in ("mimetype", "filename"))
            if is_font and (container != "matroska" or self.options.subtitles == "none"):
                return Fate(track, "drop", "left out, since no subtitles that use a font are written")
            if container == "matroska":
                return Fate(track, "attach", "attached")
            fits = track.type == "cover" and container in _FOR_BROWSERS and track.codec in ("mjpeg", "png", "bmp")
        elif track.type not in ("video", "subtitle"):
            # Of all data but GoPro's, MP4 would get a track with no description.
            from_mp4 = self.excerpt.contents.container.startswith("mov")
            is_telemetry = fits and track.codec == "bin_data" and from_mp4 and container in MP4_FORMATS
            if not is_telemetry or self.excerpt.is_out_of_reach:
                return Fate(track, "drop", "left out, since it is data for machines")
        if fits and track.codec in placing.CODECS and self.placing.moves:
            return Fate(track, "convert", "moved with the picture", self.placing)
        if fits:
            return Fate(track, "copy", "copied", self.placing if track.codec == "dvd_subtitle" else None)
        if track.codec == TELETEXT and track.is_decodable and not track.cues:
            return Fate(track, "drop", "left out, but for any pages of subtitles")
        if track.type == "subtitle" and track.is_decodable and (track.cues or av.Codec(track.codec).text_sub):
            for encoding in map(TextEncoding, ("subrip", "mov_text", "webvtt")):
                if is_found_in(container, encoding.codec) and takes(container, encoding.add_to):
                    cause = "the container cannot hold it"
                    cause = "captions go with the old video" if track.cues and track.codec != TELETEXT else cause
                    reason = f"converted to {encoding.codec}, since {cause}"
                    return Fate(track, "convert", reason, encoding)
        return Fate(
            track, "refuse", "the container cannot hold it" if track.is_decodable else "FFmpeg cannot decode it"
        )
