"""Depth, alpha, colours and notes go from each format into each that can hold them, or are named as lost."""

import struct
from pathlib import Path

import numpy as np
import pi_heif
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from tests.media.files import left_behind, pixels, video
from tests.media.images.files import (
    LIGHT,
    PIXELS,
    SAME,
    SMOOTH,
    ball,
    distance,
    heif_grid,
    linear_gray_profile,
    nclx,
    profile_named,
    shown,
    stored,
)
from tests.media.images.test_reading import DEEP
from vstrt.media.images.arrays import to_vips
from vstrt.media.images.chunks import png_chunks

TAG = ExifTags.Base
WITH_NOTES = ["png", "jpg", "tif", "webp", "avif"]


def shown_small(path):
    return pixels(path, 64, 48, "rgb24")[0] if path.endswith(("mkv", "tga")) else shown(path)


def with_chunks(image, **chunks):
    info = PngImagePlugin.PngInfo()
    for name, data in chunks.items():
        info.add(name.encode(), data)
    image.save("in.png", pnginfo=info)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("ending", ["png", "tif"])
def test_sixteen_bits_stay(convert, ending, channels):
    source = np.dstack([DEEP, DEEP[::-1, :, 0]])[..., -channels:]
    to_vips(source).write_to_file(f"in.{ending}")
    convert(f"in.{ending} out.{ending}", SAME)
    assert np.array_equal(stored(f"out.{ending}"), source)


def test_a_deep_transparent_photo_is_upscaled(convert):
    source = np.dstack([DEEP, DEEP[::-1, :, 0] | 1])
    to_vips(source).copy(xres=300 / 25.4, yres=300 / 25.4).pngsave("in.png", profile="p3")
    convert("in.png out.tif --upscale @double")
    assert np.array_equal(stored("out.tif"), source.repeat(2, 0).repeat(2, 1))
    with Image.open("out.tif") as result:
        assert result.info["icc_profile"] == profile_named("p3")
        assert result.info["dpi"] == pytest.approx((300, 300), abs=0.01)


def test_depth_in_other_formats(convert):
    to_vips(DEEP).pngsave("in.png")
    assert "warning" not in convert("in.png out.avif --encoder-option quality=99", SAME)
    assert pi_heif.open_heif("out.avif").info["bit_depth"] == 12
    assert distance(stored("out.avif"), DEEP) < 200
    assert "holds 8 bits" in convert("in.png out.jpg", SAME)


def test_floats_stay(convert):
    bright = (DEEP / 30000).astype(np.float32)
    to_vips(bright).tiffsave("in.tif")
    convert("in.tif out.tif", SAME)
    assert stored("out.tif") == pytest.approx(bright, abs=1e-6)
    assert "clipped" in convert("in.tif out.png", SAME)
    assert stored("out.png") / 65535 == pytest.approx(bright.clip(0, 1), abs=1e-4)


@pytest.mark.parametrize("ending", ["png", "tif", "webp", "avif", "gif", "bmp"])
def test_alpha_stays(convert, ending):
    ball(16).save(f"in.{ending}")
    convert(f"in.{ending} out.{ending}", SAME)
    result = pixels("out.bmp", 64, 48, "rgba")[0] if ending == "bmp" else stored(f"out.{ending}")
    assert distance(result[..., 3], np.asarray(ball(16))[..., 3]) < 1
    assert distance(result[23, 31, :3], LIGHT) < 3


def test_transparency_becomes_white_in_a_jpeg(convert):
    Image.new("RGBA", (64, 48), (0, 0, 200, 51)).save("in.png")
    assert convert("in.png out.jpg", SAME).count("transparency is lost") == 1
    assert distance(shown("out.jpg")[9, 9], (204, 204, 244)) < 1.5


def test_generated_frames_have_no_dark_fringe(convert):
    for number in 1, 2:
        ball(12 * number).save(f"{number}.png")
    convert("%d.png out/%d.png --rife @blend --scene-threshold 0")
    middle = stored("out/2.png")
    assert 128 in middle[..., 3] or 127 in middle[..., 3]
    assert (middle[middle[..., 3] > 0, :3] == LIGHT).all()


@pytest.mark.parametrize("ending", [*WITH_NOTES, "gif", "bmp", "tga", "mkv"])
def test_a_wide_profile_is_kept_or_applied(convert, ending):
    SMOOTH.save("in.png", icc_profile=profile_named("p3"))
    assert distance(shown("in.png"), PIXELS) > 5
    convert(f"in.png out.{ending}", SAME, "--codec ffv1" * (ending == "mkv"))
    undithered = 4 if ending == "gif" else 1
    found, right = (Image.fromarray(shown_small(it)).reduce(undithered) for it in (f"out.{ending}", "in.png"))
    assert distance(found, right) < 3
    if ending in WITH_NOTES:
        assert Image.open(f"out.{ending}").info["icc_profile"] == profile_named("p3")


@pytest.mark.parametrize(("source", "ending"), [("jpg", "jpg"), ("tif", "png")])
def test_inks_become_rgb_through_their_profile(convert, source, ending):
    SMOOTH.convert("CMYK").save(f"in.{source}", icc_profile=profile_named("cmyk"))
    convert(f"in.{source} out.{ending}", SAME)
    assert Image.open(f"out.{ending}").info["icc_profile"][16:20] == b"RGB "
    assert distance(shown_small(f"out.{ending}"), shown(f"in.{source}")) < 2


@pytest.mark.parametrize(("mode", "ending"), [("L", "jpg"), ("LA", "png"), ("L", "webp"), ("LA", "avif")])
def test_a_gray_profile_goes_with_gray_alone(convert, mode, ending):
    Image.new(mode, (64, 48), (55, 255)[: len(mode)]).save("in.png", icc_profile=linear_gray_profile())
    convert(f"in.png out.{ending}", SAME)
    assert distance(shown(f"out.{ending}")[9, 9], [128] * 3) < 1.5
    assert bool(Image.open(f"out.{ending}").info.get("icc_profile")) == (ending in ("jpg", "png"))


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_pngs_gamma(convert, mode):
    with_chunks(Image.new("L", (64, 48), 55).convert(mode), gAMA=struct.pack(">I", 100000), tEXt=b"Title\0Dusk")
    convert("in.png out.png", SAME)
    with Image.open("out.png") as result:
        assert (result.info, result.mode, np.unique(result).tolist()) == ({"gamma": 1, "Title": "Dusk"}, mode, [55])
    assert "a PNG's texts" in convert("in.png out.jpg", SAME)
    assert distance(shown("out.jpg")[9, 9], [128] * 3) < 1.5


def test_h273_codes_are_kept_or_become_a_profile(convert):
    heif_grid("in.heic", "heic", PIXELS, nclx(12, 13))
    SMOOTH.save("like.png", icc_profile=profile_named("p3"))
    for ending in "jpg", "png", "avif", "mp4":
        convert(f"in.heic out.{ending}", SAME)
    assert distance(shown_small("out.jpg"), shown("like.png")) < 2.5
    assert dict(png_chunks(Path("out.png").read_bytes()))[b"cICP"] == bytes([12, 13, 0, 1])
    assert pi_heif.open_heif("out.avif").info["nclx_profile"]["color_primaries"] == 12
    assert video("out.mp4")["color_primaries"] == "smpte432"


def test_hdr_stays_or_is_named(convert):
    heif_grid("in.heic", "heic", np.full((48, 64, 3), 148, np.uint8), nclx(9, 16), pix_fmt="yuv420p10le")
    assert "warning" not in convert("in.heic out.avif", SAME)
    info = pi_heif.open_heif("out.avif").info
    assert (info["bit_depth"], info["nclx_profile"]["transfer_characteristics"]) == (10, 16)
    assert distance(shown("out.avif")[9, 9], [148] * 3) < 1.5
    assert "cannot hold HDR" in convert("in.heic out.jpg", SAME)
    assert distance(shown("out.jpg")[9, 9], [225] * 3) < 3  # 203 cd/m2, which is paper white, at three quarters.


def photo_exif():
    exif = Image.Exif()
    exif.update({TAG.Make: "Maker", TAG.Orientation: 6, TAG.Copyright: "Someone"})
    exif[ExifTags.IFD.Exif] = {TAG.DateTimeOriginal: "2020:01:02 03:04:05", TAG.ExifImageWidth: 64}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return exif


@pytest.mark.parametrize("ending", [*WITH_NOTES, "avif --pix-fmt yuv444p10le", "tif --pix-fmt rgb48le"])
def test_exif_xmp_and_dpi_there_and_back(convert, ending):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6" xmp:Rating="5"/></x:xmpmeta>'
    SMOOTH.save("in.jpg", exif=photo_exif(), dpi=(300, 300), xmp=xmp, quality=95)
    assert "warning" not in convert(f"in.jpg out.{ending}", SAME)
    convert(path := f"out.{ending.split()[0]}", "again.jpg", SAME)
    for each in path, "again.jpg":
        with Image.open(each) as image:
            exif = image.getexif()
            assert (exif[TAG.Make], exif[TAG.Copyright], exif.get(TAG.Orientation, 1)) == ("Maker", "Someone", 1)
            assert exif.get_ifd(ExifTags.IFD.Exif)[TAG.DateTimeOriginal] == "2020:01:02 03:04:05"
            assert exif.get_ifd(ExifTags.IFD.Exif).get(TAG.ExifImageWidth, image.width) == image.width
            assert exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] == "N"
            assert float(image.info.get("dpi", [exif.get(TAG.XResolution)])[0]) == pytest.approx(300, abs=0.01)
            assert b'<rdf:Description xmp:Rating="5"/>' in image.info["xmp"]
    assert distance(shown(path), np.rot90(PIXELS, -1)) < 3


@pytest.mark.parametrize("ending", ["png", "jpg", "tif", "bmp"])
def test_a_density_keeps_the_shape_of_a_pixel(convert, ending):
    SMOOTH.save(f"in.{ending}", dpi=(200, 100))
    convert(f"in.{ending} out.{ending}", SAME)
    assert Image.open(f"out.{ending}").info["dpi"] == pytest.approx((200, 100), abs=0.01)
    convert(f"in.{ending} out.mp4", SAME)
    assert video("out.mp4")["sample_aspect_ratio"] == "1:2"


def test_nothing_is_made_up(convert):
    SMOOTH.save("in.png")
    convert("in.png out.png", SAME)
    assert {name for name, _ in png_chunks(Path("out.png").read_bytes())} == {b"IHDR", b"IDAT"}


def test_each_numbered_photo_keeps_its_own_exif(convert):
    for number in 1, 2, 3:
        exif = Image.Exif()
        exif[TAG.Model] = str(number)
        SMOOTH.save(f"{number}.jpg", exif=exif)
    convert("%d.jpg out/%d.avif", SAME)
    assert [Image.open(f"out/{number}.avif").getexif()[TAG.Model] for number in (1, 2, 3)] == ["1", "2", "3"]


def test_what_is_lost_is_named_first(convert):
    SMOOTH.save("in.jpg", exif=photo_exif(), xmp=b"<x hdrgm:Version='1'/>")
    log = convert("in.jpg out.bmp", SAME)
    assert "will lack its HDR gain map" in log and "cannot hold EXIF" in log
    assert "it will lack: " in convert("in.jpg out.jpg --encoder-option qmax=2", SAME)
    assert distance(shown("out.jpg"), np.rot90(PIXELS, -1)) < 3
    SMOOTH.save("in.webp", xmp=b"x" * 70000)
    assert "over 64 KB" in convert("in.webp out.jpg --overwrite", SAME)


def test_ffmpegs_flags_still_work(convert):
    SMOOTH.save("in.png")
    convert("in.png out.webp --codec libwebp --encoder-option lossless=1", SAME)
    assert np.array_equal(stored("out.webp"), PIXELS)
    convert("in.png gray.png --pix-fmt gray16be", SAME)
    assert distance(stored("gray.png")[..., 0] / 257, PIXELS @ [0.299, 0.587, 0.114]) < 6
    convert("in.png few.png --pix-fmt pal8", SAME)
    assert Image.open("few.png").mode == "P"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("out.webp --size 16384x8", 1, "past WebP's limit of 16383"),
        ("out.heic", 2, "write a .avif file"),
        ("out.jpg --encoder-option quality=fine", 2, "quality must be from 0 to 100"),
        ("out.jpg --factor 2", 2, "out-%06d.jpg"),
    ],
)
def test_mistakes_come_before_the_work(convert, arguments, status, message):
    SMOOTH.save("in.png")
    assert message in convert("in.png", arguments, "--upscale @double", status=status)
    assert left_behind("in.png") == []
