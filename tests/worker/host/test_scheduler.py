from itertools import groupby

import pytest

from vstrt.worker.host.scheduler import Load, Scheduler


def simulate(costs, frames=2000, window=24, frames_per_source=1):
    """Who gets each frame, and when the last is done, for a consumer that takes them in order."""
    scheduler, dealt, ends, now = Scheduler(), [], [], 0.0
    free = [0.0] * len(costs)
    for number in range(frames):
        if number >= window:
            now = max(now, ends[number - window])
        queued = [device for device, end in zip(dealt[-window:], ends[-window:], strict=True) if end > now]
        loads = {device: Load(queued.count(device), cost) for device, cost in enumerate(costs)}
        device = scheduler.deal(loads, number // frames_per_source)
        free[device] = max(free[device], now) + costs[device]
        dealt.append(device)
        ends.append(free[device])
    return dealt, max(free)


@pytest.mark.parametrize("costs", [(1, 1), (1, 3), (2, 1, 1), (1, 10)])
@pytest.mark.parametrize("frames_per_source", [1, 3, 100])
def test_frames_are_shared_by_speed(costs, frames_per_source):
    dealt, seconds = simulate(costs, frames_per_source=frames_per_source)
    together = sum(1 / cost for cost in costs)
    assert len(dealt) / seconds > 0.9 * together
    for device, cost in enumerate(costs):
        assert dealt.count(device) / len(dealt) == pytest.approx(1 / cost / together, abs=0.05)


def test_frames_go_in_runs_that_keep_a_pair_of_sources_together():
    dealt, _ = simulate((1, 1), frames=600, frames_per_source=3)
    assert all(len(list(run)) % 6 == 0 for _, run in groupby(dealt))


def test_a_device_that_is_gone_loses_its_run():
    scheduler = Scheduler()
    assert scheduler.deal({"a": Load(0, 0), "b": Load(1, 0)}, 0) == "a"
    assert scheduler.deal({"b": Load(1, 0)}, 0) == "b"
