"""A picture that changes as it goes: its streams, its codec, its shape and its dynamic range."""

import heapq
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.media.decode.streams import read, write
from vstrt.errors import VstrtError
from vstrt.media.decode.clip import Clip, Span
from vstrt.media.decode.reader import Reading
from vstrt.media.decode.source import Source
from vstrt.media.survey import survey
from vstrt.options.remaster import PrefilterOptions
from vstrt.options.settings import Settings, Work

PQ = {"pix_fmt": "yuv420p10le", "colorspace": 9, "color_primaries": 9, "color_trc": 16}


def numbered(width=64, height=48, first=0):
    """Flat frames, whose brightness tells their number."""
    return lambda number: np.full((height, width), 40 + 2 * (first + number), np.uint8)


def numbers(frames):
    return [round(((float(each.planes[0][24, 32]) - 16) * 255 / 219 - 40) / 2) for each in frames]


def joined(path, *parts):
    """Each part is what `write` takes after the path."""
    path.write_bytes(b"".join(write(path, codec, range(count), **rest).read_bytes() for codec, count, rest in parts))
    return path


def lit(picture):
    """The height and the width of what is not black."""
    bright = picture.planes[0] > 24
    return int(bright.any(1).sum()), int(bright.any(0).sum())


@pytest.mark.parametrize("offset", [0, 1.2, 500])
@pytest.mark.parametrize(
    ("codec", "muxing"),
    [
        ("libx264", {"mpegts_start_pid": "300"}),
        ("mpeg2video", {"mpegts_start_pid": "300"}),
        ("libx264", {"mpegts_start_pid": "300", "mpegts_service_id": "7", "mpegts_pmt_start_pid": "4100"}),
        ("mpeg2video", {}),
        ("libx265", {}),
    ],
)
def test_the_picture_is_followed_to_new_pids_and_codecs(tmp_path, codec, muxing, offset):
    def part(codec, first, **muxing):
        return codec, 30, {"draw": numbered(first=first), "muxing": muxing, "options": {"bf": "0"}}

    later = part(codec, 30, tables_version="1", output_ts_offset=str(offset), **muxing)
    frames, _ = read(path := joined(tmp_path / "in.ts", part("libx264", 0), later))
    seen = numbers(frames)
    assert seen == sorted(set(seen))
    assert len(seen) >= (60 if muxing else 58)  # A parser that is replaced takes its last frames with it.
    assert float(frames[-1].time - frames[0].time) == pytest.approx(59 / 25, abs=0.13)
    clip = Clip(Source(path), Settings())
    assert numbers(clip.pictures(Span(frames[45].time), 0))[1:] == seen[45:]


def test_a_picture_that_returns_to_its_first_pid_on_its_first_clock(tmp_path):
    parts = [
        ("libx264", 45, {"draw": numbered(first=45 * (number % 2)), "muxing": {"mpegts_start_pid": str(pid)}})
        for number, pid in enumerate((256, 300, 256))
    ]
    frames, _ = read(joined(tmp_path / "in.ts", *parts))
    assert numbers(frames) == [*range(90), *range(45)]
    assert float(frames[-1].time - frames[0].time) == pytest.approx(134 / 25, abs=0.2)


def test_programmes_side_by_side_keep_their_own_clocks(tmp_path):
    def packets(name, **muxing):
        data = write(tmp_path / name, "libx264", range(50), numbered(), muxing).read_bytes()
        return [data[place : place + 188] for place in range(0, len(data), 188)]

    other = packets("b.ts", mpegts_start_pid="300", output_ts_offset="900")
    other = [each for each in other if (each[1] & 31) << 8 | each[2] == 300]
    own = packets("a.ts")
    mixed = heapq.merge(*([(n / len(part), each) for n, each in enumerate(part)] for part in (other, own)))
    (tmp_path / "in.ts").write_bytes(b"".join(each for _, each in mixed))
    assert numbers(read(tmp_path / "in.ts")[0]) == list(range(50))


@pytest.mark.parametrize(("name", "codec"), [("in.ts", "mpeg2video"), ("in.ts", "libx264"), ("in.hevc", "libx265")])
@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ({"sample_aspect_ratio": Fraction(4, 3)}, (36, 64)),
        ({"draw": numbered(64, 64)}, (48, 48)),
        ({"draw": numbered(128, 96)}, (48, 64)),
    ],
)
def test_a_new_shape_gets_bars(tmp_path, name, codec, later, expected):
    usual = {"draw": numbered(), "sample_aspect_ratio": Fraction(1)}
    frames, damage = read(joined(tmp_path / name, (codec, 20, usual), (codec, 20, usual | later)))
    assert {each.planes[0].shape for each in frames} == {(48, 64)}
    assert ([lit(each) for each in frames[:19] + frames[-20:]], damage) == ([(48, 64)] * 19 + [expected] * 20, "")


def test_a_short_lead_in_does_not_set_the_shape(tmp_path):
    path = joined(
        tmp_path / "in.h264", ("libx264", 5, {"draw": numbered()}), ("libx264", 20, {"draw": numbered(192, 96)})
    )
    assert [lit(each) for each in read(path)[0]] == [(96, 128)] * 5 + [(96, 192)] * 20
    assert read(path, end=Fraction(1, 5))[0][0].planes[0].shape == (48, 64)


@pytest.mark.parametrize("name", ["in.h264", "in.ts"])
def test_a_change_to_hdr_is_refused_before_the_work_and_the_advice_works(tmp_path, name):
    path = joined(tmp_path / name, ("libx264", 25, {}), ("libx264", 20, PQ))
    with pytest.raises(VstrtError, match=r"from SDR to HDR \(PQ\) at 0:01.00.* --end 0:01.00 and with --start 0:01.00"):
        Clip(Source(path), Settings())
    assert len(read(path, end=Fraction(1))[0]) == 25
    assert len(read(path, start=Fraction(1))[0]) == 20
    assert Clip(Source(path), Settings(start=Fraction(1))).info.tags.transfer == 16
    with pytest.raises(VstrtError, match=r"to HDR \(PQ\) at 0:01.00"):
        read(path, work=Work(prefilter=PrefilterOptions(vf="hflip")))


def test_vp9_whose_first_frames_come_without_alpha(tmp_path):
    def packets(pix_fmt, first):
        encoder = av.CodecContext.create("libvpx-vp9", "w")
        encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 48, pix_fmt, Fraction(1, 25)
        frame = av.VideoFrame.from_ndarray(np.full((48, 64, 4), 128, np.uint8), "rgba").reformat(format=pix_fmt)
        frame.pts = first
        return [*encoder.encode(frame), *encoder.encode(None)]

    with av.open(path := tmp_path / "in.webm", "w") as file:
        stream = file.add_stream("libvpx-vp9", 25)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 64, 48, "yuva420p"
        for packet in (*packets("yuv420p", 0), *packets("yuv420p", 1), *packets("yuva420p", 2)):
            packet.stream = stream
            file.mux(packet)
    assert Clip(Source(path), Settings()).info.is_transparent
    assert [each.planes[3].mean() for each in read(path)[0]] == pytest.approx([255, 255, 128], abs=2)


@pytest.mark.skipif(not shutil.which("x265"), reason="needs the x265 program")
@pytest.mark.parametrize("order", ["tff", "bff"])
def test_fields_of_hevc_are_woven(tmp_path, order):
    luma = np.random.default_rng(0).integers(16, 235, (10, 128, 64), np.uint8)
    fields = [frame[(turn + (order == "bff")) % 2 :: 2] for frame in luma for turn in (0, 1)]
    flags = f"--input-res 64x64 --fps 50 --interlace {order} --lossless --keyint 5 --preset ultrafast"
    data = b"".join(each.tobytes() + bytes(64 * 32) for each in fields)
    subprocess.run(["x265", "--input", "-", *flags.split(), "-o", tmp_path / "in.hevc"], input=data, check=True)
    info, _, earliest, later, _ = survey(Source(tmp_path / "in.hevc"), None, None, Reading())
    assert (info.size, info.period * 25, info.scan.flag) == ((64, 128), 1, order)
    assert np.array_equal([timed.frame.to_ndarray()[:128] for timed in (earliest, *later)], luma)
