"""What was found in an ONNX file of RIFE, kept in the cache, so that it then opens as fast as a checkpoint."""

import hashlib
import json
import logging
import zipfile
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from vstrt.cache import atomic_path, cache_folder, cache_root
from vstrt.errors import VstrtError
from vstrt.models.architectures.layers import Tensors
from vstrt.models.architectures.rife_export import Export
from vstrt.models.architectures.rife_layers import Conventions

log = logging.getLogger("vstrt.models")

FORMAT_VERSION = 1
_FOLDER, _RECORD = "recognised", "record"


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Either `export` and `tensors`, or the `reason` for which there are none."""

    data_files: dict[str, str]
    """The SHA-256 of each file of external data, by its path from the model's folder."""
    export: Export | None = None
    tensors: Tensors
    reason: str = ""


def read_verdict(digest: str) -> Verdict | None:
    """For the file with this SHA-256. None if it is missing or damaged, or if other code reached it."""
    try:
        with np.load(cache_root() / _FOLDER / f"{digest}.npz") as stored:
            record = json.loads(stored[_RECORD].item())
            if record.pop("made_by") != _maker():
                return None
            if export := record.pop("export"):
                export = Export(**export | {"conventions": Conventions(**export["conventions"])})
            return Verdict(export=export, tensors={name: stored[name] for name in stored if name != _RECORD}, **record)
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile):
        return None


def write_verdict(digest: str, verdict: Verdict) -> None:
    """Without a cache that can be written, the file is only recognised anew each time."""
    export = verdict.export and asdict(verdict.export)
    record = {"made_by": _maker(), "data_files": verdict.data_files, "export": export, "reason": verdict.reason}
    try:
        with atomic_path(cache_folder(_FOLDER) / f"{digest}.npz") as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **{_RECORD: np.array(json.dumps(record)), **verdict.tensors})
    except (OSError, VstrtError) as error:
        log.debug("cannot keep what was recognised: %s", error)


@cache
def _maker() -> str:
    """The format's version, and a digest of all the code that has a say in a verdict."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return f"{FORMAT_VERSION} {hashlib.sha256(b''.join(path.read_bytes() for path in sources)).hexdigest()}"
