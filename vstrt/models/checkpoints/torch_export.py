"""Checkpoints of further architectures: exported to ONNX once, in a process of their own, and cached."""

import importlib.util
import json
import math
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from vstrt.cache import CacheEntry
from vstrt.errors import VstrtError
from vstrt.interpreter import python_environment, python_program
from vstrt.log import log
from vstrt.models.checkpoints.tensors import Container
from vstrt.models.description import Description
from vstrt.models.onnx.network import OnnxNetwork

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
    """The ONNX graph `content`, which was exported from the checkpoint at `path`."""

    def __init__(self, path: Path, content: bytes) -> None:
        super().__init__(path, content=content)
        notes = {note.key: note.value for note in onnx.ModelProto.FromString(content).metadata_props}
        self.description = Exported(**json.loads(notes[METADATA_KEY])).complete(self.description)


def exported_network(path: Path, container: Container, digest: str, unknown: str) -> ExportedNetwork:
    """A checkpoint's export, which needs no PyTorch once it is cached. `unknown` says why vstrt cannot read it."""
    entry = CacheEntry("exports", digest, FORMAT_VERSION)
    with suppress(OSError, KeyError, VstrtError):  # vstrt 0.1.0 wrote bare files.
        return ExportedNetwork(path, entry.path.with_name(f"{digest}-v{FORMAT_VERSION}.onnx").read_bytes())
    if entry.read() is None and not all(map(importlib.util.find_spec, ("spandrel", "torch"))):
        raise VstrtError(
            f"{path} {unknown}; other architectures, such as SCUNet and SwinIR, need the torch extra "
            "(pip install 'vstrt[torch]') or an ONNX file"
        )

    def export() -> bytes:
        log.info("exporting %s to ONNX with PyTorch; this is done once, and can take a minute", path.name)
        with tempfile.TemporaryDirectory() as folder:
            try:
                _export(path, container, output := Path(folder, "export.onnx"))
            except subprocess.TimeoutExpired:
                raise VstrtError(f"exporting {path} took over {EXPORT_SECONDS} s; export it to ONNX yourself") from None
            content = output.read_bytes()
        if size := ExportedNetwork(path, content).description.fixed_size:
            log.warning("%s is right in ONNX at one size only, so it always runs in tiles of %dx%d", path.name, *size)
        return content

    return ExportedNetwork(path, entry.get(export))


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
