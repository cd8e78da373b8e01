"""Faults seen from outside a real host: vspipe, and a plain Python program."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support import ROOT
from tests.worker.support import TIMEOUT, is_gone, next_worker, until

SCRIPT = """
import vapoursynth as vs
core = vs.core
core.num_threads = 8
clip = core.std.Splice([
    core.std.BlankClip(width=64, height=64, format=vs.YUV444P8, length=1, color=[20 + 3 * n, 90 + n, 128])
    for n in range(60)
])
core.vstrt.RIFE(clip, engine={engine!r}, backend="cpu", scene_threshold=0, {options}).set_output()
"""


@contextmanager
def hosting(*command):
    """The host and its first worker, once it has written something. It then blocks, as nobody reads."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT) as host:
        try:
            assert host.stdout.read(1), host.stderr.read()
            yield host, next_worker([], host.pid)
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(host.pid).children() if host.poll() is None else []:
                    child.kill()
            host.kill()


@pytest.fixture(scope="module")
def vspipe(rife, tmp_path_factory):
    def command(options=""):
        script = tmp_path_factory.mktemp("script") / "script.vpy"
        script.write_text(SCRIPT.format(engine=str(rife), options=options))
        return "vspipe", "--requests", "16", script, "-"

    return command


@pytest.fixture(scope="module")
def expected(vspipe):
    return subprocess.run(vspipe(), capture_output=True, check=True).stdout[1:]


def frames_in_flight(host, worker):
    """Stop the worker, and read on so that the host fills its queue. Returns the future rest of the video."""
    worker.suspend()
    rest = ThreadPoolExecutor(1).submit(host.stdout.read)
    time.sleep(0.2)
    return rest


@pytest.mark.slow
def test_vspipe_outlives_a_worker_that_is_stopped_killed_and_killed_as_it_restarts(vspipe, expected):
    with hosting(*vspipe(f"timeout={TIMEOUT}")) as (host, worker):
        rest, seen = frames_in_flight(host, worker), [worker]
        next_worker(seen, host.pid).kill()
        next_worker(seen, host.pid)
        assert rest.result(120) == expected
        assert host.wait(60) == 0
        log = host.stderr.read().decode()
    assert log.count("restarting it") == 2 and "timed out" in log and "while starting" in log
    until(lambda: all(map(is_gone, seen)))


def test_vspipe_outlives_a_worker_that_is_killed(vspipe, expected):
    with hosting(*vspipe()) as (host, worker):
        rest = frames_in_flight(host, worker)
        worker.kill()
        assert rest.result(120) == expected
        assert host.wait(60) == 0
        assert host.stderr.read().count(b"restarting it") == 1


def test_with_no_retry_a_dead_worker_is_a_frame_error(vspipe):
    with hosting(*vspipe("retries=0")) as (host, worker):
        frames_in_flight(host, worker)
        worker.kill()
        assert host.wait(60) == 1
        log = host.stderr.read().decode()
    assert "the worker died (signal 9" in log and "Traceback" not in log


def test_a_sleeping_machine_is_no_hang(vspipe, expected):
    with hosting(*vspipe(f"timeout={TIMEOUT}")) as (host, worker):
        rest = frames_in_flight(host, worker)
        worker.parent().suspend()  # The vspipe on PATH only launches the real one.
        time.sleep(2 * TIMEOUT)
        worker.parent().resume()
        time.sleep(0.1)  # The host wakes first, and looks at its clock.
        worker.resume()
        assert rest.result(120) == expected
        assert b"restarting" not in host.stderr.read()


@pytest.mark.parametrize("end", ["closed pipe", "killed"])
def test_no_worker_outlives_vspipe(vspipe, end):
    with hosting(*vspipe()) as (host, worker):
        if end == "killed":
            frames_in_flight(host, worker)
            worker.parent().kill()
        else:
            host.stdout.close()
        assert host.wait(60) != 0
        until(lambda: is_gone(worker))


PYTHON_HOSTS = {
    "stuck with the GIL held": """
from vstrt.worker.host.calls import call_in_worker
call_in_worker("builtins:exec", "import ctypes, os; os.write(2, b'stuck'); ctypes.PyDLL(None).pause()")
""",
    "kept for the next filter": """
import os, sys, time
from pathlib import Path
from tests.worker.support import Clip
clip = Clip(Path(sys.argv[1]))
clip.frame(0)
clip.close(keep=True)
assert not {"onnxruntime", "tensorrt_rtx", "cuda.bindings"} & set(sys.modules)
os.write(2, b"ready")
time.sleep(1000)
""",
}


@pytest.mark.parametrize("state", PYTHON_HOSTS)
def test_no_worker_outlives_a_killed_python(compact, state):
    with hosting(sys.executable, "-uc", "print()" + PYTHON_HOSTS[state], compact) as (host, worker):
        assert host.stderr.read(5) in (b"stuck", b"ready")
        host.kill()
        until(lambda: is_gone(worker))
