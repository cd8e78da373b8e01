"""What the container says of the picture is applied, kept, or named as lost before the work."""

import struct
import sys
from pathlib import Path

import av
import numpy as np
import pytest

from tests.media.files import ffmpeg, pixels, probe, shape, video
from vstrt.media.encode import matroska

SHORT = "-f lavfi -i testsrc2=s=64x48:r=25:d=0.2"
LOSSLESS = "--rife @blend --codec ffv1"
CROP_BOTTOM, CROP_TOP, CROP_LEFT, CROP_RIGHT, STEREO, DISPLAY = 0x54AA, 0x54BB, 0x54CC, 0x54DD, 0x53B8, (0x54B0, 0x54BA)


def write_matroska(elements, making=""):
    """`in.mkv`, with these elements in its video's header; a number is an integer, and a dict holds more."""

    def encoded(items):
        bodies = {
            name: encoded(it) if isinstance(it, dict) else it.to_bytes(4) if isinstance(it, int) else it
            for name, it in items.items()
        }
        return matroska._joined(list(bodies.items()))

    ffmpeg(f"{SHORT} {making} -metadata:s:v 'title=Wide{matroska.ROOM}' in.mkv")
    with pytest.MonkeyPatch.context() as patch:
        merged = lambda body, *_: encoded(dict(matroska._children(body)) | elements)  # noqa: E731
        patch.setattr(matroska, "_video", merged)
        matroska.complete_header(Path("in.mkv"), 1, 1, matroska.Fraction(1), None, matroska.SphericalMetadata())


def side_data(path):
    with av.open(path) as file:
        stream = file.streams.video[0]
        return stream.cctx.coded_side_data, stream.sample_aspect_ratio


@pytest.mark.parametrize("how", ["", "--resume --segment-seconds 0.1"])
def test_a_crop_is_applied(convert, how):
    write_matroska({CROP_TOP: 2, CROP_BOTTOM: 6, CROP_LEFT: 4, CROP_RIGHT: 8, DISPLAY[0]: 104, DISPLAY[1]: 40})
    convert("in.mkv out.mkv", LOSSLESS, how)
    with av.open("in.mkv") as source, av.open("out.mkv") as result:
        whole, cut = (next(file.decode(video=0)).to_ndarray(format="gray") for file in (source, result))
    assert np.array_equal(cut, whole[2:42, 4:56])
    assert video("out.mkv")["display_aspect_ratio"] == "13:5"


def test_a_broadcast_whose_shape_changes_says_so(convert):
    parts = (ffmpeg(f"{SHORT} -frames:v 5 -aspect {shape} -f mpeg2video -") for shape in ("4:3", "16:9"))
    Path("in.m2v").write_bytes(next(parts) * 20 + next(parts))
    assert "to 64x48 at 1.78:1 at 0:04.00" in convert("in.m2v out.mkv", LOSSLESS, "--start 3.9")
    convert("in.m2v wide.mkv", LOSSLESS, "--start 4")
    assert video("wide.mkv")["display_aspect_ratio"] == "16:9"


HALF_SPHERE = {0x7671: 1, 0x7672: struct.pack(">5I", 0, 0, 0, 2**30, 2**30), 0x7673: struct.pack(">d", 90)}
CUBE = {0x7671: 2, 0x7672: bytes(12)}


@pytest.mark.parametrize(
    ("output", "projection", "stereo"),
    [("out.mkv", HALF_SPHERE, 1), ("out.webm", CUBE, 2), ("out.mp4 --resume", HALF_SPHERE, 3), ("out.mov", CUBE, 1)],
)
def test_projection_and_stereo_layout_are_kept(convert, output, projection, stereo):
    write_matroska({0x7670: projection, STEREO: stereo})
    log, name = convert("in.mkv", output, "--upscale @double"), output.split()[0]
    assert side_data("in.mkv")[0].keys() == {"spherical", "stereo_3d"}
    assert side_data(name) == side_data("in.mkv")
    assert shape(name) == (5, 128, 96)
    assert b" " * 20 not in Path(name).read_bytes()
    assert b"Wide" in Path(name).read_bytes()
    assert "cannot" not in log


@pytest.mark.parametrize(
    ("elements", "output", "named"),
    [
        ({0x7670: CUBE}, "out.y4m", "cannot hold a spherical projection"),
        ({STEREO: 11}, "out.mp4", "cannot hold a stereo layout"),
        ({STEREO: 7}, "out.mkv", "interleaves the eyes"),
        ({0x7670: {0x7671: 0, 0x7675: struct.pack(">d", 30)}}, "out.mkv", "no quarter turn"),
    ],
)
def test_what_cannot_be_kept_is_named_before_the_work(convert, monkeypatch, capfd, elements, output, named):
    write_matroska(elements)
    with monkeypatch.context() as patch:
        patch.setattr("vstrt.conversion.run._convert_whole", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            convert("in.mkv", output, "--rife @blend")
    assert named in capfd.readouterr().err


def test_side_data_that_is_on_no_list_is_named(convert, monkeypatch):
    ffmpeg(f"{SHORT} in.mkv")
    assert "cannot be kept" not in convert("in.mkv out.mkv", LOSSLESS)
    monkeypatch.setattr("vstrt.media.decode.side_data._OF_THE_OLD_ENCODING", set())
    assert convert("in.mkv again.mkv", LOSSLESS).count("side data of the kind sei_unregistered") == 1


def test_a_spatial_video_keeps_its_projection_and_names_its_second_eye(convert, real_media):
    log = convert(real_media / "water_180_mvhevc_5frames.mov", "out.mp4 --rife @blend --factor 1 --preset ultrafast")
    assert "second view" in log
    (kept,) = video("out.mp4")["side_data_list"]
    assert kept["projection"] == "tiled equirectangular"
    assert kept["bound_left"] == pytest.approx(video("out.mp4")["width"] / 2, abs=1)


TAGS = ("color_space", "color_primaries", "color_transfer", "color_range")
HDR = {0x55B0: {0x55B1: 9, 0x55BB: 9, 0x55BA: 16, 0x55B9: 2}}


@pytest.mark.parametrize("codec", ["libx265 -x265-params log-level=0", "libvpx-vp9", "prores_ks", "mpeg2video"])
def test_colour_that_only_the_container_states(convert, codec):
    write_matroska(HDR, f"-c:v {codec}")
    log = convert("in.mkv out.mkv", LOSSLESS)
    assert [video("out.mkv")[tag] for tag in TAGS] == ["bt2020nc", "bt2020", "smpte2084", "pc"]
    assert "warning" not in log


def test_where_they_disagree_the_stream_counts_and_a_warning_says_so(convert):
    write_matroska(HDR, "-colorspace bt709")
    assert "matrix 9 against 1" in convert("in.mkv out.mkv", LOSSLESS)
    assert [video("out.mkv")[tag] for tag in TAGS] == ["bt709", "bt2020", "smpte2084", "tv"]


@pytest.mark.parametrize(("name", "photos"), [("in.mp4", 2), ("in.mkv", 1)])
def test_the_track_that_moves_is_converted(convert, name, photos):
    ffmpeg(
        f"-f lavfi -i testsrc2=s=128x96:r=2:d={photos / 2} -f lavfi -i testsrc2=s=64x48:d=0.6 -map 0 -map 1 "
        f"-disposition:0 default -disposition:1 0 {name}"
    )
    assert "track 0 (video" in convert(f"{name} out.mp4 --rife @blend")
    assert [(it["width"], it["nb_frames"]) for it in probe("out.mp4")["streams"]] == [(64, "30"), (128, str(photos))]
    assert len(pixels("out.mp4", 64, 48)) == 30
