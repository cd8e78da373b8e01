"""Checkpoints of further architectures: exported to ONNX once, in a process of their own, and cached."""

import importlib.util
import json
import logging
import math
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
from filelock import FileLock, Timeout

from vstrt.cache import atomic_path, cache_folder
from vstrt.errors import VstrtError
from vstrt.interpreter import python_environment, python_program
from vstrt.models.checkpoints.tensors import Container
from vstrt.models.description import Description
from vstrt.models.onnx.network import OnnxNetwork

log = logging.getLogger("vstrt.models")

FORMAT_VERSION = 1
"""Raise it whenever `torch_trace` would write another graph."""
METADATA_KEY = "vstrt"
EXPLAINED = 3
"""The exporter's exit status when its last line is a message for the user."""
EXPORT_SECONDS = 1800

# The child's path leaves out the current folder, which may be where vstrt itself lies.
_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from vstrt.models.checkpoints.torch_trace import main; main(*sys.argv[2:])"
)


@dataclass(frozen=True)
class Exported:
    """What spandrel knows of a model and its graph does not show."""

    architecture: str
    multiple: int
    minimum: int

    def complete(self, about: Description) -> Description:
        about = replace(about, architecture=self.architecture)
        if about.fixed_size:
            return about
        width, height = (max(side, self.minimum) for side in about.min_size or (1, 1))
        multiple = math.lcm(about.multiple, self.multiple)
        return replace(about, multiple=multiple, min_size=(width, height) if max(width, height) > multiple else None)


class ExportedNetwork(OnnxNetwork):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path
        notes = {note.key: note.value for note in onnx.load(path, load_external_data=False).metadata_props}
        if METADATA_KEY not in notes:
            raise VstrtError(f"{path} is not an export of vstrt's; delete it")
        self.description = Exported(**json.loads(notes[METADATA_KEY])).complete(self.description)


def exported_network(path: Path, container: Container, digest: str, unknown: str) -> ExportedNetwork:
    """`unknown` says why vstrt cannot read the checkpoint by itself. Once it is cached, PyTorch is not needed."""
    cached = cache_folder("exports") / f"{digest}-v{FORMAT_VERSION}.onnx"
    with suppress(VstrtError):
        return ExportedNetwork(cached)
    if not all(map(importlib.util.find_spec, ("spandrel", "torch"))):
        raise VstrtError(
            f"{path} {unknown}; other architectures, such as SCUNet and SwinIR, need the torch extra "
            "(pip install 'vstrt[torch]') or an ONNX file"
        )
    log.info("exporting %s to ONNX with PyTorch; this is done once, and can take a minute", path.name)
    try:
        with FileLock(cached.with_suffix(".lock"), timeout=EXPORT_SECONDS):
            with suppress(VstrtError):
                return ExportedNetwork(cached)
            with atomic_path(cached) as scratch:
                _export(path, container, scratch)
    except (Timeout, subprocess.TimeoutExpired):
        raise VstrtError(f"exporting {path} took over {EXPORT_SECONDS} s; export it to ONNX yourself") from None
    except OSError as error:
        raise VstrtError(f"cannot export {path} into {cached.parent} ({error.strerror}); check VSTRT_CACHE") from error
    network = ExportedNetwork(cached)
    if size := network.description.fixed_size:
        log.warning("%s is right in ONNX at one size only, so it will always run in tiles of %dx%d", path.name, *size)
    return network


def _export(path: Path, container: Container, output: Path) -> None:
    root = Path(__file__).absolute().parents[3]
    result = subprocess.run(
        [python_program(), "-P", "-X", "utf8", "-c", _START, root, path, container, output],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=python_environment(),
        timeout=EXPORT_SECONDS,
    )
    log.debug("the exporter said: %s", result.stdout)
    last = result.stdout.strip().rpartition("\n")[2][:1000]
    if result.returncode == EXPLAINED:
        raise VstrtError(last)
    if result.returncode:
        raise VstrtError(
            f"PyTorch failed to export {path} (status {result.returncode}: {last}); "
            "check the torch extra's installation, or export the model to ONNX yourself"
        )
