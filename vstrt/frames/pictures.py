"""Pictures as programs hold them (arrays, tensors and Pillow's images), as plain samples and back."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image, fromarray

from vstrt.errors import UsageError

type Array = NDArray[Any]

_CHANNELS = (1, 3, 4)
_TYPES = {"u1": "u1", "u2": "u2", "f2": "f2", "f4": "f4", "f8": "f4"}
"""From each type that is taken to that in which it is processed."""
_BRIGHTEST = 16
"""Floats may pass white, but one past this is a level out of 255."""
_DEEP_MODES = ("I;16", "I;16B", "I;16L", "F", "I")


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def as_array(value: Any) -> Array:
    """The value as NumPy's array, with no copy where its owner allows that."""
    try:
        return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
    except (TypeError, RuntimeError, BufferError, ValueError) as error:
        raise UsageError(f"NumPy cannot read this {type(value).__name__}, which must be on the CPU: {error}") from error


def describe(value: object) -> str:
    if isinstance(value, Image):
        return f"an image of {value.width}x{value.height}"
    return f"{value.shape} {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"


@dataclass(frozen=True)
class _OfArray:
    """How an array holds a picture."""

    dtype: np.dtype[Any]
    axes: str
    """In order, by their letters: a batch of one (n), height, width and channels."""

    @classmethod
    def of(cls, array: object) -> Self:
        if isinstance(array, np.ndarray) and array.dtype.str[1:] in _TYPES:
            batch = "n" * (array.ndim == 4 and len(array) == 1)
            match array.shape[len(batch) :]:
                case _, _:
                    return cls(array.dtype, "hw")
                case _, _, channels if channels in _CHANNELS:
                    return cls(array.dtype, batch + "hwc")
                case channels, _, _ if channels in _CHANNELS:
                    return cls(array.dtype, batch + "chw")
        raise UsageError(
            "a frame must be a PyAV VideoFrame, a PIL image, or an array of uint8, uint16 or floats "
            f"with 1, 3 or 4 channels, first or last, not {describe(array)}"
        )

    def samples(self, array: Array) -> Array:
        array = array[0] if "n" in self.axes else array
        array = np.moveaxis(array, 0, 2) if self.axes.endswith("chw") else np.atleast_3d(array)
        return array.astype(_TYPES[self.dtype.str[1:]], copy=False)

    def picture(self, samples: Array) -> Array:
        array = np.moveaxis(samples, 2, 0) if self.axes.endswith("chw") else samples
        array = array[None] if "n" in self.axes else array[..., 0] if self.axes == "hw" else array
        return np.ascontiguousarray(array, self.dtype)


@dataclass(frozen=True)
class _OfImage:
    """How a PIL image holds a picture. A palette or inks cannot hold the result, which is then RGB."""

    mode: str
    info: dict[Any, Any]

    @classmethod
    def of(cls, image: Image) -> Self:
        gray = image.mode in ("1", "L", "LA", "La")
        mode = ("L" if gray else "RGB") + "A" * image.has_transparency_data
        stale = {"transparency", "background", *["icc_profile"] * (image.mode in ("CMYK", "LAB"))}
        info = {key: value for key, value in image.info.items() if key not in stale}
        return cls(image.mode if image.mode in _DEEP_MODES else mode, info)

    def samples(self, image: Image) -> Array:
        if self.mode not in _DEEP_MODES:
            return np.atleast_3d(np.asarray(image.convert("RGBA" if self.mode == "LA" else self.mode)))
        samples = np.atleast_3d(np.asarray(image))
        if self.mode == "I" and not 0 <= samples.min() <= samples.max() < 2**16:
            raise UsageError("an image of mode I must have levels from 0 to 65535; scale them, or pass floats")
        return samples.astype("f4" if self.mode == "F" else "u2")

    def picture(self, samples: Array) -> Image:
        image = fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
        image = image.convert(self.mode) if self.mode in ("LA", "I") else image
        image.info = dict(self.info)
        return image


class Pictures:
    """Pictures of the first one's kind. Their samples are height x width x 1, 3 or 4: uint8, uint16, or floats to 1."""

    def __init__(self, first: object) -> None:
        first = as_array(first) if is_array(first) else first
        self._kind: Any = _OfImage.of(first) if isinstance(first, Image) else _OfArray.of(first)
        self._like = describe(first)

    def samples(self, number: int, picture: object) -> Array:
        """A picture's samples, which may be a view of it."""
        picture = as_array(picture) if is_array(picture) else picture
        if describe(picture) != self._like:
            raise UsageError(f"frame {number} is {describe(picture)}, but the first was {self._like}; make them alike")
        samples: Array = self._kind.samples(picture)
        if samples.dtype.kind == "f" and (peak := samples[::4, ::4].max(initial=0)) > _BRIGHTEST:
            raise UsageError(f"floats run from 0 to 1, but frame {number} reaches {peak:g}; divide it by 255")
        return samples

    def picture(self, samples: Array) -> Any:
        return self._kind.picture(samples)
