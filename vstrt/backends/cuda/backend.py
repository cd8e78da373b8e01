"""TensorRT or TensorRT-RTX on one GPU."""

import math
import os
from mmap import mmap

from vstrt.backends.base import Backend, DeviceError, Progress, Runner
from vstrt.backends.cuda.context import Context
from vstrt.backends.cuda.device.driver import Gpu
from vstrt.backends.cuda.engine.runtime import Runtime
from vstrt.backends.cuda.runner import CudaRunner
from vstrt.errors import UsageError, VstrtError
from vstrt.stages.job import Job

_HANGS_WHEN_IDLE = (1, 5)
_KEPT_FREE = 256 << 20
"""For what TensorRT and the driver allocate by themselves."""


class CudaBackend(Backend):
    def __init__(self, name: str, device: int) -> None:
        try:
            self.gpu = Gpu(device)
        except DeviceError as error:
            raise VstrtError(f"GPU {device} cannot be used ({error}); see what nvidia-smi says") from error
        self.runtime = Runtime(name)
        self.name, self.version, self.device_name = name, self.runtime.version, self.gpu.name
        self.wants_keep_warm = self.runtime.is_rtx and self.runtime.release == _HANGS_WHEN_IDLE

    def open(self, job: Job, memory: mmap, progress: Progress, extra_padding: int = 0) -> Runner:
        return CudaRunner(self.context(progress, job.cuda_graph), job, memory, extra_padding)

    def release(self) -> None:
        self.gpu.unpin()
        if self.gpu.allocated:  # It would shrink the next job's tiles.
            raise DeviceError(f"the job has left {self.gpu.allocated} bytes allocated")

    def context(self, progress: Progress, cuda_graph: bool) -> Context:
        self.gpu.budget = memory_budget(self.gpu.free_bytes())
        return Context(self.gpu, self.runtime, progress, cuda_graph)


def memory_budget(free: int) -> int:
    """Free memory in coarse steps, so that a restarted worker or the next run cuts the same tiles."""
    budget = int(2 ** (math.floor(3 * math.log2(max(free - _KEPT_FREE, 1))) / 3))
    if not (text := os.environ.get("VSTRT_GPU_MEMORY")):
        return budget
    try:
        cap = float(text) * 1e9
    except ValueError:
        cap = 0
    if not cap > 0:
        raise UsageError(f"VSTRT_GPU_MEMORY must be a positive number of gigabytes, not {text!r}")
    return int(min(budget, cap))
