"""The named tensors of a checkpoint, whatever its container and however its trainer wrapped them."""

from pathlib import Path
from typing import Any, Literal

import ml_dtypes
import numpy as np
import safetensors
from numpy.typing import NDArray

from vstrt.errors import VstrtError, one_line
from vstrt.models.checkpoints import torch_pickle

type Container = Literal["zip", "pickle", "safetensors"]

_WRAPPERS = ("params_ema", "params-ema", "params", "state_dict", "model_state_dict", "model", "net", "generator")
"""Keys under which trainers put the weights, best first."""
_PREFIXES = ("module.", "_orig_mod.", "netG.")
_SAFETENSORS_TYPES = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "I64": np.int64,
    "I32": np.int32,
    "I16": np.int16,
    "I8": np.int8,
    "U8": np.uint8,
    "BOOL": np.bool_,
}


def read_checkpoint(path: Path, container: Container) -> dict[str, NDArray[Any]]:
    """Floating-point tensors come back as contiguous float32, and weights are finite."""
    try:
        tensors = _read_safetensors(path) if container == "safetensors" else _read_pickle(path, container)
    except torch_pickle.ForeignObject as name:
        raise VstrtError(
            f"{path} holds the Python object {str(name)!r}, and vstrt never runs code from a pickle; "
            "if you trust the file, save its state_dict() alone, or export it to ONNX"
        ) from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        reason = one_line(error)[:200] or type(error).__name__
        raise VstrtError(
            f"{path} is truncated, damaged or not a checkpoint ({reason}); download or copy it again"
        ) from error
    if not tensors:
        raise VstrtError(f"{path} holds no named tensors; pass a checkpoint of a model's weights")
    return {name: _normal(path, name, value) for name, value in _without_prefixes(tensors).items()}


def _read_safetensors(path: Path) -> dict[str, NDArray[Any]]:
    tensors = {}
    for name, entry in safetensors.deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
        if entry["dtype"] not in _SAFETENSORS_TYPES:
            raise ValueError(f"{name} has the unsupported type {entry['dtype']}")
        tensors[name] = np.frombuffer(entry["data"], _SAFETENSORS_TYPES[entry["dtype"]]).reshape(entry["shape"])
    return dict(sorted(tensors.items()))


def _read_pickle(path: Path, container: Container) -> dict[str, NDArray[Any]]:
    saved = torch_pickle.read_zip(path) if container == "zip" else torch_pickle.read_legacy(path)
    views = _unwrap(saved) if isinstance(saved, dict) else {}
    torch_pickle.check_growth(path, sum(view.nbytes for view in views.values()))  # Each may be copied.
    return views


def _unwrap(saved: dict[Any, Any]) -> dict[str, NDArray[Any]]:
    for key in (*_WRAPPERS, *(saved if len(saved) == 1 else ())):
        if isinstance(saved.get(key), dict) and saved[key]:
            return _unwrap(saved[key])
    return {str(name): value.array() for name, value in saved.items() if isinstance(value, torch_pickle.StoredTensor)}


def _without_prefixes(tensors: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Where some names have a prefix, the rest are the trainer's own, like the counter of an averaged model."""
    for prefix in (*(f"{wrapper}." for wrapper in _WRAPPERS[:3]), *_PREFIXES):
        if any(name.startswith(prefix) for name in tensors):
            tensors = {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
    return tensors


def _normal(path: Path, name: str, value: NDArray[Any]) -> NDArray[Any]:
    if value.dtype.kind in "iub":
        return np.asarray(value, order="C")
    with np.errstate(over="ignore", invalid="ignore"):
        value = np.asarray(value, np.float32, order="C")
    if name.endswith(("weight", "bias", "beta")) and not np.isfinite(value).all():
        raise VstrtError(f"{path} has NaN or infinite values in {name}; its training diverged or the file is damaged")
    return value
