"""The ring, with this process playing both the callers and a worker."""

import mmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vstrt.frames.colour import Colour
from vstrt.frames.format import FrameFormat
from vstrt.native.library import described
from vstrt.worker.ring import ANSWERED, CLOSED, Call, CallKind, Named, Ring, RingLayout, Running, Status

FORM = FrameFormat(7, 5, bits=16, sub_w=1, sub_h=1)


def ring_of(outputs, sources, form=FORM):
    layout = RingLayout(1, outputs, sources, form.nbytes, form.nbytes)
    return Ring(mmap.mmap(-1, layout.size), "vstrt-test", layout, is_new=True)


class Caller(Running):
    def __init__(self, ring, keys, owner=1, colour=Colour()):  # noqa: B008
        self.keys, self.into = [100 * owner + key for key in keys], FORM.empty()
        self._given = [np.full(shape, level, FORM.dtype) for level in self.keys for shape in FORM.shapes]
        call = Call(kind=CallKind.FRAME, sources=[Named(key, colour) for key in keys], split=len(keys))
        self.part = call.packed(owner, 0, 3, 3), described([*self.into, *self._given])
        super().__init__(ring, [self.part])


def serve(ring, meanings):
    """Answers the oldest request with the sum of its sources, and returns their tokens."""
    _, request = ring.next(0, ring.counts[0][ANSWERED] + 1, 0)
    frames = [request.left, *request.left.later]
    sources = [FORM.view(ring.memory, frame.offset) for frame in frames]
    for frame, planes in zip(frames, sources, strict=True):
        assert meanings.setdefault(frame.token, planes[0][0, 0]) == planes[2][-1, -1]
    for target, *planes in zip(FORM.view(ring.memory, request.output), *sources, strict=True):
        target[...] = sum(planes)
    ring.answer(0)
    return [frame.token for frame in frames]


ASKS = st.tuples(st.lists(st.integers(-3, 9), min_size=1, max_size=4), st.integers(1, 2))


@given(st.lists(ASKS | st.sampled_from(["serve", "go on"]), min_size=30))
def test_every_caller_gets_its_own_frame_and_a_token_never_means_another(steps):
    ring, waiting, meanings = ring_of(3, 6), [], {}

    def go_on():
        for caller in list(waiting):
            if caller.go_on(0) == Status.DONE:
                assert all((plane == sum(caller.keys)).all() for plane in caller.into)
                waiting.remove(caller)

    for step in steps:
        if isinstance(step, tuple):
            waiting.append(Caller(ring, *step))
        elif step == "go on":
            go_on()
        elif ring.pending(0):
            serve(ring, meanings)
    for _ in range(2 * len(waiting)):
        go_on()
        assert 0 <= ring.pending(0) <= 3
        if ring.pending(0):
            serve(ring, meanings)
    assert not waiting


def test_a_source_is_copied_once_until_its_colour_or_owner_changes():
    ring = ring_of(1, 4)

    def token(*arguments):
        caller = Caller(ring, [7], *arguments)
        caller.go_on(0)
        (found,) = serve(ring, {})
        assert caller.go_on(0) == Status.DONE
        return found

    first, again, recoloured, anothers = token(), token(), token(1, Colour("601")), token(2)
    assert first == again == token() and len({first, recoloured, anothers}) == 3


def test_a_worker_that_dies_half_way_through_an_answer_harms_nothing():
    ring = ring_of(2, 4)
    caller = Caller(ring, [1, 2])
    caller.go_on(0)
    _, request = ring.next(0, 1, 0)  # It takes the bell's ring with it.
    FORM.view(ring.memory, request.output)[0][:2] = 9999
    assert caller.go_on(0.01) == Status.WAITING
    serve(ring, {})
    assert caller.go_on(0) == Status.DONE and all((plane == 203).all() for plane in caller.into)


def test_errors_an_abandoned_call_and_a_closed_queue_give_their_slots_back():
    ring = ring_of(1, 1)
    failing, abandoned, last = (Caller(ring, [key]) for key in range(3))
    assert [failing.go_on(0), abandoned.go_on(0)] == [Status.WAITING] * 2
    ring.answer(0, Status.MISUSED, "zu groß " * 999)
    assert failing.go_on(0) == Status.MISUSED and failing.text.startswith("zu groß zu")
    abandoned.go_on(0)
    abandoned.into[0][...] = 5
    assert abandoned.abandon()
    serve(ring, {})
    assert abandoned.go_on(0) == Status.DONE and (abandoned.into[0] == 5).all()
    assert last.go_on(0) == Status.WAITING and ring.pending(0) == 1
    ring.counts[0][CLOSED] = 1
    assert last.go_on(0) == Status.CLOSED and not last.abandon()


def test_a_run_longer_than_the_ring_is_made_whole_and_keeps_its_first_failure():
    ring = ring_of(2, 4)
    frames = [Caller(ring, [key, key + 1]) for key in range(5)]
    run = Running(ring, [each.part for each in frames])
    for left in range(5, 0, -1):
        assert run.go_on(0) == Status.WAITING and ring.pending(0) == min(2, left)
        serve(ring, {})
    assert run.go_on(0) == Status.DONE
    assert [each.into[2][-1, -1] for each in frames] == [sum(each.keys) for each in frames]

    run = Running(ring, [each.part for each in frames[:2]])
    run.go_on(0)
    ring.answer(0, Status.FAILED, "too bright"), ring.answer(0)
    assert (run.go_on(0), run.text) == (Status.FAILED, "too bright")

    run = Running(ring, [each.part for each in frames])
    assert run.go_on(0) == Status.WAITING and run.abandon()
    serve(ring, {}), serve(ring, {})
    assert run.go_on(0) == Status.DONE and ring.pending(0) == 0


@pytest.mark.parametrize("depth", [(8, False), (16, False), (32, True)])
def test_planes_are_copied_whatever_their_strides(depth):
    form = FrameFormat(5, 3, "rgb", *depth)
    ring, given = ring_of(1, 1, form), np.arange(45).reshape(3, 5, 3).astype(form.dtype)
    result = np.zeros_like(given)
    views = [*result[::-1].transpose(2, 0, 1), *given[:, ::-1].transpose(2, 0, 1)]
    call = Call(kind=CallKind.FRAME, sources=[Named(0, Colour())], split=1)
    caller = Running(ring, [(call.packed(1, 0, 3, 3), described(views))])
    caller.go_on(0)
    _, request = ring.next(0, 1, 0)
    assert np.array_equal(form.view(ring.memory, request.left.offset), views[3:])
    ring.memory.move(request.output, request.left.offset, form.nbytes)
    ring.answer(0)
    assert caller.go_on(0) == Status.DONE and np.array_equal(result, given[::-1, ::-1])
