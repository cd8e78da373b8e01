import time

import pytest

from tests.worker.support import BACKENDS, FRAMES, TIMEOUT, Clip, is_gone, until
from vstrt.worker.child.serve import LONG_PAUSE


@pytest.mark.parametrize("backend", BACKENDS)
def test_keep_warm_changes_no_frame(rife, backend):
    with Clip(rife, backend, keep_warm=None if backend == "cpu" else False) as cold:
        expected = cold.all_frames()
        assert cold.counters().dummy_enqueues == 0
    with Clip(rife, backend, keep_warm=True, keep_warm_ms=0) as warm:
        for number in range(0, FRAMES, 3):
            # Each frame shares a source with the one before, which a dummy must not have spoiled.
            for near in (number, number + 1):
                dummies = warm.counters().dummy_enqueues
                assert warm.frame(near) == expected[near]
            until(lambda before=dummies: warm.counters().dummy_enqueues > before)
        assert warm.all_frames() == expected
        assert warm.counters().restarts == 0


@pytest.mark.slow
def test_keep_warm_stops_after_a_long_pause_and_resumes_with_the_next_frame(compact):
    with Clip(compact, keep_warm=True, keep_warm_ms=200) as clip:
        clip.frame(0)
        time.sleep(LONG_PAUSE + 1)
        dummies = clip.counters().dummy_enqueues
        assert 0 < dummies <= LONG_PAUSE / 0.2 + 2
        time.sleep(0.8)
        assert clip.counters().dummy_enqueues == dummies
        clip.frame(0)
        until(lambda: clip.counters().dummy_enqueues > dummies)


def test_a_dummy_is_under_the_deadline(rife):
    with Clip(rife, keep_warm=True, keep_warm_ms=0, timeout=TIMEOUT) as clip:
        expected, worker = clip.frame(0), clip.worker()
        while not clip.counters().timeouts:  # The worker may be caught between two dummies.
            clip.frame(0)
            dummies = clip.counters().dummy_enqueues
            until(lambda before=dummies: clip.counters().dummy_enqueues > before + 1)
            worker.suspend()
            time.sleep(2 * TIMEOUT)
            if not is_gone(worker):
                worker.resume()
        assert clip.frame(0) == expected
        assert clip.counters().restarts == 1
