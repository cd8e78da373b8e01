"""Shapes at which a model kept hanging, remembered in the cache so that later runs avoid them."""

import hashlib
import json
from pathlib import Path

from vstrt.cache import CacheEntry, cache_root
from vstrt.errors import VstrtError
from vstrt.log import log
from vstrt.stages.job import Job
from vstrt.worker.protocol import MAX_EXTRA_PADDING, Info

_FOLDER = "bad-shapes"


def _circumstances(job: Job, backend: str, version: str, device_name: str) -> dict[str, object]:
    return {
        "version": 1,
        "models": [[model.digest, model.flow_scale] for model in job.models],
        "size": [job.source.width, job.source.height],
        "tile": [job.options.tile, job.options.overlap],
        "runtime": f"{backend} {version}",
        "device": device_name,
    }


def remember(job: Job, bad_shape: str, instead: Info) -> None:
    """Record that `bad_shape` hung, and the padding of the worker that took over."""
    entry = CacheEntry(_FOLDER, _circumstances(job, instead.backend, instead.version, instead.device_name))
    try:
        entry.write(json.dumps({"shape": bad_shape, "nudge": instead.extra_padding}).encode())
    except VstrtError as error:
        log.warning("cannot record that the shape %s hangs: %s", bad_shape, error)


def recall(job: Job, backend: str, version: str, device_name: str) -> int:
    """By how many size steps to pad. A missing or damaged record means none."""
    circumstances = _circumstances(job, backend, version, device_name)
    entry = CacheEntry(_FOLDER, circumstances)
    bare = cache_root() / _FOLDER / f"{hashlib.sha256(json.dumps(circumstances).encode()).hexdigest()}.json"
    return padding_in(entry.path, entry.read()) or padding_in(bare)  # vstrt 0.1.0 wrote bare files.


def padding_in(path: Path, content: bytes | None = None) -> int:
    try:
        record = json.loads(content or path.read_bytes())
        shape, extra_padding = record["shape"], range(MAX_EXTRA_PADDING + 1).index(record["nudge"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return 0
    log.warning("the shape %s hung here in an earlier run, so frames are padded; delete %s to retry it", shape, path)
    return extra_padding
