"""Colour, shape, alpha and kinds of file."""

import os
import struct
import sys
import zlib
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.media.files import VIDEO, ffmpeg, pixels, probe, shape, times, video
from tests.support import psnr

ORANGE = (200, 90, 40)
SHORT = "-f lavfi -i testsrc2=s=64x48:r=25:d=0.2"
BOTH = "--rife @blend --upscale @double"


def orange(size):
    return f"-f lavfi -i color=0xc85a28:s={size}:r=25:d=0.08,format=rgb24"


def shown_colour(path):
    """As a player shows the tags, which must be there."""
    stream = video(path)
    return pixels(path, stream["width"], stream["height"], "rgb24")[:, 8, 8].astype(float)


@pytest.mark.parametrize(
    ("matrix", "span", "tag"),
    [("bt601", "tv", "smpte170m"), ("bt601", "tv", "bt470bg"), ("bt709", "tv", "bt709"), ("bt709", "pc", "bt709")],
)
def test_tagged_colours_stay(convert, matrix, span, tag):
    ffmpeg(
        f"{orange('64x48')} -vf scale=out_color_matrix={matrix}:out_range={span} -pix_fmt yuv420p "
        f"-colorspace {tag} -color_range {span} in.mp4"
    )
    convert("in.mp4 out.mp4", BOTH)
    assert (video("out.mp4")["color_space"], video("out.mp4")["color_range"]) == (tag, span)
    assert np.abs(shown_colour("out.mp4") - ORANGE).max() <= 4


def test_untagged_anamorphic_sd_keeps_its_colours_and_shape_in_hd(convert):
    ffmpeg(f"{orange('720x480')} -vf setsar=32/27 -pix_fmt yuv420p in.mp4")
    assert "color_space" not in video("in.mp4")
    convert("in.mp4 out.mp4 --upscale @double --preset ultrafast")
    stream = video("out.mp4")
    assert (stream["width"], stream["height"], stream["display_aspect_ratio"]) == (1440, 960, "16:9")
    assert [stream[f"color_{tag}"] for tag in ("space", "primaries", "transfer")] == ["bt709", "smpte170m", "smpte170m"]
    assert np.abs(shown_colour("out.mp4") - ORANGE).max() <= 4


@pytest.mark.parametrize(
    ("source", "output"),
    [("in.png", "out.mp4"), ("in.jpg", "out.png"), ("in.mp4", "%d.jpg")],
)
def test_colours_survive_a_change_of_family(convert, source, output):
    as_709 = "-vf scale=out_color_matrix=bt709 -pix_fmt yuv420p -colorspace bt709" * (source == "in.mp4")
    ffmpeg(f"{orange('64x48')} -frames:v 1 {as_709} {source}")
    convert(f"{source} {output} --upscale @double")
    assert np.abs(shown_colour(output.replace("%d", "1")) - ORANGE).max() <= 4


def hdr_data(path):
    """What the container and the first frame say, each as numbers."""
    found = probe(path, "-show_streams", "-show_frames", "-read_intervals", "%+#3")
    return [
        {
            name: float(Fraction(value))
            for data in holder.get("side_data_list", [])
            if "light" in data["side_data_type"] or "Mastering" in data["side_data_type"]
            for name, value in data.items()
            if name != "side_data_type"
        }
        for holder in (found["streams"][0], found["frames"][0])
    ]


@pytest.mark.parametrize(
    ("transfer", "output", "codec"),
    [
        ("smpte2084", "out.mp4", "hevc"),
        ("arib-std-b67", "out.mkv", "hevc"),
        ("smpte2084", "out.mp4 --codec svt-av1", "av1"),
        ("smpte2084", "out.mkv --codec x264", "h264"),
        ("smpte2084", "out.mkv --codec ffv1", "ffv1"),
    ],
)
def test_hdr_keeps_depth_tags_and_metadata(convert, transfer, output, codec):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    ffmpeg(
        f"{SHORT} -pix_fmt yuv420p10le -c:v libx265 -colorspace bt2020nc -color_primaries bt2020 -color_trc {transfer} "
        f"-x265-params 'log-level=0:master-display={display}:max-cll=1000,400' in.mp4"
    )
    convert("in.mp4", output, BOTH)
    path = output.split()[0]
    stream, wanted = video(path), hdr_data("in.mp4")[1]
    assert [stream[name] for name in ("codec_name", "pix_fmt", "color_space", "color_primaries", "color_transfer")] == [
        codec, "yuv420p10le", "bt2020nc", "bt2020", transfer
    ]  # fmt: skip
    in_container, in_frames = hdr_data(path)
    assert len(wanted) == 12
    if path.endswith("mkv"):
        assert in_container == pytest.approx(wanted, abs=1e-4)
    if codec == "ffv1":  # Its source has the data in the container alone.
        convert(path, "again.mp4 --rife @blend")
        assert hdr_data("again.mp4")[1] == pytest.approx(wanted, abs=1e-4)
    if codec in ("hevc", "av1"):
        assert in_frames == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("output", ["out.mkv", "out.mkv --codec ffv1", "out.webm", "out.y4m", "out.mp4 --size 128x72"])
def test_the_aspect_ratio_stays(convert, output):
    ffmpeg(f"{SHORT} -vf setsar=4/3 -metadata:s:v title=Wide in.mkv")
    convert("in.mkv", output, BOTH)
    stream = video(output.split()[0])
    assert stream["display_aspect_ratio"] == "16:9"
    assert stream.get("tags", {}).get("title", "Wide") == "Wide"


def write_rotated(source, degrees):
    ffmpeg(f"{source} flat.mp4")
    data = bytearray(Path("flat.mp4").read_bytes())
    cosine, sine = (round(f(np.radians(degrees))) << 16 for f in (np.cos, np.sin))
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, cosine, sine, 0, -sine, cosine)
    Path("in.mp4").write_bytes(data)


def test_a_missing_matrix_is_guessed_from_the_size_before_turning(convert):
    write_rotated("-f lavfi -i color=0x30c040:s=640x32:d=0.08", 90)
    convert("in.mp4 out.mkv --factor 1 --codec ffv1")
    before, after = (pixels(name, 32, 640, "rgb24").astype(int) for name in ("in.mp4", "out.mkv"))
    assert np.abs(after - before).max() <= 2


@pytest.mark.parametrize("degrees", [90, 270, 180])
def test_a_rotated_clip_stands_upright(convert, degrees):
    write_rotated(SHORT, degrees)
    convert("in.mp4 out.mkv --rife @blend --codec ffv1")
    size = (64, 48) if degrees == 180 else (48, 64)
    assert shape("out.mkv") == (10, *size)
    assert np.array_equal(pixels("out.mkv", *size)[::2], pixels("in.mp4", *size))


SLIDING_ALPHA = f"{SHORT} -vf \"format=rgba,geq=r='r(X,Y)':g='g(X,Y)':b='b(X,Y)':a='255*lt(X,16+8*N)'\""


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("-c:v ffv1 -pix_fmt yuva420p in.mkv", "out.mov"),
        ("-pix_fmt yuva420p in.webm", "%d.png"),
        ("-c:v png in.mov", "out.mkv"),
        ("-c:v png in.mov", "out.webm --resume --segment-seconds 0.1"),
    ],
)
def test_alpha_follows_the_picture(convert, source, output):
    ffmpeg(f"{SLIDING_ALPHA} {source}")
    log = convert(source.split()[-1], output, BOTH, "--scene-threshold 0")
    decoder = "-c:v libvpx-vp9" * ("webm" in output)
    alpha = pixels(output.split()[0], 128, 96, "rgba", decoder)[..., 3] / 255
    assert alpha.mean((1, 2)) * 64 == pytest.approx(np.minimum(16 + 4 * np.arange(10), 48), abs=0.5)
    assert alpha[:, :, :28].min() > 0.95
    assert "transparency is lost" not in log


def test_alpha_that_cannot_be_kept_needs_a_choice(convert):
    ffmpeg(f"{SLIDING_ALPHA} -c:v png in.mov")
    assert "--discard alpha" in convert("in.mov out.mp4 --factor 1", status=2)
    assert "left out: transparency" in convert("in.mov out.mp4 --factor 1 --discard alpha")
    assert video("out.mp4")["pix_fmt"] == "yuv420p"


def test_interlaced_input(convert):
    moving = "color=s=64x48:r=50:d=0.4,geq=lum='16+200*lt(X,3*N)':cb=128:cr=128"
    ffmpeg(f'-f lavfi -i "{moving},interlace=lowpass=0" -flags +ildct -crf 1 in.mkv')
    convert("in.mkv combed.mkv --rife @blend --keep-fields")
    assert "interlaced video" in convert("in.mkv out.mkv")
    combed, smooth = (
        np.abs(np.diff(pixels(it, 64, 48).astype(int), axis=1)).mean() for it in ("combed.mkv", "out.mkv")
    )
    assert smooth < combed / 5
    assert times("out.mkv") == pytest.approx(np.arange(20) / 50)
    assert video("out.mkv")["field_order"] == "progressive"


@pytest.mark.parametrize("codec", ["x264", "x265", "svt-av1", "ffv1"])
def test_odd_sizes_with_each_encoder(convert, codec):
    ffmpeg(f"{SHORT} -vf scale=85:67 -c:v ffv1 in.mkv")
    convert(f"in.mkv out.mkv --rife @blend --codec {codec}")
    assert shape("out.mkv") == (10, 85, 67)
    assert psnr(pixels("out.mkv", 85, 67)[::2], pixels("in.mkv", 85, 67), 255) > 30


@pytest.mark.parametrize("pix_fmt", ["nv12", "gray16be"])
def test_formats_that_are_not_planar(convert, pix_fmt):
    ffmpeg(f"{SHORT} -pix_fmt {pix_fmt} -c:v rawvideo in.nut")
    convert("in.nut out.mkv --rife @blend --codec ffv1")
    assert psnr(pixels("out.mkv", 64, 48)[::2], pixels("in.nut", 64, 48), 255) > 40


@pytest.mark.parametrize("output", ["out.mp4", "out.gif"])
def test_a_palette_gif(convert, output):
    ffmpeg("-f lavfi -i testsrc2=s=64x48:r=10:d=0.5 -vf split[a][b];[a]palettegen[p];[b][p]paletteuse in.gif")
    assert "warning" not in convert(f"in.gif {output} --rife @blend")
    assert times(output) == pytest.approx(np.arange(10) / 20)
    assert psnr(pixels(output, 64, 48)[::2], pixels("in.gif", 64, 48), 255) > 30


def test_a_change_of_size_and_matrix_in_mid_stream(convert):
    tagged = "-pix_fmt yuv420p -vf scale=out_color_matrix={0} -colorspace {0} -f h264 -"
    parts = (("64x48", "smpte170m"), ("128x96", "bt709"), ("32x24", "smpte170m"))
    Path("in.h264").write_bytes(b"".join(ffmpeg(f"{orange(size)} {tagged.format(tag)}") for size, tag in parts))
    assert convert("in.h264 out.mkv --rife @blend").count("the size changes") == 1
    assert shape("out.mkv") == (12, 64, 48)
    assert np.abs(shown_colour("out.mkv") - ORANGE).max() <= 5


def test_numbered_images_in_and_out(convert):
    ffmpeg(f"{SHORT} -start_number 98 in%03d.png")
    convert("in%03d.png frames/%04d.png --rife @blend")
    assert sorted(path.name for path in Path("frames").iterdir()) == [f"{n:04d}.png" for n in range(1, 11)]
    assert np.array_equal(pixels("frames/0003.png", 64, 48, "rgb24"), pixels("in099.png", 64, 48, "rgb24"))
    convert("in%03d.png out.mp4 --rife @blend --source-fps 12")
    assert video("out.mp4")["avg_frame_rate"] == "24/1"
    assert "exists" in convert("in%03d.png frames/%04d.png --rife @blend", status=1)
    strangers = {Path(f"frames/{number:04d}.png"): b"photo %d" % number for number in (0, 6, 4711)}
    for path, content in strangers.items():
        path.write_bytes(content)
    assert "7 older file(s)" in convert("in%03d.png frames/%04d.png --rife @blend --factor 1 --overwrite")
    assert np.array_equal(pixels("frames/0003.png", 64, 48, "rgb24"), pixels("in100.png", 64, 48, "rgb24"))
    assert {path: path.read_bytes() for path in strangers} == strangers
    Path("saved.mkv.vstrt").mkdir()
    Path("out.mp4").rename(left_by_a_crash := Path("saved.mkv.vstrt/output.part"))
    assert "move it" in convert(f"{left_by_a_crash} saved.mkv --factor 1", status=2)
    assert left_by_a_crash.exists()
    Path("in100.png").unlink()
    assert "no image 100" in convert("in%03d.png gap.mp4 --rife @blend", status=1)


def test_a_single_image_keeps_its_depth_and_profile(convert):
    plain = ffmpeg(f"{SHORT} -frames:v 1 -pix_fmt rgb48be -c:v png -f image2pipe -")
    chunk = b"iCCPwide\0\0" + zlib.compress(b"a profile" * 20)
    profile = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    Path("in.png").write_bytes(plain[:33] + profile + plain[33:])
    convert("in.png out.png --upscale @double")
    assert video("out.png")["pix_fmt"] == "rgb48be"
    assert psnr(pixels("out.png", 128, 96, "rgb24")[:, ::2, ::2], pixels("in.png", 64, 48, "rgb24"), 255) > 40
    assert {"side_data_type": "ICC profile", "size": 180}.items() <= probe("out.png", "-show_frames")["frames"][0][
        "side_data_list"
    ][0].items()


def test_a_video_does_not_fit_in_one_image(convert):
    ffmpeg(f"{SHORT} in.mkv")
    assert "out-%06d.png" in convert("in.mkv out.png --upscale @double", status=2)


@pytest.mark.parametrize("output", ["out.mov", "out.ts", "out.avi", "out.hevc", "out.apng"])
def test_each_container_has_a_default_that_works(convert, output):
    ffmpeg(f"{VIDEO} -f lavfi -i sine=d=1 -c:a aac in.mp4")
    convert(f"in.mp4 {output} --rife @blend")
    assert psnr(pixels(output, 64, 48)[::2], pixels("in.mp4", 64, 48), 255) > 28


@pytest.mark.parametrize("output", ["out.avi", "out.wmv"])
def test_old_codecs_are_not_starved_by_their_default_bit_rate(convert, output):
    ffmpeg("-f lavfi -i testsrc2=s=640x360:r=25:d=2 -c:v ffv1 in.mkv")
    convert(f"in.mkv {output} --rife @blend --factor 1")
    assert psnr(pixels(output, 640, 360)[-1], pixels("in.mkv", 640, 360)[-1], 255) > 42


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's scheduler")
def test_av1_leaves_no_real_time_priority_behind(convert):
    ffmpeg(f"{VIDEO} -frames:v 2 in.mkv")
    convert("in.mkv out.webm --rife @blend")
    assert os.sched_getscheduler(0) != os.SCHED_FIFO
