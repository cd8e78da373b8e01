"""Stills give what a viewer shows, however they are stored."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.media.files import ffmpeg, left_behind, pixels, shape
from tests.media.images.files import PIXELS, SAME, SMOOTH, ball, box, distance, heif_grid, shown, stored
from vstrt.media.images.arrays import to_vips
from vstrt.media.images.chunks import png_file
from vstrt.media.images.kinds import kind_of
from vstrt.media.images.read.stills import open_still

DEEP = (PIXELS * np.uint16(256) + np.random.default_rng(1).integers(0, 256, PIXELS.shape, np.uint16)).astype(np.uint16)


def read(path):
    return open_still(Path(path), kind_of(Path(path))).pixels()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("kind", "pix_fmt"), [("avif", "yuv420p"), ("heic", "yuv420p"), ("heic", "yuv420p10le")])
def test_a_grid_is_joined_cropped_and_turned(kind, pix_fmt):
    whole = np.asarray(SMOOTH.resize((100, 70)))
    crop = box(b"clap", struct.pack(">8i", 80, 1, 60, 1, -4, 1, 1, 1))
    heif_grid("in", kind, whole, crop, box(b"irot", b"\1"), pix_fmt=pix_fmt)
    found = read("in")
    assert found.dtype == (np.uint16 if "10" in pix_fmt else np.uint8)
    assert distance(found / np.iinfo(found.dtype).max * 255, np.rot90(whole[6:66, 6:86])) < 2


@pytest.mark.parametrize("compression", ["jpeg", "tiff_lzw", "packbits", "tiff_adobe_deflate", "lzma", "zstd"])
def test_compressed_tiffs(compression):
    SMOOTH.save("in.tif", compression=compression)
    assert distance(read("in.tif"), PIXELS) <= 2 * (compression == "jpeg")


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "CMYK", "YCbCr", "LAB"])
def test_tiffs_of_each_mode(mode):
    image = SMOOTH.convert(mode)
    image.save("in.tif", compression={"1": "group4", "YCbCr": "jpeg"}.get(mode))
    right = np.atleast_3d(image.convert({"1": "L", "L": "L", "LA": "LA"}.get(mode, "RGB")))
    assert distance(read("in.tif"), right) <= 2 * (mode == "YCbCr")


@pytest.mark.parametrize("layout", [{"tile": True, "tile_width": 16, "tile_height": 16}, {"bigtiff": True}])
def test_deep_tiffs(layout):
    to_vips(DEEP).tiffsave("in.tif", compression="deflate", **layout)
    assert np.array_equal(read("in.tif"), DEEP)


def test_lab_is_turned_into_rgb():
    to_vips(PIXELS).colourspace("labs").tiffsave("in.tif")
    assert distance(read("in.tif") / 257, PIXELS) < 1


@pytest.mark.parametrize("ending", ["tif", "avif"])
def test_premultiplied_alpha_is_undone(ending):
    veiled = np.dstack([PIXELS, np.full((48, 64), 128, np.uint8)])
    if ending == "tif":
        to_vips(veiled).tiffsave("in.tif", premultiply=True)
    else:
        Image.fromarray(veiled).save("in.avif", alpha_premultiplied=True, quality=100, subsampling="4:4:4", speed=9)
    assert distance(read(f"in.{ending}"), veiled) < 1.5


@pytest.mark.parametrize("mode", ["P", "RGB", "L"])
def test_a_png_with_one_transparent_colour(mode):
    image = ball(4).convert("RGB").convert(mode)
    image.save("in.png", transparency=image.getpixel((0, 0)))
    assert np.array_equal(read("in.png")[..., -1], np.asarray(ball(4))[..., 3])


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif", "avif"])
def test_every_orientation(ending):
    for orientation in range(1, 9):
        turned = SMOOTH.copy()
        turned.getexif()[0x112] = orientation
        fine = {} if ending == "tif" else {"quality": 95, "speed": 9}
        SMOOTH.save(f"in.{ending}", exif=turned.getexif().tobytes(), **fine)
        assert distance(read(f"in.{ending}"), ImageOps.exif_transpose(turned)) < 2.5, orientation


@pytest.mark.parametrize(("name", "kind"), [("IN.JPG", "PNG"), ("in.png", "JPEG"), ("in", "TIFF"), ("in.jpg", "WEBP")])
def test_endings_do_not_matter(convert, name, kind):
    SMOOTH.save(name, kind, **({} if kind == "TIFF" else {"quality": 95}))
    assert "warning" not in convert(name, "OUT.PNG", SAME)
    assert distance(shown("OUT.PNG"), PIXELS) < 2


def test_progressive_loading_is_no_interlacing(convert):
    to_vips(PIXELS).pngsave("in.png", interlace=True)
    assert "interlace" not in convert("in.png out.png", SAME)
    assert np.array_equal(stored("out.png"), PIXELS)


def test_further_pages_are_named(convert):
    SMOOTH.save("in.tif", save_all=True, append_images=[ball(0).resize((9, 9))])
    assert "all but the first of its 2 pages" in convert("in.tif out.tif", SAME)
    assert np.array_equal(stored("out.tif"), PIXELS)


def test_a_raw_file_is_not_taken_for_its_preview(convert):
    SMOOTH.save("in.dng", "TIFF", tiffinfo={254: 1, 330: 8})
    assert "camera's raw file" in convert("in.dng out.png", SAME, status=1)


@pytest.mark.parametrize("ending", ["png", "tif", "webp", "avif", "bmp"])
def test_a_file_that_is_cut_short_gives_one_line(convert, ending):
    SMOOTH.save(path := Path(f"in.{ending}"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    (line,) = convert(path, "out.png", SAME, status=1).splitlines()
    assert f"{path} is damaged" in line
    assert left_behind(path.name) == []


def test_a_jpeg_that_is_cut_short_gives_its_top(convert, caplog):
    SMOOTH.save(path := Path("in.jpg"), quality=98)
    path.write_bytes(path.read_bytes()[:-200])
    assert convert("in.jpg out.png", SAME).count("damaged or cut short") == 1
    assert distance(shown("out.png")[:16], PIXELS[:16]) < 2
    assert not [record for record in caplog.records if record.name == "pyvips"]  # No Python may run in its handler.


def test_a_jpeg_that_cannot_be_decoded_at_all_gets_one_message(convert):
    SMOOTH.save(path := Path("in.jpg"))
    data = bytearray(path.read_bytes())
    data[data.index(b"\xff\xda") + 6] = 0x33  # The scan names Huffman tables that are not there.
    path.write_bytes(data)
    (line,) = convert("in.jpg out.png", SAME, status=1).splitlines()
    assert "in.jpg is damaged" in line and "recursion" not in line


def test_a_vast_size_is_refused_from_the_header(convert):
    header = b"IHDR", struct.pack(">2I5B", 60000, 60000, 8, 6, 0, 0, 0)
    Path("in.png").write_bytes(png_file(header, (b"IDAT", zlib.compress(bytes(10**6)))))
    assert "past the size limit of 16384" in convert("in.png out.png", SAME, status=1)


def test_numbered_images_of_mixed_kinds(convert):
    """A gray first frame, as optimisers save a black one, must not take the colour from the rest."""
    SMOOTH.convert("L").save("1.tif")
    SMOOTH.save("2.tif", compression="jpeg")
    to_vips(DEEP).tiffsave("3.tif", tile=True)
    convert("%d.tif out/%d.png --rife @blend --factor 1")
    assert distance(stored("out/2.png") / 257, PIXELS) < 2
    assert np.array_equal(stored("out/3.png"), DEEP)
    convert("%d.tif out.mkv --rife @blend --codec ffv1 --start 0.04 --resume --segment-seconds 0.04")
    assert shape("out.mkv") == (4, 64, 48)
    assert distance(pixels("out.mkv", 64, 48, "rgb24")[0], PIXELS) < 2


@pytest.mark.parametrize("ending", ["tga", "ppm", "dpx", "exr", "bmp"])
def test_other_formats_go_both_ways(convert, ending):
    SMOOTH.save("in.png")
    convert(f"in.png between.{ending}", SAME)
    convert(f"between.{ending} out.png", SAME)
    assert distance(pixels("out.png", 64, 48, "rgb24")[0], PIXELS) < 1


@pytest.mark.parametrize("making", ["-pix_fmt yuvj444p -c:v ljpeg in.jpg", "-c:v jpegls -f image2 in.jpg"])
def test_lossless_jpegs(convert, making):
    SMOOTH.save("plain.png")
    ffmpeg(f"-i plain.png {making}")
    convert("in.jpg out.png", SAME)
    assert distance(stored("out.png"), PIXELS) < 1


def test_a_stream_of_jpegs_is_video(convert):
    ffmpeg("-f lavfi -i testsrc2=s=64x48:d=0.12 in.mjpeg")
    convert("in.mjpeg out.mkv --rife @blend")
    assert shape("out.mkv") == (6, 64, 48)


@pytest.mark.parametrize(
    ("name", "size", "dtype"),
    [
        ("RGB_10__29x100.heif", (100, 29, 3), np.uint16),
        ("kimono.crop.avif", (330, 385, 3), np.uint8),
        ("plum-blossom-small.profile0.8bpc.yuv420.alpha-full.avif", (128, 128, 4), np.uint8),
        ("sofa_grid1x5_420.avif", (770, 1024, 3), np.uint8),
        ("tiff_16bit_RGB.tiff", (40, 100, 3), np.uint16),
        ("tiff_strip_cmyk_jpeg.tif", (100, 100, 3), np.uint8),
    ],
)
def test_real_files(real_media, name, size, dtype):
    found = read(real_media / name)
    assert (found.shape, found.dtype) == (size, dtype)
    assert found.std() > np.iinfo(dtype).max / 20
    if ".tif" in name:
        assert distance(found / np.iinfo(dtype).max * 255, shown(real_media / name)) < 1
