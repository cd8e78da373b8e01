"""What the container says of the picture is applied, kept, or refused before the work."""

import struct
from pathlib import Path

import av
import numpy as np
import pytest

from tests.media.files import ffmpeg, pixels, probe, shape, video
from vstrt.media import ebml
from vstrt.media.encode import matroska
from vstrt.media.images.colour import matrix_profile, srgb_curve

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
        return ebml.joined(list(bodies.items()))

    ffmpeg(f"{SHORT} {making} -metadata:s:v 'title=Wide{matroska.ROOM}' in.mkv")
    with pytest.MonkeyPatch.context() as patch:
        merged = lambda body, *_: encoded(dict(ebml.children(body)) | elements)  # noqa: E731
        patch.setattr(matroska, "_video", merged)
        matroska.complete_header(Path("in.mkv"), None)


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
    ("elements", "output", "named", "choice"),
    [
        ({0x7670: CUBE}, "out.ts", "a spherical projection, which out.ts would lack; a .mkv file keeps", "projection"),
        ({0x7670: CUBE}, "out.mkv --crop 32:32:0:0", "a spherical projection", "projection"),
        ({STEREO: 11}, "out.mp4", "a stereo layout", "stereo"),
        ({STEREO: 7}, "out.y4m", "interleaves the eyes", "stereo"),
        ({0x7670: {0x7671: 0, 0x7675: struct.pack(">d", 30)}}, "out.mkv", "no quarter turn", "tilt"),
    ],
)
def test_what_a_viewer_would_miss_is_refused_until_it_is_discarded(convert, elements, output, named, choice):
    write_matroska(elements)
    refusal = convert("in.mkv", output, "--factor 1", status=2)
    assert named in refusal
    assert f"--discard {choice} " in refusal
    assert "left out: " in convert("in.mkv", output, "--factor 1 --discard", choice)


def test_y4m_is_for_the_picture_alone(convert):
    write_matroska({0x7670: CUBE})
    assert "left out: a spherical projection" in convert("in.mkv out.y4m --factor 1")


@pytest.mark.parametrize(("profile", "base", "status"), [(5, 0, 2), (8, 1, 0)])
def test_dolby_vision_is_left_out_only_where_the_picture_stands_without_it(convert, profile, base, status):
    record = bytes([1, 0, profile << 1, 0x0D, base << 4]) + bytes(19)
    ffmpeg(f"{SHORT} in.mp4")
    data = Path("in.mp4").read_bytes()
    place = data.index(b"pasp")  # A box that is long enough for the fields that count.
    Path("in.mp4").write_bytes(data[:place] + b"dvcC" + record[:8] + data[place + 12 :])
    assert "Dolby Vision" in convert("in.mp4 out.mkv --factor 1", status=status)


@pytest.mark.parametrize(("green", "primaries"), [((0.265, 0.69), "smpte432"), ((0.1, 0.8), None)])
def test_an_icc_profile_becomes_colour_tags_if_it_can(convert, green, primaries):
    profile = matrix_profile("screen", (0.3127, 0.329, 0.68, 0.32, *green, 0.15, 0.06), srgb_curve)
    ffmpeg(f"{SHORT} in.mp4")
    data = bytearray(Path("in.mp4").read_bytes())
    box = struct.pack(">I8s", len(profile) + 12, b"colrprof") + profile
    for name in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1":
        place = data.rindex(name) - 4
        struct.pack_into(">I", data, place, int.from_bytes(data[place : place + 4]) + len(box))
    place = data.rindex(b"avcC") - 4
    Path("in.mp4").write_bytes(data[:place] + box + data[place:])
    log = convert("in.mp4 out.mkv --factor 1", status=0 if primaries else 2)
    assert video("out.mkv")["color_primaries"] == primaries if primaries else "--discard profile" in log


def test_alpha_that_begins_late_is_kept_and_an_opaque_plane_is_not(convert):
    fading = "format=rgba,geq=r=200:g=100:b=0:a='if(gte(N,4),128,255)'"
    ffmpeg(f'{SHORT} -vf "{fading}" -c:v png in.mov')
    convert("in.mov out.mov --factor 1")
    assert pixels("out.mov", 64, 48, "rgba")[..., 3].mean((1, 2)) == pytest.approx([255] * 4 + [128], abs=1)
    convert("in.mov opaque.mp4 --factor 1 --end 0.16")
    assert shape("opaque.mp4") == (4, 64, 48)


def test_vp8_has_the_matrix_of_its_container(convert):
    ffmpeg(f"{SHORT} -colorspace bt709 -c:v libvpx in.webm")
    assert "disagrees" not in convert("in.webm out.mkv --factor 1 --codec ffv1")
    assert video("out.mkv")["color_space"] == "bt709"


def test_side_data_that_is_on_no_list_is_named(convert, monkeypatch):
    ffmpeg(f"{SHORT} in.mkv")
    assert "left out" not in convert("in.mkv out.mkv", LOSSLESS)
    monkeypatch.setattr("vstrt.media.decode.side_data._OF_THE_OLD_ENCODING", set())
    assert convert("in.mkv again.mkv", LOSSLESS).count("side data of the kind sei_unregistered") == 1


def test_a_spatial_video_keeps_its_projection_and_names_its_second_eye(convert, real_media):
    log = convert(real_media / "water_180_mvhevc_5frames.mov", "out.mp4 --factor 1 --preset ultrafast --discard layers")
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
