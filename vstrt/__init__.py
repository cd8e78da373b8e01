"""Frame interpolation and upscaling for video, on TensorRT."""

from importlib import import_module
from typing import TYPE_CHECKING

from vstrt.errors import VstrtError
from vstrt.version import __version__ as __version__
from vstrt.worker.host.counters import Counters, counters

__all__ = [
    "RIFE",
    "Counters",
    "Deinterlace",
    "Enhance",
    "Model",
    "Summary",
    "Upscale",
    "VstrtError",
    "between",
    "convert",
    "counters",
    "process",
    "upscale",
]

# Each is imported on first use, so that `import vstrt` loads neither VapourSynth nor PyAV.
_LAZY = dict.fromkeys(["RIFE", "Deinterlace", "Enhance", "Model", "Upscale"], "vstrt.plugin.functions")
_LAZY |= dict.fromkeys(["between", "process", "upscale"], "vstrt.library")
_LAZY |= {"convert": "vstrt.conversion.command", "Summary": "vstrt.conversion.progress"}

if TYPE_CHECKING:
    from vstrt.conversion.command import convert
    from vstrt.conversion.progress import Summary
    from vstrt.library import between, process, upscale
    from vstrt.plugin.functions import RIFE, Deinterlace, Enhance, Model, Upscale
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'vstrt' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)

    def __dir__():
        return sorted({*globals(), *_LAZY})
