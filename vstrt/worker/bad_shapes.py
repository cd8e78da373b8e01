"""Shapes at which a model kept hanging, remembered in the cache so that later runs avoid them."""

import hashlib
import json
import logging
from pathlib import Path

from vstrt.cache import atomic_path, cache_folder, cache_root
from vstrt.errors import VstrtError
from vstrt.stages.job import Job
from vstrt.worker.protocol import MAX_EXTRA_PADDING, Info

log = logging.getLogger("vstrt.worker")

_VERSION = 1
_FOLDER = "bad-shapes"


def _circumstances(job: Job, backend: str, version: str, device_name: str) -> dict[str, object]:
    return {
        "version": _VERSION,
        "models": [[model.digest, model.flow_scale] for model in job.models],
        "size": [job.source.width, job.source.height],
        "tile": [job.options.tile, job.options.overlap],
        "runtime": f"{backend} {version}",
        "device": device_name,
    }


def _path(circumstances: dict[str, object]) -> Path:
    return cache_root() / _FOLDER / f"{hashlib.sha256(json.dumps(circumstances).encode()).hexdigest()}.json"


def remember(job: Job, bad_shape: str, instead: Info) -> None:
    """Record that `bad_shape` hung, and the padding of the worker that took over."""
    circumstances = _circumstances(job, instead.backend, instead.version, instead.device_name)
    try:
        cache_folder(_FOLDER)
        with atomic_path(_path(circumstances)) as scratch:
            scratch.write_text(
                json.dumps(circumstances | {"shape": bad_shape, "nudge": instead.extra_padding}, indent=1)
            )
    except (OSError, VstrtError) as error:
        log.warning("cannot record that the shape %s hangs: %s", bad_shape, error)


def recall(job: Job, backend: str, version: str, device_name: str) -> int:
    """By how many size steps to pad. A missing or damaged record means none."""
    return padding_in(_path(_circumstances(job, backend, version, device_name)))


def padding_in(path: Path) -> int:
    try:
        record = json.loads(path.read_text())
        shape, extra_padding = record["shape"], range(MAX_EXTRA_PADDING + 1).index(record["nudge"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return 0
    log.warning("the shape %s hung here in an earlier run, so frames are padded; delete %s to retry it", shape, path)
    return extra_padding
