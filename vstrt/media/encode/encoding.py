"""Chooses the encoder, its pixel format and its options, and feeds it."""

import logging
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
from av import VideoCodecContext, VideoFrame
from av.codec.context import Flags as CodecFlags
from av.format import Flags

from vstrt.errors import UsageError, VstrtError
from vstrt.frames.colour import Colour
from vstrt.frames.guess import MATRIX_CODES, guess_matrix
from vstrt.media.clock import storable, ticks
from vstrt.media.complaints import native_complaints
from vstrt.media.decode.clip import Clip
from vstrt.media.decode.source import has_flag
from vstrt.media.encode import nvenc
from vstrt.media.encode.nvenc import Mode
from vstrt.media.encode.target import Target
from vstrt.media.hdr import Hdr
from vstrt.media.pixels import UNTAGGED, Layout, Tags, bits_of, closest_format, family_of, has_alpha
from vstrt.options.settings import Settings
from vstrt.timeline.steps import Moment

log = logging.getLogger("vstrt")

type Writer = AbstractContextManager[Callable[[av.Packet[Any]], None]]

_ALIASES = {
    "x264": "libx264", "h264": "libx264", "x265": "libx265", "h265": "libx265", "hevc": "libx265",
    "svt-av1": "libsvtav1", "svtav1": "libsvtav1", "av1": "libsvtav1", "vp9": "libvpx-vp9", "prores": "prores_ks",
}  # fmt: skip
_QUALITY = {"libx264": 18, "libx265": 20, "libsvtav1": 26, "libvpx-vp9": 24}
_FINE_QUANTISER = {"qmin": "2", "qmax": "3"}
_DEFAULTS = {
    "libsvtav1": {"preset": "8"},
    "libvpx-vp9": {"row-mt": "1", "cpu-used": "3"},
    "nvenc": {"preset": "p5"},
    "ffv1": {"level": "3", "g": "1"},
    "libwebp": {"quality": "92"},
    "libwebp_anim": {"quality": "92"},
    **dict.fromkeys(["mjpeg", "mpeg4", "mpeg1video", "mpeg2video", "msmpeg4"], _FINE_QUANTISER),
}
_PARAMETERS = {"libx264": "x264-params", "libx265": "x265-params", "libsvtav1": "svtav1-params"}
_FOR_ALPHA = {"matroska": "ffv1", "mov": "prores_ks", "webm": "libvpx-vp9"}
ONE_MATRIX = ("mjpeg", "libwebp", "libwebp_anim")
"""These formats have one matrix and one range."""
_Y4M_FORMATS = [
    kind + depth for kind in ("yuv420p", "yuv422p", "yuv444p", "gray") for depth in ("", "10le", "12le", "16le")
]
_HDR_TRANSFERS = (16, 18)
_COARSE_CHROMA = ("411", "410")
_WIDEST_PLAYABLE_H264 = 4096
_NOTICEABLE_DELAY = Fraction(1, 25)


def _kind(codec: str) -> str:
    return "nvenc" if codec.endswith("_nvenc") else codec


def choose_mode(
    target: Target, settings: Settings, clip: Clip, layout: Layout, rate: Fraction, *, transparent: bool
) -> Mode:
    """The encoder, pixel format and options for frames in this layout."""
    form = layout.form
    deep = form.bits > 8 or clip.intake.tags.transfer in _HDR_TRANSFERS
    if any(kind in clip.first.format.name for kind in _COARSE_CHROMA):  # DV: no more chroma than 4:2:0 has.
        usual = Layout.nearest("yuv420p", form.width, form.height)
    else:
        usual = layout
    codec = _choose_codec(target, settings.codec, deep=deep, transparent=transparent)
    if _kind(codec) == "nvenc":
        codecs = [codec] if settings.codec != "nvenc" else _nvenc_codecs(target, deep=deep)
        controls = nvenc.first_release_controls if clip.as_first_released else nvenc.rate_controls
        mode = _choose_nvenc(target, codecs, controls, settings, usual, rate)
    else:
        pix_fmt = _choose_pixel_format(target, codec, settings.pix_fmt, usual if codec in _QUALITY else layout)
        mode = Mode(codec, pix_fmt, _choose_options(target, codec, settings, clip.hdr))
    if settings.pix_fmt is None and bits_of(mode.pix_fmt) < min(form.bits, 10):
        log.warning("%s holds %d bits, so the source's %d are reduced", mode.codec, bits_of(mode.pix_fmt), form.bits)
    if clip.hdr and mode.codec not in _PARAMETERS and not target.is_matroska and not target.is_y4m:
        log.warning(
            "%s in %s loses the HDR mastering data and light levels; write a .mkv file", mode.codec, target.name
        )
    if mode.codec in _QUALITY or _kind(mode.codec) == "nvenc":
        _mind_players(mode, settings, form.width, form.height)
    return mode


def _nvenc_codecs(target: Target, *, deep: bool) -> list[str]:
    order = (nvenc.HEVC, nvenc.AV1, nvenc.H264) if deep else nvenc.CODECS
    return [codec for codec in order if _holds(target, codec)]


def _choose_nvenc(
    target: Target, codecs: list[str], controls: nvenc.Controls, settings: Settings, layout: Layout, rate: Fraction
) -> Mode:
    form, asked = layout.form, settings.pix_fmt
    if asked is None:
        formats = nvenc.pixel_formats(form)
    else:
        formats = [_choose_pixel_format(target, codecs[0], nvenc.FORMATS.get(asked, asked), layout)]
    given, pixels_a_second = settings.encoder_options, form.width * form.height * rate
    codecs = [codec for codec in codecs if not _unknown_options(codec, given)] or codecs

    def options(codec: str) -> list[dict[str, str]]:
        usual = _choose_options(target, codec, replace(settings, crf=None), Hdr())
        return [control | usual for control in controls(codec, settings.crf, given, pixels_a_second)]

    refusal = nvenc.refusal_at(form.width, form.height, rate)
    return nvenc.choose(list(nvenc.modes(codecs, formats, options)), refusal, f"{form.width}x{form.height}")


def _mind_players(mode: Mode, settings: Settings, width: int, height: int) -> None:
    """Televisions, phones and browsers take 4:2:0 alone, and H.264 only at 8 bits and up to 4096 pixels."""
    is_h264, form = mode.codec in ("libx264", nvenc.H264), av.VideoFormat(mode.pix_fmt)
    unusual = (form.chroma_width(2), form.chroma_height(2)) != (1, 1) or bits_of(mode.pix_fmt) > (8 if is_h264 else 10)
    if unusual and settings.pix_fmt is None:
        plain = "yuv420p10le" if bits_of(mode.pix_fmt) > 8 and not is_h264 else "yuv420p"
        cure = f"--pix-fmt {plain}" if _divides(plain, width, height) else f"an even --size, not {width}x{height},"
        log.warning(
            "the output is %s in %s, which some devices cannot play; %s avoids that", mode.codec, mode.pix_fmt, cure
        )
    if is_h264 and settings.codec is None and max(width, height) > _WIDEST_PLAYABLE_H264:
        log.warning("most devices cannot play H.264 of %dx%d; --codec x265 avoids that", width, height)


def _holds(target: Target, codec: str) -> bool:
    try:
        with target.trial() as container:
            container.add_stream(codec)
    except ValueError:
        return False
    return True


def _choose_codec(target: Target, name: str | None, *, deep: bool, transparent: bool) -> str:
    if target.only_codec:
        if name and _ALIASES.get(name, name) != target.only_codec:
            raise UsageError(f"{target.name} sets the codec by its name; leave --codec out, or write a .mkv file")
        return target.only_codec
    with target.trial() as container:
        usual, held = container.default_video_codec, container.supported_codecs
    if usual in ("none", "png"):  # Files of sound take a picture as their cover.
        raise UsageError(f"{target.name} cannot hold video; write a .mkv or .mp4 file")
    if name == "nvenc":
        name = next(iter(_nvenc_codecs(target, deep=deep)), nvenc.H264)
    elif name is None and transparent and target.format in _FOR_ALPHA:
        name = _FOR_ALPHA[target.format]
    elif name is None and (usual == "h264" or target.format in ("mpegts", "flv", "nut")):
        name = "hevc" if deep and ("hevc" in held or target.format == "mpegts") else "h264"
    elif name is None:
        name = "av1" if target.format == "webm" else usual
    try:
        codec = av.Codec(_ALIASES.get(name.lower(), name.lower()), "w")
    except ValueError:
        codec = None
    if codec is None or codec.type != "video":
        raise UsageError(f"there is no video encoder {name}; use x264, x265, svt-av1, ffv1, nvenc, or FFmpeg's name")
    if not _holds(target, codec.name):
        cure = "" if target.format == "matroska" else ", or write a .mkv file"
        raise UsageError(f"{target.name} cannot hold {name}; choose another codec{cure}")
    return codec.name


def _choose_pixel_format(target: Target, codec: str, asked: str | None, layout: Layout) -> str:
    """The format that loses least, among those that players take."""
    offered = [form.name for form in av.Codec(codec, "w").video_formats or () if form.components]
    offered = _Y4M_FORMATS if target.is_y4m else offered or [layout.name]
    if asked is not None:
        if asked not in offered:
            raise UsageError(f"{codec} cannot write --pix-fmt {asked}; it takes {', '.join(offered)}")
        return asked
    if codec == "gif":
        return "pal8"
    form, wanted = layout.form, layout.name
    offered = [name for name in offered if not av.VideoFormat(name).has_palette and bits_of(name) >= 8] or offered
    if codec != "mjpeg":
        offered = [name for name in offered if "yuvj" not in name]
    if codec in _QUALITY or target.is_y4m:
        alpha = layout.alpha and codec == "libvpx-vp9" and target.format in ("matroska", "webm")
        offered = [name for name in offered if family_of(name) == "yuv" and has_alpha(name) == alpha]
        if form.family != "yuv" or alpha:
            wanted = "yuva420p" if alpha else "yuv420p10le" if form.bits > 8 else "yuv420p"
    name = closest_format(wanted, offered)
    if codec in ("libx264", "libx265") and not _divides(name, form.width, form.height):
        name = closest_format(wanted, [each for each in offered if _divides(each, form.width, form.height)] or [name])
    return name


def _divides(name: str, width: int, height: int) -> bool:
    form = av.VideoFormat(name)
    return not (width % (16 // form.chroma_width(16)) or height % (16 // form.chroma_height(16)))


def choose_tags(codec: str, pix_fmt: str, source: Layout, output: Layout, tags: Tags) -> Tags:
    """Video is tagged in full, with what a player would have assumed of the source: its size is about to change."""
    family = family_of(pix_fmt)
    if family == "rgb":
        return replace(tags, colour=replace(tags.colour, full_range=True), matrix=0)
    if family == "gray":
        return replace(tags, colour=replace(tags.colour, full_range=tags.colour.full_range or codec != "ffv1"))
    if codec in ONE_MATRIX:
        return replace(tags, colour=Colour("601", codec == "mjpeg", 1), matrix=5)
    colour, matrix = tags.colour, tags.matrix
    if source.form.family != "yuv":
        wide = tags.primaries == MATRIX_CODES["2020"]
        colour = Colour("2020" if wide else guess_matrix(output.form.width, output.form.height))
        matrix = MATRIX_CODES[colour.matrix]
    primaries, transfer = tags.primaries, tags.transfer
    if primaries == UNTAGGED:
        by_height = {480: 6, 486: 6, 576: 5} if source.form.family == "yuv" and colour.matrix == "601" else {}
        primaries = 9 if colour.matrix == "2020" else by_height.get(source.form.height, 1)
    if transfer == UNTAGGED:
        transfer = 13 if source.form.family == "rgb" else 6 if primaries in (5, 6) else 1
    return Tags(colour, matrix, primaries, transfer)


def _unknown_options(codec: str, given: Mapping[str, str]) -> list[str]:
    known = av.Codec(codec, "w").create().supported_options
    return sorted(given.keys() - {option.name for option in (*known.private, *known.generic)})


def _choose_options(target: Target, codec: str, settings: Settings, hdr: Hdr) -> dict[str, str]:
    private = {option.name for option in av.Codec(codec, "w").create().supported_options.private}
    given = dict(settings.encoder_options)
    if unknown := _unknown_options(codec, given):
        hint = f"; its own parameters go in {_PARAMETERS[codec]}=NAME=VALUE:NAME=VALUE" if codec in _PARAMETERS else ""
        raise UsageError(f"{codec} has no option {unknown[0]}{hint}")
    options = dict(_DEFAULTS.get(_kind(codec), {}))
    if codec in _QUALITY and not given.keys() & {"b", "qp"}:
        options |= {"crf": str(_QUALITY[codec]), "b": "0"}
    for flag, name, value in ("--crf", "crf", settings.crf), ("--preset", "preset", settings.preset):
        if value is not None:
            if name not in private:
                raise UsageError(f"{'y4m' if target.is_y4m else codec} has no {flag}; leave it out")
            options[name] = value if isinstance(value, str) else f"{value:g}"
    options |= given
    if codec in _PARAMETERS:
        entries = hdr.parameters(codec)
        if codec == "libx265":  # Its note of the machine and options would make segments' headers differ.
            entries += ["log-level=error", "info=0"]
        if text := ":".join(filter(None, [*entries, given.get(_PARAMETERS[codec])])):
            options[_PARAMETERS[codec]] = text
    return options


@dataclass(frozen=True, kw_only=True)
class Encoding:
    codec: str
    options: dict[str, str]
    pix_fmt: str
    width: int
    height: int
    sample_aspect: Fraction
    tags: Tags
    hdr: Hdr
    rate: Fraction
    """Nominal."""
    time_base: Fraction
    least_step: int = 1
    """The ticks by which two frames must differ for the container to tell them apart."""
    zero: Fraction
    """The source's time at the output's timestamp 0."""
    slow: Fraction = Fraction(1)
    """Seconds of the output for one of the source."""

    def timestamp(self, time: Fraction) -> int:
        """Of a time on the source's clock."""
        return ticks((time - self.zero) * self.slow, self.time_base)

    def source_time(self, timestamp: int) -> Fraction:
        return self.zero + timestamp * self.time_base / self.slow

    def open(
        self, target: Target, encoder: VideoCodecContext | None = None, *, again: bool = False
    ) -> VideoCodecContext:
        """Open a stream's encoder, or else one that stands alone. `again` is for those opened while frames flow."""
        os.environ.setdefault("SVT_LOG", "1")  # Errors only.
        if encoder is None:
            encoder = av.Codec(self.codec, "w").create("video")
            if not target.only_codec and has_flag(av.ContainerFormat(target.format, "w"), Flags.global_header):
                encoder.flags |= CodecFlags.global_header
        encoder.width, encoder.height, encoder.pix_fmt = self.width, self.height, self.pix_fmt
        encoder.sample_aspect_ratio, encoder.framerate = self.sample_aspect, storable(self.rate)
        encoder.time_base, encoder.thread_type, encoder.thread_count = self.time_base, "AUTO", 0
        encoder.colorspace, encoder.color_range = self.tags.matrix, self.tags.range
        encoder.color_primaries, encoder.color_trc = self.tags.primaries, self.tags.transfer
        if family_of(self.pix_fmt) == "yuv":
            encoder.chroma_sample_location = self.tags.colour.chroma_location + 1
        encoder.field_order = 1  # Progressive.
        if encoder.codec.canonical_name == "hevc" and target.is_mp4:
            encoder.codec_tag = "hvc1"  # The only one that Apple's players take.
        encoder.options = dict(self.options)
        with ExitStack() as stack:
            lines = [] if again else stack.enter_context(native_complaints())
            if sys.platform == "linux" and self.codec == "libsvtav1":
                # As root it makes this thread real-time, which the worker would inherit, and starve the machine.
                stack.callback(os.sched_setscheduler, 0, os.sched_getscheduler(0), os.sched_getparam(0))
            try:
                encoder.open()
            except (av.FFmpegError, ValueError) as error:
                reason = " ".join(line[2].strip() for line in lines[:2]) or getattr(error, "strerror", str(error))
                cure = "it needs an NVIDIA GPU with NVENC" if _kind(self.codec) == "nvenc" else "check its options"
                size = f"{self.width}x{self.height} {self.pix_fmt}"
                raise VstrtError(f"the encoder {self.codec} did not open for {size} ({reason}); {cure}") from error
        for _, _, line in lines:
            if "option" in line or "value" in line:  # x264, x265 and SVT-AV1 would go on without it.
                raise UsageError(f"the encoder {self.codec} did not take a parameter: {line.strip()}")
        return encoder

    def own_writer(self, target: Target) -> Writer | None:
        """What makes a file of the packets, where that is not FFmpeg."""
        return None

    def packets(
        self, encoder: VideoCodecContext, frames: Iterable[tuple[Moment, VideoFrame]]
    ) -> Generator[av.Packet[Any]]:
        """Encode the frames and drain the encoder."""
        durations: dict[int | None, int] = {}
        last, count, is_late = -self.least_step, 0, False

        def encode(frame: VideoFrame | None) -> Iterator[av.Packet[Any]]:
            try:
                for packet in encoder.encode_lazy(frame):
                    packet.duration = durations.pop(packet.pts, packet.duration)
                    if count <= 2 and self.codec == "libx265":  # It works out decoding times only from the third on.
                        packet.dts = packet.pts
                    yield packet
            except av.FFmpegError as error:
                where = float(last * self.time_base)
                raise VstrtError(f"encoding with {self.codec} failed at {where:.2f} s: {error.strerror}") from error

        for moment, frame in frames:
            own, count = self.timestamp(moment.time), count + 1
            last = max(last + self.least_step, own)
            if not is_late and (last - own) * self.time_base > _NOTICEABLE_DELAY:
                is_late = True
                log.warning(
                    "frames at %.2f s come faster than the output can time them, and run late; write a .mp4 file",
                    own * self.time_base,
                )
            durations[last] = max(self.least_step, self.timestamp(moment.time + moment.duration) - last)
            frame.time_base, frame.pts, frame.duration = self.time_base, last, durations[last]
            yield from encode(frame)
        yield from encode(None)
