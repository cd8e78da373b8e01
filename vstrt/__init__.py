"""Frame interpolation and upscaling for video, on TensorRT."""

from vstrt.errors import VstrtError

__version__ = "0.1.0"
__all__ = ["VstrtError"]
