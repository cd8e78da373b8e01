import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from vstrt.render.reuse import Ask, Reuse


def frame(level):
    return [np.full((4, 4), level)]


def get(reuse, planes, meaning, make):
    return reuse.get([Ask(planes, meaning)], lambda places: [make() for _ in places])[0]


def test_a_run_makes_its_new_frames_together():
    reuse, asked = Reuse(), []
    get(reuse, frame(1), None, lambda: "old")
    asks = [None if level is None else Ask(frame(level), None) for level in (1, 2, None, 2, None, 3, 1)]
    assert reuse.get(asks, lambda places: asked.append(places) or places) == ["old", 1, 2, 1, 4, 5, "old"]
    assert asked == [[1, 2, 4, 5]]


def test_identical_frames_in_flight_are_made_once():
    reuse, started, release = Reuse(), threading.Event(), threading.Event()

    def slowly():
        started.set()
        release.wait()
        return "first"

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(get, reuse, frame(1), "709", slowly)
        started.wait()
        second = pool.submit(get, reuse, frame(1), "709", lambda: "second")
        release.set()
    assert first.result() == second.result() == "first"
    assert get(reuse, frame(1), "601", lambda: "other colours") == "other colours"


def test_failures_and_old_results_are_forgotten():
    reuse = Reuse()
    with pytest.raises(ZeroDivisionError):
        get(reuse, frame(0), None, lambda: 1 / 0)
    assert [get(reuse, frame(level), None, lambda n=n: n) for n, level in enumerate([0, 0, 1, 2, 0])] == [0, 0, 2, 3, 4]
