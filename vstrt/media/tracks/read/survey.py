"""Reads a file's tracks, tags and chapters into plain data."""

import itertools
import mmap
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Stream

from vstrt.media import ebml
from vstrt.media.boxes import boxes, children
from vstrt.media.clock import exact
from vstrt.media.containers import is_cover, programmes
from vstrt.media.decode.census import UNLISTED
from vstrt.media.decode.demuxer import Demuxer
from vstrt.media.decode.source import Source
from vstrt.media.tracks import editions
from vstrt.media.tracks.info import TELETEXT, Chapter, Contents, Excerpt, Sound, TrackInfo
from vstrt.media.tracks.read.history import History
from vstrt.media.tracks.read.teletext import with_pages
from vstrt.media.tracks.sound import SoundDecoder
from vstrt.media.tracks.sound_choice import IN_BROWSERS
from vstrt.media.tracks.trial import takes

_SMALL_FILE, _PLACES, _PACKETS_A_PLACE = 2**24, 32, 128
_TYPE, _CODEC, _TYPES_READ = 0x83, 0x86, (b"\x01", b"\x02", b"\x11", b"\x21")
"""FFmpeg makes a stream of each Matroska track that has a codec and one of these types."""
_LINKS = (0x73A4, 0x3CB923, 0x3EB923, 0x4444, 0x6924)
"""The identifiers of a Matroska file, of those before and after it, and of its family, and its menu's numbers."""


def _track(stream: Stream, formats: Sequence[str]) -> TrackInfo:
    codec, sounds = stream.cctx, []
    name = codec.codec.canonical_name if codec else "" if stream.type == "attachment" else stream.name or "unknown"
    if isinstance(codec, av.AudioCodecContext) and codec.channels and codec.sample_rate:
        bits = codec.format.bits if codec.format and codec.codec.lossless else 16
        sounds.append(Sound(name, codec.sample_rate, codec.layout.name, codec.channels, bits))
    fits = (it for it in formats if takes(it, lambda output: output.add_stream_from_template(stream, opaque=True)))
    return TrackInfo(
        index=stream.index, type="cover" if is_cover(stream) else stream.type, codec=name, tags=dict(stream.metadata),
        language=stream.language or "", disposition=stream.disposition, sounds=tuple(sounds), fits=frozenset(fits),
        start=(stream.start_time or 0) * exact(stream.time_base), is_decodable=codec is not None or not name,
    )  # fmt: skip


def _is_made_by_muxer(stream: Stream, container: InputContainer) -> bool:
    """MP4's tracks of chapter titles and of time code are written anew from the chapters and the tag."""
    is_chapters = stream.name == "bin_data" and container.format.name.startswith("mov") and bool(container.chapters())
    return stream.type == "data" and (is_chapters or "timecode" in stream.metadata)


def _with_sounds(track: TrackInfo, history: History) -> TrackInfo:
    heard = history.streams[track.index].sounds
    # FFmpeg describes a stream by whichever of its packets it looked at last.
    forms = {(sound.rate, sound.channels) for sound in heard}
    stated = [sound for sound in track.sounds if (sound.rate, sound.channels) not in forms]
    return replace(track, sounds=(*heard, *stated)) if len(heard) > 1 or stated or not track.sounds else track


def _may_widen(track: TrackInfo) -> bool:
    """AC-3 from a disc or a broadcast often begins in stereo, and a header tells only of its beginning."""
    return track.codec in ("ac3", "eac3") and any(sound.channels < 6 for sound in track.sounds)


def _sampled(source: Source) -> History:
    """Of all of a small file, or else of a few places."""
    with source.open() as container, suppress(av.FFmpegError):
        history, is_small = History(container), source.size < _SMALL_FILE
        for place in range(1 if is_small else _PLACES):
            if place:
                container.seek((container.start_time or 0) + (container.duration or 0) * place // _PLACES)
            for packet in itertools.islice(Demuxer(container), None if is_small else _PACKETS_A_PLACE):
                history.see(packet)
    return history


def _undecodable(source: Source, tracks: Sequence[TrackInfo]) -> set[int]:
    """The sound tracks of which every packet fails. Only a failure makes it read past the file's beginning."""
    waiting, failed = {it.index for it in tracks if it.sounds and it.codec not in IN_BROWSERS}, set[int]()
    if not waiting:
        return failed
    with source.open(late=True) as container:
        decoders = {it.index: SoundDecoder(it) for it in container.streams.audio if it.index in waiting}
        for count, packet in enumerate(Demuxer(container)):
            if (index := packet.stream_index) in waiting:
                (waiting.remove if decoders[index].decode(packet) else failed.add)(index)
            if not waiting or (count > _PACKETS_A_PLACE and not waiting & failed):
                break
    return waiting & failed


def _as_it_went(track: TrackInfo, history: History, picture: Collection[int]) -> TrackInfo:
    own = history.streams[track.index]
    return replace(
        _with_sounds(track, history), start=own.start or track.start, has_gaps=own.has_gaps,
        is_empty=not own.packets, is_foreign=history.is_foreign(track.index, picture),
    )  # fmt: skip


def _followed(tracks: Sequence[TrackInfo], history: History) -> Iterator[TrackInfo]:
    """A stream that takes another's place in a broadcast becomes a part of that track."""
    chains: list[TrackInfo] = []
    for track in sorted(tracks, key=lambda it: (it.start, it.index)):
        if track.is_empty or track.is_foreign or not (track.sounds or track.type == "subtitle"):
            yield track
            continue
        main = next((chain for chain in chains if chain.sounds), None)
        free = [
            chain for chain in chains
            if (bool(chain.sounds and track.sounds) or chain.codec == track.codec)
            and (chain.language == track.language or chain is main) and history.replaces(track.index, chain.streams)
        ]  # fmt: skip
        if (chain := min(free, key=lambda it: (it.language != track.language, it.index), default=None)) is None:
            chains.append(track)
        else:
            sounds = tuple(dict.fromkeys([*chain.sounds, *track.sounds]))
            chains[chains.index(chain)] = replace(
                chain, later=(*chain.later, track.index), sounds=sounds, has_gaps=True
            )
    yield from chains


def _with_teletext(track: TrackInfo, source: Source, history: History) -> list[TrackInfo]:
    if track.index not in history.teletext or track.is_foreign:
        return [track]
    with source.path.open("rb") as file:
        return with_pages(track, [history.teletext[index] for index in track.streams], file.read(_SMALL_FILE))


def _with_languages(contents: Contents, languages: Sequence[bytes]) -> Contents:
    """Those of the streams in turn, where the container has a fuller tag than FFmpeg reads."""
    full = {index: tag.strip(b"\0").decode("ascii") for index, tag in enumerate(languages) if b"-" in tag}

    def named(track: TrackInfo) -> TrackInfo:
        return replace(track, language=full.get(track.index, track.language))

    return replace(contents, video=contents.video and named(contents.video), tracks=tuple(map(named, contents.tracks)))


def _from_matroska(contents: Contents, path: Path, end: Fraction) -> Contents:
    with path.open("rb") as file:
        places = ebml.sections(file)
        info, tracks, stored = (
            ebml.read(file, places.get(it, range(0))) for it in (ebml.INFO, ebml.TRACKS, ebml.CHAPTERS)
        )
    entries = [dict(ebml.children(entry)) for entry in ebml.every(tracks, ebml.TRACK)]
    languages = [it.get(ebml.LANGUAGE, b"") for it in entries if _CODEC in it and it.get(_TYPE) in _TYPES_READ]
    chapters = tuple(editions.flattened(stored, end)) if editions.is_nested(stored) else contents.chapters
    links = tuple(element for element in ebml.children(info) if element[0] in _LINKS)
    stored = editions.excerpted(stored, Excerpt())  # Damage shows here, and not in the plan.
    return replace(_with_languages(contents, languages), chapters=chapters, editions=stored, links=links)


def _from_mp4(contents: Contents, path: Path) -> Contents:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        header = memoryview(data[next((place for name, place in children(data) if name == b"moov"), slice(0))])
    tags = [b"".join(tag[4:] for tag in boxes(track, "mdia/elng")) for track in boxes(header, "trak")]
    return _with_languages(contents, tags)


def contents_of(
    source: Source, container: InputContainer, picture: Sequence[int], formats: Sequence[str], history: History | None
) -> Contents:
    """What a file holds. `picture` has the main video's streams, and `formats` the containers to try the rest in."""
    others = [stream for stream in container.streams if stream.index not in picture]
    tracks = [_track(stream, formats) for stream in others if not _is_made_by_muxer(stream, container)]
    if source.is_pipe and container.format.name in UNLISTED:  # Sound may be announced, and not have begun.
        tracks = [replace(it, is_empty=it.type == "audio" and it.is_decodable and not it.sounds) for it in tracks]
        tracks = [replace(it, needs_a_file=it.codec == TELETEXT) for it in tracks]
        listings = programmes(container)
        own = {index for listed in listings if not listed.isdisjoint(picture) for index in listed}
        tracks = [replace(it, is_foreign=bool(own) and it.index in set().union(*listings) - own) for it in tracks]
    elif history:
        went = [_as_it_went(track, history, picture) for track in tracks]
        followed = sorted(_followed(went, history), key=lambda track: track.index)
        tracks = [each for track in followed for each in _with_teletext(track, source, history)]
    elif formats and not source.is_pipe and any(map(_may_widen, tracks)):
        history = _sampled(source)
        tracks = [_with_sounds(track, history) if _may_widen(track) else track for track in tracks]
    if formats and not source.is_pipe:
        broken = _undecodable(source, [track for track in tracks if not track.is_foreign and not track.later])
        tracks = [replace(track, is_decodable=False) if track.index in broken else track for track in tracks]
    chapters = (
        Chapter(it["id"], it["start"] * tick, it["end"] * tick, it.get("metadata", {}))
        for it in container.chapters()
        for tick in [Fraction(it["time_base"].numerator, it["time_base"].denominator)]
    )
    video = replace(_track(container.streams[picture[0]], ()), later=tuple(picture[1:])) if picture else None
    holders = container.metadata, video.tags if video else {}, *(stream.metadata for stream in container.streams.data)
    contents = Contents(
        name=source.name, container=container.format.name, video=video, tracks=tuple(tracks),
        tags=dict(container.metadata), chapters=tuple(chapters),
        timecode=next((code for tags in holders for name, code in tags.items() if name.lower() == "timecode"), ""),
    )  # fmt: skip
    # What FFmpeg does not read. Where that is damaged, FFmpeg's view stands.
    with suppress(ValueError, LookupError, OverflowError, RecursionError, OSError):
        if formats and not source.is_pipe and contents.container.startswith("matroska"):
            return _from_matroska(contents, source.path, Fraction(container.duration or 0, av.time_base))
        if formats and not source.is_pipe and contents.container.startswith("mov"):
            return _from_mp4(contents, source.path)
    return contents
