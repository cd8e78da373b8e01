"""A loaded engine with one input and one output, and its execution contexts."""

import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vstrt.backends.base import DeviceError
from vstrt.backends.cuda.device.driver import Gpu, RawStream, TooLarge
from vstrt.backends.cuda.engine.runtime import Runtime, Shape
from vstrt.cache import CacheEntry
from vstrt.errors import VstrtError

log = logging.getLogger("vstrt.tensorrt")

_DTYPES = {"FLOAT": np.float32, "HALF": np.float16}


class Engine:
    def __init__(self, runtime: Runtime, gpu: Gpu, plan: bytes, label: str, cure: str) -> None:
        self.runtime, self.gpu, self.label = runtime, gpu, label
        self.may_race = gpu.starts_kernels_early
        self.native = native = runtime.load(plan, label, runtime.cure_for_card(gpu.capability) or cure)
        names = [native.get_tensor_name(index) for index in range(native.num_io_tensors)]
        inputs = [name for name in names if native.get_tensor_mode(name).name == "INPUT"]
        usable = all(
            len(native.get_tensor_shape(name)) == 4
            and native.get_tensor_dtype(name).name in _DTYPES
            and native.get_tensor_format(name).name == "LINEAR"
            for name in names
        )
        if len(names) != 2 or len(inputs) != 1 or not usable:
            raise VstrtError(f"{label} must have one input and one output, both plain FP16 or FP32 NCHW; {cure}")
        self.names = inputs[0], next(name for name in names if name not in inputs)
        self.dtypes: list[np.dtype[Any]] = [
            np.dtype(_DTYPES[native.get_tensor_dtype(name).name]) for name in self.names
        ]
        self.key = CacheEntry("engines", plan).key
        self._config: Any = None

    def input_shapes(self) -> list[Shape]:
        """The least, the best and the largest."""
        shape = tuple(self.native.get_tensor_shape(self.names[0]))
        if -1 not in shape:
            return [shape] * 3
        return [tuple(each) for each in self.native.get_tensor_profile_shape(self.names[0], 0)]

    def context(self, shape: Shape) -> Any:
        """A context for this input, with no memory of its own."""
        trt = self.runtime.trt
        config = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        if self.runtime.is_rtx:
            config = self._config = self._config or self._runtime_config(config)
        context = self.native.create_execution_context(config)
        if context is None:
            raise TooLarge(f"{self.runtime} cannot prepare {self.label} ({self.runtime.last_errors()})")
        if not context.set_input_shape(self.names[0], shape) or -1 in tuple(context.get_tensor_shape(self.names[1])):
            raise VstrtError(f"{self.label} does not take {shape[-1]}x{shape[-2]} ({self.runtime.last_errors()})")
        return context

    def _runtime_config(self, allocation: Any) -> Any:
        """RTX compiles its kernels when a context is made, unless they are in its runtime cache."""
        config = self.native.create_runtime_config()
        config.set_execution_context_allocation_strategy(allocation)
        config.dynamic_shapes_kernel_specialization_strategy = (
            self.runtime.trt.DynamicShapesKernelSpecializationStrategy.EAGER
        )
        self._kernels = config.create_runtime_cache()
        self._entry = CacheEntry("runtime", self.key, str(self.runtime), self.gpu.name, self.gpu.driver)
        self._stored = self._entry.read()
        if self._stored:
            self._kernels.deserialize(self._stored)
        config.set_runtime_cache(self._kernels)
        return config

    def save_kernels(self) -> None:
        if self._config is not None and (serialized := self._kernels.serialize()) is not None:
            kernels = bytes(serialized)
            if len(kernels) != len(self._stored or b""):
                self._entry.write(kernels)
                self._stored = kernels


class Execution:
    """An engine on one stream, with its own input, output and scratch memory."""

    def __init__(self, engine: Engine, stream: RawStream, shape: Shape, cuda_graph: bool) -> None:
        context = engine.context(shape)
        shapes = shape, tuple(context.get_tensor_shape(engine.names[1]))
        self.input, self.output = (
            engine.gpu.allocate(math.prod(each) * dtype.itemsize)
            for each, dtype in zip(shapes, engine.dtypes, strict=True)
        )
        # Where the need of this shape cannot be told, that of the largest will do.
        scratch = context.update_device_memory_size_for_shapes() or engine.native.device_memory_size_v2
        self._scratch = engine.gpu.allocate(scratch)
        context.set_device_memory(self._scratch.address, self._scratch.size)
        for name, buffer in zip(engine.names, (self.input, self.output), strict=True):
            context.set_tensor_address(name, buffer.address)

        # It must not refer to this object, whose memory would then wait for the garbage collector.
        def enqueue() -> None:
            if engine.may_race:
                stream.forbid_early_starts()
            if not context.execute_async_v3(int(stream.handle)):
                raise DeviceError(f"{engine.label} did not start ({engine.runtime.last_errors()})")

        # The first run may compile and allocate, which a graph cannot record.
        stream.clear(self.input)
        try:
            enqueue()
        except DeviceError as error:
            raise TooLarge(str(error)) from error
        stream.synchronize()
        engine.save_kernels()
        self._run: Callable[[], None] = enqueue
        # Only a graph keeps the engine's kernels from racing, so where they can, one is tried whatever was asked.
        if engine.may_race or (
            cuda_graph and (not engine.runtime.is_rtx or context.is_stream_capturable(int(stream.handle)))
        ):
            try:
                self._run = stream.capture(enqueue)
            except DeviceError as error:
                log.debug("%s runs without a CUDA graph: %s", engine.label, error)

    def run(self) -> None:
        self._run()
