"""The POSIX form: a socket pair, a memory file, and the kernel's parent-death signal."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from mmap import mmap

assert sys.platform != "win32"

_LENGTH = struct.Struct("<I")
_PR_SET_PDEATHSIG = 1


class Channel:
    def __init__(self, end: socket.socket, patience: float = 0.0) -> None:
        """`receive` gives up after `patience` seconds; with 0 it never does."""
        end.setblocking(True)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", *divmod(int(patience * 1e6), 10**6)))
        self._socket = end
        self._buffer = bytearray()
        self._files: list[int] = []

    def send(self, message: bytes, memory: "SharedMemory | None" = None) -> None:
        # vspipe leaves SIGPIPE at its default, so a plain write to a dead worker would kill it.
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", int(memory.address)))] if memory else []
        data = _LENGTH.pack(len(message)) + message
        if rest := data[self._socket.sendmsg([data], rights, socket.MSG_NOSIGNAL) :]:
            self._socket.sendall(rest, socket.MSG_NOSIGNAL)

    def attach(self, address: str, size: int) -> mmap:
        with os.fdopen(self._files.pop(0), "rb+") as file:
            return mmap(file.fileno(), size)

    def receive(self) -> list[bytes]:
        """The messages that have come, perhaps none. Raises EOFError once the other end is gone."""
        try:
            data, files, *_ = socket.recv_fds(self._socket, 65536, 1)
        except BlockingIOError:
            return []
        except OSError as error:
            raise EOFError from error
        if not data:
            raise EOFError
        buffer, messages = self._buffer, []
        buffer += data
        self._files += files
        while len(buffer) >= _LENGTH.size and len(buffer) >= (end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]):
            messages.append(bytes(buffer[_LENGTH.size : end]))
            del buffer[:end]
        return messages

    def close(self) -> None:
        self._socket.close()


def _inheritable_copy(descriptor: int) -> int:
    """A copy that a child's standard streams cannot overwrite, even if the host has closed its own."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)


class SharedMemory:
    def __init__(self, size: int) -> None:
        with (
            os.fdopen(os.memfd_create("vstrt"), "rb+")
            if hasattr(os, "memfd_create")
            else tempfile.TemporaryFile(dir="/dev/shm" if sys.platform == "linux" else None)
        ) as file:
            file.truncate(size)
            self.map = mmap(file.fileno(), size)
            self.address = str(_inheritable_copy(file.fileno()))

    def close(self) -> None:
        """No further child can attach. The mapping stays until nothing refers to it."""
        os.close(int(self.address))


class Process:
    def __init__(self, command: list[str], env: dict[str, str], patience: float) -> None:
        """Run `command`, with the argument for `connect` added to it."""
        ours, theirs = socket.socketpair()
        with theirs:
            address = _inheritable_copy(theirs.fileno())
        child: Future[subprocess.Popen[bytes]] = Future()
        self._closed = closed = threading.Event()

        def be_its_parent() -> None:
            """The parent-death signal comes when the thread that started the child ends, so this one stays."""
            quiet, arguments = subprocess.DEVNULL, [*command, str(address)]
            try:
                # A group of its own keeps Ctrl-C from the child: what happens then is for the host to decide.
                child.set_result(
                    subprocess.Popen(arguments, env=env, stdin=quiet, stdout=quiet, pass_fds=[address], process_group=0)
                )
                closed.wait()
            except Exception as error:
                child.set_exception(error)

        try:
            threading.Thread(target=be_its_parent, name="vstrt-parent", daemon=True).start()
            self._child = child.result()
        except BaseException:
            closed.set()
            ours.close()
            raise
        finally:
            os.close(address)
        self.pid = self._child.pid
        self.channel = Channel(ours, patience)

    def is_stopped(self) -> bool:
        """Whether a signal has suspended it."""
        if sys.platform != "linux":
            return False
        try:
            return os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return False

    def kill(self) -> None:
        self._child.kill()

    def wait(self, seconds: float) -> str:
        """How it ended, in words. Raises `subprocess.TimeoutExpired` if it has not."""
        status = self._child.wait(seconds)
        return f"exit status {status}" if status >= 0 else f"signal {-status}, {signal.strsignal(-status)}"

    def close(self) -> None:
        self.channel.close()
        self._closed.set()


def connect(address: str) -> Channel:
    if sys.platform == "linux":
        # This ends even a child that is stopped, or stuck with the GIL held.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # A background group may still write to the terminal.
    end = socket.socket(fileno=int(address))
    end.set_inheritable(False)
    return Channel(end)
