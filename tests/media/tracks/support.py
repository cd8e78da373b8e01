"""Makes broadcasts and picture subtitles, and listens to results."""

import struct
from pathlib import Path

import av
import numpy as np

from tests.media.files import ffmpeg

PLAIN = "--factor 1 --matrix 601 --preset ultrafast"
RATE = 8000


def picture(seconds, size="32x32", rate=5):
    return f"-f lavfi -i testsrc2=s={size}:r={rate}:d={seconds}"


def tone(seconds, pitch=440, rate=48000):
    return f"-f lavfi -i sine=f={pitch}:r={rate}:d={seconds}"


def broadcast(name, *parts):
    """Each part is its seconds and the options for its sound, of which the input is a tone."""
    data, time = b"", 1
    for number, (seconds, options) in enumerate(parts):
        data += ffmpeg(
            f"{picture(seconds)} {tone(seconds)} -map 0 -c:v libx264 -preset ultrafast -tables_version {number} "
            f"-output_ts_offset {time} -mpegts_flags initial_discontinuity {options} -f mpegts -"
        )
        time += seconds + 0.03
    Path(name).write_bytes(data)


def heard(name):
    """Each sound track at 8 kHz, as channels x samples, on a clock that starts with the picture. Gaps are silent."""
    with av.open(name, container_options={"analyzeduration": "60M"}) as file:
        frames = {stream.index: [] for stream in file.streams.audio}
        zero = float(file.streams.video[0].start_time * file.streams.video[0].time_base)
        for packet in file.demux(file.streams.audio):
            frames[packet.stream.index] += packet.decode()
    return [_laid_out(each, zero) for each in frames.values()]


def _laid_out(frames, zero):
    length = round((frames[-1].time - zero + frames[-1].samples / frames[-1].sample_rate) * RATE)
    track = np.zeros((max(frame.layout.nb_channels for frame in frames), length + RATE))
    reached = None
    for frame in frames:
        samples = frame.to_ndarray()
        samples = samples if frame.format.is_planar else samples.reshape(frame.samples, -1).T
        samples = samples / (-np.iinfo(samples.dtype).min if samples.dtype.kind == "i" else 1)
        start = reached if reached and abs(frame.time - zero - reached) < 0.003 else frame.time - zero
        reached = start + frame.samples / frame.sample_rate
        places = np.arange(max(0, np.ceil(start * RATE)), reached * RATE).astype(int)
        picked = np.minimum(((places / RATE - start) * frame.sample_rate).astype(int), frame.samples - 1)
        track[: len(samples), places] = samples[:, picked]
    return track[:, :length]


def loud(track):
    """The stretches, in seconds, in which any channel sounds. Pauses under a quarter of a second do not count."""
    places = np.flatnonzero(abs(track).max(0) > 0.03) / RATE
    breaks = np.flatnonzero(np.diff(places) > 0.25)
    return np.stack([places[np.r_[0, breaks + 1]], places[np.r_[breaks, -1]]], 1)


def white_boxes(name, *shown, canvas=(64, 48)):
    """Blu-ray subtitles, each for a second. `shown` has the time and the left and top edges of each 16x8 box."""

    def segment(time, kind, body):
        return b"PG" + struct.pack(">IIBH", round(time * 90000), 0, kind, len(body)) + body

    rows, data = (b"\1" * 16 + b"\0\0") * 8, b""
    for number, (time, *corner) in enumerate(shown):
        data += segment(
            time, 0x16, struct.pack(">HHBHBBBBHBBHH", *canvas, 16, 2 * number, 128, 0, 0, 1, 0, 0, 0, *corner)
        )
        data += segment(time, 0x17, struct.pack(">BBHHHH", 1, 0, *corner, 16, 8))
        data += segment(time, 0x14, bytes([0, 0, 1, 235, 128, 128, 255]))
        data += segment(time, 0x15, b"\0\0\0\xc0" + (len(rows) + 4).to_bytes(3) + struct.pack(">HH", 16, 8) + rows)
        data += segment(time, 0x80, b"")
        data += segment(time + 1, 0x16, struct.pack(">HHBHBBBB", *canvas, 16, 2 * number + 1, 0, 0, 0, 0))
        data += segment(time + 1, 0x80, b"")
    Path(name).write_bytes(data)


def shown_boxes(name):
    """The time, the left and top edges and the size of each picture."""
    with av.open(name) as file:
        stream = file.streams.subtitles[0]
        return [
            (round(float(packet.pts * packet.time_base), 1), box.x, box.y, box.width, box.height)
            for packet in file.demux(stream)
            if packet.size
            for box in stream.cctx.decode(packet)
        ]
