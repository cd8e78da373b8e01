"""A stage hands on every item in order, works only a little ahead, and holds none back."""

import threading

import pytest

from vstrt.threads import Producer


@pytest.mark.parametrize("depth", [1, 2, 5, 16])
def test_items_come_in_order_and_then_the_error(depth):
    made, taken = [], []

    def items():
        for number in range(500):
            made.append(number)
            yield number
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        for number in Producer("test", items(), depth):
            taken.append(number)
            assert len(made) <= len(taken) + depth
    assert taken == list(range(500))


def test_an_item_does_not_wait_for_the_rest_of_its_run():
    taken = threading.Semaphore(0)

    def items():
        for number in range(5):
            yield number
            assert taken.acquire(timeout=60)

    for _ in Producer("test", items(), 16, patience=30):
        taken.release()
