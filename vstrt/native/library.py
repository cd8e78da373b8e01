"""The compiled library. It is the plugin's too, so it lies where VapourSynth looks for plugins."""

import ctypes
import os
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from vstrt.errors import VstrtError

_PLANE = struct.Struct("Pqqiiii")


@cache
def library() -> ctypes.CDLL:
    """Each call of one of its functions releases the GIL."""
    package = find_spec("vapoursynth")
    folder = Path(package.origin if package and package.origin else "").parent / "plugins"
    try:
        return ctypes.CDLL(str(folder / ("vstrt_bridge.dll" if os.name == "nt" else "libvstrt_bridge.so")))
    except OSError as error:
        raise VstrtError(f"cannot load vstrt's library ({error}); install vstrt again, beside VapourSynth") from error


def described(planes: Iterable[NDArray[Any]]) -> bytes:
    """Two-dimensional arrays as native.h's `Plane`s. The caller keeps the arrays alive."""
    return b"".join(
        [_PLANE.pack(it.ctypes.data, *it.strides, *it.shape, it.itemsize, it.dtype.kind == "f") for it in planes]
    )


def copy_planes(targets: Sequence[NDArray[Any]], sources: Sequence[NDArray[Any]]) -> None:
    """Each has its target's shape and type. NumPy would give up the GIL for each, and winning it back costs more."""
    if [(it.shape, it.dtype) for it in targets] != [(it.shape, it.dtype) for it in sources]:
        raise ValueError("the planes do not match their targets")
    library().copy_planes(described(targets), described(sources), len(targets))
