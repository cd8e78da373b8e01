"""Subtitles that lie in files beside a video, such as `film.en.srt`. They follow it into the folder of outputs."""

import io
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av

from vstrt.cache import atomic_path
from vstrt.conversion.batch.names import ENDINGS, IMAGE_ENDINGS
from vstrt.conversion.plan import ConversionPlan
from vstrt.errors import VstrtError
from vstrt.log import log
from vstrt.media.clock import exact, ticks
from vstrt.media.encode.sinks import writing

_MUXERS = {".srt": "srt", ".ass": "ass", ".ssa": "ass", ".vtt": "webvtt", ".sup": "sup"}
_ENDINGS = {*_MUXERS, ".idx", ".sub", ".smi", ".sami", ".ttml", ".scc"}
_COUNTS_FRAMES = re.compile(rb"(\xef\xbb\xbf)?(?=\{\d+\}\{\d*\})(?!\{[01]\}\{[01]\}[\d.,]+\s)")
"""The start of MicroDVD's text, if that does not state its rate."""


def sidecars_in(folder: Path) -> dict[str, list[Path]]:
    """By the name of the video. Each belongs to the videos with the longest name that begins its own."""
    files: list[Path] = []
    with suppress(OSError):
        files = sorted(folder.iterdir())
    videos, found = defaultdict[str, list[str]](list), defaultdict[str, list[Path]](list)
    for path in files:
        if path.suffix.lower() in ENDINGS - IMAGE_ENDINGS:
            videos[path.stem.lower()].append(path.name)
            videos[path.name.lower()].append(path.name)
    for path in files:
        if path.suffix.lower() in _ENDINGS and path.is_file():
            name = path.stem.lower()
            while name not in videos and "." in name:
                name = name.rpartition(".")[0]
            for video in videos.get(name, ()):
                found[video].append(path)
    return found


def following(sidecars: Iterable[Path], source: Path, plan: ConversionPlan) -> dict[Path, Path | bytes]:
    """Each one's place beside the output, with the file to copy there or else the new content."""
    target, clip, made = Path(plan.target.name), plan.clip, dict[Path, Path | bytes]()
    for path in sidecars:
        old, new = (source.stem, target.stem)
        if path.name.lower().startswith(f"{source.name.lower()}."):
            old, new = source.name, target.name
        is_in_step = not clip.is_trimmed and plan.encoding.slow == 1
        content = _with_its_rate(path, 1 / clip.source.period) if is_in_step else _retimed(path, plan)
        made[target.with_name(new + path.name[len(old) :])] = content
    return made


def _with_its_rate(path: Path, rate: Fraction) -> Path | bytes:
    """Subtitles that count frames would otherwise go by the output's rate."""
    with path.open("rb") as file:
        if path.suffix.lower() != ".sub" or not (start := _COUNTS_FRAMES.match(file.read(64))):
            return path
    return start[0] + b"{1}{1}%.3f\r\n" % rate + path.read_bytes()[start.end() :]


def _retimed(path: Path, plan: ConversionPlan) -> bytes:
    clip, slow, made = plan.clip, plan.encoding.slow, io.BytesIO()
    cure = "add --subtitles none to leave it behind"
    if (muxer := _MUXERS.get(path.suffix.lower())) is None:
        raise VstrtError(f"the times of {path} cannot be changed for --start or --slow; {cure}")
    try:
        with av.open(path.absolute(), "r", muxer) as old, av.open(made, "w", muxer) as new:
            track = new.add_stream_from_template(old.streams[0])
            new.start_encoding()
            for packet in old.demux():
                tick = exact(packet.time_base)
                start = clip.source.zero + (packet.pts or 0) * tick
                end = start + (packet.duration or 0) * tick
                if packet.size and (start >= clip.zero or end > clip.zero) and (clip.end is None or start < clip.end):
                    packet.pts = packet.dts = ticks(max(start - clip.zero, Fraction(0)) * slow, tick)
                    packet.duration, packet.stream = ticks((end - clip.zero) * slow, tick) - packet.pts, track
                    new.mux_one(packet)
    except (av.FFmpegError, ValueError) as error:
        raise VstrtError(f"{path} cannot be read as subtitles; {cure}") from error
    return made.getvalue()


def write(sidecars: dict[Path, Path | bytes], inputs: Iterable[Path], *, overwrite: bool) -> None:
    kept = {path.resolve() for path in inputs}
    for place, content in sidecars.items():
        if place.resolve() in kept or (place.exists() and not overwrite):
            log.info("%s is there already, and is left alone", place)
            continue
        with writing(str(place)), atomic_path(place) as scratch:
            if isinstance(content, Path):
                shutil.copyfile(content, scratch)
            else:
                scratch.write_bytes(content)
