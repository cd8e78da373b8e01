from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from vstrt.worker.host.policy import (
    BUILD_DEADLINE,
    MAX_EXTRA_PADDING,
    Action,
    Fault,
    FaultHistory,
    call_deadline,
    recover,
    start_deadline,
)

FRESH = FaultHistory()


def actions(faults, history=FRESH, *, frames_done=0, needed=True, retries=3, has_peers=False):
    taken = []
    for fault in faults:
        action, history = recover(
            history, fault, frames_done=frames_done, needed=needed, retries=retries, has_peers=has_peers
        )
        taken.append(action)
    return taken


def test_hangs_on_one_frame_escalate_and_then_give_up():
    assert actions([Fault.HANG] * 4) == [Action.RESTART, Action.KEEP_WARM, Action.PAD, Action.GIVE_UP]


def test_hangs_that_are_hours_apart_escalate_too_but_never_give_up():
    taken = actions([Fault.HANG] * 50, frames_done=10**6)
    assert taken[:3] == [Action.RESTART, Action.KEEP_WARM, Action.PAD]
    assert taken.count(Action.PAD) == MAX_EXTRA_PADDING
    assert Action.GIVE_UP not in taken


def test_a_remedy_that_is_in_force_or_impossible_is_skipped():
    warm = FaultHistory(keep_warm=True)
    assert actions([Fault.HANG] * 2, warm) == [Action.RESTART, Action.PAD]
    assert actions([Fault.HANG] * 3, replace(warm, can_pad=False)) == [Action.RESTART] * 3


@given(st.lists(st.sampled_from([Fault.CRASH, Fault.START, Fault.STOPPED])), st.integers(0, 30))
def test_only_recurring_hangs_change_the_shape(faults, place):
    faults.insert(place, Fault.HANG)
    assert Action.PAD not in actions(faults, frames_done=1)


@given(st.lists(st.sampled_from(Fault), min_size=9), st.integers(0, 8), st.booleans())
def test_one_frame_gets_exactly_its_retries(faults, retries, has_peers):
    assert actions(faults, retries=retries, has_peers=has_peers).index(Action.GIVE_UP) == retries


def test_a_fault_that_no_frame_waits_for_uses_no_retry():
    assert actions([Fault.CRASH], needed=False, retries=0) == [Action.RESTART]


def test_a_worker_that_limps_is_retired_only_if_another_can_take_over():
    assert Action.GIVE_UP in actions([Fault.CRASH] * 5, frames_done=2, has_peers=True)
    assert Action.GIVE_UP not in actions([Fault.CRASH] * 50, frames_done=2)
    assert Action.GIVE_UP not in actions([Fault.CRASH] * 50, frames_done=1000, has_peers=True)


@given(st.floats(0, 1e4), st.integers(0, 10**6), st.booleans())
def test_the_default_deadline_is_far_above_the_cost_and_grows_with_failures(cost, failures, on_cpu):
    deadline = call_deadline(None, cost, failures, 1, on_cpu)
    assert max(10, 20 * cost) <= deadline <= call_deadline(None, cost, failures + 1, 1, on_cpu)
    assert call_deadline(2.5, cost, failures, 1, on_cpu) == 2.5


def test_first_calls_and_builds_have_generous_deadlines():
    assert 120 < call_deadline(None, None, 0, 1920 * 1080, False) < 3600 < call_deadline(None, None, 0, 10**6, True)
    assert 120 < start_deadline(1.0) < start_deadline(None) == start_deadline(1e6) == BUILD_DEADLINE
