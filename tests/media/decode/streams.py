"""Writes and reads small video files in this process."""

from fractions import Fraction

import av
import numpy as np

from vstrt.media.decode.clip import Clip, Span
from vstrt.media.decode.damage import describe
from vstrt.media.decode.source import Source
from vstrt.options.settings import Settings

_OPTIONS = {
    "libx264": {"preset": "veryfast", "sc_threshold": "0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0"},
    "libvpx": {"deadline": "realtime"},
}


def noise(number):
    return np.random.default_rng(number).integers(60, 160, (48, 64), np.uint8)


def write(path, codec, numbers, draw=noise, muxing=None, options=None, change=None, **properties):
    """`draw` gives each frame's luma from its number, which is its time in 25ths. `change` may alter packets."""
    with av.open(path, "w", container_options=muxing or {}) as file:
        stream = file.add_stream(codec, 25, options=_OPTIONS.get(codec, {}) | (options or {}))
        height, width = draw(numbers[0]).shape
        usual = {"width": width, "height": height, "pix_fmt": "yuv420p", "gop_size": 10, "bit_rate": 400_000}
        for name, value in (usual | properties).items():
            setattr(stream.cctx, name, value)
        for number in [*numbers, None]:
            frame = None
            if number is not None:
                frame = av.VideoFrame.from_ndarray(draw(number), "gray")
                frame = frame.reformat(format=stream.cctx.pix_fmt, dst_color_range="MPEG")
                frame.pts, frame.time_base = number, Fraction(1, 25)
                for name in {"colorspace", "color_primaries", "color_trc"} & properties.keys():
                    setattr(frame, name, properties[name])
            for packet in stream.encode(frame):
                file.mux(change(packet) if change else packet)
    return path


def read(path, **settings):
    """The clip's pictures, and its damage in words."""
    clip = Clip(Source(path), Settings(**settings))
    return list(clip.pictures(Span(clip.info.origin), 0)), describe(clip.losses.within(None, None))
