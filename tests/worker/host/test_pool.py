import pytest

from tests.worker.support import BACKENDS, Clip, results, until, warnings


@pytest.mark.parametrize("backend", BACKENDS)
def test_two_workers_share_the_frames_and_one_that_fails_is_retired(rife, backend, caplog):
    with Clip(rife, backend) as alone:
        expected = alone.all_frames()
    with Clip(rife, backend, device=[0, 0], retries=0) as clip:
        first, second = clip.worker(0), clip.worker(1)
        assert clip.all_frames() == expected
        caplog.clear()

        for worker in (first, second):
            worker.suspend()
        futures = clip.begin_all()
        until(lambda: sum(each.pending for each in clip._pool.supervisors) == clip.parallel)
        assert all(each.pending for each in clip._pool.supervisors)
        first.kill()
        second.resume()
        assert results(futures) == expected == clip.all_frames()
        assert [info.pid for info in clip.infos()] == [second.pid]
    (warning,) = warnings(caplog)
    assert "(device 0) died" in warning and "retired" in warning
