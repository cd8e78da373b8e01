"""Frames, delays and loop counts, from each animated format to each."""

import itertools
import struct
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.conversion.resume.support import plan_of_old_job
from tests.media.files import VIDEO, ffmpeg, pixels, probe, times
from tests.media.images.files import LIGHT, SAME, SMOOTH, ball, distance, played, profile_named
from tests.media.images.test_reading import DEEP
from vstrt.media.decode.source import Source
from vstrt.media.encode.target import Target
from vstrt.media.images.arrays import to_vips
from vstrt.media.images.chunks import avif_plays
from vstrt.media.images.kinds import kind_of
from vstrt.media.images.read.animations import open_animation
from vstrt.options.settings import Settings

ENDINGS = ["gif", "webp", "png", "avif"]
BLEND = "--rife @blend --scene-threshold 0"


def animate(path, frames, delays, **options):
    usual = {"gif": {"disposal": 2}, "webp": {"lossless": True}, "avif": {"quality": 95, "speed": 9}}
    frames[0].save(
        path, save_all=True, append_images=frames[1:], duration=delays, **usual.get(path.split(".")[1], {}) | options
    )


def read(path):
    return open_animation(Path(path), kind_of(Path(path)))


@pytest.mark.parametrize(("source", "output"), list(itertools.product(ENDINGS, repeat=2)))
def test_each_becomes_any(convert, source, output):
    frames = [ball(0), ball(12), ball(30)]
    animate(f"in.{source}", frames, [40, 250, 100])
    assert "warning" not in convert(f"in.{source} out.{output}", SAME)
    results, delays = played(f"out.{output}")
    assert delays == [40, 250, 100]
    for result, frame in zip(results, frames, strict=True):
        assert distance(result[..., 3], np.asarray(frame)[..., 3]) < 1
        assert distance(result[result[..., 3] > 250, :3].mean(0), LIGHT) < 3


@pytest.mark.parametrize(("repeats", "plays"), [(None, 1), (0, 0), (2, 3)])
def test_the_loop_count_goes_round_all_of_them(convert, repeats, plays):
    """A GIF counts repeats, and the others count plays."""
    animate("in.gif", [ball(0), ball(12)], 100, **({} if repeats is None else {"loop": repeats}))
    for source, output in itertools.pairwise(["in.gif", "a.avif", "b.webp", "c.apng", "d.gif"]):
        convert(source, output, SAME)
    assert [Image.open(name).info.get("loop") for name in ("b.webp", "c.apng", "d.gif")] == [plays, plays, repeats]
    data = Path("a.avif").read_bytes()
    assert struct.unpack_from(">Q", data, data.index(b"tkhd") + 32)[0] == (200 * plays or 2**64 - 1)


def test_the_loop_count_of_ffmpegs_avif(tmp_path):
    ffmpeg(f"{VIDEO} -frames:v 2 -c:v libsvtav1 -vf scale=64:64 {tmp_path}/in.avif")
    assert avif_plays((tmp_path / "in.avif").read_bytes()) == 0


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_doubled_rate_halves_each_delay(convert, ending):
    animate(f"in.{ending}", [Image.new("RGB", (64, 48), (level,) * 3) for level in (0, 100, 200)], [100, 60, 200])
    convert(f"in.{ending} out.{ending}", BLEND)
    results, delays = played(f"out.{ending}")
    assert (delays[:4], sum(delays)) == ([50, 50, 30, 30], 360)  # WebP joins the last two, which are alike.
    assert [result[9, 9, 0] for result in results[:5]] == pytest.approx([0, 50, 100, 150, 200], abs=2)


def test_an_animated_avif_becomes_one_track(convert):
    animate("in.avif", [ball(4 * n).convert("RGB") for n in range(5)], 100)
    convert("in.avif out.mkv", BLEND)
    assert len(probe("out.mkv")["streams"]) == 1
    assert times("out.mkv") == pytest.approx(np.arange(10) / 20)


@pytest.mark.parametrize(("ending", "delay"), [("gif", 0), ("gif", 10), ("webp", 0), ("png", 0)])
def test_no_delay_is_a_tenth_of_a_second(tmp_path, monkeypatch, ending, delay):
    monkeypatch.chdir(tmp_path)
    animate(f"in.{ending}", [ball(0), ball(12), ball(20)], [delay, 50, delay])
    assert read(f"in.{ending}").delays == [Fraction(1, 10), Fraction(1, 20), Fraction(1, 10)]


def test_gif_frames_are_never_too_short_for_browsers(convert):
    animate("in.gif", [ball(4 * n) for n in range(4)], [100, 20, 100, 100])
    assert "1 frame(s) are left out" in convert("in.gif out.gif", BLEND)
    assert played("out.gif")[1] == [50, 50, 20, 50, 50, 50, 50]
    assert "give --fps 90" in convert("in.gif out.webp --fps 120", BLEND, status=2)


@pytest.mark.parametrize("ending", ["gif", "png"])
def test_disposal(tmp_path, monkeypatch, ending):
    """A frame that leaves, one that is undone, and one that is cleared away."""
    monkeypatch.chdir(tmp_path)
    frames = [ball(left) for left in (0, 33, 16, 8)]
    options = {"disposal": [1, 3, 2, 1]} if ending == "gif" else {"disposal": [0, 2, 1, 0], "blend": 1}
    animate(f"in.{ending}", frames, 100, **options)
    right = pixels(f"in.{ending}", 64, 48, "rgba")[..., 3]
    assert right[1].sum() > 1.9 * right[0].sum()
    assert np.array_equal([frame[..., 3] for frame in read(f"in.{ending}").frames()], right)


def test_half_transparent_frames_are_blended(tmp_path):
    below, above = (Image.new("RGBA", (8, 8), colour) for colour in ((200, 0, 0, 255), (0, 0, 200, 128)))
    below.save(tmp_path / "in.png", save_all=True, append_images=[above], blend=1, duration=100)
    assert list(read(tmp_path / "in.png").frames())[1][0, 0].tolist() == [100, 0, 100, 255]


def test_an_apngs_cover_is_no_frame(tmp_path):
    SMOOTH.convert("RGBA").save(
        tmp_path / "in.png", save_all=True, append_images=[ball(0), ball(9)], default_image=True
    )
    assert np.array_equal(list(read(tmp_path / "in.png").frames()), [ball(0), ball(9)])


def test_a_gif_is_cleared_after_an_opaque_frame(convert):
    animate("in.png", [SMOOTH.convert("RGBA"), ball(0)], 100)
    convert("in.png out.gif", SAME)
    assert np.array_equal(played("out.gif")[0][1][..., 3], np.asarray(ball(0))[..., 3])


def test_sixteen_bits_exact_times_and_a_profile_in_an_apng(convert):
    for number in 1, 2:
        to_vips(DEEP // number).pngsave(f"{number}.png", profile="p3")
    convert("%d.png out.apng --source-fps 30 --factor 1", BLEND)
    result = read("out.apng")
    assert np.array_equal(list(result.frames()), [DEEP, DEEP // 2])
    assert (result.delays, result.header.metadata.profile) == ([Fraction(1, 30)] * 2, profile_named("p3"))
    assert distance(pixels("out.apng", 64, 48, "rgb24")[1], DEEP / 514) < 1


def test_a_deep_animated_avif_keeps_its_bits(convert):
    ramp = "color=s=256x64:d=0.08,format=yuv420p10le,geq=lum=200+X/2:cb=512:cr=512"
    ffmpeg(f"-f lavfi -i {ramp} -c:v libsvtav1 -qp 1 -colorspace bt709 in.avif")
    (first, _) = read("in.avif").frames()
    assert len(np.unique(first[9, :, 1])) > 100
    assert first[9, 128, 1] / 65535 == pytest.approx((264 - 64) / 876, abs=0.003)


@pytest.mark.parametrize("flags", ["", "--resume --segment-seconds 0.1"])
def test_video_becomes_an_animated_webp(convert, flags):
    ffmpeg(f"{VIDEO} -frames:v 5 -vf hue=b=n/2 -pix_fmt yuv444p -colorspace smpte170m in.mkv")
    convert("in.mkv out.webp --encoder-option lossless=1", BLEND, flags)
    results, delays = played("out.webp")
    assert (delays[:8], sum(delays), Image.open("out.webp").info["loop"]) == ([20] * 8, 200, 0)
    assert distance(results[4][..., :3], pixels("in.mkv", 64, 48, "rgb24")[2]) < 5


@pytest.mark.parametrize("ending", ["gif", "png"])
def test_an_animation_that_is_cut_short_gives_its_first_frames(convert, ending):
    animate(f"in.{ending}", [SMOOTH.rotate(30 * n) for n in range(4)], 100)
    path = Path(f"in.{ending}")
    path.write_bytes(path.read_bytes()[:-500])
    assert "cut short" in convert(path, "out.webp", SAME)
    assert len(played("out.webp")[0]) in (3, 4)


def test_a_large_gif_ends_before_a_frame_that_is_cut_short(convert):
    animate("in.gif", [SMOOTH.rotate(30 * n).resize((16, 6000)) for n in range(3)], 100)
    Path("in.gif").write_bytes(Path("in.gif").read_bytes()[:-500] + b"\0;")
    assert len(list(read("in.gif").frames())) == 2


@pytest.mark.parametrize(("box", "place", "value"), [(b"stsz", 16, 2**32 - 9999), (b"stco", 8, 0)])
def test_an_avif_whose_table_of_frames_is_wrong_is_refused(convert, box, place, value):
    animate("in.avif", [ball(4 * n).convert("RGB") for n in range(3)], 100)
    data = bytearray(Path("in.avif").read_bytes())
    struct.pack_into(">I", data, data.index(box) + place, value)
    Path("in.avif").write_bytes(data)
    assert "in.avif is damaged" in convert("in.avif out.gif", SAME, status=1)


def test_a_released_job_goes_on_as_it_began(convert):
    """Its journal has version 1, and its segments came from FFmpeg."""
    animate("in.gif", [ball(0), ball(12)], 100)
    ends = Source(Path("in.gif")), Target(Path("out.gif"))
    plan = plan_of_old_job(1, {"--codec": "gif"}, *ends, Settings.build({"factor": 1, "resume": True}))
    assert (plan.encoding.codec, plan.encoding.pix_fmt, plan.clip.source.images) == ("gif", "pal8", None)


def test_the_real_animation(convert, real_media):
    convert(real_media / "colors-animated-8bpc.avif", "out.png --factor 1", BLEND)
    assert np.array_equal(played("out.png")[0], played(real_media / "colors-animated-8bpc.avif")[0])
    assert played("out.png")[1] == [33.3] * 5
