"""Write checkpoints as `torch.save` does, without PyTorch. test_torch_export.py reads real ones too."""

import io
import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

KINDS = {"float32": "Float", "float16": "Half", "bfloat16": "BFloat16", "float64": "Double", "int64": "Long"}


@dataclass(frozen=True)
class Name:
    """Pickles as a reference to `module.name`, which need not exist here."""

    module: str
    name: str

    def __call__(self):
        """Pickle wants a callable."""


@dataclass
class Call:
    function: Name
    arguments: tuple

    def __reduce__(self):
        return self.function, self.arguments


@dataclass
class Storage:
    values: np.ndarray


def view(storage, offset, shape, strides):
    return Call(Name("torch._utils", "_rebuild_tensor_v2"), (storage, offset, shape, strides, False, OrderedDict()))


def tensor(values):
    return view(Storage(values.ravel()), 0, values.shape, tuple(n // values.itemsize for n in values.copy().strides))


def state_dict(tensors, prefix=""):
    state = OrderedDict((prefix + name, tensor(values)) for name, values in tensors.items())
    state._metadata = {"": {"version": 1}}
    return state


class Pickler(pickle._Pickler):
    def __init__(self, file, legacy):
        super().__init__(file, 2)
        self.legacy = legacy
        self.storages = {}

    def save(self, value, save_persistent_id=True):
        if isinstance(value, Name):
            self.write(f"c{value.module}\n{value.name}\n".encode())
        else:
            super().save(value, save_persistent_id)

    def persistent_id(self, value):
        if not isinstance(value, Storage):
            return None
        self.storages[str(id(value))] = value.values
        kind = Name("torch", KINDS[value.values.dtype.name] + "Storage")
        return ("storage", kind, str(id(value)), "cuda:0", value.values.size, *[None] * self.legacy)


def save_torch(path, saved, legacy=False):
    body = io.BytesIO()
    pickler = Pickler(body, legacy)
    pickler.dump(saved)
    if legacy:
        header = b"".join(pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))
        data = b"".join(each.size.to_bytes(8, "little") + each.tobytes() for each in pickler.storages.values())
        path.write_bytes(header + body.getvalue() + pickle.dumps(list(pickler.storages), 2) + data)
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("archive/data.pkl", body.getvalue())
            for key, values in pickler.storages.items():
                archive.writestr(f"archive/data/{key}", values.tobytes())
    return path
