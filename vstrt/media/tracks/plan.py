"""All that an output gets beside its video, or the reason to refuse the job. It opens no file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

from av.stream import Disposition

from vstrt.errors import UsageError
from vstrt.media.ebml import Element
from vstrt.media.encode.target import Target
from vstrt.media.info import ClipInfo
from vstrt.media.tracks import editions, labels, placing
from vstrt.media.tracks.fates import Choice, Fate
from vstrt.media.tracks.info import NO_TAGS, Chapter, Cue, Excerpt, Tags, TrackInfo
from vstrt.media.tracks.placing import Placing
from vstrt.options.settings import Settings
from vstrt.reasons import Reasons

_ADVISED = {"matroska": ".mkv", "mov": ".mov", "mpegts": ".ts"}


@dataclass(frozen=True)
class TrackPlan:
    excerpt: Excerpt
    fates: tuple[Fate, ...] = ()
    tags: Tags = NO_TAGS
    video_tags: Tags = NO_TAGS
    chapters: tuple[Chapter, ...] = ()
    editions: bytes = b""
    """Matroska's own chapters, which take the place of those."""
    links: tuple[Element, ...] = ()
    has_free_tags: bool = False
    freeform_tags: Tags = NO_TAGS
    """Those that an MP4's muxer leaves out beside cover art."""

    @property
    def muxed(self) -> list[Fate]:
        """Those that become tracks, in the order in which they follow the video."""
        return [fate for fate in self.fates if fate.action in ("copy", "convert")]

    @property
    def attached(self) -> list[Fate]:
        return [fate for fate in self.fates if fate.action == "attach"]


def containers_to_try(target: Target) -> tuple[str, ...]:
    """The target's, and those that a refusal may advise. None for an output that is chosen for the picture alone."""
    return () if target.is_picture_alone else tuple(dict.fromkeys([target.format, *_ADVISED]))


def _cures(choice: Choice, fates: list[Fate]) -> Iterator[str]:
    """Each is enough by itself."""
    if other := next((it for it in _ADVISED if replace(choice, container=it, is_stream=False).works()), None):
        yield f"write a {_ADVISED[other]} file"
    if choice.options.audio != "auto" and replace(choice, options=replace(choice.options, audio="auto")).works():
        yield f"leave --audio {choice.options.audio} out"
    flags, refused = [], {fate.track.type for fate in fates if fate.action == "refuse"}
    for kind, flag in ("audio", "--audio none"), ("subtitle", "--subtitles none"):
        if kind in refused and all(fate.action in ("drop", "refuse") for fate in fates if fate.track.type == kind):
            flags.append(flag)
            refused.remove(kind)
    if words := ["tracks"] * bool(refused) + ["chapters"] * bool(choice.unfit_chapters()):
        flags.append(f"--discard {','.join(dict.fromkeys([*choice.discard, *words]))}")
    yield f"add {' '.join(flags)} to do without"


def _heard(fates: list[Fate]) -> list[Fate]:
    return [fate for fate in fates if fate.track.sounds and fate.action != "drop"]


def _check(choice: Choice, fates: list[Fate], target: Target, why: Reasons) -> None:
    in_any_language = replace(choice, options=replace(choice.options, languages=None))
    if choice.options.languages and not _heard(fates) and (unfiltered := _heard(in_any_language.fates())):
        name, spoken = choice.excerpt.contents.name, dict.fromkeys(fate.track.language for fate in unfiltered)
        raise UsageError(
            f"--languages leaves no sound of {name}, which has {', '.join(spoken)}; add one, or --audio none"
        )
    lost = [f"{fate.track}: {fate.reason}" for fate in fates if fate.action == "refuse"]
    if (chapters := choice.unfit_chapters()) and "chapters" in choice.discard:
        why.say("tracks", f"{target.name} lacks the {chapters}, as --discard chapters allows")
    elif chapters:
        lost.append(f"the {chapters}: the container cannot hold them")
    if lost:
        raise UsageError(f"{target.name} would lack {'; and '.join(lost)}; {', or '.join(_cures(choice, fates))}")


def _placing(clip: ClipInfo) -> Placing:
    size, crop, vf = clip.source.size, clip.filters.crop, clip.filters.vf
    if clip.source.turns:
        return Placing(size, (*size, 0, 0))
    cropped = Placing(size, crop if isinstance(crop, tuple) else (*size, 0, 0))
    has_pictures = any(track.codec in placing.CODECS for track in clip.excerpt.contents.tracks)
    return cropped.through(vf, clip.source.sample_aspect) if vf and has_pictures else cropped


def _with_captions(clip: ClipInfo) -> Excerpt:
    """Each channel of the video's closed captions counts as one more track."""
    excerpt, captions, contents = clip.excerpt, clip.source.captions, clip.excerpt.contents
    streams = [index for track in (contents.video, *contents.tracks) if track for index in track.streams]
    added = [
        TrackInfo(
            index=index, type="subtitle", codec="eia_608", tags={"title": name},
            disposition=Disposition.hearing_impaired,
            cues=tuple(Cue(start + excerpt.ahead, end + excerpt.ahead, text) for start, end, text in cues),
        )
        for index, (name, cues) in enumerate(captions.channels.items(), max(streams, default=0) + 1)
    ]  # fmt: skip
    unread = partial(TrackInfo, index=max(streams, default=0) + 1, type="subtitle", is_decodable=False)
    if captions.are_unreadable:
        added = [unread(codec="cea_708")]
    elif clip.source.is_pipe and clip.source.side_data.has_captions:
        added = [unread(codec="eia_608", needs_a_file=True)]
    return replace(excerpt, contents=replace(contents, tracks=(*contents.tracks, *added)))


def plan_tracks(clip: ClipInfo, settings: Settings, target: Target, rate: Fraction, why: Reasons) -> TrackPlan:
    """`rate` is the output's."""
    excerpt = _with_captions(clip)
    contents = excerpt.contents
    if not containers_to_try(target):
        if contents.name not in ("", clip.source.name):
            raise UsageError(f"{target.name} holds only video, so --tracks-from has no use; write a .mkv file")
        reason = "left out, since the output is for the picture alone"
        return TrackPlan(excerpt, _told([Fate(track, "drop", reason) for track in contents.tracks], why))
    if clip.likely_end is not None and not clip.source.is_pipe and (mismatch := excerpt.mismatch(clip.likely_end)):
        why.warn("tracks", mismatch)
    choice = Choice(excerpt, settings.tracks, settings.discard, target.format, target.is_stream, _placing(clip))
    _check(choice, fates := choice.fates(), target, why)
    fates = [fate._replace(tags=labels.of_track(fate.track, contents, target, why)) for fate in fates]
    plan = TrackPlan(
        excerpt, _told(fates, why), labels.fresh(contents.tags, why), labels.of_video(excerpt, target, rate, why)
    )
    if (names := labels.free_tags(plan.tags)) and target.is_mp4:
        if any(fate.track.type == "cover" for fate in plan.muxed):
            plan = replace(plan, freeform_tags={name: plan.tags[name] for name in names})
            if target.is_stream:
                why.warn("tracks", f"beside cover art, the pipe {target.name} cannot hold the tags {', '.join(names)}")
        else:
            plan = replace(plan, has_free_tags=True)
    stored = editions.excerpted(contents.editions, excerpt) if choice.keeps_editions else b""
    plan = replace(plan, chapters=tuple(labels.chapters(excerpt, why)), editions=stored)
    # Another file's chapters may play a stretch of this one, which they know by its identifier.
    is_whole = not excerpt.is_trimmed and excerpt.end is None and excerpt.slow == 1
    return replace(plan, links=contents.links if is_whole and choice.keeps_editions else ())


def _told(fates: list[Fate], why: Reasons) -> tuple[Fate, ...]:
    for fate in fates:
        is_second_picture = (fate.track.type, fate.action) == ("video", "copy")
        (why.warn if is_second_picture else why.say)("tracks", f"{fate.track} is {fate.reason}")
    return tuple(fates)
