"""`--nvdec` gives the frames and the warnings that the CPU gives. The files come from PyAV, so no program is needed."""

import logging
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from av.codec.context import ThreadType

from vstrt.cli.main import run
from vstrt.media.decode import nvdec, reader
from vstrt.media.decode.clip import Clip, Span
from vstrt.media.decode.source import Source
from vstrt.media.decode.video.decoder import cpu_frames
from vstrt.media.pixels import Layout
from vstrt.options import RunOptions
from vstrt.options.settings import Settings, Work

HANDED_OVER = "in place of NVDEC"
NO_SUCH_GPU = 63


def write(path, codec="libx264", pix_fmt="yuv420p", size=(322, 182), **tags):
    texture = np.random.default_rng(0).random((size[1] + 40, size[0] + 40))
    layout = Layout.nearest(pix_fmt, *size)
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 25, options={"g": "10"})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = *size, pix_fmt
        for name, value in tags.items():
            setattr(stream.cctx, name, value)
        for number in range(40):
            frame = av.VideoFrame(*size, pix_fmt)
            for plane in layout.planes(frame):
                plane[...] = texture[number:, number:][: plane.shape[0], : plane.shape[1]] * 2**layout.form.bits
            frame.pts, frame.time_base = number, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def read(path, **settings):
    clip = Clip(Source(path), Settings(**settings))
    pictures = [
        (each.number, each.time, each.duration, hash(b"".join(plane.tobytes() for plane in each.planes)))
        for each in clip.pictures(Span(clip.info.origin), 0)
    ]
    assert len(pictures) > 10
    return pictures, clip.losses.within(None, None)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "tags"),
    [
        ("in.mp4", "libx264", "yuv420p", {}),
        ("in.ts", "libx264", "yuv420p", {"color_range": 2, "colorspace": 1}),
        ("in.mkv", "libx265", "yuv420p10le", {"colorspace": 9, "color_primaries": 9, "color_trc": 16}),
        ("in.webm", "libvpx-vp9", "yuv420p", {"colorspace": 1}),
    ],
)
def test_the_gpu_gives_the_same_frames(tmp_path, caplog, name, codec, pix_fmt, tags):
    path = write(tmp_path / name, codec, pix_fmt, **tags)
    for settings in {}, {"start": Fraction(6, 10), "end": Fraction(13, 10)}, {"deinterlace": True}:
        assert read(path, nvdec=True, **settings) == read(path, **settings)
    assert HANDED_OVER not in caplog.text


@pytest.mark.gpu
def test_it_decodes_in_a_process_that_uses_cuda_already(tmp_path, caplog):
    from vstrt.backends.cuda.device.driver import Gpu

    Gpu(0)
    path = write(tmp_path / "in.mp4")
    assert read(path, nvdec=True) == read(path)
    assert HANDED_OVER not in caplog.text


@pytest.mark.gpu
def test_the_command_writes_the_same_file_in_segments(tmp_path, models, capfd):
    source = write(tmp_path / "in.mp4")
    for name, flags in ("cpu", []), ("gpu", ["--nvdec", "--resume", "--segment-seconds", "0.7"]):
        flags.extend(["--backend", "cpu"])  # The decoder alone differs; no engine's build or rounding comes into it.
        assert run(["convert", *map(str, (source, tmp_path / f"{name}.y4m", "--rife", models["blend"])), *flags]) == 0
    assert (tmp_path / "gpu.y4m").read_bytes() == (tmp_path / "cpu.y4m").read_bytes()
    assert HANDED_OVER not in capfd.readouterr().err


def with_and_without_gpu(test):
    """With no GPU the CPU takes over at the start, and with one where the trouble is."""
    return pytest.mark.parametrize("device", [pytest.param(0, marks=pytest.mark.gpu), NO_SUCH_GPU])(test)


def on(device):
    return {"nvdec": True, "work": Work(options=RunOptions(device=device))}


def damaged(tmp_path, packet):
    path = write(tmp_path / "in.mp4")
    with av.open(path) as container:
        place = [packet.pos for packet in container.demux()][packet]
    with path.open("rb+") as file:
        file.seek(place)
        file.write(b"\x7f" * 40)
    return path


@with_and_without_gpu
def test_a_damaged_packet_is_left_to_the_cpu(tmp_path, caplog, device):
    path = damaged(tmp_path, 25)
    pictures, losses = read(path)
    assert (len(pictures), losses["packets"]) == (39, 1)
    assert read(path, **on(device)) == (pictures, losses)
    assert caplog.text.count(HANDED_OVER) == 1


@pytest.mark.parametrize("packet", [25, 29, 39])
def test_damage_near_the_end_costs_one_frame_however_many_threads_decode(tmp_path, monkeypatch, packet):
    path, make = damaged(tmp_path, packet), reader.decoder_for

    def with_threads(count):
        def made(stream, codec, **options):
            stream.cctx.thread_count = count
            return make(stream, codec, **options)

        monkeypatch.setattr(reader, "decoder_for", made)
        return read(path)

    pictures, losses = with_threads(1)
    assert (len(pictures), losses["packets"]) == (39, 1)
    assert with_threads(16) == (pictures, losses)


@with_and_without_gpu
def test_a_change_of_size_is_left_to_the_cpu(tmp_path, caplog, device):
    parts = write(tmp_path / "a.h264"), write(tmp_path / "b.h264", size=(256, 144))
    (path := tmp_path / "in.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert read(path, **on(device)) == read(path)
    assert caplog.text.count(HANDED_OVER) == 1


def test_another_codec_is_named_before_the_work(tmp_path, caplog):
    Clip(Source(write(tmp_path / "in.mkv", "ffv1")), Settings(nvdec=True))
    assert [record.levelno for record in caplog.records if "not H.264" in record.message] == [logging.WARNING]


def stand_in(monkeypatch, path, at_frame):
    """The CPU's decoder in NVDEC's place, which tests the hand-over alone. `at_frame` gets each frame's number."""

    def frames(self, stream, packets):
        for number, frame in enumerate(cpu_frames(stream.cctx, packets, None)):
            at_frame(number)
            yield frame

    monkeypatch.setattr(nvdec.Nvdec, "open", lambda self: Source(path).open())
    monkeypatch.setattr(nvdec.Nvdec, "frames", frames)


def test_a_decoder_that_falls_silent_is_left_behind(tmp_path, caplog, monkeypatch):
    path, released = write(tmp_path / "in.mp4"), threading.Event()
    stand_in(monkeypatch, path, lambda number: number == 15 and released.wait(60))
    monkeypatch.setattr(nvdec, "_PATIENCE", 0.2)
    try:
        assert read(path, nvdec=True) == read(path)
    finally:
        released.set()
    assert "nothing came for 0.2 s" in caplog.text


@pytest.mark.parametrize("name", ["in.mp4", "in.ts"])
def test_the_cpu_goes_on_from_the_last_key_frame(tmp_path, monkeypatch, name):
    path = write(tmp_path / name)
    alone, decoded = read(path), []

    def fail(number):
        if number == 37:
            raise nvdec._Trouble("on purpose")

    def counted(context, packets, damaged):
        for frame in cpu_frames(context, packets, damaged):
            decoded.extend([frame.pts] * (context.thread_type == ThreadType.AUTO))
            yield frame

    stand_in(monkeypatch, path, fail)
    monkeypatch.setattr(reader, "cpu_frames", counted)
    assert read(path, nvdec=True) == alone
    assert 4 <= len(decoded) <= 30
