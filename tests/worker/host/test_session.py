import gc
import mmap
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.worker.support import BACKENDS, FRAMES, Clip, is_gone, until, warnings, workers
from vstrt import VstrtError
from vstrt.backends.cpu import CpuBackend
from vstrt.frames.colour import Colour
from vstrt.stages.job import Request, SharedFrame
from vstrt.worker.host import parking
from vstrt.worker.host.session import Input, Session


def unsupervised(clip):
    """The clip's frames from the back end itself."""
    job, size = clip.job, clip.job.source.nbytes
    memory = mmap.mmap(-1, 3 * size)
    runner = CpuBackend().open(job, memory, lambda *_: None)
    for number in range(FRAMES):
        for side in (0, 1):
            for to, plane in zip(job.source.view(memory, side * size), clip.pictures[number + side], strict=True):
                to[:] = plane
        left, right = (SharedFrame(number + side, side * size, Colour()) for side in (0, 1))
        runner.submit(Request(left, right, 0.5, 2 * size, Colour()))()
        yield b"".join(plane.tobytes() for plane in job.output.view(memory, 2 * size))


def resources():
    gc.collect()
    return psutil.Process().num_fds(), Path("/proc/self/maps").read_text().count("vstrt (deleted)"), workers()


def test_more_threads_than_slots_get_the_right_frames_and_nothing_is_left(rife, caplog):
    before = resources()
    with Clip(rife) as clip:
        assert resources() == before, "nothing starts before the first frame"
        expected = list(unsupervised(clip))
        assert len(set(expected)) == FRAMES > clip.parallel
        assert clip.all_frames() == expected
        assert "rife" in clip.profile(clip.input(0), clip.input(1), 0.5)
        assert clip.measure() == {"runs of rife": FRAMES + 1}
        assert (clip.info().backend, clip.info().shape) == ("cpu", "1x7x64x64")
        assert warnings(caplog) == []
        clip.worker().kill()
        assert clip.frame(3) == expected[3]
    assert resources() == before
    with pytest.raises(VstrtError, match="closed"):
        clip.frame(0)


def test_a_bad_request_fails_alone(compact):
    with Clip(compact) as clip:
        good, output = clip.pictures[0], clip.job.output.empty()
        for planes in (good[:1], [plane[:1] for plane in good], [plane.astype(np.uint16) for plane in good]):
            for _ in range(clip.parallel):
                with pytest.raises(VstrtError, match="plane"):
                    clip.render(0, Input(0, planes, Colour()), None, 0, output)
        with pytest.raises(VstrtError, match="needs a RIFE model"):
            clip.render(0, clip.input(0), clip.input(1), 0.5, output)
        clip.render(0, Input(99, good, Colour()), None, 0, output)
        assert clip.frame(0) == b"".join(plane.tobytes() for plane in output)


def test_closing_frees_every_caller_from_a_stuck_worker(compact):
    with Clip(compact) as clip:
        worker, futures = clip.begin_all_on_a_stopped_worker()
        clip.close(keep=True)
        assert all("closed" in str(future.exception(60)) for future in futures)
        assert is_gone(worker)


def test_closing_one_of_two_sessions_frees_its_callers_and_leaves_the_other_working(compact):
    with Clip(compact) as other, Clip(compact) as clip:
        expected = other.all_frames()
        worker, futures = clip.begin_all_on_a_stopped_worker()
        clip.close()
        assert all("closed" in str(future.exception(60)) for future in futures)
        worker.resume()
        assert other.all_frames() == expected
        assert other.worker() == worker
    assert is_gone(worker)


def test_a_forgotten_session_ends_its_worker(compact):
    session = Session(Clip(compact).job)
    worker = psutil.Process(session.info().pid)
    del session
    assert is_gone(worker)


def test_a_model_that_was_replaced_is_refused_and_then_read_again(compact, rife, tmp_path):
    path = Path(shutil.copy(compact, tmp_path))
    with Clip(path) as clip:
        shutil.copy(rife, path)
        with pytest.raises(VstrtError, match="has changed since it was opened"):
            clip.frame(0)
    assert Clip(path).job.rife


def test_a_kept_worker_serves_equal_jobs_and_not_for_long(compact, monkeypatch):
    first = Clip(compact)
    frames, worker = [first.frame(0), first.frame(1)], first.worker()
    first.close(keep=True)
    for turn in range(50):
        clip = Clip(compact)
        clip.pictures[0] = clip.pictures[turn % 2]  # The same key for other content.
        assert (clip.frame(0), clip.worker()) == (frames[turn % 2], worker)
        clip.close(keep=True)

    monkeypatch.setenv("VSTRT_GPU_MEMORY", "2")  # A worker would not see this.
    other = Clip(compact, retries=1)
    successor = other.worker()
    assert successor != worker and is_gone(worker)
    monkeypatch.setattr(parking, "KEEP_SECONDS", 0.1)
    other.close(keep=True)
    until(lambda: is_gone(successor))


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_worker_takes_other_models_and_sizes_in_turn(compact, rife, backend):
    jobs = [(compact, (64, 48)), (rife, (80, 56))]
    expected, pids, held = [], set(), []
    for model, size in jobs:
        with Clip(model, backend, size) as clip:
            expected.append(clip.frame(0))
    for (model, size), frame in 2 * list(zip(jobs, expected, strict=True)):
        clip = Clip(model, backend, size)
        assert clip.frame(0) == frame
        pids.add((worker := clip.worker()).pid)
        held.append((Path(f"/proc/{worker.pid}/maps").read_text().count("vstrt (deleted)"), worker.num_threads()))
        clip.close(keep=True)
    assert len(pids) == 1 and held[-1] <= held[1] and held[-1][0] == 1

    worker.kill()
    with Clip(compact, backend) as clip:
        assert clip.frame(0) == expected[0] and not clip.counters().restarts
    assert workers() == []
