"""Footage whose truth is known, as luma, and the ways in which discs and tapes spoil it."""

import itertools
from fractions import Fraction
from functools import cache

import av
import numpy as np

from tests.media.files import ffmpeg
from vstrt.media.clock import Timed

VIDEO, FILM = Fraction(1001, 30000), Fraction(1001, 24000)
PLAIN = "--rife @blend --deinterlacer bwdif --factor 1 --codec ffv1"
NTSC = "30000/1001"
DVD = "-c:v mpeg2video -q:v 2 -g 12 -bf 2 -flags +ildct+ilme"


@cache
def _texture(seed):
    spectrum = np.fft.rfft2(np.random.default_rng(seed).normal(size=(128, 512)))
    frequency = np.hypot(np.fft.fftfreq(128)[:, None], np.fft.rfftfreq(512))
    field = np.fft.irfft2(spectrum * np.exp(-((frequency / 0.08) ** 2)))
    return np.clip(128 + 40 * field / field.std(), 40, 230).astype(np.uint8)


def pan(count, width=96, height=64, *, speed=3, seed=0):
    return [np.roll(_texture(seed), -speed * number, 1)[:height, :width].copy() for number in range(count)]


def decoded(path, count=None, **options):
    with av.open(path, **options) as container:
        return [luma(frame) for frame in itertools.islice(container.decode(video=0), count)]


def luma(frame):
    plane = frame.reformat(format="yuv420p").planes[0]
    return np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1)).copy()


def frame_of(picture):
    """In 4:2:0, with colour that follows the luma line by line, so that its fields can be wrong too."""
    lines = picture.reshape(-1, 2, 2, picture.shape[1])[:, 0, :, ::2].reshape(len(picture) // 2, -1)
    chroma = (96 + lines // 4).reshape(-1, picture.shape[1])
    return av.VideoFrame.from_ndarray(np.vstack([picture, chroma, chroma]), "yuv420p")


def woven(first, second, order):
    picture, late = first.copy(), int(order == "tff")
    picture[late::2] = second[late::2]
    return picture


def pulldown(count):
    """For each video frame, the film frames of its first and second fields."""
    fields = [number for number in range(count) for _ in range(2 + number % 2)]
    return list(zip(fields[::2], fields[1::2], strict=False))


def telecined(film, order, pattern=None):
    return [woven(film[first], film[second], order) for first, second in pattern or pulldown(len(film))]


def interlaced(pictures, order):
    return [woven(first, second, order) for first, second in zip(pictures[::2], pictures[1::2], strict=True)]


def on_a_dvd(pictures, quantiser=4):
    """The frames after MPEG-2 has coded them as fields."""
    encoder, decoder = (av.CodecContext.create("mpeg2video", mode) for mode in "wr")
    encoder.height, encoder.width = pictures[0].shape
    encoder.pix_fmt, encoder.time_base, encoder.framerate, encoder.bit_rate = "yuv420p", VIDEO, 1 / VIDEO, 10**8
    encoder.options = {"qmin": str(quantiser), "qmax": str(quantiser), "flags": "+ildct+ilme", "g": "15", "bf": "2"}
    packets = [packet for frame in [*map(frame_of, pictures), None] for packet in encoder.encode(frame)]
    return [frame for packet in [*packets, None] for frame in decoder.decode(packet)]


def timed(frames, period, start=Fraction(0)):
    frames = [frame_of(each) if isinstance(each, np.ndarray) else each for each in frames]
    return [Timed(frame, start + number * period, period) for number, frame in enumerate(frames)]


def shown(picture, truth):
    """Which of the true pictures the top field is closest to, and the bottom field."""
    errors = np.abs(np.array(truth, np.int16) - picture)
    return tuple(int(errors[:, parity::2].mean((1, 2)).argmin()) for parity in (0, 1))


def write(name, pictures, rate, flags="-c:v ffv1", inputs=""):
    height, width = pictures[0].shape
    data = b"".join(frame_of(picture).to_ndarray().tobytes() for picture in pictures)
    ffmpeg(f"-f rawvideo -pix_fmt yuv420p -s {width}x{height} -r {rate} -i - {inputs} {flags} {name}", data)


def played(path):
    """The times of a file's frames, and their luma."""
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    return np.array([frame.time for frame in frames]), np.array(list(map(luma, frames)))


def flagged(order):
    return f"-vf setfield={order} -top {int(order == 'tff')}"


def letterboxed(pictures):
    return [np.pad(picture, ((16, 16), (0, 0)), constant_values=16) for picture in pictures]
