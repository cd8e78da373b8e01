import re
import time

import pytest

import vstrt
from tests.worker.support import BACKENDS, TIMEOUT, Clip, is_gone, next_worker, results, until, warnings, workers
from vstrt import Counters, VstrtError
from vstrt.worker.host import policy


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stall_and_an_illegal_access_change_no_frame(rife, backend, caplog):
    before = vstrt.counters()
    with Clip(rife, backend, timeout=TIMEOUT, keep_warm=False) as clip:
        expected, info = clip.all_frames(), clip.info()
        caplog.clear()
        for kind in ("stall", "illegal"):
            worker = clip.worker()
            clip._inject(kind)
            assert clip.all_frames() == expected
            assert is_gone(worker)
        assert clip.counters() == Counters(restarts=2, timeouts=1)
    assert (vstrt.counters().restarts, vstrt.counters().timeouts) == (before.restarts + 2, before.timeouts + 1)
    stall, illegal = warnings(caplog)
    where = re.escape(f"at shape {info.shape} with {backend} {info.version}")
    assert re.match(rf"frame \d+: the worker timed out after 1 s {where}.*; restarting it and replaying", stall)
    assert re.search(rf"the worker (failed|died) .* {where}.*; restarting it", illegal)


def test_a_worker_that_is_stopped_killed_and_killed_as_it_restarts(compact, caplog):
    with Clip(compact, timeout=TIMEOUT) as clip:
        expected = clip.all_frames()
        _, futures = clip.begin_all_on_a_stopped_worker()
        assert results(futures) == expected
        assert clip.counters() == Counters(restarts=1, timeouts=1)

        worker, futures = clip.begin_all_on_a_stopped_worker()
        seen = workers()
        worker.kill()
        next_worker(seen).kill()
        next_worker(seen).suspend()
        assert results(futures) == expected
        assert clip.counters().restarts == len(warnings(caplog)) == 4
    assert is_gone(seen[-1])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_spare_takes_over_and_a_dead_one_costs_no_retry(compact, backend, monkeypatch):
    if backend == "cpu":
        monkeypatch.setattr(policy, "wants_spare", lambda _: True)
    with Clip(compact, backend, retries=1) as clip:
        expected, seen = clip.frame(0), [clip.worker()]
        spare = next_worker(seen)
        clip._inject("illegal")
        assert (clip.frame(0), clip.worker()) == (expected, spare)
        next_worker(seen).kill()
        clip._inject("illegal")
        assert clip.frame(0) == expected
        assert clip.counters() == Counters(restarts=2)
    assert workers() == []


def test_recurring_hangs_escalate_and_the_shape_is_remembered(rife, caplog, tmp_path, monkeypatch):
    monkeypatch.setenv("VSTRT_CACHE", str(tmp_path))
    with Clip(rife, timeout=TIMEOUT) as clip:
        expected, states = clip.frame(0), []
        for _ in range(3):
            clip._inject("stall")
            frame = clip.frame(0)
            states.append((clip.info().keep_warm, clip.info().shape == "1x7x64x64"))
            assert frame == expected or not states[-1][1]
        assert states == [(False, True), (True, True), (True, False)]
        assert "keep-warm" in warnings(caplog)[1] and "neighbouring shape" in warnings(caplog)[2]
        padded = clip.info().shape
    (path,) = tmp_path.glob("bad-shapes/*")
    assert b'"shape": "1x7x64x64"' in path.read_bytes()

    with Clip(rife) as later:
        assert (later.frame(0), later.info().shape) == (frame, padded)
        assert str(path) in warnings(caplog)[-1]
    path.write_text('{"shape": "", "nudge": 99')
    with Clip(rife) as later:
        assert later.frame(0) == expected


def test_when_retries_run_out_every_caller_learns_what_was_tried(compact):
    with Clip(compact, retries=1) as clip:
        worker, futures = clip.begin_all_on_a_stopped_worker()
        seen = workers()
        worker.kill()
        next_worker(seen).kill()
        (message,) = {str(future.exception(60)) for future in futures}
        assert re.match(r"frame \d+: the worker died \(signal 9.*after restarting it \(1x\), with retries=1", message)
        with pytest.raises(VstrtError, match="gave up"):
            clip.frame(0)


def test_idleness_is_no_hang_and_an_idle_death_costs_no_retry(compact):
    with Clip(compact, timeout=TIMEOUT, retries=0) as clip:
        expected = clip.frame(0)
        time.sleep(1.5 * TIMEOUT)
        assert clip.counters() == Counters()
        clip.worker().kill()
        until(lambda: clip.counters().restarts)
        assert clip.frame(0) == expected


def test_a_queue_that_outlasts_the_timeout_is_no_hang(rife):
    with Clip(rife, timeout=TIMEOUT) as clip:
        worker, futures = clip.begin_all_on_a_stopped_worker()
        for _ in range(5):  # Let it finish a frame or so, and hold it for a third of the timeout.
            waiting = [future for future in futures if not future.done()]
            worker.resume()
            while waiting and not any(future.done() for future in waiting):
                time.sleep(0.001)
            worker.suspend()
            time.sleep(TIMEOUT / 3)
        worker.resume()
        results(futures)
        assert clip.counters() == Counters()
