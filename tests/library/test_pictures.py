"""What notebooks hold goes in, and comes back in the same form."""

import numpy as np
import pytest
from PIL import Image

import vstrt

PIXELS = np.random.default_rng(0).integers(1, 256, (12, 16, 4), np.uint8)
RGB = PIXELS[..., :3]


class Tensor:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class Wrapped:
    def __init__(self, array):
        self._array = array

    def __array__(self, dtype=None, copy=None):
        if self._array is None:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self._array


@pytest.fixture
def doubled(models):
    return lambda picture, **options: vstrt.upscale(picture, models["double"], backend="cpu", **options)


@pytest.mark.parametrize("wrap", [np.asarray, Tensor, Wrapped])
@pytest.mark.parametrize(
    "form", [lambda it: it, lambda it: it.transpose(2, 0, 1), lambda it: it.transpose(2, 0, 1)[None]]
)
def test_arrays_and_tensors(doubled, form, wrap):
    result = doubled(wrap(form(RGB / 255)))
    assert result.dtype == np.float64 and result.flags.c_contiguous
    assert result == pytest.approx(form(RGB.repeat(2, 0).repeat(2, 1) / 255), abs=1e-6)


@pytest.mark.parametrize(
    ("mode", "returned"), [("RGB", "RGB"), ("P", "RGB"), ("CMYK", "RGB"), ("RGBA", "RGBA"), ("LA", "LA"), ("1", "L")]
)
def test_images(doubled, mode, returned):
    image = Image.fromarray(PIXELS if "A" in mode else RGB).convert(mode)
    image.info["dpi"] = 300, 300
    result = doubled(image)
    assert (result.mode, result.info["dpi"]) == (returned, (300, 300))
    assert np.array_equal(result, image.convert(returned).resize((32, 24), Image.Resampling.NEAREST))


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "i4"])
def test_deep_images_keep_their_depth(doubled, dtype):
    levels = RGB[..., 0].astype(int) * 251
    assert np.array_equal(doubled(Image.fromarray(levels.astype(dtype))), levels.repeat(2, 0).repeat(2, 1))


def test_a_batch_or_images_of_several_modes_are_frames(models):
    options = {"rife": models["blend"], "scene_threshold": 0, "backend": "cpu"}
    images = [Image.new("RGB", (16, 12), (level,) * 3) for level in (0, 102)]
    results = vstrt.process([images[0].convert("P"), images[1]], **options)
    assert [it.getpixel((0, 0))[0] for it in results] == [0, 51, 102, 102]
    batch = Tensor(np.array(images).transpose(0, 3, 1, 2))
    assert [(it.shape, it.max()) for it in vstrt.process(batch, **options)][1] == ((3, 12, 16), 51)
    assert vstrt.between(*images, **options).getpixel((0, 0)) == (51, 51, 51)


@pytest.mark.parametrize(
    ("picture", "options", "message"),
    [
        ("photo.jpg", {}, "vstrt.convert takes files"),
        (Wrapped(None), {}, "must be on the CPU: can't convert cuda"),
        (np.array([RGB, RGB]), {}, r"not \(2, 12, 16, 3\)"),
        (RGB.astype(float), {}, "divide it by 255"),
        (RGB[:0], {}, "16x0"),
        (RGB, {"factor": 2}, "no option factor"),
        (RGB, {"rife": "builtin"}, "no option rife"),
        (RGB, {"upscale": "builtin"}, "as model="),
    ],
)
def test_mistakes(doubled, picture, options, message):
    with pytest.raises(vstrt.VstrtError, match=message):
        doubled(picture, **options)
