"""The CUDA driver: devices, memory, streams, events, graphs and kernel launches."""

import ctypes
import struct
import sys
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from mmap import mmap
from typing import Any

import numpy as np
from cuda.bindings import driver as cu
from numpy.typing import NDArray

from vstrt.backends.base import DeviceError
from vstrt.errors import VstrtError
from vstrt.log import log

_LEAST_DRIVER = 13000
_LEAST_CAPABILITY = 75
_OUT_OF_MEMORY = 2
_IS_WINDOWS = sys.platform == "win32"


class TooLarge(DeviceError):
    """An allocation or a build failed, and a smaller one may not."""


def _call(function: Callable[..., tuple[Any, ...]], *args: Any) -> Any:
    """The one place where a driver status becomes an exception."""
    status, *values = function(*args)
    if status:
        raise (TooLarge if status == _OUT_OF_MEMORY else DeviceError)(f"{function.__name__} gave {status.name}")
    return values[0] if len(values) == 1 else values


@dataclass(frozen=True)
class Buffer:
    """Device memory, which is freed with the last buffer that points into it."""

    address: int
    size: int
    parent: "Buffer | None" = None

    def after(self, offset: int) -> "Buffer":
        return Buffer(self.address + offset, self.size - offset, self)


type Argument = Buffer | int | float | bytes
"""A kernel's pointer, int, float or struct."""


def pointers(*buffers: Buffer) -> bytes:
    """A struct of pointers. The caller keeps the buffers alive."""
    return struct.pack(f"{len(buffers)}Q", *(buffer.address for buffer in buffers))


def parameters(arguments: Sequence[Argument]) -> ctypes.Array[ctypes.c_char_p]:
    """The array of pointers to values that a launch takes."""
    packed = [
        pointers(value) if isinstance(value, Buffer)
        else value if isinstance(value, bytes)
        else struct.pack("f" if isinstance(value, float) else "i", value)
        for value in arguments
    ]  # fmt: skip
    return (ctypes.c_char_p * len(packed))(*packed)


class Event:
    """A point in a stream."""

    def __init__(self, stream: "RawStream") -> None:
        self.handle = _call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_BLOCKING_SYNC.value)
        weakref.finalize(self, cu.cuEventDestroy, self.handle)
        self.record(stream)

    def record(self, stream: "RawStream") -> None:
        """Move it to the stream's present end. Whatever follows it already is not affected."""
        _call(cu.cuEventRecord, self.handle, stream.handle)

    def wait(self) -> None:
        _call(cu.cuEventSynchronize, self.handle)

    def ms_since(self, earlier: "Event") -> float:
        return float(_call(cu.cuEventElapsedTime, earlier.handle, self.handle))


class RawStream:
    """A queue of work. No method but `synchronize` waits for the device."""

    def __init__(self) -> None:
        self.handle = _call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        self._capturing = self._may_race = False

    def launch(self, function: Any, grid: tuple[int, int, int], arguments: Sequence[Argument]) -> None:
        self.bind(function, grid, arguments)()

    def bind(
        self, function: Any, grid: tuple[int, int, int], arguments: Sequence[Argument], warps: int = 8, shared: int = 0
    ) -> Callable[[], None]:
        """A launch whose arguments are packed once. The caller keeps their buffers alive.

        A block is 32 x `warps` threads, with `shared` bytes of dynamic shared memory.
        """
        values, sizes = parameters(arguments), (*grid, 32, warps, 1, shared)
        limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        if shared and shared > _call(cu.cuFuncGetAttribute, limit, function):  # Other launches may need more.
            _call(cu.cuFuncSetAttribute, function, limit, shared)
        return lambda: _call(cu.cuLaunchKernel, function, *sizes, self.handle, ctypes.addressof(values), 0)

    def upload(self, target: Buffer, host_address: int, size: int) -> None:
        _call(cu.cuMemcpyHtoDAsync, target.address, host_address, size, self.handle)

    def download(self, host_address: int, source: Buffer, size: int) -> None:
        _call(cu.cuMemcpyDtoHAsync, host_address, source.address, size, self.handle)

    def copy(self, target: Buffer, source: Buffer) -> None:
        _call(cu.cuMemcpyDtoDAsync, target.address, source.address, source.size, self.handle)

    def clear(self, target: Buffer) -> None:
        _call(cu.cuMemsetD8Async, target.address, 0, target.size, self.handle)

    def record(self) -> Event:
        return Event(self)

    def wait_event(self, event: Event) -> None:
        _call(cu.cuStreamWaitEvent, self.handle, event.handle, 0)

    def synchronize(self) -> None:
        _call(cu.cuStreamSynchronize, self.handle)

    def flush(self) -> None:
        """Windows holds launches back in batches, until something asks after them."""
        if _IS_WINDOWS:
            cu.cuStreamQuery(self.handle)  # A failure comes again at the wait.

    def forbid_early_starts(self) -> None:
        """In the record that is being made, no kernel shall start before the one ahead of it has ended."""
        self._may_race = True

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Record what `work` puts in this stream, and return a function that puts it there in one call.

        Within a later capture the function does `work` again, since the launch of a graph cannot be recorded.
        """
        _call(cu.cuStreamBeginCapture, self.handle, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        self._capturing, self._may_race = True, False
        try:
            work()
        except Exception:
            cu.cuStreamEndCapture(self.handle)  # Its own error would hide the cause.
            raise
        finally:
            self._capturing = False
        graph = _call(cu.cuStreamEndCapture, self.handle)
        if self._may_race:
            _forbid_early_starts(graph)
        ready = _call(cu.cuGraphInstantiate, graph, 0)
        _call(cu.cuGraphDestroy, graph)

        def replay() -> None:
            if self._capturing:
                work()
            else:
                _call(cu.cuGraphLaunch, ready, self.handle)

        weakref.finalize(replay, cu.cuGraphExecDestroy, ready)
        return replay


def _forbid_early_starts(graph: Any) -> None:
    """Make every programmatic dependency a full one.

    TensorRT-RTX lets a convolution start early, and one that adds a skip connection then races with the kernel that
    writes the skip.
    """
    if count := _call(cu.cuGraphGetEdges, graph)[-1]:
        for before, after, edge in zip(*_call(cu.cuGraphGetEdges, graph, count)[:3], strict=True):
            if edge.type or edge.from_port:
                _call(cu.cuGraphRemoveDependencies, graph, [before], [after], [edge], 1)
                _call(cu.cuGraphAddDependencies, graph, [before], [after], [cu.CUgraphEdgeData()], 1)


def list_gpus() -> list[dict[str, Any]]:
    try:
        _call(cu.cuInit, 0)
    except DeviceError as error:
        raise VstrtError(f"the NVIDIA driver finds no GPU to use ({error}); see what nvidia-smi says") from error
    except Exception as error:  # The bindings' error for a missing library differs between their releases.
        raise VstrtError("there is no NVIDIA driver; install release 580 or later") from error
    version = _call(cu.cuDriverGetVersion)
    driver = f"CUDA {version // 1000}.{version % 1000 // 10}"
    if version < _LEAST_DRIVER:
        raise VstrtError(f"the NVIDIA driver is for {driver}, but CUDA 13 is needed; install release 580 or later")
    return [{"index": index, **_describe(index), "driver": driver} for index in range(_call(cu.cuDeviceGetCount))]


def _describe(index: int) -> dict[str, Any]:
    device, attribute = _call(cu.cuDeviceGet, index), cu.CUdevice_attribute
    major = _call(cu.cuDeviceGetAttribute, attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = _call(cu.cuDeviceGetAttribute, attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    return {
        "name": _call(cu.cuDeviceGetName, 128, device).partition(b"\0")[0].decode(),
        "capability": f"{major}.{minor}",
        "memory_bytes": _call(cu.cuDeviceTotalMem, device),
    }


def largest_pinned(index: int, mebibytes: Sequence[int]) -> int:
    """The first of these sizes of host memory that can be pinned, or 0."""
    Gpu(index)
    for size in mebibytes:
        memory = np.frombuffer(mmap(-1, size << 20), np.uint8)
        with suppress(DeviceError):
            _call(cu.cuMemHostRegister, memory.ctypes.data, memory.size, 0)
            _call(cu.cuMemHostUnregister, memory.ctypes.data)
            return size
    return 0


class Gpu:
    """One device, made current on the calling thread."""

    def __init__(self, index: int) -> None:
        gpus = list_gpus()
        if index >= len(gpus):
            known = ", ".join(f"{gpu['index']} ({gpu['name']})" for gpu in gpus)
            raise VstrtError(f"there is no device {index}; the GPUs are {known}")
        self.name: str = gpus[index]["name"]
        self.driver: str = gpus[index]["driver"]
        self.capability = int(gpus[index]["capability"].replace(".", ""))
        if self.capability < _LEAST_CAPABILITY:
            raise VstrtError(f"{self.name} is too old for TensorRT, which needs a GTX 16, an RTX 20 or a later card")
        self.starts_kernels_early = self.capability >= 90
        """Whether it has programmatic dependent launch, by which a kernel overlaps the one ahead of it."""
        device, count = _call(cu.cuDeviceGet, index), cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
        self.multiprocessors: int = _call(cu.cuDeviceGetAttribute, count, device)
        shared = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
        self.shared_bytes: int = _call(cu.cuDeviceGetAttribute, shared, device)
        self._context = _call(cu.cuDevicePrimaryCtxRetain, device)
        self.make_current()
        self._pinned: list[NDArray[np.uint8]] = []
        self.allocated = 0
        self.budget = self.free_bytes()
        """What `allocated` may reach. Windows would let allocations pass the card's size, and then crawl."""

    def make_current(self) -> None:
        _call(cu.cuCtxSetCurrent, self._context)

    def free_bytes(self) -> int:
        """On Windows CUDA overstates it, and the driver then spills to system memory, so NVML is asked too."""
        free = int(_call(cu.cuMemGetInfo)[0])
        with suppress(Exception):  # The bindings' error for a missing library differs between their releases.
            return min(free, self.free_bytes_by_nvml()) if _IS_WINDOWS else free
        return free

    def free_bytes_by_nvml(self) -> int:
        """NVML numbers devices in its own way, so this one is found by its place on the bus."""
        from cuda.bindings import nvml

        nvml.init_v2()
        bus = _call(cu.cuDeviceGetPCIBusId, 32, _call(cu.cuCtxGetDevice)).partition(b"\0")[0].decode()
        return int(nvml.device_get_memory_info_v2(nvml.device_get_handle_by_pci_bus_id_v2(bus)).free)

    def used_bytes(self) -> int:
        """By every process on the device."""
        free, total = _call(cu.cuMemGetInfo)
        return int(total - free)

    def allocate(self, size: int) -> Buffer:
        if self.allocated + size > self.budget:
            raise TooLarge(f"{(self.allocated + size) >> 20} MiB are needed, and {self.budget >> 20} can be had")
        buffer = Buffer(int(_call(cu.cuMemAlloc, max(size, 1))), size)
        self.allocated += size
        weakref.finalize(buffer, self._free, buffer.address, size)
        return buffer

    def _free(self, address: int, size: int) -> None:
        self.allocated -= size
        cu.cuMemFree(address)

    def write(self, target: Buffer, values: NDArray[Any]) -> Buffer:
        values = np.ascontiguousarray(values)
        _call(cu.cuMemcpyHtoD, target.address, values.ctypes.data, values.nbytes)
        _call(cu.cuCtxSynchronize)  # The copy may return early, and our streams do not wait for the default one.
        return target

    def constant(self, values: NDArray[Any]) -> Buffer:
        return self.write(self.allocate(values.nbytes), values)

    def pin(self, memory: mmap) -> int:
        """Let the device copy to and from `memory` by itself, if it can, and return its address."""
        address = (view := np.frombuffer(memory, np.uint8)).ctypes.data
        try:
            _call(cu.cuMemHostRegister, address, len(memory), 0)
            self._pinned.append(view)
        except DeviceError as error:  # WSL2 allows little. Copies then go through the driver's own buffers.
            log.warning("cannot pin %d MiB of memory for frames (%s), so copies are slower", len(memory) >> 20, error)
        return address

    def unpin(self) -> None:
        while self._pinned:
            _call(cu.cuMemHostUnregister, self._pinned[-1].ctypes.data)
            self._pinned.pop()

    def shared_ints(self, count: int) -> tuple[NDArray[np.int32], Buffer]:
        """Host memory that kernels can write, as the host and as the device see it."""
        address = int(_call(cu.cuMemHostAlloc, 4 * count, cu.CU_MEMHOSTALLOC_DEVICEMAP))
        ints = np.frombuffer((ctypes.c_int32 * count).from_address(address), np.int32)
        ints[:] = 0
        return ints, Buffer(int(_call(cu.cuMemHostGetDevicePointer, address, 0)), 4 * count)

    def stream(self) -> RawStream:
        return RawStream()

    def function(self, binary: bytes, name: str, sizes: Sequence[int]) -> Any:
        """From a module of its own, whose `sizes` are set."""
        module = _call(cu.cuModuleLoadData, np.frombuffer(binary, np.uint8).ctypes.data)
        if sizes:
            address, length = _call(cu.cuModuleGetGlobal, module, b"sizes")
            self.write(Buffer(int(address), length), np.array(sizes, np.int64))
        return _call(cu.cuModuleGetFunction, module, name.encode())
