"""Chooses the encoder, its pixel format, its options and its colour tags."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

import av

from vstrt.errors import UsageError
from vstrt.frames.colour import Colour
from vstrt.frames.guess import MATRIX_CODES, guess_matrix
from vstrt.media.encode import nvenc
from vstrt.media.encode.nvenc import Mode
from vstrt.media.encode.target import Target
from vstrt.media.hdr import Hdr
from vstrt.media.info import ClipInfo
from vstrt.media.pixels import UNTAGGED, Layout, Tags, bits_of, closest_format, family_of, has_alpha
from vstrt.options.settings import Settings
from vstrt.reasons import Reasons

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


def _kind(codec: str) -> str:
    return "nvenc" if codec.endswith("_nvenc") else codec


def choose_mode(
    target: Target, settings: Settings, clip: ClipInfo, layout: Layout, rate: Fraction, refusal: nvenc.Refusal,
    why: Reasons,
) -> Mode:  # fmt: skip
    """The encoder, pixel format and options for frames in this layout."""
    form = layout.form
    deep = form.bits > 8 or clip.tags.transfer in _HDR_TRANSFERS
    if any(kind in clip.pix_fmt for kind in _COARSE_CHROMA):  # DV: no more chroma than 4:2:0 has.
        usual = Layout.nearest("yuv420p", form.width, form.height)
    else:
        usual = layout
    codec = _choose_codec(target, settings.codec, deep=deep, transparent=clip.is_transparent)
    if settings.codec or target.only_codec:
        why.say("encoder", f"as {'--codec' if settings.codec else 'the name'} asks")
    else:
        need = " with alpha" if clip.is_transparent else " above 8 bits" * deep
        why.say("encoder", f"the usual one for {target.format}{need}")
    if _kind(codec) == "nvenc":
        codecs = [codec] if settings.codec != "nvenc" else _nvenc_codecs(target, deep=deep)
        candidates = _nvenc_modes(target, codecs, settings, usual, rate)
        mode = nvenc.choose(candidates, refusal, f"{form.width}x{form.height}", why)
    else:
        pix_fmt = _choose_pixel_format(target, codec, settings.pix_fmt, usual if codec in _QUALITY else layout)
        mode = Mode(codec, pix_fmt, _choose_options(target, codec, settings, clip.hdr))
    if settings.pix_fmt is None and (bits := bits_of(mode.pix_fmt)) < min(form.bits, 10):
        why.warn("encoder", f"{mode.codec} holds {bits} bits, so the source's {form.bits} are reduced")
    if clip.hdr and mode.codec not in _PARAMETERS and not target.is_matroska and not target.is_y4m:
        lost = "the HDR mastering data and light levels"
        why.warn("encoder", f"{mode.codec} in {target.name} loses {lost}; write a .mkv file")
    if mode.codec in _QUALITY or _kind(mode.codec) == "nvenc":
        _mind_players(mode, settings, form.width, form.height, why)
    return mode


def _nvenc_codecs(target: Target, *, deep: bool) -> list[str]:
    order = (nvenc.HEVC, nvenc.AV1, nvenc.H264) if deep else nvenc.CODECS
    return [codec for codec in order if _holds(target, codec)]


def _nvenc_modes(target: Target, codecs: list[str], settings: Settings, layout: Layout, rate: Fraction) -> list[Mode]:
    form, asked = layout.form, settings.pix_fmt
    if asked is None:
        formats = nvenc.pixel_formats(form)
    else:
        formats = [_choose_pixel_format(target, codecs[0], nvenc.FORMATS.get(asked, asked), layout)]
    given, pixels_a_second = settings.encoder_options, form.width * form.height * rate
    codecs = [codec for codec in codecs if not _unknown_options(codec, given)] or codecs

    def options(codec: str) -> list[dict[str, str]]:
        usual = _choose_options(target, codec, replace(settings, crf=None), Hdr())
        return [control | usual for control in nvenc.rate_controls(codec, settings.crf, given, pixels_a_second)]

    return list(nvenc.modes(codecs, formats, options))


def _mind_players(mode: Mode, settings: Settings, width: int, height: int, why: Reasons) -> None:
    """Televisions, phones and browsers take 4:2:0 alone, and H.264 only at 8 bits and up to 4096 pixels."""
    is_h264, form = mode.codec in ("libx264", nvenc.H264), av.VideoFormat(mode.pix_fmt)
    unusual = (form.chroma_width(2), form.chroma_height(2)) != (1, 1) or bits_of(mode.pix_fmt) > (8 if is_h264 else 10)
    if unusual and settings.pix_fmt is None:
        plain = "yuv420p10le" if bits_of(mode.pix_fmt) > 8 and not is_h264 else "yuv420p"
        cure = f"--pix-fmt {plain}" if _divides(plain, width, height) else f"an even --size, not {width}x{height},"
        made = f"{mode.codec} in {mode.pix_fmt}"
        why.warn("encoder", f"the output is {made}, which some devices cannot play; {cure} avoids that")
    if is_h264 and settings.codec is None and max(width, height) > _WIDEST_PLAYABLE_H264:
        why.warn("encoder", f"most devices cannot play H.264 of {width}x{height}; --codec x265 avoids that")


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
