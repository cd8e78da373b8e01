"""Runs segments as Dask tasks. The source, the models and the output's folder must be shared under one path."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from vstrt.conversion.conversion import Conversion
from vstrt.conversion.resume import checks, v1
from vstrt.conversion.resume.encode import Made, Segments, encode_segments
from vstrt.conversion.resume.facts import differences, facts_of
from vstrt.conversion.resume.finding import follow
from vstrt.conversion.resume.journal import Journal
from vstrt.errors import VstrtError
from vstrt.log import log
from vstrt.media.decode.source import Source
from vstrt.media.encode.target import Target
from vstrt.options.settings import ModelName, Settings
from vstrt.version import __version__

_GPU = "GPU"
_RETRIES = 2
_CONNECT_SECONDS = 10

_idle: dict[str, Conversion] = {}
"""A worker keeps its last task's, since a survey may read the whole source."""


def _planned(source: Source, target: Path, settings: Settings, journal: Journal) -> Conversion:
    conversion = follow(journal, source, Target(target), settings, trusts_rate=True)
    if changed := differences(journal.settings, facts_of(conversion)):
        raise VstrtError(f"a worker differs from this machine: {changed} there; install the same on each")
    if not journal.source.matches(source.files):
        raise VstrtError(f"a worker finds other content in {source.path} than the run began with; put it back")
    return conversion


def render_segment(
    source: Path, target: Path, settings: Settings, journal: Journal, number: int
) -> tuple[int, Counter[str]]:
    """The task, which follows the journal's plan. It returns the frames made, and how long each stage worked."""
    if not journal.folder.is_dir():
        raise VstrtError(f"a worker cannot see {journal.folder}; share that folder under the same path")
    opened = v1.source_as_read(journal.version, source, settings)
    key = repr((journal.mark, journal.settings, source, opened.file_stamp.stamp, target, settings))
    conversion = _idle.pop(key, None) or _planned(opened, target, settings, journal)
    _idle.clear()
    frames, conversion.busy = 0, Counter()
    if not checks.finished(conversion, journal, number):  # Dask may run a task again after it has finished.
        frames = sum(made.frames for _, made in encode_segments(conversion, journal, [number], lambda *_: None))
    busy, _idle[key] = conversion.busy, conversion
    return frames, busy


def _for_workers(conversion: Conversion) -> Settings:
    """Models that were named by a path get their whole path. Each worker finds those of the catalogue itself."""

    def whole(name: ModelName) -> ModelName:
        return Path(name).absolute() if Path(name).exists() and Path(name).absolute() in used else name

    work, used = conversion.settings.work, {model.path.absolute() for model in conversion.plan.job.models}
    restore, upscale = tuple(map(whole, work.restore)), tuple(map(whole, work.upscale))
    work = replace(work, restore=restore, rife=whole(work.rife) if work.rife else None, upscale=upscale)
    return replace(conversion.settings, work=work)


def _check_versions(client: Any) -> None:
    """Another release may not even unpack a task, so each worker is asked by a function that travels whole."""
    for worker, version in client.run(lambda: import_module("vstrt").__version__, on_error="return").items():
        if version != __version__:
            has = f"vstrt {version}" if isinstance(version, str) else "no vstrt"
            raise VstrtError(f"the worker {worker} has {has}, and this machine {__version__}; install the same on each")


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


def render_on_cluster(conversion: Conversion, journal: Journal, numbers: Sequence[int], made: Made) -> Segments:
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
        _check_versions(client)
        journal = replace(journal, settings=facts_of(conversion))  # The job may have begun with another version.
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
            made(frames, float(conversion.settings.segment_seconds))
            task.release()
            number = tasks[task]
            if (contents := checks.finished(conversion, journal, number)) is None:
                raise VstrtError(f"{journal.segment(number)} is missing or damaged; run the same command again")
            yield number, contents
