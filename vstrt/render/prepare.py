"""From the names of models to a job, on the host."""

from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any

from vstrt.backends.select import check_choice
from vstrt.errors import UsageError
from vstrt.frames.format import FrameFormat
from vstrt.log import log
from vstrt.models.description import ModelFile
from vstrt.models.loading import file_digest, has_changed, is_engine, open_model
from vstrt.models.store.catalogue import Role
from vstrt.models.store.locate import find_model
from vstrt.options import RifeOptions, RunOptions
from vstrt.options.settings import DEFAULT_MODEL, ModelName, Work
from vstrt.stages.chain import make_deinterlacing_job, make_job
from vstrt.stages.halving import check_halving_rate
from vstrt.stages.job import Job
from vstrt.worker.host.calls import call_in_worker


def find_models(work: Work) -> Work:
    """The same work, with the path of each model's file in place of its name."""

    def find(name: ModelName, role: Role) -> Path:
        return find_model(None if name == DEFAULT_MODEL else name, role)

    return replace(
        work,
        restore=tuple(find(name, "upscale") for name in work.restore),
        rife=None if work.rife is None else find(work.rife, "rife"),
        upscale=tuple(find(name, "upscale") for name in work.upscale),
    )


def job_for(
    form: FrameFormat,
    work: Work,
    like: FrameFormat | None = None,
    size: tuple[int | None, int | None] | None = None,
    sample_aspect: Fraction = Fraction(1),
) -> Job:
    """Open the models, and make every check that needs no device. The arguments are those of `make_job`."""
    motion, planes = work.rife_options, form.raw_planes or None

    def opened(path: ModelName, flow_scale: float) -> ModelFile:
        return open_any_model(Path(path), work.options, flow_scale, planes)

    job = make_job(form, find_models(work), opened, like, size, sample_aspect)
    check_choice(job)
    if work.options.sigma is not None and all(model.description.sigma is None for model in job.models):
        log.warning("sigma does nothing without an ONNX model that takes a noise level, such as DPIR")
    if work.options.window and not any(model.description.free_frames for model in job.models):
        log.warning("window does nothing without an ONNX model that has a free frame axis")
    if job.rife:
        check_halving_rate(job.rife, None if motion.fps else motion.factor * work.slow, dedup=motion.dedup)
    elif job.reach == (0, 0) and motion.scene_threshold != RifeOptions.scene_threshold:
        log.warning("scene_threshold does nothing without interpolation, or a model that reads several frames")
    return job


def prepare(source: FrameFormat, *, options: RunOptions, **asked: Any) -> Job:
    """The job for some fields of a `Work`, such as `rife=path`."""
    return job_for(source, replace(Work.build({"color_fix": False} | asked), options=options))


def deinterlacing_job(form: FrameFormat, model: ModelName, options: RunOptions) -> Job:
    path = find_model(None if model == DEFAULT_MODEL else model, "rife")
    check_choice(job := make_deinterlacing_job(form, open_any_model(path, options), options))
    return job


def open_any_model(path: Path, options: RunOptions, flow_scale: float = 1.0, channels: int | None = None) -> ModelFile:
    """As `open_model`, but an engine is described too, by a short-lived worker, and an unchanged file is read once."""
    where = RunOptions(backend=options.backend, device=options.device[:1]) if is_engine(path) else None
    stat = path.stat()
    stamp = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    model = _open(path.absolute(), stamp, flow_scale, channels, where)
    if model.data_files and has_changed(model):  # The stamp does not cover those.
        _open.cache_clear()
        return open_model(path, flow_scale, channels)
    return model


@lru_cache(maxsize=16)
def _open(
    path: Path, stamp: tuple[int, ...], flow_scale: float, channels: int | None, engine_options: RunOptions | None
) -> ModelFile:
    """`stamp` is there for the cache alone."""
    if engine_options is None:
        return open_model(path, flow_scale, channels)
    if engine_options.backend == "cpu":
        raise UsageError(f"{path.name} is a TensorRT engine, which the cpu back end cannot run; pass the ONNX file")
    if flow_scale != 1:
        raise UsageError(f"scale is built into the engine {path.name}; leave it out, or pass the checkpoint")
    description = call_in_worker("vstrt.backends.describe:describe_engine", path, engine_options)
    return ModelFile(path=path, digest=file_digest(path), description=description, is_engine=True)
