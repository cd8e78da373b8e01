"""Finds out what a container holds, by writing its header in memory."""

import io
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction

import av
from av.container import OutputContainer

_IN_BROADCASTS = {"aac", "aac_latm", "ac3", "eac3", "mp2", "mp3", "opus", "dts", "truehd", "dvb_subtitle"}
_IN_BROADCASTS |= {"mpeg1video", "mpeg2video", "mpeg4", "h264", "hevc", "vvc", "vc1"}
_FIRST_TRACKS = {"mxf": ("mpeg2video", "yuv420p"), "dv": ("dvvideo", "yuv411p")}
"""These take nothing without a video."""


def is_found_in(container: str, codec: str) -> bool:
    """Some muxers take more than players then find."""
    if container == "mpegts":
        return codec in _IN_BROADCASTS
    if container in ("flv", "ogg", "ogv"):
        return codec not in ("subrip", "mov_text", "webvtt", "text", "ass")
    return container not in ("mp4", "ipod") or not codec.startswith(("pcm_", "vorbis"))


def takes(container: str, add_track: Callable[[OutputContainer], object]) -> bool:
    is_taken = False
    # Closing fails in a container that cannot end without a frame.
    with suppress(av.FFmpegError, ValueError), av.open(io.BytesIO(), "w", container) as output:
        if container in _FIRST_TRACKS:
            codec, pix_fmt = _FIRST_TRACKS[container]
            output.add_stream(codec, Fraction(30000, 1001), width=720, height=480, pix_fmt=pix_fmt)
        add_track(output)
        output.start_encoding()
        is_taken = True
    return is_taken
