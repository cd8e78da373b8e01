"""Runs segments as Dask tasks. The source, the models and the output's folder must be shared under one path."""

import logging
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from vstrt.conversion.conversion import Conversion
from vstrt.conversion.resume import checks
from vstrt.conversion.resume.encode import Made, encode_segments
from vstrt.conversion.resume.journal import Journal, differences, settings_of
from vstrt.errors import VstrtError
from vstrt.media.decode.source import Source
from vstrt.media.encode.target import Target
from vstrt.models.description import ModelFile
from vstrt.options.settings import ModelName, Settings

log = logging.getLogger("vstrt")

_GPU = "GPU"
_RETRIES = 2
_CONNECT_SECONDS = 10

_digests: dict[int, str] = {}


def _digest(source: Source) -> str:
    """A worker reads the whole source once, and again only if it may have changed."""
    key = hash((source.path, source.file_stamp.stamp))
    if key not in _digests:
        _digests[key] = source.digest()
    return _digests[key]


def render_segment(
    source: Path, target: Path, settings: Settings, journal: Journal, number: int
) -> tuple[int, Counter[str]]:
    """The task. It returns how many frames the segment has, and how long each stage worked."""
    if not journal.folder.is_dir():
        raise VstrtError(f"a worker cannot see {journal.folder}; share that folder under the same path")
    conversion = Conversion(Source(source, settings.source_fps), Target(target), settings, journal.has_rate)
    if changed := differences(journal.settings, settings_of(conversion)):
        raise VstrtError(f"a worker differs from this machine: {changed} there; install the same on each")
    if _digest(conversion.clip.source) != journal.source:
        raise VstrtError(f"a worker finds other content in {source} than the run began with; put it back")
    frames: list[int] = []
    if not checks.finished(conversion, journal, number):  # Dask may run a task again after it has finished.
        encode_segments(conversion, journal, [number], lambda count, _: frames.append(count))
    return sum(frames), conversion.busy


def _for_workers(conversion: Conversion) -> Settings:
    """Models that were named by a path get their whole path. Each worker finds those of the catalogue itself."""

    def name(given: ModelName, model: ModelFile) -> ModelName:
        return model.path if Path(given).exists() else given

    work, job = conversion.plan.work, conversion.plan.job
    whole = replace(
        work,
        restore=tuple(map(name, work.restore, job.models_for("restore"))),
        rife=name(work.rife, job.rife) if work.rife and job.rife else None,
        upscale=tuple(map(name, work.upscale, job.models_for("upscale"))),
    )
    return replace(conversion.settings, work=whole)


def _resources(client: Any) -> dict[str, int] | None:
    """What a task must ask for, so that a GPU has one at a time."""
    if not client.nthreads():
        log.info("waiting for the cluster's first worker")
        client.wait_for_workers(1)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    if any(_GPU in worker["resources"] for worker in workers):
        return {_GPU: 1}
    if any(worker["nthreads"] > 1 for worker in workers):
        raise VstrtError(
            f"the cluster's workers would run several segments on one GPU; start each with --resources {_GPU}=1"
        )
    return None


def render_on_cluster(conversion: Conversion, journal: Journal, numbers: Sequence[int], made: Made) -> None:
    try:
        distributed = import_module("distributed")
    except ImportError as error:
        raise VstrtError("--cluster needs Dask; install vstrt with its extra, as vstrt[cluster]") from error

    address = conversion.settings.cluster
    try:
        distributed.comm.resolve_address(address)  # A client with a malformed one fails again as it is freed.
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VstrtError(f"cannot reach a Dask scheduler at {address} ({error}); check the address") from error
    with client:
        resources = _resources(client)
        arguments = (conversion.clip.source.path.absolute(), conversion.target.path, _for_workers(conversion))
        tasks = {
            client.submit(
                partial(render_segment, *arguments, journal, number), key=f"vstrt-segment-{uuid.uuid4().hex}",
                priority=-number, resources=resources, retries=_RETRIES,
            ): number
            for number in numbers
        }  # fmt: skip
        for task in distributed.as_completed(tasks, loop=client.loop):
            try:
                frames, busy = task.result()
            except Exception as error:
                cause = error if isinstance(error, VstrtError) else f"{type(error).__name__}: {error}"
                raise VstrtError(
                    f"segment {tasks[task]} failed on the cluster: {cause}; finished segments are kept"
                ) from error
            conversion.busy.update(busy)
            made(frames, conversion.settings.segment_seconds)
            task.release()
