"""The Windows form: a named pipe, a named mapping, and a job object that kills its members when it closes."""

import ctypes
import os
import secrets
import subprocess
import sys
from ctypes import wintypes
from mmap import mmap
from multiprocessing import connection
from pathlib import Path

assert sys.platform == "win32"

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_PROCESS_SET_QUOTA_AND_TERMINATE = 0x0101

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE
_kernel.SetInformationJobObject.argtypes = [wintypes.HANDLE, ctypes.c_int, wintypes.LPVOID, wintypes.DWORD]
_kernel.AssignProcessToJobObject.argtypes = [wintypes.HANDLE, wintypes.HANDLE]
_kernel.CloseHandle.argtypes = [wintypes.HANDLE]


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64 bits, with the one field that is set."""

    _fields_ = (("before", ctypes.c_byte * 16), ("flags", wintypes.DWORD), ("after", ctypes.c_byte * 124))


class Channel:
    def __init__(self, end: connection.PipeConnection, patience: float = 0.0) -> None:
        """`receive` gives up after `patience` seconds; with 0 it never does."""
        self._pipe = end
        self._patience = patience

    def send(self, message: bytes, memory: "SharedMemory | None" = None) -> None:
        """Memory is found by its name, so nothing more is sent."""
        self._pipe.send_bytes(message)

    def attach(self, address: str, size: int) -> mmap:
        return mmap(-1, size, tagname=address)

    def receive(self) -> list[bytes]:
        """The messages that have come, perhaps none. Raises EOFError once the other end is gone."""
        try:
            return [self._pipe.recv_bytes()] if not self._patience or self._pipe.poll(self._patience) else []
        except OSError as error:
            raise EOFError from error

    def close(self) -> None:
        self._pipe.close()


class SharedMemory:
    def __init__(self, size: int) -> None:
        self.address = f"vstrt-{secrets.token_hex(16)}"
        self.map = mmap(-1, size, tagname=self.address)

    def close(self) -> None:
        """The name goes with the last mapping, so there is nothing else to free."""


def _job_around(pid: int) -> int:
    """A job whose only handle is ours, so that the system kills the process when we end."""
    job: int = _kernel.CreateJobObjectW(None, None)
    process = _kernel.OpenProcess(_PROCESS_SET_QUOTA_AND_TERMINATE, False, pid)
    limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE)
    try:
        if not (
            _kernel.SetInformationJobObject(
                job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
            )
            and _kernel.AssignProcessToJobObject(job, process)
        ):
            error = ctypes.WinError(ctypes.get_last_error())
            _kernel.CloseHandle(job)
            raise error
    finally:
        _kernel.CloseHandle(process)
    return job


class Process:
    def __init__(self, command: list[str], env: dict[str, str], patience: float) -> None:
        """Run `command`, with the argument for `connect` added to it."""
        launcher = Path(sys.prefix, "Scripts/python.exe")
        if sys.prefix != sys.base_prefix and launcher.is_file():
            env = env | {"__PYVENV_LAUNCHER__": str(launcher)}  # What the launcher would have told it.
        ours, theirs = connection.Pipe()
        with theirs:
            os.set_handle_inheritable(theirs.fileno(), True)
            self._child = subprocess.Popen(
                [*command, str(theirs.fileno())],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [theirs.fileno()]}),
                creationflags=subprocess.CREATE_NO_WINDOW,  # Also keeps the host's Ctrl-C from it.
            )
        self.pid = self._child.pid
        self.channel = Channel(ours, patience)
        try:
            self._job = _job_around(self.pid)
        except OSError:
            self.kill()
            ours.close()
            raise

    def is_stopped(self) -> bool:
        """Windows has no such state."""
        return False

    def kill(self) -> None:
        self._child.kill()

    def wait(self, seconds: float) -> str:
        """How it ended, in words. Raises `subprocess.TimeoutExpired` if it has not."""
        return f"exit status {self._child.wait(seconds):#x}"

    def close(self) -> None:
        self.channel.close()
        _kernel.CloseHandle(self._job)


def connect(address: str) -> Channel:
    os.set_handle_inheritable(int(address), False)
    return Channel(connection.PipeConnection(int(address)))
