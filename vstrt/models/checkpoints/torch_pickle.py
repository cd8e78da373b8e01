"""Read what `torch.save` wrote, in its zip or its legacy form, without PyTorch.

A pickle can name any function and have it called. Here no name is ever imported: the few that a
checkpoint needs map to stand-ins that only build data, and any other name is an error.
"""

import io
import math
import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from vstrt.models.checkpoints.pickle_cost import check_cost

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C

_STORAGES = {
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "DoubleStorage": np.float64,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ShortStorage": np.int16,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}
_TRAINING_NOTES = {
    # Trainers save such things beside the weights. They are read as nothing.
    "argparse.Namespace",
    "_codecs.encode",
    "numpy.dtype",
    "numpy.ndarray",
    "torch.Size",
    "torch.device",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
}
_LARGEST_BROADCAST = 2**20
_MOST_AXES = 8
_MOST_GROWTH, _FREE_BYTES = 16, 2**26


class ForeignObject(Exception):
    """The pickle names something other than tensors and plain data. The message is that name."""


@dataclass
class _Storage:
    dtype: np.dtype[Any]
    count: int
    data: bytes | None = None


@dataclass(frozen=True)
class StoredTensor:
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def array(self) -> NDArray[Any]:
        """NumPy checks that the view lies inside the storage."""
        if len(self.shape) > _MOST_AXES or not all(type(side) is int and 0 <= side < 2**63 for side in self.shape):
            raise ValueError("a tensor has no valid shape")
        if not all(type(step) is int for step in (self.offset, *self.strides)):
            raise ValueError("a tensor does not fit its data")
        storage, size = self.storage, self.storage.dtype.itemsize
        if storage.data is None or len(storage.data) != storage.count * size:
            raise ValueError("a tensor's data is missing or cut short")
        if math.prod(self.shape) > max(storage.count, _LARGEST_BROADCAST) or min((self.offset, *self.strides)) < 0:
            raise ValueError("a tensor does not fit its data")
        if 0 in self.shape:
            return np.empty(self.shape, storage.dtype)
        if not storage.data:
            raise ValueError("a tensor has no data")
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, storage.dtype, storage.data, self.offset * size, strides)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO) -> None:
        check_cost(file)
        super().__init__(file, encoding="latin1")
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it gets from here, so each stand-in is made anew.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, shape, strides, *_: StoredTensor(storage, offset, shape, strides)
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _STORAGES:
                return name
        if f"{module}.{name}" in _TRAINING_NOTES:
            return type("Note", (), {"__init__": lambda *_: None, "__setstate__": lambda *_: None})
        raise ForeignObject(f"{module}.{name}")

    def persistent_load(self, pid: Any) -> _Storage:
        _, kind, key, _, count, *view = pid
        if type(count) is not int or not isinstance(key, str):
            raise ValueError("a storage has no name or size")
        if any(view):
            raise ValueError("it has views of storages, from before PyTorch 0.4")
        return self.storages.setdefault(key, _Storage(np.dtype(_STORAGES[kind]), count))


def check_growth(path: Path, size: int) -> None:
    """Refuse a file that is far smaller than the `size` in bytes that it would be unpacked to."""
    if size > _FREE_BYTES + _MOST_GROWTH * path.stat().st_size:
        raise ValueError(f"it would unpack to {size >> 20} MiB, over {_MOST_GROWTH} times its size")


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the size that the archive states is unpacked, which zipfile can promise only for these methods."""
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is compressed in a way that PyTorch does not read")
    with archive.open(entry) as file:
        return file.read(entry.file_size)


def read_zip(path: Path) -> Any:
    """The saved object, with a `StoredTensor` for each tensor."""
    with zipfile.ZipFile(path) as archive:
        check_growth(path, sum(max(entry.file_size, entry.compress_size) for entry in archive.infolist()))
        names = archive.namelist()
        roots = [name.removesuffix("data.pkl") for name in names if name.endswith("/data.pkl")]
        if not roots:
            raise ValueError("it is a zip archive with no checkpoint of its own; if it holds a model, unpack it")
        root = roots[0]
        if f"{root}byteorder" in names and _member(archive, f"{root}byteorder") != b"little":
            raise ValueError("it was saved on a big-endian machine")
        unpickler = _Unpickler(io.BytesIO(_member(archive, f"{root}data.pkl")))
        saved = unpickler.load()
        for key, storage in unpickler.storages.items():
            storage.data = _member(archive, f"{root}data/{key}")
        return saved


def read_legacy(path: Path) -> Any:
    """The form before PyTorch 1.6: five pickles, then each storage after its length."""
    file = io.BytesIO(path.read_bytes())
    if _Unpickler(file).load() != LEGACY_MAGIC:
        raise ValueError("it is a pickle, but not one that torch.save wrote")
    _protocol, _system = _Unpickler(file).load(), _Unpickler(file).load()
    unpickler = _Unpickler(file)
    saved = unpickler.load()
    for key in _Unpickler(file).load():
        storage = unpickler.storages[key]
        storage.data = file.read(int.from_bytes(file.read(8), "little") * storage.dtype.itemsize)
    return saved
